"""The runs that one workflow made on several data sets."""

from typing import Any

from riskgraph.errors import refuse
from riskgraph.results.metadata import EVALUATION
from riskgraph.results.summaries import read_summaries, read_summary
from riskgraph.runs.run import Run, open
from riskgraph.store.location import StoreLocation
from riskgraph.store.reader import find_run, run_ids


def open_batch(store: Any, run: str | None = None) -> list[Run]:
    """The store's latest run and the others of its batch; or the one with the id or data set's name `run`."""
    location = StoreLocation(store)
    if run in run_ids(location):
        return [open(store, run=run)]
    latest = read_summary(location, find_run(location, None))
    others = [latest] if latest.batch is None else read_summaries(location)
    names = {each.run: each.name for each in others if each.batch == latest.batch and each.kind == EVALUATION}
    if run is None:
        return [open(store, run=each) for each in names]
    return [open(store, run=next((each for each, name in names.items() if name == run), run))]


def open_batches(stores: list[str], run: str | None) -> list[Run]:
    if run is not None and len(stores) > 1:
        raise refuse("--run", "left out with this many stores", run, "The latest run of each is used.")
    return [each for store in stores for each in open_batch(store, run)]
