"""Which of a store's runs came before another, when it holds several data sets and kinds of run."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from riskgraph.conclude.changes.differences import all_changes, in_a_line, target_words
from riskgraph.keep.results.inputs import inputs_in_metadata
from riskgraph.keep.results.metadata import Inputs, RunMetadata, RunSummary
from riskgraph.keep.results.summaries import evaluations
from riskgraph.keep.store.location import StoreLocation
from riskgraph.keep.store.reader import read_attributes, read_each


class Step(NamedTuple):
    """A run, the id of the one `before` it, and a line on what `changed`. Both are empty for a first run."""

    run: RunSummary
    before: str
    changed: str


def steps(location: StoreLocation) -> list[Step]:
    """One for each evaluation, from the earliest. No array is read."""
    runs, found = evaluations_with_inputs(location), []
    for place, run in enumerate(runs):
        if (before := run_before(run, runs[:place])) is None:
            found.append(Step(run, "", ""))
            continue
        line = in_a_line(changes := all_changes(before, run))
        # An earlier release kept some of a run's inputs only in its arrays.
        is_sure = changes or all(each.inputs and each.inputs.digests for each in (before, run))
        found.append(Step(run, before.run, line if is_sure else "nothing that the summaries show"))
    return found


def evaluations_with_inputs(location: StoreLocation) -> list[RunSummary]:
    """The markers of earlier releases lack them, so those runs' attributes are read too."""

    def read(location: StoreLocation, run: str) -> Inputs:
        return read_attributes(location, run, lambda found: inputs_in_metadata(RunMetadata.from_json(found)))

    runs = evaluations(location)
    older = read_each(location, read, [each.run for each in runs if each.inputs is None])
    filled = (each if each.inputs else replace(each, inputs=older.get(each.run)) for each in runs)
    return [each for each in filled if each.inputs]


def run_before(run: RunSummary, earlier: Sequence[RunSummary]) -> RunSummary | None:
    """The latest on the same data set.

    One with the same target and source goes first; and then a night for a night, and a user's run for a
    user's.
    """
    best, best_rank = None, (False, False, False)
    for other in reversed(earlier):
        rank = (
            (other.task, target_words(other)) == (run.task, target_words(run)),
            _source(other) == _source(run),
            bool(other.is_nightly) == bool(run.is_nightly),
        )
        if (best is None or rank > best_rank) and _is_same_data_set(run, other):
            best, best_rank = other, rank
            if all(rank):
                break
    return best


def _source(run: RunSummary) -> str | None:
    """A workflow names its data set after the file, unless it is told otherwise."""
    file = run.inputs.file if run.inputs else None
    return run.data_name or (file and file.partition(".")[0])


def _is_same_data_set(a: RunSummary, b: RunSummary) -> bool:
    """It stays the same as rows and columns come and go, and under another file's name."""
    assert a.inputs is not None
    assert b.inputs is not None
    if _source(a) and _source(a) == _source(b):
        return True
    if (a.batch or b.batch) and a.data_name and b.data_name:
        return False
    targets = a.inputs.digests.get("target")
    if a.data_digest == b.data_digest or (targets and targets == b.inputs.digests.get("target")):
        return True
    ours, theirs = (set(each.settings.get("targets") or ()) for each in (a.inputs, b.inputs))
    if a.task != b.task or (a.target and b.target and a.target != b.target and ours.isdisjoint(theirs)):
        return False
    if a.inputs.columns and b.inputs.columns:
        shared = a.inputs.columns.keys() & b.inputs.columns.keys()
        return 2 * len(shared) >= min(len(a.inputs.columns), len(b.inputs.columns))
    return a.inputs.column_count == b.inputs.column_count
