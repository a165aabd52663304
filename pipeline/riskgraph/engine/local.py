"""A cluster on this machine, reachable from it alone, that leaves no trace in the calling process."""

import importlib
import logging
import multiprocessing
import os
import signal
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from importlib.machinery import ModuleSpec

import dask
from dask.system import CPU_COUNT
from distributed import Client, LocalCluster

from riskgraph.engine.signals import interrupts_deferred

_ENVIRONMENT = "distributed.nanny.pre-spawn-environ"
LOOPBACK = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
_SETTINGS = {
    "distributed.worker.memory.pause": False,
    "distributed.worker.memory.spill": False,
    "distributed.worker.memory.target": False,
    "distributed.worker.profile.enabled": False,
    "distributed.scheduler.active-memory-manager.start": False,
    # A long fit that holds the interpreter's lock also stops its worker's heartbeat.
    "distributed.scheduler.worker-ttl": None,
}


def local_client(workers: int, stack: ExitStack) -> Client:
    """With at most one worker a core. `stack` closes it."""
    stack.enter_context(dask.config.set(_SETTINGS))
    stack.enter_context(spawning_safely())
    with interrupts_deferred(), _deaf_to_ctrl_c():
        cluster = LocalCluster(
            n_workers=max(1, min(CPU_COUNT, workers)),
            threads_per_worker=1,
            memory_limit=0.8,  # of the machine: one large fit may need far more than an equal share
            scheduler_kwargs={"dashboard": False},
            silence_logs=logging.CRITICAL,
            preload=["riskgraph.engine.worker_setup"],
            **LOOPBACK,
        )
        stack.enter_context(cluster)
        client = stack.enter_context(Client(cluster, set_as_default=False, direct_to_workers=True))
    # Left to their first tasks, the workers would import the libraries one after another.
    client.run(_import_tasks, on_error="ignore")
    return client


def _import_tasks() -> None:
    importlib.import_module("riskgraph.engine.tasks")


@contextmanager
def _deaf_to_ctrl_c() -> Iterator[None]:
    """Threads and processes started inside inherit it. A worker that is starting would print a traceback."""
    with ExitStack() as stack:
        if hasattr(signal, "pthread_sigmask"):
            # This starts multiprocessing's resource tracker now, as starting it lifts the mask.
            multiprocessing.get_context("spawn").Lock()
            before = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
            stack.callback(signal.pthread_sigmask, signal.SIG_SETMASK, before)
        yield


@contextmanager
def spawning_safely() -> Iterator[None]:
    """Keeps spawned workers from running the user's script again, and their settings out of this process."""
    main = sys.modules["__main__"]
    spec, environment = getattr(main, "__spec__", None), dict(os.environ)
    # multiprocessing imports no main module of this name. The script's classes travel by value.
    main.__spec__ = ModuleSpec("__main__", None)
    # Dask's setting makes the allocator return memory so eagerly that fits are a third slower.
    untrimmed = {**dask.config.get(_ENVIRONMENT), "MALLOC_TRIM_THRESHOLD_": None}
    try:
        with dask.config.set({_ENVIRONMENT: untrimmed}):
            yield
    finally:
        main.__spec__ = spec
        for name in (*dask.config.get(_ENVIRONMENT), "PYTHONHASHSEED", "__DASK_PARENT_PID"):
            if name in environment:
                os.environ[name] = environment[name]
            else:
                os.environ.pop(name, None)
