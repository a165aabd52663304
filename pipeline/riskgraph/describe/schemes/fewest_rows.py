"""The size of a protocol's smallest training set, which a preset's settings must suit."""

import numpy as np

from riskgraph.describe.data.rows import Rows
from riskgraph.describe.data.table import Table
from riskgraph.describe.schemes.base import Scheme
from riskgraph.describe.schemes.folds import SameFolds, other_folds
from riskgraph.errors import InputError


def fewest_training_rows(table: Table, select: Scheme | None, estimate: Scheme | None, seed: int) -> int:
    """It draws the splits, so ask only where the answer matters."""
    try:
        outer = estimate.split(table, table.all_rows, seed) if estimate else []
        inner = []
        if not isinstance(select, SameFolds | None):
            within = [Rows.of(np.sort(split.train.positions())) for split in outer] or [table.all_rows]
            inner = [select.split(table, rows, seed) for rows in within]
        elif select and estimate and estimate.kind_of(outer) in ("folds", "replicates"):
            inner = other_folds(outer)
    except InputError:  # planning meets it again, and says where
        return len(table)
    return min((len(split.train) for splits in (outer, *inner) for split in splits), default=len(table))
