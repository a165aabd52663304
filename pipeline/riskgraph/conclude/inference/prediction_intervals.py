"""Conformal intervals and sets for new rows, and how they did in a backtest."""

import math
from collections.abc import Iterator
from functools import cached_property
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import special

from riskgraph.conclude.inference.quantile_shares import quantile_of
from riskgraph.conclude.inference.target_tables import results_by_target, with_targets
from riskgraph.conclude.stats.codes import count_distinct, distinct_codes
from riskgraph.conclude.stats.conformal import (
    Limits,
    conformal_bound,
    conformal_limits,
    fewest_rows,
    target_range,
)
from riskgraph.conclude.stats.error_band import Errors
from riskgraph.describe.models.labels import SELECTED
from riskgraph.errors import InputError, counted, is_number, refuse
from riskgraph.keep.results.contents import RunContents
from riskgraph.keep.results.holding import held
from riskgraph.keep.results.scheme_results import SchemeResults

ALL_SPLITS = "(all)"
# More errors than this would change 90% limits by less than 0.2% of coverage, and take longer.
_MOST_ERRORS = 50_000
# A backtest of hundreds of splits keeps its limits until the known errors have grown by this factor.
_GROWTH = 1.05
_PERIODS = 10


class Trial(NamedTuple):
    """The interval that each error would have had, shaped (error,). `covered` is 1 or 0, or NaN for none.

    For classes, both limits are the bound on the error. `scores` are NaN where no band had been learnt.
    `steps` numbers the splits, or the periods of a hold-out.
    """

    low: np.ndarray
    high: np.ndarray
    covered: np.ndarray
    scores: np.ndarray
    steps: np.ndarray


