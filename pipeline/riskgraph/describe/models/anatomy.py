"""What can be told of an unfitted estimator, be it a pipeline, a wrapper or duck-typed."""

import dis
import inspect
import sys
from collections.abc import Iterable
from typing import Any

import sklearn
from sklearn.base import DensityMixin
from sklearn.pipeline import Pipeline
from sklearn.utils import get_tags
from sklearn.utils.metadata_routing import MetadataRouter, get_routing_for_object
from sklearn.utils.validation import has_fit_parameter

from riskgraph.describe.data.targets import DENSITY, KINDS, SURVIVAL, TargetKind
from riskgraph.estimators.density import Standardised
from riskgraph.estimators.iterates import Iterate
from riskgraph.estimators.layers import (
    innermost,
    is_a,
    is_search,
    layers,
    may_offer,
    package_of,
    parameters,
    transforms_target,
)
from riskgraph.estimators.survival import ByRegression
from riskgraph.estimators.survival_answers import takes_signed_durations

_OF_PLAIN_TARGETS = ("sklearn", "lightgbm", "xgboost", "catboost")


def is_frozen(estimator: Any) -> bool:
    return is_a(estimator, "sklearn.frozen", "FrozenEstimator")


def holds_frozen(estimator: Any) -> bool:
    return "sklearn.frozen" in sys.modules and any(map(is_frozen, parts(estimator).values()))


def is_multi_output(estimator: Any) -> bool:
    """scikit-learn's wrappers that fit a clone to each target."""
    return is_a(estimator, "sklearn.multioutput", "MultiOutputRegressor", "MultiOutputClassifier")


def is_baseline(estimator: Any) -> bool:
    inner = innermost(estimator)
    is_dummy = is_a(inner, "sklearn.dummy", "DummyClassifier", "DummyRegressor")
    return is_dummy or is_a(inner, "riskgraph.estimators.survival", "KaplanMeier")


def parts(estimator: Any) -> dict[str, Any]:
    """The estimator, under "", and each one inside it under its parameter's name. Frozen ones stay shut."""
    found = {"": estimator} | {name: each for name, each in parameters(estimator).items() if _can_fit(each)}
    shut = tuple(name and f"{name}__" for name, each in found.items() if is_frozen(each))
    return {name: each for name, each in found.items() if not (name and name.startswith(shut))}


def _can_fit(value: Any) -> bool:
    return hasattr(value, "fit") and not isinstance(value, type)


def _tags(estimator: Any) -> Any:
    try:
        return get_tags(estimator)
    except (AttributeError, TypeError):  # duck-typed estimators have none
        return None


def task_of(estimator: Any, is_censored: bool = False) -> str | None:
    """The name of the kind of target that it predicts, if it says.

    Where the target `is_censored`, only the usual libraries' word counts, since scikit-learn has no tag for
    survival, and others' estimators of it pass for regressors.
    """
    inner = innermost(estimator)
    is_ours = any(isinstance(layer, ByRegression) for _, layer in layers(estimator))
    if is_ours or "sksurv" in package_of(inner) or (is_censored and takes_signed_durations(inner)):
        return SURVIVAL.name
    if is_censored and is_search(inner):
        return task_of(inner.estimator, not takes_signed_durations(inner.estimator))
    if is_censored and type(inner).__module__.partition(".")[0] not in _OF_PLAIN_TARGETS:
        return None
    if isinstance(inner, DensityMixin) or is_a(inner, "sklearn.neighbors", "KernelDensity"):
        return DENSITY.name
    tag = getattr(_tags(inner), "estimator_type", None) or getattr(inner, "_estimator_type", "")
    return next((kind.name for kind in KINDS.values() if kind.estimator_type == tag), None)


def may_answer(kind: TargetKind, estimator: Any, methods: Iterable[str]) -> bool:
    """Whether it can be asked one of these, or may be once it is fitted."""
    known = kind.answering(estimator)
    return any(
        name in known or (not hasattr(estimator, name) and may_offer(estimator, name)) for name in methods
    )


def takes_kernel(estimator: Any) -> bool:
    tags = _tags(estimator)
    return tags is not None and bool(tags.input_tags.pairwise)


