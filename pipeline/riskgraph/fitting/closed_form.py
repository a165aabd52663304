"""Leave-one-out from a single fit, for the paths that can."""

import time

import numpy as np

from riskgraph.data.table import Table
from riskgraph.fitting.fits import Fit
from riskgraph.fitting.prepared_rows import fresh
from riskgraph.fitting.sharing import FitGroup, SharingPlan
from riskgraph.losses.outputs import Outputs
from riskgraph.planning.split_index import TrainingRows


def leaves_one_out(table: Table, rows: TrainingRows) -> bool:
    if table.task != "regression" or len(rows.train) != len(table) - 1 or len(rows.tests) != 1:
        return False
    return len(rows.tests[0]) == 1 and rows.train == table.all_rows.without(rows.tests[0])


def from_closed_form(table: Table, sharing: SharingPlan, rows: TrainingRows, unit: FitGroup) -> list[Fit]:
    """The fits of those in `unit` that have a closed form here. `rows` must leave one out."""
    entry, started = sharing.entries[unit[0]], time.perf_counter()
    if entry.family is None or entry.steps:
        return []
    known = sharing.memory.get(("closed form", entry.family))
    if known is None or known[0] is not table.y:
        known = sharing.memory["closed form", entry.family] = (
            table.y,
            _of_family(table, sharing, entry.family),
        )
    row = int(rows.tests[0].ranges[0, 0])
    found = {recipe: known[1][recipe][None, row : row + 1] for recipe in unit if recipe in known[1]}
    seconds = (time.perf_counter() - started) / len(unit)
    return [
        Fit(recipe, [Outputs(prediction)], seconds, by_path=True)
        for recipe, prediction in found.items()
        if np.isfinite(prediction[0, 0])
    ]


def _of_family(table: Table, sharing: SharingPlan, family: int) -> dict[int, np.ndarray]:
    members = {number: entry for number, entry in enumerate(sharing.entries) if entry.family == family}
    first = next(iter(members.values()))
    assert first.path is not None
    values = [entry.value for entry in members.values()]
    weights = None if first.recipe.weight_argument is None else table.truth.weights
    try:
        predictions = first.path.leave_one_out(
            fresh(sharing, first.last, 0), values, table.X, table.y, weights
        )
    except Exception:  # plain fits will show the error
        return {}
    return (
        {} if predictions is None else dict(zip(members, np.asarray(predictions, dtype=float), strict=True))
    )
