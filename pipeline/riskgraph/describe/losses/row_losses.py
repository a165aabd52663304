"""The built-in losses that have one value a row. Each function gives an array shaped (candidate, row)."""

from functools import partial

import numpy as np

from riskgraph.describe.data.targets import DENSITY, SURVIVAL, Truth
from riskgraph.describe.losses.base import (
    CLASSIFICATION,
    REGRESSION,
    Facts,
    Loss,
    Outputs,
    Requirement,
    RowLoss,
)
from riskgraph.describe.losses.partial_likelihood import COX_LOSS

_EPSILON = np.finfo(float).eps
# One clip for all models. scikit-learn's follows the type of the probabilities, which favours float32.
HIGHEST_LOG_LOSS = float(-np.log(_EPSILON))


def _zero_one(truth: Truth, outputs: Outputs) -> np.ndarray:
    return (outputs.prediction != truth.values).astype(float)


def _flagged(truth: Truth, outputs: Outputs) -> np.ndarray:
    return (outputs.prediction == truth.positive).astype(float)


def _squared(truth: Truth, outputs: Outputs) -> np.ndarray:
    return np.square(outputs.prediction - truth.values)


def _absolute(truth: Truth, outputs: Outputs) -> np.ndarray:
    return np.abs(outputs.prediction - truth.values)


def _relative(truth: Truth, outputs: Outputs) -> np.ndarray:
    return _absolute(truth, outputs) / np.maximum(np.abs(truth.values), _EPSILON)


def _pinball(quantile: float, truth: Truth, outputs: Outputs) -> np.ndarray:
    excess = truth.values - outputs.prediction
    return np.maximum(quantile * excess, (quantile - 1) * excess)


# In the next three, a prediction outside the loss's range has an infinite loss, so that it cannot win.
def _poisson(truth: Truth, outputs: Outputs) -> np.ndarray:
    actual, predicted = truth.values, outputs.prediction
    with np.errstate(all="ignore"):
        deviance = 2 * (np.where(actual > 0, actual * np.log(actual / predicted), 0) - actual + predicted)
    return np.where(predicted >= 0, deviance, np.inf)


def _gamma(truth: Truth, outputs: Outputs) -> np.ndarray:
    with np.errstate(all="ignore"):
        ratio = truth.values / outputs.prediction
        return np.where(outputs.prediction > 0, 2 * (ratio - np.log(ratio) - 1), np.inf)


def _squared_log(truth: Truth, outputs: Outputs) -> np.ndarray:
    with np.errstate(all="ignore"):
        errors = np.log1p(outputs.prediction) - np.log1p(truth.values)
    return np.where(outputs.prediction > -1, np.square(errors), np.inf)


def log_losses(truth: Truth, outputs: Outputs) -> np.ndarray:
    assert outputs.probability is not None
    return minus_log(of_true_class(outputs.probability, truth))


def of_true_class(probability: np.ndarray, truth: Truth) -> np.ndarray:
    return probability[:, np.arange(len(truth)), truth.values]


def minus_log(probability: np.ndarray) -> np.ndarray:
    return -np.log(np.clip(probability, _EPSILON, 1 - _EPSILON))


def _smooth_losses(truth: Truth, outputs: Outputs) -> np.ndarray:
    """The log loss, with decision values for logits where there are no probabilities."""
    logits, chances = outputs.decision, outputs.probability
    if chances is None and logits is None:
        return np.full(outputs.prediction.shape[:2], np.nan)
    if truth.targets is not None:
        chances = np.exp(-np.logaddexp(0, -np.asarray(logits))) if chances is None else chances
        return minus_log(np.where(truth.values, chances, 1 - chances)).mean(axis=-1)
    if chances is not None or logits is None:
        return log_losses(truth, outputs)
    logits = logits if logits.ndim == 3 else np.stack([np.zeros_like(logits), logits], axis=-1)
    logs = logits[:, np.arange(len(truth)), truth.values] - np.logaddexp.reduce(logits, axis=-1)
    return np.minimum(-logs, HIGHEST_LOG_LOSS)


