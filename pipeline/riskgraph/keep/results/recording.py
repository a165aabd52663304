"""Writes a finished plan to a store: how it came about, and the groups that docs/store.md describes."""

import json
import platform
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from riskgraph.compute.driver.fitted_plan import FittedPlan
from riskgraph.compute.driver.ledger import Ledger
from riskgraph.compute.driver.measuring import footprints
from riskgraph.compute.driver.outcome import Outcome
from riskgraph.compute.planning.plan import KeptSplits
from riskgraph.compute.planning.split_index import SplitIndex
from riskgraph.compute.planning.status import Status
from riskgraph.credentials import without_credentials
from riskgraph.describe.data.digests import digest
from riskgraph.describe.models.candidates import Candidates
from riskgraph.describe.models.keying.fingerprint import Fingerprints
from riskgraph.describe.models.keying.libraries import own_digest
from riskgraph.describe.models.labels import as_json, as_text, label, literals, shown_settings
from riskgraph.errors import refuse
from riskgraph.keep.results.contents import FOOTPRINT, write_segments
from riskgraph.keep.results.metadata import (
    EVALUATION,
    SUMMARY_KEYS,
    Choice,
    GitState,
    ModelDescription,
    RunMetadata,
)
from riskgraph.keep.results.row_labels import write_labels
from riskgraph.keep.results.scheme_writer import Columns, write_results
from riskgraph.keep.results.split_winners import write_split_winners
from riskgraph.keep.results.stored_truth import axis_coordinates, truth_attributes, truth_variables
from riskgraph.keep.results.trials import write_trials
from riskgraph.keep.store.location import StoreLocation
from riskgraph.keep.store.stored_run import StoredRun
from riskgraph.keep.store.writer import RunWriter
from riskgraph.users import current_user


class RunSource(NamedTuple):
    """What only the caller knows of a run. The fields are those of `RunMetadata`."""

    kind: str = EVALUATION
    data_name: str | None = None
    batch: str | None = None
    workflow: str | None = None
    run_name: str | None = None
    is_nightly: bool | None = None
    user: str | None = current_user()
    tags: dict[str, str] | None = None
    git: GitState | None = None


def store_run(
    done: FittedPlan,
    location: StoreLocation | None,
    source: RunSource,
    write: Callable[[RunWriter, RunMetadata], RunMetadata],
) -> StoredRun:
    """`write` writes the arrays and completes the metadata. If it raises, nothing is left in the store."""
    done.check_some_fit_worked()
    writer = RunWriter(location)
    try:
        return writer.commit(write(writer, describe(done, source)).as_json(), SUMMARY_KEYS)
    except BaseException:
        writer.abandon()
        raise


def write_evaluation(writer: RunWriter, done: FittedPlan, metadata: RunMetadata, keep: str) -> RunMetadata:
    """Writes all the arrays of an evaluation. Returns its metadata, with what it chose."""
    plan, outcome, candidates = done.plan, done.outcome, done.plan.study.candidates
    write_data(writer, plan.index)
    write_segments(writer, plan.study.table.segments)
    if plan.outer is not None and keep == "predictions":
        write_labels(writer, plan.study.table)
    write_candidates(writer, candidates, done.ledger)
    write_fits(writer, candidates, done.ledger)
    write_trials(writer, candidates)

    def columns(series: KeptSplits, selections: np.ndarray | None = None) -> Columns:
        outputs = partial(done.outputs, series.split_numbers, selections=selections)
        recipes = partial(done.recipes, len(series.splits), selections=selections)
        return Columns("model", np.array(done.columns, dtype=object), outputs, recipes)

    if plan.outer is not None:
        everyone = np.broadcast_to(np.arange(len(candidates)), (len(plan.outer.splits), len(candidates)))
        extra = {"winner": (("split", "model"), everyone if outcome is None else outcome.winners[:-1])}
        if outcome is not None:
            extra["inner_risk"] = (("split", "candidate"), outcome.means[:-1])
        write_results(writer, "estimate", done, plan.outer, columns(plan.outer), keep, extra)
    if plan.training is not None:
        write_results(writer, "training", done, plan.training, columns(plan.training), "nothing")
    if plan.apparent is not None:
        write_results(writer, "apparent", done, plan.apparent, columns(plan.apparent, np.array([-1])), keep)
    write_winners(writer, done)
    if plan.outer is not None and plan.study.table.kind.has_target:
        write_split_winners(writer, done)
    if outcome is None:
        return metadata
    write_selection(writer, done, outcome, keep)
    write_models(writer, done)
    best, params = candidates.all[outcome.best], shown_params(candidates)
    winners = [number for number in outcome.winners[-1, :-1] if number >= 0]
    return replace(
        metadata,
        best=Choice(best.model, as_json(params[outcome.best]), best.label, outcome.best),
        chosen={candidates.all[number].model: label("", params[number])[1:-1] for number in winners},
        trained_rows=plan.trained_rows,
    )


