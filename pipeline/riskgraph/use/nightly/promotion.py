"""Pins a run's model as the deployed one."""

from typing import Any

import pandas as pd

from riskgraph.conclude.runs.run import Run, contents_of
from riskgraph.conclude.runs.run import open as open_run
from riskgraph.errors import RunError, refuse
from riskgraph.keep.store.location import StoreLocation
from riskgraph.keep.store.reader import run_ids
from riskgraph.use.nightly.broken_data.shifts import flagged_error, is_trained_on_flagged
from riskgraph.use.nightly.reference import check_promotable
from riskgraph.use.nightly.rows import rows_of_run
from riskgraph.use.nightly.state import attempts, commit, now


def pinned(run: Run) -> tuple[dict[str, Any], pd.DataFrame]:
    """The record and the known rows with which the watch over a run's model starts."""
    check_promotable(contents_of(run))
    rows, time = rows_of_run(contents_of(run)), now().isoformat()
    record = {
        "event": "promotion",
        "time": time,
        "deployed": {"run": run.id, "model": run.best.label, "promoted": time},
        "baseline": run.id,
        "most_rows": len(rows),
        "last_new_rows": time,
        "watch": None,
        "study": None,
        "alarms": {},
    }
    return record, rows


def promote(store: Any, run_id: str | None, target: str | None = None, force: bool = False) -> dict[str, Any]:
    """Returns what is now `deployed`, what it `replaced`, and the codes of the alarms that it `cleared`."""
    location, run = StoreLocation(store), open_run(store, run=run_id)
    if target is not None and (found := contents_of(run).metadata.origin.get("target")) != target:
        rule = f"that of the workflow, {target!r}"
        raise refuse(f"The target of run {run.id}", rule, found, "Name another with --run; see `history`.")
    record, rows = pinned(run)
    for state in attempts(location):
        before, known = state.record.get("deployed"), rows
        flagged = state.record.get("flagged")
        if (is_flagged := is_trained_on_flagged(contents_of(run), flagged)) and not force:
            raise flagged_error(contents_of(run), state.record["flagged"])
        record["flagged"] = None if is_flagged else flagged
        if before and before["run"] == run.id:
            # The same model starts again, and the rows that it has been scored on stay counted.
            known, record = state.rows, {**record, "baseline": state.record["baseline"]}
        if commit(location, state, record, known):
            break
    if run.id not in run_ids(location):
        raise RunError(f"The run {run.id} was pruned while it was being promoted. Promote another.")
    return {
        "deployed": record["deployed"],
        "replaced": before,
        "cleared": list(state.record.get("alarms", ())),
    }
