"""A classifier whose decision threshold is chosen inside its training rows, on splits that do not leak."""

from collections.abc import Mapping
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, clone
from sklearn.model_selection import FixedThresholdClassifier
from sklearn.utils.metaestimators import available_if

from riskgraph.describe.data.copies import with_copies
from riskgraph.describe.data.data import Data
from riskgraph.describe.data.features import take
from riskgraph.describe.data.table import Table, make_table
from riskgraph.describe.data.targets import Truth
from riskgraph.describe.losses.base import Loss
from riskgraph.describe.losses.best_predictions import best_threshold
from riskgraph.describe.losses.resolve import as_loss
from riskgraph.describe.models.anatomy import innermost, may_offer, needs_codes, weight_argument
from riskgraph.describe.models.blend import Blend
from riskgraph.describe.models.search import Search
from riskgraph.describe.schemes.folds import KFold
from riskgraph.describe.schemes.sequential import Sequential
from riskgraph.errors import InputError, check_count, refuse


class Threshold(ClassifierMixin, BaseEstimator):
    """A classifier of two classes that predicts from the threshold that is best for a loss.

    Of a search, the threshold is learnt from its winner's predictions in each of a study's selections, for
    no further fits. Of an estimator, it is learnt in the same way from splits of the training rows, which
    keep groups and copies whole, and the past before the future.

    Parameters
    ----------
    estimator : classifier, Grid, Sample, Tune, Stages, Blend or str
        A classifier with `predict_proba` or `decision_function`. A search of one, a blend or a preset's name
        works only among a study's models, with `select=`.
    loss : str, cost matrix, Score or callable, default "balanced_accuracy"
        A loss of predicted labels, such as "f1".
    folds : int, default 5
        The number of splits on which an estimator's threshold is chosen. A search uses the selection's.

    Attributes
    ----------
    threshold_ : float
        Once fitted, the lowest probability or decision value that predicts the positive class.

    Examples
    --------
    >>> from sklearn.linear_model import LogisticRegression
    >>> X, y = np.arange(20.0).reshape(20, 1), np.arange(20) >= 14
    >>> model = rg.Threshold(LogisticRegression(), loss="f1", folds=2).fit(X, y)
    >>> model.predict([[2], [18]]).tolist()
    [False, True]
    """

    def __init__(self, estimator: Any, *, loss: Any = "balanced_accuracy", folds: int = 5) -> None:
        self.estimator, self.loss, self.folds = estimator, loss, folds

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
        from sklearn.frozen import FrozenEstimator  # every study imports this module

        data = Data(X, np.ravel(y), weights=sample_weight, groups=groups, time=time, positive=positive)
        X, y = data.X, np.asarray(y)
        table = with_copies(make_table(data, "classification", None, False), None)
        truth, loss = table.truth, _checked_loss(self, table.truth)
        assert truth.positive is not None
        self.classes_ = np.unique(y)
        target = np.searchsorted(self.classes_, y) if needs_codes(self.estimator) else y
        weighing = None if sample_weight is None else weight_argument(self.estimator)

        def fitted_on(rows: np.ndarray) -> Any:
            arguments = {weighing: np.asarray(sample_weight)[rows]} if weighing else {}
            return clone(self.estimator).fit(take(X, rows), target[rows], **arguments)

        scheme = KFold(self.folds) if time is None else Sequential(self.folds + 1)
        tests, values = [], []
        for split in scheme.split(table, table.all_rows, 0):
            if np.ptp(truth.values[train := split.train.positions()]):
                tests.append(split.test.positions())
                fitted = fitted_on(table.order[train])
                values.append(_towards(truth.positive, fitted, take(X, table.order[tests[-1]])))
        if not tests or not np.ptp(truth.values[np.concatenate(tests)]):
            raise InputError(
                f"Threshold needs splits with both classes on both sides; {scheme} of {len(y)} rows has "
                "none. Use fewer folds, or more rows of the rare class."
            )
        self.threshold_ = best_threshold(loss, truth.take(np.concatenate(tests)), np.concatenate(values))
        final, positive = FrozenEstimator(fitted_on(np.arange(len(y)))), np.unique(target)[truth.positive]
        self.tuner_ = FixedThresholdClassifier(final, threshold=self.threshold_, pos_label=positive).fit(
            X, target
        )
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


def _towards(positive: int, fitted: Any, X: Any) -> np.ndarray:
    if hasattr(fitted, "predict_proba"):
        return np.asarray(fitted.predict_proba(X), dtype=float)[:, positive]
    return np.ravel(fitted.decision_function(X)).astype(float) * (1 if positive else -1)


def _checked_loss(model: Threshold, truth: Truth) -> Loss:
    check_count("Threshold's folds", model.folds, 2, "folds=5")
    if isinstance(model.estimator, Search | str | Blend):
        way_out = "That of a search is fitted by rg.evaluate: pass it as a model, with select=."
        raise refuse("Threshold's estimator", "an estimator here", model.estimator, way_out)
    if not any(may_offer(model.estimator, name) for name in ("predict_proba", "decision_function")):
        rule = "a classifier with predict_proba or decision_function"
        raise refuse("Threshold's estimator", rule, model.estimator, "Try rg.prepared(LogisticRegression()).")
    return loss_of_labels(model.loss, truth)


def loss_of_labels(given: Any, truth: Truth) -> Loss:
    if truth.class_count != 2:
        raise refuse(
            "the target of a Threshold", "two classes", truth.class_names, "Use the estimator alone."
        )
    loss = as_loss(given, truth)
    if loss.facts.needs != "prediction":
        way_out = "Use 'f1', 'balanced_accuracy' or a cost matrix."
        raise refuse("Threshold's loss", "one that a threshold can change", given, way_out)
    return loss


def with_threshold_arguments(fit_params: Any, models: dict[str, Search], table: Table) -> Any:
    """`fit_params`, and for each Threshold what it must know of the rows, in the data's own order."""
    for name, search in models.items():
        if not isinstance(model := innermost(search.learner), Threshold):
            continue
        _checked_loss(model, table.truth)
        assert table.truth.positive is not None
        place = np.argsort(table.order)
        # Each row is a group of its own, so that its bootstrap copies stay together.
        groups = np.arange(len(table)) if table.units is None else table.units[place]
        known = {"groups": groups} if table.time is None else {"time": table.time[place]}
        known["positive"] = table.truth.class_names[table.truth.positive]
        fit_params = {} if fit_params is None else fit_params
        if isinstance(fit_params, Mapping) and isinstance(own := fit_params.get(name, {}), Mapping):
            fit_params = {**fit_params, name: {**known, **own}}
    return fit_params