class PredictionIntervals:
    """Finds what new rows stay within, from the errors of one `column` on the `estimate` splits.

    Numbers get `limits`. Classes get a `bound` on the error, which is 1 − the probability of the true class.
    `errors` has the tested rows that have any weight, and `samples` their places in the results.
    """

    def __init__(self, results: SchemeResults, column: str, level: float) -> None:
        self.level, self.column, data = level, column, results.data
        self._results, self.has_classes = results, "class" in data
        self.is_backtest = results.kind == "sequential"
        self.has_time = self.is_backtest or "time" in data
        rows, truth = results["sample_row"][results.main_samples], results.data.truth
        # A row that repeats or replicates tested several times counts once in all.
        weights = (1 if truth.weights is None else truth.weights[rows]) / np.bincount(rows)[rows]
        self.samples = np.flatnonzero(weights > 0)
        self._rows = rows = rows[self.samples]
        # With a time, new rows are of the same groups, and it is the rows of one time that err together.
        labels = data.get("time") if self.has_time else data.units
        units = rows if labels is None else distinct_codes(labels[rows])[1]
        self.errors = Errors(
            self._predicted()[self.samples], truth.values[rows], weights[self.samples], units
        )
        self.rows = count_distinct(rows)
        self.groups = count_distinct(units) if "group" in data and not self.has_time else None
        if self.rows < fewest_rows(level):
            rule = f"at most {self.rows}/{self.rows + 1}, since the run tested {counted(self.rows, 'row')}"
            raise refuse("interval", rule, level, f"Lower it, or test {fewest_rows(level):,} rows or more.")

    def _predicted(self) -> np.ndarray:
        """For classes, the probability of the true one."""
        results, main = self._results, self._results.main_samples
        outputs = results.outputs([results.names.index(self.column)])[:, main]
        if not outputs.offers("prediction")[0] or np.isinf(outputs.prediction).any():
            raise InputError(
                f"interval needs every test row's error, and a fit of {self.column!r} failed or predicted "
                "infinity. See the run's failures, and mend the cause."
            )
        if not self.has_classes:
            return outputs.prediction[0].astype(float, copy=False)
        if outputs.probability is None or not outputs.offers("probability")[0]:
            raise InputError(
                f"interval needs a classifier's probabilities, and {self.column!r} gives none. Leave it out, "
                "or wrap the estimator in rg.Calibrate."
            )
        truth = results.tested.truth.values[main]
        return outputs.probability[0, np.arange(len(truth)), truth]

    def _bound(self, known: np.ndarray) -> float:
        errors = self.errors.take(known)
        return conformal_bound(1 - errors.predicted, errors.weights, errors.units, self.level)

    def _limits(self, known: np.ndarray, end: int | None) -> tuple[Limits, np.ndarray, np.ndarray]:
        """From the `known` errors and the targets before `end`. With the errors used, and which are held."""
        truth, seen = self._results.data.truth, self._results.data["order"][:end]
        seen = seen if truth.weights is None else seen[truth.weights[seen] > 0]
        if len(known) > (most := max(_MOST_ERRORS, 100 * fewest_rows(self.level))):
            known = np.sort(np.random.default_rng(0).choice(known, most, replace=False))
        errors, ends = self.errors.take(known), target_range(truth.values[seen], self.has_time)
        rows, times = count_distinct(self._rows[known]), self._times[known] if self.has_time else None
        leans = quantile_of(self._results, self._results.metadata.losses[0]) not in (None, 0.5)
        return (*conformal_limits(errors, self.level, ends, rows, times, leans), known)

    @cached_property
    def bound(self) -> float:
        """The error of classes that a new row stays within."""
        return self._bound(np.arange(len(self._rows)))

    @cached_property
    def _final(self) -> tuple[Limits, np.ndarray, np.ndarray]:
        return self._limits(np.arange(len(self._rows)), None)

    @cached_property
    def limits(self) -> Limits:
        if not self.is_backtest:
            return self._final[0]
        return self._widened(self._final[0], self.trial.scores, np.arange(len(self._rows)))

    def _widened(self, limits: Limits, scores: np.ndarray, known: np.ndarray) -> Limits:
        """With at least the bound that earlier splits needed, each under the band of its own past."""
        scored = known[~np.isnan(scores[known])]
        if not limits.band.is_learnt or len(scored) < fewest_rows(self.level):
            return limits
        needed = np.quantile(
            scores[scored], self.level, weights=self.errors.weights[scored], method="inverted_cdf"
        )
        return limits._replace(bound=max(limits.bound, float(needed)))

    @cached_property
    def _places(self) -> np.ndarray:
        """Of each error's row, in time order."""
        return np.argsort(self._results.data["order"])[self._rows]

    @property
    def _times(self) -> np.ndarray:
        return self.errors.units if "time" in self._results.data else self._places

    def _steps(self) -> Iterator[tuple[np.ndarray, int]]:
        """The errors of each split, and the place up to which rows were known by then.

        That is its last training row, so a gap is respected. Each period of a hold-out keeps the same gap.
        """
        results = self._results
        starts = np.cumulative_sum(results["n_ranges"], include_initial=True)[:-1]
        ends = np.maximum.reduceat(results["train_ranges"][:, 1], starts)
        spans = pairwise(np.searchsorted(self.samples, results.tested.edges[: results.main.stop + 1]))
        for (start, stop), end in zip(spans, ends, strict=False):
            tested = np.arange(start, stop)
            if results.main.stop > 1 or self.is_backtest:
                yield tested, end
                continue
            times, points = distinct_codes(self._times)
            periods, ordered = points * _PERIODS // len(times), np.sort(results.data["time"])
            gap = np.searchsorted(ordered, ordered[self._places.min()]) - end
            for period in np.unique(periods):
                own = tested[periods == period]
                last = max(np.searchsorted(ordered, ordered[self._places[own].min()]) - gap, 0)
                yield own, int(np.searchsorted(ordered, ordered[last]))

    @cached_property
    def trial(self) -> Trial:
        """What the errors that were known by then would have given each row."""
        errors, used, last_end = self.errors, 0, 0
        low, high, covered, scores, steps = np.full((5, len(self._rows)), math.nan)
        for step, (tested, end) in enumerate(self._steps()):
            known, steps[tested] = np.flatnonzero(self._places < end), step
            if len(known) < fewest_rows(self.level) or not len(tested):
                continue
            if self.has_classes:
                low[tested] = high[tested] = bound = self._bound(known)
                covered[tested] = 1 - errors.predicted[tested] <= bound
                continue
            if len(known) > _GROWTH * used or end < last_end:
                limits, used, last_end = self._limits(known, end)[0], len(known), end
            if limits.band.is_learnt:
                scores[tested] = limits.band.scores(errors.predicted[tested], errors.truth[tested])
            low[tested], high[tested] = self._widened(limits, scores, known)(errors.predicted[tested])
            covered[tested] = (low[tested] <= errors.truth[tested]) & (errors.truth[tested] <= high[tested])
        return Trial(low, high, covered, scores, steps)

    @cached_property
    def backtest(self) -> pd.DataFrame:
        """The coverage of each split that has enough errors before it, and then of all those, if any."""
        (low, high, covered, *_), table, totals = self.trial, {}, []
        bounds = high if self.has_classes else (high - low) / 2
        for split, (tested, _) in enumerate(self._steps()):
            if len(tested) and not np.isnan(covered[tested[0]]):
                weights = self.errors.weights[tested]
                means = (np.average(each[tested], weights=weights) for each in (bounds, covered))
                table[split] = [len(tested), *means, math.nan, math.nan]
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

    def by_prediction(self) -> pd.DataFrame:
        """For each tenth of the predictions: the middle one, its limits, and the coverage of the tenth.

        No row is judged by a band that was learnt from it. Equal predictions stay in one part.
        """
        _, covered, judged = self._final
        if self.is_backtest and len(self.backtest):
            judged = np.flatnonzero(~np.isnan(self.trial.covered))
            covered = self.trial.covered[judged]
        predicted, _, weights, _ = self.errors.take(judged)
        cuts = np.quantile(predicted, np.arange(1, 10) / 10, weights=weights, method="inverted_cdf")
        tenths = np.searchsorted(cuts, predicted)
        parts = [tenths == each for each in np.unique(tenths)]
        middles = np.array([np.median(predicted[part]) for part in parts])
        low, high = self.limits(middles)
        coverage = [np.average(covered[part], weights=weights[part]) for part in parts]
        return pd.DataFrame({"prediction": middles, "low": low, "high": high, "coverage": coverage})


