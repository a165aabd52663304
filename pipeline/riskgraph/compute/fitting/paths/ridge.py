"""All penalties of ridge from one decomposition, and its leave-one-out in closed form.

Each penalty is computed by calls of its own, never as a column of a larger product, so that its rounding
does not depend on which other penalties are asked for.
"""

from collections.abc import Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from sklearn.base import clone, is_classifier
from sklearn.utils.class_weight import compute_sample_weight
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import validate_data

from riskgraph.compute.fitting.paths.common import (
    is_exactly,
    is_finite_number,
    is_one_of,
    winning_labels,
    winning_margins,
)
from riskgraph.compute.fitting.paths.normal_equations import (
    MAX_ERROR_GROWTH,
    SAFE_MARGIN,
    Inverse,
    NormalEquations,
)
from riskgraph.compute.fitting.paths.ridge_targets import FactoredFits
from riskgraph.describe.models.shared_path import Answers, SharedPath

# Test rows are taken in blocks of this many cells, which stay in the processor's cache for all penalties.
TEST_BLOCK_CELLS = 2**15


class Solution(NamedTuple):
    coefficients: np.ndarray  # (feature, target)
    inverse: Inverse


def survives_cancellation(
    feature_means: np.ndarray, coefficients: np.ndarray, largest_prediction: Any
) -> np.ndarray:
    """Whether predictions are more than a small difference of huge terms. Fits may be stacked in front."""
    offsets = (np.abs(feature_means) @ np.abs(coefficients)).max(axis=-1)
    return (offsets / MAX_ERROR_GROWTH <= largest_prediction) & (largest_prediction < np.inf)


class RidgeSystem:
    """Ridge regression on one training set, decomposed once for every penalty.

    `X` is (row, feature), `targets` is (row, target), and `weights` are positive.
    """

    def __init__(self, X: np.ndarray, targets: np.ndarray, weights: np.ndarray | None, centre: bool) -> None:
        self.centre = centre
        self.targets = targets
        self.weights = np.ones(len(X)) if weights is None else weights
        self.root_weights = np.sqrt(self.weights)[:, None]
        self.total_weight = self.weights.sum()
        self.feature_means = self._means(X)
        self.target_means = self._means(targets)
        self.design = X - self.feature_means
        if weights is not None:
            self.design *= self.root_weights
        self.response = (targets - self.target_means) * self.root_weights
        # With more features than rows, the dual problem is the smaller one.
        self.is_dual = X.shape[1] > X.shape[0]
        if self.is_dual:
            self.equations = NormalEquations(self.design @ self.design.T, self.response, may_rescale=False)
        else:
            self.equations = NormalEquations(self.design.T @ self.design, self.design.T @ self.response)

    def solve(self, penalty: float | None) -> Solution | None:
        if penalty is None or (found := self.equations.solve(penalty)) is None:
            return None
        unknowns, inverse = found
        return Solution(self.design.T @ unknowns if self.is_dual else unknowns, inverse)

    def factored(
        self, penalties: Sequence[float | None], tests: Sequence[np.ndarray], classifies: bool
    ) -> FactoredFits:
        def by_feature(basis: np.ndarray) -> np.ndarray:
            return self.design.T @ basis if self.is_dual else basis

        means = self.feature_means, self.target_means
        return FactoredFits(self.equations, by_feature, *means, penalties, tests, classifies)

    def leave_one_out(self, solution: Solution) -> np.ndarray:
        """Each row's targets as predicted without that row, or NaN where that would be inexact."""
        basis, gains, condition = solution.inverse
        loadings = self._eigen_loadings if basis is self.equations.eigenvectors else self._loadings(basis)
        diagonal = loadings @ gains
        with np.errstate(divide="ignore", invalid="ignore"):
            if self.is_dual:
                # Leverages are near 1 here, so 1 − leverage is never formed by subtraction.
                duals = basis @ (gains[:, None] * self.equations.rotated(basis))
                residuals, divisor = self._without_intercept(duals), diagonal
                growth = diagonal.max() / diagonal * np.sqrt(self.weights.max() / self.weights)
            else:
                residuals = self.response - self.design @ solution.coefficients
                divisor = 1 - diagonal - (self.weights / self.total_weight if self.centre else 0)
                growth = 1 / np.abs(divisor)
            predictions = self.targets - residuals / divisor[:, None] / self.root_weights
        growth = (condition + self._offset(solution.inverse)) * growth
        largest = np.abs(predictions[growth < MAX_ERROR_GROWTH]).max(axis=0, initial=0)
        largest[~self.targets.any(axis=0)] = 1  # zeros are predicted exactly
        by_target = solution.coefficients.T[..., None]
        if not ((largest > 0) & survives_cancellation(self.feature_means, by_target, largest)).all():
            return np.full(predictions.shape, np.nan)
        # A prediction is its target less a residual, so errors are relative to the larger of the two.
        growth *= (np.abs(self.targets) / largest).max(axis=1, initial=1)
        return np.where(growth[:, None] < MAX_ERROR_GROWTH, predictions, np.nan)

    def _offset(self, inverse: Inverse) -> float:
        """How many spreads the means are from zero. The rounding of centring reaches every leverage."""
        by_feature = inverse.gains.max() if self.is_dual else np.square(inverse.basis) @ inverse.gains
        return float(np.sqrt(self.total_weight * (np.square(self.feature_means) * by_feature).sum()))

    def _means(self, columns: np.ndarray) -> np.ndarray:
        return self.weights @ columns / self.total_weight if self.centre else np.zeros(columns.shape[1])

    @cached_property
    def _eigen_loadings(self) -> np.ndarray:
        return self._loadings(self.equations.eigenvectors)

    def _loadings(self, basis: np.ndarray) -> np.ndarray:
        return np.square(self._without_intercept(basis) if self.is_dual else self.design @ basis)

    def _without_intercept(self, columns: np.ndarray) -> np.ndarray:
        if not self.centre:
            return columns
        return columns - self.root_weights * (self.root_weights.T @ columns / self.total_weight)


