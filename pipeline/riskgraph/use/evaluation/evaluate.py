"""The main job: from data and models to a stored run."""

import sys
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from riskgraph.compute.driver.driver import Errors
from riskgraph.compute.driver.fitted_plan import FittedPlan
from riskgraph.compute.driver.forewarning import A_BUDGET, forewarning
from riskgraph.compute.driver.output_needs import trimmed_models
from riskgraph.compute.engine.connection import connected, start_early
from riskgraph.compute.engine.placement import check_demanded_models
from riskgraph.compute.engine.process_state import warning_filters_kept
from riskgraph.compute.planning.plan import MOST_PREDICTED, Plan, make_plan
from riskgraph.compute.planning.study import MAX_FITS, make_study
from riskgraph.conclude.checks.after_fits import (
    first_score,
    fit_notices,
    holdout_notices,
    holdout_use,
    model_notices,
    result_notices,
    search_notices,
)
from riskgraph.conclude.checks.before_fits import plan_notices
from riskgraph.conclude.inference.estimates import estimate_records
from riskgraph.conclude.runs.run import Run
from riskgraph.credentials import hiding_in_errors
from riskgraph.describe.data.data import Data
from riskgraph.describe.losses.base import row_bytes
from riskgraph.errors import kept_in
from riskgraph.keep.results.contents import RunContents
from riskgraph.keep.results.inputs import recorded_inputs
from riskgraph.keep.results.metadata import RunMetadata
from riskgraph.keep.results.provenance import checked_tags, git_state
from riskgraph.keep.results.recording import RunSource, checked_run_name, store_run, write_evaluation
from riskgraph.keep.store.stored_run import StoredRun
from riskgraph.keep.store.writer import RunWriter
from riskgraph.use.evaluation.running import Execution, fitted, split_arguments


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
) -> Run:
    """Select the best candidate, estimate each model's risk, or both.

    Parameters
    ----------
    data : Data
        The rows, from `Data` or `read`.
    models : estimator, str, list or dict, optional
        The models by name. Each is an estimator, a `Grid`, a `Sample`, a `Tune`, `Stages` or a preset's
        name. By default, a portfolio of several families, and their blend.
    select : scheme, optional
        How to choose among the candidates. If `estimate` is given too, the choice is made afresh inside
        each of its splits. Wrap it in `Halving` or `Race` to stop poor candidates early.
    estimate : scheme, optional
        How to estimate the risks. With neither scheme, both are chosen from the table and the `budget`, and
        the model that is kept is fitted on all the rows. Up to 5,000 rows with no budget, `SameFolds()`
        selects inside `KFold(5, repeats=2)`, or inside `Sequential(10)` if the data has a time.
    loss : str, function, Score, cost matrix or list, optional
        What to measure. Of a list, the first selects and the others are reported.
    rule : "best", "one_se", Tolerance or function, default "best"
        How the winner follows from the candidates' risks. A function is given them and returns a candidate.
    seed : int, default 0
        Decides the splits, and the `random_state` of estimators that have none.
    average : "splits" or "rows", default "splits"
        Whether a risk is the mean of the splits' risks, or pools their rows.
    train_risk : bool, default False
        Also score each fit on its own training rows.
    fit_params : dict, optional
        Further arguments of `fit`, by model. Those with a value for each row are split with the rows.
    max_fits : int, optional
        A study with more fits than this is refused before it starts.
    budget : float or str, optional
        The time for the whole study, in seconds or as in "10min". Boosting is stopped in mid-fit, and other
        fits that cannot finish are left out. With a `store`, running again goes on from there.
    refit : "best" or "all", default "best"
        "all" fits and keeps each model's winner, not only the best, for `Run.load_model(name)`.
    name : str, optional
        A name for the run. It is shown in history and comparisons, and accepted wherever the run's id is.
    tags : dict, optional
        Labels of your own, such as `{"features": "v2"}`. They are kept as text, for `history` and
        `Run.changes`, and have no bearing on the fits or the cache.
    store : str or path, optional
        A folder or URL for the run and the fit cache. Without one, the run stays in memory.
    client : Dask Client, cluster or address, optional
        Where the fits run. By default, the current client if there is one, and otherwise this machine.
    timeout : float, optional
        The seconds that one fit may take. A fit that takes longer is stopped, and counts as failed.
    threads : int or dict, optional
        The threads for each fit, by model, as in `{"net": 4}`. By default a fit has one.
    resources : dict, optional
        The Dask resources that each fit needs, by model, as in `{"net": {"GPU": 1}}`.
    share : bool, default True
        Let candidates share work where the results are the same. False calls `fit` once for every fit.
    cache : bool, default True
        Reuse the fits that the store already holds, and add the new ones to it.
    keep : "predictions" or "risks", default "predictions"
        "risks" stores no predictions, which saves space in very large studies. With many targets, a large
        nested search leaves out those of its losing candidates even by default.
    progress : bool, optional
        By default, a bar is shown in a terminal or notebook. True also reports progress to a log file.

    Returns
    -------
    Run
        The finished study. Print it for a summary.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from sklearn.neighbors import KNeighborsClassifier
    >>> data = rg.Data(*load_iris(return_X_y=True))
    >>> models = {"knn": rg.Grid(KNeighborsClassifier(), {"n_neighbors": [5, 75]})}
    >>> run = rg.evaluate(data, models, select=rg.SameFolds(), estimate=rg.KFold(5))
    >>> run.best.params
    {'n_neighbors': 5}
    >>> run.estimate().index.tolist()
    ['knn', '(selected)']
    """
    execution, arguments = split_arguments(locals())
    source = run_source(arguments.pop("name"), arguments.pop("tags"), store)
    with warning_filters_kept, hiding_in_errors([models, fit_params]), connected(execution.client):
        check_demanded_models(threads, resources, study := make_study(**arguments))
        start_early(client, study)
        return run_plans([make_plan(study)], execution, [source])[0]


