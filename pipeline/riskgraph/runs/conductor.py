"""Takes procedures through their rounds: the cache first, then the engine, all in one graph."""

import contextlib
import math
from collections.abc import Generator, Sequence
from dataclasses import dataclass
from typing import Any

from riskgraph.engine.bench import Bench
from riskgraph.engine.cluster import check_client
from riskgraph.engine.engine import Engine
from riskgraph.engine.progress import Progress
from riskgraph.errors import RunError, check_choice, is_number, refuse
from riskgraph.planning.layout import Job
from riskgraph.planning.ledger import Ledger
from riskgraph.runs.reuse import recall, remember
from riskgraph.store.cache import FitCache
from riskgraph.store.heartbeat import Heartbeat
from riskgraph.store.place import Place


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

    def place(self) -> Place | None:
        return None if self.store is None else Place(self.store)


@dataclass(eq=False)
class Procedure:
    """`rounds` yields jobs and returns the `result`. `fits` is an upper bound, for the progress bar."""

    bench: Bench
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
    place = execution.place()
    if place is not None:
        place.check_writable()
    cache = FitCache(place) if place is not None and execution.cache else None
    progress = Progress(sum(procedure.fits for procedure in procedures), execution.progress)
    heartbeat = None if place is None else Heartbeat(place)
    ledgers = {procedure.bench: procedure.ledger for procedure in procedures}

    def beat(state: str, **facts: Any) -> None:
        if heartbeat is not None and (heartbeat.is_due or state != "running"):
            errors = list(dict.fromkeys(f.error for each in ledgers.values() for f in each.failures.values()))
            counts = {"done": progress.done, "total": progress.total, "failed": progress.failed}
            heartbeat.beat(state, **counts, seconds_left=progress.seconds_left, failures=errors[:5], **facts)

    try:
        with Engine(execution.client, execution.timeout) as engine:
            try:
                while not all(procedure.is_done for procedure in procedures):
                    jobs = left_to_do(procedures, cache, progress)
                    if jobs:
                        beat("running")
                    for results in engine.run(jobs):
                        for bench, block in results:
                            if cache is not None:
                                remember(cache, bench, block)
                            ledgers[bench].enter(block)
                            progress.advance(len(block.recipes) + len(block.failures), len(block.failures))
                        progress.advance(0, 0)
                        if cache is not None:
                            cache.flush()
                        beat("running")
            except BaseException:
                # Before the cluster is closed, which takes time that an impatient user may not give.
                with contextlib.suppress(RunError):
                    _flush(cache)
                raise
            _flush(cache)
    except BaseException as error:
        progress.close(finished=False)
        beat("failed" if isinstance(error, Exception) else "interrupted", error=str(error))
        raise
    progress.close(finished=True)
    if heartbeat is not None:
        heartbeat.finish()
    if cache is None:
        return []
    cache.compact()
    return sorted(cache.used)


def left_to_do(
    procedures: Sequence[Procedure], cache: FitCache | None, progress: Progress
) -> list[tuple[Bench, Job]]:
    """The procedures' next round, less what the cache has."""
    jobs = [(each.bench, each.ledger, job) for each in procedures for job in each.next_round()]
    left = [(bench, job) for bench, _, job in jobs] if cache is None else recall(cache, jobs)
    progress.skip(sum(len(job.recipes) for _, _, job in jobs) - sum(len(job.recipes) for _, job in left))
    return left


def _flush(cache: FitCache | None) -> None:
    if cache is not None:
        cache.flush(now=True)
