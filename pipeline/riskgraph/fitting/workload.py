"""All that a process needs to do a study's jobs."""

from dataclasses import dataclass, field
from typing import Any

from riskgraph.data.table import Table
from riskgraph.fitting.sharing import SharingPlan
from riskgraph.planning.split_index import SplitIndex


@dataclass(frozen=True, eq=False)
class Workload:
    """It is made once, and sent once to each worker. Studies of the same candidates share one `sharing`.

    `memo` holds what a process has worked out from the table and may need again. It is not sent along.
    """

    table: Table
    sharing: SharingPlan
    leaves_one_out: bool
    memo: dict[Any, Any] = field(default_factory=dict)

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "memo": {}}


def make_workload(index: SplitIndex, sharing: SharingPlan) -> Workload:
    return Workload(index.table, sharing, sharing.leaves_one_out)
