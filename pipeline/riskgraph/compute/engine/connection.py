"""Has the passes over a study's partitions made on its cluster, by a connection that its fits then share."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

from riskgraph.compute.engine.cluster import connect, kept_connection, seconds_to_wait
from riskgraph.compute.engine.executor import current_client, has_no_cluster
from riskgraph.compute.engine.in_process import has_time_to_start
from riskgraph.compute.planning.study import Study
from riskgraph.describe.data import partitions
from riskgraph.describe.data.partitions import Partitions, map_on_workers
from riskgraph.describe.models.keying.fingerprint import Fingerprints


@contextmanager
def connected(client: Any) -> Iterator[None]:
    """`client` is as `evaluate` takes it. Nothing is started or reached until there is a pass to make."""
    if map_on_workers.get() is not None:
        yield
        return
    kept: dict[int, Any] = {}

    def make_pass(table: Partitions, *arguments: Any) -> Iterator[Any]:
        if has_no_cluster(given := current_client(client)):
            yield from table.map(*arguments)
            return
        from riskgraph.compute.engine.on_dask.passes import map_partitions
        from riskgraph.compute.engine.on_dask.scheduler import SchedulerLink
        from riskgraph.compute.engine.on_dask.workers import Workers

        wait = seconds_to_wait(given)
        if id(given) not in kept:
            kept[id(given)] = connect(given, len(table.sizes), stack)
        link = SchedulerLink(kept[id(given)][0], wait)
        workers = Workers(link, wait, is_local=kept[id(given)][1] is not None)
        workers.libraries = Fingerprints().libraries
        yield from map_partitions(link, workers, table, *arguments)

    with ExitStack() as stack:
        stack.callback(map_on_workers.reset, map_on_workers.set(make_pass))
        stack.callback(kept_connection.reset, kept_connection.set(kept))
        yield


def start_early(client: Any, study: Study) -> None:
    """Has the local cluster start while a large table is hashed, since each takes some seconds.

    The portfolio always has use for it, if a budget leaves the time.
    """
    is_large, budget = study.table.source.nbytes > partitions.LARGE_BYTES, study.budget
    is_wanted = (
        is_large
        if budget is None
        else (is_large or study.candidates.is_portfolio) and has_time_to_start(budget.deadline)
    )
    if not is_wanted or current_client(client) or has_no_cluster(None):
        return
    scheme = study.estimate or study.select
    assert scheme is not None
    with ExitStack() as stack:  # it is kept afterwards
        connect(None, len(study.candidates) * scheme.count_splits(study.table), stack)
