"""From what a user writes as `loss` to losses."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from riskgraph.data.truth import Truth
from riskgraph.errors import check_choice, is_number, listed, refuse
from riskgraph.losses.base import Loss
from riskgraph.losses.custom import Score, from_costs, from_function, from_score
from riskgraph.losses.row_losses import ROW_LOSSES
from riskgraph.losses.scores import SCORES

BUILT_IN: tuple[Loss, ...] = (*ROW_LOSSES, *SCORES)
LOSS_NAMES = tuple(dict.fromkeys(loss.name for loss in BUILT_IN))
_DEFAULTS = {"classification": "zero_one", "regression": "squared", "density": "log"}


def as_list(given: Any) -> list[Any]:
    if isinstance(given, list | tuple) and not _is_matrix(given):
        return list(given)
    return [] if given is None else [given]


def tasks_named_by(given: Any) -> set[str]:
    """The tasks that the first loss can score, if it says."""
    first = next(iter(as_list(given)), None)
    if _is_matrix(first):
        return {"classification"}
    return {task for loss in BUILT_IN if isinstance(first, str) and loss.name == first for task in loss.tasks}


def as_losses(given: Any, truth: Truth) -> tuple[Loss, ...]:
    losses: dict[str, Loss] = {}
    for each in as_list(given) or [_DEFAULTS[truth.task]]:
        loss = as_loss(each, truth)
        if not isinstance(each, str):
            # A name must mean one loss, here and when the run is opened again.
            name, number = loss.name, 1
            while name in losses or name in LOSS_NAMES:
                number += 1
                name = f"{loss.name}_{number}"
            loss = replace(loss, facts=replace(loss.facts, name=name))
        losses[loss.name] = loss
    return tuple(losses.values())


def as_loss(given: Any, truth: Truth) -> Loss:
    suitable = {loss.name: loss for loss in BUILT_IN if truth.task in loss.tasks}
    loss: Loss | None
    if isinstance(given, str):
        check_choice("loss", given, LOSS_NAMES)
        loss = suitable.get(given)
    elif isinstance(given, Score):
        loss = from_score(given, truth)
    elif _is_matrix(given):
        loss = from_costs(given, truth) if truth.class_count else None
    elif callable(given):
        loss = from_function(given, truth)
    else:
        rule = "a name, a function of (truth, prediction), an rg.Score or a cost matrix"
        raise refuse("loss", rule, given, f"The names for {truth.task} are {listed(suitable)}.")
    if loss is None or truth.task not in loss.tasks:
        raise refuse("loss", f"one for {truth.task}", given, f"Use {listed(suitable)}, or set the task.")
    if loss.name == "brier" and truth.class_count == 2:
        return replace(loss, facts=replace(loss.facts, highest=1))
    return loss


def _is_matrix(given: Any) -> bool:
    if isinstance(given, list | tuple):
        return bool(given) and all(
            isinstance(row, list | tuple) and all(map(is_number, row)) for row in given
        )
    return isinstance(given, np.ndarray | pd.DataFrame | Mapping)
