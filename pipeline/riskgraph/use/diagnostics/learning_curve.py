"""Training and test risk against the number of rows."""

import math
from dataclasses import replace
from typing import Any

import numpy as np

from riskgraph.compute.planning.study import MAX_FITS
from riskgraph.describe.data.data import Data
from riskgraph.describe.data.table import Table
from riskgraph.describe.schemes.base import Split, Units, part_of_rows
from riskgraph.describe.schemes.folds import SameFolds
from riskgraph.describe.schemes.holdout import Holdout
from riskgraph.errors import is_number, is_whole, refuse
from riskgraph.keep.results.metadata import DiagnosticDetails
from riskgraph.use.diagnostics.diagnostic import figure
from riskgraph.use.diagnostics.kinds import LEVEL, LearningCurve, measure_name
from riskgraph.use.diagnostics.planning import (
    check_fits,
    plain_splits,
    plan_on,
    tuned_study,
)
from riskgraph.use.diagnostics.points import SLIGHT, Point, PointMeasurer
from riskgraph.use.diagnostics.running import Conclusion, Fits, PlannedDiagnostic, diagnose

_SHARES = (0.1, 0.2, 0.35, 0.5, 0.7, 1.0)
# The least that a default size below a half must hold: rows; and events, groups, or rows of each class.
_FEWEST_ROWS, _FEWEST_OF_A_KIND = 20, 4


def learning_curve(
    data: Data,
    models: Any = None,
    *,
    sizes: Any = None,
    select: Any = None,
    estimate: Any = None,
    loss: Any = None,
    seed: int = 0,
    fit_params: dict[str, dict[str, Any]] | None = None,
    max_fits: int = MAX_FITS,
    store: Any = None,
    client: Any = None,
    timeout: float | None = None,
    share: bool = True,
    cache: bool = True,
    progress: bool | None = None,
) -> LearningCurve:
    """Find out whether more rows would help.

    Each model is trained on ever larger parts of the training rows of every `estimate` split.

    Parameters
    ----------
    data, models : Any
        As in `evaluate`.
    sizes : list, optional
        Shares of the training rows, such as `[0.5, 1.0]`, or whole numbers of rows. Groups stay whole.
        If the data has a time, the latest rows are kept.
    select : scheme, optional
        Tunes the models that have several candidates, afresh at every size. By default `KFold(3)`, or
        `Holdout()` if the data has a time.
    estimate : scheme, optional
        The splits. By default those of `evaluate`, whose cached fits are then reused.
    loss : str, function or Score, optional
        What to measure, as in `evaluate`.
    seed, fit_params, max_fits, store, client, timeout, share, cache, progress : Any
        As in `evaluate`.

    Returns
    -------
    LearningCurve
        The training and test risks at each size, with a `reading` in words, a `table()` and a `plot()`.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from sklearn.tree import DecisionTreeClassifier
    >>> data = rg.Data(*load_iris(return_X_y=True))
    >>> curve = rg.learning_curve(data, DecisionTreeClassifier(), sizes=[0.5, 1.0], estimate=rg.KFold(3))
    >>> curve.table()["n_train"].tolist()
    [50, 100]
    """
    return diagnose(plan_learning_curve, locals())


def plan_learning_curve(
    data: Data, models: Any, *, sizes: Any, select: Any, estimate: Any, **options: Any
) -> PlannedDiagnostic:
    if isinstance(select, SameFolds):
        raise refuse("select", "a scheme that can split any part of the rows", select, "Try KFold(3).")
    if isinstance(select, Holdout):  # each point must be trained on all the rows that it is drawn at
        select = replace(select, refit=None)
    study = tuned_study(data, models, select=select, estimate=estimate, train_risk=True, **options)
    splits, kind = plain_splits(study)
    sizes = _default_sizes(study.table, splits) if sizes is None else _checked_sizes(sizes, splits)
    check_fits(study, len(sizes) * len(splits), options)
    by_rows = {}
    for size in sizes:
        parts = []
        for number, split in enumerate(splits):
            count = int(size) if size > 1 else max(1, round(size * len(split.train)))
            train = part_of_rows(study.table, split.train, count, [study.seed, number, 3])
            parts.append(replace(split, train=train))
        by_rows[round(float(np.mean([len(part.train) for part in parts])))] = parts
    if len(by_rows) < 2:
        raise refuse("sizes", "two or more that differ in their rows", sizes, "Try [0.25, 0.5, 1.0].")
    if study.given:
        rule = "ones that can be fitted on fewer rows, in a learning curve"
        raise refuse("models", rule, list(study.given), "Leave out the predictions that were made elsewhere.")
    n_train = sorted(by_rows)
    thinned = [replace(part, replicate=n) for n, rows in enumerate(n_train) for part in by_rows[rows]]
    plan = plan_on(study, thinned, repr(study.estimate))
    measurer, candidates = PointMeasurer(plan, splits, kind), study.candidates

    def conclude(fits: Fits) -> Conclusion:
        models = range(len(study.models))
        parts = [slice(start, start + len(splits)) for start in range(0, len(thinned), len(splits))]
        by_model = list(zip(*(measurer.points(fits, part, models) for part in parts), strict=True))
        points = [point for by_size in by_model for point in by_size]
        reading = [
            f"{name}: {_reading(measurer, by_size, n_train)}"
            for name, by_size in zip(candidates.models, by_model, strict=True)
        ]
        caveat = "Intervals are approximate, and a curve does not show what happens beyond its last size."
        if study.table.time is not None:
            caveat += " The rows added here are older ones."
        elif study.table.groups is not None:
            caveat += " The rows added here are those of further groups."
        return Conclusion(
            measurer.variables(points, ("model", "n_train"), (len(by_model), len(n_train))),
            {"model": ("model", candidates.models), "n_train": ("n_train", n_train)},
            [*reading, caveat],
        )

    return PlannedDiagnostic(LearningCurve, DiagnosticDetails(title="Learning curve"), plan, conclude)


