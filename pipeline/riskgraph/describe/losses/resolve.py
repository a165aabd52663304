"""From what a user writes as `loss` to losses: by name, or their own with the range of its values."""

import logging
import math
import re
import warnings
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from riskgraph.describe.data.targets import CLASSES, DENSITY, NUMBERS, Truth
from riskgraph.describe.losses.base import Facts, Loss, Outputs, RowLoss, SetScore
from riskgraph.describe.losses.custom import Score, from_costs, from_function, from_score
from riskgraph.describe.losses.made_up import made_up_outputs
from riskgraph.describe.losses.over_targets import LOSSES_OVER_TARGETS, of_cells, one_by_one
from riskgraph.describe.losses.row_losses import ROW_LOSSES, pinball
from riskgraph.describe.losses.scorers import DELEGATED_SCORES, from_scorer, is_scorer
from riskgraph.describe.losses.scores import LABEL_SCORES, NUMERIC_SCORES
from riskgraph.describe.losses.survival import SURVIVAL_LOSSES
from riskgraph.errors import InputError, check_choice, is_number, listed, refuse

_ROUNDING = 1e-9
_ALIASES = {
    "c_index": "concordance",
    "concordance_ipcw": "uno_concordance",
    "integrated_brier_score": "integrated_brier",
    "mae": "absolute",
    "mse": "squared",
    "pinball": "pinball_0.5",
    "neg_brier_score": "brier",
    "neg_log_loss": "log",
    "neg_max_error": "max_error",
    "neg_mean_absolute_error": "absolute",
    "neg_mean_absolute_percentage_error": "mape",
    "neg_mean_gamma_deviance": "gamma",
    "neg_mean_poisson_deviance": "poisson",
    "neg_mean_squared_error": "squared",
    "neg_mean_squared_log_error": "squared_log",
    "neg_median_absolute_error": "median_absolute_error",
    "neg_negative_likelihood_ratio": "negative_likelihood_ratio",
    "neg_root_mean_squared_error": "rmse",
    "neg_root_mean_squared_log_error": "rmsle",
}
# What a name stands for under a kind of target that has no loss of that name.
_COUNTERPARTS = {"zero_one": "hamming", "brier": "integrated_brier"}


@dataclass(frozen=True)
class Bounded:
    """A loss or score of your own, with the range of its values, which its intervals then keep to.

    With both ends, a model that never errs also gets a limit. A value outside the range is an error.

    Parameters
    ----------
    loss : function, Score or scorer
        As for `evaluate`.
    lowest, highest : float, optional
        The ends of the range of what the function returns. Leave out an end that it does not have.

    Examples
    --------
    >>> def missed(truth, prediction):
    ...     return (truth != prediction) * 1.0
    >>> data = rg.problems.GaussianClasses().sample(100)
    >>> run = rg.evaluate(data, "baseline", estimate=rg.KFold(3), loss=rg.Bounded(missed, 0, 1))
    >>> bool(run.estimate()["low"].item() > 0)
    True
    """

    loss: Any
    lowest: float | None = None
    highest: float | None = None

    def __post_init__(self) -> None:
        if not (callable(self.loss) or isinstance(self.loss, Score)):
            way_out = "A loss that has a name, and a cost matrix, know their range already."
            raise refuse("Bounded's loss", "a function, an rg.Score or a scorer", self.loss, way_out)
        ends = [
            math.inf * side if end is None else end for side, end in ((-1, self.lowest), (1, self.highest))
        ]
        if not (all(map(is_number, ends)) and ends[0] < ends[1] and np.isfinite(ends).any()):
            rule, given = "numbers in ascending order, of which one may be None", (self.lowest, self.highest)
            raise refuse("Bounded's lowest and highest", rule, given, "Try 0 and 1, or just 0.")


def with_range(loss: RowLoss | SetScore, given: Bounded) -> RowLoss | SetScore:
    facts = loss.facts
    ends = [
        None if end is None or math.isinf(end) else float(facts.shown(end))
        for end in (given.lowest, given.highest)
    ]
    lowest, highest = ends[::-1] if facts.flipped else ends
    # A known name and a range together mark a stored loss as one of ours.
    name = f"own_{facts.name}" if losses_named(facts.name) else facts.name
    facts = replace(facts, name=name, lowest=lowest, highest=highest)
    return replace(
        loss, facts=facts, function=partial(_checked, loss.function, facts, given.lowest, given.highest)
    )


