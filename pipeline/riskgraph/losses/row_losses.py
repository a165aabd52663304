"""The built-in losses that have one value a row. Each function gives an array shaped (candidate, row)."""

import numpy as np

from riskgraph.data.truth import Truth
from riskgraph.losses.base import CLASSIFICATION, REGRESSION, Facts, RowLoss
from riskgraph.losses.outputs import Outputs

_EPSILON = np.finfo(float).eps


def _zero_one(truth: Truth, outputs: Outputs) -> np.ndarray:
    return (outputs.prediction != truth.values).astype(float)


def _squared(truth: Truth, outputs: Outputs) -> np.ndarray:
    return np.square(outputs.prediction - truth.values)


def _absolute(truth: Truth, outputs: Outputs) -> np.ndarray:
    return np.abs(outputs.prediction - truth.values)


def _log(truth: Truth, outputs: Outputs) -> np.ndarray:
    assert outputs.probability is not None
    of_truth = outputs.probability[:, np.arange(len(truth)), truth.values]
    return -np.log(np.clip(of_truth, _EPSILON, 1 - _EPSILON))  # clipped as scikit-learn does


def _minus_log_density(truth: Truth, outputs: Outputs) -> np.ndarray:
    return -outputs.prediction


def _brier(truth: Truth, outputs: Outputs) -> np.ndarray:
    assert outputs.probability is not None
    errors = outputs.probability - (truth.values[:, None] == np.arange(truth.class_count))
    # Two classes are scored by one probability, as is the custom.
    return np.square(errors).sum(axis=-1) / (2 if truth.class_count == 2 else 1)


ROW_LOSSES = (
    RowLoss(Facts(name="zero_one", lowest=0, highest=1), CLASSIFICATION, _zero_one),
    RowLoss(Facts(name="accuracy", lowest=0, highest=1, flipped=True), CLASSIFICATION, _zero_one),
    RowLoss(Facts(name="log", needs="probability", lowest=0), CLASSIFICATION, _log),
    RowLoss(Facts(name="brier", needs="probability", lowest=0, highest=2), CLASSIFICATION, _brier),
    RowLoss(Facts(name="squared", lowest=0), REGRESSION, _squared),
    RowLoss(Facts(name="rmse", lowest=0, rooted=True), REGRESSION, _squared),
    RowLoss(Facts(name="absolute", lowest=0), REGRESSION, _absolute),
    RowLoss(Facts(name="log"), ("density",), _minus_log_density),
)
