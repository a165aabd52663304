"""All sizes of an ensemble from the largest: the common steps, and scikit-learn's boosting."""

from abc import abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from copy import deepcopy
from itertools import islice
from typing import Any

import numpy as np
from scipy import sparse
from scipy.special import softmax
from sklearn.base import is_classifier
from sklearn.utils.validation import validate_data

from riskgraph.compute.fitting.paths.common import (
    is_count,
    is_exactly,
    logistic_probabilities,
    winning_labels,
)
from riskgraph.describe.models.shared_path import Answers, SharedPath


class EnsemblePath(SharedPath):
    """Fits the largest size asked for, and reads the others from its first members."""

    parameter = "n_estimators"

    @abstractmethod
    def answer(self, fitted: Any, sizes: Sequence[int], test: Any) -> Iterable[Answers]:
        """The answers at each of `sizes`, which are distinct and ascending."""

    def takes(self, estimator: Any, y: Any, weights: np.ndarray | None) -> bool:
        """Whether it can answer for this target."""
        return is_plain_target(estimator, y, self.takes_several_targets)

    def fit(self, estimator: Any, X: Any, y: Any, weights: np.ndarray | None) -> Any:
        """Whatever `answer` needs of the largest fit."""
        return estimator.fit(X, y, sample_weight=weights)

    def predict(
        self,
        estimator: Any,
        values: Sequence[Any],
        X: Any,
        y: Any,
        tests: Sequence[Any],
        weights: np.ndarray | None,
    ) -> list[list[Answers] | None]:
        sizes = sorted({int(value) for value in values if is_count(value)})
        if not sizes or not self.takes(estimator, y, weights):
            return [None] * len(values)
        estimator.set_params(**{self.parameter: sizes[-1]})
        # Trees sort sparse indices in place, and a user's inner estimator may write anywhere.
        has_inner_estimator = any(hasattr(each, "fit") for each in estimator.get_params(deep=False).values())
        if sparse.issparse(X) or has_inner_estimator:
            X, y, tests = deepcopy((X, y, tests))
        fitted = self.fit(estimator, X, y, weights)
        by_test = [dict(zip(sizes, self.answer(fitted, sizes, test), strict=True)) for test in tests]
        return [[by_size[value] for by_size in by_test] if is_count(value) else None for value in values]


def is_plain_target(estimator: Any, y: Any, may_be_several: bool = False) -> bool:
    """One column, or if it `may_be_several` a matrix; and for a classifier, several classes in each."""
    labels = np.asarray(y)
    has_shape = labels.ndim == 1 or (may_be_several and labels.shape[1] > 1)
    return has_shape and not (is_classifier(estimator) and (labels == labels[0]).all(axis=0).any())


def at_sizes(stages: Iterable[np.ndarray], sizes: Iterable[int]) -> Iterator[np.ndarray]:
    """A copy of the stage at each ascending size. A fit that stopped early stays at its last stage."""
    remaining = iter(stages)
    stage, reached = next(remaining), 1
    for size in sizes:
        for later_stage in islice(remaining, size - reached):
            stage = later_stage
        reached = size
        yield stage.copy()


class GradientBoostingPath(EnsemblePath):
    """All sizes of gradient boosting, from its staged predictions."""

    class_names = ("GradientBoostingClassifier", "GradientBoostingRegressor")

    def accepts(self, estimator: Any) -> bool:
        return is_exactly(estimator, "sklearn.ensemble", *self.class_names)

    def answer(self, fitted: Any, sizes: Sequence[int], test: Any) -> Iterator[Answers]:
        if not is_classifier(fitted):
            yield from ({"predict": stage} for stage in at_sizes(fitted.staged_predict(test), sizes))
            return
        # One pass through the trees serves all three methods.
        for stage in at_sizes(fitted.staged_decision_function(test), sizes):
            scores = stage.ravel() if len(fitted.classes_) == 2 else stage
            yield {
                "predict": self.labels(fitted.classes_, scores),
                "predict_proba": logistic_probabilities(
                    2 * scores if fitted.loss == "exponential" else scores
                ),
                "decision_function": scores,
            }

    def labels(self, classes: np.ndarray, scores: np.ndarray) -> np.ndarray:
        # Unlike other classifiers, this one gives a score of zero to the second class.
        return classes[(scores >= 0).astype(np.intp)] if scores.ndim == 1 else winning_labels(classes, scores)


class HistogramBoostingPath(GradientBoostingPath):
    parameter = "max_iter"
    class_names = ("HistGradientBoostingClassifier", "HistGradientBoostingRegressor")

    def accepts(self, estimator: Any) -> bool:
        # A loss object brings its own link from scores to probabilities.
        return super().accepts(estimator) and isinstance(estimator.loss, str)

    def labels(self, classes: np.ndarray, scores: np.ndarray) -> np.ndarray:
        return winning_labels(classes, scores)


class AdaBoostPath(EnsemblePath):
    """All sizes of AdaBoost, predicting each member once.

    Its own staged methods will not do: the regressor's predicts every earlier member again at each stage,
    and the classifier's rounds differently from the plain fit, which can turn a tied vote.
    """

    def accepts(self, estimator: Any) -> bool:
        return is_exactly(estimator, "sklearn.ensemble", "AdaBoostClassifier", "AdaBoostRegressor")

    def answer(self, fitted: Any, sizes: Sequence[int], test: Any) -> Iterator[Answers]:
        rows = validate_data(
            fitted, test, accept_sparse=["csr", "csc"], allow_nd=True, dtype=None, reset=False
        )
        return (_votes if is_classifier(fitted) else _medians)(fitted, sizes, rows)


def _votes(fitted: Any, sizes: Sequence[int], rows: Any) -> Iterator[Answers]:
    rivals = len(fitted.classes_) - 1
    for size, total in zip(sizes, at_sizes(_running_votes(fitted, rows), sizes), strict=True):
        shares = total / fitted.estimator_weights_[:size].sum()
        scores = shares[:, 1] - shares[:, 0] if rivals == 1 else shares
        yield {
            "predict": winning_labels(fitted.classes_, scores),
            "predict_proba": softmax(shares / rivals, axis=1),
            "decision_function": scores,
        }


def _running_votes(fitted: Any, rows: Any) -> Iterator[np.ndarray]:
    vote_against = -1 / (len(fitted.classes_) - 1)
    total = np.zeros((rows.shape[0], len(fitted.classes_)))
    for member, say in zip(fitted.estimators_, fitted.estimator_weights_, strict=False):
        total += say * np.where(member.predict(rows)[:, None] == fitted.classes_, 1.0, vote_against)
        yield total


def _medians(fitted: Any, sizes: Sequence[int], rows: Any) -> Iterator[Answers]:
    by_member = np.column_stack([member.predict(rows) for member in fitted.estimators_])
    each_row = np.arange(len(by_member))
    for size in sizes:
        order = by_member[:, :size].argsort(axis=1)
        say_so_far = fitted.estimator_weights_[order].cumsum(axis=1)
        middle = (say_so_far >= say_so_far[:, -1:] / 2).argmax(axis=1)
        yield {"predict": by_member[each_row, order[each_row, middle]]}
