"""Each preset's estimator and grid. Every list of values runs from the simplest."""

import math
from typing import Any

from sklearn.compose import TransformedTargetRegressor
from sklearn.dummy import DummyClassifier, DummyRegressor
from sklearn.ensemble import (
    HistGradientBoostingClassifier,
    HistGradientBoostingRegressor,
    RandomForestClassifier,
    RandomForestRegressor,
)
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.mixture import GaussianMixture
from sklearn.neighbors import KernelDensity, KNeighborsClassifier, KNeighborsRegressor
from sklearn.neural_network import MLPClassifier, MLPRegressor
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC, SVR
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

from riskgraph.describe.models.search import Grid

# Where each parameter most often does well.
_PROMISING: dict[str, float] = {"C": 1, "alpha": 1, "n_neighbors": 15, "min_samples_leaf": 1}
_PROMISING |= {"max_leaf_nodes": 16, "max_iter": 100, "n_components": 3, "bandwidth": 0.4}


def grid_search(estimator: Any, grid: dict[str, list], has_budget: bool, **promising: float) -> Grid:
    """A budget may try only the first settings, so under one each list begins at its most promising value.

    Otherwise all are tried, and their order gives a tie to the simplest, and a capacity curve its axis.
    """
    simplest = {key: "low" if values[0] <= values[-1] else "high" for key, values in grid.items()}
    if has_budget:
        grid = {key: _nearest_first(values, (_PROMISING | promising)[key]) for key, values in grid.items()}
    return Grid(estimator, grid, simplest=simplest)


def _nearest_first(values: list, promising: float) -> list:
    return sorted(values, key=lambda value: round(abs(math.log(value / promising)), 9))


def supervised(classifies: bool, rows: int) -> dict[str, tuple[Any, dict[str, list]]]:
    # Nested splits leave about half the rows to find neighbours among.
    neighbours = {"n_neighbors": [k for k in (101, 51, 25, 15, 9, 5, 3, 1) if k == 1 or k < rows / 3]}
    penalties = {"C": [0.1, 1, 10, 100]}
    leaves = {"max_leaf_nodes": [2, 4, 8, 16, 32, 64, 128, 512]}
    leaf_sizes = {"min_samples_leaf": [10, 1]}
    rounds = {"max_leaf_nodes": [4, 16], "max_iter": [10, 25, 50, 100, 200]}
    decay = {"alpha": [1, 0.01]}
    # Boosting's own early stopping would split the rows with no regard for groups or time.
    boosting = {"early_stopping": False, "min_samples_leaf": 20 if rows >= 200 else 5}
    if classifies:
        return {
            "baseline": (DummyClassifier(), {}),
            "linear": (LogisticRegression(max_iter=1000), {"C": [0.001, 0.01, 0.1, 1, 10, 100]}),
            "neighbours": (KNeighborsClassifier(), neighbours),
            "svm": (SVC(), penalties),
            "tree": (DecisionTreeClassifier(), leaves),
            "forest": (RandomForestClassifier(), leaf_sizes),
            "boosting": (HistGradientBoostingClassifier(**boosting), rounds),
            "mlp": (MLPClassifier((64,), max_iter=300, learning_rate_init=0.003), decay),
        }
    return {
        "baseline": (DummyRegressor(), {}),
        "linear": (Ridge(), {"alpha": [100_000, 10_000, 1000, 100, 10, 1, 0.1, 0.001]}),
        "neighbours": (KNeighborsRegressor(), neighbours),
        "svm": (with_scaled_target(SVR()), penalties),
        "tree": (DecisionTreeRegressor(), leaves),
        "forest": (RandomForestRegressor(max_features=1 / 3), leaf_sizes),
        "boosting": (HistGradientBoostingRegressor(**boosting), rounds),
        "mlp": (with_scaled_target(MLPRegressor(hidden_layer_sizes=(64,), max_iter=300)), decay),
    }


def with_scaled_target(regressor: Any) -> TransformedTargetRegressor:
    return TransformedTargetRegressor(regressor, transformer=StandardScaler())


def densities() -> dict[str, tuple[Any, dict[str, list]]]:
    return {
        "baseline": (GaussianMixture(covariance_type="diag"), {}),
        "gaussian": (GaussianMixture(), {}),
        "mixture": (GaussianMixture(n_init=2, reg_covar=1e-4), {"n_components": [1, 2, 3, 4, 6, 8]}),
        "kde": (KernelDensity(), {"bandwidth": [1.5, 1, 0.6, 0.4, 0.25, 0.15, 0.1, 0.05]}),
    }