def checked_run_name(name: Any) -> str | None:
    if name is not None and not (isinstance(name, str) and name.strip() and name.isprintable()):
        raise refuse("name", "one line of text", name, "Try name='without duration'.")
    return name


def describe(done: FittedPlan, source: RunSource) -> RunMetadata:
    """The metadata that runs and diagnostics have in common."""
    study, table, candidates = done.plan.study, done.plan.study.table, done.plan.study.candidates
    truth, baselines = table.truth, set(candidates.baselines)
    layout = table.source.layout()
    versions = {
        ("scikit-learn" if name == "sklearn" else name): v for name, v in candidates.prints.libraries.items()
    }
    return RunMetadata(
        **source._asdict(),
        rows=len(table),
        task=table.kind.name,
        positive=None if truth.positive is None else as_json(truth.class_names[truth.positive]),
        data_digest=done.plan.index.digests.of(table.all_rows).hex(),
        origin=as_json(study.origin),
        target=study.origin.get("target", ""),
        columns=None if layout is None else {str(name): kind for name, kind in table.source.kinds().items()},
        layout=layout,
        held_out=table.held_out,
        select=None if study.select is None else repr(study.pruning or study.select),
        estimate=None if study.estimate is None else repr(study.estimate),
        chosen_for=study.chosen_for,
        boosting=study.boosting,
        rule=as_text(study.rule),
        seed=study.seed,
        average=study.average,
        loss=study.losses[0].name,
        losses=[loss.facts for loss in study.losses],
        models=[
            ModelDescription(
                name=name,
                preset=candidates.presets.get(name),
                estimator=_estimator_text(candidates, name),
                is_baseline=name in baselines,
                search=_search_digest(candidates, name),
                wrappers=study.wrappers.get(name),
            )
            for name in candidates.models
        ],
        versions={"python": platform.python_version(), **versions},
        build=own_digest(),
        counts=done.ledger.counts,
        cache_files=done.cache_files,
    )


def _estimator_text(candidates: Candidates, model: str) -> str:
    if model in candidates.unfitted:
        return candidates.unfitted[model][0]
    return without_credentials(as_text(candidates.first_recipe(model).estimator))


def _search_digest(candidates: Candidates, model: str) -> str | None:
    """For a model whose candidates depend on the data or on a budget, a digest of what was asked for."""
    if (maker := candidates.makers.get(model)) is None:
        return digest(_estimator_text(candidates, model).encode()).hex()
    if model in candidates.drawn and (maker.curve is None or maker.lists_iterations):
        return None
    searches = (maker.search, maker.search.stages or maker.search)
    asked = [(type(each), {**vars(each), "estimator": None}) for each in searches]
    return Fingerprints(portable=True).of(asked).hex()


def write_models(writer: RunWriter, done: FittedPlan) -> None:
    """One that could not be pickled has no bytes."""
    plan = done.plan
    assert plan.final_train is not None
    (_, best), *others = (
        (candidate, np.frombuffer(model if isinstance(model, bytes) else b"", np.uint8))
        for candidate, model in done.final_models.items()
    )
    trained_on = plan.study.table.order[plan.index.training_sets[plan.final_train].rows.positions()]
    writer.group("final_model", {"pickle": ("byte", best), "row": ("training_row", trained_on)}, {})
    if plan.study.refit == "all":
        writer.group("other_models", {f"pickle_{n}": (f"byte_{n}", pickled) for n, pickled in others}, {})


def write_winners(writer: RunWriter, done: FittedPlan) -> None:
    """Each model's final winner, or where nothing is selected each candidate, with its footprint."""
    outcome, candidates = done.outcome, done.plan.study.candidates
    numbers = np.arange(len(candidates)) if outcome is None else outcome.winners[-1, :-1]
    sources = [each.recipe for each in candidates.all] if outcome is None else outcome.sources[-1][:-1]
    figures = footprints(done.plan, done.ledger, sources)
    for place, number in enumerate(numbers.tolist()):
        if isinstance(pickled := done.final_models.get(number), bytes):
            figures[place, FOOTPRINT.index("bytes")] = len(pickled)
    variables = {name: ("model", each) for name, each in zip(FOOTPRINT, figures.T, strict=True)}
    names = np.array(done.columns[: len(numbers)], dtype=object)
    writer.group("winners", {"candidate": ("model", numbers), **variables}, {"model": ("model", names)})


