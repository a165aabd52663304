"""Fits recipes on prepared rows: one plainly, or a group by its shared path."""

import copy
import time
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import cloudpickle
import numpy as np

from riskgraph.compute.fitting.answers import METHODS, AnswerReader
from riskgraph.compute.fitting.fewer_calls import ask
from riskgraph.compute.fitting.job_result import JobResult, failure_of
from riskgraph.compute.fitting.paths import runs_own_code
from riskgraph.compute.fitting.prepared_rows import PreparedRows, fresh
from riskgraph.compute.fitting.seeding import set_rng_state
from riskgraph.compute.fitting.sharing import FitGroup, RecipeSteps, is_open, is_skipped
from riskgraph.compute.fitting.surroundings import take_warning
from riskgraph.compute.fitting.workload import Workload
from riskgraph.compute.planning.split_index import TrainingRows
from riskgraph.describe.data.features import copied, take
from riskgraph.describe.data.table import Table
from riskgraph.describe.data.truth import Truth
from riskgraph.describe.losses.outputs import Outputs
from riskgraph.describe.models.recipe import Recipe
from riskgraph.describe.models.shared_path import Answers
from riskgraph.estimators.coded_labels import CodedLabels, with_coded_labels
from riskgraph.estimators.least_cost import LeastCostClassifier, cheapest


class RecipeReader(AnswerReader):
    """Reads a recipe's answers. If it has costs, they decide its labels."""

    def __init__(self, truth: Truth, recipe: Recipe, estimator: Any, seen: Any, coded: bool = False) -> None:
        super().__init__(truth, estimator, seen, coded or recipe.needs_codes)
        self._costs = recipe.costs

    def outputs(self, answers: Answers, rows: int) -> Outputs:
        outputs = super().outputs(answers, rows)
        if self._costs is None:
            return outputs
        if not outputs.offers("probability").all():
            raise ValueError("predict_proba must give each row's probabilities, from which the costs decide")
        return replace(outputs, prediction=cheapest(outputs.probability, self._costs))


def fit_plainly(
    workload: Workload,
    rows: TrainingRows,
    prepared: PreparedRows,
    recipe: int,
    keep_model: bool,
    changes: dict[str, Any] | None = None,
) -> JobResult:
    """`changes` are parameters to set first, named as the recipe's whole estimator takes them."""
    table, entry, started = workload.table, workload.sharing.entries[recipe], time.perf_counter()
    result = JobResult(rows.number, [recipe])
    set_rng_state(prepared.rng_state)
    try:
        estimator = fresh(workload.sharing, entry.last, prepared.seed)
        if changes:
            estimator.set_params(**{name.removeprefix(entry.lead): value for name, value in changes.items()})
        y, seen = labels_to_fit(entry, prepared)
        targets = () if y is None else (prepared.as_given(y).copy(),)
        arguments = fit_arguments(table, entry, prepared)
        if entry.recipe.needs_codes:
            arguments = with_coded_labels(arguments, seen, table.truth.classes)
        estimator.fit(copied(prepared.X), *targets, **arguments)
        if seen is None and table.truth.class_count:
            seen = getattr(estimator, "classes_", None)
            seen = np.unique(prepared.y) if seen is None else seen
        reader = RecipeReader(table.truth, entry.recipe, estimator, seen)
        methods = [name for name in METHODS[table.task] if hasattr(estimator, name)]
        for test, test_rows in zip(prepared.tests, rows.tests, strict=True):
            answers = ask(estimator, methods, test)
            result.outputs.append(reader.outputs(answers, len(test_rows)))
        if keep_model:
            result.models[recipe] = _pickled(entry, prepared, estimator, seen, table.truth)
    except (Exception, SystemExit) as error:
        result = JobResult(rows.number, failures={recipe: failure_of(error)})
    return _with_time_and_warning(result, prepared, (recipe,), time.perf_counter() - started)


def fit_by_path(workload: Workload, rows: TrainingRows, prepared: PreparedRows, group: FitGroup) -> JobResult:
    """Of the recipes that the path serves. If it raises, that is none, and the result says why."""
    table, entries, started = workload.table, workload.sharing.entries, time.perf_counter()
    entry = entries[group[0]]
    assert entry.path is not None
    set_rng_state(prepared.rng_state)
    try:
        y, seen = labels_to_fit(entry, prepared)
        weights = fit_arguments(table, entry, prepared).get("sample_weight")
        estimator = fresh(workload.sharing, entry.last, prepared.seed)
        values = [entries[recipe].value for recipe in group]
        y = prepared.as_given(y) if runs_own_code(entry.path) else y
        answers = entry.path.predict(estimator, values, prepared.X, y, prepared.tests, weights)
        if seen is None and table.truth.class_count:
            seen = np.unique(prepared.y)
        reader = RecipeReader(table.truth, entry.recipe, estimator, seen)
        served = {
            recipe: [reader.outputs(each, len(test)) for each, test in zip(by_test, rows.tests, strict=True)]
            for recipe, by_test in zip(group, answers, strict=True)
            if by_test is not None
        }
        outputs = [Outputs.join(parts, axis=0) for parts in zip(*served.values(), strict=True)]
        result = JobResult(rows.number, list(served), outputs, by_path=set(served))
    except Exception as error:
        result = path_failed(rows, type(entry.path), group, error)
    seconds = (time.perf_counter() - started) / len(group)
    return _with_time_and_warning(result, prepared, tuple(result.recipes), seconds)


def path_failed(rows: TrainingRows, path: type, group: FitGroup, error: BaseException) -> JobResult:
    """Plain fits follow. They show whether the fault was the path's, or that of one of the candidates."""
    text = f"{path.__name__} raised {failure_of(error).error}"
    return JobResult(rows.number, path_errors=dict.fromkeys(group, text))


def _with_time_and_warning(
    result: JobResult, prepared: PreparedRows, recipes: FitGroup, seconds: float
) -> JobResult:
    result.seconds = dict.fromkeys(recipes, prepared.seconds + seconds)
    if warning := take_warning() or prepared.warning:
        result.warnings = dict.fromkeys(result.recipes, warning)
    return result


def labels_to_fit(entry: RecipeSteps, prepared: PreparedRows) -> tuple[Any, Any]:
    """The target to fit, and the labels behind it if it is coded."""
    if not entry.recipe.needs_codes:
        return prepared.y, None
    seen, codes = np.unique(np.asarray(prepared.y), return_inverse=True)
    return codes, seen


def fit_arguments(table: Table, entry: RecipeSteps, prepared: PreparedRows) -> dict[str, Any]:
    recipe = entry.recipe
    arguments = copy.deepcopy(recipe.arguments) if recipe.arguments else {}
    if recipe.weight_argument is not None:
        arguments[recipe.weight_argument] = take(table.truth.weights, prepared.positions)
    arguments |= {name: take(values, prepared.positions) for name, values in recipe.row_arguments.items()}
    return {name.removeprefix(entry.lead): value for name, value in arguments.items()}


def _pickled(entry: RecipeSteps, prepared: PreparedRows, last: Any, seen: Any, truth: Truth) -> bytes:
    model = (
        _assembled(copy.deepcopy(entry.recipe.estimator), iter(prepared.fitted), last) if entry.lead else last
    )
    if entry.recipe.needs_codes and not (
        seen.dtype.kind == "i" and np.array_equal(seen, np.arange(len(seen)))
    ):
        model = CodedLabels.around(model, seen)
    if entry.recipe.costs is not None:
        model = LeastCostClassifier.around(model, entry.recipe.costs, truth.class_names)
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
