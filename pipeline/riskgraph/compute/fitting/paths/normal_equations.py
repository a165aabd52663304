"""Solves penalised normal equations for any penalty from one decomposition, where that is exact."""

from typing import NamedTuple

import numpy as np
from scipy.linalg import lapack

# The targets are ±1, so a label won by less than this might be won by rounding.
SAFE_MARGIN = 1e-8
# Rounding errors of 1e-16 may grow this much, which leaves room below the promised 1e-7.
MAX_ERROR_GROWTH = 1e7


class Inverse(NamedTuple):
    """The inverse of the penalised Gram matrix, as `basis @ diag(gains) @ basis.T`."""

    basis: np.ndarray
    gains: np.ndarray
    condition: float


class NormalEquations:
    """Solves (gram + penalty × identity) @ unknowns = right_side, for any penalty."""

    def __init__(self, gram: np.ndarray, right_side: np.ndarray, may_rescale: bool = True) -> None:
        self.gram, self.right_side, self.may_rescale = gram, right_side, may_rescale
        self.eigenvalues, self.eigenvectors = np.linalg.eigh(gram)
        self._rotated = self.eigenvectors.T @ right_side

    def solve(self, penalty: float) -> tuple[np.ndarray, Inverse] | None:
        inverse = self.invert(penalty)
        if inverse is None:
            return None
        return inverse.basis @ (inverse.gains[:, None] * self.rotated(inverse.basis)), inverse

    def rotated(self, basis: np.ndarray) -> np.ndarray:
        """The right side in the basis of an inverse."""
        return self._rotated if basis is self.eigenvectors else basis.T @ self.right_side

    def invert(self, penalty: float) -> Inverse | None:
        """None where the problem is too ill-conditioned for two solvers to agree."""
        spectrum = self.eigenvalues + penalty
        if spectrum[-1] < MAX_ERROR_GROWTH * spectrum[0]:
            return Inverse(self.eigenvectors, 1 / spectrum, spectrum[-1] / spectrum[0])
        # Columns in very different units spoil the eigenvalues, but not a Cholesky factor.
        penalised = self.gram + penalty * np.eye(len(self.gram))
        scales = np.sqrt(penalised.diagonal())
        if not self.may_rescale or not scales.all():
            return None
        balanced = penalised / np.outer(scales, scales)
        factor, failed = lapack.dpotrf(balanced)
        if failed:
            return None
        reciprocal_condition, _ = lapack.dpocon(factor, np.linalg.norm(balanced, 1))
        if not reciprocal_condition * MAX_ERROR_GROWTH > 1:
            return None
        inverse_factor, _ = lapack.dtrtri(factor)
        return Inverse(inverse_factor / scales[:, None], np.ones(len(scales)), 1 / reciprocal_condition)