class RidgePath(SharedPath):
    parameter = "alpha"
    takes_several_targets = True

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
    ) -> Sequence[Sequence[Answers] | None]:
        checked = _checked_rows(estimator, X, y, weights)
        if checked is None:
            return [None] * len(values)
        X, y, weights = checked
        classifies = is_classifier(estimator)
        classes = np.unique(y) if classifies and y.ndim == 1 else None
        system = _system(estimator, X, as_targets(y, classifies, classes), weights)
        tests = [validate_data(estimator, test, dtype=np.float64, reset=False) for test in tests]
        if y.ndim == 2:
            return system.factored(list(map(as_penalty, values)), tests, classifies)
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
        system = _system(estimator, X, y.reshape(len(y), -1), weights)
        weightless_rows = X[~has_weight]
        predictions = np.full((len(values), len(X), y.size // len(y)), np.nan)
        for by_row, penalty in zip(predictions, map(as_penalty, values), strict=True):
            if (solution := system.solve(penalty)) is None:
                continue
            by_row[has_weight] = system.leave_one_out(solution)
            # Leaving out a row of no weight changes nothing.
            if len(weightless_rows) and (
                unchanged := system.factored([penalty], [weightless_rows], False)[0]
            ):
                by_row[~has_weight] = unchanged[0]["predict"]
        return predictions.reshape(len(values), *y.shape)


def _checked_rows(
    estimator: Any, X: Any, y: Any, weights: np.ndarray | None
) -> tuple[np.ndarray, np.ndarray, np.ndarray | None] | None:
    """The rows as arrays, with class weights folded in; None if they need plain fits."""
    classifies, has_several = is_classifier(estimator), np.ndim(y) == 2 and np.shape(y)[1] > 1
    if sparse.issparse(X) or not (np.ndim(y) == 1 or has_several):
        return None
    X, y = validate_data(estimator, X, y, y_numeric=not classifies, multi_output=has_several)
    if X.dtype.kind == "f" and X.dtype.itemsize < 8:  # the plain fit's own rounding is then above 1e-7
        return None
    X = X.astype(np.float64, copy=False)
    classes = None
    if not classifies:
        y = y.astype(np.float64, copy=False)
    elif not has_several:
        check_classification_targets(y)
        classes = np.unique(y)
    elif estimator.class_weight or ((y != 0) & (y != 1)).any():
        return None
    check_settings(estimator, classes)
    if classes is not None and len(classes) < 2:
        return None
    if weights is not None:
        weights = np.asarray(weights, dtype=np.float64)
        if weights.shape != y.shape[:1]:
            return None
    if classifies and estimator.class_weight:
        weights = compute_sample_weight(estimator.class_weight, y) * (1 if weights is None else weights)
    if weights is not None and not (weights.min() >= 0 and 0 < weights.sum() < np.inf):
        return None
    return X, y, weights


def as_targets(y: np.ndarray, classifies: bool, classes: np.ndarray | None) -> np.ndarray:
    """What is regressed on the features, shaped (row, target). Several labels have no `classes`."""
    if classes is None:
        return 2.0 * y - 1 if classifies else y.reshape(len(y), -1)
    scored_classes = classes[1:] if len(classes) == 2 else classes
    return np.where(y[:, None] == scored_classes, 1.0, -1.0)


def _system(estimator: Any, X: np.ndarray, targets: np.ndarray, weights: np.ndarray | None) -> RidgeSystem:
    if weights is not None and not weights.all():
        has_weight = weights > 0
        X, targets, weights = X[has_weight], targets[has_weight], weights[has_weight]
    return RidgeSystem(X, targets, weights, centre=estimator.fit_intercept)


def check_settings(estimator: Any, classes: np.ndarray | None) -> None:
    """Fitting two rows a class is the only public way to have the parameters but the penalty checked."""
    probe, targets = clone(estimator), np.repeat([0, 1] if classes is None else classes, 2)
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
    """The answers of linear fits through the means, with None for one that rounding may spoil.

    Each fit's coefficients are shaped (feature, target).
    """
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
