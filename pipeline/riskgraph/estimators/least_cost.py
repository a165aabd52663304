"""Predicting the class of least expected cost."""

from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, clone
from sklearn.utils.metaestimators import available_if


def cheapest(probability: Any, costs: np.ndarray) -> np.ndarray:
    """The position of each row's cheapest class. Of those that only rounding tells apart, the first."""
    expected = probability @ costs
    is_lowest = expected <= expected.min(axis=-1, keepdims=True) + 1e-12 * np.abs(costs).max()
    return is_lowest.argmax(axis=-1).astype(np.int32)


class LeastCostClassifier(ClassifierMixin, BaseEstimator):
    """Predicts the class of least expected cost, going by an estimator's probabilities.

    `costs[true][predicted]` is by label.
    """

    def __init__(self, estimator: Any, costs: dict[Any, dict[Any, float]]) -> None:
        self.estimator, self.costs = estimator, costs

    @classmethod
    def around(cls, fitted: Any, costs: np.ndarray, classes: list[Any]) -> Self:
        rows = (dict(zip(classes, row, strict=True)) for row in costs.tolist())
        wrapper = cls(fitted, dict(zip(classes, rows, strict=True)))
        wrapper.estimator_, wrapper.classes_ = fitted, np.asarray(fitted.classes_)
        return wrapper

    def fit(self, X: Any, y: Any, **arguments: Any) -> Self:
        self.estimator_ = clone(self.estimator).fit(X, y, **arguments)
        self.classes_ = np.asarray(self.estimator_.classes_)
        return self

    def predict(self, X: Any) -> np.ndarray:
        costs = np.array([list(self.costs[label].values()) for label in self.classes_.tolist()])
        labels = np.array(list(self.costs), dtype=object if self.classes_.dtype.kind == "O" else None)
        return labels[cheapest(np.asarray(self.predict_proba(X), dtype=float), costs)]

    def predict_proba(self, X: Any) -> np.ndarray:
        return self.estimator_.predict_proba(X)

    @available_if(lambda self: hasattr(self.estimator, "decision_function"))
    def decision_function(self, X: Any) -> np.ndarray:
        return self.estimator_.decision_function(X)
