"""All that a process needs to do a study's jobs."""

from dataclasses import dataclass, field, replace
from typing import Any

from riskgraph.compute.fitting.curves.paused import PausedFits
from riskgraph.compute.fitting.paths.across_splits import CROSS_SPLIT_PATHS
from riskgraph.compute.fitting.paths.across_splits.base import CrossSplitPath, Memo
from riskgraph.compute.fitting.paths.across_splits.overview import PlanOverview, overview_of
from riskgraph.compute.fitting.sharing import SharingPlan
from riskgraph.compute.planning.split_index import SplitIndex
from riskgraph.describe.data.table import Table


@dataclass(frozen=True, eq=False)
class Workload:
    """It is made once, and sent once to each worker. Studies of the same candidates share one `sharing`.

    `cross_split_paths` lists, for each family that has any, those to try in turn.
    `memo` holds what a process has worked out from the table and may need again. It is not sent along.
    Recipes that appear during a run have workloads of their own, with the same `table` and `paused`.
    """

    table: Table
    sharing: SharingPlan
    overview: PlanOverview | None = None
    cross_split_paths: dict[int, list[type[CrossSplitPath]]] = field(default_factory=dict)
    memo: Memo = field(default_factory=Memo)
    paused: PausedFits = field(default_factory=PausedFits)

    def without(self, *names: str) -> "Workload":
        """To send, where these parts are sent apart."""
        absent: dict[str, Any] = dict.fromkeys(names)
        return replace(self, **absent)


def make_workload(index: SplitIndex, sharing: SharingPlan, paused: PausedFits | None = None) -> Workload:
    overview = None
    paths: dict[int, list[type[CrossSplitPath]]] = {}
    for number, family in sharing.families.items():
        for path in CROSS_SPLIT_PATHS:
            if path.accepts(family):
                overview = overview or overview_of(index)
                if path.suits(family, index.table, overview):
                    paths.setdefault(number, []).append(path)
    return Workload(index.table, sharing, overview if paths else None, paths, paused=paused or PausedFits())
