"""What others' survival models take and answer: which way a score points, and the curves at some times."""

from typing import Any

import numpy as np
from sklearn.pipeline import Pipeline
from sklearn.utils import gen_batches

from riskgraph.estimators.kaplan_meier import durations_and_events
from riskgraph.estimators.layers import innermost, is_a, is_search, is_survival_scorer, package_of

# A curve has a value for each distinct duration of the training rows, so few are asked for at once.
_CELLS_AT_ONCE = 4_000_000
SURVIVAL_BOOSTERS = ("GradientBoostingSurvivalAnalysis", "ComponentwiseGradientBoostingSurvivalAnalysis")


def takes_signed_durations(estimator: Any) -> bool:
    """Whether it is XGBoost or CatBoost with Cox's loss."""
    if not package_of(inner := innermost(estimator)) & {"xgboost", "catboost"}:
        return False
    losses = map(inner.get_params().get, ("objective", "loss_function"))
    return any(isinstance(each, str) and each in ("survival:cox", "Cox") for each in losses)


def signed_durations(y: np.ndarray) -> np.ndarray:
    """Negative where censored. They are ranks, since only their order counts and 0 can have no sign."""
    durations, events = durations_and_events(y)
    return (np.unique(durations, return_inverse=True)[1] + 1.0) * np.where(events, 1, -1)


def _held_by(estimator: Any) -> Any:
    """What answers for a search or a wrapper that only scores, or else None."""
    if is_search(estimator):
        return getattr(estimator, "best_estimator_", estimator.estimator)
    return getattr(estimator, "estimator_", estimator.estimator) if is_survival_scorer(estimator) else None


def _learner(estimator: Any) -> Any:
    """The estimator whose scores these are, also inside a search or a stack."""
    inner = innermost(estimator)
    is_stack = is_a(inner, "sksurv.meta", "Stacking") and hasattr(inner.meta_estimator, "score")
    held = inner.meta_estimator if is_stack else _held_by(inner)
    return inner if held is None else _learner(held)


def predicts_durations(estimator: Any) -> bool:
    """Whether its `predict` grows with the duration, and not the risk, as scikit-survival's `score` tells."""
    learner = _learner(estimator)
    if is_a(learner, "sksurv.ensemble", *SURVIVAL_BOOSTERS):  # these say so only once they are fitted
        return bool(learner.loss != "coxph")
    return not getattr(learner, "_predict_risk_score", True)


def has_scores(estimator: Any) -> bool:
    """scikit-survival's wrappers have no `predict` until they are fitted."""
    return hasattr(estimator, "predict") or hasattr(_learner(estimator), "predict")


def has_curves(estimator: Any) -> bool:
    """Whether it has `survival_at`, or scikit-survival's method for that. Some have one that only raises."""
    if isinstance(estimator, Pipeline):
        return has_curves(estimator[-1])
    if (held := _held_by(estimator)) is not None:
        return has_curves(held)
    if hasattr(estimator, "survival_at"):
        return True
    learner = _learner(estimator)
    lacks = getattr(learner, "low_memory", False) or not getattr(learner, "fit_baseline_model", True)
    return hasattr(estimator, "predict_survival_function") and not (lacks or predicts_durations(learner))


def survival_at(fitted: Any, X: Any, times: np.ndarray) -> np.ndarray:
    """The chance to be free of the event beyond each of the `times`, shaped (row, time)."""
    if isinstance(fitted, Pipeline):
        for _, step in fitted.steps[:-1]:
            X = step.transform(X) if hasattr(step, "transform") else X
        return survival_at(fitted[-1], X, times)
    if (held := _held_by(fitted)) is not None:
        return survival_at(held, X, times)
    if hasattr(fitted, "survival_at"):
        return fitted.survival_at(X, times)
    known = getattr(fitted, "unique_times_", None) if "sksurv" in package_of(fitted) else None
    if known is None:
        # scikit-survival's step functions refuse a time beyond their last.
        curves = fitted.predict_survival_function(X)
        return np.array([each(np.minimum(times, getattr(each, "domain", [np.inf])[-1])) for each in curves])
    places = np.searchsorted(known, times, side="right") - 1
    parts = [
        fitted.predict_survival_function(getattr(X, "iloc", X)[batch], return_array=True)[:, places]
        for batch in gen_batches(np.shape(X)[0], max(1, _CELLS_AT_ONCE // len(known)))
    ]
    return np.where(places < 0, 1.0, np.vstack(parts))


class SurvivalPipeline(Pipeline):
    """A pipeline that gives the curves of its last step."""

    def survival_at(self, X: Any, times: Any) -> np.ndarray:
        """The chance to be free of the event beyond each of the `times`, shaped (row, time)."""
        return survival_at(self, X, np.atleast_1d(times))
