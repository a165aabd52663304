"""Runs rounds of jobs on a cluster, which it reaches only when the first job comes."""

from collections.abc import Iterator
from contextlib import ExitStack
from typing import TYPE_CHECKING, Any, Self

from riskgraph.engine.cluster import connect, seconds_to_wait
from riskgraph.engine.workload import Workload
from riskgraph.fitting.job_result import JobResult
from riskgraph.planning.split_index import Job

if TYPE_CHECKING:
    from riskgraph.engine.dispatch import Dispatcher


class Engine:
    def __init__(self, client: Any, timeout: float | None) -> None:
        self._client, self._timeout, self._wait = client, timeout, seconds_to_wait(client)
        self._stack = ExitStack()
        self._dispatcher: Dispatcher | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        with self._stack:
            if self._dispatcher is not None:
                self._dispatcher.abandon()

    def run(self, jobs: list[tuple[Workload, Job]]) -> Iterator[list[tuple[Workload, JobResult]]]:
        if not jobs:
            return
        for bench, _ in jobs:
            _ = bench.repertoire.sealed  # what cannot be pickled is refused before a cluster starts
        if self._dispatcher is None:
            from riskgraph.engine.dispatch import Dispatcher
            from riskgraph.engine.workers import Workers

            client, is_own = connect(self._client, sum(len(job.recipes) for _, job in jobs), self._stack)
            self._dispatcher = Dispatcher(client, Workers(client, self._wait, is_own), self._timeout)
        yield from self._dispatcher.run(jobs)
