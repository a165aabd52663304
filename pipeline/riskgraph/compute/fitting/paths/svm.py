"""All C of a support vector machine from one kernel matrix, and all gamma from one matrix of distances."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from scipy import sparse
from scipy.linalg.blas import ddot
from sklearn import config_context
from sklearn.base import clone, is_classifier
from sklearn.utils.validation import validate_data

from riskgraph.compute.fitting.paths.common import (
    class_scores,
    is_exactly,
    is_finite_number,
    is_one_of,
    pair_votes,
    winning_labels,
)
from riskgraph.compute.fitting.paths.grid import Batch, GridPath
from riskgraph.describe.models.search import Params
from riskgraph.describe.models.shared_path import Answers

# Below this, a kernel costs less than the checks around a fit.
MIN_ROWS = 400
# The kernel then takes 200 MB, as much as libsvm's own cache may.
MAX_ROWS = 5000
# Test rows are predicted in blocks of this many kernel entries (16 MB).
TEST_BLOCK_ENTRIES = 2**21
MAX_RELATIVE_ERROR = 1e-7
TRIAL_ROWS = 150
MIN_SUPPORT_SHARE = 0.4
# Kernel entries computed at a time: few enough to stay in the processor's cache.
BLOCK_ENTRIES = 2**17
# Beyond this relative error in the kernel, too many entries would have to be computed again.
MAX_ERROR = 1e-11
# Distances are kept for the next gamma up to this many (128 MB).
KEPT_ENTRIES = 2**24


class Distances:
    """Squared distances to the training rows, in blocks. Up to `room` of them are computed only once."""

    def __init__(self, X: np.ndarray, room: int = 0) -> None:
        self.X, self._room = X, room
        self.squares = np.array([ddot(row, row) for row in X])
        self._kept: dict[tuple[int, ...], np.ndarray] = {}

    def block(self, rows: np.ndarray, start: int, stop: int, n_columns: int) -> np.ndarray:
        """From some of `rows`, which must outlive this, to the first training rows."""
        if (block := self._kept.get(key := (id(rows), start, stop, n_columns))) is None:
            part = rows[start:stop]
            block = (-2 * part) @ self.X[:n_columns].T
            block += np.einsum("ij,ij->i", part, part)[:, None]
            block += self.squares[:n_columns]
            if block.size <= self._room:
                self._kept[key], self._room = block, self._room - block.size
        return block


class RBFKernel:
    """The RBF kernel by matrix products, such that libsvm takes the same steps as with its own.

    libsvm keeps kernel values in single precision, which hides the rounding of a matrix product except in
    entries next to a rounding boundary. On columns whose mean is 30 times their spread, about two in a
    million round the other way. One such entry can move the predictions by 1e-4, since libsvm stops at a
    tolerance of 1e-3. So the doubtful entries are computed again, as libsvm computes them.
    """

    def __init__(self, distances: Distances, gamma: float) -> None:
        self.X, self.squares, self.distances, self.gamma = distances.X, distances.squares, distances, gamma

    def error(self, rows: np.ndarray) -> float:
        """A generous estimate of the relative rounding error in the kernel values of `rows`."""
        exponent = self.gamma * (self.squares.max() + np.einsum("ij,ij->i", rows, rows).max())
        return float(np.finfo(np.float64).eps * (4 + (4 + math.sqrt(self.X.shape[1])) * exponent))

    def for_prediction(self, rows: np.ndarray) -> Iterator[np.ndarray]:
        """The kernel between `rows` and the training rows, for some of the former at a time."""
        step = TEST_BLOCK_ENTRIES // len(self.X)
        return (self._block(rows, start, start + step, len(self.X)) for start in range(0, len(rows), step))

    def for_training(self) -> np.ndarray | None:
        """The kernel among the training rows, or None if rounding is too coarse to match libsvm."""
        error = self.error(self.X)
        if not error < MAX_ERROR:
            return None
        kernel = np.empty((len(self.X), len(self.X)))
        step = max(1, BLOCK_ENTRIES // len(self.X))
        for start in range(0, len(self.X), step):
            stop = min(start + step, len(self.X))
            block = self._block(self.X, start, stop, stop)
            doubtful = (block * (1 - error)).astype(np.float32) != (block * (1 + error)).astype(np.float32)
            for position in np.flatnonzero(doubtful):
                row, column = divmod(int(position), stop)
                block[row, column] = self._entry(start + row, column)
            kernel[start:stop, :stop] = block
            kernel[:start, start:stop] = block[:, :start].T
        np.fill_diagonal(kernel, 1.0)  # libsvm keeps the diagonal in double precision
        return kernel

    def _block(self, rows: np.ndarray, start: int, stop: int, n_columns: int) -> np.ndarray:
        exponents = -self.gamma * self.distances.block(rows, start, stop, n_columns)
        return np.exp(exponents, out=exponents)

    def _entry(self, first: int, second: int) -> float:
        squared_distance = (
            self.squares[first] + self.squares[second] - 2 * ddot(self.X[first], self.X[second])
        )
        return math.exp(-self.gamma * squared_distance)


class SVMPath(GridPath):
    parameter = "C"
    other_parameters = ("gamma",)

    def accepts(self, estimator: Any) -> bool:
        if not is_exactly(estimator, "sklearn.svm", "SVC", "SVR"):
            return False
        settings, gamma = estimator.get_params(), estimator.gamma
        probability = settings.get("probability", False)
        return (
            is_one_of(estimator.kernel, "rbf")
            and (is_one_of(gamma, "scale", "auto") or (is_finite_number(gamma) and bool(gamma > 0)))
            and (probability is False or is_one_of(probability, "deprecated"))
            and settings.get("break_ties", False) is False
        )

    def predict_grid(
        self,
        estimator: Any,
        settings: Sequence[Params],
        X: Any,
        y: Any,
        tests: Sequence[Any],
        weights: np.ndarray | None,
    ) -> Iterator[Batch]:
        if sparse.issparse(X) or np.ndim(y) != 1 or not MIN_ROWS <= len(y) <= MAX_ROWS:
            return
        # libsvm drops rows of no weight, and then misreads the columns of a given kernel.
        if weights is not None and not (np.isfinite(weights).all() and np.min(weights) > 0):
            return
        X, y = validate_data(estimator, X, y, dtype=np.float64, order="C")
        tests = [validate_data(estimator, test, dtype=np.float64, order="C", reset=False) for test in tests]
        by_gamma: defaultdict[float, dict[int, float]] = defaultdict(dict)
        for place, setting in enumerate(settings):
            if _is_cost(setting["C"]):
                by_gamma[_gamma(setting.get("gamma", estimator.gamma), X)][place] = setting["C"]
        distances = Distances(X, KEPT_ENTRIES if len(by_gamma) > 1 else 0)
        for gamma, costs in by_gamma.items():
            if not _kernel_pays(estimator, gamma, X, y):
                continue
            kernel = RBFKernel(distances, gamma)
            with config_context(assume_finite=True):  # or every fit would scan the whole kernel
                machines = _fit_each(estimator, set(costs.values()), kernel, y, weights)
            by_test = [_answer_each(machines, kernel, test) for test in tests] if machines else [{}]
            yield {
                place: [answers[cost] for answers in by_test]
                for place, cost in costs.items()
                if all(cost in answers for answers in by_test)
            }


def _is_cost(value: Any) -> bool:
    return is_finite_number(value) and bool(value > 0)


def _gamma(setting: Any, X: np.ndarray) -> float:
    if not isinstance(setting, str):
        return float(setting)
    spread = X.var() if setting == "scale" else 1.0
    return float(1 / (X.shape[1] * spread)) if spread else 1.0


def _kernel_pays(estimator: Any, gamma: float, X: np.ndarray, y: np.ndarray) -> bool:
    """libsvm computes little more than the kernel rows of its support vectors, so they must be many.

    The trial ignores which values of C are asked for, so that one's numbers never depend on the others.
    """
    rows = np.random.default_rng(0).choice(len(X), TRIAL_ROWS, replace=False)
    trial = clone(estimator).set_params(C=1.0, gamma=gamma)
    if is_classifier(trial):
        if len(np.unique(y[rows])) < 2:
            return False
        trial.set_params(class_weight=None)  # it may name a class that the trial lacks
    try:
        trial.fit(X[rows], y[rows])
    except ValueError:  # libsvm overflows far from the origin; the plain fits will say if they do too
        return False
    return len(trial.support_) >= MIN_SUPPORT_SHARE * TRIAL_ROWS


def _fit_each(
    estimator: Any, costs: set[float], kernel: RBFKernel, y: np.ndarray, weights: np.ndarray | None
) -> dict[float, Any]:
    matrix = kernel.for_training()
    if matrix is None:
        return {}
    return {
        cost: clone(estimator).set_params(kernel="precomputed", C=cost).fit(matrix, y, sample_weight=weights)
        for cost in costs
    }


def _answer_each(machines: dict[float, Any], kernel: RBFKernel, test: np.ndarray) -> dict[float, Answers]:
    """The answers of those machines that rounding cannot have moved."""
    parts: dict[float, list[Answers]] = {cost: [] for cost in machines}
    error = kernel.error(test)
    for block in kernel.for_prediction(test):
        for cost in list(parts):
            if (answers := _answer(machines[cost], block, error)) is None:
                del parts[cost]
            else:
                parts[cost].append(answers)
    return {
        cost: {method: np.concatenate([part[method] for part in blocks]) for method in blocks[0]}
        for cost, blocks in parts.items()
    }


def _answer(machine: Any, block: np.ndarray, kernel_error: float) -> Answers | None:
    # The errors of the terms are independent, so they add in squares.
    error = kernel_error * np.linalg.norm(machine.dual_coef_)
    scores = _scores(machine, block)
    if not error <= MAX_RELATIVE_ERROR * np.abs(scores).max() / 10:
        return None
    if not is_classifier(machine):
        return {"predict": scores}
    if np.abs(scores).min() <= 10 * error:
        return None
    if scores.ndim == 1:
        return {"predict": winning_labels(machine.classes_, scores), "decision_function": scores}
    classes = len(machine.classes_)
    return {
        "predict": winning_labels(machine.classes_, pair_votes(scores, classes)),
        "decision_function": scores
        if machine.decision_function_shape == "ovo"
        else class_scores(scores, classes),
    }


def _scores(machine: Any, block: np.ndarray) -> np.ndarray:
    """The predictions, or the decisions between pairs of classes, many times quicker than libsvm."""
    duals, support = machine.dual_coef_, machine.support_
    if len(duals) == 1:
        return block[:, support] @ duals[0] + machine.intercept_
    # The support vectors are in the order of their classes, and have a coefficient for each other class.
    ends = machine.n_support_.cumsum()
    sums = np.array(
        [duals[:, a:b] @ block[:, support[a:b]].T for a, b in zip([0, *ends[:-1]], ends, strict=True)]
    )
    firsts, seconds = np.triu_indices(len(ends), 1)
    return (sums[firsts, seconds - 1] + sums[seconds, firsts]).T + machine.intercept_
