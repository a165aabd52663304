"""Loaded by each worker of a local cluster as it starts."""

import gc
import importlib
import os
import signal
import sys
import threading
from typing import Any

from riskgraph.compute.fitting.processes.lifetime import end_with_parent


def dask_setup(worker: Any) -> None:
    end_with_parent()
    # Results go to stdout, so what estimators print must not.
    os.dup2(2, 1)
    # Ctrl-C reaches the whole process group; the driver closes its workers itself.
    if threading.current_thread() is threading.main_thread():
        signal.signal(signal.SIGINT, signal.SIG_IGN)
    # A worker joins only when it is ready to fit.
    gc.disable()
    importlib.import_module("riskgraph.compute.engine.on_dask.on_worker")
    # The libraries stay for good, so the collector need never look through them.
    gc.freeze()
    gc.enable()


def dask_teardown(worker: Any) -> None:
    """Dask would wait for a fit that is running, and Python would take long to unload the libraries."""
    sys.stdout.flush()
    os._exit(0)
