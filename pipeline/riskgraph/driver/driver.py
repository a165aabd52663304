"""Takes procedures through their rounds: the cache first, then the engine, all in one graph."""

import math
from collections.abc import Generator, Sequence
from dataclasses import dataclass
from typing import Any

from riskgraph.credentials import without_credentials
from riskgraph.data.digests import digest
from riskgraph.driver.ledger import Ledger
from riskgraph.driver.progress import Progress
from riskgraph.driver.reuse import recall, remember
from riskgraph.driver.supervision import Supervisor, supervised
from riskgraph.engine.cluster import check_client
from riskgraph.engine.engine import Engine
from riskgraph.engine.workload import Workload
from riskgraph.errors import check_choice, is_number, refuse
from riskgraph.fitting.job_result import JobResult
from riskgraph.planning.split_index import Job
from riskgraph.planning.status import Failure
from riskgraph.store.cache import FitCache
from riskgraph.store.location import StoreLocation


@dataclass(frozen=True, kw_only=True)
class Execution:
    """How a study is run and kept, none of which changes its numbers."""

    store: Any = None
    client: Any = None
    timeout: float | None = None
    share: bool = True
    cache: bool = True
    keep: str = "predictions"
    progress: bool | None = None

    def __post_init__(self) -> None:
        check_client(self.client)
        if self.timeout is not None and not (is_number(self.timeout) and 0 < self.timeout < math.inf):
            raise refuse("timeout", "a positive number of seconds, or None", self.timeout, "Try timeout=600.")
        check_choice("share", self.share, (True, False), "True or False")
        check_choice("cache", self.cache, (True, False), "True or False")
        check_choice("keep", self.keep, ("predictions", "risks"), "'predictions' or 'risks'")
        if self.progress is not None:
            check_choice("progress", self.progress, (True, False), "True, False or None")

    def location(self) -> StoreLocation | None:
        return None if self.store is None else StoreLocation(self.store)


@dataclass(eq=False)
class Procedure:
    """`rounds` yields jobs and returns the `result`. `fits` is an upper bound, for the progress bar."""

    bench: Workload
    ledger: Ledger
    rounds: Generator[list[Job], None, Any]
    fits: int
    result: Any = None
    is_done: bool = False

    def next_round(self) -> list[Job]:
        try:
            return [] if self.is_done else next(self.rounds)
        except StopIteration as stop:
            self.result, self.is_done = stop.value, True
            return []


def conduct(procedures: Sequence[Procedure], execution: Execution) -> list[str]:
    """Runs them all to their results. Returns the names of the cache's segments that they used."""
    location = execution.location()
    if location is not None:
        location.check_writable()
    cache = FitCache(location) if location is not None and execution.cache else None
    progress = Progress(sum(procedure.fits for procedure in procedures), execution.progress)
    with supervised(location) as supervisor:
        supervisor.follow(_study_key(procedures), progress, cache)
        try:
            with Engine(execution.client, execution.timeout) as engine, supervisor.saving():
                _drive(procedures, engine, cache, progress, supervisor)
        except BaseException:
            progress.close(finished=False)
            raise
        progress.close(finished=True)
        if cache is None:
            return []
        cache.compact()
        return sorted(cache.used)


def _drive(
    procedures: Sequence[Procedure],
    engine: Engine,
    cache: FitCache | None,
    progress: Progress,
    supervisor: Supervisor,
) -> None:
    ledgers = {procedure.bench: procedure.ledger for procedure in procedures}
    while not all(procedure.is_done for procedure in procedures):
        with supervisor.cache_lock:
            jobs = left_to_do(procedures, cache, progress)
        if jobs:
            supervisor.start()
        for results in engine.run(jobs):
            for bench, block in results:
                if block.failures or block.warnings:
                    _hide_credentials(block)
                    supervisor.note_failures(block)
                if cache is not None:
                    with supervisor.cache_lock:
                        remember(cache, bench, block)
                ledgers[bench].enter(block)
                progress.advance(len(block.recipes) + len(block.failures), len(block.failures))
            progress.advance(0, 0)
            supervisor.save()


def _study_key(procedures: Sequence[Procedure]) -> str:
    """The same when a study is resumed."""
    indexes = [procedure.bench.index for procedure in procedures]
    rows = [first.key for index in indexes for first in index.training_sets[:1]]
    return digest(*rows, *(recipe.key for index in indexes for recipe in index.recipes)).hex()


def _hide_credentials(block: JobResult) -> None:
    block.warnings = {recipe: without_credentials(text) for recipe, text in block.warnings.items()}
    block.failures = {
        recipe: Failure(status, without_credentials(error), without_credentials(traceback))
        for recipe, (status, error, traceback) in block.failures.items()
    }


def left_to_do(
    procedures: Sequence[Procedure], cache: FitCache | None, progress: Progress
) -> list[tuple[Workload, Job]]:
    """The procedures' next round, less what the cache has."""
    jobs = [(each.bench, each.ledger, job) for each in procedures for job in each.next_round()]
    left = [(bench, job) for bench, _, job in jobs] if cache is None else recall(cache, jobs)
    progress.skip(sum(len(job.recipes) for _, _, job in jobs) - sum(len(job.recipes) for _, job in left))
    return left
