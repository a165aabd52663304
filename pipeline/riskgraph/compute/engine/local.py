"""A cluster on this machine, reachable only with its keys, that leaves no trace in the calling process."""

import asyncio
import functools
import gc
import importlib
import logging
import multiprocessing
import os
import signal
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from importlib.machinery import ModuleSpec
from typing import Any, ClassVar

import dask
from dask.system import CPU_COUNT
from distributed import Client, LocalCluster, Nanny

from riskgraph.compute.engine.process_state import SharedContext, interrupts_deferred
from riskgraph.compute.fitting.processes.lifetime import end_with_parent, resume_when_stopped

_ENVIRONMENT = "distributed.nanny.pre-spawn-environ"
# Each worker loads this module, and Dask calls its `dask_setup` and `dask_teardown`.
WORKER_SETUP = __name__
LOOPBACK = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
# These feed only the dashboard, which is off. At Dask's own rates they take a fifteenth of two cores.
_FEWER_TIMERS = {
    "distributed.admin.tick.interval": "1s",
    "distributed.admin.tick.cycle": "10s",
    "distributed.admin.system-monitor.interval": "10s",
    "distributed.worker.profile.enabled": False,
}
# A long fit that holds the interpreter's lock also stops its worker's heartbeat.
NO_DEADLINE = {"distributed.scheduler.worker-ttl": None}
_WORKER_SETTINGS = {
    **_FEWER_TIMERS,
    "distributed.worker.http.routes": [],
    "distributed.worker.memory.pause": False,
    "distributed.worker.memory.spill": False,
    "distributed.worker.memory.target": False,
}
_SCHEDULER_SETTINGS = {
    **_FEWER_TIMERS,
    "distributed.scheduler.active-memory-manager.start": False,
    **NO_DEADLINE,
    # Dask's web server cannot be turned off and asks for no key, so it is given nothing to serve.
    "distributed.scheduler.http.routes": [],
    # On one machine a task arrives at once, so none need wait behind another's long fit.
    "distributed.scheduler.worker-saturation": 1.0,
    "distributed.scheduler.work-stealing-interval": "50ms",
}
_SPAWN_SECONDS = 10


def _untrimmed() -> Any:
    """Turns off a setting of Dask's that returns memory so eagerly that fits are a third slower."""
    return dask.config.set({_ENVIRONMENT: {**dask.config.get(_ENVIRONMENT), "MALLOC_TRIM_THRESHOLD_": None}})


@contextmanager
def spawning_safely() -> Iterator[None]:
    """Keeps spawned workers from running the user's script again, and their settings out of this process."""
    main = sys.modules["__main__"]
    spec, environment = getattr(main, "__spec__", None), dict(os.environ)
    # multiprocessing imports no main module of this name. The script's classes travel by value.
    main.__spec__ = ModuleSpec("__main__", None)
    try:
        with _untrimmed():
            yield
    finally:
        main.__spec__ = spec
        # Other variables may be another thread's doing, and stay.
        of_dask = [name for name in os.environ if "DASK" in name]
        for name in (*dask.config.get(_ENVIRONMENT), "PYTHONHASHSEED", *of_dask):
            if name in environment:
                os.environ[name] = environment[name]
            else:
                os.environ.pop(name, None)


_spawning = SharedContext(spawning_safely)


class QuietNanny(Nanny):
    """Starts and restarts a worker, and changes the calling process only for the moment of each spawn.

    Dask has no hook before it restarts a crashed worker, so this wraps the method that spawns one.
    """

    # A cluster lists a nanny only once its worker is ready.
    spawned: ClassVar[list[Nanny]] = []

    def __init__(self, *arguments: Any, **options: Any) -> None:
        path = list(sys.path)
        with _untrimmed(), dask.config.set(_FEWER_TIMERS):
            super().__init__(*arguments, **options)
        # Dask has put its scratch folder there, which would pass for a change in the caller's code.
        if self.local_directory in sys.path and self.local_directory not in path:
            sys.path.remove(self.local_directory)

    async def instantiate(self) -> Any:
        QuietNanny.spawned = [each for each in self.spawned if each.pid and each is not self]
        with _spawning:
            starting = asyncio.ensure_future(super().instantiate())
            while not (starting.done() or self.pid):
                await asyncio.sleep(0.005)
        if self.pid:
            QuietNanny.spawned = [*self.spawned, self]
            resume_when_stopped(self.pid)
        return await starting


def local_client(stack: ExitStack) -> Client:
    """Starts a cluster that has no workers yet, and returns its client. `stack` closes both."""
    with interrupts_deferred(), _deaf_to_ctrl_c(), dask.config.set(_SCHEDULER_SETTINGS):
        cluster = LocalCluster(
            n_workers=0,
            threads_per_worker=1,
            memory_limit=0.8,  # of the machine: one large fit may need far more than an equal share
            scheduler_kwargs={"dashboard": False},
            silence_logs=logging.CRITICAL,
            preload=[WORKER_SETUP],
            worker_class=QuietNanny,
            config=_WORKER_SETTINGS,
            security=True,  # mutual TLS, with a key that is made for this cluster and held in memory
            **LOOPBACK,
        )
        # Dask's own exit hook would wait for ever in a forked child.
        cluster.shutdown_on_close = False
        stack.enter_context(closing_quietly(cluster))
        return stack.enter_context(Client(cluster, set_as_default=False, direct_to_workers=True))


@contextmanager
def closing_quietly(cluster: Any) -> Iterator[Any]:
    """Closes a cluster without the traceback that its event loop may log once `silence_logs` has ended."""
    with ExitStack() as after_closing, cluster as started:
        try:
            yield started
        finally:
            for handler in logging.getLogger("distributed").handlers:
                is_shown = functools.partial(_reaches, handler.level)
                handler.addFilter(is_shown)
                after_closing.callback(handler.removeFilter, is_shown)


def _reaches(level: int, record: logging.LogRecord) -> bool:
    return record.levelno >= level


def grow(client: Client, workers: int) -> None:
    """Adds workers, up to one a core. It returns once they are spawned, long before they are ready."""
    cluster = client.cluster
    workers = max(1, min(CPU_COUNT, workers), len(cluster.worker_spec))
    if len(cluster.workers) < workers:
        cluster.scale(workers)
        address, deadline = cluster.scheduler_address, time.monotonic() + _SPAWN_SECONDS
        while time.monotonic() < deadline:
            spawned = sum(bool(each.pid) for each in QuietNanny.spawned if each.scheduler_addr == address)
            if spawned >= workers:
                return
            time.sleep(0.005)


@contextmanager
def _deaf_to_ctrl_c() -> Iterator[None]:
    """Blocks Ctrl-C in threads and processes started inside, or a starting worker prints a traceback."""
    with ExitStack() as stack:
        if hasattr(signal, "pthread_sigmask"):
            # This starts multiprocessing's resource tracker now, as starting it lifts the mask.
            multiprocessing.get_context("spawn").Lock()
            before = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
            stack.callback(signal.pthread_sigmask, signal.SIG_SETMASK, before)
        yield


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
