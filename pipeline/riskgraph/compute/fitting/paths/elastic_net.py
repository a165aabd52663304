"""All penalties of the lasso and the elastic net from one Gram matrix.

Coordinate descent takes the same steps on that matrix as on the rows. Each setting starts from zero, since
a warm start would stop at another point within the tolerance.
"""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.base import clone
from sklearn.utils.validation import validate_data

from riskgraph.compute.fitting.paths.common import is_count, is_exactly, is_finite_number, is_one_of
from riskgraph.compute.fitting.paths.grid import Batch, GridPath
from riskgraph.describe.data.features import copied
from riskgraph.describe.models.search import Params
from riskgraph.describe.models.shared_path import Answers

# With more columns, the matrix may cost more than the fits. Sparse rows make those cheaper, but not it.
MAX_COLUMNS, MAX_SPARSE_COLUMNS = 1000, 300
BLOCK_ENTRIES, MAX_DENSE_ENTRIES = 2**18, 2**22
# Below these, rounding could decide when the descent stops. The penalty is relative to the gradient at zero.
MIN_TOLERANCE, MIN_PENALTY = 1e-10, 1e-8
# The plain fit centres sparse columns as it goes, and loses digits if their mean dwarfs their spread.
MAX_SPARSE_OFFSET = 100
MAX_RELATIVE_ERROR = 1e-8


class CrossProducts:
    """Of the weighted columns and target, which are centred if there is an intercept."""

    def __init__(self, X: Any, y: np.ndarray, weights: np.ndarray, has_intercept: bool) -> None:
        rows, columns = X.shape
        weights = weights * (rows / weights.sum())
        self.means = X.T @ weights / rows if has_intercept else np.zeros(columns)
        self.level = y @ weights / rows if has_intercept else 0.0
        roots, step = np.sqrt(weights), BLOCK_ENTRIES // columns
        self.y = (y - self.level) * roots
        self.gram, self.Xy = np.zeros((columns, columns)), np.zeros(columns)
        for part in (slice(start, start + step) for start in range(0, rows, step)):
            block = (X[part].toarray() if sparse.issparse(X) else X[part]) - self.means
            block *= roots[part, None]
            self.gram += block.T @ block
            self.Xy += self.y[part] @ block
        self.spreads = np.sqrt(self.gram.diagonal() / rows)

    def descend(self, estimator: Any, alpha: float, l1_ratio: float) -> tuple[np.ndarray, int]:
        """The coefficients, and the sweeps that they took. It warns if they do not converge."""
        _, coefficients, _, (sweeps,) = estimator.path(
            np.broadcast_to(0.0, (len(self.y), len(self.Xy))),  # only its shape is read
            self.y,
            l1_ratio=l1_ratio,
            alphas=[alpha],
            precompute=self.gram,
            Xy=self.Xy,
            check_input=False,
            return_n_iter=True,
            **{name: getattr(estimator, name) for name in ("positive", "tol", "max_iter")},
        )
        return coefficients[:, 0], sweeps


