"""Where a search's fits run, from its `client` and `n_jobs`."""

import multiprocessing
import sys
from typing import Any

import joblib

from riskgraph.compute.engine.cluster import ClusterSettings, ThisProcess
from riskgraph.compute.fitting.surroundings import is_inside_a_fit
from riskgraph.errors import is_whole


def client_for(client: Any, n_jobs: Any) -> Any:
    """A search that is itself part of parallel work starts no cluster, and never waits for its own."""
    if is_inside_a_fit() or _is_on_a_dask_worker():
        return ThisProcess()
    if client is not None:
        return client
    if multiprocessing.parent_process() is not None:
        return ThisProcess()
    if not is_whole(n_jobs):
        return None
    cores = joblib.cpu_count()
    workers = n_jobs if n_jobs > 0 else cores + 1 + n_jobs
    if workers <= 1:
        return ThisProcess()
    return None if workers >= cores else ClusterSettings(workers=workers)


def is_connection(client: Any) -> bool:
    """Whether it is a live client or cluster, which can be neither copied nor pickled."""
    return not isinstance(client, str | ClusterSettings | ThisProcess | None)


def _is_on_a_dask_worker() -> bool:
    if (get_worker := getattr(sys.modules.get("distributed"), "get_worker", None)) is None:
        return False
    try:
        get_worker()
    except ValueError:
        return False
    return True
