"""Means and centred cross-products of any training set, from those of blocks of the table.

Blocks are only ever added (by Chan's update), never subtracted from a total, so an outlier among the test
rows cannot spoil a fit that did not see it.
"""

import functools
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from riskgraph.compute.fitting.paths.across_splits.overview import FEW_RANGES
from riskgraph.compute.planning.split_index import TrainingRows

# The most that is kept of folds' sums, and again of ranges'. One that was dropped is summed again.
MAX_KEPT_BYTES = 2**27
MIN_BLOCK_ROWS = 64


class Moments(NamedTuple):
    """The mean is held as one of the rows and an offset from it.

    Rounding is then relative to a column's spread and not to its size, and a constant column has none.
    """

    weight: float
    anchor: np.ndarray  # (column,)
    offset: np.ndarray  # (column,)
    scatter: np.ndarray  # (column, column)

    @property
    def mean(self) -> np.ndarray:
        return self.anchor + self.offset


def merged(blocks: Sequence[Moments | None]) -> Moments | None:
    """None stands for rows of no weight."""
    parts = [block for block in blocks if block is not None]
    if len(parts) < 2:
        return parts[0] if parts else None
    weights, anchor = np.array([part.weight for part in parts]), parts[0].anchor
    means = np.array([part.anchor for part in parts]) - anchor + np.array([part.offset for part in parts])
    between = _around(anchor, means, weights)
    for part in parts:
        np.add(between.scatter, part.scatter, out=between.scatter)
    return between


def _around(anchor: np.ndarray, shifted: np.ndarray, weights: np.ndarray | None) -> Moments:
    """Of rows from which `anchor` has been taken. It overwrites them."""
    weight = len(shifted) if weights is None else weights.sum()
    offset = (np.ones(len(shifted)) if weights is None else weights) @ shifted / weight
    shifted -= offset
    if weights is not None:
        shifted *= np.sqrt(weights)[:, None]
    return Moments(float(weight), anchor, offset, shifted.T @ shifted)


class BlockMoments:
    """Of the columns of `X` and then those of `targets`.

    Scattered rows are summed by fold. A range of rows is summed from aligned blocks whose lengths are a power
    of two times the shortest, so it costs the logarithm of its length, and rows added later change nothing.
    """

    def __init__(
        self, X: np.ndarray, targets: np.ndarray, weights: np.ndarray | None, folds: dict[int, np.ndarray]
    ) -> None:
        self._X, self._targets, self._weights, self._folds = X, targets, weights, folds
        self._folds_by_id = {id(each): each for each in folds.values()}
        self._columns = X.shape[1] + targets.shape[1]
        self._shortest = max(4 * MIN_BLOCK_ROWS, 4 * self._columns)
        kept = functools.lru_cache(max(16, MAX_KEPT_BYTES // (8 * self._columns * (self._columns + 2))))
        self._of_fold, self._of_block = kept(self._sum_fold), kept(self._sum_block)

    def of(self, rows: TrainingRows) -> Moments | None:
        ranges = rows.train.ranges
        if len(ranges) <= FEW_RANGES:
            return merged([part for start, stop in ranges.tolist() for part in self._of_range(start, stop)])
        positions, folds = rows.train.positions(), self._folds.get(rows.number)
        if folds is not None and (whole := self._whole_folds(folds, positions)):
            return merged([self._of_fold(id(folds), fold) for fold in whole])
        return self._sum_rows(positions)

    def _whole_folds(self, folds: np.ndarray, positions: np.ndarray) -> list[int]:
        """The folds that make up the rows; none if a row is repeated, or they are too small to save work."""
        copies = np.bincount(positions, minlength=len(folds))
        is_used = np.bincount(folds, copies) > 0
        pays = is_used.sum() * max(MIN_BLOCK_ROWS, self._columns) <= len(positions)
        return np.flatnonzero(is_used).tolist() if pays and (copies == is_used[folds]).all() else []

    def _of_range(self, start: int, stop: int) -> list[Moments | None]:
        first, last = -(-start // self._shortest), stop // self._shortest
        if first >= last:
            return [self._sum_rows(np.arange(start, stop))]
        ends = np.r_[start : first * self._shortest, last * self._shortest : stop]
        parts = [self._sum_rows(ends)]
        while first < last:
            length = 1 << (last - first).bit_length() - 1
            length = min(length, first & -first or length)
            parts.append(self._of_block(first, length))
            first += length
        return parts

    def _sum_block(self, first: int, length: int) -> Moments | None:
        """`first` and `length` count the shortest blocks."""
        if length == 1:
            return self._sum_rows(np.arange(first * self._shortest, (first + 1) * self._shortest))
        half = length // 2
        return merged([self._of_block(first, half), self._of_block(first + half, half)])

    def _sum_fold(self, folds_id: int, fold: int) -> Moments | None:
        return self._sum_rows(np.flatnonzero(self._folds_by_id[folds_id] == fold))

    def _sum_rows(self, positions: np.ndarray) -> Moments | None:
        weights = None
        if self._weights is not None:
            positions = positions[self._weights[positions] > 0]
            weights = self._weights[positions]
        if not len(positions):
            return None
        rows = np.hstack([self._X[positions], self._targets[positions]])
        anchor = rows[0].copy()
        rows -= anchor
        return _around(anchor, rows, weights)
