"""A cluster on this machine, reachable from it alone, that leaves no trace in the calling process."""

import logging
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.machinery import ModuleSpec

import dask
from dask.system import CPU_COUNT
from distributed import Client, LocalCluster

_ENVIRONMENT = "distributed.nanny.pre-spawn-environ"


@contextmanager
def local_client(most_workers: int) -> Iterator[Client]:
    environment = dict(dask.config.get(_ENVIRONMENT))
    # Dask's setting makes the allocator return memory so eagerly that fits are a third slower.
    environment.pop("MALLOC_TRIM_THRESHOLD_", None)
    settings = {
        _ENVIRONMENT: environment,
        "distributed.worker.memory.pause": False,
        "distributed.worker.memory.spill": False,
        "distributed.worker.memory.target": False,
        "distributed.worker.profile.enabled": False,
        "distributed.scheduler.active-memory-manager.start": False,
    }
    with (
        dask.config.set(settings),
        spawning_safely(),
        LocalCluster(
            n_workers=max(1, min(CPU_COUNT, most_workers)),
            threads_per_worker=1,
            memory_limit=0.8,  # of the machine: one large fit may need far more than an equal share
            host="127.0.0.1",
            dashboard_address="127.0.0.1:0",
            scheduler_kwargs={"dashboard": False},
            silence_logs=logging.CRITICAL,
            preload=["riskgraph.engine.worker_setup"],
        ) as cluster,
        Client(cluster, set_as_default=False, direct_to_workers=True) as client,
    ):
        yield client


@contextmanager
def spawning_safely() -> Iterator[None]:
    """Keeps spawned workers from running the user's script again, and their settings out of this process."""
    main = sys.modules["__main__"]
    spec, environment = getattr(main, "__spec__", None), dict(os.environ)
    # multiprocessing imports no main module of this name. The script's classes travel by value.
    main.__spec__ = ModuleSpec("__main__", None)
    try:
        yield
    finally:
        main.__spec__ = spec
        for name in (*dask.config.get(_ENVIRONMENT), "PYTHONHASHSEED"):
            if name in environment:
                os.environ[name] = environment[name]
            else:
                os.environ.pop(name, None)
