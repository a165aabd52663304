"""All penalties of ridge from one decomposition, and its leave-one-out in closed form."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.base import clone, is_classifier
from sklearn.utils.class_weight import compute_sample_weight
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import validate_data

from riskgraph.fitting.paths.eligibility import is_exactly, is_finite_number, is_one_of
from riskgraph.fitting.paths.labels import winning_labels, winning_margins
from riskgraph.fitting.paths.ridge_system import RidgeSystem, Solution
from riskgraph.models.shared_path import Answers, SharedPath

# The targets are ±1, so a label won by less than this might be won by rounding.
SAFE_MARGIN = 1e-8


class RidgePath(SharedPath):
    parameter = "alpha"

    def accepts(self, estimator: Any) -> bool:
        # The other solvers iterate, and stop well short of the exact solution.
        return (
            is_exactly(estimator, "sklearn.linear_model", "Ridge", "RidgeClassifier")
            and is_one_of(estimator.solver, "auto", "cholesky", "svd")
            and estimator.positive is False
        )

    def predict(
        self,
        estimator: Any,
        values: Sequence[Any],
        X: Any,
        y: Any,
        tests: Sequence[Any],
        weights: np.ndarray | None,
    ) -> list[list[Answers] | None]:
        checked = _checked_rows(estimator, X, y, weights)
        if checked is None:
            return [None] * len(values)
        X, y, weights = checked
        classes = np.unique(y) if is_classifier(estimator) else None
        system = _system(estimator, X, y[:, None] if classes is None else _signs(y, classes), weights)
        tests = [validate_data(estimator, test, dtype=np.float64, reset=False) for test in tests]
        solutions = (_solve(system, value) for value in values)
        return [None if found is None else _answers(system, found, tests, classes) for found in solutions]

    def leave_one_out(
        self, estimator: Any, values: Sequence[Any], X: Any, y: Any, weights: np.ndarray | None
    ) -> np.ndarray | None:
        checked = None if is_classifier(estimator) else _checked_rows(estimator, X, y, weights)
        if checked is None:
            return None
        X, y, weights = checked
        has_weight = np.ones(len(X), dtype=bool) if weights is None else weights > 0
        if has_weight.sum() < 2:
            return None
        system = _system(estimator, X, y[:, None], weights)
        weightless_rows = X[~has_weight]
        predictions = np.full((len(values), len(X)), np.nan)
        for by_row, value in zip(predictions, values, strict=True):
            if (solution := _solve(system, value)) is None:
                continue
            by_row[has_weight] = system.leave_one_out(solution)
            # Leaving out a row of no weight changes nothing.
            if len(weightless_rows) and (unchanged := system.predict(solution, weightless_rows)) is not None:
                by_row[~has_weight] = unchanged[:, 0]
        return predictions


def _checked_rows(
    estimator: Any, X: Any, y: Any, weights: np.ndarray | None
) -> tuple[np.ndarray, np.ndarray, np.ndarray | None] | None:
    """The rows as arrays, with class weights folded in; None if they need plain fits."""
    if sparse.issparse(X) or np.ndim(y) != 1:
        return None
    classifies = is_classifier(estimator)
    X, y = validate_data(estimator, X, y, dtype=[np.float64, np.float32], y_numeric=not classifies)
    if X.dtype == np.float32:  # the plain fit's own rounding is then above 1e-7
        return None
    if classifies:
        check_classification_targets(y)
    else:
        y = y.astype(np.float64)
    # Fitting two rows a class is the only public way to have the other parameters checked.
    probe = np.repeat(np.unique(y) if classifies else 0.0, 2)
    clone(estimator).set_params(alpha=1.0).fit(np.zeros((len(probe), 1)), probe)
    if classifies and probe[0] == probe[-1]:
        return None
    if weights is not None:
        weights = np.asarray(weights, dtype=np.float64)
        if weights.shape != y.shape:
            return None
    if classifies and estimator.class_weight:
        weights = compute_sample_weight(estimator.class_weight, y) * (1 if weights is None else weights)
    if weights is not None and not (weights.min() >= 0 and 0 < weights.sum() < np.inf):
        return None
    return X, y, weights


def _signs(y: np.ndarray, classes: np.ndarray) -> np.ndarray:
    scored_classes = classes[1:] if len(classes) == 2 else classes
    return np.where(y[:, None] == scored_classes, 1.0, -1.0)


def _system(estimator: Any, X: np.ndarray, targets: np.ndarray, weights: np.ndarray | None) -> RidgeSystem:
    if weights is not None and not weights.all():
        has_weight = weights > 0
        X, targets, weights = X[has_weight], targets[has_weight], weights[has_weight]
    return RidgeSystem(X, targets, weights, centre=estimator.fit_intercept)


def _solve(system: RidgeSystem, value: Any) -> Solution | None:
    return system.solve(float(value)) if is_finite_number(value) and value >= 0 else None


def _answers(
    system: RidgeSystem, solution: Solution, tests: Sequence[np.ndarray], classes: np.ndarray | None
) -> list[Answers] | None:
    answers: list[Answers] = []
    for test in tests:
        columns = system.predict(solution, test)
        if columns is None:
            return None
        scores = columns[:, 0] if columns.shape[1] == 1 else columns
        if classes is None:
            answers.append({"predict": scores})
        elif winning_margins(scores).min() > SAFE_MARGIN * max(1, np.abs(scores).max()):
            answers.append({"predict": winning_labels(classes, scores), "decision_function": scores})
        else:
            return None
    return answers