class ElasticNetPath(GridPath):
    parameter = "alpha"
    other_parameters = ("l1_ratio",)

    def accepts(self, estimator: Any) -> bool:
        return (
            is_exactly(estimator, "sklearn.linear_model", "ElasticNet", "Lasso")
            and is_one_of(estimator.selection, "cyclic")
            and isinstance(estimator.precompute, bool)
            and is_count(estimator.max_iter)
            and is_finite_number(estimator.tol)
            and bool(estimator.tol >= MIN_TOLERANCE)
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
        if (checked := _checked(estimator, X, y, weights)) is None:
            return
        products = CrossProducts(*checked, estimator.fit_intercept)
        varies = products.spreads > 1e-13 * np.abs(products.means)
        is_far = np.abs(products.means) > MAX_SPARSE_OFFSET * products.spreads
        if not np.isfinite(products.gram).all() or (sparse.issparse(X) and (is_far & varies).any()):
            return
        tests = [validate_data(estimator, test, accept_sparse="csr", reset=False) for test in tests]
        widest = products.spreads.max()
        least = MIN_PENALTY * widest * np.sqrt(np.mean(products.y**2))
        for place, setting in enumerate(settings):
            alpha, l1_ratio = setting["alpha"], setting.get("l1_ratio", estimator.l1_ratio)
            if not (_is_double(alpha) and _is_double(l1_ratio) and 0 <= l1_ratio <= 1):
                continue
            # Without an L1 penalty the L2 one must stand out from rounding. If the coefficients must be
            # positive too, scikit-learn 1.7 stops by the sign of a rounding error.
            is_ridge = not (l1_ratio or estimator.positive) and alpha > MIN_PENALTY * widest**2
            if is_ridge or alpha * l1_ratio > least:
                coefficients, sweeps = products.descend(estimator, alpha, l1_ratio)
                yield {place: _answers(products, coefficients, sweeps, tests)}

    def fitted(self, estimator: Any, X: Any, y: Any, weights: np.ndarray | None) -> Any:
        """By its own `fit`, on the Gram matrix of dense rows, where the path itself vouches for that."""
        if estimator.precompute or np.prod(np.shape(X)) > MAX_DENSE_ENTRIES:
            return None
        batches = self.predict_grid(clone(estimator), [{"alpha": estimator.alpha}], X, y, [X], weights)
        if (answers := next(batches, {}).get(0)) is None:
            return None
        quick = clone(estimator).set_params(precompute=True)
        quick.fit(X.toarray() if sparse.issparse(X) else copied(X), y.copy(), sample_weight=weights)
        expected = answers[0]["predict"]
        is_close = np.abs(quick.predict(X) - expected).max() <= MAX_RELATIVE_ERROR * np.abs(expected).max()
        return quick.set_params(precompute=False) if is_close else None


def _is_double(value: Any) -> bool:
    return is_finite_number(value) and not isinstance(value, np.float32 | np.float16)


def _checked(estimator: Any, X: Any, y: Any, weights: Any) -> tuple[Any, np.ndarray, np.ndarray] | None:
    """The rows, target and weights as doubles, or None if they do not suit. It raises as a fit would."""
    if np.ndim(y) != 1:
        return None
    # On two rows, so that scikit-learn judges the settings that the descent never reads.
    penalty = {"alpha": 1.0, "l1_ratio": 1.0} if "l1_ratio" in estimator.get_params() else {"alpha": 1.0}
    clone(estimator).set_params(**penalty).fit([[0.0], [1.0]], [0.0, 1.0])
    X, y = validate_data(
        estimator,
        X,
        y,
        accept_sparse="csr",
        accept_large_sparse=False,
        dtype=[np.float64, np.float32],
        y_numeric=True,
    )
    weights = np.ones(len(y)) if weights is None else np.asarray(weights, dtype=np.float64)
    most = min(len(y) - 1, MAX_SPARSE_COLUMNS if sparse.issparse(X) else MAX_COLUMNS)
    is_sound = np.isfinite(weights).all() and weights.min() >= 0 and weights.any()
    if X.dtype != np.float64 or X.shape[1] > most or not is_sound:
        return None
    # The plain fit takes repeated entries of a sparse matrix for separate values.
    return None if sparse.issparse(X) and _has_repeats(X) else (X, y.astype(np.float64), weights)


def _has_repeats(X: Any) -> bool:
    if X.has_canonical_format:
        return False
    summed = X.copy()
    summed.sum_duplicates()
    return bool(summed.nnz != X.nnz)


def _answers(
    products: CrossProducts, coefficients: np.ndarray, sweeps: int, tests: Sequence[Any]
) -> list[Answers] | None:
    """None if the terms cancel so far that their rounding shows. That of the sweeps adds up at random."""
    intercept, found = products.level - products.means @ coefficients, list[Answers]()
    sizes = np.abs(coefficients)
    for test in tests:
        predictions = test @ coefficients + intercept
        terms = (abs(test) @ sizes).max() + (np.abs(products.means) + products.spreads) @ sizes
        error = np.finfo(np.float64).eps * terms * np.sqrt(len(products.y) + sweeps * len(sizes))
        if not error <= MAX_RELATIVE_ERROR * np.abs(predictions).max():
            return None
        found.append({"predict": predictions})
    return found
