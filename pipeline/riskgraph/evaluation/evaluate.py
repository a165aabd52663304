"""The main job: from data and models to a stored run."""

from collections.abc import Sequence
from contextlib import ExitStack, closing
from typing import Any

from riskgraph.data.data import Data
from riskgraph.driver.driver import Execution, Procedure, conduct
from riskgraph.driver.ledger import Ledger
from riskgraph.driver.rounds import rounds
from riskgraph.driver.supervision import supervised
from riskgraph.engine.workload import Workload
from riskgraph.errors import InputError
from riskgraph.evaluation.finishing import finish
from riskgraph.planning.limits import MAX_FITS
from riskgraph.planning.plan import Plan, make_plan
from riskgraph.planning.study import make_study
from riskgraph.runs.run import Run


def evaluate(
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
    store: Any = None,
    client: Any = None,
    timeout: float | None = None,
    share: bool = True,
    cache: bool = True,
    keep: str = "predictions",
    progress: bool | None = None,
) -> Run:
    """Select the best candidate, estimate each model's risk, or both.

    models: by name, each an estimator, a Grid, a Sample or a preset's name; by default a few quick presets.
    select, estimate: schemes. With both, `select` runs inside each `estimate` split. With neither, it is
        SameFolds() inside KFold(5, repeats=2), or inside Sequential(10) if the data has a time.
    loss: a name, a function of rows, a Score or a cost matrix; of a list, the first selects.
    rule: "best", "one_se", a Tolerance, or a function of the risks that returns a candidate.
    average: "splits" for the mean of the splits' risks, or "rows" to pool them.
    fit_params: further arguments of `fit`, by model. Those with a value for each row follow the splits.
    max_fits: a larger plan is refused.
    store: a folder or URL for the run and the fit cache; None keeps the run in memory, with no cache.
    client: a Dask Client, cluster or address; by default the current client, or else a local cluster.
    timeout: seconds that a fit may take.
    share: False makes one task and one plain `fit` of every fit.
    keep: "risks" stores no predictions, for very large studies.
    progress: None shows a bar in a terminal or notebook; True also writes to a log.
    """
    execution = Execution(
        store=store, client=client, timeout=timeout, share=share, cache=cache, keep=keep, progress=progress
    )
    study = make_study(
        data,
        models,
        select=select,
        estimate=estimate,
        loss=loss,
        rule=rule,
        seed=seed,
        average=average,
        train_risk=train_risk,
        fit_params=fit_params,
        max_fits=max_fits,
    )
    return run_plans([make_plan(study)], execution)[0]


def run_plans(
    plans: Sequence[Plan], execution: Execution, extras: Sequence[dict[str, Any]] = ()
) -> list[Run]:
    """Runs the plans in one graph. `extras` holds further provenance for each, such as its workflow."""
    _check_room(plans, execution)
    with supervised(execution.location()), ExitStack() as stack:
        procedures = [start(plan, execution, stack) for plan in plans]
        segments = conduct(procedures, execution)
        return [
            Run(finish(plan, each.ledger, each.result, execution, {**extra, "segments": segments}))
            for plan, each, extra in zip(plans, procedures, extras or [{}] * len(plans), strict=True)
        ]


def start(plan: Plan, execution: Execution, stack: ExitStack, like: Workload | None = None) -> Procedure:
    """`like` is the bench of another plan of the very same candidates."""
    ledger = stack.enter_context(closing(Ledger(plan.index, plan.study.losses)))
    bench = Workload(plan.index, plan.study.candidates.prints, execution.share, like)
    return Procedure(bench, ledger, rounds(plan, ledger), plan.count_fits()[1])


def result_bytes(plan: Plan, keep: str) -> int:
    """About what the run takes in a store, before compression and without its model."""
    study, candidates = plan.study, len(plan.study.candidates)
    classes = study.table.truth.class_count
    a_row = 4 + 8 * classes + 8 * (classes if classes > 2 else 1) if classes else 8
    total = 40 * len(study.table) + 5 * len(plan.index.training_sets) * candidates
    columns = len(study.candidates.models) + 1 if plan.selection_splits else candidates
    for series, width in ((plan.outer, columns), (plan.selection_splits, candidates)):
        for split in series.splits if series else ():
            kept = (a_row + 8 * (series is plan.outer)) * width if keep == "predictions" else 0
            total += len(split.test) * (16 + kept) + len(split.train.packed) + 8 * width * len(study.losses)
    return total


def _check_room(plans: Sequence[Plan], execution: Execution) -> None:
    if (location := execution.location()) is None:
        return
    location.check_writable()
    needed, free = sum(result_bytes(plan, execution.keep) for plan in plans), location.free_bytes()
    # Predictions may compress several times over, so only a clear shortfall is refused.
    if free is not None and needed > 4 * free:
        raise InputError(
            f"store must have room for the run, about {needed / 1e6:,.0f} MB; {location.shown!r} has "
            f"{free / 1e6:,.0f} MB free. Free some space, choose another store, or set keep to 'risks'."
        )
