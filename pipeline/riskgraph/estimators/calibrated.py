"""A fitted classifier with calibrated probabilities."""

from collections.abc import Sequence
from typing import Any, NamedTuple, Self

import numpy as np
from scipy.special import log_expit, softmax
from sklearn.base import BaseEstimator, ClassifierMixin, clone

from riskgraph.estimators.combined import by_class


class CalibrationCurve(NamedTuple):
    """From a class's scores to its logits: a line of some `slope`, plus `offsets` at some `knots`."""

    knots: np.ndarray
    offsets: np.ndarray
    slope: float

    def __call__(self, scores: np.ndarray) -> np.ndarray:
        return np.clip(self.slope * scores + np.interp(scores, self.knots, self.offsets), -700, 700)


def scores_of(values: np.ndarray, margin: float | None) -> np.ndarray:
    """Shaped (row, class), with only the second of two. They are decision values as they are.

    With a `margin` the values are probabilities, and the scores their logits once moved so far from 0 and 1.
    """
    if margin is None:
        return values.reshape(len(values), -1)
    own, rest = (
        (values[:, 1:], values[:, :1]) if values.shape[1] == 2 else (values, np.maximum(1 - values, 0))
    )
    return np.log(own + margin) - np.log(rest + margin)


def calibrated(values: np.ndarray, margin: float | None, curves: Sequence[CalibrationCurve]) -> np.ndarray:
    """Probabilities shaped (row, class). Those of more than two classes are scaled to sum to 1."""
    scores = scores_of(values, margin)
    logits = np.column_stack([curve(each) for curve, each in zip(curves, scores.T, strict=True)])
    return softmax(log_expit(np.hstack([-logits, logits]) if len(curves) == 1 else logits), axis=1)


class CalibratedClassifier(ClassifierMixin, BaseEstimator):
    """Maps probabilities, or with no `margin` decision values, by `curves`. Fitting again keeps those."""

    def __init__(self, estimator: Any, margin: float | None, curves: Sequence[CalibrationCurve]) -> None:
        self.estimator, self.margin, self.curves = estimator, margin, curves

    def around(self, fitted: Any, classes: np.ndarray) -> Self:
        self.estimator_, self.classes_ = fitted, classes
        return self

    def fit(self, X: Any, y: Any) -> Self:
        return self.around(clone(self.estimator).fit(X, y), np.unique(y))

    def predict_proba(self, X: Any) -> np.ndarray:
        if self.margin is not None:
            return calibrated(by_class(self.estimator_, X, self.classes_), self.margin, self.curves)
        return calibrated(np.asarray(self.estimator_.decision_function(X), dtype=float), None, self.curves)

    def predict(self, X: Any) -> np.ndarray:
        return self.classes_[self.predict_proba(X).argmax(axis=1)]
