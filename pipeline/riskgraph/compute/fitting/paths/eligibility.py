"""Checks of what a path may take on, shared by the built-in paths."""

import math
import sys
from typing import Any

import numpy as np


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
