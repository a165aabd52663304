"""The uncertainty of a risk. Given paired differences in place of losses, each method is a paired test.

`shares` are optional non-negative weights, one for each value, on any scale. They say how much a value
matters, not how often it was seen, and a value whose share is zero adds no degree of freedom. When a few
values hold most of the weight, every interval here is too narrow.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy import fft, stats

from riskgraph.stats.paired import diebold_mariano
from riskgraph.stats.shares import relative_weights
from riskgraph.stats.spread import Spread, check_level, spread_from_variance


class _Mean(NamedTuple):
    """A weighted mean, and each counted value's part in its error: share × (value − mean)."""

    centre: float
    influences: np.ndarray
    values: np.ndarray
    is_counted: np.ndarray


def _weighted_mean(values: ArrayLike, shares: ArrayLike | None) -> _Mean:
    values = np.asarray(values, dtype=float)
    weights = relative_weights(shares, len(values))
    total = weights.sum()
    # Taken before weightless values are dropped, so that a zero share cannot hide a failure.
    centre = float((weights * values).sum() / total)
    is_counted = weights != 0
    influences = weights[is_counted] / total * (values[is_counted] - centre)
    return _Mean(centre, influences, values[is_counted], is_counted)


def _independent_t(mean: _Mean, influences: np.ndarray, inflation: float = 1.0) -> Spread:
    count = len(influences)
    variance = count / (count - 1) * np.square(influences).sum() if count > 1 else math.nan
    return spread_from_variance(mean.centre, inflation * variance, count - 1, mean.values)


@np.errstate(all="ignore")
def corrected_t(risks: ArrayLike, test_over_train: float, shares: ArrayLike | None = None) -> Spread:
    """The risk of a learning procedure, from `risks` shaped (split,), repeats not averaged (Nadeau-Bengio).

    The variance of the risks is multiplied by 1/splits + `test_over_train`, the ratio of test to training
    rows, because training sets overlap. That is a heuristic: cautious for one pass of k-fold, and too bold
    for many repeats of an unstable learner.
    """
    mean = _weighted_mean(risks, shares)
    return _independent_t(mean, mean.influences, inflation=1 + len(mean.values) * test_over_train)


@np.errstate(all="ignore")
def row_t(losses: ArrayLike, shares: ArrayLike | None = None) -> Spread:
    """The risk of one fitted model, from `losses` shaped (row,) on independent rows that it never saw.

    It ignores how the model would change with other training rows, and is too narrow for a few heavily
    skewed losses.
    """
    mean = _weighted_mean(losses, shares)
    return _independent_t(mean, mean.influences)


@np.errstate(all="ignore")
def wald(losses: ArrayLike, shares: ArrayLike | None = None) -> Spread:
    """The average risk of the models fitted in one pass of k-fold, from `losses` shaped (row,) (Bayle).

    It needs a stable learner and each row once. It is too narrow for the risk of the procedure, and for
    the difference of two models that nearly coincide.
    """
    mean = _weighted_mean(losses, shares)
    return spread_from_variance(mean.centre, np.square(mean.influences).sum(), math.inf, mean.values)


@np.errstate(all="ignore")
def cluster_t(losses: ArrayLike, groups: ArrayLike, shares: ArrayLike | None = None) -> Spread:
    """The risk of one fitted model when only whole groups are independent. Arrays are shaped (row,).

    Rows weigh equally, not groups. Distrust it below about 20 groups, or when one group dwarfs the rest.
    """
    mean = _weighted_mean(losses, shares)
    _, codes = np.unique(np.asarray(groups)[mean.is_counted], return_inverse=True)
    return _independent_t(mean, np.bincount(codes, weights=mean.influences))


