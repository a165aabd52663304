"""Unfitted copies of a user's estimator, with a setting's parameters."""

import copy
import random
import sys
from typing import Any

import numpy as np
from sklearn.base import clone

from riskgraph.credentials import hiding_in_errors
from riskgraph.describe.models.anatomy import (
    is_frozen,
    parts,
)
from riskgraph.describe.models.boosters import (
    boosters_in,
    check_booster,
    set_searched,
    settle_keywords,
)
from riskgraph.describe.models.keying.fingerprint import NUMPY_GENERATOR, PYTHON_GENERATOR
from riskgraph.describe.models.search import Params
from riskgraph.errors import InputError, nearest, refuse
from riskgraph.estimators.layers import innermost, layers, package_of, parameters


def unfitted_model(argument: str, estimator: Any, seed: int) -> Any:
    try:
        return unfitted_copy(estimator, seed)
    except (RuntimeError, TypeError, AttributeError) as error:
        raise InputError(
            f"{argument} must be an estimator that can be cloned; cloning raised {error!r}. "
            "Have its __init__ store each argument unchanged, under the same name, and open files, "
            "locks and connections inside fit."
        ) from error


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


class Builder:
    """Sets parameters on copies of one estimator. A bare name may be that of the estimator inside it."""

    def __init__(self, model: str, estimator: Any, seed: int, as_in_sklearn: bool) -> None:
        self._model, self._seed, self._as_in_sklearn = model, seed, as_in_sklearn
        self._base = unfitted_model(f"models[{model!r}]", estimator, seed)
        self._known = parameters(self._base)
        self._prefixes = [prefix for prefix, _ in layers(self._base)]

    def build(self, params: Params) -> Any:
        estimator = copy.deepcopy(self._base)
        values = {self.path(name): unfitted_copy(value, self._seed) for name, value in params.items()}
        # A grid may put a booster in a pipeline, and set its parameters too.
        self._set(estimator, {name: each for name, each in values.items() if boosters_in(each)}, params)
        values = {name: each for name, each in values.items() if not boosters_in(each)}
        for prefix, booster in {} if self._as_in_sklearn else boosters_in(estimator).items():
            own = [name for name in values if name == prefix + name.rpartition("__")[2]]
            settle_keywords(booster)
            set_searched(self._model, booster, {name.removeprefix(prefix): values.pop(name) for name in own})
        self._set(estimator, values, params)
        for booster in boosters_in(estimator).values():
            check_booster(self._model, booster)
        return estimator

    def _set(self, estimator: Any, values: Params, params: Params) -> None:
        try:
            if values:
                estimator.set_params(**values)
        except (ValueError, AttributeError, TypeError) as error:
            valid = {*self._known, *parameters(innermost(self._base))}
            unknown = [name for name in params if self.path(name) not in self._known]
            if not unknown or not valid:
                with hiding_in_errors([params, self._base]):
                    raise InputError(
                        f"models[{self._model!r}] could not be given {params}: {error}"
                    ) from error
            rule = "a parameter of its estimator"
            way_out = nearest(unknown[0], sorted(valid))
            raise refuse(f"each name in the grid of {self._model!r}", rule, unknown[0], way_out) from None

    def path(self, name: str) -> str:
        for prefix in self._prefixes:
            if prefix + name in self._known:
                return prefix + name
        # LightGBM and XGBoost take names that they do not list, and a grid may swap a pipeline's step.
        is_of_step = "__" in name and name.partition("__")[0] in self._known
        return name if is_of_step else self._prefixes[-1] + name
