"""Boosters take the class that sorts last as positive. This turns their settings to the other one."""

from typing import Any

from riskgraph.models.boosters.parameters import library_of, set_by_any_name, value_of

# What is measured in the rows' weights, with its default.
_IN_WEIGHTS: dict[str, dict[str, float]] = {
    "lightgbm": {
        "lambda_l1": 0,
        "lambda_l2": 0,
        "min_gain_to_split": 0,
        "min_sum_hessian_in_leaf": 1e-3,
        "cat_l2": 10,
    },
    "xgboost": {"reg_alpha": 0, "reg_lambda": 1, "gamma": 0, "min_child_weight": 1},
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
        in_weights = _IN_WEIGHTS.get(library or "", {})
        changes |= {name: value_of(booster, name, usual) / weight for name, usual in in_weights.items()}
    set_by_any_name(booster, changes)
    return bool(changes)
