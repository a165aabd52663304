"""Fits one unit of recipes on a stage: by a shared path where that is exact, and otherwise plainly."""

import copy
import time
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import cloudpickle
import numpy as np

from riskgraph.data.features import copied, take
from riskgraph.data.table import Table
from riskgraph.fitting.answers import METHODS, AnswerReader
from riskgraph.fitting.coded_labels import CodedLabels
from riskgraph.fitting.prepared_rows import PreparedRows, failure_of, fresh
from riskgraph.fitting.seeding import set_rng_state
from riskgraph.fitting.sharing import FitGroup, RecipeSteps, SharingPlan, is_open, is_skipped
from riskgraph.fitting.surroundings import take_warning
from riskgraph.losses.outputs import Outputs
from riskgraph.models.anatomy import innermost, parameters
from riskgraph.planning.split_index import TrainingRows
from riskgraph.planning.status import Failure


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


def fit_unit(
    table: Table, sharing: SharingPlan, rows: TrainingRows, prepared: PreparedRows, unit: FitGroup, keep: bool
) -> list[Fit]:
    if prepared.failure is not None:
        return [Fit(recipe, [], prepared.seconds, prepared.failure) for recipe in unit]
    shared = {}
    if sharing.entries[unit[0]].family is not None and not keep:
        shared = _by_path(table, sharing, rows, prepared, unit)
    return [shared.get(recipe) or _plainly(table, sharing, rows, prepared, recipe, keep) for recipe in unit]


def _plainly(
    table: Table, sharing: SharingPlan, rows: TrainingRows, prepared: PreparedRows, recipe: int, keep: bool
) -> Fit:
    entry, fit, started = sharing.entries[recipe], Fit(recipe, []), time.perf_counter()
    set_rng_state(prepared.rng_state)
    try:
        estimator = fresh(sharing, entry.last, prepared.seed)
        y, seen = _labels(entry, prepared)
        targets = () if y is None else (y.copy(),)
        estimator.fit(copied(prepared.X), *targets, **_arguments(table, entry, prepared))
        if seen is None and table.truth.class_count:
            seen = getattr(estimator, "classes_", None)
            seen = np.unique(prepared.y) if seen is None else seen
        reader = AnswerReader(table.truth, seen, entry.recipe.needs_codes)
        methods = [name for name in METHODS[table.task] if hasattr(estimator, name)]
        if "decision_function" in methods and len(seen) > 2 and _decides_by_pairs(estimator):
            methods.remove("decision_function")  # three pairs of classes would pass for three classes
        for test, test_rows in zip(prepared.tests, rows.tests, strict=True):
            answers = {name: getattr(estimator, name)(copied(test)) for name in methods}
            fit.outputs.append(reader.outputs(answers, len(test_rows)))
        if keep:
            fit.model = _pickled(entry, prepared, estimator, seen)
    except (Exception, SystemExit) as error:
        fit.outputs, fit.failure = [], failure_of(error)
    fit.seconds = prepared.seconds + time.perf_counter() - started
    fit.warning = take_warning() or prepared.warning
    return fit


def _by_path(
    table: Table, sharing: SharingPlan, rows: TrainingRows, prepared: PreparedRows, unit: FitGroup
) -> dict[int, Fit]:
    entry, started, fits = sharing.entries[unit[0]], time.perf_counter(), {}
    assert entry.path is not None
    set_rng_state(prepared.rng_state)
    try:
        y, seen = _labels(entry, prepared)
        weights = _arguments(table, entry, prepared).get("sample_weight")
        values = [sharing.entries[recipe].value for recipe in unit]
        estimator = fresh(sharing, entry.last, prepared.seed)
        results = entry.path.predict(estimator, values, prepared.X, y, prepared.tests, weights)
        if seen is None and table.truth.class_count:
            seen = np.unique(prepared.y)
        reader = AnswerReader(table.truth, seen, entry.recipe.needs_codes)
        for recipe, by_test in zip(unit, results, strict=True):
            if by_test is not None:
                pairs = zip(by_test, rows.tests, strict=True)
                fits[recipe] = Fit(recipe, [reader.outputs(a, len(test)) for a, test in pairs], by_path=True)
    except Exception:
        # Plain fits will show which of the candidates the error belongs to.
        fits = {}
    warning, seconds = take_warning() or prepared.warning, (time.perf_counter() - started) / len(unit)
    for fit in fits.values():
        fit.seconds, fit.warning = prepared.seconds + seconds, warning
    return fits


def _decides_by_pairs(fitted: Any) -> bool:
    inner = innermost(fitted)
    if hasattr(inner, "best_estimator_"):
        return _decides_by_pairs(inner.best_estimator_)
    shapes = [value for name, value in parameters(inner).items() if name.endswith("decision_function_shape")]
    return "ovo" in shapes


def _labels(entry: RecipeSteps, prepared: PreparedRows) -> tuple[Any, Any]:
    """The target to fit, and the labels behind it if it is coded."""
    if not entry.recipe.needs_codes:
        return prepared.y, None
    seen, codes = np.unique(np.asarray(prepared.y), return_inverse=True)
    return codes, seen


def _arguments(table: Table, entry: RecipeSteps, prepared: PreparedRows) -> dict[str, Any]:
    recipe = entry.recipe
    arguments = copy.deepcopy(recipe.arguments) if recipe.arguments else {}
    if recipe.weight_argument is not None:
        arguments[recipe.weight_argument] = take(table.truth.weights, prepared.positions)
    arguments |= {name: take(values, prepared.positions) for name, values in recipe.row_arguments.items()}
    return {name.removeprefix(entry.lead): value for name, value in arguments.items()}


def _pickled(entry: RecipeSteps, prepared: PreparedRows, last: Any, seen: Any) -> bytes:
    model = (
        _assembled(copy.deepcopy(entry.recipe.estimator), iter(prepared.fitted), last) if entry.lead else last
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
