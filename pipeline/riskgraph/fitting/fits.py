"""Fits one unit of recipes on a stage: by a shared path where that is exact, and otherwise plainly."""

import copy
import time
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import cloudpickle
import numpy as np

from riskgraph.data.features import take
from riskgraph.data.table import Table
from riskgraph.fitting.answers import METHODS, Reader
from riskgraph.fitting.coded_labels import CodedLabels
from riskgraph.fitting.menu import Entry, Menu, Unit, is_open, is_skipped
from riskgraph.fitting.seeding import restore_chance
from riskgraph.fitting.stage import Stage, copied, failure_of, fresh
from riskgraph.fitting.surroundings import take_warning
from riskgraph.losses.outputs import Outputs
from riskgraph.models.anatomy import innermost, parameters
from riskgraph.planning.block import Failure
from riskgraph.planning.layout import TrainingRows


@dataclass(slots=True)
class Fit:
    """`outputs` has an item for each test set. An empty `model` is one that could not be pickled."""

    recipe: int
    outputs: list[Outputs]
    seconds: float = 0.0
    failure: Failure | None = None
    warning: str = ""
    by_path: bool = False
    model: bytes | None = None


def fit_unit(table: Table, menu: Menu, rows: TrainingRows, stage: Stage, unit: Unit, keep: bool) -> list[Fit]:
    if stage.failure is not None:
        return [Fit(recipe, [], stage.seconds, stage.failure) for recipe in unit]
    shared = {}
    if menu.entries[unit[0]].family is not None and not keep:
        shared = _by_path(table, menu, rows, stage, unit)
    return [shared.get(recipe) or _plainly(table, menu, rows, stage, recipe, keep) for recipe in unit]


def _plainly(table: Table, menu: Menu, rows: TrainingRows, stage: Stage, recipe: int, keep: bool) -> Fit:
    entry, fit, started = menu.entries[recipe], Fit(recipe, []), time.perf_counter()
    restore_chance(stage.chance)
    try:
        estimator = fresh(menu, entry.last, stage.seed)
        y, seen = _labels(entry, stage)
        targets = () if y is None else (y.copy(),)
        estimator.fit(copied(stage.X), *targets, **_arguments(table, entry, stage))
        if seen is None and table.truth.class_count:
            seen = getattr(estimator, "classes_", None)
            seen = np.unique(stage.y) if seen is None else seen
        reader = Reader(table.truth, seen, entry.recipe.needs_codes)
        methods = [name for name in METHODS[table.task] if hasattr(estimator, name)]
        if "decision_function" in methods and len(seen) > 2 and _decides_by_pairs(estimator):
            methods.remove("decision_function")  # three pairs of classes would pass for three classes
        for test, test_rows in zip(stage.tests, rows.tests, strict=True):
            answers = {name: getattr(estimator, name)(copied(test)) for name in methods}
            fit.outputs.append(reader.outputs(answers, len(test_rows)))
        if keep:
            fit.model = _pickled(entry, stage, estimator, seen)
    except (Exception, SystemExit) as error:
        fit.outputs, fit.failure = [], failure_of(error)
    fit.seconds = stage.seconds + time.perf_counter() - started
    fit.warning = take_warning() or stage.warning
    return fit


def _by_path(table: Table, menu: Menu, rows: TrainingRows, stage: Stage, unit: Unit) -> dict[int, Fit]:
    entry, started, fits = menu.entries[unit[0]], time.perf_counter(), {}
    assert entry.path is not None
    restore_chance(stage.chance)
    try:
        y, seen = _labels(entry, stage)
        weights = _arguments(table, entry, stage).get("sample_weight")
        values = [menu.entries[recipe].value for recipe in unit]
        estimator = fresh(menu, entry.last, stage.seed)
        results = entry.path.predict(estimator, values, stage.X, y, stage.tests, weights)
        if seen is None and table.truth.class_count:
            seen = np.unique(stage.y)
        reader = Reader(table.truth, seen, entry.recipe.needs_codes)
        for recipe, by_test in zip(unit, results, strict=True):
            if by_test is not None:
                pairs = zip(by_test, rows.tests, strict=True)
                fits[recipe] = Fit(recipe, [reader.outputs(a, len(test)) for a, test in pairs], by_path=True)
    except Exception:
        # Plain fits will show which of the candidates the error belongs to.
        fits = {}
    warning, seconds = take_warning() or stage.warning, (time.perf_counter() - started) / len(unit)
    for fit in fits.values():
        fit.seconds, fit.warning = stage.seconds + seconds, warning
    return fits


def _decides_by_pairs(fitted: Any) -> bool:
    inner = innermost(fitted)
    if hasattr(inner, "best_estimator_"):
        return _decides_by_pairs(inner.best_estimator_)
    shapes = [value for name, value in parameters(inner).items() if name.endswith("decision_function_shape")]
    return "ovo" in shapes


def _labels(entry: Entry, stage: Stage) -> tuple[Any, Any]:
    """The target to fit, and the labels behind it if it is coded."""
    if not entry.recipe.needs_codes:
        return stage.y, None
    seen, codes = np.unique(np.asarray(stage.y), return_inverse=True)
    return codes, seen


def _arguments(table: Table, entry: Entry, stage: Stage) -> dict[str, Any]:
    recipe = entry.recipe
    arguments = copy.deepcopy(recipe.arguments) if recipe.arguments else {}
    if recipe.weight_argument is not None:
        arguments[recipe.weight_argument] = take(table.truth.weights, stage.positions)
    arguments |= {name: take(values, stage.positions) for name, values in recipe.row_arguments.items()}
    return {name.removeprefix(entry.lead): value for name, value in arguments.items()}


def _pickled(entry: Entry, stage: Stage, last: Any, seen: Any) -> bytes:
    model = (
        _assembled(copy.deepcopy(entry.recipe.estimator), iter(stage.fitted), last) if entry.lead else last
    )
    if entry.recipe.needs_codes and not (
        seen.dtype.kind == "i" and np.array_equal(seen, np.arange(len(seen)))
    ):
        model = CodedLabels.around(model, seen)
    try:
        return cloudpickle.dumps(model)
    except Exception:  # its risks still stand; `load_model` says why there is no model
        return b""


def _assembled(estimator: Any, transformers: Iterator[Any], last: Any) -> Any:
    """The pipeline again, of its fitted parts."""
    if not is_open(estimator):
        return last
    *leading, (name, inner) = estimator.steps
    estimator.steps = [(n, step if is_skipped(step) else next(transformers)) for n, step in leading]
    estimator.steps.append((name, _assembled(inner, transformers, last)))
    return estimator