def routes_metadata() -> bool:
    return bool(sklearn.get_config()["enable_metadata_routing"])


def weight_argument(estimator: Any) -> str | None:
    """The argument of `fit` that takes the rows' weights to the estimator that predicts, if one does."""
    if not routes_metadata() and (members := _members(estimator)):
        return "sample_weight" if all(weight_argument(each) == "sample_weight" for each in members) else None
    if is_a(estimator, "riskgraph.estimators.threshold", "Threshold"):
        return weight_argument(estimator.estimator) and "sample_weight"
    if not routes_metadata() and is_multi_output(estimator):  # it refuses weights that it cannot pass on
        return "sample_weight" if has_fit_parameter(estimator.estimator, "sample_weight") else None
    if has_fit_parameter(estimator, "sample_weight"):
        return "sample_weight"
    if routes_metadata() and isinstance(routing := get_routing_for_object(estimator), MetadataRouter):
        return "sample_weight" if routing.consumes("fit", ["sample_weight"]) else None
    if isinstance(estimator, Pipeline):
        name, last = estimator.steps[-1]
        # After a sampler, the weights would no longer match the rows.
        resamples = any(hasattr(step, "fit_resample") for _, step in estimator.steps)
        inner = None if resamples or not hasattr(last, "fit") else weight_argument(last)
        return inner and f"{name}__{inner}"
    if transforms_target(estimator):
        return "sample_weight" if estimator.regressor is None else weight_argument(estimator.regressor)
    if _hands_arguments_on(estimator):
        return weight_argument(estimator.estimator)
    return _weight_argument_in_keywords(estimator)


def _members(estimator: Any) -> list[Any]:
    """The estimators of a vote or a stack, each of which would be given the weights."""
    names = "VotingClassifier", "VotingRegressor", "StackingClassifier", "StackingRegressor"
    if not is_a(estimator, "sklearn.ensemble", *names):
        return []
    members = [member for _, member in estimator.estimators] + [getattr(estimator, "final_estimator", None)]
    return list(filter(_can_fit, members))


def _hands_arguments_on(estimator: Any) -> bool:
    """scikit-learn's other wrappers take `**params` too, but refuse any unless metadata is routed."""
    if is_a(estimator, "sklearn.feature_selection", "RFE"):
        return not is_a(estimator, "sklearn.feature_selection", "RFECV")
    if is_a(estimator, "sklearn.multioutput", "RegressorChain"):
        return _can_fit(estimator.estimator)
    return is_search(estimator) or isinstance(estimator, Standardised | Iterate)


def _weight_argument_in_keywords(estimator: Any) -> str | None:
    """For a `fit(X, y, **keywords)` that passes them to its base class, or to the estimators it holds."""
    for fit in (vars(base)["fit"] for base in type(estimator).__mro__ if "fit" in vars(base)):
        if not inspect.isfunction(fit := inspect.unwrap(fit)):
            return None
        if "sample_weight" in inspect.signature(fit).parameters:
            return "sample_weight"
        if fit.__module__.partition(".")[0] in ("sklearn", "imblearn") or not _reads_keywords(fit):
            return None
    held = [each for name, each in parts(estimator).items() if name and "__" not in name]
    arguments = {weight_argument(each) for each in held if hasattr(each, "predict")}
    return arguments.pop() if len(arguments) == 1 else None


def _reads_keywords(function: Any) -> bool:
    """One that takes them only to ignore them would be fitted without weights, and with no notice."""
    keywords = inspect.getfullargspec(function).varkw
    # Newer Pythons load two variables in one instruction.
    read = (step.argval for step in dis.get_instructions(function) if step.opname.startswith("LOAD_"))
    return keywords is not None and any(
        keywords in (names if isinstance(names, tuple) else (names,)) for names in read
    )


def fit_argument(estimator: Any, name: str) -> str:
    """`name` as the estimator's `fit` takes it: a bare one is meant for a pipeline's last step."""
    if not isinstance(estimator, Pipeline) or routes_metadata():
        return name
    if "__" in name and name.partition("__")[0] in estimator.named_steps:
        return name
    step, last = estimator.steps[-1]
    return f"{step}__{fit_argument(last, name)}"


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
