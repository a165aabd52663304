"""The one place where plans are handed to the driver, for evaluations, diagnostics and permutation tests."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from dataclasses import replace
from typing import NamedTuple

from riskgraph.compute.driver.driver import Execution, conduct, left_to_do, open_cache
from riskgraph.compute.driver.judging import Outcome
from riskgraph.compute.driver.ledger import Ledger
from riskgraph.compute.driver.procedure import Procedure
from riskgraph.compute.driver.progress import Progress
from riskgraph.compute.driver.supervision import supervised
from riskgraph.compute.engine.process_state import warning_filters_kept
from riskgraph.compute.planning.plan import Plan


class FittedPlan(NamedTuple):
    """A plan whose fits are done, with the candidates that were tried.

    `outcome` is None if it selects nothing. `segments` are the cache's files that it used.
    """

    plan: Plan
    ledger: Ledger
    outcome: Outcome | None
    segments: list[str]


@contextmanager
def fitted(
    plans: Sequence[Plan],
    execution: Execution,
    *,
    same_candidates: bool = False,
    errors: dict[int, Exception] | None = None,
) -> Iterator[list[FittedPlan]]:
    """Makes the fits of all the plans together.

    Until the block ends, their predictions can be read, and `riskgraph status` shows them as running. With
    `errors`, a plan that raises is entered there by its place, and left out.
    """
    with warning_filters_kept, supervised(execution.location()), ExitStack() as stack:
        procedures: list[Procedure] = []
        for plan in plans:
            like = procedures[0] if same_candidates and procedures else None
            procedures.append(stack.enter_context(closing(Procedure(plan, execution.share, like))))
        failed: dict[Procedure, Exception] = {}
        segments = conduct(procedures, execution, None if errors is None else failed)
        done = []
        for place, (plan, each) in enumerate(zip(plans, procedures, strict=True)):
            if errors is not None and each in failed:
                errors[place] = failed[each]
                continue
            candidates, outcome = each.result
            tried = replace(plan, study=replace(plan.study, candidates=candidates))
            done.append(FittedPlan(tried, each.ledger, outcome, segments))
        yield done


def count_cached(plan: Plan, execution: Execution) -> tuple[int, int]:
    """How many distinct fits the plan has at most, and how many of them the cache is known to hold."""
    if (cache := open_cache(execution)) is None:
        return plan.count_fits()[1], 0
    with closing(Procedure(plan, execution.share)) as procedure:
        left_to_do([procedure], cache, Progress(procedure.fits, show=False))
        counts = procedure.ledger.counts
        return counts.fits if procedure.is_done else procedure.fits, counts.reused
