"""The user's own losses: a function of rows, a score, or a cost matrix."""

import inspect
from collections.abc import Callable, Mapping
from dataclasses import KW_ONLY, dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from riskgraph.data.truth import Truth
from riskgraph.errors import InputError, check_choice, refuse
from riskgraph.losses.base import CLASSIFICATION, Facts, RowLoss, SetScore
from riskgraph.losses.outputs import OUTPUTS, Outputs
from riskgraph.losses.scores import has_both_sides, ranking_values, varies

_SUPERVISED = ("classification", "regression")


@dataclass(frozen=True)
class Score:
    """A function of (truth, prediction) that gives one number for a whole test set.

    If `greater_is_better`, it is stored as 1 − score. With `output` "probability" or "decision" it gets
    those in place of predictions: given a positive class, its column and a truth of 1 and 0; otherwise
    a column for each class in sorted order. Weights are passed as `sample_weight`.
    """

    function: Callable[..., float]
    _: KW_ONLY
    greater_is_better: bool
    output: str = "prediction"
    name: str | None = None

    def __post_init__(self) -> None:
        if not callable(self.function):
            raise refuse("Score's function", "callable", self.function, "Pass the function itself.")
        if not isinstance(self.greater_is_better, bool):
            raise refuse("greater_is_better", "True or False", self.greater_is_better, "Say which it is.")
        check_choice("Score's output", self.output, OUTPUTS)


def from_score(score: Score, truth: Truth) -> SetScore:
    name = score.name or _name_of(score.function)
    if truth.weights is not None and "sample_weight" not in inspect.signature(score.function).parameters:
        rule = "a function that takes sample_weight, since the data has weights"
        raise refuse("Score's function", rule, name, "Add that argument, or give no weights.")
    of_labels = score.output == "prediction"
    facts = Facts(
        name=name,
        needs="ranking" if score.output == "decision" else score.output,
        by_row=False,
        flipped=score.greater_is_better,
        about_positive=not of_labels,
    )
    tasks = _SUPERVISED if of_labels else CLASSIFICATION
    return SetScore(facts, tasks, partial(_scores, score, name), varies if of_labels else has_both_sides)


def _scores(score: Score, name: str, truth: Truth, outputs: Outputs) -> np.ndarray:
    weights: dict[str, Any] = {} if truth.weights is None else {"sample_weight": truth.weights}
    values = [
        _called(name, (), score.function, *_arguments(score.output, truth, outputs, candidate), **weights)
        for candidate in range(len(outputs))
    ]
    return np.array(values)


def _arguments(output: str, truth: Truth, outputs: Outputs, candidate: int) -> tuple[np.ndarray, np.ndarray]:
    if output == "prediction":
        return truth.labels(truth.values), truth.labels(outputs.prediction[candidate])
    if output == "probability":
        outputs = Outputs(outputs.prediction, outputs.probability)
    if truth.positive is not None:
        return (truth.values == truth.positive).astype(int), ranking_values(
            outputs, candidate, truth.positive
        )
    columns = [ranking_values(outputs, candidate, code) for code in range(truth.class_count)]
    return truth.labels(truth.values), np.column_stack(columns)


def from_function(function: Callable[..., Any], truth: Truth) -> RowLoss:
    name = _name_of(function)
    loss = RowLoss(Facts(name=name), _SUPERVISED, partial(_row_losses, function, name))
    if truth.task in loss.tasks:
        # Trying it on perfect predictions finds a scalar before any fit.
        _called(name, (len(truth),), function, *[truth.labels(truth.values)] * 2, trial=True)
    return loss


def _row_losses(function: Callable[..., Any], name: str, truth: Truth, outputs: Outputs) -> np.ndarray:
    actual = truth.labels(truth.values)
    return np.array(
        [_called(name, (len(truth),), function, actual, truth.labels(row)) for row in outputs.prediction]
    )


def _called(
    name: str,
    shape: tuple[int, ...],
    function: Callable[..., Any],
    *arrays: np.ndarray,
    trial: bool = False,
    **more: Any,
) -> np.ndarray:
    try:
        result = np.asarray(function(*(array.copy() for array in arrays), **more), dtype=float)
    except Exception as error:
        raise InputError(
            f"The loss {name!r} must take (truth, prediction) and return numbers; it raised "
            f"{type(error).__name__}: {error}. Mend the function."
        ) from error
    if result.shape != shape:
        way_out = "Pass a function of rows as it is, and a score as rg.Score(function, greater_is_better=)."
        raise refuse(f"the shape that the loss {name!r} returns", str(shape), result.shape, way_out)
    if np.isnan(result).any() and not trial:
        raise InputError(f"The loss {name!r} must return numbers; it returned NaN. Mend the function.")
    return result


def from_costs(costs: Any, truth: Truth) -> RowLoss:
    """Rows are true classes and columns predicted ones: by label in a frame or dict, else in sorted order."""
    classes = truth.class_names
    rule = f"finite costs, with a row for each true class of {classes} and a column for each predicted one"
    error = refuse("the cost matrix", rule, costs, "For two classes, try [[0, 1], [5, 0]].")
    try:
        if isinstance(costs, Mapping):
            costs = pd.DataFrame.from_dict(dict(costs), orient="index")
        if isinstance(costs, pd.DataFrame):
            names = [str(label) for label in classes]
            costs = costs.rename(index=str, columns=str).loc[names, names]
        matrix = np.array(costs, dtype=float)
    except (KeyError, ValueError, TypeError, AttributeError):
        raise error from None
    if matrix.shape != (len(classes),) * 2 or not np.isfinite(matrix).all():
        raise error
    facts = Facts(name="cost", lowest=float(matrix.min()), highest=float(matrix.max()))
    return RowLoss(facts, CLASSIFICATION, lambda truth, outputs: matrix[truth.values, outputs.prediction])


def _name_of(function: Callable[..., Any]) -> str:
    name = getattr(getattr(function, "func", function), "__name__", type(function).__name__)
    return "custom" if name == "<lambda>" else name
