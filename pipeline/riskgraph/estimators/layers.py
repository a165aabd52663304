"""The estimator that does the predicting inside pipelines and wrappers, and what it offers."""

import sys
from collections.abc import Iterator
from typing import Any

from sklearn.pipeline import Pipeline

from riskgraph.estimators.density import Standardised
from riskgraph.estimators.iterates import Iterate
from riskgraph.estimators.per_target import PerTarget
from riskgraph.estimators.survival import ByRegression

_SURVIVAL_SCORES = ("concordance_index_ipcw", "integrated_brier_score", "cumulative_dynamic_auc")


def is_a(value: Any, module: str, *classes: str) -> bool:
    """`isinstance`, without the time that importing the module takes: if it is not loaded, nothing is one."""
    loaded = sys.modules.get(module)
    return any(isinstance(value, getattr(loaded, name, ())) for name in classes)


def is_search(estimator: Any) -> bool:
    return any(base.__name__ == "BaseSearchCV" for base in type(estimator).__mro__)


def transforms_target(estimator: Any) -> bool:
    return is_a(estimator, "sklearn.compose", "TransformedTargetRegressor")


def is_survival_scorer(estimator: Any) -> bool:
    """Whether it is one of scikit-survival's wrappers, which only change an estimator's `score`."""
    return is_a(estimator, "sksurv.metrics", *(f"as_{name}_scorer" for name in _SURVIVAL_SCORES))


def layers(estimator: Any) -> Iterator[tuple[str, Any]]:
    """The estimator, and each that does the predicting inside it, with the prefix of its parameters."""
    prefix = ""
    while True:
        yield prefix, estimator
        if isinstance(estimator, Pipeline) and estimator.steps:
            name, estimator = estimator.steps[-1]
        elif isinstance(estimator, ByRegression) or (
            transforms_target(estimator) and estimator.regressor is not None
        ):
            name, estimator = "regressor", estimator.regressor
        elif isinstance(estimator, Standardised | Iterate | PerTarget) or is_survival_scorer(estimator):
            name, estimator = "estimator", estimator.estimator
        else:
            return
        prefix += f"{name}__"


def innermost(estimator: Any) -> Any:
    return list(layers(estimator))[-1][1]


def parameters(estimator: Any) -> dict[str, Any]:
    return estimator.get_params(deep=True) if hasattr(estimator, "get_params") else {}


def may_offer(estimator: Any, method: str) -> bool:
    """Whether it has the method, or may once its `fit` has chosen a default estimator, as a stack's does."""
    if hasattr(estimator, method):
        return True
    inner = innermost(estimator)
    return hasattr(type(inner), method) and any(
        name.endswith("estimator") and value is None for name, value in parameters(inner).items()
    )


def package_of(value: Any) -> set[str]:
    return {str(base.__module__).partition(".")[0] for base in type(value).__mro__}


def needs_codes(classifier: Any) -> bool:
    """XGBoost takes only the labels 0, 1, 2, ..."""
    return "xgboost" in package_of(innermost(classifier))
