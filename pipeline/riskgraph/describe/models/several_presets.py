"""The presets of several numbers, and of several labels."""

from typing import Any

from riskgraph.describe.data.table import Table
from riskgraph.describe.data.targets import CLASSES
from riskgraph.describe.models.matrix_targets import presets_per_target
from riskgraph.describe.models.preset_grids import supervised, with_scaled_target
from riskgraph.estimators.per_target import PerTarget

# Each node of a forest holds a number for every target, or two for a label. These take 512 MB.
_MOST_NODE_VALUES, _FEW_NODE_VALUES = 2**26, 8


def of_several(argument: str, name: str, table: Table) -> tuple[Any, dict[str, list]]:
    """That of one target, with the same grid."""
    classifies = table.kind.single is CLASSES
    estimator, grid = supervised(classifies, len(table))[name]
    if name == "forest" and (values := table.truth.width * (1 + classifies)) > _FEW_NODE_VALUES:
        leaves = max(16, _MOST_NODE_VALUES // (2 * estimator.n_estimators * values))
        estimator.set_params(max_leaf_nodes=leaves if leaves < len(table) else None)
    if name in ("tree", "forest") and not classifies:  # or the widest target would decide every split
        estimator = with_scaled_target(estimator)
    return PerTarget(estimator) if name in presets_per_target(table.kind) else estimator, grid
