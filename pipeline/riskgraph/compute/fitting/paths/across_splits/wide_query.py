"""Nearest neighbours in every training set from one query of the whole table, filtered."""

import math
import threading
from collections.abc import Sequence

import numpy as np
from sklearn.base import clone, is_classifier
from sklearn.utils import get_tags

from riskgraph.compute.fitting.paths.across_splits.base import CrossSplitPath, Family, Memo, PlanOverview
from riskgraph.compute.fitting.paths.common import is_count, winning_margins
from riskgraph.compute.fitting.paths.neighbours import (
    SAFE_MARGIN,
    SPARE_NEIGHBOURS,
    TREE_TOLERANCE,
    NeighboursPath,
    doubtful_rows,
    has_exact_means,
    rows_are_independent,
    running_means,
    uses_tree,
    vote_shares,
)
from riskgraph.compute.planning.split_index import TrainingRows
from riskgraph.describe.data.features import as_doubles, is_large
from riskgraph.describe.data.rows import Rows
from riskgraph.describe.data.table import Table
from riskgraph.describe.models.shared_path import Answers

# A training set with a smaller share of the table would need too wide a query.
MIN_SHARE = 0.4
# The query pays if rows are tested twice each, or once each by this many training sets.
MANY_SETS = 20
MAX_KEPT_BYTES = 2**28
# Fewer rows than this are queried together with the table's rows around them.
MIN_QUERY_ROWS = 128
# The limits of `EuclideanSearch`. Beyond them, a block of distances leaves the processor's cache, or the
# copy of the table is a burden.
_MOST_ROWS, _MOST_CELLS = 20_000, 2**22
_BLOCK_ROWS = 32
# No square of an allowed number comes near the stand-in for a distance that is never chosen.
_LARGEST_NUMBER, _FAR = 1e140, 1e305


