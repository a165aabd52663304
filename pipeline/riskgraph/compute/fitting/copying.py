"""Which estimators can do without a copy of their rows, and which can work in place on rows of their own."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.pipeline import Pipeline

from riskgraph.compute.fitting.paths.common import is_exactly
from riskgraph.compute.fitting.uncut import Uncut, to_change, to_read
from riskgraph.describe.data.features import copied, is_large

_SCALERS = ("StandardScaler", "MinMaxScaler", "MaxAbsScaler", "RobustScaler")
# By package, the classes that never write to dense rows. A subclass might.
_READERS = {
    "sklearn.linear_model": ("LogisticRegression",),
    "sklearn.ensemble": (
        *("HistGradientBoostingClassifier", "HistGradientBoostingRegressor"),
        *("RandomForestClassifier", "RandomForestRegressor", "ExtraTreesClassifier", "ExtraTreesRegressor"),
    ),
    "riskgraph.estimators.prepare": ("Prepare", "NativeColumns"),
}
# These never write either. And they bin their rows, so the order in memory does not bear on their sums.
_BOOSTERS = {
    "lightgbm": ("LGBMClassifier", "LGBMRegressor"),
    "xgboost": ("XGBClassifier", "XGBRegressor"),
    "riskgraph.estimators.catboost_estimators": ("CatBoostClassifier", "CatBoostRegressor"),
}


def given_to(estimator: Any, X: Any) -> Any:
    """The rows for one call of the estimator's. It may get shared ones if it is known only to read them."""
    if not are_many(X) or (isinstance(X, Uncut) and not X.transformers) or not only_reads(estimator):
        return to_change(X)
    X = to_read(X)
    if _is_among(estimator, _BOOSTERS) and not sparse.issparse(X):
        return X
    is_like_a_copy = isinstance(X, np.ndarray) and X.dtype != object and X.flags.forc
    return X if is_like_a_copy else copied(X)


def are_many(X: Any) -> bool:
    """Whether a copy of the rows costs more than finding out if it is needed."""
    return isinstance(X, Uncut) or (isinstance(X, np.ndarray | pd.DataFrame) and is_large(X.size))


def only_reads(estimator: Any) -> bool:
    """Whether it is known to leave dense rows as they are, as is every step if it is a pipeline."""
    if type(estimator) is Pipeline:
        return all(only_reads(step) for _, step in estimator.steps)
    return _is_copying_scaler(estimator) or _is_among(estimator, _READERS) or _is_among(estimator, _BOOSTERS)


@contextmanager
def scaling_in_place(estimator: Any) -> Iterator[None]:
    """Inside it, a scaler, or one that begins a pipeline, overwrites its rows. They must be its own."""
    first = estimator
    # A pipeline with a memory would key its cache by the changed setting, and keep it in a clone.
    while type(first) is Pipeline and first.memory is None and len(first.steps) > 1:
        first = first.steps[0][1]
    if not _is_copying_scaler(first):
        yield
        return
    first.copy = False
    try:
        yield
    finally:
        first.copy = True


def _is_copying_scaler(estimator: Any) -> bool:
    return is_exactly(estimator, "sklearn.preprocessing", *_SCALERS) and estimator.copy is True


def _is_among(estimator: Any, classes: Mapping[str, tuple[str, ...]]) -> bool:
    return any(is_exactly(estimator, package, *names) for package, names in classes.items())
