"""Deletes runs that a user names, and spares those that the nightly job needs."""

import re
from typing import Any

from riskgraph.errors import InputError, RunError, listed, nearest, refuse
from riskgraph.keep.results.metadata import EVALUATION, RunSummary
from riskgraph.keep.results.summaries import read_summaries
from riskgraph.keep.store.location import StoreLocation, time_of
from riskgraph.keep.store.reader import run_ids
from riskgraph.use.nightly.state import ABANDONED_AFTER, accepted_run, latest_record, now, read_records

# A shorter start of an id, such as "2", is more likely a slip than a choice.
_DATE_AND_TIME = re.compile(r"\d{8}-\d{6}")


def deletable(location: StoreLocation, names: list[str]) -> dict[str, RunSummary | None]:
    """The runs so named by their ids, each with its summary unless it is damaged. It refuses all or none."""
    if not (ids := run_ids(location)):
        raise refuse("store", "one that holds a finished run", location.shown, "Check the path.")
    summaries = {each.run: each for each in read_summaries(location)}
    chosen = {run: summaries.get(run) for run in (_only_run(name, ids, summaries) for name in names)}
    record = latest_record(location)
    for run, summary in chosen.items():
        _check_not_needed(run, record)
        if summary and summary.is_nightly and _is_under_way(location, run):
            raise InputError(
                f"The run {run} must stay, since a night that has not ended may still need it. Nothing was "
                "deleted. If that night was killed, try again a day after it."
            )
    return chosen


def delete_run(location: StoreLocation, run: str) -> None:
    """Its marker goes first, so that no reader meets half a run."""
    marker = f"runs/{run}.json"
    content = location.read(marker)
    location.remove(marker)
    try:
        # A promotion looks for the marker after it has pinned the run, so one of the two sees the other.
        _check_not_needed(run, latest_record(location))
    except BaseException:
        if content is not None:
            location.publish(marker, content)
        raise
    try:
        location.remove(f"runs/{run}.zarr")
    except RunError as error:
        folder = location.url(f"runs/{run}.zarr")
        raise RunError(
            f"The run {run} is deleted, but {folder!r} is left; remove it by hand. {error}"
        ) from None


def _only_run(name: str, ids: list[str], summaries: dict[str, RunSummary]) -> str:
    """Unlike elsewhere, a name that several runs share does not stand for the latest."""
    if name in ids:
        return name
    names = {run: each.run_name for run, each in summaries.items() if each.kind == EVALUATION}
    is_id = bool(_DATE_AND_TIME.match(name))
    found = [run for run in ids if names.get(run) == name or (is_id and run.startswith(name))]
    if len(found) > 1:
        way_out = f"Nothing was deleted. Give the id of each that is to go: {listed(found)}."
        raise refuse("--run", f"the name or id of one run, not of {len(found)}", name, way_out)
    if not found:
        # The nearest id is that of some other run, which must not be offered for deletion.
        known = [] if name[:1].isdigit() else list(filter(None, names.values()))
        way_out = nearest(name, known) if known else "`riskgraph history` lists them."
        rule = "a run's name, or its id at least as far as the seconds"
        raise refuse("--run", rule, name, f"Nothing was deleted. {way_out}")
    return found[0]


def _check_not_needed(run: str, record: dict[str, Any]) -> None:
    if not record:
        return
    if run == record["deployed"]["run"]:
        role, way_out = "its model is the deployed one", "Promote another first."
    elif run == record["baseline"]:
        role, way_out = "it is the nightly job's baseline run", "Promote another first."
    elif run == accepted_run(record):
        role, way_out = "the next night will be compared with it", "Try again after that night."
    else:
        return
    raise InputError(f"The run {run} must stay, since {role}. {way_out}")


def _is_under_way(location: StoreLocation, run: str) -> bool:
    """A night stores its run before it writes the record that may pin it."""
    return now() - time_of(run) < ABANDONED_AFTER and not any(
        record.get("summary", {}).get("run") == run for record in read_records(location)
    )