def _checked(
    function: Callable[[Truth, Outputs], np.ndarray],
    facts: Facts,
    lowest: float | None,
    highest: float | None,
    truth: Truth,
    outputs: Outputs,
) -> np.ndarray:
    values = function(truth, outputs)
    low, high = -math.inf if lowest is None else lowest, math.inf if highest is None else highest
    if (is_outside := (values < low - _ROUNDING) | (values > high + _ROUNDING)).any():
        raise InputError(
            f"The loss {facts.name!r} must stay within its stated range, {low:g} to {high:g}; it gave "
            f"{values[is_outside][0]:g}. Widen the range, or mend the function."
        )
    return values


BUILT_IN: tuple[Loss, ...] = (
    *ROW_LOSSES,
    *LABEL_SCORES,
    *NUMERIC_SCORES,
    *DELEGATED_SCORES,
    *LOSSES_OVER_TARGETS,
    *SURVIVAL_LOSSES,
)

_BY_NAME: dict[str, list[Loss]] = {}
for _loss in BUILT_IN:
    _BY_NAME.setdefault(_loss.name, []).append(_loss)
_NAMES = (*_BY_NAME, *_ALIASES)


def losses_named(name: str) -> list[Loss]:
    """One for each kind of target that it can score, from those of one value a row."""
    name = _ALIASES.get(name, name)
    if (found := re.fullmatch(r"pinball_(0?\.\d+|\d(\.\d+)?e-\d+)", name)) and 0 < float(found[1]) < 1:
        return [single := pinball(float(found[1])), of_cells(single)]
    return [*_BY_NAME.get(name, ()), *_BY_NAME.get(_COUNTERPARTS.get(name, ""), ())]


def built_in_loss(facts: Facts, truth: Truth) -> Loss | None:
    """The loss that a run has stored so, unless it was the user's."""
    is_known = is_built_in(facts) and any(truth.task in each.tasks for each in losses_named(facts.name))
    return as_loss(facts.name, truth) if is_known else None


def facts_named(name: str) -> Facts | None:
    return next((loss.facts for loss in losses_named(name)), None)


def is_built_in(facts: Facts) -> bool:
    """A user's function may be called "mape" too, but unlike ours it has no known bound."""
    has_bound = facts.lowest is not None or facts.highest is not None
    return bool(losses_named(facts.name)) and (has_bound or facts.name == "log")


def find_stored(name: str, stored: list[Facts]) -> Facts | None:
    """The loss of a run that `name` stands for: the one so called, or else the one whose alias it is."""
    meant = {loss.name for loss in losses_named(name)}
    by_alias = [facts for facts in stored if facts.name in meant and is_built_in(facts)]
    return next(iter([facts for facts in stored if facts.name == name] + by_alias), None)


def check_name(argument: str, name: Any, kind: str = "a known name") -> None:
    if isinstance(name, str) and losses_named(name):
        return
    if isinstance(name, str) and name.startswith(("pinball", "quantile")):
        raise refuse(argument, "pinball_ and a quantile between 0 and 1", name, "Try 'pinball_0.9'.")
    check_choice(argument, name, _NAMES, kind)


# Formulas are picked by these names, so a user's function never keeps one. It may keep any other.
_RESERVED = {*CLASSES.usual_losses, *NUMBERS.usual_losses, *DENSITY.usual_losses, "average_precision"}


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
    taken = (
        _RESERVED | {*truth.kind.usual_losses} | {loss.name for each, loss in asked if isinstance(each, str)}
    )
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
    usual = listed(truth.kind.usual_losses)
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
    return loss if truth.targets is None or isinstance(given, str) else _with_single(loss, given, truth)


def _with_single(loss: Loss, given: Any, truth: Truth) -> Loss:
    """A user's loss has a figure for each target if, given one at a time, their mean is its own value.

    That is not so of every loss that takes one column: a micro-averaged F1 then gives the accuracy.
    """
    outputs = made_up_outputs(truth)
    try:
        with warnings.catch_warnings(action="ignore"):
            single = as_loss(given, truth.of_target(0))
            is_mean = np.allclose(
                one_by_one(single, truth, outputs).mean(), loss.risks(truth, outputs), atol=0
            )
    except Exception as error:  # the user's function may raise anything
        logging.getLogger("riskgraph").info("The loss cannot score one target by itself: %s", error)
        is_mean = False
    if not is_mean:
        return replace(loss, single=None, by_target=None)
    return replace(loss, single=single, by_target=partial(one_by_one, single))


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
