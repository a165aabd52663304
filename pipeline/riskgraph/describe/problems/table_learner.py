"""Fits a `TableLearner`."""

from typing import Any

import numpy as np
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import validate_data

from riskgraph.describe.problems.checks import as_array
from riskgraph.describe.problems.laws import MEAN_LOSSES, ClassLaw, lower_median, row_loss
from riskgraph.errors import check_choice, refuse


def fit_table(model: Any, X: Any, y: Any, sample_weight: Any) -> None:
    check_choice("fallback", model.fallback, ("overall", "raise"))
    X, y = validate_data(model, X, y, dtype=None)
    weights = _weights(sample_weight, len(y))
    counted = weights > 0
    cells: dict[tuple, int] = {}
    cell = np.array([cells.setdefault(tuple(row), len(cells)) for row in X[counted].tolist()])
    model.cells_ = cells
    # The tables below have one more entry than there are cells: the fallback.
    if model._classifies():
        check_classification_targets(y)
        model.classes_, codes = np.unique(y, return_inverse=True)
        counts = np.zeros((len(cells) + 1, len(model.classes_)))
        np.add.at(counts, (cell, codes[counted]), weights[counted])
        counts[-1] = counts.sum(axis=0)
        model.frequencies_ = counts / counts.sum(axis=1, keepdims=True)
        loss = row_loss(model.loss, "classification", model.classes_)
        # Counts keep exact the ties that frequencies would round.
        model.answers_ = ClassLaw(counts, model.classes_).best(loss)
    else:
        values = as_array("y", y, None, "For labels, use loss='zero_one'.")
        model.answers_ = _centres(model.loss, cell, values[counted], weights[counted])


def _centres(loss: str, cell: np.ndarray, values: np.ndarray, weights: np.ndarray) -> np.ndarray:
    if loss in MEAN_LOSSES:
        means = np.bincount(cell, values * weights) / np.bincount(cell, weights)
        return np.append(means, np.average(values, weights=weights))
    groups = np.split(np.lexsort((values, cell)), np.cumsum(np.bincount(cell))[:-1])
    return np.array([lower_median(values[rows], weights[rows]) for rows in [*groups, values.argsort()]])


def _weights(given: Any, rows: int) -> np.ndarray:
    if given is None:
        return np.ones(rows)
    weights = as_array("sample_weight", given, (rows,), "Give one weight a row.")
    if (weights < 0).any() or not weights.any():
        raise refuse("sample_weight", "at least 0, and not all zero", given, "Mend the weights.")
    return weights
