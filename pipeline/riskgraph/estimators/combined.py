"""Fitted models with a threshold, or blended."""

from typing import Any, Self

import numpy as np
from scipy.special import logsumexp
from sklearn.base import BaseEstimator, ClassifierMixin, DensityMixin, RegressorMixin, clone
from sklearn.utils.metaestimators import available_if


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
        each = self.estimators_.items()
        return np.sum(
            [self.weights_[name] * np.ravel(m.predict(X)).astype(float) for name, m in each], axis=0
        )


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
