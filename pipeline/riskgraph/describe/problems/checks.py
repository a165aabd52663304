"""Checks of the numbers that describe a problem."""

import math
from typing import Any

import numpy as np

from riskgraph.errors import is_number, refuse


def as_number(argument: str, given: Any, least: float = -math.inf) -> float:
    if not is_number(given) or not math.isfinite(given) or given < least:
        rule = "a finite number" + (f" of at least {least:g}" if least > -math.inf else "")
        raise refuse(argument, rule, given, f"Try {argument}=1.")
    return float(given)


def as_array(argument: str, given: Any, shape: tuple[int | str, ...] | None, way_out: str) -> np.ndarray:
    """A copy of `given` as finite numbers. An axis of `shape` that has a name may have any length but 0."""
    try:
        array = np.array(given, dtype=float)
    except (TypeError, ValueError):
        raise refuse(argument, "an array of numbers", given, way_out) from None
    if shape is not None and not _has_shape(array, shape):
        raise refuse(f"the shape of {argument}", f"({', '.join(map(str, shape))})", array.shape, way_out)
    if not np.isfinite(array).all():
        raise refuse(argument, "finite", array[~np.isfinite(array)][0].item(), way_out)
    return array


def _has_shape(array: np.ndarray, shape: tuple[int | str, ...]) -> bool:
    return array.ndim == len(shape) and all(
        length > 0 if isinstance(wanted, str) else length == wanted
        for length, wanted in zip(array.shape, shape, strict=True)
    )


def as_distribution(argument: str, array: np.ndarray, axis: int | None = None) -> np.ndarray:
    """`array` with its rounding removed, if it holds probabilities that sum to 1 along `axis`."""
    if (array < 0).any():
        raise refuse(argument, "probabilities, none negative", array.min().item(), "Mend that entry.")
    totals = array.sum(axis=axis, keepdims=True)
    wrong = np.abs(totals - 1) > 1e-6
    if wrong.any():
        rule = "1" if axis is None else "1 in each row"
        raise refuse(f"the sum of {argument}", rule, totals[wrong][0].item(), "Divide by the sum.")
    return array / totals


def as_labels(argument: str, given: Any) -> np.ndarray:
    """Labels must come sorted, so that the user's order and that of a cost matrix cannot differ."""
    labels = list(given) if isinstance(given, list | tuple | range | np.ndarray) else []
    is_text = all(isinstance(label, str) for label in labels)
    is_numeric = all(isinstance(x, bool | np.bool_) or (is_number(x) and math.isfinite(x)) for x in labels)
    if len(labels) < 2 or not (is_text or is_numeric):
        raise refuse(argument, "a list of two or more values, all numbers or all text", given, "Try [0, 1].")
    if labels != sorted(set(labels)):
        way_out = "Sort them, and their probabilities with them."
        raise refuse(argument, "distinct and in sorted order", given, way_out)
    return np.array(labels, dtype=object if is_text else None)
