"""Mixtures of Gaussians: with the component as the class, or as a density."""

from typing import Any

import numpy as np
from scipy import linalg, special

from riskgraph.describe.problems.base import CubeProblem
from riskgraph.describe.problems.checks import as_array, as_distribution
from riskgraph.describe.problems.laws import ClassLaw, DensityLaw
from riskgraph.errors import refuse


class _Mixture(CubeProblem):
    _extra_axes = 1  # chooses the component

    def __init__(self, means: Any, covariances: Any, shares: Any) -> None:
        self._means = as_array("means", means, ("components", "inputs"), "For one input, try [[-1], [1]].")
        count, self._inputs = self._means.shape
        if shares is None:
            shares = np.full(count, 1 / count)
        self._shares = as_distribution("shares", as_array("shares", shares, (count,), "Give one a mean."))
        if covariances is None:
            covariances = [np.eye(self._inputs)] * count
        shape = (count, self._inputs, self._inputs)
        matrices = as_array("covariances", covariances, shape, "Give a matrix for each mean.")
        self._roots = [_root(matrix) for matrix in matrices]

    def _from_cube(self, points: np.ndarray) -> np.ndarray:
        component = np.searchsorted(np.cumsum(self._shares)[:-1], points[:, 0], side="right")
        X = special.ndtri(points[:, 1:])
        for position, (mean, root) in enumerate(zip(self._means, self._roots, strict=True)):
            X[component == position] = mean + X[component == position] @ root.T
        return X

    def _log_joint(self, X: Any) -> np.ndarray:
        """Shaped (row, component)."""
        X = self._checked(X)
        columns = [
            -np.square(linalg.solve_triangular(root, (X - mean).T, lower=True)).sum(axis=0) / 2
            - np.log(np.diag(root) * np.sqrt(2 * np.pi)).sum()
            for mean, root in zip(self._means, self._roots, strict=True)
        ]
        with np.errstate(divide="ignore"):
            return np.column_stack(columns) + np.log(self._shares)


def _root(covariance: np.ndarray) -> np.ndarray:
    way_out = "Put variances on the diagonal, and keep correlations between -1 and 1."
    error = refuse("covariances", "symmetric and positive definite", covariance.tolist(), way_out)
    if np.abs(covariance - covariance.T).max() > 1e-9 * np.abs(covariance).max():
        raise error
    try:
        return np.linalg.cholesky(covariance)
    except np.linalg.LinAlgError:
        raise error from None


class GaussianClasses(_Mixture):
    """Classes 0, 1, …, each of whose inputs follow a Gaussian.

    Parameters
    ----------
    means : array, default ((-1, 0), (1, 0))
        Shaped (class, input).
    covariances : array, optional
        A covariance matrix for each class. By default each is the identity.
    shares : array, optional
        The probability of each class. By default they are equal.

    Examples
    --------
    >>> problem = rg.problems.GaussianClasses([[-1], [1]])
    >>> round(problem.residual_error(), 2)  # the chance that a standard normal exceeds 1
    0.16
    """

    task = "classification"
    classes: np.ndarray

    def __init__(
        self, means: Any = ((-1.0, 0.0), (1.0, 0.0)), *, covariances: Any = None, shares: Any = None
    ) -> None:
        super().__init__(means, covariances, shares)
        if len(self._means) < 2:
            raise refuse("means", "one for each of two classes or more", means, "Try [[-1], [1]].")
        self.classes = np.arange(len(self._means))

    def _law(self, X: Any) -> ClassLaw:
        return ClassLaw(special.softmax(self._log_joint(X), axis=1), self.classes)


class MixtureDensity(_Mixture):
    """A mixture of Gaussians with no target. Its residual error is its entropy, in nats.

    Parameters
    ----------
    means : array, default ((-2,), (2,))
        Shaped (component, input).
    covariances : array, optional
        A covariance matrix for each component. By default each is the identity.
    shares : array, optional
        The probability of each component. By default they are equal.

    Examples
    --------
    >>> round(rg.problems.MixtureDensity([[0]]).residual_error(), 2)  # a standard normal
    1.42
    """

    task = "density"

    def __init__(
        self, means: Any = ((-2.0,), (2.0,)), *, covariances: Any = None, shares: Any = None
    ) -> None:
        super().__init__(means, covariances, shares)

    def _law(self, X: Any) -> DensityLaw:
        return DensityLaw(special.logsumexp(self._log_joint(X), axis=1))
