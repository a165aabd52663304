"""What the markers say of a store's runs, read without opening any."""

import json
import logging
from collections.abc import Iterable

from riskgraph.errors import RunError
from riskgraph.results.metadata import HoldoutUse, RunSummary
from riskgraph.store.location import StoreLocation
from riskgraph.store.reader import read_each, read_marker, run_ids

_HOLDOUTS = "index/holdouts.json"
# Up to this many markers are read afresh each time, which is cheaper than writing the index again.
_FEW_MARKERS = 10


def read_summary(location: StoreLocation, run: str) -> RunSummary:
    return read_marker(location, run, lambda marker: RunSummary.from_json(marker | {"run": run}))


def read_summaries(location: StoreLocation, runs: Iterable[str] | None = None) -> list[RunSummary]:
    """By default of every run, from the earliest. Those that are damaged are left out, with a warning."""
    return list(read_each(location, read_summary, run_ids(location) if runs is None else runs).values())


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
