"""Many nearest neighbours by brute force. scikit-learn keeps them in a heap, which is slow for so many."""

import math

import numpy as np

# Beyond these, a block of distances leaves the processor's cache, or the copy of the table is a burden.
_MOST_ROWS, _MOST_CELLS = 20_000, 2**22
_BLOCK_ROWS = 32
# No square of an allowed number comes near the stand-in for a distance that is never chosen.
_LARGEST_NUMBER, _FAR = 1e140, 1e305


class EuclideanSearch:
    """Like scikit-learn, it expands a squared distance into three products, and orders ties as it likes."""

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
