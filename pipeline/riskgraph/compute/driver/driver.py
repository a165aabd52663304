"""Takes procedures to their ends: each fit comes from the cache, or else from an executor."""

import math
import time
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from riskgraph.compute.driver.procedure import Procedure
from riskgraph.compute.driver.progress import Progress
from riskgraph.compute.driver.reuse import Batch, recall, remember
from riskgraph.compute.driver.supervision import Supervisor, supervised
from riskgraph.compute.engine.choosing import open_executor
from riskgraph.compute.engine.cluster import check_client
from riskgraph.compute.engine.executor import Executor
from riskgraph.compute.engine.runnable import RunnablePlan
from riskgraph.compute.fitting.job_result import JobResult
from riskgraph.compute.planning.status import Failure
from riskgraph.credentials import without_credentials
from riskgraph.describe.data.digests import digest
from riskgraph.errors import check_choice, is_number, kept_in, refuse
from riskgraph.keep.store.location import StoreLocation

if TYPE_CHECKING:
    from riskgraph.keep.store.cache import FitCache

_LEADER_SECONDS = 1.0
Errors = dict[Procedure, Exception] | None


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


def conduct(procedures: Sequence[Procedure], execution: Execution, errors: Errors = None) -> list[str]:
    """Runs them all to their results. Returns the names of the cache's files that they used.

    With `errors`, a procedure that raises is entered there, and the others go on.
    """
    location = execution.location()
    if location is not None:
        location.check_writable()
    cache = open_cache(execution)
    deadline = min(procedure.deadline for procedure in procedures)
    progress = Progress(sum(procedure.fits for procedure in procedures), execution.progress, deadline)
    with supervised(location) as supervisor:
        supervisor.follow(_study_key(procedures), progress, cache)
        try:
            with ExitStack() as stack, supervisor.saving():
                _drive(procedures, execution, stack, cache, progress, supervisor, errors)
        except BaseException:
            progress.close(finished=False)
            raise
        progress.close(finished=True)
        if cache is None:
            return []
        cache.compact()
        return sorted(cache.used)


def open_cache(execution: Execution) -> "FitCache | None":
    if (location := execution.location()) is None or not execution.cache:
        return None
    from riskgraph.keep.store.cache import FitCache  # a run without a store need not import Parquet

    return FitCache(location)


def left_to_do(
    procedures: Sequence[Procedure], cache: "FitCache | None", progress: Progress, errors: Errors = None
) -> list[Batch]:
    """Takes each procedure as far as the cache allows. Returns the jobs that the cache lacks."""
    left = []
    while ready := [each for each in procedures if each.is_ready and each not in (errors or ())]:
        # One search of the cache serves them all, unless an error must be traced to one.
        for together in [ready] if errors is None else [[each] for each in ready]:
            with kept_in(errors, together[0]):
                asked = [Batch(procedure, *each) for procedure in together for each in procedure.next_jobs()]
                rest = asked if cache is None else recall(cache, asked)
                progress.skip(_count_fits(asked) - _count_fits(rest))
                left += [batch for batch in rest if batch.jobs]
    return left


def _drive(
    procedures: Sequence[Procedure],
    execution: Execution,
    stack: ExitStack,
    cache: "FitCache | None",
    progress: Progress,
    supervisor: Supervisor,
    errors: Errors,
) -> None:
    by_plan = {procedure.runnable: procedure for procedure in procedures}
    executor: Executor | None = None
    leader_due = time.monotonic() + _LEADER_SECONDS
    while True:
        with supervisor.cache_lock:
            left = left_to_do(procedures, cache, progress, errors)
        if all(procedure.is_done or procedure in (errors or ()) for procedure in procedures):
            return
        if executor is None:  # only now, so that a run that is wholly cached starts nothing
            supervisor.start()
            fits = max(1, progress.total - progress.done)
            executor = stack.enter_context(
                open_executor(execution.client, execution.timeout, list(by_plan), fits)
            )
        for procedure, plan, jobs in left:
            by_plan[plan] = procedure
            executor.submit(plan, jobs)
        if len(procedures) == 1 and time.monotonic() > leader_due:
            progress.leader, leader_due = procedures[0].leader(), time.monotonic() + _LEADER_SECONDS
        progress.advance(0, 0)
        for plan, result in executor.collect():
            if result.failures or result.warnings or result.path_errors:
                _hide_credentials(result, plan)
                supervisor.note_failures(result)
            if cache is not None:
                with supervisor.cache_lock:
                    remember(cache, plan, result)
            if (procedure := by_plan[plan]) not in (errors or ()):
                with kept_in(errors, procedure):
                    progress.advance(procedure.enter(result), len(result.failures))
        supervisor.save()


def _count_fits(batches: list[Batch]) -> int:
    return sum(len(job.recipes) for batch in batches for job in batch.jobs)


def _study_key(procedures: Sequence[Procedure]) -> str:
    """The same when a study is resumed."""
    indexes = [procedure.ledger.index for procedure in procedures]
    rows = [first.key for index in indexes for first in index.training_sets[:1]]
    return digest(*rows, *(recipe.key for index in indexes for recipe in index.recipes)).hex()


def _hide_credentials(result: JobResult, plan: RunnablePlan) -> None:
    def hidden(recipe: int, text: str) -> str:
        return without_credentials(text, plan.recipes.secrets(recipe))

    result.warnings = {recipe: hidden(recipe, text) for recipe, text in result.warnings.items()}
    result.path_errors = {recipe: hidden(recipe, text) for recipe, text in result.path_errors.items()}
    result.failures = {
        recipe: Failure(status, hidden(recipe, error), hidden(recipe, traceback))
        for recipe, (status, error, traceback) in result.failures.items()
    }
