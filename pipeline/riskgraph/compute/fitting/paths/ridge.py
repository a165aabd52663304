"""All penalties of ridge from one decomposition, and its leave-one-out in closed form."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.base import clone, is_classifier
from sklearn.utils.class_weight import compute_sample_weight
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import validate_data

from riskgraph.compute.fitting.paths.eligibility import is_exactly, is_finite_number, is_one_of
from riskgraph.compute.fitting.paths.labels import winning_labels, winning_margins
from riskgraph.compute.fitting.paths.ridge_system import RidgeSystem, survives_cancellation
from riskgraph.describe.models.shared_path import Answers, SharedPath

# The targets are ±1, so a label won by less than this might be won by rounding.
SAFE_MARGIN = 1e-8
# Test rows are taken in blocks of this many cells, which stay in the processor's cache for all penalties.
TEST_BLOCK_CELLS = 2**15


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
        system = _system(estimator, X, y[:, None] if classes is None else class_signs(y, classes), weights)
        tests = [validate_data(estimator, test, dtype=np.float64, reset=False) for test in tests]
        solutions = (system.solve(as_penalty(value)) for value in values)
        coefficients = [None if found is None else found.coefficients for found in solutions]
        return linear_answers(coefficients, system.feature_means, system.target_means, tests, classes)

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
            if (solution := system.solve(as_penalty(value))) is None:
                continue
            by_row[has_weight] = system.leave_one_out(solution)
            # Leaving out a row of no weight changes nothing.
            if len(weightless_rows):
                means = system.feature_means, system.target_means
                if unchanged := linear_answers([solution.coefficients], *means, [weightless_rows], None)[0]:
                    by_row[~has_weight] = unchanged[0]["predict"]
        return predictions


def _checked_rows(
    estimator: Any, X: Any, y: Any, weights: np.ndarray | None
) -> tuple[np.ndarray, np.ndarray, np.ndarray | None] | None:
    """The rows as arrays, with class weights folded in; None if they need plain fits."""
    if sparse.issparse(X) or np.ndim(y) != 1:
        return None
    classifies = is_classifier(estimator)
    X, y = validate_data(estimator, X, y, y_numeric=not classifies)
    if X.dtype.kind == "f" and X.dtype.itemsize < 8:  # the plain fit's own rounding is then above 1e-7
        return None
    X = X.astype(np.float64, copy=False)
    if classifies:
        check_classification_targets(y)
    else:
        y = y.astype(np.float64)
    classes = np.unique(y) if classifies else None
    check_settings(estimator, classes)
    if classes is not None and len(classes) < 2:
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


def class_signs(y: np.ndarray, classes: np.ndarray) -> np.ndarray:
    scored_classes = classes[1:] if len(classes) == 2 else classes
    return np.where(y[:, None] == scored_classes, 1.0, -1.0)


def _system(estimator: Any, X: np.ndarray, targets: np.ndarray, weights: np.ndarray | None) -> RidgeSystem:
    if weights is not None and not weights.all():
        has_weight = weights > 0
        X, targets, weights = X[has_weight], targets[has_weight], weights[has_weight]
    return RidgeSystem(X, targets, weights, centre=estimator.fit_intercept)


def check_settings(estimator: Any, classes: np.ndarray | None) -> None:
    """Fitting two rows a class is the only public way to have the parameters but the penalty checked."""
    probe, targets = clone(estimator), np.repeat(0.0 if classes is None else classes, 2)
    if hasattr(probe, "alpha"):
        probe.alpha = 1.0
    probe.fit(np.zeros((len(targets), 1)), targets)


def as_penalty(value: Any) -> float | None:
    return float(value) if is_finite_number(value) and value >= 0 else None


def linear_answers(
    coefficients: Sequence[np.ndarray | None],
    feature_means: np.ndarray,
    target_means: np.ndarray,
    tests: Sequence[np.ndarray],
    classes: np.ndarray | None,
) -> list[list[Answers] | None]:
    """Of fits through the means, each shaped (feature, target). None where rounding may spoil one."""
    found: dict[int, list[Answers]] = {n: [] for n, each in enumerate(coefficients) if each is not None}
    if not found:
        return [None] * len(coefficients)
    # A product with a stack is made by a call for each fit, so none rounds differently in company.
    numbers, stack = list(found), np.array([each for each in coefficients if each is not None])
    intercepts = (target_means - feature_means @ stack)[:, None]
    step = max(1, TEST_BLOCK_CELLS // len(feature_means))
    for test in tests:
        blocks = [test[start : start + step] @ stack for start in range(0, len(test), step)]
        by_fit = np.concatenate(blocks, axis=1) + intercepts
        largest = np.abs(by_fit).max(axis=(1, 2))
        is_exact = survives_cancellation(feature_means, stack, largest)
        for place, scores in enumerate(by_fit[..., 0] if by_fit.shape[2] == 1 else by_fit):
            if (answers := found.get(numbers[place])) is None:
                continue
            if is_exact[place] and classes is None:
                answers.append({"predict": scores})
            elif is_exact[place] and winning_margins(scores).min() > SAFE_MARGIN * max(1, largest[place]):
                assert classes is not None
                answers.append({"predict": winning_labels(classes, scores), "decision_function": scores})
            else:
                del found[numbers[place]]
    return [found.get(number) for number in range(len(coefficients))]
