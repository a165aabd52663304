"""The interface of a path that sees the whole table, and so can share work between training sets."""

import threading
from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeVar

from riskgraph.compute.fitting.paths.across_splits.overview import PlanOverview
from riskgraph.compute.planning.split_index import TrainingRows
from riskgraph.describe.data.table import Table
from riskgraph.describe.models.shared_path import Answers, SharedPath

T = TypeVar("T")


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