def run_source(name: Any, tags: Any, store: Any) -> RunSource:
    """Call it in the user's own process, which is where their repository is."""
    git = None if store is None else git_state()  # asking takes as long as a small study's fit
    return RunSource(run_name=checked_run_name(name), tags=checked_tags(tags), git=git)


def run_plans(
    plans: Sequence[Plan],
    execution: Execution,
    sources: Sequence[RunSource],
    errors: Errors = None,
) -> list[Run]:
    """Runs the plans together. With `errors`, one that fails has no run, and is entered there."""
    if execution.store is not None:
        execution.check_room(sum(result_bytes(plan, execution.keep) for plan in plans))
    runs = []
    titles = [each.run_name or each.data_name for each in sources]
    with forewarning(A_BUDGET), fitted(plans, execution, errors=errors, titles=titles, measures=True) as done:
        sound = [each for each in zip(plans, sources, strict=True) if each[0] not in (errors or ())]
        for (plan, source), each in zip(sound, done, strict=True):
            with kept_in(errors, plan):
                runs.append(Run(finish(each, execution, source, plan)))
    return runs


def finish(done: FittedPlan, execution: Execution, source: RunSource, asked: Plan) -> StoredRun:
    """Writes the run of the plan that was `asked` for, with its notices and its estimates."""
    plan, location = done.plan, execution.location()
    plan.study.table.source.check_unchanged()

    def write(writer: RunWriter, metadata: RunMetadata) -> RunMetadata:
        metadata = write_evaluation(writer, done, metadata, execution.keep)
        # The estimates and some notices are read from the run as any user would, before it is made visible.
        draft = RunContents(writer.draft(metadata.as_json()))
        notices = [*plan_notices(plan), *fit_notices(plan, done.ledger), *result_notices(plan, draft)]
        notices += [*search_notices(plan, done.outcome), *model_notices(done, is_stored=location is not None)]
        # Under a budget each attempt gets further, and is still the same study.
        holdout, risks = holdout_use(asked if plan.study.budget else plan), []
        if plan.outer:
            notices += holdout_notices(holdout, location) if holdout and location else []
            risks = estimate_records(draft.estimate, first_score(plan, draft.estimate))
        inputs = recorded_inputs(draft, asked)
        return replace(metadata, notices=notices, holdout=holdout, risks=risks, inputs=inputs)

    return store_run(done, location, source, write)


def result_bytes(plan: Plan, keep: str) -> int:
    """About what the run takes in a store, before compression and without its model."""
    study, makers = plan.study, plan.study.candidates.makers.values()
    # Under a budget, how many there will be is not known.
    counts = [1 if study.budget else maker.count for maker in makers]
    # With patience, a curve ends long before a high cap.
    curves = (maker.curve for maker in makers)
    steps = [min(len(each.steps), 1000 if each.patience else sys.maxsize) if each else 0 for each in curves]
    candidates = sum(min(n, MOST_PREDICTED) if each else n for n, each in zip(counts, steps, strict=True))
    a_row = row_bytes(study.table.truth)
    total = (
        32 * len(study.table)
        + 8 * study.table.truth.values.size
        + 5 * len(plan.index.training_sets) * candidates
    )
    total += 8 * len(plan.index.training_sets) * sum(n * each for n, each in zip(counts, steps, strict=True))
    columns = len(makers) + 1 if plan.selection_splits else candidates
    trimmed = trimmed_models(plan, keep)
    losers = sum(n - 1 for model, n in zip(study.candidates.makers, counts, strict=True) if model in trimmed)
    for series, width in ((plan.outer, columns), (plan.selection_splits, candidates - losers)):
        for split in series.splits if series else ():
            kept = (a_row + 8 * (series is plan.outer)) * width if keep == "predictions" else 0
            total += (
                len(split.test) * (16 + kept) + 16 * split.train.range_count + 8 * width * len(study.losses)
            )
    return total
