"""Which columns matter: the rise in risk when they are shuffled, or when the model is fitted without them."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import pandas as pd

from riskgraph.compute.planning.plan import make_plan
from riskgraph.compute.planning.study import MAX_FITS
from riskgraph.conclude.figures import digits_of
from riskgraph.conclude.runs.run import Run, contents_of
from riskgraph.conclude.stats.paired import holm
from riskgraph.conclude.stats.spread import Spread
from riskgraph.describe.data.data import Data
from riskgraph.describe.losses.base import Facts
from riskgraph.describe.models.anatomy import takes_kernel
from riskgraph.describe.models.labels import SELECTED
from riskgraph.errors import InputError, Notice, check_choice, check_count, listed, refuse
from riskgraph.keep.results.contents import RunContents
from riskgraph.keep.results.metadata import DiagnosticDetails
from riskgraph.use.diagnostics.column_changes import Drops, ModelPoints, Shuffles
from riskgraph.use.diagnostics.column_sets import ColumnSample, column_sets
from riskgraph.use.diagnostics.diagnostic import figure
from riskgraph.use.diagnostics.kinds import (
    IMPORTANCE_FIGURES,
    LEVEL,
    MOST_MODELS_SHOWN,
    Importance,
    measure_name,
)
from riskgraph.use.diagnostics.planning import (
    plain_splits,
    tuned_study,
)
from riskgraph.use.diagnostics.points import PointMeasurer
from riskgraph.use.diagnostics.run_winners import study_of_winners
from riskgraph.use.diagnostics.running import Conclusion, Fits, PlannedDiagnostic, diagnose

_MOST_NAMED = 6
# An effect is large from this share of the risk, as that is without the most important column.
_LARGE = 0.05
# Well above the rounding by which a plain fit may differ from a shared path.
_REPRODUCED = 1e-4


def importance(
    data: Data,
    models: Any = None,
    columns: Any = None,
    method: str = "permute",
    *,
    shuffles: int | None = None,
    shuffle_among: str = "auto",
    select: Any = None,
    estimate: Any = None,
    loss: Any = None,
    rule: Any = "best",
    seed: int = 0,
    fit_params: dict[str, dict[str, Any]] | None = None,
    max_fits: int = MAX_FITS,
    store: Any = None,
    client: Any = None,
    timeout: float | None = None,
    share: bool = True,
    cache: bool = True,
    progress: bool | None = None,
) -> Importance:
    """Find out which columns matter to each model.

    A column's importance is how much the risk on test rows rises without it. The columns are your own, as
    they are before any preprocessing.

    Parameters
    ----------
    data : Data
        As in `evaluate`.
    models : Any or Run
        As in `evaluate`. A model with a search is tuned inside each split. Or a run on this `data`, whose
        winners are then measured on its splits, with its loss and seed, and in its store. That unpickles the
        run's estimators, so use it only on a store that you trust.
    columns : list or dict, optional
        The columns to measure one by one; by default all. A dict names sets that are measured as one, as in
        `{"place": ["lat", "lon"], "age": "age"}`. A matrix's columns are given by position.
    method : {"permute", "drop"}, default "permute"
        "permute" shuffles the column among each split's test rows, and shows what the fitted model relies
        on. "drop" tunes and fits again without it, and shows what the other columns cannot make up for.
        A run's winners are not tuned again.
    shuffles : int, optional
        How often "permute" shuffles each column in each split. By default 5, or fewer with many rows.
    shuffle_among : {"auto", "split", "all"}, default "auto"
        Where a shuffled column gets its values: from the split's other test rows, or from all rows. "auto"
        takes all rows for a column that barely varies within a test set, such as the month within a week.
    select : scheme, optional
        Tunes the models that have several candidates. By default as in `evaluate`; or if you give `estimate`,
        `KFold(3)`, or `Holdout()` if the data has a time.
    estimate : scheme, optional
        The splits. By default those of `evaluate`.
    loss : str, function or Score, optional
        What to measure, as in `evaluate`.
    rule, seed, fit_params, max_fits, store, client, timeout, share, cache, progress : Any
        As in `evaluate`.

    Returns
    -------
    Importance
        Each column's importance with its interval, as a `reading` in words, a `table()` and a `plot()`.

    Examples
    --------
    >>> from sklearn.linear_model import Ridge
    >>> X = pd.DataFrame(np.random.default_rng(0).normal(size=(100, 2)), columns=["dose", "noise"])
    >>> y = X["dose"] + np.random.default_rng(1).normal(size=100) / 2
    >>> rg.importance(rg.Data(X, y), Ridge()).table()[["column", "matters"]]
      column  matters
    0   dose     True
    1  noise    False
    """
    given = dict(locals())
    if isinstance(data, Run):
        raise refuse("data", "the run's data", "a run", "Write rg.importance(data, run).")
    if not isinstance(models, Run):
        return diagnose(plan_importance, given)
    run = contents_of(models)
    found = diagnose(plan_importance, given | {"store": run.stored.location if store is None else store})
    if store is not None or run.stored.location is None:
        run.diagnostics.append(found._stored)
    return found


def plan_importance(
    data: Data,
    models: Any,
    *,
    columns: Any,
    method: str,
    shuffles: int | None,
    shuffle_among: str = "auto",
    **options: Any,
) -> PlannedDiagnostic:
    check_choice("method", method, ("permute", "drop"), "'permute' or 'drop'")
    check_choice("shuffle_among", shuffle_among, ("auto", "split", "all"))
    if method == "drop" and shuffle_among != "auto":
        raise refuse(
            "shuffle_among", "left out, beside method='drop'", shuffle_among, "Nothing is shuffled then."
        )
    if shuffles is not None:
        check_count("shuffles", shuffles, 1, "shuffles=5")
        if method == "drop":
            raise refuse("shuffles", "left out, beside method='drop'", shuffles, "Nothing is shuffled then.")
    run = contents_of(models) if isinstance(models, Run) else None
    study = (
        tuned_study(data, models, on_same_folds=options["estimate"] is None, **options)
        if run is None
        else study_of_winners(data, run, **options)
    )
    if not study.table.kind.has_target:
        raise InputError("importance needs a target that the columns predict; the data has none. Name one.")
    if any(takes_kernel(recipe.estimator) for recipe in study.candidates.recipes):
        raise InputError(
            "importance needs columns that are features; those of a precomputed kernel or distances are "
            "rows. Pass the features, and an estimator that takes them."
        )

    sets = column_sets(study.table.source, columns)
    _, kind = plain_splits(study)
    plan = make_plan(study)
    assert plan.outer is not None
    measurer = PointMeasurer(plan, plan.outer.splits, kind, always_uses_rows=True)
    sample = ColumnSample(study.table, sets)
    notices, facts = list(sample.correlated()), study.losses[0].facts
    changes: Shuffles | Drops
    if method == "permute":
        steady = sample.steady(measurer.splits) if shuffle_among == "auto" else {}
        among_all = [shuffle_among == "all" or not steady.keys().isdisjoint(each) for each in sets.values()]
        changes = Shuffles(measurer, sets, shuffles, among_all)
        if steady:
            message = (
                f"The columns {listed(steady.values(), 5)} vary far less within a test set than over all "
                "rows, so they were shuffled among all rows. shuffle_among='split' keeps to the test set."
            )
            notices.append(Notice("steady_columns", message))
    else:
        changes = Drops(measurer, sets, options["max_fits"])

    def conclude(fits: Fits) -> Conclusion:
        names, reading = study.candidates.models, []
        variables = _variables(measurer, points := changes.points(fits))
        if run is not None and options["loss"] is None:
            notices.extend(_unlike_the_run(run, names, points))
        is_brief = SELECTED in names and len(names) > MOST_MODELS_SHOWN
        for place, name in enumerate(names[: 1 if is_brief else None]):
            figures = pd.DataFrame(
                {each: variables[each][1][place] for each in IMPORTANCE_FIGURES}, list(sets)
            )
            reading.append(f"{name}: {_reading(figures, variables['risk'][1][place], facts, method)}")
        if is_brief:
            reading.append(f"The table also has each model's own winner: {listed(names[1:], _MOST_NAMED)}.")
        caveat = f"{changes.caveat} Intervals are approximate, and none of this shows what causes the target."
        coordinates = {"model": ("model", names), "column": ("column", list(sets))}
        return Conclusion(variables, coordinates, [*reading, caveat], notices)

    subject = "sets of columns" if isinstance(columns, Mapping) else "columns"
    title = f"Importance of {subject}, when {'shuffled' if method == 'permute' else 'dropped'}"
    details = DiagnosticDetails(title=title, method=method, of_run=None if run is None else run.metadata.run)
    return PlannedDiagnostic(
        Importance, details, changes.plan, conclude, holds_out=run is None, variants=changes.variants
    )


def _unlike_the_run(run: RunContents, names: list[str], points: list[ModelPoints]) -> Iterator[Notice]:
    results = run.estimate
    risks = dict(zip(results.names, results["risk"][0, results.main].T, strict=True))
    if unlike := [
        name
        for name, (intact, _) in zip(names, points, strict=True)
        if not np.allclose(intact.risks, risks[name], rtol=_REPRODUCED, equal_nan=True)
    ]:
        yield Notice(
            "not_reproduced",
            f"Fitted again, {listed(unlike, 5)} had other risks than in the run, so these importances are "
            "not of the very same models. Their code or libraries may have changed, or their fits may be "
            "random. Run the study again.",
        )


@np.errstate(invalid="ignore")
def _variables(measurer: PointMeasurer, by_model: list[ModelPoints]) -> dict[str, Any]:
    """How much each model's risk rises with each set of columns changed, and how sure that is."""
    found = [
        [(each.risks - intact.risks, measurer.spread(each, intact)) for each in changed]
        for intact, changed in by_model
    ]
    by_split = np.array([[rises for rises, _ in row] for row in found], float)
    spreads = np.array([[spread for _, spread in row] for row in found], float)
    spread = Spread(*np.moveaxis(spreads, -1, 0))
    # A model that ignores a column has no variance to estimate, and no importance.
    is_ignored = (by_split == 0).all(axis=-1) & np.isnan(spread.se)
    low, high, se = (np.where(is_ignored, 0, each) for each in (*spread.limits(LEVEL), spread.se))
    adjusted = np.array([holm(row) for row in np.where(is_ignored, 1, spread.p_value())])
    figures = {"importance": spread.centre, "se": se, "low": low, "high": high, "p_adjusted": adjusted}
    figures["matters"] = (spread.centre > 0) & (adjusted < 1 - LEVEL)
    return {
        **{name: (("model", "column"), values) for name, values in figures.items()},
        "split_importance": (("model", "column", "split"), by_split),
        "risk": (("model",), np.average([each.risks for each, _ in by_model], 1, measurer.tested.shares)),
    }


