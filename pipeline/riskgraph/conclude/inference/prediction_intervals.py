"""Conformal intervals and sets for new rows, what they assume, and how they did in a backtest."""

import math
from collections.abc import Iterator
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from riskgraph.conclude.figures import figure
from riskgraph.conclude.stats.codes import count_distinct
from riskgraph.describe.models.labels import SELECTED
from riskgraph.errors import InputError, counted, is_number, refuse
from riskgraph.keep.results.contents import RunContents

# Keeps a product such as 0.9 × 20 from rounding up past a whole rank.
_SLACK = 1 - 1e-12
ALL_SPLITS = "(all)"
# A backtest that covers less than was asked by this much is worth a warning, however few its splits.
_SHORTFALL = 0.05


class Calibration:
    """Finds the error that new rows stay within, from one model's errors on the `estimate` splits.

    An error is the size of a residual, or 1 − the probability of the true class.
    """

    def __init__(self, run: RunContents, model: str | None, level: Any) -> None:
        if not is_number(level) or not 0 < level < 1:
            raise refuse("interval", "a share between 0 and 1", level, "For 90%, pass 0.9.")
        if not run.metadata.target_kind.has_target:
            raise refuse("interval", "left out for a density, which has no target", level, "Remove it.")
        if "estimate" not in run.stored:
            raise InputError(
                "interval needs errors on rows that took no part in the selection, and this run has none. "
                "Run it with estimate=rg.KFold(5), or `estimate: {kfold: 5}`."
            )
        self.level, self._results = float(level), run.estimate
        self.has_classes = "class" in run.data
        self.column = _column(run, model, self.has_classes)
        errors, results = self._sample_errors(), self._results
        rows, truth = results["sample_row"][results.main_samples], results.data.truth
        # A row that repeats or replicates tested several times counts once in all.
        weights = (1 if truth.weights is None else truth.weights[rows]) / np.bincount(rows)[rows]
        order = np.argsort(errors)
        order = order[weights[order] > 0]
        self._errors, self._weights, self._rows = errors[order], weights[order], rows[order]
        self._order = order
        groups = results.data.get("group")
        self._units = self._rows if groups is None else pd.factorize(groups[self._rows])[0]
        self.rows = count_distinct(self._rows)
        self.groups = None if groups is None else int(self._units.max()) + 1
        self.is_backtest = results.kind == "sequential"
        if self.rows < fewest_rows(level):
            rule = f"at most {self.rows}/{self.rows + 1}, since the run tested {counted(self.rows, 'row')}"
            raise refuse("interval", rule, level, f"Lower it, or test {fewest_rows(level):,} rows or more.")

    def _sample_errors(self) -> np.ndarray:
        results, main = self._results, self._results.main_samples
        outputs = results.outputs([results.names.index(self.column)])[:, main]
        truth = results.tested.truth.values[main]
        if not outputs.offers("prediction")[0]:
            raise InputError(
                f"interval needs every test row's error, and a fit of {self.column!r} failed. See the run's "
                "failures, and mend the cause."
            )
        if not self.has_classes:
            return np.abs(truth - outputs.prediction[0])
        if outputs.probability is None or not outputs.offers("probability")[0]:
            raise InputError(
                f"interval needs a classifier's probabilities, and {self.column!r} gives none. Leave it out, "
                "or wrap the estimator in scikit-learn's CalibratedClassifierCV."
            )
        return 1 - outputs.probability[0, np.arange(len(truth)), truth]

    def _bound(self, which: Any) -> float:
        return _conformal_bound(self._errors[which], self._weights[which], self._units[which], self.level)

    @cached_property
    def bound(self) -> float:
        """The error that a new row stays within."""
        return self._bound(slice(None))

    @cached_property
    def backtest(self) -> pd.DataFrame:
        """The coverage of each split that has enough errors before it, and then of all those, if any."""
        results, table, totals = self._results, {}, []
        places = np.argsort(results.data["order"])[self._rows]
        splits = results["sample_split"][self._order]
        starts = np.cumulative_sum(results["n_ranges"], include_initial=True)[:-1]
        # The errors that were known are those of rows up to the last training row, so a gap is respected.
        for split, end in enumerate(np.maximum.reduceat(results["train_ranges"][:, 1], starts)):
            is_known, is_tested = places < end, splits == split
            if is_known.sum() < fewest_rows(self.level) or not is_tested.any():
                continue
            bound, weights = self._bound(is_known), self._weights[is_tested]
            is_covered = self._errors[is_tested] <= bound
            table[split] = [len(weights), bound, np.average(is_covered, weights=weights), math.nan, math.nan]
            totals.append(weights.sum())
        frame = pd.DataFrame.from_dict(table, "index", float, ["rows", "bound", "coverage", "low", "high"])
        if table:
            overall = _mean_and_limits(frame["coverage"].to_numpy(), np.array(totals))
            frame.loc[ALL_SPLITS] = [
                frame["rows"].sum(),
                np.average(frame["bound"], weights=totals),
                *overall,
            ]
        return frame.astype({"rows": int}).rename_axis("split")