def intervals_of(run: RunContents, model: str | None, level: Any) -> list[PredictionIntervals]:
    """Those of the model that `predict` uses, for each target by itself."""
    check_interval(level)
    _check_kind(run, level)
    truth = run.data.truth
    if "estimate" not in run.stored:
        raise InputError(
            "interval needs errors on rows that took no part in the selection, and this run has none. "
            "Run it with estimate=rg.KFold(5), or `estimate: {kfold: 5}`."
        )
    column = _column(run, model, not truth.kind.single.has_residuals)
    if truth.targets is None:
        return [intervals_of_column(run, column, level)]
    return [PredictionIntervals(each, column, float(level)) for each in results_by_target(run.estimate)]


def intervals_of_column(run: RunContents, column: str, level: float) -> PredictionIntervals:
    """A report's plot and its tables share them."""
    return held(
        (run, "intervals", column, level), lambda: PredictionIntervals(run.estimate, column, float(level))
    )


def check_interval(level: Any) -> None:
    if not is_number(level) or not 0 < level < 1:
        raise refuse("interval", "a share between 0 and 1", level, "For 90%, pass 0.9.")


def _check_kind(run: RunContents, level: Any) -> None:
    if not run.metadata.target_kind.has_target:
        raise refuse("interval", "left out for a density, which has no target", level, "Remove it.")
    if run.data.truth.horizons is not None:
        raise InputError(
            "Survival has no prediction intervals, since the error of a censored row is not known. Use "
            "predict with no interval, whose survival_<horizon> columns give each row's chances."
        )


def backtest_coverage(run: RunContents, model: str | None, level: Any) -> pd.DataFrame:
    _check_kind(run, level)
    if run.estimate.kind != "sequential":
        way_out = "Run it with a time, and estimate=rg.Sequential(10)."
        raise refuse("The run's estimate", "a backtest of several splits", run.metadata.estimate, way_out)
    tables = [each.backtest for each in intervals_of(run, model, level)]
    if tables[0].empty:
        rule = "one that some split has enough earlier test rows for"
        raise refuse(
            "interval", rule, level, f"It needs {fewest_rows(level):,}; lower it, or test more splits."
        )
    return with_targets(tables, run.data.truth)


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
