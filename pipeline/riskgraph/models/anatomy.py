"""What can be told of an unfitted estimator, be it a pipeline, a wrapper or duck-typed."""

from collections.abc import Iterator
from typing import Any

import sklearn
from sklearn.base import DensityMixin
from sklearn.compose import TransformedTargetRegressor
from sklearn.model_selection import GridSearchCV, RandomizedSearchCV
from sklearn.neighbors import KernelDensity
from sklearn.pipeline import Pipeline
from sklearn.utils import get_tags
from sklearn.utils.metadata_routing import get_routing_for_object
from sklearn.utils.validation import has_fit_parameter

from riskgraph.models.density import Standardised
from riskgraph.models.iterates import Iterate

_TASKS = {"classifier": "classification", "regressor": "regression", "density_estimator": "density"}


def layers(estimator: Any) -> Iterator[tuple[str, Any]]:
    """The estimator, and each that does the predicting inside it, with the prefix of its parameters."""
    prefix = ""
    while True:
        yield prefix, estimator
        if isinstance(estimator, Pipeline) and estimator.steps:
            name, estimator = estimator.steps[-1]
        elif isinstance(estimator, TransformedTargetRegressor) and estimator.regressor is not None:
            name, estimator = "regressor", estimator.regressor
        elif isinstance(estimator, Standardised | Iterate):
            name, estimator = "estimator", estimator.estimator
        else:
            return
        prefix += f"{name}__"


def innermost(estimator: Any) -> Any:
    return list(layers(estimator))[-1][1]


def parameters(estimator: Any) -> dict[str, Any]:
    return estimator.get_params(deep=True) if hasattr(estimator, "get_params") else {}


def _tags(estimator: Any) -> Any:
    try:
        return get_tags(estimator)
    except (AttributeError, TypeError):  # duck-typed estimators have none
        return None


def task_of(estimator: Any) -> str | None:
    inner = innermost(estimator)
    if isinstance(inner, DensityMixin | KernelDensity):
        return "density"
    tags = _tags(inner)
    return _TASKS.get(getattr(tags, "estimator_type", None) or getattr(inner, "_estimator_type", ""))


def takes_kernel(estimator: Any) -> bool:
    tags = _tags(estimator)
    return tags is not None and bool(tags.input_tags.pairwise)


def routes_metadata() -> bool:
    return bool(sklearn.get_config()["enable_metadata_routing"])


def weight_argument(estimator: Any) -> str | None:
    """The argument of `fit` that takes the rows' weights to the estimator that predicts, if one does."""
    if has_fit_parameter(estimator, "sample_weight"):
        return "sample_weight"
    if routes_metadata():
        routed = get_routing_for_object(estimator).consumes("fit", ["sample_weight"])
        return "sample_weight" if routed else None
    if isinstance(estimator, Pipeline):
        name, last = estimator.steps[-1]
        # After a sampler, the weights would no longer match the rows.
        resamples = any(hasattr(step, "fit_resample") for _, step in estimator.steps)
        inner = None if resamples or not hasattr(last, "fit") else weight_argument(last)
        return inner and f"{name}__{inner}"
    if isinstance(estimator, TransformedTargetRegressor):
        return "sample_weight" if estimator.regressor is None else weight_argument(estimator.regressor)
    if isinstance(estimator, GridSearchCV | RandomizedSearchCV | Standardised | Iterate):
        return weight_argument(estimator.estimator)
    return None


def fit_argument(estimator: Any, name: str) -> str:
    """`name` as the estimator's `fit` takes it: a bare one is meant for a pipeline's last step."""
    if not isinstance(estimator, Pipeline) or routes_metadata():
        return name
    if "__" in name and name.partition("__")[0] in estimator.named_steps:
        return name
    step, last = estimator.steps[-1]
    return f"{step}__{fit_argument(last, name)}"


def package_of(value: Any) -> set[str]:
    return {base.__module__.partition(".")[0] for base in type(value).__mro__}


def splits_by_itself(estimator: Any, rows: int) -> bool:
    """Whether some part of it draws its own validation rows, knowing nothing of groups, time or copies."""
    for name, value in parameters(estimator).items():
        last = name.rpartition("__")[2]
        if last == "cv" and not (isinstance(value, str) and value == "prefit"):
            return True
        if last in ("early_stopping", "probability") and value is True:
            return True
        # Histogram boosting stops early by default on this many rows.
        if last == "early_stopping" and isinstance(value, str) and rows > 10_000:
            return True
    inner = innermost(estimator)
    return type(inner).__name__.startswith("GradientBoosting") and inner.n_iter_no_change is not None
