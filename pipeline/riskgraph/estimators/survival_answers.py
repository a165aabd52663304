"""What a survival model answers: which way its score points, and its curves at some times."""

from typing import Any

import numpy as np
from sklearn.pipeline import Pipeline
from sklearn.utils import gen_batches

from riskgraph.estimators.layers import innermost, is_a, is_search

# A curve has a value for each distinct duration of the training rows, so few are asked for at once.
_CELLS_AT_ONCE = 4_000_000
_BOOSTERS = ("GradientBoostingSurvivalAnalysis", "ComponentwiseGradientBoostingSurvivalAnalysis")
_SCORERS = tuple(
    f"as_{name}_scorer"
    for name in ("concordance_index_ipcw", "integrated_brier_score", "cumulative_dynamic_auc")
)


def _learner(estimator: Any) -> Any:
    """The estimator that does the predicting, also inside a search or one of scikit-survival's wrappers."""
    inner = innermost(estimator)
    if hasattr(inner, "best_estimator_"):
        return _learner(inner.best_estimator_)
    if is_a(inner, "sksurv.meta", "Stacking"):
        return _learner(inner.meta_estimator)
    return (
        _learner(inner.estimator) if is_search(inner) or is_a(inner, "sksurv.metrics", *_SCORERS) else inner
    )


def predicts_durations(estimator: Any) -> bool:
    """Whether it is one of scikit-survival's whose `predict` grows with the duration, and not the risk."""
    learner = _learner(estimator)
    if is_a(learner, "sksurv.svm", "FastSurvivalSVM", "FastKernelSurvivalSVM"):
        return bool(learner.rank_ratio < 1)
    if is_a(learner, "sksurv.ensemble", *_BOOSTERS):
        return bool(learner.loss != "coxph")
    return is_a(learner, "sksurv.linear_model", "IPCRidge")


def has_curves(estimator: Any) -> bool:
    """Whether it has `survival_at`, or scikit-survival's method for that. Some have one that only raises."""
    while isinstance(estimator, Pipeline):
        estimator = estimator[-1]
    learner = _learner(estimator)
    lacks = getattr(learner, "low_memory", False) or not getattr(learner, "fit_baseline_model", True)
    offers = hasattr(estimator, "predict_survival_function") or hasattr(estimator, "survival_at")
    return offers and not (lacks or predicts_durations(learner))


def survival_at(fitted: Any, X: Any, times: np.ndarray) -> np.ndarray:
    """The chance to be free of the event beyond each of the `times`, shaped (row, time)."""
    while isinstance(fitted, Pipeline):
        X, fitted = fitted[:-1].transform(X) if len(fitted) > 1 else X, fitted[-1]
    if hasattr(fitted, "survival_at"):
        return fitted.survival_at(X, times)
    if (known := getattr(fitted, "unique_times_", None)) is None:
        # scikit-survival's step functions refuse a time beyond their last.
        curves = fitted.predict_survival_function(X)
        return np.array([each(np.minimum(times, getattr(each, "domain", [np.inf])[-1])) for each in curves])
    places, rows = (
        np.searchsorted(known, times, side="right") - 1,
        X.shape[0] if hasattr(X, "shape") else len(X),
    )
    parts = [
        fitted.predict_survival_function(getattr(X, "iloc", X)[batch], return_array=True)[:, places]
        for batch in gen_batches(rows, max(1, _CELLS_AT_ONCE // len(known)))
    ]
    return np.where(places < 0, 1.0, np.vstack(parts))
