"""A classifier whose decision threshold is chosen inside its training rows."""

from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils.metaestimators import available_if

from riskgraph.estimators.layers import may_offer, needs_codes


class Threshold(ClassifierMixin, BaseEstimator):
    """A classifier of two classes that predicts from the threshold that is best for a loss, or meets a rate.

    Of a search, the threshold is learnt from its winner's predictions in each of a study's selections, for
    no further fits. Of an estimator, it is learnt in the same way from splits of the training rows, which
    keep groups and copies whole, and the past before the future.

    Of several labels, each gets a threshold of its own, or all one under a loss that mixes them, such as
    "f1_micro". That works only among a study's models, and always uses the selection's predictions.

    Parameters
    ----------
    estimator : classifier, Grid, Sample, Tune, Stages, Blend, Calibrate, Predictions or str, optional
        A classifier with `predict_proba` or `decision_function`. The others work only among a study's
        models, with `select=`. By default, each of the default models.
    loss : str, cost matrix, Score or callable, default "balanced_accuracy"
        A loss of predicted labels, such as "f1".
    recall : float, optional
        In the place of a loss: the share of the positive rows to catch, by flagging as few rows as it can.
    precision : float, optional
        Or the share of the flagged rows that are to be positive, with as many caught as it can.
    top : float, optional
        Or the share of all rows to flag.
    folds : int, default 5
        The number of splits on which an estimator's threshold is chosen. A search uses the selection's.

    Attributes
    ----------
    threshold_ : float
        Once fitted, the lowest probability or decision value that predicts the positive class. Of several
        labels, an array.

    Examples
    --------
    >>> from sklearn.linear_model import LogisticRegression
    >>> X, y = np.arange(20.0).reshape(20, 1), np.arange(20) >= 14
    >>> model = rg.Threshold(LogisticRegression(), loss="f1", folds=2).fit(X, y)
    >>> model.predict([[2], [18]]).tolist()
    [False, True]
    """

    classes_: np.ndarray
    tuner_: Any
    # Stored models may lack these.
    recall: float | None = None
    precision: float | None = None
    top: float | None = None

    def __init__(
        self,
        estimator: Any = None,
        *,
        loss: Any = "balanced_accuracy",
        recall: float | None = None,
        precision: float | None = None,
        top: float | None = None,
        folds: int = 5,
    ) -> None:
        self.estimator, self.loss, self.folds = estimator, loss, folds
        self.recall, self.precision, self.top = recall, precision, top

    def fit(
        self,
        X: Any,
        y: Any,
        *,
        sample_weight: Any = None,
        groups: Any = None,
        time: Any = None,
        positive: Any = None,
    ) -> Self:
        from riskgraph.describe.derived.threshold import fit_threshold  # a fitted one predicts without it

        fit_threshold(self, X, y, sample_weight, groups, time, positive)
        return self

    def predict(self, X: Any) -> np.ndarray:
        predicted = self.tuner_.predict(X)
        return self.classes_[predicted.astype(int)] if needs_codes(self.estimator) else predicted

    @available_if(lambda self: may_offer(self.estimator, "predict_proba"))
    def predict_proba(self, X: Any) -> np.ndarray:
        return self.tuner_.predict_proba(X)

    @available_if(lambda self: may_offer(self.estimator, "decision_function"))
    def decision_function(self, X: Any) -> np.ndarray:
        return self.tuner_.decision_function(X)
