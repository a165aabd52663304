"""The interface of a path that sees the whole table, and so can share work between training sets."""

import threading
from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeVar

import numpy as np

from riskgraph.compute.planning.split_index import SplitIndex, TrainingRows
from riskgraph.describe.data.rows import Rows
from riskgraph.describe.data.table import Table
from riskgraph.describe.models.shared_path import Answers, SharedPath

# Rows in at most this many ranges are handled by their positions, and need no folds.
FEW_RANGES = 8
T = TypeVar("T")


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
    sets = [each for each in index.training_sets if each.split_numbers]
    types = index.table.source.number_types()
    return PlanOverview(
        training_sizes=np.array([len(each.rows) for each in sets], dtype=int),
        tested_rows=sum(len(test) for each in sets for test in each.tests),
        folds=_folds(index) if types else {},
        has_numbers=bool(types),
        has_doubles=bool(types) and all(dtype.kind != "f" or dtype == np.float64 for dtype in types),
    )


def _folds(index: SplitIndex) -> dict[int, np.ndarray]:
    scattered = {
        number: next(iter(each.tests))
        for number, each in enumerate(index.training_sets)
        if each.split_numbers and each.rows.range_count > FEW_RANGES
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


@dataclass(frozen=True, eq=False)
class Family:
    """Candidates that differ in one parameter only, and so may be served together.

    They are `estimator` behind `transformers`, with each of `values` for the parameter of `path`.
    With no path, it is one candidate, whose value is None.
    """

    estimator: Any
    transformers: list[Any]
    path: SharedPath | None
    is_weighted: bool
    values: list[Any] = field(default_factory=list)


class Memo:
    """Values that a process computes once, however many threads ask. A pickled copy is empty."""

    def __init__(self) -> None:
        self._values: dict[Hashable, Any] = {}
        self._locks: dict[Hashable, threading.Lock] = {}

    def __reduce__(self) -> tuple[type, tuple[()]]:
        return Memo, ()

    def once(self, key: Hashable, compute: Callable[[], T]) -> T:
        with self._locks.setdefault(key, threading.Lock()):
            if key not in self._values:
                self._values[key] = compute()
        return self._values[key]


class CrossSplitPath(ABC):
    """Predicts for a family on many training sets, for less than their separate fits cost.

    One is made for a family in each process, and is then asked about training sets, by several threads.
    It must match the plain fits as a `SharedPath` must. An answer must not depend, even in its last bit, on
    which training sets or values were asked about before it or with it.
    """

    @staticmethod
    @abstractmethod
    def accepts(family: Family) -> bool:
        """Whether the family's settings allow the path."""

    @staticmethod
    @abstractmethod
    def suits(family: Family, table: Table, overview: PlanOverview) -> bool:
        """Whether it can serve an accepted family on these rows and splits, and would save work."""

    @abstractmethod
    def __init__(self, family: Family, table: Table, overview: PlanOverview, memo: Memo) -> None:
        """The family's estimator is a copy that is free to change. `memo` is common to all families."""

    @abstractmethod
    def predict(self, rows: TrainingRows, members: Sequence[int]) -> Sequence[Sequence[Answers] | None]:
        """As `SharedPath.predict`, for the values at these places in the family's.

        A label is a position in the table's classes, and each of those has a column.
        """
