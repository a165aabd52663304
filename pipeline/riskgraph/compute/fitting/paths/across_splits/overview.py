"""What a path is told of a whole plan: small enough to send to every worker."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from riskgraph.compute.planning.split_index import SplitIndex
from riskgraph.describe.data.rows import Rows
from riskgraph.estimators.inputs.frames import as_pandas

# Rows in at most this many ranges are handled by their positions, and need no folds.
FEW_RANGES = 8
_CELLS_AT_ONCE = 2**22


@dataclass(frozen=True, eq=False)
class PlanOverview:
    """The facts about a plan's splits and table by which a path decides whether it would save work.

    `tested_rows` counts a row once for each training set whose fits predict it.
    `folds` gives, for a training set whose first test set is one of several that do not overlap, the fold
    of each of the table's rows: 1, 2, ... for those test sets, and 0 for the rest. Sets share these arrays.
    `has_numbers` says that the features are a dense table of finite numbers, and `has_doubles` that
    scikit-learn also computes with them in double precision.
    """

    training_sizes: np.ndarray
    tested_rows: int
    folds: dict[int, np.ndarray]
    has_numbers: bool
    has_doubles: bool


def overview_of(index: SplitIndex) -> PlanOverview:
    sets, X = index.training_sets, as_pandas(index.table.X)
    kinds = _column_types(X)
    has_numbers = bool(kinds) and all(kind.kind in "biuf" for kind in kinds) and _is_finite(X)
    return PlanOverview(
        training_sizes=np.array([len(each.rows) for each in sets if each.tests], dtype=int),
        tested_rows=sum(len(test) for each in sets for test in each.tests),
        folds=_folds(index) if has_numbers else {},
        has_numbers=has_numbers,
        has_doubles=has_numbers and all(kind.kind != "f" or kind == np.float64 for kind in kinds),
    )


def as_doubles(X: Any) -> np.ndarray:
    """It may be a view of `X`."""
    X = as_pandas(X)
    return X.to_numpy(float, na_value=np.nan) if isinstance(X, pd.DataFrame) else np.asarray(X, dtype=float)


def _column_types(X: Any) -> set[np.dtype]:
    if isinstance(X, pd.DataFrame):
        kinds = {getattr(kind, "numpy_dtype", kind) for kind in X.dtypes}
        return {kind if isinstance(kind, np.dtype) else np.dtype(object) for kind in kinds}
    return {X.dtype} if isinstance(X, np.ndarray) and X.ndim == 2 and X.size else set()


def _is_finite(X: Any) -> bool:
    rows, step = getattr(X, "iloc", X), max(1, _CELLS_AT_ONCE // X.shape[1])
    return all(np.isfinite(as_doubles(rows[start : start + step])).all() for start in range(0, len(X), step))


def _folds(index: SplitIndex) -> dict[int, np.ndarray]:
    scattered = {
        number: next(iter(each.tests))
        for number, each in enumerate(index.training_sets)
        if each.tests and len(each.rows.ranges) > FEW_RANGES
    }
    tests = list(dict.fromkeys(split.rows for split in index.splits if split.train in scattered))
    by_test: dict[Rows, np.ndarray] = {}
    for disjoint in _disjoint_runs(tests, len(index.table)):
        if len(disjoint) > 2:  # two folds are each in one training set only
            folds = np.zeros(len(index.table), dtype=np.min_scalar_type(len(disjoint)))
            for fold, test in enumerate(disjoint, 1):
                folds[test.positions()] = fold
            by_test |= dict.fromkeys(disjoint, folds)
    return {number: by_test[test] for number, test in scattered.items() if test in by_test}


def _disjoint_runs(tests: list[Rows], rows: int) -> Iterator[list[Rows]]:
    """A plan lists the folds of one repeat together."""
    run: list[Rows] = []
    is_taken = np.zeros(rows, dtype=bool)
    for test in tests:
        positions = test.positions()
        if is_taken[positions].any():
            yield run
            run, is_taken[:] = [], False
        run.append(test)
        is_taken[positions] = True
    yield run
