"""Fits on several threads: those that the user asked for, or idle cores that are lent to them.

Cores are lent only to estimators that give the same model, bit for bit, on any number of threads.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, NamedTuple

from riskgraph.describe.models.anatomy import parts
from riskgraph.estimators.layers import innermost, is_a, layers, package_of

_FORESTS = [
    f"{kind}{task}" for kind in ("RandomForest", "ExtraTrees") for task in ("Classifier", "Regressor")
]
_HISTOGRAM_BOOSTING = ("HistGradientBoostingClassifier", "HistGradientBoostingRegressor")
# Steps from these modules start no OpenMP threads, whose sums would round differently.
_SERIAL_STEPS = (
    *("riskgraph.", "sklearn.pipeline", "sklearn.compose", "sklearn.impute._base"),
    *("sklearn.preprocessing._data", "sklearn.preprocessing._encoders"),
)
# With any of these LightGBM samples rows, or sums them, thread by thread.
_BY_THREAD = ("boosting", "boost", "data_sample_strategy", "linear_tree", "linear_trees", "force_row_wise")


class Threads(NamedTuple):
    number: int = 1
    are_lent: bool = False


_allowed = ContextVar("threads", default=Threads())  # noqa: B039


def allowed_threads() -> Threads:
    return _allowed.get()


@contextmanager
def allowing(threads: Threads) -> Iterator[None]:
    token = _allowed.set(threads)
    try:
        yield
    finally:
        _allowed.reset(token)


def can_borrow(estimator: Any) -> bool:
    last = innermost(estimator)
    others = (type(each).__module__ for each in parts(estimator).values() if each is not last)
    if not all(module.startswith(_SERIAL_STEPS) for module in others):
        return False
    is_booster = type(last).__module__.startswith(("lightgbm", "catboost", "riskgraph.estimators.catboost"))
    is_ensemble = is_a(last, "sklearn.ensemble", *_FORESTS, *_HISTOGRAM_BOOSTING)
    return (is_booster and _thread_parameter(last) is not None) or (
        is_ensemble and type(last).__module__.startswith("sklearn.")
    )


def on_allowed_threads(estimator: Any) -> Any:
    """For a shared path or a curve, which predict by themselves, and keep no model."""
    if settings := _booster_threads(estimator):
        estimator.set_params(**settings)
    return estimator


def _booster_threads(estimator: Any) -> dict[str, Any]:
    """The parameters that give the allowed threads to each booster in it that has one thread."""
    settings: dict[str, Any] = {}
    for name, part in parts(estimator).items() if _allowed.get().number > 1 else ():
        prefix, parameter = name and f"{name}__", _thread_parameter(part)
        if parameter is not None and part.get_params().get(parameter) == 1:
            settings[prefix + parameter] = _allowed.get().number
            if "lightgbm" in package_of(part):
                settings[f"{prefix}deterministic"] = True
    return settings


@contextmanager
def fitting_on_threads(estimator: Any) -> Iterator[None]:
    """Only while it is fitted. A forest on several threads would add up its predictions in any order."""
    if _allowed.get().number == 1:
        yield
        return
    settings = _booster_threads(estimator)
    after: dict[str, Any] = {name: 1 for name in settings if not name.endswith("deterministic")}
    *_, (prefix, last) = layers(estimator)
    if is_a(last, "sklearn.ensemble", *_FORESTS) and last.n_jobs is None:
        settings[f"{prefix}n_jobs"], after[f"{prefix}n_jobs"] = _allowed.get().number, None
    if settings:
        estimator.set_params(**settings)
    yield
    # CatBoost's own classes refuse a change once they are fitted.
    for name, value in after.items():
        owner, _, parameter = name.rpartition("__")
        if "catboost" not in package_of(part := parts(estimator)[owner]):
            part.set_params(**{parameter: value})


def _thread_parameter(estimator: Any) -> str | None:
    """Of a booster whose random choices do not depend on its threads."""
    packages = package_of(estimator)
    if "lightgbm" in packages:
        settings = estimator.get_params()
        return None if settings["boosting_type"] == "goss" or any(map(settings.get, _BY_THREAD)) else "n_jobs"
    return "n_jobs" if "xgboost" in packages else "thread_count" if "catboost" in packages else None
