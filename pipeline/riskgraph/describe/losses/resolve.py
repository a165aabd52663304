"""From what a user writes as `loss` to losses."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from riskgraph.describe.data.truth import CLASSES, Truth
from riskgraph.describe.losses.base import Loss, RowLoss, SetScore
from riskgraph.describe.losses.bounded import Bounded, with_range
from riskgraph.describe.losses.custom import Score, from_costs, from_function, from_score
from riskgraph.describe.losses.names import check_name, losses_named
from riskgraph.describe.losses.scorers import from_scorer, is_scorer
from riskgraph.errors import InputError, is_number, listed, refuse

# For each kind of target, the losses that a refusal suggests.
_USUAL = {
    "classification": ("zero_one", "accuracy", "log", "brier", "f1", "balanced_accuracy", "roc_auc"),
    "regression": ("squared", "rmse", "absolute", "r2"),
    "density": ("log",),
}
# Formulas are picked by these names, so a user's function never keeps one. It may keep any other.
_RESERVED = {name for names in _USUAL.values() for name in names} | {"average_precision"}


def as_list(given: Any) -> list[Any]:
    if isinstance(given, list | tuple) and not _is_matrix(given):
        return list(given)
    return [] if given is None else [given]


def tasks_named_by(given: Any) -> set[str]:
    """The tasks that the first loss can score, if it says."""
    first = next(iter(as_list(given)), None)
    if _is_matrix(first) and not _is_dict_of_scorers(first):
        return {CLASSES.name}
    return {task for loss in losses_named(first) for task in loss.tasks} if isinstance(first, str) else set()


def as_losses(given: Any, truth: Truth) -> tuple[Loss, ...]:
    asked = [(each, as_loss(each, truth)) for each in as_list(given) or [truth.kind.default_loss]]
    taken = _RESERVED | {loss.name for each, loss in asked if isinstance(each, str)}
    losses: dict[str, Loss] = {}
    for each, loss in asked:
        if not isinstance(each, str):
            # A name must mean one loss, here and when the run is opened again.
            name, number = loss.name, 1
            while name in losses or name in taken:
                number += 1
                name = f"{loss.name}_{number}"
            loss = replace(loss, facts=replace(loss.facts, name=name))
        losses[loss.name] = loss
    return tuple(losses.values())


def as_loss(given: Any, truth: Truth) -> Loss:
    usual = listed(_USUAL[truth.task])
    loss: Loss | None
    if isinstance(given, str):
        check_name("loss", given)
        loss = next((each for each in losses_named(given) if truth.task in each.tasks), None)
    elif isinstance(given, Bounded):
        own = as_loss(given.loss, truth)
        assert isinstance(own, RowLoss | SetScore)
        loss = with_range(own, given)
    elif isinstance(given, Score):
        loss = from_score(given, truth)
    elif _is_dict_of_scorers(given):
        raise refuse("loss", "a list, where there are several", given, "Pass list(scoring.values()).")
    elif _is_matrix(given):
        loss = from_costs(given, truth) if truth.class_count else None
    elif is_scorer(given):
        loss = from_scorer(given, truth) if truth.kind.has_target else None
    elif callable(given):
        loss = from_function(given, truth)
    else:
        rule = "a name, a scorer, a function of (truth, prediction), an rg.Score or a cost matrix"
        raise refuse("loss", rule, given, f"The usual names for {truth.task} are {usual}.")
    if loss is None or truth.task not in loss.tasks:
        raise refuse("loss", f"one for {truth.task}", given, f"Use one such as {usual}, or set the task.")
    if loss.requires is not None and not loss.requires.holds(truth):
        raise InputError(
            f"The loss {given!r} must have data with {loss.requires.rule}; this has {_described(truth)}. "
            f"{loss.requires.way_out}"
        )
    if loss.name == "brier" and isinstance(given, str) and truth.class_count == 2:
        return replace(loss, facts=replace(loss.facts, highest=1))
    return loss


def _described(truth: Truth) -> str:
    if not truth.class_count:
        return f"targets as low as {truth.values.min():g}"
    return f"{truth.class_count} classes{' and weights' * (truth.weights is not None)}"


def _is_dict_of_scorers(given: Any) -> bool:
    return isinstance(given, Mapping) and any(isinstance(v, str) or callable(v) for v in given.values())


def _is_matrix(given: Any) -> bool:
    if isinstance(given, list | tuple):
        return bool(given) and all(
            isinstance(row, list | tuple) and all(map(is_number, row)) for row in given
        )
    return isinstance(given, np.ndarray | pd.DataFrame | Mapping)
