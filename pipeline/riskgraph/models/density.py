"""Scaling for density estimators."""

from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, DensityMixin, clone
from sklearn.preprocessing import StandardScaler


def has_mixed_names(X: Any) -> bool:
    """scikit-learn refuses a frame in which only some columns are named by text."""
    return isinstance(X, pd.DataFrame) and len({type(name) is str for name in X.columns}) > 1


def _acceptable(X: Any) -> Any:
    return X.to_numpy() if has_mixed_names(X) else X


class Standardised(DensityMixin, BaseEstimator):
    """Fits a density to standardised columns, and reports it in the original units.

    A scaler in a pipeline would leave the density in scaled units, where it cannot be compared with others.
    """

    def __init__(self, estimator: Any) -> None:
        self.estimator = estimator

    def fit(self, X: Any, y: Any = None, **arguments: Any) -> Self:
        X = _acceptable(X)
        self.scaler_ = StandardScaler().fit(X)
        self.estimator_ = clone(self.estimator, safe=False).fit(self.scaler_.transform(X), **arguments)
        return self

    def score_samples(self, X: Any) -> np.ndarray:
        scaled = self.scaler_.transform(_acceptable(X))
        return self.estimator_.score_samples(scaled) - np.log(self.scaler_.scale_).sum()

    def score(self, X: Any, y: Any = None) -> float:
        return float(self.score_samples(X).mean())
