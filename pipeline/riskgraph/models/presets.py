"""Named models: the task's estimator with a sensible grid, behind preprocessing."""

import dataclasses
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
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
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC, SVR
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

from riskgraph.data.features import column_kind
from riskgraph.data.table import Table
from riskgraph.errors import check_choice, listed, refuse
from riskgraph.models.anatomy import innermost, task_of
from riskgraph.models.density import Standardised
from riskgraph.models.prepare import Prepare
from riskgraph.models.search import Grid, Search

SUPERVISED = ("baseline", "linear", "neighbours", "svm", "tree", "forest", "boosting", "mlp")
DENSITIES = ("baseline", "gaussian", "mixture", "kde")
PRESET_NAMES = tuple(dict.fromkeys(SUPERVISED + DENSITIES))


def default_models(task: str) -> tuple[str, ...]:
    return DENSITIES if task == "density" else ("baseline", "linear", "forest", "boosting")


def prepared(estimator: Any) -> Any:
    """`estimator`, or a Grid or Sample of it, behind the presets' imputing, encoding and scaling.

    All of that is fitted inside each split. In a grid, the estimator's parameters keep their own names.
    """
    if isinstance(estimator, Search) and dataclasses.is_dataclass(estimator):
        return dataclasses.replace(estimator, estimator=prepared(estimator.estimator))
    if isinstance(estimator, type) or not hasattr(estimator, "fit"):
        raise refuse("prepared's estimator", "an estimator", estimator, "Try rg.prepared(SVC()).")
    if task_of(estimator) == "density":
        return Standardised(estimator)
    return Pipeline([("prepare", Prepare()), ("model", estimator)])


def preset(argument: str, name: str, table: Table) -> Grid:
    check_choice(argument, name, PRESET_NAMES, "an estimator, a Grid, a Sample or a preset's name")
    suitable = DENSITIES if table.task == "density" else SUPERVISED
    if name not in suitable:
        raise refuse(argument, f"a preset for {table.task}", name, f"Use {listed(suitable)}.")
    if table.task == "density":
        _check_numbers(table.X)
        estimator, grid = _densities()[name]
    else:
        estimator, grid = _supervised(table.task == "classification", len(table))[name]
    if not isinstance(estimator, DummyClassifier | DummyRegressor):
        estimator = prepared(estimator)
    is_sparse = sparse.issparse(table.X) or isinstance(table.X, list) or np.ndim(table.X) == 1
    if name == "boosting" and is_sparse:
        estimator.set_params(prepare__dense=True)
    # Each list runs from the simplest value.
    simplest = {key: "low" if values[0] <= values[-1] else "high" for key, values in grid.items()}
    return Grid(estimator, grid, simplest=simplest)


def is_baseline(estimator: Any) -> bool:
    return isinstance(innermost(estimator), DummyClassifier | DummyRegressor)


def _supervised(classifies: bool, rows: int) -> dict[str, tuple[Any, dict[str, list]]]:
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
        "svm": (_with_scaled_target(SVR()), penalties),
        "tree": (DecisionTreeRegressor(), leaves),
        "forest": (RandomForestRegressor(max_features=1 / 3), leaf_sizes),
        "boosting": (HistGradientBoostingRegressor(**boosting), rounds),
        "mlp": (_with_scaled_target(MLPRegressor(hidden_layer_sizes=(64,), max_iter=300)), decay),
    }


def _with_scaled_target(regressor: Any) -> TransformedTargetRegressor:
    return TransformedTargetRegressor(regressor, transformer=StandardScaler())


def _densities() -> dict[str, tuple[Any, dict[str, list]]]:
    return {
        "baseline": (GaussianMixture(covariance_type="diag"), {}),
        "gaussian": (GaussianMixture(), {}),
        "mixture": (GaussianMixture(n_init=2, reg_covar=1e-4), {"n_components": [1, 2, 3, 4, 6, 8]}),
        "kde": (KernelDensity(), {"bandwidth": [1.5, 1, 0.6, 0.4, 0.25, 0.15, 0.1, 0.05]}),
    }


def _check_numbers(X: Any) -> None:
    argument, rule = "the features of a density preset", "dense numeric columns with no missing value"
    if sparse.issparse(X) or isinstance(X, list):
        raise refuse(argument, rule, type(X).__name__, "Pass an array or a frame.")
    frame = pd.DataFrame(X).infer_objects()
    if bad := [name for name in frame if column_kind(frame[name]) != "numeric" or frame[name].isna().any()]:
        raise refuse(argument, rule, bad, "Drop those columns, or name a target to predict.")
