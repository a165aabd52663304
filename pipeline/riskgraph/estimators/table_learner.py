"""The Bayes rule on a sample's frequencies."""

from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.metrics import accuracy_score, r2_score
from sklearn.utils import ClassifierTags, RegressorTags, Tags
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted, validate_data

from riskgraph.errors import refuse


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

    cells_: dict[tuple, int]
    answers_: np.ndarray
    frequencies_: np.ndarray

    def __init__(self, *, loss: Any = "zero_one", fallback: str = "overall") -> None:
        self.loss = loss
        self.fallback = fallback

    def _classifies(self) -> bool:
        return not (isinstance(self.loss, str) and self.loss in ("squared", "rmse", "absolute"))

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        from riskgraph.describe.problems.table_learner import fit_table  # a fitted one predicts without it

        fit_table(self, X, y, sample_weight)
        return self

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
