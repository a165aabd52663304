"""Fitted models with a threshold, or blended."""

from typing import Any, Self

import numpy as np
from scipy.special import logsumexp
from sklearn.base import BaseEstimator, ClassifierMixin, DensityMixin, RegressorMixin, clone
from sklearn.utils.metaestimators import available_if

from riskgraph.estimators.label_columns import chances_of_labels, dense
from riskgraph.estimators.survival_answers import survival_at


class ThresholdedClassifier(ClassifierMixin, BaseEstimator):
    """Predicts `positive` where `method` gives it at least `threshold`. Fitting again keeps the threshold."""

    def __init__(self, estimator: Any, threshold: float, positive: Any, method: str) -> None:
        self.estimator, self.threshold, self.positive, self.method = estimator, threshold, positive, method

    def around(self, fitted: Any, classes: np.ndarray) -> Self:
        self.estimator_, self.classes_, self.threshold_ = fitted, classes, self.threshold
        return self

    def fit(self, X: Any, y: Any) -> Self:
        return self.around(clone(self.estimator).fit(X, y), np.unique(y))

    def predict(self, X: Any) -> np.ndarray:
        code = self.classes_.tolist().index(self.positive)
        if self.method == "predict_proba":
            values = self.predict_proba(X)[:, code]
        else:
            values = np.ravel(self.decision_function(X)) * (1 if code else -1)
        return self.classes_[np.where(values >= self.threshold_, code, 1 - code)]

    @available_if(lambda self: hasattr(self.estimator, "predict_proba"))
    def predict_proba(self, X: Any) -> np.ndarray:
        return by_class(self.estimator_, X, self.classes_)

    @available_if(lambda self: hasattr(self.estimator, "decision_function"))
    def decision_function(self, X: Any) -> np.ndarray:
        return self.estimator_.decision_function(X)


class AroundOne(BaseEstimator):
    """Maps the answers of an `estimator`. Fitting again keeps the map."""

    estimator: Any

    def around(self, fitted: Any) -> Self:
        self.estimator_ = fitted
        return self

    def fit(self, X: Any, y: Any) -> Self:
        return self.around(clone(self.estimator).fit(X, y))


class ThresholdedLabels(ClassifierMixin, AroundOne):
    """Predicts each of several labels where `method` gives it at least its own `threshold`."""

    def __init__(self, estimator: Any, threshold: np.ndarray, method: str) -> None:
        self.estimator, self.threshold, self.method = estimator, threshold, method

    def around(self, fitted: Any) -> Self:
        self.threshold_ = self.threshold
        return super().around(fitted)

    def predict(self, X: Any) -> np.ndarray:
        return (getattr(self, self.method)(X) >= self.threshold_).astype(int)

    @available_if(lambda self: self.method == "predict_proba")
    def predict_proba(self, X: Any) -> np.ndarray:
        return chances_of_labels(self.estimator_, X)

    @available_if(lambda self: hasattr(self.estimator, "decision_function"))
    def decision_function(self, X: Any) -> np.ndarray:
        return dense(self.estimator_.decision_function(X)).astype(float)


class Blended(BaseEstimator):
    """A weighted mean of several models, which both dicts have by name. Fitting again keeps the weights."""

    def __init__(self, estimators: dict[str, Any], weights: dict[str, float]) -> None:
        self.estimators, self.weights = estimators, weights

    def around(self, fitted: dict[str, Any], classes: np.ndarray | None) -> Self:
        self.estimators_, self.weights_ = fitted, dict(self.weights)
        if classes is not None:
            self.classes_ = classes
        return self

    def fit(self, X: Any, y: Any = None) -> Self:
        fitted = {name: clone(each).fit(X, y) for name, each in self.estimators.items()}
        return self.around(fitted, np.unique(y) if isinstance(self, ClassifierMixin) else None)


class BlendedClassifier(ClassifierMixin, Blended):
    def predict_proba(self, X: Any) -> np.ndarray:
        each = self.estimators_.items()
        return np.sum([self.weights_[name] * by_class(m, X, self.classes_) for name, m in each], axis=0)

    def predict(self, X: Any) -> np.ndarray:
        return self.classes_[self.predict_proba(X).argmax(axis=1)]


class BlendedRegressor(RegressorMixin, Blended):
    def predict(self, X: Any) -> np.ndarray:
        answers = {name: np.asarray(each.predict(X), float) for name, each in self.estimators_.items()}
        mean = np.sum(
            [self.weights_[name] * each.reshape(len(each), -1) for name, each in answers.items()], axis=0
        )
        return mean[:, 0] if mean.shape[1] == 1 else mean


class BlendedLabels(ClassifierMixin, Blended):
    def predict_proba(self, X: Any) -> np.ndarray:
        return np.sum(
            [self.weights_[name] * chances_of_labels(m, X) for name, m in self.estimators_.items()], axis=0
        )

    def predict(self, X: Any) -> np.ndarray:
        return (self.predict_proba(X) > 0.5).astype(int)


class BlendedSurvival(Blended):
    """Its risk score is the mean chance of the event by one of the `horizons`."""

    def __init__(self, estimators: dict[str, Any], weights: dict[str, float], horizons: np.ndarray) -> None:
        self.estimators, self.weights, self.horizons = estimators, weights, horizons

    def survival_at(self, X: Any, times: Any) -> np.ndarray:
        each = self.estimators_.items()
        return np.sum(
            [self.weights_[name] * survival_at(m, X, np.asarray(times)) for name, m in each], axis=0
        )

    def predict(self, X: Any) -> np.ndarray:
        return 1 - self.survival_at(X, self.horizons).mean(axis=1)


class BlendedDensity(DensityMixin, Blended):
    def score_samples(self, X: Any) -> np.ndarray:
        each = self.estimators_.items()
        return logsumexp([np.log(self.weights_[name]) + m.score_samples(X) for name, m in each], axis=0)

    def score(self, X: Any, y: Any = None) -> float:
        return float(self.score_samples(X).mean())


def by_class(fitted: Any, X: Any, classes: np.ndarray) -> np.ndarray:
    """Its probabilities, with a column for each class, even one that its training rows lacked."""
    values, known = np.asarray(fitted.predict_proba(X), dtype=float), classes.tolist()
    aligned = np.zeros((len(values), len(known)))
    aligned[:, [known.index(label) for label in np.asarray(getattr(fitted, "classes_", classes))]] = values
    return aligned
