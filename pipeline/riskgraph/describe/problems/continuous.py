"""The built-in problems of real inputs: noisy functions, a logistic threshold, and mixtures of Gaussians."""

import math
from abc import abstractmethod
from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy import linalg, special

from riskgraph.describe.problems.base import DRAWS, CubeProblem, Risk
from riskgraph.describe.problems.checks import as_array, as_distribution, as_number
from riskgraph.describe.problems.laws import ClassLaw, DensityLaw, NormalLaw, wants_mean
from riskgraph.errors import check_count, refuse


class _NoisyFunction(CubeProblem):
    """A known function plus normal noise, whose standard deviation is `noise`."""

    task = "regression"

    def __init__(self, inputs: int, noise: float) -> None:
        self._inputs = inputs
        self._noise = as_number("noise", noise, least=0)

    @abstractmethod
    def _mean(self, X: np.ndarray) -> np.ndarray: ...

    def _law(self, X: Any) -> NormalLaw:
        mean = self._mean(self._checked(X))
        return NormalLaw(mean, np.full(len(mean), self._noise**2))

    def residual_error(self, loss: Any = None, *, draws: int = DRAWS, seed: int = 0) -> Risk:
        """The risk of the Bayes model, which no model can beat. Here it is exact."""
        resolved = self._loss(loss)
        if not wants_mean(resolved):
            return Risk(self._noise * math.sqrt(2 / math.pi))
        return Risk(self._noise if resolved.facts.rooted else self._noise**2)


class Linear(_NoisyFunction):
    """y = intercept + coefficients · x + noise, with independent standard normal inputs.

    Parameters
    ----------
    coefficients : list of float, default (1, 1, 1)
        One for each input.
    intercept : float, default 0
        The mean of the target.
    noise : float, default 1
        The standard deviation of the normal noise.

    Examples
    --------
    >>> problem = rg.problems.Linear([2, -1], noise=0.5)
    >>> problem.bayes_model().predict([[3, 1]])
    array([5.])
    >>> problem.residual_error()
    0.25
    """

    def __init__(
        self, coefficients: Sequence[float] = (1.0, 1.0, 1.0), *, intercept: float = 0.0, noise: float = 1.0
    ) -> None:
        self._coefficients = as_array("coefficients", coefficients, ("inputs",), "Try [1, -2, 0].")
        self._intercept = as_number("intercept", intercept)
        super().__init__(len(self._coefficients), noise)

    def _from_cube(self, points: np.ndarray) -> np.ndarray:
        return special.ndtri(points)

    def _mean(self, X: np.ndarray) -> np.ndarray:
        return self._intercept + X @ self._coefficients


class Polynomial(_NoisyFunction):
    """y = c₀ + c₁x + c₂x² + … + noise, with one input uniform on [−1, 1].

    Parameters
    ----------
    coefficients : list of float, default (0, -3, 0, 4)
        c₀, c₁, …: the constant comes first.
    noise : float, default 1
        The standard deviation of the normal noise.

    Examples
    --------
    >>> rg.problems.Polynomial([1, 0, 2]).bayes_model().predict([[0.5]])
    array([1.5])
    """

    def __init__(self, coefficients: Sequence[float] = (0.0, -3.0, 0.0, 4.0), *, noise: float = 1.0) -> None:
        self._coefficients = as_array("coefficients", coefficients, ("terms",), "For x², try [0, 0, 1].")
        super().__init__(1, noise)

    def _from_cube(self, points: np.ndarray) -> np.ndarray:
        return 2 * points - 1

    def _mean(self, X: np.ndarray) -> np.ndarray:
        return np.polynomial.polynomial.polyval(X[:, 0], self._coefficients)


class Friedman(_NoisyFunction):
    """y = 10 sin(πx₀x₁) + 20(x₂ − ½)² + 10x₃ + 5x₄ + noise, with inputs uniform on [0, 1].

    Parameters
    ----------
    inputs : int, default 10
        The number of inputs, at least 5. Those after the fifth are irrelevant.
    noise : float, default 1
        The standard deviation of the normal noise.

    Examples
    --------
    >>> problem = rg.problems.Friedman(noise=3)
    >>> problem.sample(100).X.shape
    (100, 10)
    >>> problem.residual_error("rmse")
    3
    """

    def __init__(self, *, inputs: int = 10, noise: float = 1.0) -> None:
        check_count("inputs", inputs, 5, "inputs=10")
        super().__init__(int(inputs), noise)

    def _from_cube(self, points: np.ndarray) -> np.ndarray:
        return points

    def _mean(self, X: np.ndarray) -> np.ndarray:
        return 10 * np.sin(np.pi * X[:, 0] * X[:, 1]) + 20 * (X[:, 2] - 0.5) ** 2 + 10 * X[:, 3] + 5 * X[:, 4]


class LogisticThreshold(CubeProblem):
    """One standard normal input, and classes 0 and 1 with P(1 | x) = 1 / (1 + exp(−slope · x)).

    Parameters
    ----------
    slope : float, default 1
        The steeper it is, the less the classes overlap.

    Examples
    --------
    >>> round(rg.problems.LogisticThreshold().residual_error(), 3)
    0.325
    """

    task = "classification"
    classes: np.ndarray
    _inputs = 1

    def __init__(self, *, slope: float = 1.0) -> None:
        self._slope = as_number("slope", slope)
        self.classes = np.arange(2)

    def _from_cube(self, points: np.ndarray) -> np.ndarray:
        return special.ndtri(points)

    def _law(self, X: Any) -> ClassLaw:
        return ClassLaw(special.expit(self._checked(X) * [-self._slope, self._slope]), self.classes)


class _Mixture(CubeProblem):
    """A mixture of Gaussians, whose component is the class or else is not seen."""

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
