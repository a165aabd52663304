"""The user's own losses: a function of rows, a score, or a cost matrix. Each is tried before any fit."""

import inspect
import logging
import warnings
from collections.abc import Callable, Iterator, Mapping
from dataclasses import KW_ONLY, dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from riskgraph.describe.data.targets import CLASSES, KINDS, Truth
from riskgraph.describe.losses.base import (
    CLASSIFICATION,
    OUTPUTS,
    Facts,
    Loss,
    Outputs,
    RowLoss,
    SetScore,
)
from riskgraph.describe.losses.made_up import guesses, made_up_outputs, outputs_for
from riskgraph.describe.losses.scores import all_vary, has_both_sides, ranking_values, varies
from riskgraph.describe.losses.survival import has_pairs
from riskgraph.errors import InputError, check_choice, listed, refuse

_SUPERVISED = tuple(name for name, kind in KINDS.items() if kind.has_target)
# What a function asks for, by the name of its second argument, as scikit-learn's metrics spell it.
_ASKED_BY_NAME = {
    **dict.fromkeys(("y_score", "y_scores"), "ranking"),
    **dict.fromkeys(("y_proba", "y_prob", "y_pred_proba", "probas_pred"), "probability"),
    "pred_decision": "decision",
}
# Before scikit-learn 1.9, these call their probabilities y_pred.
_OF_PROBABILITIES = ("log_loss", "d2_log_loss_score")
_FEW_ROWS = 200

_log = logging.getLogger("riskgraph")