def _reading(figures: pd.DataFrame, risk: float, facts: Facts, method: str) -> str:
    """One model's `figures`, which are indexed by column, in words."""
    if not np.isfinite(risk):
        return "no reading, since a fit failed or its risk is not finite."
    if not figures[["importance", "se"]].to_numpy().any():
        return "no column changes its risk."
    figures = figures.sort_values("importance", ascending=False)

    def names(chosen: pd.Series) -> str:
        return listed(figures.index[chosen], _MOST_NAMED)

    matters, is_unknown = figures["matters"], figures["p_adjusted"].isna()
    is_harmful = (figures["importance"] < 0) & (figures["p_adjusted"] < 1 - LEVEL)
    sizes = figures["importance"]
    least = np.fmin(_LARGE * (abs(risk) + max(sizes.max(), 0)), sizes[matters].max())
    is_large = (sizes > least) & ~matters & ~is_unknown
    is_doubtful = (figures["low"] > 0) & ~matters & ~is_large
    if matters.any():
        first = figures[matters].iloc[0]
        sentences = [
            f"It clearly {'relies on' if method == 'permute' else 'needs'} {names(matters)}. "
            f"{'Shuffling' if method == 'permute' else 'Dropping'} {first.name!r} takes "
            f"{measure_name(facts)} from {figure(facts.shown(risk))} to "
            f"{figure(facts.shown(risk + first['importance']))}.",
        ]
    else:
        sentences = ["No column clearly matters."]
    if is_large.any():
        # Left for later, the largest effect would seem to be less than a small but sure one.
        leads = matters.any() and is_large.iloc[0]
        sentences.insert(0 if leads else 1, _uncertain(figures[is_large], len(figures)))
    if is_doubtful.any():
        sentences.append(f"Perhaps {names(is_doubtful)}, but among {len(figures):,} that may be chance.")
    if is_harmful.any():
        sentences.append(f"It does better without {names(is_harmful)}.")
    if is_unknown.any():
        sentences.append(f"No interval for {names(is_unknown)}: a fit failed, or these splits give none.")
    is_unclear = ~(matters | is_large | is_doubtful | is_harmful | is_unknown)
    if is_unclear.any():
        count = int(is_unclear.sum())
        which = names(is_unclear) if count <= 3 else f"{'the' if is_unclear.all() else 'the other'} {count:,}"
        most = figure(figures["high"][is_unclear].max(), 2)
        sentences.append(f"No clear effect of {which}, whose importance may be up to {most}.")
    text = " ".join(sentences).removeprefix("It ")
    return text[0].lower() + text[1:]


def _uncertain(large: pd.DataFrame, columns: int) -> str:
    digits = digits_of(large["importance"], large["se"])
    effects = [
        f"{name!r} at {digits.figure(row['importance'])} ({digits.interval(row['low'], row['high'])})"
        for name, row in large[:_MOST_NAMED].iterrows()
    ]
    effects += [f"and {len(large) - _MOST_NAMED:,} more"] * (len(large) > _MOST_NAMED)
    return f"Large but uncertain, with {columns:,} tested: {', '.join(effects)}."
