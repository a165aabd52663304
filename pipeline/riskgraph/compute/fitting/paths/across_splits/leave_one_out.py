"""Leave-one-out from a single fit, for the shared paths that have a closed form."""

from collections.abc import Sequence

import numpy as np

from riskgraph.compute.fitting.paths import runs_own_code
from riskgraph.compute.fitting.paths.across_splits.base import CrossSplitPath, Family, Memo, PlanOverview
from riskgraph.compute.planning.split_index import TrainingRows
from riskgraph.describe.data.table import Table
from riskgraph.describe.data.targets import NUMBERS
from riskgraph.describe.models.shared_path import Answers, SharedPath

# A closed form pays once there are this many rows to leave out.
MIN_SPLITS = 5


class LeaveOneOutPath(CrossSplitPath):
    @staticmethod
    def accepts(family: Family) -> bool:
        has_own = family.path is not None and type(family.path).leave_one_out is not SharedPath.leave_one_out
        return has_own and not family.transformers

    @staticmethod
    def suits(family: Family, table: Table, overview: PlanOverview) -> bool:
        return table.kind is NUMBERS and (overview.training_sizes == len(table) - 1).sum() >= MIN_SPLITS

    def __init__(self, family: Family, table: Table, overview: PlanOverview, memo: Memo) -> None:
        assert family.path is not None
        self._all_rows = table.all_rows
        weights = table.truth.weights if family.is_weighted else None
        y = np.asarray(table.y)[:, None] if table.y_is_column and runs_own_code(family.path) else table.y
        found = family.path.leave_one_out(
            family.estimator, family.values, table.source.take_all(), y, weights
        )
        self._predictions = None if found is None else np.asarray(found, dtype=float)
        if self._predictions is not None and self._predictions.shape != (len(family.values), len(table)):
            raise ValueError(f"leave_one_out must return (value, row); got shape {self._predictions.shape}")

    def predict(self, rows: TrainingRows, members: Sequence[int]) -> list[list[Answers] | None]:
        is_one_row = len(rows.tests) == 1 and len(rows.tests[0]) == 1
        if self._predictions is None or not is_one_row or rows.train != self._all_rows.without(rows.tests[0]):
            return [None] * len(members)
        cells = self._predictions[members, rows.tests[0].ranges[0, 0]]
        return [[{"predict": cell}] if np.isfinite(cell[0]) else None for cell in cells[:, None]]