def write_selection(writer: RunWriter, done: FittedPlan, outcome: Outcome, keep: str) -> None:
    assert done.plan.selection_splits is not None
    numbers = np.arange(len(done.plan.study.candidates))
    rivals = Columns("candidate", numbers, done.selection_outputs, done.selection_recipes)
    if len(outcome.predicted) < len(numbers):
        rivals = rivals._replace(predicted=np.array(sorted(outcome.predicted)), risks=outcome.risks)
    extra = {
        "entered": ("candidate", numbers < outcome.entered),
        "can_win": ("candidate", ~np.isnan(outcome.means[-1])),
        "expected_risk": ("candidate", outcome.expected),
    }
    write_results(writer, "selection", done, done.plan.selection_splits, rivals, keep, extra)
    if outcome.curves:
        iterations = np.unique(np.concatenate([each.iterations for each in outcome.curves]))
        risks = np.full((len(outcome.curves), len(iterations)), np.nan)
        for row, curve in zip(risks, outcome.curves, strict=True):
            row[np.searchsorted(iterations, curve.iterations)] = curve.risks
        coordinates = {
            "candidate": ("candidate", [each.candidate for each in outcome.curves]),
            "iteration": ("iteration", iterations),
        }
        writer.group("curves", {"risk": (("candidate", "iteration"), risks)}, coordinates)


def write_data(writer: RunWriter, index: SplitIndex) -> None:
    """In the data's own order, and without the features."""
    table, truth = index.table, index.table.truth
    # Without a time the table is in that order already, and nothing need be copied.
    place = slice(None) if (table.order[1:] > table.order[:-1]).all() else np.argsort(table.order)
    known = {
        "weight": truth.weights,
        "group": table.groups,
        "unit": table.joined,
        "time": table.time,
        "id": table.ids,
    }
    variables = truth_variables(truth, place)
    variables |= {name: ("row", values[place]) for name, values in known.items() if values is not None}
    variables["digest"] = (("row", "half"), index.digests.hashes[place])
    variables["order"] = ("place", table.order)
    writer.group("data", variables, axis_coordinates(truth), **truth_attributes(truth))


def shown_params(candidates: Candidates) -> list[dict[str, Any]]:
    """Each candidate's, with its secrets hidden as they are in its label."""
    shown = {
        model: iter(shown_settings([candidates.all[number].params for number in candidates.of_model(model)]))
        for model in candidates.models
    }
    return [next(shown[candidate.model]) for candidate in candidates.all]


def write_candidates(writer: RunWriter, candidates: Candidates, ledger: Ledger) -> None:
    each, params = candidates.all, shown_params(candidates)
    variables = {
        "model": [candidate.model for candidate in each],
        "label": [candidate.label for candidate in each],
        "params": [json.dumps(as_json(own)) for own in params],
        "literals": [json.dumps(literals(own)) for own in params],
        "simplicity": [candidate.simplicity for candidate in each],
        "key": [candidate.key.hex() for candidate in each],
        "failed": [each.recipe is not None and ledger.has_failed[each.recipe] for each in candidates.all],
    }
    writer.group(
        "candidates",
        {name: ("candidate", values) for name, values in variables.items()},
        {"candidate": ("candidate", np.arange(len(each)))},
    )


def write_fits(writer: RunWriter, candidates: Candidates, ledger: Ledger) -> None:
    """All the fits of a curve's setting are listed once, under the first of its candidates."""
    recipe_of, dims = candidates.recipe_of, ("training_set", "candidate")
    status, seconds, by_path = ledger.status.copy(), ledger.seconds.copy(), ledger.by_path.copy()
    for recipe, curve in enumerate(ledger.setting_recipes.tolist()):
        if recipe != curve:
            is_new = status[:, curve] == Status.NOT_RUN
            is_taken = is_new | (status[:, recipe] >= Status.FAILED)
            status[is_taken, curve], by_path[is_new, curve] = (
                status[is_taken, recipe],
                by_path[is_new, recipe],
            )
            seconds[:, curve] = np.where(is_new, 0, seconds[:, curve]) + np.nan_to_num(seconds[:, recipe])
    seconds[status == Status.NOT_RUN] = np.nan
    is_listed = np.array([candidates.recipes[recipe].curve is None for recipe in recipe_of])
    is_listed[np.unique(recipe_of, return_index=True)[1]] = True
    is_listed &= recipe_of >= 0
    by_fit: dict[str, Any] = {
        "status": (status, 0),
        "seconds": (seconds, np.nan),
        "by_path": (by_path, False),
    }
    writer.group(
        "fits",
        {
            name: (dims, np.where(is_listed, each[:, recipe_of], none))
            for name, (each, none) in by_fit.items()
        },
        {"n_train": ("training_set", [len(each.rows) for each in ledger.index.training_sets])},
        statuses=[status.name.lower() for status in Status],
    )
    if ledger.failures:
        rows = [
            (candidate, train, failure.status.name.lower(), failure.error, failure.traceback)
            for (train, recipe), failure in ledger.failures_in_order(recipe_of)
            for candidate in np.flatnonzero(is_listed & (recipe_of == ledger.setting_recipes[recipe]))
        ]
        names = ("candidate", "training_set", "status", "error", "traceback")
        kinds = (int, int, object, object, object)
        columns = zip(names, zip(*rows, strict=True), kinds, strict=True)
        writer.group(
            "failures", {name: ("failure", np.array(values, kind)) for name, values, kind in columns}, {}
        )
