"""The runs that one workflow made on several data sets."""

import json
from pathlib import PurePosixPath
from typing import Any

from riskgraph.conclude.runs.run import Run, contents_of, open
from riskgraph.credentials import without_credentials
from riskgraph.errors import InputError, refuse
from riskgraph.keep.results.summaries import evaluations, find_runs
from riskgraph.keep.store.location import StoreLocation


def open_batch(store: Any, run: str | None = None) -> list[Run]:
    """The store's latest run and the others of its batch; or those that `run` names."""
    location = StoreLocation(store)
    found = find_runs(location, run)
    if run is None and (batch := found[0].batch) is not None:
        found = [each for each in evaluations(location) if each.batch == batch]
    return [open(store, run=each.run) for each in found]


def missing_data_sets(runs: list[Run]) -> list[str]:
    """Those that the runs' workflows list, and that have no run among them: they failed, or were cut off."""
    recorded = [contents_of(run).metadata for run in runs]
    workflows = {each.batch: each.workflow for each in recorded if each.batch and each.workflow}
    names = (data_set_name(entry) for text in workflows.values() for entry in json.loads(text)["data"])
    present = {each.data_name for each in recorded}
    return [name for name in dict.fromkeys(names) if name not in present]


def data_set_name(entry: dict[str, Any]) -> str:
    """The name of the data set that a valid item of a workflow's `data` describes."""
    if name := entry.get("name"):
        return str(name)
    if (problem := entry.get("problem")) is not None:
        return problem if isinstance(problem, str) else next(iter(problem))
    return PurePosixPath(without_credentials(entry["path"])).name.partition(".")[0]


def open_data_sets(store: Any) -> list[Run]:
    """The latest batch if the store's latest run is of one, and else the latest run on each data set."""
    if contents_of((runs := open_batch(store))[0]).metadata.batch is not None:
        return runs
    runs = []
    seen: set[str | None] = set()
    for summary in reversed(evaluations(StoreLocation(store))):
        # A file or a name stays the same data set when rows are added to it.
        marks = {summary.data_digest, summary.data_name or summary.run_name} - {None}
        if not marks & seen:
            run = open(store, run=summary.run)
            if (file := contents_of(run).metadata.origin.get("file")) and not summary.data_name:
                marks.add(f"{file}: {summary.target}")
            runs += [] if marks & seen else [run]
        seen |= marks
    _check_targets_differ(runs)
    return runs[::-1]


def _check_targets_differ(runs: list[Run]) -> None:
    """Runs with other features of the same rows would count one data set twice."""
    first_with: dict[bytes, Run] = {}
    for run in runs:
        contents = contents_of(run)
        first = first_with.setdefault(contents.data["truth"].tobytes(), run)
        if first is not run and contents.metadata.target_kind.has_target:
            names = f"{run.name or run.id!r} and {first.name or first.id!r}"
            raise InputError(
                f"runs must each have its own data set; {names} have the same targets. Compare the two with "
                "run.compare(against=), or pass a list of runs."
            )


def open_batches(stores: list[str], run: str | None) -> list[Run]:
    if run is not None and len(stores) > 1:
        raise refuse("--run", "left out with this many stores", run, "The latest run of each is used.")
    return [each for store in stores for each in open_batch(store, run)]
