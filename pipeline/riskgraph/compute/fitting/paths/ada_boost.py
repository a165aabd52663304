"""All sizes of AdaBoost from the longest fit, predicting each member once.

The estimators' own staged methods will not do: the regressor's predicts every earlier member again at each
stage, and the classifier's rounds differently from the plain fit, which can turn a tied vote.
"""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from scipy.special import softmax
from sklearn.base import is_classifier
from sklearn.utils.validation import validate_data

from riskgraph.compute.fitting.paths.eligibility import is_exactly
from riskgraph.compute.fitting.paths.ensemble import EnsemblePath, at_sizes
from riskgraph.compute.fitting.paths.labels import winning_labels
from riskgraph.describe.models.shared_path import Answers


class AdaBoostPath(EnsemblePath):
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
