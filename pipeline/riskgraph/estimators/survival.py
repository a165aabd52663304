"""Models of the time to an event."""

from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator

from riskgraph.estimators.kaplan_meier import durations_and_events, kaplan_meier


class KaplanMeier(BaseEstimator):
    """Gives every row the training rows' survival curve, and the same risk score."""

    def fit(self, X: Any, y: np.ndarray, sample_weight: Any = None) -> Self:
        self.curve_ = kaplan_meier(*durations_and_events(y), sample_weight)
        return self

    def predict(self, X: Any) -> np.ndarray:
        return np.zeros(X.shape[0] if hasattr(X, "shape") else len(X))

    def survival_at(self, X: Any, times: Any) -> np.ndarray:
        return np.tile(self.curve_.at(times), (len(self.predict(X)), 1))
