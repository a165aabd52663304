"""How a regression's errors vary with its prediction: their centre, their size and their skew."""

import math
from itertools import product
from typing import NamedTuple

import numpy as np
from scipy import special

from riskgraph.conclude.stats.codes import count_distinct

_ROWS_A_BIN, _FEWEST_BINS, _MOST_BINS = 25, 3, 40
# The tails take far more rows to estimate than a centre or a scale does, so bins share theirs.
_ROWS_A_TAIL, _MOST_TAILS = 500, 10
_UNITS_A_BIN, _FEWEST_INSIDE = 5, 20
# In a series, the independent rows on which a lean to one side is half believed.
_ROWS_FOR_A_LEAN = 200
# One normal error's part in the variance of the middle of a band, and of a median, in squared scales.
_LEAN_VARIANCE, _MEDIAN_VARIANCE = 5, 2.3
# The last is nearly the logarithm. A lower one must gain so much log-likelihood over 1.
_POWERS, _GAIN_FOR_POWER = (1, 0.5, 0.25, 0.1), 5
# The sizes that a curve's slope and its bends may have. Each one in use costs so much log-likelihood.
_SLOPES, _BENDS, _PRICE = (0, 0.1, 0.3, 1, 5), (0, 0.1, 0.3, 1, 5), 1.0
_BEND_LENGTHS = (0.3, 1.5)


class Errors(NamedTuple):
    """Test rows, shaped (row,). Weights are positive, and `units` numbers rows that tend to err together."""

    predicted: np.ndarray
    truth: np.ndarray
    weights: np.ndarray
    units: np.ndarray

    def take(self, which: np.ndarray) -> "Errors":
        return Errors(*(each[which] for each in self))


class Transform(NamedTuple):
    """A power of the target's distance from `origin`. Errors that multiply are of one size under a low one.

    A prediction under `least` is taken for that, since a low power is too steep near the origin.
    """

    power: float = 1.0
    origin: float = 0.0
    least: float = -math.inf

    def __call__(self, values: np.ndarray) -> np.ndarray:
        return values if self.power == 1 else np.maximum(values - self.origin, 0) ** self.power

    def of_predictions(self, predicted: np.ndarray) -> np.ndarray:
        return self(np.maximum(predicted, self.least))

    def inverse(self, values: np.ndarray) -> np.ndarray:
        return values if self.power == 1 else self.origin + np.maximum(values, 0) ** (1 / self.power)


