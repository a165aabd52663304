"""What the built-in paths have in common: checks of what they may take on, and labels from scores."""

import math
import sys
from typing import Any

import numpy as np
from scipy.special import expit, softmax


def is_exactly(estimator: Any, package: str, *names: str) -> bool:
    """Whether the estimator's class is one that `package` exports under `names`.

    Imports nothing: if the package is not loaded, the estimator cannot be from it.
    """
    module = sys.modules.get(package)
    return any(type(estimator) is getattr(module, name, None) for name in names)


def is_count(value: Any) -> bool:
    return isinstance(value, int | np.integer) and not isinstance(value, bool) and bool(value >= 1)


def is_finite_number(value: Any) -> bool:
    is_number = isinstance(value, int | float | np.integer | np.floating) and not isinstance(value, bool)
    return is_number and math.isfinite(value)


def is_one_of(setting: Any, *options: str | None) -> bool:
    """Like `in`, but safe for a setting of any type, an array included."""
    return isinstance(setting, str | None) and setting in options


def logistic_probabilities(scores: np.ndarray) -> np.ndarray:
    """From log odds, shaped (row, class)."""
    if scores.ndim == 2:
        return softmax(scores, axis=1)
    second_class = expit(scores)
    return np.column_stack([1 - second_class, second_class])


def winning_labels(classes: np.ndarray, scores: np.ndarray) -> np.ndarray:
    """Ties go to the first class."""
    return classes[(scores > 0).astype(np.intp) if scores.ndim == 1 else scores.argmax(axis=1)]


def winning_margins(scores: np.ndarray) -> np.ndarray:
    """How far each row is from getting another label."""
    if scores.ndim == 1:
        return np.abs(scores)
    if scores.shape[1] == 1:
        return np.full(len(scores), np.inf)
    if scores.shape[1] == 2:
        return np.abs(scores[:, 1] - scores[:, 0])
    ranked = np.sort(scores, axis=1)
    return ranked[:, -1] - ranked[:, -2]


def pair_votes(values: np.ndarray, classes: int) -> np.ndarray:
    """Each class's wins, from the decisions between pairs of classes."""
    firsts, seconds = (np.eye(classes)[each] for each in np.triu_indices(classes, 1))
    return (values >= 0) @ firsts + (values < 0) @ seconds


def class_scores(values: np.ndarray, classes: int) -> np.ndarray:
    """As scikit-learn scores each class: its votes, with its margins to break their ties."""
    firsts, seconds = (np.eye(classes)[each] for each in np.triu_indices(classes, 1))
    margins = values @ (firsts - seconds)
    return pair_votes(values, classes) + margins / (3 * (np.abs(margins) + 1))
