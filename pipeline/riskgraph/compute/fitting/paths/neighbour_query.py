"""One query for the nearest neighbours of a test set, and where its prefixes cannot be trusted."""

from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from riskgraph.describe.data.features import take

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
        if k == len(self.y):
            return np.empty(0, dtype=np.intp)
        return doubtful_rows(self.distances, self.targets, k, TREE_TOLERANCE if self.uses_tree else 0)

    def ask_again(self, method: Callable[[Any], np.ndarray], k: int, rows: np.ndarray) -> np.ndarray:
        """What `method` of the plain fit with k neighbours gives for these rows of the test set."""
        self.fitted.n_neighbors = k
        if not self._rows_are_independent:
            return method(self.test)[rows]
        return method(take(self.test, rows))

    @cached_property
    def _rows_are_independent(self) -> bool:
        return rows_are_independent(self.fitted, self.X, self.test, self.uses_tree)


def doubtful_rows(distances: np.ndarray, targets: np.ndarray, k: int, tolerance: float) -> np.ndarray:
    """The rows where it matters which of several equally distant neighbours are among the k nearest."""
    slack = distances[:, k] * tolerance
    rows = np.flatnonzero(distances[:, k] - distances[:, k - 1] <= slack)
    if not len(rows):
        return rows
    is_tied = np.abs(distances[rows] - distances[rows, k, None]) <= slack[rows, None]
    disagrees = targets[rows] != targets[rows, k, None]
    may_go_on = is_tied[:, -1]
    return rows[(is_tied & disagrees).any(axis=1) | may_go_on]


def rows_are_independent(fitted: Any, X: Any, test: Any, uses_tree: bool) -> bool:
    """Whether a test row's ties fall the same way whichever rows are queried with it.

    Brute force rounds differently in blocks of another shape, and it splits the work among threads in
    another way once the test rows outnumber the training rows.
    """
    return uses_tree or (
        fitted.effective_metric_ == "euclidean"
        and np.shape(test)[0] <= np.shape(X)[0]
        and _is_dense_and_whole(X)
        and _is_dense_and_whole(test)
    )


def _is_dense_and_whole(X: Any) -> bool:
    if sparse.issparse(X):
        return False
    numbers = np.asarray(X, dtype=np.float64)
    return bool(np.abs(numbers).max() <= LARGEST_EXACT_NUMBER and (numbers == np.rint(numbers)).all())
