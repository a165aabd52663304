"""Gives every source of chance in a fit the same seed, wherever the fit runs."""

# ruff: noqa: NPY002 (estimators draw from the global generator, so that is the one to seed)
import copy
import random
from typing import Any

import numpy as np

from riskgraph.models.anatomy import package_of, parameters

Chance = tuple[Any, Any]


class Template:
    """Makes fresh, seeded copies of an unfitted estimator."""

    def __init__(self, estimator: Any) -> None:
        self._estimator = estimator
        settings = parameters(estimator)
        unset = [name for name, value in settings.items() if value is None]
        self._seeds = [name for name in unset if name.rpartition("__")[2] == "random_state"]
        self._splitters = [name for name, value in settings.items() if _is_unseeded_splitter(value)]
        # These two take every core by default, whatever limit is set around them.
        self._threads = [
            name
            for name in unset
            if name.rpartition("__")[2] == "n_jobs"
            and package_of(settings.get(name.rpartition("__")[0], estimator)) & {"lightgbm", "xgboost"}
        ]

    def copy(self, seed: int) -> Any:
        estimator = copy.deepcopy(self._estimator)
        if self._seeds or self._threads:
            estimator.set_params(**dict.fromkeys(self._seeds, seed), **dict.fromkeys(self._threads, 1))
        for name in self._splitters:
            parameters(estimator)[name].random_state = seed
        return estimator


def _is_unseeded_splitter(value: Any) -> bool:
    is_splitter = hasattr(value, "get_n_splits") and getattr(value, "shuffle", True)
    return bool(is_splitter) and getattr(value, "random_state", 0) is None


def seed_chance(seed: int) -> Chance:
    np.random.seed(seed)
    random.seed(seed)
    return save_chance()


def save_chance() -> Chance:
    return np.random.get_state(), random.getstate()


def restore_chance(chance: Chance) -> None:
    np.random.set_state(chance[0])
    random.setstate(chance[1])
