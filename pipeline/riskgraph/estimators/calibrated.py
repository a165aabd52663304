"""Fitted models with calibrated probabilities: of classes, of several labels, or of survival."""

from collections.abc import Sequence
from typing import Any, NamedTuple, Self

import numpy as np
from scipy.special import log_expit, softmax
from sklearn.base import BaseEstimator, ClassifierMixin, clone

from riskgraph.estimators.combined import AroundOne, by_class
from riskgraph.estimators.label_columns import chances_of_labels, dense
from riskgraph.estimators.survival import Hazard
from riskgraph.estimators.survival_answers import predicts_durations, survival_at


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


class CalibratedLabels(ClassifierMixin, AroundOne):
    """Maps each of several labels by its own margin and curve, as `CalibratedClassifier` does two classes."""

    def __init__(self, estimator: Any, margins: list[float | None], curves: list[CalibrationCurve]) -> None:
        self.estimator, self.margins, self.curves = estimator, margins, curves

    def predict_proba(self, X: Any) -> np.ndarray:
        if self.margins[0] is None:
            columns = iter(dense(self.estimator_.decision_function(X)).astype(float).T)
        else:
            columns = (np.column_stack([1 - each, each]) for each in chances_of_labels(self.estimator_, X).T)
        each = zip(columns, self.margins, self.curves, strict=True)
        return np.column_stack([calibrated(values, margin, [curve])[:, 1] for values, margin, curve in each])

    def predict(self, X: Any) -> np.ndarray:
        return (self.predict_proba(X) > 0.5).astype(int)


class Hazards(NamedTuple):
    """Proportional hazards: the `log_ratios` at some `knots` of a score, and the cumulative `baseline`."""

    knots: np.ndarray
    log_ratios: np.ndarray
    baseline: Hazard

    def survival(self, scores: np.ndarray, times: Any) -> np.ndarray:
        """Shaped (row, time). A score beyond the knots counts as the nearest."""
        return self.baseline.survival_at(np.interp(scores, self.knots, self.log_ratios), times)


def score_of_curves(curves: np.ndarray) -> np.ndarray:
    """Under proportional hazards, about the logarithm of the hazard ratio."""
    return np.log(-np.log(curves.mean(axis=1).clip(1e-6, 1 - 1e-6)))


class CalibratedSurvival(AroundOne):
    """Has curves from its estimator's risk score, or from that one's own curves at any `horizons`."""

    def __init__(self, estimator: Any, hazards: Hazards, horizons: np.ndarray | None) -> None:
        self.estimator, self.hazards, self.horizons = estimator, hazards, horizons

    def predict(self, X: Any) -> np.ndarray:
        scores = np.ravel(self.estimator_.predict(X)).astype(float)
        return -scores if predicts_durations(self.estimator_) else scores

    def survival_at(self, X: Any, times: Any) -> np.ndarray:
        if self.horizons is None:
            return self.hazards.survival(self.predict(X), times)
        return self.hazards.survival(score_of_curves(survival_at(self.estimator_, X, self.horizons)), times)
