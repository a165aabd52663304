"""The baseline, under a loss for which its constant must be searched."""

import copy
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.dummy import DummyClassifier, DummyRegressor
from sklearn.utils.metaestimators import available_if

from riskgraph.describe.data.truth import Truth
from riskgraph.describe.losses.base import Loss
from riskgraph.describe.losses.best_constant import best_constant
from riskgraph.estimators.least_cost import LeastCostClassifier


class BestConstant(BaseEstimator):
    """`like` has the study's task and classes."""

    def __init__(self, loss: Loss, like: Truth) -> None:
        self.loss, self.like = loss, like

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        y, like = np.ravel(y), self.like
        codes = {label: code for code, label in enumerate(like.class_names)}
        values = (
            np.array([codes[label] for label in y.tolist()], dtype=np.int32) if codes else y.astype(float)
        )
        best = best_constant(self.loss, Truth(like.task, values, sample_weight, like.classes, like.positive))
        if codes:
            costs = {label: {other: float(codes[other] != best) for other in codes} for label in codes}
            self.estimator_: Any = LeastCostClassifier(DummyClassifier(), costs)
            self.classes_ = np.unique(y)
        else:
            self.estimator_ = DummyRegressor(strategy="constant", constant=float(best))
        self.estimator_.fit(X, y, sample_weight=sample_weight)
        return self

    def predict(self, X: Any) -> np.ndarray:
        return self.estimator_.predict(X)

    @available_if(lambda self: self.like.class_count)
    def predict_proba(self, X: Any) -> np.ndarray:
        return self.estimator_.predict_proba(X)

    def __reduce_ex__(self, protocol: Any) -> Any:
        """Once fitted it is stored as the plain estimator that it found, which needs no loss's code."""
        return (
            (copy.copy, (self.estimator_,))
            if hasattr(self, "estimator_")
            else super().__reduce_ex__(protocol)
        )
