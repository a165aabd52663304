"""Loaded by each worker of a local cluster as it starts."""

import os
import signal
import threading
from typing import Any

from riskgraph.fitting.lifetime import end_with_parent


def dask_setup(worker: Any) -> None:
    end_with_parent()
    # Results go to stdout, so what estimators print must not.
    os.dup2(2, 1)
    # Ctrl-C reaches the whole process group; the client closes its workers itself.
    if threading.current_thread() is threading.main_thread():
        signal.signal(signal.SIGINT, signal.SIG_IGN)
