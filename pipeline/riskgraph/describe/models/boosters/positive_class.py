"""Boosters take the class that sorts last as positive. This turns their settings to the other one."""

import re
from collections.abc import Mapping
from typing import Any

from riskgraph.describe.models.boosters.parameters import library_of, set_by_any_name, value_of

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
    """Whether it had any setting for the positive class.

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
