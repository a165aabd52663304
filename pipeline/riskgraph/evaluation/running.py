"""The one place where plans are handed to the driver, for evaluations, diagnostics and permutation tests."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from typing import NamedTuple

from riskgraph.driver.driver import Execution, Procedure, conduct, left_to_do
from riskgraph.driver.ledger import Ledger
from riskgraph.driver.progress import Progress
from riskgraph.driver.rounds import Outcome, rounds
from riskgraph.driver.supervision import supervised
from riskgraph.engine.workload import Workload
from riskgraph.planning.plan import Plan


class FittedPlan(NamedTuple):
    """A plan whose fits are done. `outcome` is None if it selects nothing. `segments` are cache files."""

    plan: Plan
    ledger: Ledger
    outcome: Outcome | None
    segments: list[str]


@contextmanager
def fitted(
    plans: Sequence[Plan], execution: Execution, *, same_candidates: bool = False
) -> Iterator[list[FittedPlan]]:
    """Makes the fits of all the plans together.

    Until the block ends, their predictions can be read, and `riskgraph status` shows them as running.
    """
    with supervised(execution.location()), ExitStack() as stack:
        procedures: list[Procedure] = []
        for plan in plans:
            like = procedures[0].bench if same_candidates and procedures else None
            procedures.append(_start(plan, execution, stack, like))
        segments = conduct(procedures, execution)
        yield [
            FittedPlan(plan, each.ledger, each.result, segments)
            for plan, each in zip(plans, procedures, strict=True)
        ]


def count_cached(plan: Plan, execution: Execution) -> tuple[int, int]:
    """How many distinct fits the plan has at most, and how many of them the cache is known to hold."""
    fits, location = plan.count_fits()[1], execution.location()
    if location is None or not execution.cache:
        return fits, 0
    from riskgraph.store.cache import FitCache  # a run without a store needs no Parquet

    with ExitStack() as stack:
        procedure, cache = _start(plan, execution, stack), FitCache(location)
        while not left_to_do([procedure], cache, Progress(fits, show=False)) and not procedure.is_done:
            pass
        counts = procedure.ledger.counts
        return counts.fits if procedure.is_done else fits, counts.reused


def _start(plan: Plan, execution: Execution, stack: ExitStack, like: Workload | None = None) -> Procedure:
    """`like` is the workload of another plan of the very same candidates."""
    ledger = stack.enter_context(closing(Ledger(plan.index, plan.study.losses)))
    workload = Workload(plan.index, plan.study.candidates.prints, execution.share, like)
    return Procedure(workload, ledger, rounds(plan, ledger), plan.count_fits()[1])
