"""The uncertainty of a risk. Given paired differences in place of losses, each method is a paired test.

`shares` are optional non-negative weights, one for each value, on any scale. They say how much a value
matters, not how often it was seen, and a value whose share is zero adds no degree of freedom. When a few
values hold most of the weight, every interval here is too narrow.

The values lie along the last axis. Any axes before it hold further models or pairs, which share the other
arguments and get a result each.
"""

import math
from collections.abc import Callable
from functools import partial
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy import special

from riskgraph.conclude.stats.spread import (
    Spread,
    check_level,
    relative_weights,
    spread_from_variance,
    unboxed,
)
from riskgraph.errors import check_choice, check_count

# With this many independent points to each, the cosines hold nine tenths of the long-run variance.
_POINTS_A_COSINE = 3
# The spectrum is fitted to this many times the usual cosines.
_FITTED = 8
# Levels of white noise beside the spectrum's peak, and the gain in log-likelihood that admits any.
_NOISES, _GAIN_FOR_NOISE = (0, 0.02, 0.1), 3
# The level at which the slowest cosines are taken to be larger than the others.
_DRIFT_LEVEL = 0.005


class _Mean(NamedTuple):
    """A weighted mean, and each counted value's part in its error: share × (value − mean)."""

    centre: Any
    influences: np.ndarray
    values: np.ndarray
    is_counted: np.ndarray


def _weighted_mean(values: ArrayLike, shares: ArrayLike | None) -> _Mean:
    values = np.asarray(values, dtype=float)
    weights = relative_weights(shares, values.shape[-1])
    total = weights.sum()
    # Taken before weightless values are dropped, so that a zero share cannot hide a failure.
    centre = (weights * values).sum(axis=-1) / total
    is_counted = weights != 0
    if not is_counted.all():
        weights, values = weights[is_counted], values[..., is_counted]
    return _Mean(centre, weights / total * (values - centre[..., None]), values, is_counted)


def _independent_t(mean: _Mean, influences: np.ndarray, inflation: float = 1.0) -> Spread:
    count = influences.shape[-1]
    variance = count / (count - 1) * np.square(influences).sum(axis=-1) if count > 1 else math.nan
    return spread_from_variance(mean.centre, inflation * variance, count - 1, mean.values)


def sums_by(labels: ArrayLike, values: np.ndarray) -> np.ndarray:
    """The sum along the last axis of the values of each label, in the labels' sorted order."""
    order = np.argsort(labels, kind="stable")
    return _sums_of_runs(np.asarray(labels)[order], values[..., order])


def _sums_of_runs(labels: np.ndarray, values: np.ndarray) -> np.ndarray:
    if not len(labels):
        return values
    return np.add.reduceat(values, np.flatnonzero(np.append(True, labels[1:] != labels[:-1])), axis=-1)


@np.errstate(all="ignore")
def corrected_t(risks: ArrayLike, test_over_train: float, shares: ArrayLike | None = None) -> Spread:
    """The risk of a learning procedure, from `risks` shaped (split,), repeats not averaged (Nadeau-Bengio).

    The variance of the risks is multiplied by 1/splits + `test_over_train`, the ratio of test to training
    rows, because training sets overlap. That is a heuristic: cautious for one pass of k-fold, and too bold
    for many repeats of an unstable learner.
    """
    mean = _weighted_mean(risks, shares)
    return _independent_t(mean, mean.influences, inflation=1 + mean.values.shape[-1] * test_over_train)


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
    return spread_from_variance(mean.centre, np.square(mean.influences).sum(axis=-1), math.inf, mean.values)


@np.errstate(all="ignore")
def cluster_t(losses: ArrayLike, groups: ArrayLike, shares: ArrayLike | None = None) -> Spread:
    """The risk of one fitted model when only whole groups are independent. Arrays are shaped (row,).

    Rows weigh equally, not groups. Distrust it below about 20 groups, or when one group dwarfs the rest.
    """
    mean = _weighted_mean(losses, shares)
    return _independent_t(mean, sums_by(np.asarray(groups)[mean.is_counted], mean.influences))


