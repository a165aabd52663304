"""Unfitted copies of a user's estimators, which are the same in every process."""

import copy
import random
import sys
from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.model_selection import KFold, StratifiedKFold

from riskgraph.describe.data.targets import CLASSES, KINDS
from riskgraph.describe.models.anatomy import is_a, is_frozen, package_of, parts
from riskgraph.describe.models.keying.fingerprint import NUMPY_GENERATOR, PYTHON_GENERATOR
from riskgraph.errors import is_whole


def unfitted_copy(value: Any, seed: int) -> Any:
    """As `clone` gives, but with seeded generators for global ones, which SciPy's distributions hold."""
    if value is None or isinstance(value, int | float | str):
        return value
    seeded = {id(NUMPY_GENERATOR): np.random.RandomState(seed), id(PYTHON_GENERATOR): random.Random(seed)}
    return _cloned(copy.deepcopy(value, memo=seeded))


def _cloned(value: Any) -> Any:
    """CatBoost copies the lists among its parameters, which `clone` takes for a faulty constructor."""
    if type(value) in (list, tuple):
        return type(value)(map(_cloned, value))
    if not _holds_catboost(value):
        return clone(value, safe=False)
    settings = value.get_params(deep=False)
    if "catboost" in package_of(value):
        # As tuples, they let the wrappers around it clone it too.
        columns = {name: each for name, each in settings.items() if name.endswith("_features")}
        return type(value)(**settings | {n: tuple(c) for n, c in columns.items() if isinstance(c, list)})
    return value.set_params(**{name: _cloned(each) for name, each in settings.items()})


def _holds_catboost(value: Any) -> bool:
    if "catboost" not in sys.modules or isinstance(value, type) or is_frozen(value):
        return False
    return hasattr(value, "get_params") and any("catboost" in package_of(p) for p in parts(value).values())


def expose_shuffles(estimator: Any, task: str) -> None:
    """Gives each TargetEncoder that has no seed to set the splitter it would use, which a fit can seed."""
    for part in parts(estimator).values():
        if not is_a(part, "sklearn.preprocessing", "TargetEncoder") or not is_whole(part.cv):
            continue
        if getattr(part, "random_state", "deprecated") == "deprecated" and getattr(part, "shuffle", True):
            has_classes = KINDS[task] is CLASSES and part.target_type != "continuous"
            part.cv = (StratifiedKFold if has_classes else KFold)(part.cv, shuffle=True)
