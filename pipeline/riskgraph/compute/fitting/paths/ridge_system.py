"""The linear algebra of ridge regression, decomposed once for every penalty.

Each penalty is computed by calls of its own, never as a column of a larger product, so that its rounding
does not depend on which other penalties are asked for.
"""

from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from scipy.linalg import lapack

# Rounding errors of 1e-16 may grow this much, which leaves room below the promised 1e-7.
MAX_ERROR_GROWTH = 1e7


class Inverse(NamedTuple):
    """The inverse of the penalised Gram matrix, as `basis @ diag(gains) @ basis.T`."""

    basis: np.ndarray
    gains: np.ndarray
    condition: float


class Solution(NamedTuple):
    coefficients: np.ndarray  # (feature, target)
    inverse: Inverse


class NormalEquations:
    """(gram + penalty × identity) @ unknowns = right_side, for any penalty."""

    def __init__(self, gram: np.ndarray, right_side: np.ndarray, may_rescale: bool = True) -> None:
        self.gram, self.right_side, self.may_rescale = gram, right_side, may_rescale
        self.eigenvalues, self.eigenvectors = np.linalg.eigh(gram)
        self._rotated = self.eigenvectors.T @ right_side

    def solve(self, penalty: float) -> tuple[np.ndarray, Inverse] | None:
        """None where the problem is too ill-conditioned for two solvers to agree."""
        inverse = self._invert(penalty)
        if inverse is None:
            return None
        rotated = self._rotated if inverse.basis is self.eigenvectors else inverse.basis.T @ self.right_side
        return inverse.basis @ (inverse.gains[:, None] * rotated), inverse

    def _invert(self, penalty: float) -> Inverse | None:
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


def survives_cancellation(
    feature_means: np.ndarray, coefficients: np.ndarray, largest_prediction: Any
) -> np.ndarray:
    """Whether predictions are more than a small difference of huge terms. Fits may be stacked in front."""
    offsets = (np.abs(feature_means) @ np.abs(coefficients)).max(axis=-1)
    return (offsets / MAX_ERROR_GROWTH <= largest_prediction) & (largest_prediction < np.inf)


class RidgeSystem:
    """`X` is (row, feature), `targets` is (row, target), and `weights` are positive."""

    def __init__(self, X: np.ndarray, targets: np.ndarray, weights: np.ndarray | None, centre: bool) -> None:
        self.centre = centre
        self.targets = targets
        self.weights = np.ones(len(X)) if weights is None else weights
        self.root_weights = np.sqrt(self.weights)[:, None]
        self.total_weight = self.weights.sum()
        self.feature_means = self._means(X)
        self.target_means = self._means(targets)
        self.design = X - self.feature_means
        if weights is not None:
            self.design *= self.root_weights
        self.response = (targets - self.target_means) * self.root_weights
        # With more features than rows, the dual problem is the smaller one.
        self.is_dual = X.shape[1] > X.shape[0]
        if self.is_dual:
            self.equations = NormalEquations(self.design @ self.design.T, self.response, may_rescale=False)
        else:
            self.equations = NormalEquations(self.design.T @ self.design, self.design.T @ self.response)

    def solve(self, penalty: float | None) -> Solution | None:
        if penalty is None or (found := self.equations.solve(penalty)) is None:
            return None
        unknowns, inverse = found
        return Solution(self.design.T @ unknowns if self.is_dual else unknowns, inverse)

    def leave_one_out(self, solution: Solution) -> np.ndarray:
        """Each row's first target as predicted without that row, or NaN where that would be inexact."""
        basis, gains, condition = solution.inverse
        loadings = self._eigen_loadings if basis is self.equations.eigenvectors else self._loadings(basis)
        diagonal = loadings @ gains
        with np.errstate(divide="ignore", invalid="ignore"):
            if self.is_dual:
                # Leverages are near 1 here, so 1 − leverage is never formed by subtraction.
                duals = self._without_intercept(basis @ (gains[:, None] * (basis.T @ self.response)))
                residuals, divisor = duals[:, 0], diagonal
                growth = diagonal.max() / diagonal * np.sqrt(self.weights.max() / self.weights)
            else:
                residuals = (self.response - self.design @ solution.coefficients)[:, 0]
                divisor = 1 - diagonal - (self.weights / self.total_weight if self.centre else 0)
                growth = 1 / np.abs(divisor)
            predictions = self.targets[:, 0] - residuals / divisor / self.root_weights[:, 0]
        growth = (condition + self._offset(solution.inverse)) * growth
        largest = np.abs(predictions[growth < MAX_ERROR_GROWTH]).max(initial=0)
        if not (largest > 0 and survives_cancellation(self.feature_means, solution.coefficients, largest)):
            return np.full(len(predictions), np.nan)
        # A prediction is its target less a residual, so errors are relative to the larger of the two.
        growth *= np.maximum(1, np.abs(self.targets[:, 0]) / largest)
        return np.where(growth < MAX_ERROR_GROWTH, predictions, np.nan)

    def _offset(self, inverse: Inverse) -> float:
        """How many spreads the means are from zero. The rounding of centring reaches every leverage."""
        by_feature = inverse.gains.max() if self.is_dual else np.square(inverse.basis) @ inverse.gains
        return float(np.sqrt(self.total_weight * (np.square(self.feature_means) * by_feature).sum()))

    def _means(self, columns: np.ndarray) -> np.ndarray:
        return self.weights @ columns / self.total_weight if self.centre else np.zeros(columns.shape[1])

    @cached_property
    def _eigen_loadings(self) -> np.ndarray:
        return self._loadings(self.equations.eigenvectors)

    def _loadings(self, basis: np.ndarray) -> np.ndarray:
        return np.square(self._without_intercept(basis) if self.is_dual else self.design @ basis)

    def _without_intercept(self, columns: np.ndarray) -> np.ndarray:
        if not self.centre:
            return columns
        return columns - self.root_weights * (self.root_weights.T @ columns / self.total_weight)