@np.errstate(all="ignore")
def replicate_spread(risks: ArrayLike) -> Spread:
    """The accuracy of a risk estimate, from its value in each bootstrap replicate, shaped (replicate,).

    Their standard deviation is itself the standard error: more replicates do not shrink it. A replicate
    holds only about 63% of the distinct rows, so the centre is pessimistic for a learner short of data.
    """
    mean = _weighted_mean(risks, None)
    return _independent_t(mean, mean.influences, inflation=mean.values.shape[-1])


def wilson(errors: ArrayLike, rows: int, level: float) -> tuple[Any, Any]:
    """Limits for the error rate of one fitted model on independent, equally weighted rows.

    They stay within [0, 1], and keep a width when there are no errors.
    """
    check_level(level)
    if rows == 0:
        return math.nan, math.nan
    errors, z = np.asarray(errors, dtype=float), special.ndtri((1 + level) / 2)
    middle = (errors + z**2 / 2) / (rows + z**2)
    reach = z * np.sqrt(errors * (1 - errors / rows) + z**2 / 4) / (rows + z**2)
    low, high = np.where(errors == 0, 0, middle - reach), np.where(errors == rows, 1, middle + reach)
    return unboxed(low), unboxed(high)


@np.errstate(all="ignore")
def spread_of_draws(scores: np.ndarray, units: int) -> Spread:
    """The bootstrap spread of one fitted model's score, for a score that is not a mean loss.

    `scores` are the `resampled_scores` of so many `units`, or the differences of two models' on the same
    draws. Undefined draws are left out, and if they are the majority nothing is estimated. Distrust it with
    few units, few rows of a class, or a score close to its bound.
    """
    is_defined = ~np.isnan(scores[..., 1:])
    drawn, count = np.where(is_defined, scores[..., 1:], 0), is_defined.sum(axis=-1)
    deviations = drawn - (drawn.sum(axis=-1) / count)[..., None]
    # The bootstrap's variance is short by the same factor as a sample variance with divisor `units`.
    variance = np.square(deviations).sum(axis=-1, where=is_defined) / (count - 1) * units / (units - 1)
    is_enough = count >= max(2, drawn.shape[-1] / 2)
    return spread_from_variance(scores[..., 0], np.where(is_enough, variance, math.nan), units - 1, drawn)


@np.errstate(all="ignore")
def conservative_z(full: ArrayLike, halves: ArrayLike) -> Spread:
    """The risk of a learning procedure, with a variance measured on disjoint halves (Nadeau-Bengio).

    `full`, shaped (split,), holds subsampling risks on all rows and alone gives the centre. `halves`,
    shaped (halving, 2), holds the mean risk of the same subsampling, at the same test size, within each
    half. Half the rows vary more than all of them, so the interval errs wide; but with fewer than about
    ten halvings its width is too noisy for the normal quantile.
    """
    full, halves = np.asarray(full, dtype=float), np.asarray(halves, dtype=float)
    variance = np.square(halves[..., 0] - halves[..., 1]).sum(axis=-1) / (2 * halves.shape[-2])
    return spread_from_variance(full.sum(axis=-1) / full.shape[-1], variance, math.inf, halves)


@np.errstate(all="ignore")
def bates(
    inner_means: ArrayLike,
    inner_sd: ArrayLike,
    outer_means: ArrayLike,
    outer_variances: ArrayLike,
    fold_sizes: ArrayLike,
    rows: int,
) -> Spread:
    """The risk of the model fitted on all `rows`, by nested cross-validation (Bates-Hastie-Tibshirani).

    Arrays are shaped (repeat, fold), with at least three folds. For each outer fold they hold the mean loss
    of cross-validating over the other folds, and the mean, sample variance and number of its own losses.
    `inner_sd` is the standard deviation of all inner losses. With few repeats the variance is noisy, and
    often rests on a bound: that of `rows` independent losses, or that of one fold. The centre is
    extrapolated to the full training size, so it can leave the loss's range.
    """
    inner, outer = np.asarray(inner_means, dtype=float), np.asarray(outer_means, dtype=float)
    folds, splits = inner.shape[-1], (-2, -1)
    centre = inner.mean(splits) - (1 + (folds - 2) / folds) * (inner.mean(splits) - outer.mean(splits))
    outer_noise = np.asarray(outer_variances, dtype=float) / np.asarray(fold_sizes)
    squared_error = (folds - 1) / folds * (np.square(inner - outer) - outer_noise).mean(splits)
    if_independent = np.square(inner_sd) / rows
    variance = np.clip(squared_error, if_independent, folds * if_independent)
    # The bounds would turn an infinite error into a finite one.
    is_known = np.isfinite(squared_error) & (folds >= 3)
    return spread_from_variance(centre, np.where(is_known, variance, math.nan), math.inf, inner)


