"""Finds the run that another is to be set against, by its id or its name."""

import logging
import warnings
from typing import Any

from riskgraph.errors import RunError, listed, nearest, refuse
from riskgraph.keep.results.contents import RunContents
from riskgraph.keep.results.metadata import RunSummary
from riskgraph.keep.results.summaries import evaluations, names_with_data_set
from riskgraph.keep.store.location import StoreLocation
from riskgraph.keep.store.reader import open_run

_DATE_LENGTH = len("20250131-")


def store_of(run: RunContents, argument: str, given: Any) -> StoreLocation:
    if run.stored.location is None:
        raise refuse(argument, "a Run, since this one is in no store", given, "Pass the other run itself.")
    return run.stored.location


def open_other(run: RunContents, argument: str, name: str, models: list[str] | None = None) -> RunContents:
    """The run of that name or id in the same store. The names of any `models` were valid too."""
    location = store_of(run, argument, name)
    runs = evaluations(location)
    others = [each for each in runs if each.run != run.metadata.run]
    # Whatever begins with a whole date is meant as an id.
    begun = [each for each in others if name and each.run.startswith(name)]
    found = begun if begun and len(name) >= _DATE_LENGTH else _named(run.metadata, others, name)
    if len(found) == 1:
        return RunContents(open_run(location, found[0].run))
    if found:
        way_out = f"Give one of the ids {listed((each.run for each in found[::-1]), 5)}."
        raise refuse(argument, f"the name or id of one run, not of {len(found)}", name, way_out)
    if name in (run.metadata.run, run.metadata.run_name):
        raise refuse(argument, "another run than this one", name, "`riskgraph history` lists them.")
    valid = [*(models or ()), *(each.run_name or each.run for each in reversed(others))]
    rule = (
        "a model's name, or " * (models is not None) + f"the name or id of another run in {location.shown!r}"
    )
    raise refuse(argument, rule, name, nearest(name, valid) if valid else "It has no other.")


def _named(run: RunSummary, others: list[RunSummary], name: str) -> list[RunSummary]:
    """The latest; or of a workflow's runs on several data sets, the one on that of `run`, or else all."""
    named = [each for each in others if each.run_name == name]
    named = named or [each for each in others if name in names_with_data_set(each)]
    if not named or named[-1].batch is None:
        return named[-1:]
    on_same_data = [each for each in named if each.data_name == run.data_name]
    return on_same_data[-1:] or [each for each in named if each.batch == named[-1].batch]


def model_or_run(run: RunContents, against: Any) -> Any:
    """What `compare`'s `against` stands for. A model's name goes before a run's, with a warning."""
    if not isinstance(against, str) or run.stored.location is None:
        return against
    if against not in run.estimate.names:
        return open_other(run, "against", against, run.estimate.names)
    try:
        namesakes = [each.run for each in evaluations(run.stored.location) if each.run_name == against]
    except RunError as error:  # the run's own models can be compared without its store
        logging.getLogger("riskgraph").info("The store's runs could not be listed: %s", error)
        return against
    if others := [each for each in namesakes if each != run.metadata.run]:
        warnings.warn(
            f"{against!r} names both a model and another run, and the model is used. For the run, give its "
            f"id, {others[-1]}.",
            stacklevel=3,
        )
    return against
