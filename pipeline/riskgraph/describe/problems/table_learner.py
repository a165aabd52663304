"""The Bayes rule on a sample's frequencies."""

from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.metrics import accuracy_score, r2_score
from sklearn.utils import ClassifierTags, RegressorTags, Tags
from sklearn.utils.metaestimators import available_if
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from riskgraph.describe.problems.checks import as_array
from riskgraph.describe.problems.laws import MEAN_LOSSES, MEDIAN_LOSSES, ClassLaw, lower_median, row_loss
from riskgraph.errors import check_choice, refuse


class TableLearner(BaseEstimator):
    """A learner that predicts, for each input, what did best on the training rows with that very input.

    It is a scikit-learn estimator. Ties go to the first class, or the lower median.

    Parameters
    ----------
    loss : str, cost matrix or callable, default "zero_one"
        What to minimise. With "squared", "rmse" or "absolute" it is a regressor, and otherwise a classifier.
    fallback : {"overall", "raise"}, default "overall"
        What to do for an input that was never seen: apply the same rule to all the training rows, or refuse.

    Examples
    --------
    >>> learner = rg.problems.TableLearner().fit([[0], [0], [1]], ["dry", "dry", "wet"])
    >>> learner.predict([[0], [1], [2]]).tolist()
    ['dry', 'wet', 'dry']
    """

    def __init__(self, *, loss: Any = "zero_one", fallback: str = "overall") -> None:
        self.loss = loss
        self.fallback = fallback

    def _classifies(self) -> bool:
        return not (isinstance(self.loss, str) and self.loss in MEAN_LOSSES + MEDIAN_LOSSES)

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        check_choice("fallback", self.fallback, ("overall", "raise"))
        X, y = validate_data(self, X, y, dtype=None)
        weights = _weights(sample_weight, len(y))
        counted = weights > 0
        cells: dict[tuple, int] = {}
        cell = np.array([cells.setdefault(tuple(row), len(cells)) for row in X[counted].tolist()])
        self.cells_ = cells
        # The tables below have one more entry than there are cells: the fallback.
        if self._classifies():
            check_classification_targets(y)
            self.classes_, codes = np.unique(y, return_inverse=True)
            counts = np.zeros((len(cells) + 1, len(self.classes_)))
            np.add.at(counts, (cell, codes[counted]), weights[counted])
            counts[-1] = counts.sum(axis=0)
            self.frequencies_ = counts / counts.sum(axis=1, keepdims=True)
            loss = row_loss(self.loss, "classification", self.classes_)
            # Counts keep exact the ties that frequencies would round.
            self.answers_ = ClassLaw(counts, self.classes_).best(loss)
        else:
            values = as_array("y", y, None, "For labels, use loss='zero_one'.")
            self.answers_ = self._centres(cell, values[counted], weights[counted])
        return self

    def _centres(self, cell: np.ndarray, values: np.ndarray, weights: np.ndarray) -> np.ndarray:
        if self.loss in MEAN_LOSSES:
            means = np.bincount(cell, values * weights) / np.bincount(cell, weights)
            return np.append(means, np.average(values, weights=weights))
        groups = np.split(np.lexsort((values, cell)), np.cumsum(np.bincount(cell))[:-1])
        return np.array([lower_median(values[rows], weights[rows]) for rows in [*groups, values.argsort()]])

    def _locate(self, X: Any) -> np.ndarray:
        check_is_fitted(self)
        rows = validate_data(self, X, dtype=None, reset=False).tolist()
        cell = np.array([self.cells_.get(tuple(row), -1) for row in rows])
        if self.fallback == "raise" and (cell < 0).any():
            raise refuse("X", "inputs seen in training", rows[cell.argmin()], "Use fallback='overall'.")
        return cell

    def predict(self, X: Any) -> np.ndarray:
        cell = self._locate(X)
        return self.answers_[cell]

    @available_if(_classifies)
    def predict_proba(self, X: Any) -> np.ndarray:
        cell = self._locate(X)
        return self.frequencies_[cell]

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Accuracy or R², as is scikit-learn's custom."""
        metric = accuracy_score if self._classifies() else r2_score
        return float(metric(y, self.predict(X), sample_weight=sample_weight))

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = tags.input_tags.string = True
        if self._classifies():
            tags.estimator_type, tags.classifier_tags = "classifier", ClassifierTags()
        else:
            tags.estimator_type, tags.regressor_tags = "regressor", RegressorTags()
        return tags


def _weights(given: Any, rows: int) -> np.ndarray:
    if given is None:
        return np.ones(rows)
    weights = as_array("sample_weight", given, (rows,), "Give one weight a row.")
    if (weights < 0).any() or not weights.any():
        raise refuse("sample_weight", "at least 0, and not all zero", given, "Mend the weights.")
    return weights