def _default_sizes(table: Table, splits: list[Split]) -> list[float]:
    smallest = min((split.train for split in splits), key=len)
    units = Units(table, smallest)
    of_a_kind = np.unique(units.strata, return_counts=True)[1].min()
    if not table.kind.has_one_value:  # its strata, such as the censored rows, need not all be there
        of_rows = units.by_row(np.arange(len(units)))
        rare = table.kind.rare_rows(table.truth.take(smallest.positions()), is_mean_of_rows=False)
        of_a_kind = min((len(np.unique(of_rows[marks])) for marks in rare if marks.any()), default=1)
    least = max(_FEWEST_ROWS / len(smallest), _FEWEST_OF_A_KIND / of_a_kind)
    return [share for share in _SHARES if share >= min(least, 0.5)]


def _checked_sizes(sizes: Any, splits: list[Split]) -> list[float]:
    most = min(len(split.train) for split in splits)
    rule = f"a list of shares up to 1.0, or of whole numbers from 2 to {most}, the smallest training set"
    if not isinstance(sizes, list | tuple | range | np.ndarray) or np.ndim(np.array(sizes, object)) != 1:
        raise refuse("sizes", rule, sizes, "Try [0.25, 0.5, 1.0].")
    for size in sizes:
        if not is_number(size) or not (0 < size <= 1 or (is_whole(size) and 1 < size <= most)):
            raise refuse("sizes", rule, size, "Try [0.25, 0.5, 1.0].")
    return list(sizes)


def _reading(measurer: PointMeasurer, by_size: tuple[Point, ...], n_train: list[int]) -> str:
    """From the paired difference between the largest size and the one nearest to half of it."""
    half = int(np.abs(np.log(np.array(n_train[:-1]) * 2 / n_train[-1])).argmin())
    facts, risk = measurer.plan.study.losses[0].facts, float(by_size[-1].risks.mean())
    gain = measurer.spread(by_size[half], by_size[-1])
    if not math.isfinite(gain.centre):
        return "no reading, since a fit failed or a risk is not finite."
    low, high = gain.limits(LEVEL)
    before, after = facts.shown(risk + gain.centre), facts.shown(risk)
    step = (
        f"From {n_train[half]:,} to {n_train[-1]:,} rows, {measure_name(facts)} went from "
        f"{figure(before)} to {figure(after)}"
    )
    if np.array_equal(by_size[half].risks, by_size[-1].risks):
        return f"no sign that more rows would help. {step}, with no change on any split."
    if math.isnan(gain.se):
        return f"cannot tell whether more rows would help. {step}, but these splits give no interval."
    interval = f"{LEVEL:.0%} interval {figure(low, 2)} to {figure(high, 2)}"
    step += f": a gain of {figure(gain.centre, 2)} ({interval})."
    # A log density has no zero to measure from, and a small step says little of a doubling.
    is_slight = facts.lowest is not None and high < SLIGHT * risk * math.log2(n_train[-1] / n_train[half])
    if high < 0:
        return f"more rows made it worse, as when the data drifts or a setting suits fewer rows. {step}"
    if is_slight:
        return f"levelled off; other inputs or another model are likelier to help than more rows. {step}"
    if low > 0:
        return f"still improving, so more rows would probably help. {step}"
    return f"cannot tell whether more rows would help. {step}"
