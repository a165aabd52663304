"""What is given to an executor: a workload, which a worker gets once, and the jobs to do with it."""

import functools
import os
import threading
import uuid
import weakref
from collections import OrderedDict, deque
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar, NamedTuple, TypeVar

import psutil

from riskgraph.compute.fitting.paths.across_splits import CROSS_SPLIT_PATHS
from riskgraph.compute.fitting.paths.across_splits.base import CrossSplitPath, Memo, PlanOverview, overview_of
from riskgraph.compute.fitting.pickling import PickledSharing
from riskgraph.compute.fitting.sharing import FitGroup, SharingPlan
from riskgraph.compute.planning.split_index import SplitIndex, TrainingRows
from riskgraph.describe.data.source import FeatureSource
from riskgraph.describe.data.table import Table
from riskgraph.describe.losses.base import Loss

T = TypeVar("T")
# The most that one task may send back, which bounds memory however many candidates there are.
RESULT_BYTES = 32 * 2**20


class Job(NamedTuple):
    """Some recipes to fit on one training set, in groups that are each fitted by one computation.

    The fitted model is wanted of those in `models`. A curve must have at least `curve_steps`.
    """

    rows: TrainingRows
    groups: deque[FitGroup]
    models: frozenset[int] = frozenset()
    curve_steps: int = 1

    @property
    def recipes(self) -> list[int]:
        return [recipe for group in self.groups for recipe in group]

    def without(self, recipes: set[int]) -> "Job":
        groups = (tuple(each for each in group if each not in recipes) for group in self.groups)
        return self._replace(groups=deque(filter(None, groups)))


class PausedFits:
    """Unpickling one gives the process's own of that `token`, or else an empty one.

    All plans share one limit on memory. Beyond it the oldest values are dropped, to be made again.
    """

    _alive: ClassVar["weakref.WeakValueDictionary[str, PausedFits]"] = weakref.WeakValueDictionary()
    _sizes: ClassVar[OrderedDict[tuple[str, Hashable], int]] = OrderedDict()
    _bytes = 0
    _lock = threading.RLock()

    def __init__(self, token: str | None = None) -> None:
        self.token = token or uuid.uuid4().hex
        self._kept: dict[Hashable, Any] = {}
        self._alive[self.token] = self

    def __reduce__(self) -> tuple[Any, ...]:
        return PausedFits._of_token, (self.token,)

    @classmethod
    def _of_token(cls, token: str) -> "PausedFits":
        with cls._lock:
            return cls._alive.get(token) or cls(token)

    def take(self, key: Hashable) -> Any:
        """None if it is not here. Nobody else has it until it is kept again."""
        with self._lock:
            PausedFits._bytes -= self._sizes.pop((self.token, key), 0)
            return self._kept.pop(key, None)

    def keep(self, key: Hashable, value: Any, size: int) -> None:
        with self._lock:
            self.take(key)
            self._kept[key], self._sizes[self.token, key] = value, size
            PausedFits._bytes += size
            while self._bytes > most_bytes():
                token, oldest = next(iter(self._sizes))
                self._of_token(token).take(oldest)

    def once(self, key: Hashable, compute: Callable[[], T], size: int) -> T:
        """A value that several fits may read at the same time."""
        value = self._kept.get(key)
        value = compute() if value is None else value
        self.keep(key, value, size)
        return value


@functools.cache
def most_bytes() -> int:
    """An eighth of one core's share of the machine's memory, and at most 1 GB."""
    return min(psutil.virtual_memory().total // (8 * (os.cpu_count() or 1)), 2**30)


@dataclass(frozen=True, eq=False)
class Workload:
    """All that a process needs to do a plan's jobs: the table, the recipes, and any `loss` to score by.

    Recipes that appear during a run get a further workload, with the same `table` and `paused`.
    """

    table: Table
    sharing: SharingPlan
    loss: Loss | None
    # For the keys of the cache. It stays in the driver.
    index: SplitIndex
    # For each family of recipes that has any, the paths to try in turn, and what they are told of the plan.
    cross_split_paths: dict[int, list[type[CrossSplitPath]]]
    overview: PlanOverview | None
    paused: PausedFits
    # What a process has worked out from the table and may need again. It is not sent along.
    memo: Memo = field(default_factory=Memo)
    token: str = field(default_factory=lambda: uuid.uuid4().hex)

    def job(self, train: int, recipes: list[int], models: frozenset[int], curve_steps: int) -> Job:
        rows = self.index.training_rows(train)
        most = max(1, RESULT_BYTES // self.result_bytes(rows))
        return Job(rows, deque(self.sharing.groups(recipes, models, most)), models, curve_steps)

    def result_bytes(self, rows: TrainingRows) -> int:
        """Of one fit, at most."""
        return 8 * max(sum(map(len, rows.tests)), 1) * (1 + 2 * self.table.truth.class_count)

    def parts(self) -> "WorkloadParts":
        absent: Any = None
        rest = replace(self, table=absent, paused=absent, sharing=absent, index=absent)
        return WorkloadParts(
            self.table.source, (replace(self.table, source=absent), self.paused), self.sharing.pickled, rest
        )


class WorkloadParts(NamedTuple):
    """A workload as it is sent to another process: in parts, since workloads may have some in common."""

    features: FeatureSource
    table_and_paused: tuple[Table, PausedFits]
    sharing: PickledSharing
    rest: Workload

    @property
    def keys(self) -> list[Hashable]:
        """The same for parts that are the same, so that each need be sent only once."""
        return [self.features.identity, self.table_and_paused[1].token, self.sharing.token, self.rest.token]

    def joined(self) -> Workload:
        table, paused = self.table_and_paused
        table = replace(table, source=self.features)
        return replace(self.rest, table=table, paused=paused, sharing=self.sharing.open())


def make_workload(
    index: SplitIndex, sharing: SharingPlan, loss: Loss | None = None, paused: PausedFits | None = None
) -> Workload:
    overview = None
    paths: dict[int, list[type[CrossSplitPath]]] = {}
    for number, family in sharing.families.items():
        for path in CROSS_SPLIT_PATHS:
            if path.accepts(family):
                overview = overview or overview_of(index)
                if path.suits(family, index.table, overview):
                    paths.setdefault(number, []).append(path)
    return Workload(
        index.table, sharing, loss, index, paths, overview if paths else None, paused or PausedFits()
    )
