"""What a study would cost, without fitting anything."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

import pandas as pd

from riskgraph.compute.engine.connection import connected
from riskgraph.compute.engine.placement import WorkerMemory, check_demanded_models
from riskgraph.compute.engine.process_state import warning_filters_kept
from riskgraph.compute.planning.plan import Plan, make_plan
from riskgraph.compute.planning.study import MAX_FITS, make_study
from riskgraph.conclude.checks.before_fits import plan_notices
from riskgraph.conclude.runs.summary import protocol_lines, wrapped
from riskgraph.credentials import hiding_in_errors
from riskgraph.describe.data import partitions
from riskgraph.describe.data.data import Data
from riskgraph.errors import counted
from riskgraph.keep.results.provenance import checked_tags
from riskgraph.keep.results.recording import checked_run_name
from riskgraph.use.evaluation.evaluate import result_bytes
from riskgraph.use.evaluation.running import Execution, count_cached, split_arguments


class PlanCounts(NamedTuple):
    """`asked` is what separate loops would fit, and `fits` an upper bound on the distinct ones among them.

    `cached` counts up to the first round that the cache cannot complete, since later ones depend on it.
    """

    asked: int
    fits: int
    cached: int


@dataclass(frozen=True, eq=False)
class PlanPreview:
    """What a study would cost. Get one from `plan`, and print it for a summary.

    Attributes
    ----------
    counts : PlanCounts
        The fits `asked` for, the distinct `fits` among them, and those already `cached`.
    size : int
        About how many bytes the stored run would take.
    memory : int
        About how many bytes a worker needs, with an estimator that makes a copy of its rows.
    notices : pandas.DataFrame
        The `code` and `message` of each notice that is known before any fit.
    """

    counts: PlanCounts
    size: int
    memory: int
    notices: pd.DataFrame
    _plan: Plan = field(repr=False)

    def __repr__(self) -> str:
        study, counts = self._plan.study, self.counts
        roles = {"select": study.pruning or study.select, "estimate": study.estimate}
        schemes = ", ".join(f"{role} by {scheme}" for role, scheme in roles.items() if scheme)
        targets, horizons = study.table.truth.targets, study.table.truth.horizons
        of_targets = "" if targets is None else f" of {len(targets):,} targets"
        lines = [
            f"Plan: {study.table.kind.name}{of_targets} on {len(study.table):,} rows; {schemes}",
            *([] if horizons is None else [f"Horizons: {', '.join(f'{time:.12g}' for time in horizons)}"]),
            f"{counted(len(study.models), 'model')}, "
            f"{self._of_candidates()}, "
            f"{len(self._plan.index.training_sets) - len(self._plan.index.pilots):,} training sets",
            *protocol_lines(
                study,
                roles["select"],
                len(study.table),
                self._plan.trained_rows,
                study.table.time is not None,
            ),
            f"Fits: {counts.asked:,} asked for, at most {counts.fits:,} distinct, {counts.cached:,} cached",
            f"Result: about {max(self.size / 1e6, 0.1):,.1f} MB",
            *([self._of_workers()] if study.table.source.nbytes > partitions.LARGE_BYTES else []),
            *(f"Notice ({code}): {message}" for code, message in self.notices.itertuples(index=False)),
        ]
        return "\n".join(wrapped(line, "  ") for line in lines)

    def _of_candidates(self) -> str:
        """Those of one selection. A sampler may repeat itself, and patience or a budget may stop short."""
        study, count, is_exact = self._plan.study, 0, True
        for model, maker in study.candidates.makers.items():
            steps = len(maker.curve.steps) if maker.curve and maker.lists_iterations else 1
            count += steps * self._plan.setting_counts[model]
            is_exact &= model in study.candidates.drawn and not (steps > 1 and maker.search.stages.patience)
        return "up to " * (not is_exact and count > 1) + counted(count, "candidate")

    def _of_workers(self) -> str:
        rows, least, usual = (f"{each / 1e9:,.2f} GB" for each in WorkerMemory.of(self._plan.index))
        return f"Each worker: about {usual} of memory, and at least {least}, for training sets of {rows}"


def plan(
    data: Data,
    models: Any = None,
    *,
    select: Any = None,
    estimate: Any = None,
    loss: Any = None,
    rule: Any = "best",
    seed: int = 0,
    average: str = "splits",
    train_risk: bool = False,
    fit_params: dict[str, dict[str, Any]] | None = None,
    max_fits: int = MAX_FITS,
    budget: float | str | None = None,
    refit: str = "best",
    name: str | None = None,
    tags: dict[str, Any] | None = None,
    store: Any = None,
    client: Any = None,
    timeout: float | None = None,
    threads: int | dict[str, int] | None = None,
    resources: dict[str, dict[str, float]] | None = None,
    share: bool = True,
    cache: bool = True,
    keep: str = "predictions",
    progress: bool | None = None,
) -> PlanPreview:
    """Count the fits that `evaluate` would make with the same arguments, without making any.

    It refuses whatever `evaluate` would refuse, and writes nothing.

    Parameters
    ----------
    data, models, select, estimate, loss, rule, seed, average, train_risk, fit_params, max_fits, budget : Any
        The study, as in `evaluate`.
    refit, name, tags, store, client, timeout, threads, resources, share, cache, keep, progress : Any
        How it would run, as in `evaluate`. With a `store`, the fits that its cache holds are counted.

    Returns
    -------
    PlanPreview
        The counts of fits, the size of the result, and the notices that are known in advance.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from sklearn.svm import SVC
    >>> data = rg.Data(*load_iris(return_X_y=True))
    >>> rg.plan(data, {"svm": rg.Grid(SVC(), {"C": [0.1, 1, 10]})}, estimate=rg.KFold(5)).counts
    PlanCounts(asked=15, fits=15, cached=0)
    """
    execution, arguments = split_arguments(locals())
    checked_run_name(arguments.pop("name"))
    checked_tags(arguments.pop("tags"))
    with warning_filters_kept, hiding_in_errors([models, fit_params]), connected(execution.client):
        return preview(make_plan(make_study(**arguments)), execution)


def preview(planned: Plan, execution: Execution) -> PlanPreview:
    check_demanded_models(execution.threads, execution.resources, planned.study)
    counts = PlanCounts(planned.count_fits()[0], *count_cached(planned, execution))
    notices = pd.DataFrame(plan_notices(planned), columns=["code", "message"])
    return PlanPreview(
        counts,
        result_bytes(planned, execution.keep),
        int(WorkerMemory.of(planned.index).usual),
        notices,
        planned,
    )