@np.errstate(all="ignore")
def long_run_t(losses: ArrayLike, times: ArrayLike, shares: ArrayLike | None = None) -> Spread:
    """The mean of autocorrelated losses, by the cosine estimator of long-run variance (Lazarus et al.).

    Arrays are shaped (row,) and in time order. Rows of equal time form one time point, and it takes four
    points to estimate anything. Distrust it when the losses drift, or when they stay correlated over a
    good part of the series.
    """
    mean = _weighted_mean(losses, shares)
    if not len(mean.values):
        return Spread(mean.centre, math.nan, 0.0)
    influences = _by_time(mean, times)
    points = len(influences)
    # The nudge keeps a whole number, such as the 40 of 1000 points, from being rounded down.
    cosines = math.floor(0.4 * points ** (2 / 3) + 1e-9)
    slowest = fft.dct(influences, norm="ortho")[1 : cosines + 1]
    variance = points * np.square(slowest).mean() if cosines else math.nan
    return spread_from_variance(mean.centre, variance, cosines, mean.values)


@np.errstate(all="ignore")
def bartlett_t(losses: ArrayLike, times: ArrayLike, shares: ArrayLike | None = None) -> Spread:
    """As `long_run_t`, by Bartlett's kernel on the cube root of the time points. It is the bolder of them."""
    mean = _weighted_mean(losses, shares)
    if not len(mean.values):
        return Spread(mean.centre, math.nan, 0.0)
    influences = _by_time(mean, times)
    points = len(influences)
    return diebold_mariano(mean.centre + points * influences, math.ceil(points ** (1 / 3) - 1e-9))


def _by_time(mean: _Mean, times: ArrayLike) -> np.ndarray:
    times = np.asarray(times)[mean.is_counted]
    return np.add.reduceat(mean.influences, np.flatnonzero(np.append(True, times[1:] != times[:-1])))


@np.errstate(all="ignore")
def replicate_spread(risks: ArrayLike) -> Spread:
    """The accuracy of a risk estimate, from its value in each bootstrap replicate, shaped (replicate,).

    Their standard deviation is itself the standard error: more replicates do not shrink it. A replicate
    holds only about 63% of the distinct rows, so the centre is pessimistic for a learner short of data.
    """
    mean = _weighted_mean(risks, None)
    return _independent_t(mean, mean.influences, inflation=len(mean.values))


def wilson(errors: int, rows: int, level: float) -> tuple[float, float]:
    """Limits for the error rate of one fitted model on independent, equally weighted rows.

    They stay within [0, 1], and keep a width when there are no errors.
    """
    check_level(level)
    if rows == 0:
        return math.nan, math.nan
    low, high = stats.binomtest(errors, rows).proportion_ci(level, method="wilson")
    return float(low), float(high)


@np.errstate(all="ignore")
def resampled_spread(
    score: Callable[[np.ndarray], float], units: ArrayLike, seed: int, draws: int = 400
) -> Spread:
    """The bootstrap spread of one fitted model's score, for a score that is not a mean loss.

    `units`, shaped (row,), codes the rows that are drawn together. `score` takes row positions, and may
    return NaN where it is undefined. Such draws are left out, and if they are the majority nothing is
    estimated. Distrust it with few units, few rows of a class, or a score close to its bound.
    """
    units = np.asarray(units)
    centre = float(score(np.arange(len(units))))
    rows_by_unit = np.argsort(units, kind="stable")
    _, starts, sizes = np.unique(units[rows_by_unit], return_index=True, return_counts=True)
    count = len(sizes)
    if count < 2 or not math.isfinite(centre):
        return spread_from_variance(centre, math.nan, count - 1, centre)

    random = np.random.default_rng(seed)
    scores = np.empty(draws)
    for draw in range(draws):
        drawn = random.integers(count, size=count)
        ends = np.cumsum(sizes[drawn])
        shifts = np.repeat(starts[drawn] - (ends - sizes[drawn]), sizes[drawn])
        scores[draw] = score(rows_by_unit[np.arange(ends[-1]) + shifts])

    defined = scores[~np.isnan(scores)]
    # The bootstrap's variance is short by the same factor as a sample variance with divisor `count`.
    variance = count / (count - 1) * defined.var(ddof=1) if len(defined) >= max(2, draws / 2) else math.nan
    return spread_from_variance(centre, variance, count - 1, defined)
