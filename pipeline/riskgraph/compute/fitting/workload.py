"""What is given to an executor: a workload, which a worker gets once, and the jobs to do with it."""

import uuid
from collections import Counter, deque
from collections.abc import Hashable
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

from riskgraph.compute.fitting.paths.across_splits import CROSS_SPLIT_PATHS
from riskgraph.compute.fitting.paths.across_splits.base import CrossSplitPath, Memo, PlanOverview, overview_of
from riskgraph.compute.fitting.paths.ridge import RidgePath
from riskgraph.compute.fitting.paused import PausedFits
from riskgraph.compute.fitting.pickling import PickledSharing
from riskgraph.compute.fitting.scoring import Scoring, Withheld
from riskgraph.compute.fitting.sharing import FitGroup, RecipeSteps, SharingPlan
from riskgraph.compute.planning.budget import Limit
from riskgraph.compute.planning.split_index import SplitIndex, TrainingRows
from riskgraph.describe.data.source import FeatureSource
from riskgraph.describe.data.table import Table
from riskgraph.describe.losses.base import Loss, row_bytes

# The most that one task may send back, which bounds memory however many candidates there are.
RESULT_BYTES = 32 * 2**20
# Beside that, it may have the outputs of a split's winner and of the final one.
_WINNERS = 2


class Extent(NamedTuple):
    """How far fits go: a curve to at least so many `steps`, and each within the `limit`.

    A plain fit of a recipe that is `measured` gives its footprint too. If it `only_measures`, every fit is
    plain, and gives nothing else. Outputs that are `withheld` need not be made, or held once they are scored.
    """

    steps: int = 1
    limit: Limit = Limit()
    measured: frozenset[int] = frozenset()
    only_measures: bool = False
    withheld: Withheld = Withheld()


class Job(NamedTuple):
    """Some recipes to fit on one training set, in groups that are each fitted by one computation.

    The fitted model is wanted of those in `models`. Risks may stand in for the `withheld` outputs.
    """

    rows: TrainingRows
    groups: deque[FitGroup]
    models: frozenset[int] = frozenset()
    extent: Extent = Extent()
    withheld: Withheld = Withheld()

    @property
    def recipes(self) -> list[int]:
        return [recipe for group in self.groups for recipe in group]

    def without(self, recipes: set[int]) -> "Job":
        groups = (tuple(each for each in group if each not in recipes) for group in self.groups)
        return self._replace(groups=deque(filter(None, groups)))


@dataclass(frozen=True, eq=False)
class Workload:
    """All that a process needs to do a plan's jobs: the table, the recipes, and any `loss` to score by.

    Recipes that appear during a run get a further workload, with the same `table` and `paused`. A study
    that `is_large` has its outputs compressed, and any `scoring` to withhold some of them.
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
    is_large: bool = False
    scoring: Scoring | None = None
    # The training set on which winners are measured, if any are.
    measured_train: int | None = None
    # What a process has worked out from the table and may need again. It is not sent along.
    memo: Memo = field(default_factory=Memo)
    token: str = field(default_factory=lambda: uuid.uuid4().hex)

    @property
    def withholds_at_once(self) -> bool:
        """Whether a fit's outputs are let go before the next fit's are made, since they may be huge."""
        return self.table.truth.targets is not None and self.scoring is not None and self.scoring.are_built_in

    def job(
        self, train: int, recipes: list[int], models: frozenset[int], extent: Extent, withheld: Withheld
    ) -> Job:
        rows = self.index.training_rows(train)
        returned = tuple(each for test, each in enumerate(rows.tests) if test not in withheld.tests)
        of_all, of_returned = self.result_bytes(rows), self.result_bytes(rows._replace(tests=returned))
        wanted = Counter(
            self.sharing.entries[n].family for n, _ in withheld.wanted if n in self.sharing.entries
        )

        def most(entry: RecipeSteps) -> int:
            # Ridge answers for one penalty at a time, so all can share its decomposition.
            holds_one = self.withholds_at_once and type(entry.path) is RidgePath
            is_light = holds_one and wanted[entry.family] <= _WINNERS
            return max(1, RESULT_BYTES // (of_returned if is_light else of_all))

        return Job(rows, deque(self.sharing.groups(recipes, models, most)), models, extent, withheld)

    def result_bytes(self, rows: TrainingRows) -> int:
        """Of one fit, at most. Outputs that are withheld count too, since a worker holds them for a while."""
        return max(sum(map(len, rows.tests)), 1) * row_bytes(self.table.truth)

    def parts(self) -> "WorkloadParts":
        absent: Any = None
        rest = replace(self, table=absent, paused=absent, sharing=absent, index=absent)
        table = replace(self.table, source=absent, labels=None)
        return WorkloadParts(self.table.source, (table, self.paused), self.sharing.pickled, rest)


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
