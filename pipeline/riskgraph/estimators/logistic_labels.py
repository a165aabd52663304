"""Logistic regression of many labels at once."""

from typing import Any, Self

import numpy as np
from scipy import sparse
from scipy.optimize import minimize
from scipy.special import expit, logit
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils import gen_batches
from sklearn.utils.validation import validate_data

from riskgraph.estimators.per_target import CERTAIN, TargetColumns

# Labels are solved together while their scores, and their coefficients, are at most so many.
_CELLS = 2**17


class LogisticLabels(ClassifierMixin, BaseEstimator):
    """What `LogisticRegression(C)` finds for each label, without the cost of calling it for each."""

    def __init__(self, C: float = 1.0, tol: float = 1e-3) -> None:
        self.C, self.tol = C, tol

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        X, y = validate_data(self, X, accept_sparse="csr", dtype=float), np.asarray(y)
        weights = np.ones(len(y)) if sample_weight is None else np.asarray(sample_weight, float)
        varying, constants, _ = TargetColumns.of(self, y, weights)
        self.classes_, self.coef_ = np.arange(y.shape[1]), np.zeros((y.shape[1], X.shape[1]))
        self.intercept_ = np.where(constants, CERTAIN, -CERTAIN)
        for batch in gen_batches(len(varying), max(1, _CELLS // max(X.shape))) if len(varying) else ():
            places = varying[batch]
            point = self._solve(X, y[:, places].astype(float), weights)
            self.intercept_[places], self.coef_[places] = point[0], point[1:].T
        return self

    def _solve(self, X: Any, y: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """A column for each label, with its intercept first."""
        shares, squares = weights @ y / weights.sum(), X.multiply(X) if sparse.issparse(X) else X * X
        # In units of the curvature at the start, rare and common labels converge alike.
        curvature = np.outer(np.append(weights.sum(), squares.T @ weights), shares * (1 - shares))
        curvature[1:] += 1 / self.C
        units, start = curvature**-0.5, np.zeros(curvature.shape)
        start[0] = logit(shares)

        def objective(flat: np.ndarray) -> tuple[float, np.ndarray]:
            point = start + units * flat.reshape(units.shape)
            scores, penalised = point[0] + X @ point[1:], point[1:] / self.C
            losses = np.log1p(np.exp(-np.abs(scores))) + np.maximum(scores, 0) - y * scores
            pull = weights[:, None] * (expit(scores) - y)
            slope = np.vstack([pull.sum(axis=0), X.T @ pull + penalised])
            return (weights @ losses).sum() + (penalised * point[1:]).sum() / 2, (units * slope).ravel()

        options = {"gtol": self.tol, "ftol": self.tol**2, "maxiter": 300}
        found = minimize(objective, np.zeros(units.size), method="L-BFGS-B", jac=True, options=options).x
        return start + units * found.reshape(units.shape)

    def decision_function(self, X: Any) -> np.ndarray:
        return validate_data(self, X, accept_sparse="csr", reset=False) @ self.coef_.T + self.intercept_

    def predict_proba(self, X: Any) -> np.ndarray:
        return expit(self.decision_function(X))

    def predict(self, X: Any) -> np.ndarray:
        return (self.decision_function(X) > 0).astype(int)