def smooth_loss_beside(loss: Loss, truth: Truth) -> Loss | None:
    """For a loss of labels, which stays flat while a learner improves by small steps, one that does not."""
    if truth.kind is SURVIVAL and loss.facts.needs == "order":
        return COX_LOSS
    is_of_labels = loss.facts.needs == "prediction" or loss.name == "top_k_accuracy"
    smooth = RowLoss(Facts(name="smooth"), CLASSIFICATION, _smooth_losses)
    return smooth if truth.kind.single.name in CLASSIFICATION and is_of_labels else None


def _minus_log_density(truth: Truth, outputs: Outputs) -> np.ndarray:
    return -outputs.prediction


def brier_losses(truth: Truth, outputs: Outputs) -> np.ndarray:
    assert outputs.probability is not None
    errors = outputs.probability - (truth.values[:, None] == np.arange(truth.class_count))
    # Two classes are scored by one probability, as is the custom.
    return np.square(errors).sum(axis=-1) / (2 if truth.class_count == 2 else 1)


def _compares(comparison: np.ufunc, bound: float, truth: Truth) -> bool:
    return bool(comparison(truth.values, bound).all())


def _targets(comparison: np.ufunc, bound: float, words: str) -> Requirement:
    way_out = "Mend the other rows, or use 'squared' or 'absolute'."
    return Requirement(partial(_compares, comparison, bound), f"every target {words} {bound}", way_out)


def _has_positive(truth: Truth) -> bool:
    return truth.positive is not None


def needs_positive(other: str) -> Requirement:
    return Requirement(_has_positive, "two classes, or a positive one", f"Set positive, or use {other!r}.")


def pinball(quantile: float) -> RowLoss:
    return RowLoss(Facts(name=f"pinball_{quantile}", lowest=0), REGRESSION, partial(_pinball, quantile))


_NOT_NEGATIVE = _targets(np.greater_equal, 0, "at least")
_POSITIVE = _targets(np.greater, 0, "above")
_ABOVE_MINUS_ONE = _targets(np.greater, -1, "above")

ROW_LOSSES = (
    RowLoss(Facts(name="zero_one", lowest=0, highest=1), CLASSIFICATION, _zero_one),
    RowLoss(Facts(name="accuracy", lowest=0, highest=1, flipped=True), CLASSIFICATION, _zero_one),
    RowLoss(
        Facts(name="share_flagged", lowest=0, highest=1, about_positive=True),
        CLASSIFICATION,
        _flagged,
        requires=needs_positive("zero_one"),
    ),
    RowLoss(Facts(name="log", needs="probability", lowest=0), CLASSIFICATION, log_losses),
    RowLoss(Facts(name="brier", needs="probability", lowest=0, highest=2), CLASSIFICATION, brier_losses),
    RowLoss(Facts(name="squared", lowest=0), REGRESSION, _squared),
    RowLoss(Facts(name="rmse", lowest=0, rooted=True), REGRESSION, _squared),
    RowLoss(Facts(name="absolute", lowest=0), REGRESSION, _absolute),
    RowLoss(Facts(name="mape", lowest=0), REGRESSION, _relative),
    RowLoss(Facts(name="poisson", lowest=0), REGRESSION, _poisson, requires=_NOT_NEGATIVE),
    RowLoss(Facts(name="gamma", lowest=0), REGRESSION, _gamma, requires=_POSITIVE),
    RowLoss(Facts(name="squared_log", lowest=0), REGRESSION, _squared_log, requires=_ABOVE_MINUS_ONE),
    RowLoss(Facts(name="rmsle", lowest=0, rooted=True), REGRESSION, _squared_log, requires=_ABOVE_MINUS_ONE),
    RowLoss(Facts(name="log"), (DENSITY.name,), _minus_log_density),
)
