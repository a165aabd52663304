"""The parameters of LightGBM, XGBoost and CatBoost, which take any name and have several for one thing."""

import ctypes
import ctypes.util
import inspect
import json
import re
import sys
from collections.abc import Mapping
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from riskgraph.describe.models.anatomy import parts
from riskgraph.describe.models.search import Params
from riskgraph.errors import nearest, refuse
from riskgraph.estimators.layers import package_of

LIBRARIES = ("lightgbm", "xgboost", "catboost")
# These two publish no list of their aliases. The tests hold these against the libraries.
_ALIASES = {
    "xgboost": (
        *(("learning_rate", "eta"), ("reg_lambda", "lambda"), ("reg_alpha", "alpha")),
        *(("gamma", "min_split_loss"), ("random_state", "seed"), ("n_jobs", "nthread")),
    ),
    "catboost": (
        *(("learning_rate", "eta"), ("border_count", "max_bin"), ("depth", "max_depth")),
        *(("rsm", "colsample_bylevel"), ("random_seed", "random_state"), ("l2_leaf_reg", "reg_lambda")),
        *(
            ("od_wait", "early_stopping_rounds"),
            ("custom_metric", "custom_loss"),
            ("max_leaves", "num_leaves"),
        ),
        *(("min_data_in_leaf", "min_child_samples"), ("loss_function", "objective")),
        ("iterations", "n_estimators", "num_boost_round", "num_trees"),
    ),
}
# Much working code still has these. They never bore on a prediction.
_RETIRED = frozenset({"silent", "verbose", "use_label_encoder", "predictor", "gpu_id"})
# XGBoost lists only the parameters of the parts that are in use.
_XGBOOST_PARTS: tuple[Params, ...] = (
    *({"booster": each} for each in ("dart", "gblinear")),
    {"booster": "gblinear", "updater": "coord_descent"},
    *({"tree_method": each} for each in ("exact", "approx", "hist")),
    *({"objective": each} for each in ("reg:tweedie", "reg:pseudohubererror", "survival:aft", "rank:ndcg")),
    {"objective": "reg:quantileerror", "quantile_alpha": 0.5},
)


def library_of(estimator: Any) -> str | None:
    packages = package_of(estimator)
    return next((name for name in LIBRARIES if name in packages), None)


def boosters_in(estimator: Any) -> dict[str, Any]:
    """By the prefix of their parameters."""
    if (
        not hasattr(estimator, "fit")
        or isinstance(estimator, type)
        or not any(map(sys.modules.get, LIBRARIES))
    ):
        return {}
    return {name and f"{name}__": each for name, each in parts(estimator).items() if library_of(each)}


def aliases(library: str | None, name: str) -> tuple[str, ...]:
    """All the names of that parameter, from its main one."""
    return _aliases_by_name(library).get(name, (name,))


def value_of(booster: Any, name: str, default: Any = None) -> Any:
    """Under whichever name it was given."""
    settings = booster.get_params(deep=False)
    given = (settings.get(each) for each in aliases(library_of(booster), name))
    return next((each for each in given if each is not None), default)


def set_by_any_name(booster: Any, values: Params) -> None:
    """Each value goes to all the names under which the booster holds that parameter, so none overrides it."""
    library, held = library_of(booster), booster.get_params(deep=False)
    for name, value in values.items():
        booster.set_params(**dict.fromkeys([n for n in aliases(library, name) if n in held] or [name], value))


def set_searched(model: str, booster: Any, values: Params) -> None:
    library = library_of(booster)
    for name in values:
        if len(both := [each for each in aliases(library, name) if each in values]) > 1:
            rule, way_out = "of different parameters", f"These are one to {library}; keep {both[0]!r}."
            raise refuse(f"the names in the grid of {model!r}", rule, both, way_out)
    set_by_any_name(booster, values)


def settle_keywords(booster: Any) -> None:
    """Each extra keyword that it was made with takes the place of an alias that is left at its default."""
    settings, defaults = booster.get_params(deep=False), _arguments(booster.__class__)
    extra = {name: value for name, value in settings.items() if name not in defaults}
    for name, value in extra.items():
        others = [each for each in aliases(library_of(booster), name) if each in settings and each != name]
        if others and all(each in defaults and _is_same(settings[each], defaults[each]) for each in others):
            set_by_any_name(booster, {name: value})