@dataclass(frozen=True)
class Score:
    """A metric of your own, or of scikit-learn's, that gives one number for a whole test set.

    The function gets what its signature asks for. A second argument called `y_score` gets decision values
    or probabilities, and one called `y_proba` gets probabilities. An argument `pos_label` gets the
    data's positive class, and `sample_weight` its weights. To state its range, see `Bounded`.

    Parameters
    ----------
    function : callable
        Called as `function(truth, prediction)`, like the metrics of `sklearn.metrics`.
    greater_is_better : bool
        True for a score, whose risk is 1 − score. False for an error, which is its own risk.
    output : {"prediction", "probability", "decision"}, default "prediction"
        What to pass as the second argument, where its name does not say. When there is a positive class,
        probabilities and decision values are that class's, and the truth is 1 for it and 0 for the rest.
        Otherwise they have a column for each class, in sorted order. A model without decision values
        gives its probabilities instead.
    name : str, optional
        What tables call it. By default it is the function's name.

    Examples
    --------
    >>> from sklearn.metrics import cohen_kappa_score
    >>> kappa = rg.Score(cohen_kappa_score, greater_is_better=True, name="kappa")
    >>> data = rg.problems.GaussianClasses().sample(100)
    >>> run = rg.evaluate(data, "baseline", estimate=rg.KFold(3), loss=kappa)
    >>> float(run.risk.mean())  # 1 − kappa
    1.0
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
    name, defaults = score.name or name_of(score.function), _defaults(score.function)
    if truth.weights is not None and "sample_weight" not in defaults:
        rule = "a function that takes sample_weight, since the data has weights"
        raise refuse("Score's function", rule, name, "Add that argument, or give no weights.")
    is_stated = score.output != "prediction"
    needs = score.output.replace("decision", "ranking") if is_stated else _asked_for(score.function, truth)
    if not truth.kind.has_one_value:
        return _of_whole_rows(score, name, needs, truth)
    of_labels = needs == "prediction"
    fixed = getattr(score.function, "keywords", {})  # by functools.partial
    keywords: dict[str, Any] = {}
    positive = truth.positive
    if of_labels:
        is_binary = defaults.get("average", "binary") == "binary"
        positive = positive if "pos_label" in defaults and "pos_label" not in fixed and is_binary else None
    elif not is_stated and fixed.get("pos_label") in truth.class_names:
        keywords, positive = {"pos_label": 1}, truth.class_names.index(fixed["pos_label"])
    elif positive is None and defaults.get("multi_class") == "raise":
        keywords = {"multi_class": "ovr"}
    if "labels" in fixed and not (of_labels or is_stated or positive is None):
        keywords["labels"] = [0, 1]  # as the truth is then coded
    facts = Facts(
        name=name,
        needs=needs,
        by_row=False,
        flipped=score.greater_is_better,
        about_positive=positive == truth.positive and (positive is not None or not of_labels),
    )
    function = partial(score.function, **keywords)
    is_defined = varies if of_labels and positive is None else has_both_sides
    tasks = _SUPERVISED if of_labels else CLASSIFICATION
    loss = SetScore(facts, tasks, partial(_scores, function, facts, positive), is_defined)
    if of_labels and (positive is None or truth.class_count == 2):
        check_tells_apart(loss, truth)
    elif truth.class_count:
        is_recoded = positive is not None and not of_labels
        given = _arguments_in_words(list(defaults), needs, truth, positive)
        check_tells_apart(loss, truth, given, is_recoded and _reads_truth(function, truth))
    return loss


def _of_whole_rows(score: Score, name: str, needs: str, truth: Truth) -> SetScore:
    """For several targets or survival, it gets the arrays as they are. A risk score is taken to rank."""
    is_defined: Callable[[Truth], bool] = varies if needs == "prediction" else all_vary
    if truth.horizons is not None:
        needs, is_defined = needs.replace("prediction", "order"), has_pairs
    if needs not in ("prediction", "order") and needs.replace(
        "ranking", "decision"
    ) not in truth.kind.output_shapes(truth):
        raise refuse("Score's output", f"one that {truth.task} has", score.output, "Leave it out.")
    facts = Facts(name=name, needs=needs, by_row=False, flipped=score.greater_is_better)
    loss = SetScore(facts, (truth.task,), partial(_scores_of_whole_rows, score.function, facts), is_defined)
    _scores_of_whole_rows(score.function, facts, truth, made_up_outputs(truth))
    check_tells_apart(loss, truth)
    return loss


def _scores_of_whole_rows(
    function: Callable[..., Any], facts: Facts, truth: Truth, outputs: Outputs
) -> np.ndarray:
    keywords: dict[str, Any] = {} if truth.weights is None else {"sample_weight": truth.weights}
    names = {"ranking": ("decision", "probability"), "order": ("prediction",)}.get(
        facts.needs, (facts.needs,)
    )
    offered = {name: outputs.offers(name) for name in names}
    given = (
        getattr(outputs, next(n for n in names if offered[n][each]))[each] for each in range(len(outputs))
    )
    actual = truth.kind.as_given(truth)
    return np.array([_called(facts.name, (), function, actual, each, **keywords) for each in given])


def _arguments_in_words(names: list[str], needs: str, truth: Truth, positive: int | None) -> str:
    first, second = names[:2] if len(names) > 1 else ("the truth", "the prediction")
    kind = "probabilities" if needs == "probability" else "decision values or probabilities"
    if positive is None:
        return (
            f"as {first} the labels {listed(truth.class_names)}, and as {second} the {kind}, with a column "
            "for each class. Check what it compares them with"
        )
    values = "the same for the predicted labels" if needs == "prediction" else f"that class's {kind}"
    return (
        f"as {first} 1 for {truth.class_names[positive]!r} and 0 for the rest, and as {second} {values}. "
        f"Compare {first} with 1, not with a label"
    )


class _Unreadable:
    def __eq__(self, other: object) -> bool:
        raise TypeError("the truth was read")


def _reads_truth(function: Callable[..., Any], truth: Truth) -> bool:
    """A score may describe the predictions alone on purpose, as the share of rows that are flagged does."""
    weights = {} if truth.weights is None else {"sample_weight": np.ones(100)}
    try:
        function(np.full(100, _Unreadable()), np.linspace(0.01, 0.99, 100), **weights)
    except Exception:
        return True
    return False


def _defaults(function: Callable[..., Any]) -> dict[str, Any]:
    """Each argument's default, in order."""
    try:
        return {name: each.default for name, each in inspect.signature(function).parameters.items()}
    except ValueError:  # a compiled function need not have a signature
        return {}


def _asked_for(function: Callable[..., Any], truth: Truth) -> str:
    if truth.kind.single is not CLASSES:
        return "prediction"
    if name_of(function) in _OF_PROBABILITIES:
        return "probability"
    return _ASKED_BY_NAME.get([*_defaults(function), "", ""][1], "prediction")


def _scores(
    function: Callable[..., Any], facts: Facts, positive: int | None, truth: Truth, outputs: Outputs
) -> np.ndarray:
    keywords: dict[str, Any] = {} if truth.weights is None else {"sample_weight": truth.weights}
    if facts.needs == "prediction":
        labels = truth.classes
        if positive is not None:  # with more classes than two, it stands against the rest
            labels = labels if truth.class_count == 2 else np.eye(truth.class_count, dtype=int)[positive]
            keywords["pos_label"] = truth.class_names[positive] if truth.class_count == 2 else 1
        actual = truth.values if labels is None else labels[truth.values]
        given = list(outputs.prediction if labels is None else labels[outputs.prediction])
    else:
        if facts.needs != "ranking":
            outputs = Outputs(outputs.prediction, **{facts.needs: getattr(outputs, facts.needs)})
        actual = truth.labels(truth.values) if positive is None else (truth.values == positive).astype(int)
        given = [_by_class(truth, outputs, candidate, positive) for candidate in range(len(outputs))]
    return np.array([_called(facts.name, (), function, actual, each, **keywords) for each in given])


