"""Scaling for density estimators."""

from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, DensityMixin, clone
from sklearn.preprocessing import StandardScaler


class Standardised(DensityMixin, BaseEstimator):
    """Fits a density to standardised columns, and reports it in the original units.

    A scaler in a pipeline would leave the density in scaled units, where it cannot be compared with others.
    """

    def __init__(self, estimator: Any) -> None:
        self.estimator = estimator

    def fit(self, X: Any, y: Any = None, **arguments: Any) -> Self:
        self.scaler_ = StandardScaler().fit(X)
        self.estimator_ = clone(self.estimator, safe=False).fit(self.scaler_.transform(X), **arguments)
        return self

    def score_samples(self, X: Any) -> np.ndarray:
        return self.estimator_.score_samples(self.scaler_.transform(X)) - np.log(self.scaler_.scale_).sum()

    def score(self, X: Any, y: Any = None) -> float:
        return float(self.score_samples(X).mean())