def check_booster(model: str, booster: Any) -> None:
    library, own = library_of(booster), _arguments(booster.__class__)
    for name in booster.get_params(deep=False):
        if name not in own and name not in _RETIRED and name not in _native_names(library):
            way_out = nearest(name, [*own, *sorted(_native_names(library))])
            raise refuse(f"each parameter of {model!r}", f"one of {type(booster).__name__}'s", name, way_out)
    objective = given.lower() if isinstance(given := value_of(booster, "objective"), str) else ""
    is_ranker = any(base.__name__.endswith("Ranker") for base in type(booster).__mro__)
    if is_ranker or any(word in objective for word in ("rank", "xendcg", "xe_ndcg", "pairlogit", "query")):
        rule = "a classifier or a regressor, since a ranker's scores are no predictions of the target"
        way_out = (
            "riskgraph has no ranking task. Use the library's regressor, with an objective that is no rank."
        )
        raise refuse(f"models[{model!r}]", rule, objective or type(booster).__name__, way_out)


def _is_same(value: Any, default: Any) -> bool:
    return value is default or (isinstance(value, int | float | str) and value == default)


@cache
def _arguments(kind: Any) -> dict[str, Any]:
    """Those that its constructors name, with their defaults."""
    found: dict[str, Any] = {}
    for base in reversed(kind.__mro__):
        if inspect.isfunction(constructor := vars(base).get("__init__")):
            _, *named = inspect.signature(constructor).parameters.values()
            found |= {each.name: each.default for each in named if each.kind != each.VAR_KEYWORD}
    return found


@cache
def _aliases_by_name(library: str | None) -> dict[str, tuple[str, ...]]:
    groups = _lightgbm_names() if library == "lightgbm" else _ALIASES.get(library or "", ())
    return {name: group for group in groups for name in group}


def _lightgbm_names() -> list[tuple[str, ...]]:
    """Its Python package keeps the list private, and its C API does not."""
    folder = Path(sys.modules["lightgbm"].__path__[0])
    file = next(folder.rglob("lib_lightgbm.*"), None) or ctypes.util.find_library("_lightgbm")
    text, length = ctypes.create_string_buffer(2**20), ctypes.c_int64()
    ctypes.CDLL(str(file)).LGBM_DumpParamAliases(ctypes.c_int64(len(text)), ctypes.byref(length), text)
    return [(name, *others) for name, others in json.loads(text.value).items()]


@cache
def _native_names(library: str | None) -> set[str]:
    names = set(_aliases_by_name(library))
    if library == "xgboost":
        import xgboost

        rows = xgboost.DMatrix(np.eye(2), [0, 1], nthread=1)
        for part in _XGBOOST_PARTS:
            with xgboost.config_context(verbosity=0):
                settings = xgboost.Booster(part, [rows]).save_config()
            names.update(re.findall(r'"(\w+)":"', settings))
    return names


# What is measured in the rows' weights, with its default.
_IN_WEIGHTS: dict[str | None, dict[str, float]] = {
    "lightgbm": {
        "lambda_l1": 0,
        "lambda_l2": 0,
        "min_gain_to_split": 0,
        "min_sum_hessian_in_leaf": 1e-3,
        "cat_l2": 10,
    },
    "xgboost": {"reg_alpha": 0, "reg_lambda": 1, "gamma": 0, "min_child_weight": 1},
    "gblinear": {"reg_alpha": 0, "reg_lambda": 0},
}


def turn_to_first_class(booster: Any) -> bool:
    """Turns its settings for the positive class, which to a booster sorts last, and says if it had any.

    A weight of w on the first class is one of 1 / w on the last, with all weights scaled by 1 / w.
    """
    library, weight = library_of(booster), value_of(booster, "scale_pos_weight", 1)
    changes: dict[str, Any] = {}
    if library == "lightgbm":
        names = "pos_bagging_fraction", "neg_bagging_fraction"
        if (shares := [value_of(booster, name, 1) for name in names])[0] != shares[1]:
            changes |= dict(zip(names, shares[::-1], strict=True))
    if weight != 1 and weight > 0:
        changes["scale_pos_weight"] = 1 / weight
        in_weights = _IN_WEIGHTS.get(value_of(booster, "booster"), _IN_WEIGHTS.get(library, {}))
        changes |= {name: value_of(booster, name, usual) / weight for name, usual in in_weights.items()}
    if (constraints := value_of(booster, "monotone_constraints")) is not None:
        changes["monotone_constraints"] = _reversed(constraints)
    if isinstance(share := value_of(booster, "base_score"), float) and share != 0.5:
        changes["base_score"] = 1 - share
    set_by_any_name(booster, changes)
    return bool(changes)


def _reversed(constraints: Any) -> Any:
    """Each direction, in a list, by column, or in a text such as "(1,0)" or "0:1,3:-1"."""
    if isinstance(constraints, str):
        return re.sub(r"(?<![\w-])-?1(?=\s*(?:[,)\]]|$))", lambda found: str(-int(found[0])), constraints)
    if isinstance(constraints, Mapping):
        return {column: -direction for column, direction in constraints.items()}
    return tuple(-int(direction) for direction in constraints)
