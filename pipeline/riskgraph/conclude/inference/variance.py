"""What the data adds to the error of a risk: through its rows or groups, and through its classes' shares."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from riskgraph.conclude.stats.codes import count_distinct, distinct_codes
from riskgraph.conclude.stats.spread import Spread, relative_weights, spread_from_variance
from riskgraph.describe.data.targets import Truth
from riskgraph.describe.losses.splits import Tested
from riskgraph.describe.schemes.selection import ROUNDING

# For a test of many pairs, more units than this are merged at random. That costs under 3% in the error.
_MOST_CELLS, _FEWEST_MERGED = 2000, 200
FEWEST_DF = 4


@dataclass(frozen=True, eq=False)
class IndependentUnits:
    """The rows or groups that a jackknife leaves out in turn, to find how a risk varies with the data.

    `labels`, `weights` and `splits` give each tested row's unit, its weight in the risk, and its split.
    `repeats` is each split's repeat if every repeat tests every unit once, and otherwise None.
    """

    labels: np.ndarray
    weights: np.ndarray
    splits: np.ndarray
    repeats: np.ndarray | None = None

    @cached_property
    def codes(self) -> np.ndarray:
        return distinct_codes(self.labels)[1]

    @cached_property
    def _are_single(self) -> bool:
        """Whether each unit is one row that was tested once, so that there is nothing to sum by unit."""
        return count_distinct(self.labels) == len(self.labels)

    def _by_unit(self, values: np.ndarray) -> np.ndarray:
        """The sum of each unit's rows, in no set order."""
        return values if self._are_single else np.bincount(self.codes, values)

    @cached_property
    def _row_shares(self) -> np.ndarray:
        return self.weights / self.weights.sum()

    @cached_property
    def shares(self) -> np.ndarray:
        """Each unit's share of the weight."""
        return np.bincount(self.codes, self.weights) / self.weights.sum()

    @cached_property
    def _sums_of_powers(self) -> tuple[int, float, float]:
        """Of the units' shares: how many are not zero, and the sums of their second and fourth powers."""
        shares = self._row_shares if self._are_single else self.shares
        squares = np.square(shares)
        return int(np.count_nonzero(shares)), squares.sum(), np.square(squares, out=squares).sum()

    @property
    def count(self) -> int:
        return self._sums_of_powers[0]

    @property
    def worth(self) -> float:
        """How many units of equal weight they are worth (Kish)."""
        return float(np.round(1 / self._sums_of_powers[1], 6))

    @property
    def cautious_df(self) -> float:
        """Satterthwaite's degrees of freedom, were the rows of a unit all alike."""
        _, second, fourth = self._sums_of_powers
        return min(self.worth - 1, max(second**2 / fourth, FEWEST_DF))

    def totals(self, rows: np.ndarray) -> np.ndarray:
        """From the losses of the tested rows, each unit's part in the risk."""
        return np.bincount(self.codes, rows * self.weights) / self.weights.sum()

    def influences(self, rows: np.ndarray) -> np.ndarray:
        """Each row's part in the error. Summed over a unit, it is how far the risk falls without the unit."""
        deviations = rows - (rows @ self.weights / self.weights.sum())[..., None]
        return np.multiply(deviations, self._leverage, out=deviations)

    @cached_property
    def _leverage(self) -> np.ndarray:
        rest = 1 - (self._row_shares if self._are_single else self.shares[self.codes])
        scale = np.divide(np.sqrt((self.count - 1) / self.count), rest, out=rest)
        return np.multiply(self._row_shares, scale, out=scale)

    def skews(self, rows: np.ndarray) -> np.ndarray:
        """The skewness of each mean of `rows`, shrunk towards zero when few units stand behind it."""
        cubes = []
        for parts in map(self._by_unit, self.influences(rows)):
            parts /= np.sqrt(parts @ parts)
            cubes.append(np.einsum("i,i,i", parts, parts, parts))
        return np.nan_to_num(cubes) * self.cautious_df / (self.cautious_df + 15)

    def cells(self, rows: np.ndarray, merged: bool) -> np.ndarray:
        """The `influences` summed into the shape (contrast, repeat, unit).

        Without `repeats` there is one, in which a unit counts anew in each split that tests it. Unless
        they are `merged`, the units come in no set order.
        """
        if not merged and self._are_single and self._is_one_repeat:
            return self.influences(rows)[:, None]
        places, shape = self._merged_places if merged else self._places
        sums = [np.bincount(places, each, shape[0] * shape[1]) for each in self.influences(rows)]
        return np.reshape(sums, (len(rows), *shape))

    @property
    def _is_one_repeat(self) -> bool:
        return self.repeats is None or np.ptp(self.repeats) == 0

    @cached_property
    def _places(self) -> tuple[np.ndarray, tuple[int, int]]:
        count = int(self.codes.max()) + 1
        if self.repeats is None:
            distinct, places = distinct_codes(self.splits * count + self.codes)
            return places, (1, len(distinct))
        if self._is_one_repeat:
            return self.codes, (1, count)
        distinct, repeats = np.unique(self.repeats, return_inverse=True)
        return (repeats * count)[self.splits] + self.codes, (len(distinct), count)

    @cached_property
    def _merged_places(self) -> tuple[np.ndarray, tuple[int, int]]:
        places, (repeats, count) = self._places
        if count <= (width := max(_MOST_CELLS // repeats, _FEWEST_MERGED)):
            return self._places
        merged = np.resize(np.arange(width), count)
        np.random.default_rng(0).shuffle(merged)
        if repeats == 1:
            return merged[places], (1, width)
        return places // count * width + merged[self.codes], (repeats, width)


@np.errstate(all="ignore")
def hidden_variance(
    effects: np.ndarray,
    truth: Truth,
    groups: np.ndarray | None,
    tested: Tested,
    of_splits: Callable[[np.ndarray], Spread],
) -> np.ndarray:
    """What the classes' shares in all rows add to a risk's variance, less what `of_splits` sees of that.

    `effects` is shaped (contrast, class), and holds each class's mean loss.
    """
    whole, shown = _of_shares(effects, truth, groups), of_splits(effects @ tested.class_shares.T)
    # Small test sets all round the shares in the same way.
    rounding = shown.centre - whole.centre
    hidden = np.maximum(0.0, _variance(whole.se) - _variance(shown.se)) + rounding**2
    return np.where(np.isfinite(effects).all(axis=1) & (np.ptp(effects, axis=1) > 0), hidden, 0.0)


def _of_shares(effects: np.ndarray, truth: Truth, groups: np.ndarray | None) -> Spread:
    """The t over rows or groups if each row's loss were its class's mean, so that only the shares vary.

    The rows are summed by class first, so that the cost of a contrast does not grow with them.
    """
    weights, classes = relative_weights(truth.weights, len(truth)), truth.class_count
    is_counted = weights != 0
    weights, values = weights[is_counted] / weights.sum(), truth.values[is_counted]
    shares = np.bincount(values, weights, classes)
    centres = effects @ shares
    deviations = effects - centres[:, None]
    if groups is None:
        count, squares = len(values), np.square(deviations) @ np.bincount(values, weights**2, classes)
    else:
        distinct, codes = distinct_codes(groups[is_counted])
        count = len(distinct)
        by_group = np.bincount(codes * classes + values, weights, count * classes).reshape(count, classes)
        # The triangle of a QR decomposition gives the same sums of squares as all the groups do.
        squares = np.square(deviations @ np.transpose(np.linalg.qr(by_group, mode="r"))).sum(axis=1)
    return spread_from_variance(centres, squares * count / (count - 1), count - 1, effects[:, shares > 0])


def hides_more_than_shown(se: np.ndarray, hidden: np.ndarray) -> np.ndarray:
    return hidden > _variance(se) + ROUNDING**2


def with_hidden(spread: Spread, hidden: np.ndarray) -> Spread:
    se = np.where(hidden > ROUNDING**2, np.sqrt(_variance(spread.se) + hidden), spread.se)
    return spread._replace(se=se)


def _variance(se: np.ndarray) -> np.ndarray:
    """Zero where nothing varies."""
    return np.fmax(se, 0.0) ** 2
