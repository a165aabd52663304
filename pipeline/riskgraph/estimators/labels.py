"""Wrappers that give a fitted classifier's labels: from its codes, or by the least expected cost."""

from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, ClassifierMixin, clone
from sklearn.utils.metaestimators import available_if


class CodedLabels(ClassifierMixin, BaseEstimator):
    """Predicts labels with a classifier, such as XGBoost's, that takes only the codes 0, 1, 2, ..."""

    def __init__(self, estimator: Any) -> None:
        self.estimator = estimator

    @classmethod
    def around(cls, fitted: Any, classes: np.ndarray) -> Self:
        wrapper = cls(fitted)
        wrapper.estimator_, wrapper.classes_ = fitted, classes
        return wrapper

    def fit(self, X: Any, y: Any, **arguments: Any) -> Self:
        self.classes_, codes = np.unique(y, return_inverse=True)
        arguments = with_coded_labels(arguments, self.classes_, self.classes_)
        self.estimator_ = clone(self.estimator).fit(X, codes, **arguments)
        return self

    def predict(self, X: Any) -> np.ndarray:
        return self.classes_[self.estimator_.predict(X).astype(int)]

    def predict_proba(self, X: Any) -> np.ndarray:
        return self.estimator_.predict_proba(X)


def with_coded_labels(arguments: dict[str, Any], seen: Any, classes: Any) -> dict[str, Any]:
    """`fit`'s arguments, with each label in an `eval_set` as its position among those `seen` in training."""
    return {
        name: [(X, _coded(y, seen, classes)) for X, y in value]
        if name.rpartition("__")[2] == "eval_set" and value is not None
        else value
        for name, value in arguments.items()
    }


def _coded(y: Any, seen: Any, classes: Any) -> Any:
    labels = pd.Index(np.ravel(y), dtype=object)
    if labels.isin(classes.tolist()).all():
        if not (is_seen := labels.isin(seen.tolist())).all():
            raise ValueError(f"eval_set has the class {labels[~is_seen][0]!r}, which the training rows lack")
        return np.searchsorted(seen, labels.to_numpy().astype(seen.dtype))
    if len(seen) == len(classes) and labels.isin(range(len(seen))).all():
        return y  # they are codes already
    unknown = labels[~labels.isin(classes.tolist())][0]
    raise ValueError(f"The labels in eval_set must be classes of the target; got {unknown!r}")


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
