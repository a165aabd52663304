"""Seeds every source of chance in a fit, alike wherever the fit runs."""

# ruff: noqa: NPY002 (estimators draw from the global generator, so that is the one to seed)
import copy
import random
from collections import Counter
from typing import Any

import numpy as np
from sklearn.pipeline import Pipeline

from riskgraph.models.anatomy import package_of, parameters

RngState = tuple[Any, Any]


class Template:
    """Makes fresh, seeded copies of an unfitted estimator."""

    def __init__(self, estimator: Any) -> None:
        self._estimator = estimator = _without_repeats(estimator)
        settings = parameters(estimator)
        unset = [name for name, value in settings.items() if value is None]
        # An ensemble's members must differ. A pipeline's step must be seeded as it would be alone.
        self._seeds: dict[str, int] = {}
        earlier: Counter[str] = Counter()
        for name in (name for name in unset if name.rpartition("__")[2] == "random_state"):
            step = _step_of(name, {"": estimator, **settings})
            self._seeds[name] = earlier[step]
            earlier[step] += 1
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
            seeds = {name: (seed + offset) % 2**31 for name, offset in self._seeds.items()}
            estimator.set_params(**seeds, **dict.fromkeys(self._threads, 1))
        for name in self._splitters:
            parameters(estimator)[name].random_state = seed
        return estimator


def _without_repeats(estimator: Any) -> Any:
    """One object that stands for several members of an ensemble gets a copy in each place."""
    members = {name: each for name, each in parameters(estimator).items() if hasattr(each, "fit")}
    members = {name: each for name, each in members.items() if not isinstance(each, type)}
    if len(set(map(id, members.values()))) == len(members):
        return estimator
    estimator = copy.deepcopy(estimator)
    for name in sorted(members, key=lambda name: name.count("__")):
        estimator.set_params(**{name: copy.deepcopy(members[name])})
    return estimator


def _step_of(name: str, parts: dict[str, Any]) -> str:
    """The beginning of a parameter's name that leads through pipelines alone."""
    step = ""
    for piece in name.split("__"):
        if not isinstance(parts.get(step), Pipeline):
            break
        step = f"{step}__{piece}" if step else piece
    return step


def _is_unseeded_splitter(value: Any) -> bool:
    is_splitter = hasattr(value, "get_n_splits") and getattr(value, "shuffle", True)
    return bool(is_splitter) and getattr(value, "random_state", 0) is None


def seed_rng(seed: int) -> RngState:
    np.random.seed(seed)
    random.seed(seed)
    return get_rng_state()


def get_rng_state() -> RngState:
    return np.random.get_state(), random.getstate()


def set_rng_state(rng_state: RngState) -> None:
    np.random.set_state(rng_state[0])
    random.setstate(rng_state[1])
