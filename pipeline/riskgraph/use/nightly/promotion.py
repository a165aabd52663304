"""Pins a run's model as the deployed one."""

from typing import Any

import numpy as np
import pandas as pd

from riskgraph.conclude.runs.final_models import latest_with_model
from riskgraph.conclude.runs.run import Run, contents_of
from riskgraph.conclude.runs.run import open as open_run
from riskgraph.describe.data.targets import SURVIVAL
from riskgraph.errors import InputError, RunError, listed, refuse
from riskgraph.keep.results.metadata import RunMetadata
from riskgraph.keep.store.location import StoreLocation
from riskgraph.keep.store.reader import read_attributes, run_ids
from riskgraph.use.nightly.continuity import other_target, target_difference
from riskgraph.use.nightly.follow_up import promoted_losses
from riskgraph.use.nightly.rows import rows_of_run, with_features_of
from riskgraph.use.nightly.state import attempts, commit, now


def pinned(run: Run) -> tuple[dict[str, Any], pd.DataFrame]:
    """The record and the known rows with which the watch over a run's model starts."""
    contents = contents_of(run)
    if "selection" not in contents.stored or "estimate" not in contents.stored:
        raise InputError(
            f"The run {run.id} must have a best model and an estimate of its risk to be deployed; "
            f"it lacks one. Give both `select` and `estimate`, or neither.{latest_with_model(contents)}"
        )
    rows, time = rows_of_run(contents), now().isoformat()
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


def promote(
    store: Any, run_id: str | None, origin: dict[str, Any] | None = None, force: bool = False
) -> dict[str, Any]:
    """Pins a run's model as the deployed one, for `riskgraph promote`.

    It must predict what the workflow's data does, if the `origin` of that is given. Returns what is now
    `deployed`, what it `replaced`, and the codes of the alarms that it `cleared`.
    """
    location, run = StoreLocation(store), open_run(store, run=run_id)
    metadata = contents_of(run).metadata
    if origin and "target" in origin and (other := other_target(origin, metadata.origin)):
        what, wanted, found = other
        way_out = f"{target_difference(origin, metadata.origin)}Name another with --run; see `history`."
        raise refuse(f"The {what} of run {run.id}", f"that of the workflow, {wanted!r}", found, way_out)
    record, rows = pinned(run)
    if is_survival := metadata.target_kind is SURVIVAL:
        promoted_losses(contents_of(run))  # refuses now what would stop every night
    for state in attempts(location):
        before, known = state.record.get("deployed"), rows
        flagged = state.record.get("flagged")
        if flagged and _is_trained_on(run, flagged):
            if not force:
                raise refuse(
                    "The run to promote",
                    f"one that was not trained on rows in which {listed(flagged['columns'])} looked broken",
                    run.id,
                    "Mend the data, run it again and promote that run; or pass --force if the change is "
                    "real.",
                )
            flagged = None
        record["flagged"] = flagged
        if before and before["run"] == run.id:
            # The same model starts again, and the rows that it has been scored on stay counted.
            known, record = state.rows, {**record, "baseline": state.record["baseline"]}
        elif before and is_survival and _has_columns(location, before["run"], metadata.columns):
            known = with_features_of(rows, state.rows)
        if commit(location, state, record, known):
            break
    if run.id not in run_ids(location):
        raise RunError(f"The run {run.id} was pruned while it was being promoted. Promote another.")
    return {
        "deployed": record["deployed"],
        "replaced": before,
        "cleared": list(state.record.get("alarms", ())),
    }


def _has_columns(location: StoreLocation, run: str, columns: dict[str, str] | None) -> bool:
    """Whether a run is in the store, and has these features in this order."""
    if run not in run_ids(location):
        return False
    own = read_attributes(location, run, RunMetadata.from_json).columns
    return list((own or {}).items()) == list((columns or {}).items())


def _is_trained_on(run: Run, flagged: dict[str, Any]) -> bool:
    """Whether the run's data had rows that a night flagged as broken."""
    digests = np.array([int(each, 16) for each in flagged["digests"]], dtype=np.uint64)
    return run.id in flagged["runs"] or bool(np.isin(digests, contents_of(run).data["digest"][:, 0]).any())
