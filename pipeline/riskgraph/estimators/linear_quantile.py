"""Linear quantile regression."""

from typing import Any, Self

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.utils.validation import validate_data

# The pinball loss's corner is rounded over these shares of the typical error, one after another.
_WIDTHS = (0.5, 0.1, 0.02)


class LinearQuantile(RegressorMixin, BaseEstimator):
    """A linear model of a quantile, with ridge's penalty on about ridge's scale.

    scikit-learn's `QuantileRegressor` solves a linear programme, which is far too slow on a large table.
    """

    def __init__(self, quantile: float = 0.5, alpha: float = 1.0) -> None:
        self.quantile, self.alpha = quantile, alpha

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        X, y = validate_data(self, X, np.ravel(y), accept_sparse="csr", dtype=float, y_numeric=True)
        weights = np.ones(len(y)) if sample_weight is None else np.asarray(sample_weight, dtype=float)
        shares, penalty = weights / weights.sum(), self.alpha / weights.sum()

        def quantile(values: np.ndarray, level: float) -> float:
            return float(np.quantile(values, level, weights=shares, method="inverted_cdf"))

        def objective(point: np.ndarray, width: float) -> tuple[float, np.ndarray]:
            errors, slopes = scaled - point[0] - X @ point[1:], point[1:]
            loss = shares @ (self.quantile * errors + width * np.logaddexp(0, -errors / width))
            pull = shares * (expit(-errors / width) - self.quantile)
            return loss + penalty / 2 * slopes @ slopes, np.append(pull.sum(), pull @ X + penalty * slopes)

        centre = quantile(y, self.quantile)
        scale = float(shares @ np.abs(y - centre)) or 1.0
        scaled, point = (y - centre) / scale, np.zeros(1 + X.shape[1])
        for width in _WIDTHS:
            typical = max(quantile(np.abs(scaled - point[0] - X @ point[1:]), 0.5), 1e-4)
            point = minimize(objective, point, (width * typical,), "L-BFGS-B", True, options={"ftol": 1e-7}).x
        self.coef_ = scale * point[1:]
        self.intercept_ = quantile(y - X @ self.coef_, self.quantile)
        return self

    def predict(self, X: Any) -> np.ndarray:
        return validate_data(self, X, accept_sparse="csr", reset=False) @ self.coef_ + self.intercept_