class EuclideanSearch:
    """Finds many nearest neighbours by brute force. scikit-learn's heap is slow for so many.

    Like scikit-learn, it expands a squared distance into three products, and orders ties as it likes.
    """

    @staticmethod
    def suits(X: np.ndarray) -> bool:
        return len(X) <= _MOST_ROWS and X.size <= _MOST_CELLS and np.abs(X).max() < _LARGEST_NUMBER

    def __init__(self, X: np.ndarray, count: int) -> None:
        self._count = count
        # The `count` nearest rows lie in the `count` groups whose own nearest rows are nearest.
        self._group_size = max(1, math.isqrt(len(X) // count // 2))
        self._groups = -(-len(X) // self._group_size)
        self._table = np.zeros((X.shape[1] + 1, self._groups * self._group_size))
        self._table[:-1, : len(X)] = -2 * X.T
        self._table[-1, : len(X)] = np.square(X).sum(axis=1)
        self._table[-1, len(X) :] = _FAR

    def nearest(self, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The distances and positions of the nearest, in order, each shaped (row, neighbour)."""
        extended = np.column_stack([rows, np.ones(len(rows))])
        blocks = [self._of_block(extended[at : at + _BLOCK_ROWS]) for at in range(0, len(rows), _BLOCK_ROWS)]
        partial, positions = map(np.concatenate, zip(*blocks, strict=True))
        squares = partial + np.square(rows).sum(axis=1, keepdims=True)
        return np.sqrt(np.maximum(squares, 0)), positions

    def _of_block(self, extended: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The squared distances still lack each row's own squared length."""
        partial, rows, count = extended @ self._table, len(extended), self._count
        least = partial.reshape(rows, self._group_size, self._groups).min(axis=1)
        groups = np.argpartition(least, count - 1, axis=1)[:, None, :count]
        firsts = np.arange(0, partial.size, self._groups).reshape(rows, self._group_size, 1)
        cells = (firsts + groups).reshape(rows, -1)
        order = np.argsort(partial.take(cells), axis=1)[:, :count]
        cells = np.take_along_axis(cells, order, axis=1)
        return partial.take(cells), cells % partial.shape[1]


class WideQueryPath(CrossSplitPath):
    @staticmethod
    def accepts(family: Family) -> bool:
        is_bare = type(family.path) is NeighboursPath and not family.transformers and not family.is_weighted
        return is_bare and family.estimator.metric != "cosine"

    @staticmethod
    def suits(family: Family, table: Table, overview: PlanOverview) -> bool:
        # In time, most of a row's neighbours come after its training set.
        if not overview.has_doubles or table.time is not None or table.y is None or table.y.ndim > 1:
            return False
        estimator, sizes = family.estimator, overview.training_sizes
        return (
            table.kind.estimator_type == get_tags(estimator).estimator_type
            and (is_classifier(estimator) or has_exact_means(table.y))
            # Brute force rounds a small distance by too much for its inverse to be a weight.
            and (estimator.weights == "uniform" or uses_tree(estimator, table.source.shape, 1))
            and overview.tested_rows >= len(table) * (1 if len(sizes) >= MANY_SETS else 2)
            and 0 < 16 * len(table) * _width(family, len(table), sizes) <= MAX_KEPT_BYTES
        )

    def __init__(self, family: Family, table: Table, overview: PlanOverview, memo: Memo) -> None:
        self._family, self._table = family, table
        self._uses_tree = uses_tree(family.estimator, table.source.shape, 1)
        self._estimator = family.estimator.set_params(n_neighbors=1)
        # This is only for what it raises about names and labels.
        clone(self._estimator).fit(table.source.take_all(), table.y)
        # The search makes a copy of its own of rows that are in another order.
        arranged = np.ascontiguousarray if is_large(table.source.cells) else np.asarray
        self._X = memo.once("doubles", lambda: arranged(as_doubles(table.source.take_all())))
        self._search = search = clone(self._estimator).fit(self._X, table.truth.values)
        shape = len(table), _width(family, len(table), overview.training_sizes)
        self._distances, self._neighbours = np.empty(shape), np.empty(shape, dtype=np.intp)
        self._nearest_in_table = lambda rows: search.kneighbors(rows, shape[1])
        if not self._uses_tree and search.effective_metric_ == "euclidean" and EuclideanSearch.suits(self._X):
            self._nearest_in_table = EuclideanSearch(self._X, shape[1]).nearest
        self._is_queried = np.zeros(len(table), dtype=bool)
        self._querying = threading.Lock()

    def predict(self, rows: TrainingRows, members: Sequence[int]) -> list[list[Answers] | None]:
        train, truth = rows.train.positions(), self._table.truth
        copies = np.bincount(train, minlength=len(truth))
        lacks_a_class = truth.class_count and len(np.unique(truth.values[train])) < truth.class_count
        if len(train) < MIN_SHARE * len(truth) or copies.max() > 1 or lacks_a_class:
            return [None] * len(members)
        values = [self._family.values[member] for member in members]
        found: dict[int, list[Answers]] = {
            int(k): []
            for k in sorted(filter(is_count, values))
            if k + SPARE_NEIGHBOURS <= len(train)
            and uses_tree(self._estimator, (len(train), self._X.shape[1]), k) == self._uses_tree
        }
        for test in rows.tests:
            answers = self._answers(train, copies > 0, test, sorted(found)) if found else {}
            found = {k: [*found[k], each] for k, each in answers.items()}
        return [found.get(value) if is_count(value) else None for value in values]

    def _answers(
        self, train: np.ndarray, is_training: np.ndarray, test_rows: Rows, counts: list[int]
    ) -> dict[int, Answers]:
        test, truth, weights = test_rows.positions(), self._table.truth, self._estimator.weights
        distances, neighbours = self._nearest(train, is_training, test, counts[-1] + SPARE_NEIGHBOURS)
        if not np.isfinite(distances).all():
            return {}
        if not self._uses_tree:
            _level_near_ties(distances, self._X[test])
        targets, tolerance = truth.values[neighbours], TREE_TOLERANCE if self._uses_tree else 0
        # Looking equally far past each k keeps its doubts from depending on the other values.
        doubts = {
            k: doubtful_rows(
                distances[:, : k + SPARE_NEIGHBOURS], targets[:, : k + SPARE_NEIGHBOURS], k, tolerance
            )
            for k in counts
        }
        answers: dict[int, dict[str, np.ndarray]] = {}
        if truth.class_count:
            by_count = vote_shares(weights, distances, targets, counts, truth.class_count)
            for k, shares in zip(counts, by_count, strict=True):
                answers[k] = {"predict": shares.argmax(axis=1), "predict_proba": shares}
                if weights == "distance":
                    doubts[k] = np.union1d(doubts[k], np.flatnonzero(winning_margins(shares) < SAFE_MARGIN))
        else:
            means = running_means(weights, distances, targets)
            answers = {k: {"predict": means[:, k - 1].copy()} for k in counts}
        return self._settled(answers, {k: rows for k, rows in doubts.items() if len(rows)}, train, test)

    def _nearest(
        self, train: np.ndarray, is_training: np.ndarray, test: np.ndarray, count: int
    ) -> tuple[np.ndarray, np.ndarray]:
        """The distances and positions of each test row's `count` nearest training rows."""
        self._query(test)
        candidates = self._neighbours[test]
        is_kept = is_training[candidates]
        ranks = is_kept.cumsum(axis=1, dtype=np.int32)
        is_short = ranks[:, -1] < count
        is_kept &= (ranks <= count) & ~is_short[:, None]
        kept = np.flatnonzero(is_kept).reshape(-1, count)
        distances, neighbours = np.empty((len(test), count)), np.empty((len(test), count), dtype=np.intp)
        distances[~is_short], neighbours[~is_short] = self._distances[test].take(kept), candidates.take(kept)
        if is_short.any():
            plain = clone(self._estimator).fit(self._X[train], self._table.truth.values[train])
            distances[is_short], places = plain.kneighbors(self._X[test[is_short]], count)
            neighbours[is_short] = train[places]
        return distances, neighbours

    def _query(self, test: np.ndarray) -> None:
        """Only the rows that this process is asked about, so that many workers do not each query all."""
        with self._querying:
            missing = np.unique(test[~self._is_queried[test]])
            if not len(missing):
                return
            if len(missing) < MIN_QUERY_ROWS:
                around = missing[0] // MIN_QUERY_ROWS * MIN_QUERY_ROWS + np.arange(MIN_QUERY_ROWS)
                around = around[around < len(self._X)]
                missing = np.union1d(missing, around[~self._is_queried[around]])
            self._distances[missing], self._neighbours[missing] = self._nearest_in_table(self._X[missing])
            self._is_queried[missing] = True

    def _settled(
        self,
        answers: dict[int, dict[str, np.ndarray]],
        doubts: dict[int, np.ndarray],
        train: np.ndarray,
        test: np.ndarray,
    ) -> dict[int, Answers]:
        """Rows in doubt are asked of the training set itself. Where that is inexact, their k is left out."""
        settled: dict[int, Answers] = {k: each for k, each in answers.items() if k not in doubts}
        if not doubts:
            return settled
        if not rows_are_independent(self._search, self._X[train], self._X[test], self._uses_tree):
            return settled
        asked, y = np.unique(np.concatenate(list(doubts.values()))), self._table.truth.values[train]
        # In their own type, since brute force breaks ties in one way for integers and another for floats.
        X, in_doubt = self._table.source.take(train), self._table.source.take(test[asked])
        plain = NeighboursPath().predict(clone(self._estimator), list(doubts), X, y, [in_doubt], None)
        for (k, rows), by_test in zip(doubts.items(), plain, strict=True):
            if by_test is not None:
                for method, values in answers[k].items():
                    values[rows] = by_test[0][method][np.searchsorted(asked, rows)]
                settled[k] = answers[k]
        return settled


def _width(family: Family, rows: int, training_sizes: np.ndarray) -> int:
    """Enough neighbours that hardly any row runs short in the smallest training set, or 0 if none will do."""
    sizes = training_sizes[training_sizes >= MIN_SHARE * rows]
    counts = [int(k) for k in family.values if is_count(k) and k < rows]
    if not counts or not len(sizes):
        return 0
    # The row itself is among them. The number to look at is negative binomial; allow four deviations.
    needed, share = max(counts) + SPARE_NEIGHBOURS, min(1, sizes.min() / rows)
    return min(rows, 1 + math.ceil((needed + 4 * math.sqrt(needed * (1 - share))) / share))


def _level_near_ties(distances: np.ndarray, test: np.ndarray) -> None:
    """Makes equal, in place, the distances that brute force might rank otherwise in a query of another shape.

    It expands a squared distance into three products, whose rounding grows with the rows' own lengths.
    """
    lengths = np.linalg.norm(test, axis=1, keepdims=True)
    error = 4 * (test.shape[1] + 4) * np.finfo(float).eps * np.square(2 * lengths + distances[:, 1:])
    is_tied = np.diff(np.square(distances), axis=1) <= error
    rows = np.flatnonzero(is_tied.any(axis=1))
    first_of_tie = np.maximum.accumulate(np.where(is_tied[rows], 0, np.arange(1, distances.shape[1])), axis=1)
    distances[rows, 1:] = np.take_along_axis(distances[rows], first_of_tie, axis=1)
