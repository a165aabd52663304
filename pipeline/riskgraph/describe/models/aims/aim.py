"""What a loss rewards a model for predicting, where that is not the mean or the likeliest class."""

import logging
from typing import NamedTuple

import numpy as np

from riskgraph.describe.data.truth import Truth
from riskgraph.describe.losses.base import Loss, RowLoss
from riskgraph.describe.losses.names import is_built_in
from riskgraph.describe.losses.outputs import Outputs
from riskgraph.errors import InputError

_OF_THE_USUAL = ("zero_one", "accuracy", "squared", "rmse", "r2", "explained_variance")


class Aim(NamedTuple):
    """What a model should be trained to predict, to do well by some loss.

    `kind` is "quantile", "poisson", "gamma" or "costs"; or "other" for a loss that no estimator knows.
    `costs` has a row for each true class, and a column for each predicted one.
    """

    kind: str
    quantile: float = 0.5
    costs: np.ndarray | None = None

    def __str__(self) -> str:
        if self.kind == "quantile":
            return "the median" if self.quantile == 0.5 else f"the {self.quantile:g} quantile"
        if self.kind == "costs":
            return "the class of least expected cost"
        return f"the {self.kind.title()} deviance"


def aim_of(loss: Loss | None, truth: Truth) -> Aim | None:
    """None for the usual aim. A user's own loss is known by how it scores a few made-up predictions."""
    if loss is None or not truth.kind.has_target or loss.facts.needs != "prediction":
        return None
    name = loss.name if is_built_in(loss.facts) else ""
    if name in _OF_THE_USUAL:
        return None
    if name in ("poisson", "gamma"):
        return Aim(name)
    if name == "median_absolute_error":
        return Aim("quantile")
    try:
        with np.errstate(all="ignore"):
            return _of_classes(loss, truth) if truth.class_count else _of_numbers(loss, truth)
    except InputError as error:
        logging.getLogger("riskgraph").info("The loss cannot score made-up predictions: %s", error)
        return Aim("other")


def _of_classes(loss: Loss, truth: Truth) -> Aim | None:
    if not isinstance(loss, RowLoss):
        return Aim("other")
    codes = np.arange(truth.class_count, dtype=np.int32)
    one_of_each = Truth(truth.task, codes, None, truth.classes, truth.positive)
    costs = loss.rows(one_of_each, Outputs(np.repeat(codes[:, None], len(codes), axis=1))).T
    regrets = (costs - np.diag(costs)[:, None])[~np.eye(len(codes), dtype=bool)]
    if not np.isfinite(costs).all():
        return Aim("other")
    return None if np.ptp(regrets) == 0 and regrets[0] > 0 else Aim("costs", costs=costs)


def _of_numbers(loss: Loss, truth: Truth) -> Aim:
    """It aims at a quantile if each unit too high has one price, and each unit too low another."""
    values, uneven = 50 + 10.0 * np.arange(6), np.array([0.1, -7, 3, -0.5, 19, -2])
    made_up = Truth(truth.task, values, None if truth.weights is None else np.ones(6))
    errors = np.array([np.zeros(6), np.ones(6), -np.ones(6), uneven])
    risks = loss.risks(made_up, Outputs(values + errors))
    over, under, found = risks[1:] - risks[0]
    if min(over, under) > 0 and np.isclose(found, np.maximum(over * uneven, -under * uneven).mean(), atol=0):
        return Aim("quantile", round(float(under / (under + over)), 9))
    return Aim("other")
