"""Scaling for density estimators. A density in scaled units could not be compared with others."""

from collections.abc import Iterable
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, DensityMixin, clone
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import MaxAbsScaler, MinMaxScaler, RobustScaler, StandardScaler


def are_mixed(names: Iterable[Any]) -> bool:
    """Whether only some of a frame's columns are named by text, which scikit-learn refuses."""
    return len({type(name) is str for name in names}) > 1


def _acceptable(X: Any) -> Any:
    return X.to_numpy() if isinstance(X, pd.DataFrame) and are_mixed(X.columns) else X


class Standardised(DensityMixin, BaseEstimator):
    """Fits a density to standardised columns, and reports it in the original units."""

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


class ScaledDensity(Pipeline):
    """Scalers and then a density, which it reports in the units of the columns that it was given."""

    def score_samples(self, X: Any) -> np.ndarray:
        log_slopes = (
            np.log(step.scale_).sum() * (1 if isinstance(step, MinMaxScaler) else -1)
            for _, step in self.steps[:-1]
            if getattr(step, "scale_", None) is not None
        )
        return Pipeline(self.steps).score_samples(X) + sum(log_slopes)

    def score(self, X: Any, y: Any = None) -> float:
        return float(self.score_samples(X).mean())


def in_original_units(estimator: Any) -> Any:
    """A pipeline that only scales the columns gets the correction for it. Any other is left as it is."""
    if type(estimator) is not Pipeline:
        return estimator
    steps = [step for _, step in estimator.steps[:-1] if step not in (None, "passthrough")]
    scalers = StandardScaler, MinMaxScaler, MaxAbsScaler, RobustScaler
    only_scales = all(type(step) in scalers and not getattr(step, "clip", False) for step in steps)
    return ScaledDensity(**estimator.get_params(deep=False)) if only_scales else estimator