class Band(NamedTuple):
    """Where the truth lies about a prediction, within the target's range of `lowest` to `highest`.

    At each of the predictions `knots`, `offsets` holds the distance to a lower and to an upper limit, and
    `scales` the size of the errors, both after the `transform`. A bound moves the limits out by so many
    scales. A limit that `is_at_end` is that end of the range. By default the bound is the half-width.
    """

    lowest: float
    highest: float
    transform: Transform = Transform()
    knots: np.ndarray = np.zeros(1)
    offsets: np.ndarray = np.zeros((2, 1))
    scales: np.ndarray = np.ones(1)
    is_at_end: np.ndarray = np.zeros((2, 1), dtype=bool)

    @property
    def is_learnt(self) -> bool:
        return bool(self.offsets.any())

    def limits(self, predicted: np.ndarray, bound: float) -> tuple[np.ndarray, np.ndarray]:
        """They hold the prediction, or the nearest value to it that the target can take."""
        nearest, low, high, scale = self._at(predicted)
        return (
            np.clip(self.transform.inverse(low - bound * scale), self.lowest, nearest),
            np.clip(self.transform.inverse(high + bound * scale), nearest, self.highest),
        )

    def scores(self, predicted: np.ndarray, truth: np.ndarray) -> np.ndarray:
        """The least bound whose limits hold each truth."""
        nearest, low, high, scale = self._at(predicted)
        values = self.transform(truth)
        return np.select([truth < nearest, truth > nearest], [low - values, values - high], -np.inf) / scale

    def _at(self, predicted: np.ndarray) -> tuple[np.ndarray, ...]:
        knots, scales, growth = self.knots, self.scales, 1.0
        nearest = np.clip(predicted, self.lowest, self.highest)
        start = self.transform.of_predictions(nearest)
        places = self.transform.of_predictions(np.clip(knots, self.lowest, self.highest))
        # Errors that grow towards an end go on growing beyond it, though no faster than the prediction.
        step = min(max(len(knots) // 5, 1), len(knots) - 1)
        for end, inner, side in ((0, step, -1), (-1, -1 - step, 1)):
            if run := abs(places[end] - places[inner]):
                slope = np.clip((scales[end] - scales[inner]) / run, 0, 1)
                growth = growth + slope * np.maximum(side * (start - places[end]), 0) / scales[end]
        low, high, scale = (np.interp(predicted, knots, each) * growth for each in (*self.offsets, scales))
        to_lowest, to_highest = (np.interp(predicted, knots, each) > 0.5 for each in self.is_at_end)
        return (
            nearest,
            np.where(to_lowest, -np.inf, start + low),
            np.where(to_highest, np.inf, start + high),
            scale,
        )


class _Bins:
    """Rows in the order of their predictions, cut into bins of about equal weight. Ties stay together."""

    def __init__(self, errors: Errors) -> None:
        self._weights, self._units = errors.weights, errors.units
        rows = errors.weights.sum() ** 2 / np.square(errors.weights).sum()
        count = int(np.clip(rows // _ROWS_A_BIN, _FEWEST_BINS, _MOST_BINS))
        before = np.cumulative_sum(errors.weights, include_initial=True) / errors.weights.sum()
        ties = np.flatnonzero(np.append(True, np.diff(errors.predicted) > 0))
        middles = (before[ties] + before[np.append(ties[1:], -1)]) / 2
        while True:
            self.starts = ties[np.diff((middles * count).astype(int), prepend=-1) > 0]
            self.codes = np.repeat(
                np.arange(len(self.starts)), np.diff(self.starts, append=len(errors.units))
            )
            # A bin of one or two groups would take their errors for the rule.
            pairs = count_distinct(errors.units * len(self.starts) + self.codes)
            if pairs >= _UNITS_A_BIN * len(self.starts) or count < 2 * _FEWEST_BINS:
                break
            count //= 2
        self._totals = np.add.reduceat(errors.weights, self.starts)
        self.rows = self._totals**2 / np.add.reduceat(np.square(errors.weights), self.starts)
        self.shares = (np.cumsum(self._totals) - self._totals / 2) / self._totals.sum()
        # Taken from each bin's first, so that rounding cannot put two knots out of order.
        firsts = errors.predicted[self.starts]
        self.knots = firsts + self.means(errors.predicted - firsts[self.codes])

    def means(self, values: np.ndarray) -> np.ndarray:
        return np.add.reduceat(self._weights * values, self.starts) / self._totals

    def medians(self, values: np.ndarray) -> np.ndarray:
        parts = zip(np.split(values, self.starts[1:]), np.split(self._weights, self.starts[1:]), strict=True)
        return np.array([np.interp(0.5, *_distribution(*part)) for part in parts])

    def dependence(self, values: np.ndarray) -> float:
        """How many rows are worth one independent row, for a mean of these values (the design effect)."""
        parts = self._weights * (values - np.average(values, weights=self._weights))
        total = parts @ parts
        return max(np.square(np.bincount(self._units, parts)).sum() / total, 1) if total else 1

    def smoothed(self, values: np.ndarray, variance: float | np.ndarray) -> np.ndarray:
        """The bins' values less their noise, where `variance` is one row's.

        It is the mean of Gaussian processes over the normal scores of the bins. They slope and bend to
        different degrees and count by their likelihood, so values that differ only by chance come out level.
        """
        x, noise = special.ndtri(self.shares), np.maximum(variance / self.rows, 1e-6)
        mean = np.average(values, weights=1 / noise)
        slopes, bends, lengths = np.array([*product(_SLOPES, _BENDS, _BEND_LENGTHS)]).T[..., None, None]
        near = np.exp(-np.square((x[:, None] - x) / lengths) / 2)
        covariances = 100 + slopes**2 * np.outer(x, x) + bends**2 * near + np.diag(noise)
        solved = np.linalg.solve(covariances, (values - mean)[:, None])[..., 0]
        misfits = (solved @ (values - mean) + np.linalg.slogdet(covariances)[1]) / 2
        misfits += _PRICE * (np.sign(slopes) + np.sign(bends)).ravel()
        return values - noise * (special.softmax(-misfits) @ solved)


def learn_band(errors: Errors, level: float, lowest: float, highest: float, may_turn: bool) -> Band | None:
    """The band that holds about `level` of the truths at each prediction. Predictions must ascend.

    Truths at an end of the range, such as the zeros of claims, are counted apart from those inside it. None
    if too few are inside, or if their errors are all alike. `may_turn` says that the errors' lean may change.
    """
    inside = errors.take((errors.truth > lowest) & (errors.truth < highest))
    if len(inside.truth) < _FEWEST_INSIDE:
        return None
    if (inside.truth == np.rint(inside.truth)).all():
        # The quantiles of whole numbers jump. Spread evenly about each, they move smoothly.
        spread = inside.truth + np.random.default_rng(0).uniform(-0.5, 0.5, len(inside.truth))
        inside = inside._replace(truth=np.where(spread > lowest, spread, inside.truth))
    bins, nearest = _Bins(inside), np.clip(inside.predicted, lowest, highest)
    transform = _transform(bins, inside._replace(predicted=nearest), lowest)
    residuals = transform(inside.truth) - transform.of_predictions(nearest)
    if (found := _centres_and_scales(bins, inside.predicted, residuals)) is None:
        return None
    centre, scale = (np.interp(inside.predicted, bins.knots, each) for each in found)
    standard = (residuals - centre) / scale
    rows = bins.rows.sum() / bins.dependence(np.abs(standard) > np.median(np.abs(standard)))
    shared = (bins.shares * np.clip(rows // _ROWS_A_TAIL, 1, _MOST_TAILS)).astype(int)
    starts = bins.starts[np.diff(shared, prepend=-1) > 0][1:]
    parts = zip(np.split(standard, starts), np.split(inside.weights, starts), strict=True)
    distributions = [_distribution(*part) for part in parts]

    every = bins if len(inside.truth) == len(errors.truth) else _Bins(errors)
    knots, nearest = every.knots, np.clip(every.knots, lowest, highest)
    centres, scales = (np.interp(knots, bins.knots, each) for each in found)
    at_ends = np.array([_chances(every, errors.truth == end) for end in (lowest, highest)])
    own = [distributions[n] for n in np.searchsorted(inside.predicted[starts], knots, "right")]

    # Half of the misses fall on each side, unless one side cannot use its half: a limit never passes the
    # prediction, and leaves out no end of the range that is common.
    missed, within = 1 - level, np.maximum(1 - at_ends.sum(axis=0), 1e-9)
    predicted = (transform(nearest) - transform.of_predictions(nearest) - centres) / scales
    below = np.array(
        [np.interp(at, values, shares, 0, 1) for at, (shares, values) in zip(predicted, own, strict=True)]
    )
    is_at_end = (at_ends > missed / 2) | (nearest == [[lowest], [highest]])
    usable = np.where(is_at_end, 0, at_ends + within * np.array([below, 1 - below]))
    low, high = (np.minimum(usable, missed - np.minimum(usable[::-1], missed / 2)) - at_ends) / within
    quantiles = np.array([np.interp([a, 1 - b], *each) for a, b, each in zip(low, high, own, strict=True)]).T
    offsets = centres + scales * quantiles
    dependence = bins.dependence(standard > np.median(standard))
    rows = bins.rows.sum() / dependence
    if not is_at_end.any() and (lean := np.mean(offsets.mean(axis=0) / scales)):
        # A lean to one side that chance could explain would only cost width (James and Stein's shrinkage).
        offsets -= scales * lean * min(_LEAN_VARIANCE / rows / lean**2, 1)
    if may_turn:
        # Errors that stay on one side for a season may be on the other in the next, so that side widens too.
        doubt = (1 - 1 / dependence) / (1 + (rows / _ROWS_FOR_A_LEAN) ** 2)
        offsets += doubt * (np.abs(offsets).max(axis=0) * [[-1], [1]] - offsets)
    return Band(lowest, highest, transform, knots, offsets, scales, is_at_end)


def _transform(bins: _Bins, errors: Errors, lowest: float) -> Transform:
    """Box and Cox's choice, with Laplace errors. Only a target with a lowest value has one."""
    if math.isinf(lowest):
        return Transform()
    is_under = errors.predicted < (least := errors.truth.min())
    least = np.median(errors.truth[is_under]) if is_under.sum() > 2 else least
    transforms = [Transform(), *(Transform(power, lowest, least) for power in _POWERS[1:])]
    logarithm, misfits = np.average(np.log(errors.truth - lowest), weights=errors.weights), []
    for each in transforms:
        residuals = each(errors.truth) - each.of_predictions(errors.predicted)
        residuals -= np.interp(errors.predicted, bins.knots, bins.medians(residuals))
        if not (size := np.average(np.abs(residuals), weights=errors.weights)):
            return Transform()
        misfit = math.log(size / each.power) + (1 - each.power) * logarithm
        misfits.append(misfit + (each.power != 1) * _GAIN_FOR_POWER / bins.rows.sum())
    return transforms[np.argmin(misfits)]


def _centres_and_scales(
    bins: _Bins, predicted: np.ndarray, residuals: np.ndarray
) -> tuple[np.ndarray, np.ndarray] | None:
    medians = bins.medians(residuals)
    deviations = residuals - np.interp(predicted, bins.knots, medians)
    if (scales := _scales(bins, deviations)) is None:
        return None
    variance = _MEDIAN_VARIANCE * bins.dependence(residuals > np.median(residuals))
    centres = scales * bins.smoothed(medians / scales, variance)
    scales = _scales(bins, residuals - np.interp(predicted, bins.knots, centres))
    return None if scales is None else (centres, scales)


def _scales(bins: _Bins, deviations: np.ndarray) -> np.ndarray | None:
    """The squared mean of the deviations' roots, which an outlier moves far less than it would their mean."""
    roots = np.sqrt(np.abs(deviations))
    if not (means := bins.means(roots)).any():
        return None
    means = np.maximum(means, 1e-3 * means.max())
    variance = np.average(bins.means(np.square(roots / means[bins.codes] - 1)), weights=bins.rows)
    return np.exp(bins.smoothed(2 * np.log(means), 4 * variance * bins.dependence(roots)))


def _chances(bins: _Bins, happened: np.ndarray) -> np.ndarray:
    """Smoothed as arcsines, whose noise is the same at every chance."""
    if not happened.any():
        return np.zeros(len(bins.knots))
    angles = bins.smoothed(2 * np.arcsin(np.sqrt(bins.means(happened).clip(0, 1))), bins.dependence(happened))
    return np.square(np.sin(angles.clip(0, math.pi) / 2))


def _distribution(values: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The share of the weight below the middle of each value, and the values in order."""
    order = np.argsort(values)
    return (np.cumsum(weights[order]) - weights[order] / 2) / weights.sum(), values[order]
