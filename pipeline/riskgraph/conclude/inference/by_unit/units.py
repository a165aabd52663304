"""The independent units of a study, its rows or groups, and each one's part in the error of a risk."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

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
        return np.unique(self.labels, return_inverse=True)[1]

    @cached_property
    def shares(self) -> np.ndarray:
        """Each unit's share of the weight."""
        return np.bincount(self.codes, self.weights) / self.weights.sum()

    @property
    def count(self) -> int:
        return int(np.count_nonzero(self.shares))

    @property
    def worth(self) -> float:
        """How many units of equal weight they are worth (Kish)."""
        return float(np.round(1 / np.square(self.shares).sum(), 6))

    @property
    def cautious_df(self) -> float:
        """Satterthwaite's degrees of freedom, were the rows of a unit all alike."""
        squares = np.square(self.shares)
        return min(self.worth - 1, max(squares.sum() ** 2 / np.square(squares).sum(), FEWEST_DF))

    def totals(self, rows: np.ndarray) -> np.ndarray:
        """From the losses of the tested rows, each unit's part in the risk."""
        return np.bincount(self.codes, rows * self.weights) / self.weights.sum()

    def influences(self, rows: np.ndarray) -> np.ndarray:
        """Each row's part in the error. Summed over a unit, it is how far the risk falls without the unit."""
        centres = rows @ self.weights / self.weights.sum()
        return (rows - centres[..., None]) * self._leverage

    @cached_property
    def _leverage(self) -> np.ndarray:
        scale = np.sqrt((self.count - 1) / self.count) / (1 - self.shares[self.codes])
        return self.weights / self.weights.sum() * scale

    def skews(self, rows: np.ndarray) -> np.ndarray:
        """The skewness of each mean of `rows`, shrunk towards zero when few units stand behind it."""
        parts = np.array([np.bincount(self.codes, each) for each in self.influences(rows)])
        parts = parts / np.sqrt(np.square(parts).sum(axis=1, keepdims=True))
        return np.nan_to_num((parts**3).sum(axis=1)) * self.cautious_df / (self.cautious_df + 15)

    def cells(self, rows: np.ndarray, merged: bool) -> np.ndarray:
        """The `influences` summed into the shape (contrast, repeat, unit).

        Without `repeats` there is one, in which a unit counts anew in each split that tests it.
        """
        places, shape = self._merged_places if merged else self._places
        sums = [np.bincount(places, each, shape[0] * shape[1]) for each in self.influences(rows)]
        return np.reshape(sums, (len(rows), *shape))

    @cached_property
    def _places(self) -> tuple[np.ndarray, tuple[int, int]]:
        count = len(self.shares)
        if self.repeats is None:
            distinct, places = np.unique(self.splits * count + self.codes, return_inverse=True)
            return places, (1, len(distinct))
        distinct, repeats = np.unique(self.repeats, return_inverse=True)
        return repeats[self.splits] * count + self.codes, (len(distinct), count)

    @cached_property
    def _merged_places(self) -> tuple[np.ndarray, tuple[int, int]]:
        places, (repeats, count) = self._places
        if count <= (width := max(_MOST_CELLS // repeats, _FEWEST_MERGED)):
            return self._places
        merged = np.random.default_rng(0).permutation(count) % width
        return places // count * width + merged[places % count], (repeats, width)
