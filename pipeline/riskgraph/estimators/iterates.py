"""Estimators that stop at one iteration, for learners that have no parameter to do so."""

import inspect
from collections import deque
from collections.abc import Callable, Iterator
from itertools import islice
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, clone
from sklearn.utils import get_tags
from sklearn.utils.metaestimators import available_if

# LightGBM's other names for its number of rounds, and for stopping by itself.
LIGHTGBM_ROUNDS = frozenset(
    {"num_iterations", "num_iteration", "n_iter", "num_tree", "num_trees", "num_round", "num_rounds"}
    | {"nrounds", "num_boost_round", "max_iter"}
)
OWN_STOPPING = frozenset(
    {"early_stopping_round", "early_stopping_rounds", "early_stopping", "n_iter_no_change"}
)
# With these, later iterations rescale earlier trees, or there are no callbacks.
_CATBOOST_IN_FULL = (
    "model_shrink_rate",
    "monotone_constraints",
    "langevin",
    "posterior_sampling",
    "task_type",
)


def _offered(method: str) -> Callable[[Any], Any]:
    return available_if(lambda self: hasattr(self.estimator, self.prefix + method))


class Iterate(BaseEstimator):
    """A learner as it is after some number of iterations.

    `estimator_` is the fitted learner. It answers by its methods whose names begin with `prefix`.
    """

    estimator: Any
    estimator_: Any
    prefix = ""

    def __sklearn_tags__(self) -> Any:
        has_tags = hasattr(self.estimator, "__sklearn_tags__")
        return get_tags(self.estimator) if has_tags else super().__sklearn_tags__()

    @property
    def classes_(self) -> np.ndarray:
        return self.estimator_.classes_

    def _answer(self, method: str, X: Any) -> np.ndarray:
        return getattr(self.estimator_, method)(X)

    @_offered("predict")
    def predict(self, X: Any) -> np.ndarray:
        return self._answer("predict", X)

    @_offered("predict_proba")
    def predict_proba(self, X: Any) -> np.ndarray:
        return self._answer("predict_proba", X)

    @_offered("decision_function")
    def decision_function(self, X: Any) -> np.ndarray:
        return self._answer("decision_function", X)

    @_offered("score_samples")
    def score_samples(self, X: Any) -> np.ndarray:
        return self._answer("score_samples", X)


class Epochs(Iterate):
    """A learner after `epochs` calls of `partial_fit` on all its training rows."""

    def __init__(self, estimator: Any, epochs: int = 1) -> None:
        self.estimator = estimator
        self.epochs = epochs

    def fit(self, X: Any, y: Any = None, **arguments: Any) -> Self:
        deque(self.passes(X, y, **arguments), maxlen=0)
        return self

    def passes(self, X: Any, y: Any, **arguments: Any) -> Iterator[int]:
        """Fits, pausing after each epoch."""
        self.estimator_ = clone(self.estimator, safe=False)
        if "classes" in inspect.signature(self.estimator_.partial_fit).parameters:
            arguments["classes"] = _classes(self.estimator_, y)
        targets = () if y is None else (y,)
        for epoch in range(1, self.epochs + 1):
            self.estimator_.partial_fit(X, *targets, **arguments)
            yield epoch


def _classes(learner: Any, y: Any) -> Any:
    """Of several labels, most learners want their places, and MultiOutputClassifier each one's values."""
    if np.ndim(y) < 2 or np.shape(y)[1] == 1:
        return np.unique(y)
    is_wrapper = any(base.__name__ == "MultiOutputClassifier" for base in type(learner).__mro__)
    return [np.arange(2)] * np.shape(y)[1] if is_wrapper else np.arange(np.shape(y)[1])


class _StopAfter:
    def __init__(self, iterations: int) -> None:
        self._iterations = iterations

    def after_iteration(self, info: Any) -> bool:
        return info.iteration < self._iterations


class Staged(Iterate):
    """A learner that answers as at one `stage`, or at its last if it has fewer. Most are fitted in full."""

    prefix = "staged_"

    def __init__(self, estimator: Any, stage: int = 1) -> None:
        self.estimator = estimator
        self.stage = stage

    def fit(self, X: Any, y: Any, **arguments: Any) -> Self:
        self.estimator_ = clone(self.estimator, safe=False)
        if self.stops_at_stage(arguments):
            arguments["callbacks"] = [_StopAfter(self.stage)]
        self.estimator_.fit(X, y, **arguments)
        return self

    def stops_at_stage(self, arguments: dict[str, Any]) -> bool:
        """CatBoost can, by a callback. Fewer `iterations` would change the defaults that it picks by them."""
        if type(self.estimator).__module__ != "catboost.core" or arguments.keys() & {"callbacks", "eval_set"}:
            return False
        return not any(map(self.estimator.get_params().get, _CATBOOST_IN_FULL))

    def _answer(self, method: str, X: Any) -> np.ndarray:
        return deque(islice(getattr(self.estimator_, self.prefix + method)(X), self.stage), maxlen=1)[0]
