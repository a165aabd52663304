"""The user's own problem."""

import pkgutil
from collections.abc import Callable
from typing import Any

import numpy as np

from riskgraph.describe.data.features import count_rows
from riskgraph.describe.data.targets import CLASSES, DENSITY, NUMBERS
from riskgraph.describe.problems.base import Problem
from riskgraph.describe.problems.checks import as_array, as_distribution, as_labels
from riskgraph.describe.problems.laws import ClassLaw, DensityLaw, Law, NormalLaw
from riskgraph.errors import check_choice, is_number, refuse
from riskgraph.estimators.inputs.frames import as_features

_RETURNED = "what conditional returns"


class Custom(Problem):
    """Your own problem, made from two functions.

    Each may also be given by its importable name, such as "package.module.function".

    Parameters
    ----------
    sampler : callable or str
        `sampler(n, random)` draws n independent inputs, shaped (row, input). It must draw from the NumPy
        generator `random`, and from nothing else.
    conditional : callable or str
        `conditional(X)` returns the truth at those inputs. For classification that is probabilities shaped
        (row, class). For regression it is the pair (mean, variance) of a normal target, where the variance
        may be one number. For a density it is the log density of the sampler's distribution.
    task : {"classification", "regression", "density"}
        Says how to read what `conditional` returns.
    classes : list, optional
        For classification, the labels in sorted order. By default 0 and 1.

    Examples
    --------
    >>> line = rg.problems.Custom(
    ...     lambda n, random: random.random((n, 1)), lambda X: (2 * X[:, 0], 0.25), task="regression"
    ... )
    >>> line.residual_error()
    0.25
    """

    def __init__(self, sampler: Any, conditional: Any, *, task: str, classes: Any = None) -> None:
        check_choice("task", task, (CLASSES.name, NUMBERS.name, DENSITY.name))
        self.task = task
        self._sampler = _function("sampler", sampler)
        self._conditional = _function("conditional", conditional)
        if task == CLASSES.name:
            self.classes = as_labels("classes", [0, 1] if classes is None else classes)
        elif classes is not None:
            raise refuse("classes", f"absent for {task}", classes, "Leave it out, or change the task.")
        # A sampler with a seed of its own would give identical samples, and errors of zero.
        first, again, other = (self._draw(256, np.random.default_rng(seed)) for seed in (0, 0, 1))
        if not _are_equal(first, again) or _are_equal(first, other):
            rule = "a function that draws from its argument `random`, and from nothing else"
            raise refuse("sampler", rule, sampler, "Try lambda n, random: random.normal(size=(n, 2)).")
        self._law(first)

    def _draw(self, n: int, random: np.random.Generator) -> Any:
        X = self._sampler(n, random)
        if np.ndim(X) != 2 or count_rows(X) != n or not hasattr(X, "__array__"):
            rule = f"an array or a frame shaped ({n}, inputs)"
            raise refuse("what sampler returns", rule, np.shape(X), "For one input, draw size=(n, 1).")
        return X

    def _law(self, X: Any) -> Law:
        X = as_features(X)
        rows, answer = count_rows(X), self._conditional(X.copy())
        if self.classes is not None:
            way_out = "Return a column for each class, and name them with classes=."
            probabilities = as_array(_RETURNED, answer, (rows, len(self.classes)), way_out)
            return ClassLaw(as_distribution(_RETURNED, probabilities, axis=1), self.classes)
        if self.task == DENSITY.name:
            return DensityLaw(as_array(_RETURNED, answer, (rows,), "Return one log density a row."))
        if not isinstance(answer, tuple) or len(answer) != 2:
            raise refuse(_RETURNED, "a pair (mean, variance)", answer, "Try `return X[:, 0], 1.0`.")
        mean = as_array("conditional's mean", answer[0], (rows,), "Return one mean a row.")
        given = np.full(rows, answer[1]) if is_number(answer[1]) else answer[1]
        variance = as_array("conditional's variance", given, (rows,), "Return one number, or one a row.")
        if (variance < 0).any():
            raise refuse("conditional's variance", "at least 0", variance.min().item(), "Put the mean first.")
        return NormalLaw(mean, variance)


def _are_equal(first: Any, second: Any) -> bool:
    a, b = np.asarray(first), np.asarray(second)
    return a.shape == b.shape and bool(((a == b) | ((a != a) & (b != b))).all())  # NaN equals NaN


def _function(argument: str, given: Any) -> Callable[..., Any]:
    rule, way_out = "a function or its importable name", "Write a name as package.module.function."
    try:
        function = pkgutil.resolve_name(given) if isinstance(given, str) else given
    except (ImportError, AttributeError, ValueError) as error:
        raise refuse(argument, rule, given, f"{way_out} Importing it gave: {error}.") from error
    if not callable(function):
        raise refuse(argument, rule, given, way_out)
    return function
