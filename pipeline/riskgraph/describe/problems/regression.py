"""A known function plus normal noise, whose standard deviation is `noise`."""

import math
from abc import abstractmethod
from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy import special

from riskgraph.describe.problems.base import DRAWS, CubeProblem, Risk
from riskgraph.describe.problems.checks import as_array, as_number
from riskgraph.describe.problems.laws import NormalLaw, wants_mean
from riskgraph.errors import check_count


class _NoisyFunction(CubeProblem):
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