def backtest_coverage(run: RunContents, model: str | None, level: Any) -> pd.DataFrame:
    if run.estimate.kind != "sequential":
        way_out = "Run it with a time, and estimate=rg.Sequential(10)."
        raise refuse("The run's estimate", "a backtest of several splits", run.metadata.estimate, way_out)
    table = Calibration(run, model, level).backtest
    if table.empty:
        rule = "one that some split has enough earlier test rows for"
        raise refuse(
            "interval", rule, level, f"It needs {fewest_rows(level):,}; lower it, or test more splits."
        )
    return table


def _column(run: RunContents, model: str | None, has_classes: bool) -> str:
    """Probabilities of different models are not on one scale, so a classifier goes by its own."""
    if "selection" not in run.stored:
        names = run.estimate.names
        if model is None and len(names) == 1:
            return names[0]
        if model not in names:
            raise refuse("model", "one of the run's, which selected none", model, f"Try model={names[0]!r}.")
        return str(model)
    if model is not None and model not in run.estimate.names:
        raise refuse("model", "the name of one of the run's models", model, f"Try {run.best.model!r}.")
    if model in (None, run.best.model):
        return run.best.model if has_classes else SELECTED
    return str(model)


def _mean_and_limits(coverages: np.ndarray, totals: np.ndarray) -> tuple[float, float, float]:
    """The 95% limits go by the spread between splits, since the rows of one tend to miss together."""
    count, shares = len(totals), totals / totals.sum()
    mean = float(shares @ coverages)
    if count < 3:
        return mean, math.nan, math.nan
    se = math.sqrt(np.square(shares * (coverages - mean)).sum() * count / (count - 1))
    reach = special.stdtrit(count - 1, 0.975) * se
    return mean, max(mean - reach, 0), min(mean + reach, 1)


def fewest_rows(level: float) -> int:
    """The tested rows that a level needs. With fewer, even the largest error is exceeded too often."""
    return math.ceil(_SLACK * level / (1 - level))


def _conformal_bound(errors: np.ndarray, weights: np.ndarray, units: np.ndarray, level: float) -> float:
    """Of n independent rows of equal weight, the ⌈level (n + 1)⌉-th smallest error, or else the largest.

    `errors` ascend, and `units` numbers their rows or groups. In general n is the effective number of rows:
    Kish's for the weights, or less if the rows of a unit tend to miss together.
    """
    shares = weights / weights.sum()
    below = np.cumsum(shares)

    def quantile(share: float) -> float:
        return float(errors[min(int(np.searchsorted(below, _SLACK * share)), len(errors) - 1)])

    is_within = errors <= quantile(level)
    within, inverse_count = shares @ is_within, shares @ shares
    if not is_within.all() and np.bincount(units).max() > 1:
        variance = np.square(np.bincount(units, shares * (is_within - within))).sum()
        inverse_count = max(inverse_count, variance / (within * (1 - within)))
    return quantile(level * (1 + inverse_count))


def interval_note(run: RunContents, calibration: Calibration) -> str:
    share = f"{100 * calibration.level:g}%"
    what = (
        f"The {share} sets hold each class with a probability of {1 - calibration.bound:.3g} or more"
        if calibration.has_classes
        else f"The {share} intervals are the prediction ± {figure(calibration.bound)}"
    )
    if calibration.is_backtest or "time" in run.data:
        assumed = "future errors are like past ones"
    elif calibration.groups is not None:
        assumed = f"new rows come from new groups like the {calibration.groups:,} that were tested"
    else:
        assumed = "new rows are drawn as the study's were"
    whole = "the rows' weight" if "weight" in run.data else "rows"
    sentences = [
        f"{what}, going by the errors of {calibration.column} on {counted(calibration.rows, 'test row')}.",
        f"If {assumed}, they cover about {share} of {whole} overall, though not of every kind of row.",
    ]
    return " ".join([*sentences, _backtest(calibration)] if calibration.is_backtest else sentences)


def _backtest(calibration: Calibration) -> str:
    table = calibration.backtest
    if table.empty:
        return "No split of the backtest had enough errors before it to try them on."
    overall, splits = table.loc[ALL_SPLITS], table["coverage"].drop(ALL_SPLITS)
    limits = "" if math.isnan(overall.low) else f" (95% interval {overall.low:.1%} to {overall.high:.1%})"
    worst = f", and {splits.min():.1%} in the worst" if len(splits) > 1 else ""
    return (
        f"Made from the past alone, they would have covered {overall.coverage:.1%}{limits} over "
        f"{counted(len(splits), 'split')} of the backtest{worst}."
    )


def interval_cautions(calibration: Calibration) -> Iterator[str]:
    share = f"{100 * calibration.level:g}%"
    if calibration.is_backtest:
        if len(table := calibration.backtest):
            overall = table.loc[ALL_SPLITS]
            if overall.high < calibration.level or overall.coverage < calibration.level - _SHORTFALL:
                yield (
                    f"In the backtest, {share} intervals would have covered only {overall.coverage:.1%}. "
                    "If that is because the errors grow with time, these will fall short too."
                )
    elif calibration.groups is not None and calibration.groups < fewest_rows(calibration.level):
        yield (
            f"The errors are of only {counted(calibration.groups, 'group')}, so the intervals may cover much "
            f"less than {share} of a new group."
        )
