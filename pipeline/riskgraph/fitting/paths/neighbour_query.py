"""One query for the nearest neighbours of a test set, and where its prefixes cannot be trusted."""

from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

# Looking a little past the largest k shows where most ties end.
SPARE_NEIGHBOURS = 4
# Trees prune by rounded bounds, so they may swap neighbours that are this close, relatively.
TREE_TOLERANCE = 1e-9
# Whole numbers up to this size have exact squared distances.
LARGEST_EXACT_NUMBER = 2**16


class NeighbourQuery:
    """`distances` and `targets` of each test row's neighbours, nearest first, shaped (row, neighbour)."""

    def __init__(self, fitted: Any, X: Any, y: np.ndarray, test: Any, largest: int, uses_tree: bool) -> None:
        self.fitted, self.X, self.y, self.uses_tree = fitted, X, y, uses_tree
        self.test = test
        self.distances, neighbours = fitted.kneighbors(test, min(largest + SPARE_NEIGHBOURS, len(y)))
        self.targets = y[neighbours]

    def doubtful_rows(self, k: int) -> np.ndarray:
        """The rows where it matters which of several equally distant neighbours are among the k nearest."""
        if k == len(self.y):
            return np.empty(0, dtype=np.intp)
        slack = self.distances[:, k] * (TREE_TOLERANCE if self.uses_tree else 0)
        rows = np.flatnonzero(self.distances[:, k] - self.distances[:, k - 1] <= slack)
        is_tied = np.abs(self.distances[rows] - self.distances[rows, k, None]) <= slack[rows, None]
        disagrees = self.targets[rows] != self.targets[rows, k, None]
        may_go_on = is_tied[:, -1]
        return rows[(is_tied & disagrees).any(axis=1) | may_go_on]

    def ask_again(self, method: Callable[[Any], np.ndarray], k: int, rows: np.ndarray) -> np.ndarray:
        """What `method` of the plain fit with k neighbours gives for these rows of the test set."""
        self.fitted.n_neighbors = k
        if not self._rows_are_independent:
            return method(self.test)[rows]
        return method(self.test.iloc[rows] if hasattr(self.test, "iloc") else np.asarray(self.test)[rows])

    @cached_property
    def _rows_are_independent(self) -> bool:
        """Whether a row's ties fall the same way whichever rows are queried with it.

        Brute force rounds differently in blocks of another shape, and it splits the work among threads in
        another way once the test rows outnumber the training rows.
        """
        return self.uses_tree or (
            self.fitted.effective_metric_ == "euclidean"
            and len(self.distances) <= len(self.y)
            and _is_dense_and_whole(self.X)
            and _is_dense_and_whole(self.test)
        )


def _is_dense_and_whole(X: Any) -> bool:
    if sparse.issparse(X):
        return False
    numbers = np.asarray(X, dtype=np.float64)
    return bool(np.abs(numbers).max() <= LARGEST_EXACT_NUMBER and (numbers == np.rint(numbers)).all())
