"""Estimators of several targets: a fit for each, and a constant."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, clone, is_classifier
from sklearn.utils import get_tags
from sklearn.utils.metaestimators import available_if

# About the log odds of the highest probability below 1.
CERTAIN = 36.0
# XGBoost, whose least gain is absolute, finds no split in a target that spreads much less than this.
_NARROW = 2**-7


class TargetColumns(NamedTuple):
    """The places of the targets that vary in some training rows, and one of those rows for the others.

    Each is fitted in its `units`, which are powers of two, so that nothing is rounded.
    """

    varying: np.ndarray
    constants: np.ndarray
    units: np.ndarray

    @classmethod
    def of(cls, wrapper: Any, y: Any, weights: Any) -> Self:
        y = np.asarray(y, int if is_classifier(wrapper) else float)
        counted, units = y if weights is None else y[np.asarray(weights) > 0], np.ones(y.shape[1], y.dtype)
        varying = np.flatnonzero((counted != counted[0]).any(axis=0))
        if isinstance(wrapper, PerTarget) and not is_classifier(wrapper):
            spreads = counted.std(axis=0)
            units = np.where(spreads < _NARROW, np.ldexp(1.0, np.frexp(spreads)[1]), 1)
        return cls(varying, counted[0].copy(), units[varying])

    def split(self, y: Any) -> Iterator[np.ndarray]:
        """Each target that varies, as it is fitted."""
        y = np.asarray(y)
        return ((y[:, j] / unit).astype(unit.dtype) for j, unit in zip(self.varying, self.units, strict=True))

    def joined(self, method: str, answers: Sequence[Any], rows: int) -> np.ndarray:
        """A column for every target, from what that method answers for each one that varies."""
        is_decision = method == "decision_function"
        constants = CERTAIN * (2.0 * self.constants - 1) if is_decision else self.constants
        found = np.tile(constants if method == "predict" else constants.astype(float), (rows, 1))
        for place, unit, answer in zip(self.varying, self.units, answers, strict=True):
            found[:, place] = unit * np.reshape(answer, (rows, -1))[:, -1]
        return found

    def all_joined(self, answers: Sequence[Mapping[str, Any]], wrapper: Any) -> dict[str, np.ndarray]:
        """For each method that they all have, and that the `wrapper` of their estimators offers."""
        names = [name for name in answers[0] if hasattr(wrapper, name) and all(name in a for a in answers)]
        rows = len(answers[0]["predict"])
        return {name: self.joined(name, [each[name] for each in answers], rows) for name in names}


def _count_rows(X: Any) -> int:
    return X.shape[0] if hasattr(X, "shape") else len(X)


def _offered(method: str) -> Any:
    return available_if(lambda self: hasattr(self.estimator, method))


class PerTarget(BaseEstimator):
    """Fits a clone of `estimator` to each column of `y`. Every method gives a column for each target.

    Unlike scikit-learn's wrappers, it takes a target that is constant in training, and predicts that value.
    `estimators_` are those of the others. Probabilities and decision values are those of a 1.
    """

    def __init__(self, estimator: Any) -> None:
        self.estimator = estimator

    def __sklearn_tags__(self) -> Any:
        tags = get_tags(self.estimator)
        tags.target_tags.multi_output, tags.target_tags.single_output = True, False
        return tags

    def fit(self, X: Any, y: Any, sample_weight: Any = None, **arguments: Any) -> Self:
        self.columns_ = TargetColumns.of(self, y, sample_weight)
        arguments |= {} if sample_weight is None else {"sample_weight": sample_weight}
        self.estimators_ = [
            clone(self.estimator).fit(X, each, **arguments) for each in self.columns_.split(y)
        ]
        if is_classifier(self.estimator):  # as scikit-learn's classifiers of several labels have them
            self.classes_ = np.arange(np.shape(y)[1])
        return self

    def _answer(self, method: str, X: Any) -> np.ndarray:
        answers = [getattr(each, method)(X) for each in self.estimators_]
        return self.columns_.joined(method, answers, _count_rows(X))

    def predict(self, X: Any) -> np.ndarray:
        return self._answer("predict", X)

    @_offered("predict_proba")
    def predict_proba(self, X: Any) -> np.ndarray:
        return self._answer("predict_proba", X)

    @_offered("decision_function")
    def decision_function(self, X: Any) -> np.ndarray:
        return self._answer("decision_function", X)


class ConstantLabels(ClassifierMixin, BaseEstimator):
    """Predicts the same `labels` for every row. Its probabilities are the labels' shares in training."""

    def __init__(self, labels: Any) -> None:
        self.labels = labels

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        self.shares_ = np.average(y, axis=0, weights=sample_weight)
        self.classes_ = np.arange(len(self.shares_))
        return self

    def predict(self, X: Any) -> np.ndarray:
        return np.tile(self.labels, (_count_rows(X), 1))

    def predict_proba(self, X: Any) -> np.ndarray:
        return np.tile(self.shares_, (_count_rows(X), 1))
