"""Lists and finds a store's runs by what their markers say, without opening any."""

import json
import logging
import re
from collections.abc import Collection, Iterable
from pathlib import Path
from typing import Any

from riskgraph.errors import InputError, RunError, listed, nearest, refuse
from riskgraph.keep.results.metadata import EVALUATION, HoldoutUse, RunSummary
from riskgraph.keep.store.location import StoreLocation
from riskgraph.keep.store.reader import read_each, read_marker, run_ids
from riskgraph.keep.store.stored_run import UnreadableError

_HOLDOUTS = "index/holdouts.json"
# Up to this many markers are read afresh each time, which is cheaper than writing the index again.
_FEW_MARKERS = 10


def read_summary(location: StoreLocation, run: str) -> RunSummary:
    return read_marker(location, run, lambda marker: RunSummary.from_json(marker | {"run": run}))


def read_summaries(location: StoreLocation, runs: Iterable[str] | None = None) -> list[RunSummary]:
    """What some runs' markers say, by default all from the earliest. A warning tells of damaged ones."""
    return list(read_each(location, read_summary, run_ids(location) if runs is None else runs).values())


def evaluations(location: StoreLocation) -> list[RunSummary]:
    """The store's runs that are no diagnostics, from the earliest."""
    return [summary for summary in read_summaries(location) if summary.kind == EVALUATION]


def described(summary: RunSummary) -> str:
    return summary.run if summary.run_name is None else f"{summary.run} ({summary.run_name!r})"


def find_runs(location: StoreLocation, run: Any, kinds: Collection[str] = (EVALUATION,)) -> list[RunSummary]:
    """The latest run with this name, or of this data set; or else the one whose id it begins.

    There are several if the name is that of a workflow's runs on several data sets. None stands for the
    latest evaluation.
    """
    ids = run_ids(location)
    run = _latest_evaluation(location, ids) if run is None else run
    if not ids or run is None:
        raise InputError(
            f"store must hold a finished run; {location.shown!r} has none. {_stores_near(location)}"
        )
    begun = [each for each in ids if isinstance(run, str) and each.startswith(run)]
    if isinstance(run, str) and not (begun and re.match(r"\d{8}-", run)):
        summaries = [each for each in reversed(read_summaries(location)) if each.kind in kinds]
        if latest := next((each for each in summaries if each.run_name == run), None):
            if not latest.batch:
                return [latest]
            return [each for each in reversed(summaries) if each.batch == latest.batch]
        if latest := next((each for each in summaries if run in names_with_data_set(each)), None):
            return [latest]
        if not begun:
            names = [
                name for each in summaries for name in (each.run_name, each.data_name) if name is not None
            ]
            rule = f"the id of one run in {location.shown!r}, its name, or that of its data set"
            raise refuse("run", rule, run, nearest(run, [*names, *ids[::-1]]))
    if len(begun) != 1:
        raise refuse("run", f"the id of one run in {location.shown!r}", run, nearest(run, begun or ids[::-1]))
    return [read_summary(location, begun[0])]


def find_one_run(location: StoreLocation, run: Any, kinds: Collection[str] = (EVALUATION,)) -> str:
    found = find_runs(location, run, kinds)
    if len(found) > 1:
        way_out = f"Add the data set: {listed(names_with_data_set(each)[-1] for each in found)}."
        raise refuse("run", f"the name of one run, not of {len(found)}", run, way_out)
    return found[0].run


def _latest_evaluation(location: StoreLocation, ids: list[str]) -> str | None:
    """An unreadable run is not passed over here, since an earlier one would be taken for the latest."""
    for run in reversed(ids):
        try:
            if read_marker(location, run, dict)["kind"] == EVALUATION:
                return run
        except UnreadableError as error:
            hint = " To open an earlier run, give its id; `riskgraph history` lists them." * (run != ids[0])
            raise UnreadableError(f"{error}{hint}") from error
    return None


def _stores_near(location: StoreLocation) -> str:
    given = Path(location.shown)
    found = [
        str(runs.parent)
        for folder in ((given, given.parent) if location.is_local else ())
        for runs in sorted(folder.glob("*/runs"))
        if runs.parent != given and any(runs.glob("*.zarr"))
    ]
    return f"These have runs: {listed(found)}." if found else "Give a study's store, or finish a run there."


def names_with_data_set(summary: RunSummary) -> list[str]:
    if summary.data_name is None:
        return []
    return [summary.data_name, *([f"{summary.run_name}/{summary.data_name}"] if summary.run_name else [])]


def studies_of_holdout(location: StoreLocation, use: HoldoutUse) -> set[str]:
    """The studies in the store that were tested on the same hold-out.

    An index spares reading every marker. The markers stay the truth: a run that the index lacks is read,
    and one that has been removed is forgotten.
    """
    indexed, ids = _read_index(location), run_ids(location)
    fresh = {
        each.run: "" if each.holdout is None else " ".join([each.holdout.study, *each.holdout.rows])
        for each in read_summaries(location, [run for run in ids if run not in indexed])
    }
    index = {run: indexed[run] for run in ids if run in indexed} | fresh
    if len(fresh) > _FEW_MARKERS:
        try:
            location.publish(_HOLDOUTS, json.dumps(index).encode())
        except RunError as error:
            logging.getLogger("riskgraph").info("The index of hold-outs was not written: %s", error)
    return {entry.split()[0] for entry in set(index.values()) if any(mark in entry for mark in use.rows)}


def _read_index(location: StoreLocation) -> dict[str, str]:
    """By run: the digests of its study and of its hold-out, with spaces between, or "" if it had none."""
    try:
        return {run: str(entry) for run, entry in json.loads(location.read(_HOLDOUTS) or "{}").items()}
    except (ValueError, AttributeError) as error:
        logging.getLogger("riskgraph").info("The index of hold-outs is damaged, and is rebuilt: %s", error)
        return {}
