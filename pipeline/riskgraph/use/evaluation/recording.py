"""Writes a finished plan to a store, as the groups that docs/store.md describes."""

import ast
import json
from typing import Any

import numpy as np

from riskgraph.compute.driver.judging import Outcome
from riskgraph.compute.driver.ledger import Ledger
from riskgraph.compute.planning.plan import Plan
from riskgraph.compute.planning.split_index import SplitIndex
from riskgraph.compute.planning.status import Status
from riskgraph.describe.models.candidates import Candidates
from riskgraph.describe.models.labels import SELECTED, as_json, shown_settings
from riskgraph.keep.results.scheme_writer import Columns, write_series
from riskgraph.keep.results.segments import write_segments
from riskgraph.keep.store.writer import RunWriter


def record(writer: RunWriter, plan: Plan, ledger: Ledger, outcome: Outcome | None, keep: str) -> None:
    candidates = plan.study.candidates
    write_data(writer, plan.index)
    write_segments(writer, plan.study.table.segments)
    write_candidates(writer, candidates, ledger)
    write_fits(writer, candidates, ledger)
    if outcome is None:
        names = [candidate.label for candidate in candidates.all]
        shape = len(plan.outer.splits if plan.outer else []) + 1, len(names)
        winners = np.broadcast_to(np.arange(len(candidates)), shape)
        recipes = np.broadcast_to(candidates.recipe_of, shape)
    else:
        names, winners, recipes = [*candidates.models, SELECTED], outcome.winners, outcome.recipes

    def columns(rows: slice) -> Columns:
        return Columns("model", np.array(names, dtype=object), recipes[rows])

    if plan.outer is not None:
        extra: dict[str, Any] = {"winner": (("split", "model"), winners[:-1])}
        if outcome is not None:
            extra["inner_risk"] = (("split", "candidate"), outcome.means[:-1])
        write_series(writer, "estimate", plan, plan.outer, ledger, columns(slice(-1)), keep, extra)
    if plan.training is not None:
        of_main_splits = columns(slice(len(plan.training.splits)))
        write_series(writer, "training", plan, plan.training, ledger, of_main_splits, "nothing")
    if plan.apparent is not None:
        write_series(writer, "apparent", plan, plan.apparent, ledger, columns(slice(-1, None)), keep)
    if outcome is not None and plan.final_train is not None:
        write_selection(writer, plan, ledger, outcome, keep)
        pickled = np.frombuffer(ledger.models[plan.final_train, outcome.recipes[-1, -1]], dtype=np.uint8)
        trained_on = plan.study.table.order[plan.index.training_sets[plan.final_train].rows.positions()]
        writer.group("final_model", {"pickle": ("byte", pickled), "row": ("training_row", trained_on)}, {})
        if plan.study.refit == "all":
            others = {
                f"pickle_{each}": (
                    f"byte_{each}",
                    np.frombuffer(ledger.models[plan.final_train, recipe], np.uint8),
                )
                for each, recipe in outcome.other_winners(candidates).items()
            }
            writer.group("other_models", others, {})


def write_selection(writer: RunWriter, plan: Plan, ledger: Ledger, outcome: Outcome, keep: str) -> None:
    assert plan.selection_splits is not None
    numbers = np.arange(len(outcome.predictors))
    rivals = Columns("candidate", numbers, np.where(outcome.has_run, outcome.predictors, -1))
    if (outcome.predictors < 0).any():
        rivals = rivals._replace(predicted=np.flatnonzero(outcome.predictors >= 0), risks=outcome.risks)
    extra = {
        "entered": ("candidate", numbers < outcome.entered),
        "can_win": ("candidate", ~np.isnan(outcome.means[-1])),
        "expected_risk": ("candidate", outcome.expected),
    }
    write_series(writer, "selection", plan, plan.selection_splits, ledger, rivals, keep, extra)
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
    place = np.argsort(table.order)
    known = {
        "truth": truth.values,
        "weight": truth.weights,
        "group": table.groups,
        "unit": table.joined,
        "time": table.time,
        "id": table.ids,
    }
    variables: dict[str, Any] = {
        name: ("row", values[place]) for name, values in known.items() if values is not None
    }
    variables["digest"] = (("row", "half"), index.digests.hashes[place])
    variables["order"] = ("place", table.order)
    writer.group("data", variables, {} if truth.classes is None else {"class": ("class", truth.classes)})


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
        "literals": [json.dumps(_literals(own)) for own in params],
        "simplicity": [candidate.simplicity for candidate in each],
        "key": [candidates.recipes[candidate.recipe].key.hex() for candidate in each],
        "failed": ledger.has_failed[candidates.recipe_of],
    }
    writer.group(
        "candidates",
        {name: ("candidate", values) for name, values in variables.items()},
        {"candidate": ("candidate", np.arange(len(each)))},
    )


def _literals(params: dict[str, Any]) -> dict[str, str]:
    """The values that JSON would change, such as tuples, as Python writes them."""
    found = {}
    for name, value in params.items():
        try:
            if isinstance(value, tuple | list | dict | set) and ast.literal_eval(repr(value)) == value:
                found[name] = repr(value)
        except (ValueError, SyntaxError):
            continue
    return found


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
