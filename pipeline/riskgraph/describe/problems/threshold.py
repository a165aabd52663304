"""The simplest problem that no model gets wholly right."""

from typing import Any

import numpy as np
from scipy import special

from riskgraph.describe.problems.base import CubeProblem
from riskgraph.describe.problems.checks import as_number
from riskgraph.describe.problems.laws import ClassLaw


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
