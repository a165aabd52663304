"""Conformal limits: the bound on a score that a new row stays within, and the range of a target."""

import math
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from riskgraph.conclude.stats.codes import distinct_codes
from riskgraph.conclude.stats.error_band import Band, Errors, learn_band

# Keeps a product such as 0.9 × 20 from rounding up past a whole rank.
_SLACK = 1 - 1e-12
# On fewer rows, a band that follows the errors is mostly noise.
_FEWEST_FOR_A_BAND = 60
# A backtest learns its bands again for each split, so time has fewer folds.
_FOLDS, _FOLDS_OF_TIME, _BLOCKS_OF_TIME = 10, 5, 10
# Where most truths are 0, the narrowest limits may cover enough overall, by giving up on the other rows.
_LEAST_BOUND = -0.5
_FEWEST_AT_AN_END = 10
_FEW_VALUES, _MARGIN_FOR_TIES = 30, 0.05


class Limits(NamedTuple):
    """A band and its conformal bound, which give the lower and upper limits of predictions."""

    band: Band
    bound: float

    def __call__(self, predicted: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return self.band.limits(np.asarray(predicted, dtype=float), self.bound)


def fewest_rows(level: float) -> int:
    """The tested rows that a level needs. With fewer, even the largest error is exceeded too often."""
    return math.ceil(_SLACK * level / (1 - level))


def conformal_bound(scores: np.ndarray, weights: np.ndarray, units: np.ndarray, level: float) -> float:
    """Of n independent rows of equal weight, the ⌈level (n + 1)⌉-th smallest score, or else the largest.

    `units` numbers the scores' rows or groups. In general n is the effective number of rows: Kish's for the
    weights, or less if the rows of a unit tend to miss together.
    """
    order = np.argsort(scores)
    scores, shares, units = scores[order], weights[order] / weights.sum(), units[order]
    below = np.cumsum(shares)

    def quantile(share: float) -> float:
        return float(scores[min(int(np.searchsorted(below, _SLACK * share)), len(scores) - 1)])

    is_within = scores <= quantile(level)
    within, inverse_count = shares @ is_within, shares @ shares
    if not is_within.all() and np.bincount(units).max() > 1:
        variance = np.square(np.bincount(units, shares * (is_within - within))).sum()
        inverse_count = max(inverse_count, variance / (within * (1 - within)))
    return quantile(level * (1 + inverse_count))


def conformal_limits(
    errors: Errors,
    level: float,
    ends: tuple[float, float],
    rows: int,
    times: np.ndarray | None = None,
    leans_by_design: bool = False,
) -> tuple[Limits, np.ndarray]:
    """Limits within the range `ends`, from the errors of so many distinct `rows`; and which errors they hold.

    A band fits its own errors too well, so each error is scored by one that was learnt on the other folds
    (cross-conformal). A fold has whole units, or with `times` a whole stretch of time. The errors of a
    series may come to lean the other way, unless it `leans_by_design`, as a forecast of a quantile does.
    """
    units, folds = _units_and_folds(errors.units, times)
    learn = partial(
        learn_band,
        level=level,
        lowest=ends[0],
        highest=ends[1],
        may_turn=times is not None and not leans_by_design,
    )
    if rows >= _FEWEST_FOR_A_BAND and (found := _cross_fitted(errors._replace(units=units), folds, learn)):
        (band, scores), least = found, _LEAST_BOUND
        if len(np.unique(errors.truth)) <= _FEW_VALUES:
            # A limit may lie on a common value, which the slightest change of band or prediction would drop.
            own = band.scores(errors.predicted, errors.truth)
            least = max(least, conformal_bound(own, errors.weights, errors.units, level) + _MARGIN_FOR_TIES)
    else:
        shares = [[np.average(errors.truth == end, weights=errors.weights)] for end in ends]
        band = Band(*ends, is_at_end=np.greater(shares, (1 - level) / 2))
        scores, least = band.scores(errors.predicted, errors.truth), 0
    bound = max(conformal_bound(scores, errors.weights, errors.units, level), least)
    return Limits(band, bound), scores <= bound


def _cross_fitted(
    errors: Errors, folds: np.ndarray, learn: Callable[[Errors], Band | None]
) -> tuple[Band, np.ndarray] | None:
    """The band of all the errors, and their scores. None if some band cannot be learnt."""
    order = np.argsort(errors.predicted, kind="stable")
    ordered, scores = errors.take(order), np.empty(len(order))
    for fold in np.unique(folds):
        is_out = folds[order] == fold
        if (band := learn(ordered.take(~is_out))) is None:
            return None
        scores[order[is_out]] = band.scores(ordered.predicted[is_out], ordered.truth[is_out])
    return None if (band := learn(ordered)) is None else (band, scores)


def _units_and_folds(units: np.ndarray, times: np.ndarray | None) -> tuple[np.ndarray, np.ndarray]:
    if times is not None and len((found := distinct_codes(times))[0]) >= _FOLDS_OF_TIME:
        count, points = len(found[0]), found[1]
        return points * _BLOCKS_OF_TIME // count, points * _FOLDS_OF_TIME // count
    labels, units = distinct_codes(units)
    return units, np.random.default_rng(0).permutation(len(labels))[units] % _FOLDS


def target_range(values: np.ndarray, in_time_order: bool) -> tuple[float, float]:
    """The lowest and highest values that a target can take, as far as its `values` show.

    It keeps its sign, and a share stays within 1. Any other end is one that the values pile up against, as
    ratings do at 5 and percentages at 100. In a series both halves must, since a trend passes its records.
    """
    parts = np.array_split(values, 2) if in_time_order else [values]
    least, most = float(values.min()), float(values.max())
    lowest, highest = (0.0 if least >= 0 else -math.inf), (0.0 if most <= 0 and least < 0 else math.inf)
    if least == most:
        return lowest, highest
    if least >= 0 and most <= 1:
        highest = 1.0
    elif least >= 0 and most <= 100 and all(np.mean(part >= 98) >= 0.01 for part in parts):
        highest = 100.0
    if _is_piled(values, parts, least, values[values > least].min()):
        lowest = least
    if _is_piled(values, parts, most, values[values < most].max()):
        highest = most
    return lowest, highest


def _is_piled(values: np.ndarray, parts: list[np.ndarray], end: float, neighbour: float) -> bool:
    """The largest of some counts is shared by many rows too, but by far fewer than the next."""
    is_common = np.sum(values == end) >= max(_FEWEST_AT_AN_END, np.sum(values == neighbour) / 2)
    return bool(is_common) and all(np.mean(part == end) >= 0.01 for part in parts)
