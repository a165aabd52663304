"""Writes a finished plan to a store, as the groups that docs/store.md describes."""

import ast
import json
from typing import Any

import numpy as np

from riskgraph.driver.ledger import Ledger
from riskgraph.driver.rounds import Outcome
from riskgraph.models.candidates import Candidates
from riskgraph.models.labels import SELECTED, as_json
from riskgraph.planning.plan import Plan
from riskgraph.planning.split_index import SplitIndex
from riskgraph.planning.status import Status
from riskgraph.results.scheme_writer import Columns, write_series
from riskgraph.store.writer import RunWriter


def record(writer: RunWriter, plan: Plan, ledger: Ledger, outcome: Outcome | None, keep: str) -> None:
    candidates = plan.study.candidates
    recipe_of = np.append(candidates.recipe_of, -1)  # so that no winner has no recipe
    write_data(writer, plan.index)
    write_candidates(writer, candidates, ledger)
    write_fits(writer, candidates, ledger)
    if outcome is None:
        names = [candidate.label for candidate in candidates.all]
        winners = np.broadcast_to(
            np.arange(len(candidates)), (len(plan.outer.splits if plan.outer else []) + 1, len(names))
        )
    else:
        names, winners = [*candidates.models, SELECTED], outcome.winners

    def columns(rows: np.ndarray) -> Columns:
        return Columns("model", np.array(names, dtype=object), recipe_of[rows])

    if plan.outer is not None:
        extra: dict[str, Any] = {"winner": (("split", "model"), winners[:-1])}
        if outcome is not None:
            extra["inner_risk"] = (("split", "candidate"), outcome.means[:-1])
        write_series(writer, "estimate", plan, plan.outer, ledger, columns(winners[:-1]), keep, extra)
    if plan.training is not None:
        write_series(
            writer,
            "training",
            plan,
            plan.training,
            ledger,
            columns(winners[: len(plan.training.splits)]),
            "nothing",
        )
    if plan.apparent is not None:
        write_series(writer, "apparent", plan, plan.apparent, ledger, columns(winners[-1:]), keep)
    if plan.selection_splits is not None and outcome is not None and plan.final_train is not None:
        has_run = np.arange(len(plan.selection_splits.splits))[:, None] < outcome.reached[-1]
        rivals = Columns("candidate", np.arange(len(candidates)), np.where(has_run, recipe_of[:-1], -1))
        extra = {"can_win": ("candidate", ~np.isnan(outcome.means[-1]))}
        write_series(writer, "selection", plan, plan.selection_splits, ledger, rivals, keep, extra)
        pickled = np.frombuffer(ledger.models[plan.final_train, recipe_of[outcome.best]], dtype=np.uint8)
        trained_on = plan.study.table.order[plan.index.training_sets[plan.final_train].rows.positions()]
        writer.group("final_model", {"pickle": ("byte", pickled), "row": ("training_row", trained_on)}, {})


def write_data(writer: RunWriter, index: SplitIndex) -> None:
    """In the data's own order, and without the features."""
    table, truth = index.table, index.table.truth
    place = np.argsort(table.order)
    known = {
        "truth": truth.values,
        "weight": truth.weights,
        "group": table.groups,
        "time": table.time,
        "id": table.ids,
    }
    variables: dict[str, Any] = {
        name: ("row", values[place]) for name, values in known.items() if values is not None
    }
    variables["digest"] = (("row", "half"), index.digests.hashes[place])
    variables["order"] = ("place", table.order)
    writer.group("data", variables, {} if truth.classes is None else {"class": ("class", truth.classes)})


def write_candidates(writer: RunWriter, candidates: Candidates, ledger: Ledger) -> None:
    each = candidates.all
    variables = {
        "model": [candidate.model for candidate in each],
        "label": [candidate.label for candidate in each],
        "params": [json.dumps(as_json(candidate.params)) for candidate in each],
        "literals": [json.dumps(_literals(candidate.params)) for candidate in each],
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
    recipe_of, dims = candidates.recipe_of, ("training_set", "candidate")
    by_fit: dict[str, Any] = {"status": ledger.status, "seconds": ledger.seconds, "by_path": ledger.by_path}
    writer.group(
        "fits",
        {name: (dims, values[:, recipe_of]) for name, values in by_fit.items()},
        {"n_train": ("training_set", [len(each.rows) for each in ledger.index.training_sets])},
        statuses=[status.name.lower() for status in Status],
    )
    if ledger.failures:
        users = {recipe: np.flatnonzero(recipe_of == recipe) for _, recipe in ledger.failures}
        rows = [
            (candidate, train, failure.status.name.lower(), failure.error, failure.traceback)
            for (train, recipe), failure in sorted(ledger.failures.items(), key=lambda item: item[0][::-1])
            for candidate in users[recipe]
        ]
        names = ("candidate", "training_set", "status", "error", "traceback")
        kinds = (int, int, object, object, object)
        columns = zip(names, zip(*rows, strict=True), kinds, strict=True)
        writer.group(
            "failures", {name: ("failure", np.array(values, kind)) for name, values, kind in columns}, {}
        )
