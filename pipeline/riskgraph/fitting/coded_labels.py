"""A fitted classifier that was given codes for labels, made to speak in labels again."""

from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, clone


class CodedLabels(ClassifierMixin, BaseEstimator):
    """Stored models refer to this class by its module and name, so both must stay."""

    def __init__(self, estimator: Any) -> None:
        self.estimator = estimator

    @classmethod
    def around(cls, fitted: Any, classes: np.ndarray) -> Self:
        wrapper = cls(fitted)
        wrapper.estimator_, wrapper.classes_ = fitted, classes
        return wrapper

    def fit(self, X: Any, y: Any, **arguments: Any) -> Self:
        self.classes_, codes = np.unique(y, return_inverse=True)
        self.estimator_ = clone(self.estimator).fit(X, codes, **arguments)
        return self

    def predict(self, X: Any) -> np.ndarray:
        return self.classes_[self.estimator_.predict(X).astype(int)]

    def predict_proba(self, X: Any) -> np.ndarray:
        return self.estimator_.predict_proba(X)
