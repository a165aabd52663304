"""What a study would cost, without fitting anything."""

import inspect
from contextlib import ExitStack
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import pandas as pd

from riskgraph.checks.before_fits import plan_notices
from riskgraph.data.data import Data
from riskgraph.driver.driver import Execution, left_to_do
from riskgraph.driver.progress import Progress
from riskgraph.errors import counted
from riskgraph.evaluation.evaluate import evaluate, result_bytes, start
from riskgraph.planning.plan import Plan, make_plan
from riskgraph.planning.study import make_study
from riskgraph.runs.summary import wrapped
from riskgraph.store.cache import FitCache


class PlanCounts(NamedTuple):
    """`asked` is what separate loops would fit, and `fits` an upper bound on the distinct ones.

    `cached` counts up to the first round that the cache cannot complete, since later ones depend on it.
    """

    asked: int
    fits: int
    cached: int


@dataclass(frozen=True, eq=False)
class PlanPreview:
    """Get one from `plan`. `size` is about the bytes of the stored run."""

    counts: PlanCounts
    size: int
    notices: pd.DataFrame
    _plan: Plan = field(repr=False)

    def __repr__(self) -> str:
        study, counts = self._plan.study, self.counts
        roles = {"select": study.race or study.select, "estimate": study.estimate}
        schemes = ", ".join(f"{role} by {scheme}" for role, scheme in roles.items() if scheme)
        lines = [
            f"Plan: {study.table.task} on {len(study.table):,} rows; {schemes}",
            f"{counted(len(study.candidates.models), 'model')}, "
            f"{counted(len(study.candidates), 'candidate')}, "
            f"{len(self._plan.index.training_sets):,} training sets",
            f"Fits: {counts.asked:,} asked for, at most {counts.fits:,} distinct, {counts.cached:,} cached",
            f"Result: about {max(self.size / 1e6, 0.1):,.1f} MB",
            *(f"Notice ({code}): {message}" for code, message in self.notices.itertuples(index=False)),
        ]
        return "\n".join(wrapped(line, "  ") for line in lines)


def plan(data: Data, models: Any = None, **options: Any) -> PlanPreview:
    """Takes the arguments of `evaluate` and refuses what it would, but fits nothing and writes nothing."""
    inspect.signature(evaluate).bind(data, models, **options)
    execution, study_options = split_options(options)
    return preview(make_plan(make_study(data, models, **study_options)), execution)


def split_options(options: dict[str, Any]) -> tuple[Execution, dict[str, Any]]:
    """`evaluate`'s options, as those of how it runs and those of the study."""
    names = inspect.signature(Execution).parameters
    execution = Execution(**{name: value for name, value in options.items() if name in names})
    return execution, {name: value for name, value in options.items() if name not in names}


def preview(planned: Plan, execution: Execution) -> PlanPreview:
    (asked, fits), cached, location = planned.count_fits(), 0, execution.location()
    if location is not None and execution.cache:
        with ExitStack() as stack:
            procedure, cache = start(planned, execution, stack), FitCache(location)
            while not left_to_do([procedure], cache, Progress(fits, show=False)) and not procedure.is_done:
                pass
            cached = procedure.ledger.counts.reused
            fits = procedure.ledger.counts.fits if procedure.is_done else fits
    notices = pd.DataFrame(plan_notices(planned), columns=["code", "message"])
    return PlanPreview(
        PlanCounts(asked, fits, cached), result_bytes(planned, execution.keep), notices, planned
    )
