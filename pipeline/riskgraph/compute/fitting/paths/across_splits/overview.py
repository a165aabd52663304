"""What a path is told of a whole plan: small enough to send to every worker."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from riskgraph.compute.planning.split_index import SplitIndex
from riskgraph.describe.data.rows import Rows

# Rows in at most this many ranges are handled by their positions, and need no folds.
FEW_RANGES = 8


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
    sets, types = index.training_sets, index.table.source.number_types()
    return PlanOverview(
        training_sizes=np.array([len(each.rows) for each in sets if each.tests], dtype=int),
        tested_rows=sum(len(test) for each in sets for test in each.tests),
        folds=_folds(index) if types else {},
        has_numbers=bool(types),
        has_doubles=bool(types) and all(dtype.kind != "f" or dtype == np.float64 for dtype in types),
    )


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