def _by_class(truth: Truth, outputs: Outputs, candidate: int, positive: int | None) -> np.ndarray:
    if positive is not None:
        return ranking_values(outputs, candidate, positive)
    return np.column_stack([ranking_values(outputs, candidate, code) for code in range(truth.class_count)])


def from_function(function: Callable[..., Any], truth: Truth) -> RowLoss:
    name = name_of(function)
    loss = RowLoss(Facts(name=name), _SUPERVISED, partial(_row_losses, function, name))
    if truth.task in loss.tasks:
        # Trying it on perfect predictions finds a scalar before any fit.
        _called(
            name,
            (len(truth),),
            function,
            truth.kind.as_given(truth),
            truth.labels(truth.kind.perfect(truth)),
            trial=True,
        )
        check_tells_apart(loss, truth)
    return loss


def _row_losses(function: Callable[..., Any], name: str, truth: Truth, outputs: Outputs) -> np.ndarray:
    actual = truth.kind.as_given(truth)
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
            f"{type(error).__name__}: {error}. {_mend(arrays)}"
        ) from error
    if shape and result.ndim == 2 and result.shape == arrays[0].shape:  # a loss for each row and target
        result = result.mean(axis=1)
    if result.shape != shape:
        way_out = "Pass a function of rows as it is, and a score as rg.Score(function, greater_is_better=)."
        raise refuse(f"the shape that the loss {name!r} returns", str(shape), result.shape, way_out)
    if np.isnan(result).any() and not trial:
        raise InputError(f"The loss {name!r} must return numbers; it returned NaN. {_mend(arrays)}")
    return result


def _mend(arrays: tuple[np.ndarray, ...]) -> str:
    truth, prediction = (listed(np.unique(each)[:4].tolist(), 3) for each in arrays)
    return f"Mend the function: its truth held {truth}, and its prediction {prediction}."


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
    return RowLoss(facts, CLASSIFICATION, partial(_costs, matrix))


def _costs(matrix: np.ndarray, truth: Truth, outputs: Outputs) -> np.ndarray:
    return matrix[truth.values, outputs.prediction]


def name_of(function: Callable[..., Any]) -> str:
    name = getattr(getattr(function, "func", function), "__name__", type(function).__name__)
    return "custom" if name == "<lambda>" else name


def check_tells_apart(loss: Loss, truth: Truth, given: str | None = None, reads_truth: bool = False) -> None:
    """Tries a user's loss on made-up predictions, and refuses one that cannot judge them.

    `given` says what its function gets, if not labels or numbers. If it `reads_truth`, that must matter.

    A sound score may rate perfect and opposite predictions alike, as mutual information does, or count only
    a few rows. So it is refused only if no other predictions move it either, on all the rows.
    """
    if truth.task not in loss.tasks or (len(truth) <= 2 and not truth.class_count):
        return  # two numbers, which stand for a simulated problem's target, prove nothing
    some = np.random.default_rng(0).permutation(len(truth))[:_FEW_ROWS]
    for values in truth.values[some], truth.values:
        if truth.class_count:
            values = np.concatenate([np.arange(truth.class_count, dtype=values.dtype), values])
        tried = replace(truth, values=values, weights=None if truth.weights is None else np.ones(len(values)))
        with warnings.catch_warnings(action="ignore"):
            if _may_judge(loss, tried, reads_truth):
                return
    if given is None:
        kind = f"labels, which are {listed(truth.class_names)}" if truth.class_count else "numbers"
        given = f"the true and the predicted {kind}. Check what it compares them with"
    raise InputError(
        f"The loss {loss.name!r} must tell perfect predictions from opposite ones; it gives the same for "
        f"both. It is given {given}."
    )


def _may_judge(loss: Loss, truth: Truth, by_truth_too: bool) -> bool:
    if not _may_differ(loss, ((truth, outputs_for(truth, each)) for each in guesses(truth))):
        return False
    perfect = outputs_for(truth, truth.kind.perfect(truth))
    other_truths = ((replace(truth, values=each), perfect) for each in guesses(truth))
    return not by_truth_too or _may_differ(loss, other_truths)


def _may_differ(loss: Loss, trials: Iterator[tuple[Truth, Outputs]]) -> bool:
    """Made-up values may be out of a loss's range. If the first two are, real ones must show any fault."""
    risks = []
    for trial in trials:
        try:
            risks.append(loss.risks(*trial))
        except Exception as error:  # the user's function may raise anything
            _log.info("The loss %r refused made-up predictions: %s", loss.name, error)
            if len(risks) < 2:
                return True
        if not np.allclose(risks[-1], risks[0], rtol=1e-12, atol=0, equal_nan=True):
            return True
    return False
