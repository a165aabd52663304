"""The RBF kernel by matrix products, such that libsvm takes the same steps as with its own.

libsvm stops at a tolerance of about 1e-3, so a fit matches to 1e-7 only if every step is the same. It keeps
kernel values in single precision, which hides the rounding of a matrix product except in the few entries
that lie next to a rounding boundary. Those are computed again, one at a time, as libsvm computes them.
"""

import math

import numpy as np
from scipy.linalg.blas import ddot

# Entries computed at a time: few enough to stay in the processor's cache.
BLOCK_ENTRIES = 2**17
# Beyond this relative error, too many entries would have to be computed again.
MAX_ERROR = 1e-11


class RBFKernel:
    def __init__(self, X: np.ndarray, gamma: float) -> None:
        self.X, self.gamma = X, gamma
        self.squares = np.array([ddot(row, row) for row in X])

    def error(self, rows: np.ndarray) -> float:
        """A generous estimate of the relative rounding error in the kernel values of `rows`."""
        exponent = self.gamma * (self.squares.max() + np.einsum("ij,ij->i", rows, rows).max())
        return float(np.finfo(np.float64).eps * (4 + (4 + math.sqrt(self.X.shape[1])) * exponent))

    def for_prediction(self, rows: np.ndarray) -> np.ndarray:
        """Shaped (row, training row)."""
        return self._block(rows, np.einsum("ij,ij->i", rows, rows), len(self.X))

    def for_training(self) -> np.ndarray | None:
        """Shaped (training row, training row); None if rounding is too coarse to match libsvm."""
        error = self.error(self.X)
        if not error < MAX_ERROR:
            return None
        kernel = np.empty((len(self.X), len(self.X)))
        step = max(1, BLOCK_ENTRIES // len(self.X))
        for start in range(0, len(self.X), step):
            stop = min(start + step, len(self.X))
            block = self._block(self.X[start:stop], self.squares[start:stop], stop)
            doubtful = (block * (1 - error)).astype(np.float32) != (block * (1 + error)).astype(np.float32)
            for position in np.flatnonzero(doubtful):
                row, column = divmod(int(position), stop)
                block[row, column] = self._entry(start + row, column)
            kernel[start:stop, :stop] = block
            kernel[:start, start:stop] = block[:, :start].T
        np.fill_diagonal(kernel, 1.0)  # libsvm keeps the diagonal in double precision
        return kernel

    def _block(self, rows: np.ndarray, squares: np.ndarray, n_columns: int) -> np.ndarray:
        exponents = (2 * self.gamma * rows) @ self.X[:n_columns].T
        exponents -= self.gamma * squares[:, None]
        exponents -= self.gamma * self.squares[:n_columns]
        return np.exp(exponents, out=exponents)

    def _entry(self, first: int, second: int) -> float:
        squared_distance = (
            self.squares[first] + self.squares[second] - 2 * ddot(self.X[first], self.X[second])
        )
        return math.exp(-self.gamma * squared_distance)