@np.errstate(all="ignore")
def _over_time(
    of_series: Callable[[np.ndarray], Spread], losses: ArrayLike, times: ArrayLike, shares: ArrayLike | None
) -> Spread:
    """Applies `of_series`, which takes one unweighted value for each time point, to rows in time order."""
    mean = _weighted_mean(losses, shares)
    influences = _sums_of_runs(np.asarray(times)[mean.is_counted], mean.influences)
    spread = of_series(mean.centre[..., None] + influences.shape[-1] * influences)
    # Losses that cancel at every time leave a series of mere rounding, which only their own size reveals.
    return spread_from_variance(mean.centre, np.square(spread.se), spread.df, mean.values)


def long_run_t(losses: ArrayLike, times: ArrayLike, shares: ArrayLike | None = None) -> Spread:
    """The mean of autocorrelated losses, by the cosine estimator of long-run variance (Lazarus et al.).

    Arrays are shaped (row,) and in time order. Rows of equal time form one time point, and it takes four
    points to estimate anything. Distrust it when the losses drift, or when they stay correlated over a
    good part of the series.
    """
    return _over_time(diebold_mariano, losses, times, shares)


def persistent_t(
    losses: ArrayLike,
    times: ArrayLike,
    shares: ArrayLike | None = None,
    fewest: int = 2,
    most: Any = math.inf,
) -> Spread:
    """As `long_run_t`, on only those cosines that are slower than the losses' memory, or the `fewest`.

    `most` bounds their number, where more is known of that memory than these losses show.
    """
    return _over_time(partial(_allowing_for_persistence, fewest=fewest, allowed=most), losses, times, shares)


def bartlett_t(losses: ArrayLike, times: ArrayLike, shares: ArrayLike | None = None) -> Spread:
    """As `long_run_t`, by Bartlett's kernel on the cube root of the time points. It is the bolder of them."""

    def of_series(series: np.ndarray) -> Spread:
        return diebold_mariano(series, lags=math.ceil(series.shape[-1] ** (1 / 3) - 1e-9))

    return _over_time(of_series, losses, times, shares)


@np.errstate(all="ignore")
def diebold_mariano(
    differences: ArrayLike,
    lags: int | None = None,
    kernel: Literal["bartlett", "rectangular"] = "bartlett",
    horizon: int = 1,
) -> Spread:
    """The mean of `differences`, shaped (time point,), allowing for their autocorrelation.

    By default the long-run variance is the cosine estimator's (Lazarus et al.), which needs four points.

    With `lags`, it is a sum of the autocovariances up to that lag, weighted by `kernel`, and
    Harvey's small-sample correction for forecasts `horizon` steps ahead is part of the standard error.
    The classic test is the rectangular kernel with `horizon` − 1 lags; its variance can be negative, and
    then nothing is estimated. It rejects too often when correlation outlasts the lags, and is doubtful for
    drifting differences or nested models.
    """
    check_choice("kernel", kernel, ["bartlett", "rectangular"])
    check_count("horizon", horizon, 1, "horizon=1")
    differences = np.asarray(differences, dtype=float)
    points = differences.shape[-1]
    centre = differences.sum(axis=-1) / points
    deviations = differences - centre[..., None]
    if lags is None:
        if not (cosines := _cosine_count(points)):
            return spread_from_variance(centre, math.nan, 0, differences)
        variance = _cosine_squares(deviations, cosines).mean(axis=-1) / points
        return spread_from_variance(centre, variance, cosines, differences)

    check_count("lags", lags, 0, "lags=0")
    if points <= max(lags + 1, horizon):
        return spread_from_variance(centre, math.nan, points - 1, differences)
    products = [np.vecdot(deviations[..., lag:], deviations[..., : points - lag]) for lag in range(lags + 1)]
    covariances = np.stack(products, axis=-1) / points
    taper = 1 - np.arange(1, lags + 1) / (lags + 1) if kernel == "bartlett" else np.ones(lags)
    long_run_variance = covariances[..., 0] + 2 * covariances[..., 1:] @ taper
    harvey_points = points + 1 - 2 * horizon + horizon * (horizon - 1) / points
    return spread_from_variance(centre, long_run_variance / harvey_points, points - 1, differences)


