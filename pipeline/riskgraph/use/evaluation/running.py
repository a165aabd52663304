"""Hands plans to the driver, with a store's cache and status. Every study and diagnostic comes this way."""

import math
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, fields
from functools import cached_property
from typing import TYPE_CHECKING, Any

from riskgraph.compute.driver.driver import Errors, PendingPlan, advance_with_cache, make_fits
from riskgraph.compute.driver.fitted_plan import FittedPlan
from riskgraph.compute.driver.forewarning import FEWER_FITS, forewarning
from riskgraph.compute.driver.progress import Progress
from riskgraph.compute.engine.cluster import check_client
from riskgraph.compute.engine.placement import Placement, check_demands
from riskgraph.compute.engine.process_state import terminating_as_interrupt, warning_filters_kept
from riskgraph.compute.planning.plan import Plan
from riskgraph.describe.data.digests import digest
from riskgraph.errors import InputError, check_choice, is_number, refuse
from riskgraph.keep.store.heartbeat import Heartbeat
from riskgraph.keep.store.location import StoreLocation

if TYPE_CHECKING:
    from riskgraph.keep.cache.fit_cache import FitCache

# That of the outermost `under_way`, which a workflow's or a diagnostic's further plans share.
_heartbeat: ContextVar[Heartbeat | None] = ContextVar("heartbeat", default=None)


@dataclass(frozen=True, kw_only=True)
class Execution:
    """How a study is run and kept. None of it changes the numbers of a fit that finishes."""

    store: Any = None
    client: Any = None
    timeout: float | None = None
    threads: Any = None
    resources: Any = None
    share: bool = True
    cache: bool = True
    keep: str = "predictions"
    progress: bool | None = None

    def __post_init__(self) -> None:
        check_client(self.client)
        check_demands(self.threads, self.resources)
        if self.timeout is not None and not (is_number(self.timeout) and 0 < self.timeout < math.inf):
            raise refuse("timeout", "a positive number of seconds, or None", self.timeout, "Try timeout=600.")
        check_choice("share", self.share, (True, False), "True or False")
        check_choice("cache", self.cache, (True, False), "True or False")
        check_choice("keep", self.keep, ("predictions", "risks"), "'predictions' or 'risks'")
        if self.progress is not None:
            check_choice("progress", self.progress, (True, False), "True, False or None")

    def location(self) -> StoreLocation | None:
        return self._location

    @cached_property
    def _location(self) -> StoreLocation | None:
        """One for all the steps of a study, so that each waits out an outage."""
        return self.store if isinstance(self.store, StoreLocation | None) else StoreLocation(self.store)

    def check_room(self, needed: int) -> None:
        """Refuses a store that cannot be written, or has no room for runs of about `needed` bytes."""
        if (location := self.location()) is None:
            return
        location.check_writable()
        # Predictions may compress several times over, so only a clear shortfall is refused.
        if (free := location.free_bytes()) is not None and needed > 4 * free:
            raise InputError(
                f"store must have room for the run, about {needed / 1e6:,.0f} MB; {location.shown!r} has "
                f"{free / 1e6:,.0f} MB free. Free some space, choose another store, or set keep to 'risks'."
            )

    def open_cache(self) -> "FitCache | None":
        if (location := self.location()) is None or not self.cache:
            return None
        from riskgraph.keep.cache.fit_cache import FitCache  # a run without a store need not import Parquet

        return location.outlasting(lambda: FitCache(location))


def split_arguments(arguments: dict[str, Any]) -> tuple[Execution, dict[str, Any]]:
    """Sorts a public function's arguments into how it runs, and the rest. Pass `locals()`, first of all."""
    names = {each.name for each in fields(Execution)}
    execution = Execution(**{name: value for name, value in arguments.items() if name in names})
    return execution, {name: value for name, value in arguments.items() if name not in names}


@contextmanager
def fitted(
    plans: Sequence[Plan],
    execution: Execution,
    *,
    same_candidates: bool = False,
    errors: Errors = None,
    titles: Sequence[str | None] = (),
    measures: bool = False,
) -> Iterator[list[FittedPlan]]:
    """Makes the fits of all the plans together.

    Until the block ends, their predictions can be read, and `riskgraph status` shows them as running. With
    `errors`, a plan that raises is entered there, and left out. `titles` name their tasks on the
    dashboard. If it `measures`, their winners get footprints.
    """
    with warning_filters_kept, terminating_as_interrupt(), ExitStack() as stack:
        pending: list[PendingPlan] = []
        for plan in plans:
            sharing = pending[0].workloads[0].sharing if same_candidates and pending else None
            pending.append(PendingPlan(plan, execution.share, sharing, execution.keep, measures))
            stack.enter_context(closing(pending[-1].ledger))
        heartbeat = stack.enter_context(under_way(execution))
        cache = execution.open_cache()
        deadline = min(plan.study.budget.deadline if plan.study.budget else math.inf for plan in plans)
        progress = Progress(sum(each.fits for each in pending), execution.progress, deadline)
        stack.enter_context(forewarning(FEWER_FITS)).follow(progress)
        if heartbeat is not None:
            rows = [first.key for plan in plans for first in plan.index.training_sets[:1]]
            recipes = [recipe.key for plan in plans for recipe in plan.index.recipes]
            heartbeat.follow(digest(*rows, *recipes).hex(), progress, None if cache is None else cache.flush)
        by_table = {plan.study.table: plan.study.origin.get("file", "riskgraph") for plan in plans}
        by_table |= {plan.study.table: title for plan, title in zip(plans, titles, strict=False) if title}
        placement = Placement(
            execution.client,
            execution.timeout,
            execution.threads,
            execution.resources,
            by_table,
            on_sent=progress.on_sent,
            deadline=deadline,
        )
        try:
            make_fits(pending, cache, progress, placement, errors)
        except BaseException:
            progress.close(finished=False)
            raise
        progress.close(finished=True)
        if cache is not None:
            cache.files.compact()
        cache_files = [] if cache is None else sorted(cache.files.used)
        yield [
            each.fitted(cache_files, placement.notices.get(each.plan.study.table))
            for each in pending
            if each.plan not in (errors or ())
        ]


def count_cached(plan: Plan, execution: Execution) -> tuple[int, int]:
    """How many distinct fits the plan has at most, and how many of them the cache is known to hold."""
    if (cache := execution.open_cache()) is None:
        return plan.count_fits()[1], 0
    pending = PendingPlan(plan, execution.share, keep=execution.keep)
    with closing(pending.ledger):
        advance_with_cache([pending], cache, Progress(pending.fits, show=False))
        counts = pending.ledger.counts
        return counts.fits if pending.requests.is_done else pending.fits, counts.reused


@contextmanager
def under_way(execution: Execution, job: str | None = None) -> Iterator[Heartbeat | None]:
    """All that is fitted inside has one status in the store, that of the `job` if it was submitted.

    A store that is away at the start is an error. One that drops out later is waited for.
    """
    if (location := execution.location()) is None:
        yield None
        return
    location.check_writable()
    with location.patiently():
        if (heartbeat := _heartbeat.get()) is not None:
            yield heartbeat
            return
        heartbeat = Heartbeat(location, job)
        token = _heartbeat.set(heartbeat)
        try:
            yield heartbeat
        except BaseException as error:
            heartbeat.end(error)
            raise
        else:
            heartbeat.end(None)
        finally:
            _heartbeat.reset(token)
