"""Leave-one-out from a single fit, for the paths that can."""

import time

import numpy as np

from riskgraph.data.table import Table
from riskgraph.fitting.fits import path_failed
from riskgraph.fitting.job_result import JobResult
from riskgraph.fitting.prepared_rows import fresh
from riskgraph.fitting.sharing import FitGroup, SharingPlan
from riskgraph.fitting.workload import Workload
from riskgraph.losses.outputs import Outputs
from riskgraph.planning.split_index import TrainingRows


def leaves_one_out(table: Table, rows: TrainingRows) -> bool:
    if table.task != "regression" or len(rows.train) != len(table) - 1 or len(rows.tests) != 1:
        return False
    return len(rows.tests[0]) == 1 and rows.train == table.all_rows.without(rows.tests[0])


def from_closed_form(workload: Workload, rows: TrainingRows, group: FitGroup) -> JobResult:
    """Of those in `group` that have a closed form here. `rows` must leave one out."""
    entry, started = workload.sharing.entries[group[0]], time.perf_counter()
    if entry.family is None or entry.steps:
        return JobResult(rows.number)
    if (known := workload.memo.get(key := ("closed form", entry.family))) is None:
        try:
            known = workload.memo[key] = _of_family(workload.table, workload.sharing, entry.family)
        except Exception as error:
            workload.memo[key] = {}
            return path_failed(rows, entry.path, group, error)
    row = int(rows.tests[0].ranges[0, 0])
    served = [recipe for recipe in group if recipe in known and np.isfinite(known[recipe][row])]
    outputs = [Outputs(np.array([[known[recipe][row]] for recipe in served]))] if served else []
    seconds = dict.fromkeys(served, (time.perf_counter() - started) / len(group))
    return JobResult(rows.number, served, outputs, seconds, by_path=set(served))


def _of_family(table: Table, sharing: SharingPlan, family: int) -> dict[int, np.ndarray]:
    members = {number: entry for number, entry in enumerate(sharing.entries) if entry.family == family}
    first = next(iter(members.values()))
    assert first.path is not None
    values = [entry.value for entry in members.values()]
    weights = None if first.recipe.weight_argument is None else table.truth.weights
    predictions = first.path.leave_one_out(fresh(sharing, first.last, 0), values, table.X, table.y, weights)
    return (
        {} if predictions is None else dict(zip(members, np.asarray(predictions, dtype=float), strict=True))
    )