@np.errstate(all="ignore")
def _allowing_for_persistence(series: np.ndarray, fewest: int, allowed: Any) -> Spread:
    """The mean, with the cosine estimator cut down to the cosines that the series' memory leaves whole."""
    points, centre = series.shape[-1], series.mean(axis=-1)
    if not (most := _cosine_count(points)):
        return spread_from_variance(centre, math.nan, 0, series)
    squares = _cosine_squares(series - centre[..., None], _FITTED * most)
    count = np.minimum(np.maximum(_independent_points(squares) // _POINTS_A_COSINE, fewest), most)
    usual = squares[..., :most]
    count = np.minimum(_allowing_for_drift(usual, count, fewest), np.maximum(allowed, fewest))
    of_slowest = usual.mean(axis=-1, where=np.arange(most) < count[..., None])
    # A few cosines can be small by chance, and persistence never lowers the variance.
    return spread_from_variance(centre, np.maximum(of_slowest, usual.mean(axis=-1)) / points, count, series)


def _allowing_for_drift(squares: np.ndarray, count: np.ndarray, fewest: int) -> np.ndarray:
    """The `count` of cosines, or that of the slowest ones if by an F test they are larger than the others.

    A fitted spectrum has one memory, and misses a slow drift beside a short memory or a weekly cycle.
    """
    sizes, kept = np.arange(1, squares.shape[-1] + 1), np.asarray(count)[..., None]
    shares = squares.cumsum(axis=-1) / squares.sum(axis=-1, where=sizes <= kept, keepdims=True)
    # This weight allows for trying every size, and favours the smallest.
    p = special.betaincc(sizes / 2, (kept - sizes) / 2, shares) * np.square(sizes / fewest)
    p = np.where((sizes >= fewest) & (sizes < kept), p, 1)
    return np.where(p.min(axis=-1) < _DRIFT_LEVEL, p.argmin(axis=-1) + 1, count)


def _cosine_count(points: int) -> int:
    """The rule of Lazarus and others, which holds up to a lag-one correlation of about 0.7."""
    # The nudge keeps a whole number, such as the 40 of 1000 points, from being rounded down.
    return math.floor(0.4 * points ** (2 / 3) + 1e-9)


def _cosine_squares(deviations: np.ndarray, count: int) -> np.ndarray:
    """Each estimates the long-run variance, if its cosine is slow enough."""
    from scipy import fft  # slow to import, and only losses in time order need it

    return np.square(fft.dct(deviations, norm="ortho")[..., 1 : count + 1])


def _independent_points(squares: np.ndarray) -> np.ndarray:
    """How many a series is worth, by Whittle's fit of an AR(1) spectrum to its `_cosine_squares`.

    The fit may add white noise, which would hide a lasting part of the series from a lag-one correlation.
    """
    count = squares.shape[-1]
    worths, noises = (each.ravel() for each in np.meshgrid(np.geomspace(1, 10 * count, 80), _NOISES))
    spectra = noises + 1 / (1 + np.square(np.pi / 2 * np.arange(1, count + 1)[:, None] / worths))
    misfits = count / 2 * (np.log(squares @ (1 / spectra)) + np.log(spectra).mean(axis=0))
    return worths[(misfits + _GAIN_FOR_NOISE * (noises > 0)).argmin(axis=-1)]
