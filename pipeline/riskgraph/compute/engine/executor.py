"""What the driver needs of whatever runs its fits, and which executor a study gets."""

import functools
import logging
import multiprocessing
import os
import sys
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from typing import Any, Protocol

from riskgraph.compute.engine.backlog import Backlog, Finished
from riskgraph.compute.engine.cluster import ClusterSettings, ThisProcess, seconds_to_wait
from riskgraph.compute.engine.in_process import AutomaticExecutor, InProcessExecutor, is_safe_here
from riskgraph.compute.engine.placement import Demand, Placement
from riskgraph.compute.engine.process_state import random_state_kept
from riskgraph.compute.fitting.workload import Job, Workload
from riskgraph.errors import refuse
from riskgraph.forks import was_forked_after_dask


class Executor(Protocol):
    """Takes jobs, and hands back their results as they finish. Every executor gives the same numbers."""

    def submit(self, workload: Workload, jobs: Sequence[Job]) -> None:
        """Adds to the work that is waiting, without doing any."""

    def collect(self) -> list[Finished]:
        """Moves the work on, and returns what has finished since the last call, which may be nothing.

        It returns several times a second, unless it is itself making a long fit.
        """

    def slots(self, demand: Demand) -> int:
        """How many fits of this demand it can make at once. It is 0 until a cluster has workers."""

    def close(self) -> None:
        """Gives up the work that is left."""


@contextmanager
def open_executor(placement: Placement, workloads: Sequence[Workload], fits: int) -> Iterator[Executor]:
    """For at most `fits` fits of these workloads."""
    with random_state_kept, closing(_choose(placement, workloads, fits)) as executor:
        yield executor


def current_client(given: Any) -> Any:
    if given is not None:
        return given
    if (here := ThisProcess.current.get()) is not None:
        return here
    # No client can be current unless Dask has been imported, which takes longer than a small study.
    if (client_type := getattr(sys.modules.get("distributed"), "Client", None)) is None:
        return None
    try:
        return client_type.current()
    except ValueError:
        return None


def has_no_cluster(client: Any) -> bool:
    """Whether all must be done in this process, since that was asked for, or none can be started."""
    starts_cluster = client is None or (isinstance(client, ClusterSettings) and not client.is_running)
    # A daemon, such as a worker of a `multiprocessing.Pool`, may have no children by `multiprocessing`.
    # The children of joblib's workers would look for a way of starting that only joblib knows.
    is_in_pool = multiprocessing.current_process().daemon or multiprocessing.get_start_method(True) == "loky"
    return isinstance(client, ThisProcess) or (starts_cluster and (was_forked_after_dask() or is_in_pool))


def _choose(placement: Placement, workloads: Sequence[Workload], fits: int) -> Executor:
    client, backlog = current_client(placement.client), Backlog(placement)
    wait, needed = seconds_to_wait(client), any((placement.resources or {}).values())
    if needed and has_no_cluster(client):
        way_out = "Pass client= a cluster whose workers have them, or leave resources out."
        raise refuse("resources", "left out where no cluster can be started", placement.resources, way_out)
    if isinstance(client, ThisProcess):
        return InProcessExecutor(backlog)
    # Workloads that share their recipes also share the size of their data.
    distinct = {each.sharing: each for each in workloads}.values()
    is_small = (
        placement.timeout is None
        and not needed
        and all(is_safe_here(each, placement.deadline) for each in distinct)
    )
    if has_no_cluster(client):
        _say_once_why_on_one_core(os.getpid())
        return InProcessExecutor(backlog, is_isolated=not is_small)
    if client is None and is_small:
        return AutomaticExecutor(backlog, fits, wait)
    for workload in distinct:
        _ = workload.sharing.pickled  # what cannot be pickled is refused before a cluster starts
    from riskgraph.compute.engine.on_dask.dispatch import DaskExecutor

    return DaskExecutor(backlog, client, fits, wait)


@functools.cache
def _say_once_why_on_one_core(process: int) -> None:
    logging.getLogger("riskgraph").warning(
        "Process %s fits on one core: a pool's worker, or a fork made after Dask was loaded, cannot start a "
        "cluster. For more, pass client=ADDRESS, or use a ProcessPoolExecutor that spawns.",
        process,
    )
