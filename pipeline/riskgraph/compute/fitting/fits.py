"""The ways to fit recipes on one training set: plainly, by a shared path, or by a path across splits."""

import copy
import logging
import time
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from riskgraph.compute.fitting.answers import AnswerReader, ask
from riskgraph.compute.fitting.copying import given_to, scaling_in_place
from riskgraph.compute.fitting.footprint import footprint_of
from riskgraph.compute.fitting.paths import runs_own_code
from riskgraph.compute.fitting.paths.across_splits.base import CrossSplitPath
from riskgraph.compute.fitting.paths.grid import GridPath
from riskgraph.compute.fitting.prepared_rows import PreparedRows, fresh
from riskgraph.compute.fitting.result import (
    FitResult,
    PackedOutputs,
    TestTruths,
    failure_of,
    pickled_model,
)
from riskgraph.compute.fitting.sharing import FitGroup, RecipeSteps, is_open, is_skipped
from riskgraph.compute.fitting.surroundings import set_rng_state, take_warning
from riskgraph.compute.fitting.threads import fitting_on_threads, on_allowed_threads
from riskgraph.compute.fitting.uncut import Uncut, to_change, to_read
from riskgraph.compute.fitting.workload import Extent, Workload
from riskgraph.compute.planning.split_index import TrainingRows
from riskgraph.describe.data.features import take
from riskgraph.describe.data.table import Table
from riskgraph.describe.data.targets import Truth
from riskgraph.describe.models.shared_path import Answers
from riskgraph.estimators.labels import CodedLabels, LeastCostClassifier, with_coded_labels
from riskgraph.estimators.survival_answers import signed_durations


def fit_plainly(
    workload: Workload,
    rows: TrainingRows,
    prepared: PreparedRows,
    recipe: int,
    keep_model: bool,
    changes: dict[str, Any] | None = None,
    extent: Extent = Extent(),  # noqa: B008
) -> FitResult:
    """Calls the estimator's own `fit`, and has it predict each test set.

    `changes` are parameters to set first, named as the recipe's whole estimator takes them.
    """
    table, entry, started = workload.table, workload.sharing.entries[recipe], time.perf_counter()
    result, model = FitResult(rows.number, recipe, prepared.seconds), None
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
        # A pipeline may put a fit's arguments through its scaler too.
        may_scale_in_place = workload.sharing.share and not entry.recipe.arguments
        quick = _fitted_by_path(entry, estimator, prepared, y, arguments) if keep_model else None
        with fitting_on_threads(estimator):
            if quick is not None:
                estimator, result.by_path = quick, True
            elif may_scale_in_place and isinstance(prepared.X, Uncut) and not prepared.X.transformers:
                with scaling_in_place(estimator):
                    estimator.fit(to_change(prepared.X), *targets, **arguments)
            else:
                estimator.fit(given_to(estimator, prepared.X), *targets, **arguments)
        fit_seconds = prepared.fit_seconds + time.perf_counter() - started
        if seen is None and table.truth.class_count:
            seen = getattr(estimator, "classes_", None)
            seen = np.unique(prepared.y) if seen is None else seen
        reader = AnswerReader(table.truth, estimator, seen, entry.recipe.needs_codes, entry.recipe.costs)
        methods = table.kind.answering(estimator)
        answers = (
            ask(estimator, methods, test, table.truth)
            if workload.sharing.share
            else {name: table.kind.answer(estimator, name, to_change(test), table.truth) for name in methods}
            for test in prepared.tests
        )
        outputs = [] if extent.only_measures else packed(reader, answers, rows)
        if keep_model or recipe in extent.measured:
            model = _whole_model(entry, prepared, estimator, seen, table.truth)
        if keep_model:
            result.model = pickled_model(model)
        result.outputs, result.warning = outputs, take_warning() or prepared.warning
    except (Exception, SystemExit) as error:
        result.failure = failure_of(error)
        take_warning()  # or it would be held against the next fit
    result.seconds += time.perf_counter() - started
    if recipe in extent.measured and result.failure is None:
        size = len(result.model) if isinstance(result.model, bytes) else None
        result.footprint = footprint_of(model, fit_seconds, table, rows, entry.recipe.takes_kernel, size)
    return result


def _fitted_by_path(
    entry: RecipeSteps, estimator: Any, prepared: PreparedRows, y: Any, arguments: dict[str, Any]
) -> Any:
    if not isinstance(entry.path, GridPath) or isinstance(prepared.X, Uncut) or prepared.y_is_column:
        return None
    try:
        return entry.path.fitted(estimator, prepared.X, y, arguments.get("sample_weight"))
    except Exception as error:
        logging.getLogger("riskgraph").info(
            "The kept model gets a plain fit: %s", path_error(type(entry.path), error)
        )
        return None


def fit_by_path(
    workload: Workload, rows: TrainingRows, extent: Extent, prepared: PreparedRows, group: FitGroup
) -> Iterator[FitResult]:
    """The results of those recipes that their shared path serves. It raises whatever the path does."""
    table, entries, started = workload.table, workload.sharing.entries, time.perf_counter()
    entry = entries[group[0]]
    assert entry.path is not None
    set_rng_state(prepared.rng_state)
    y, seen = labels_to_fit(entry, prepared)
    weights = fit_arguments(table, entry, prepared).get("sample_weight")
    estimator = on_allowed_threads(fresh(workload.sharing, entry.last, prepared.seed))
    y = prepared.as_given(y) if runs_own_code(entry.path) else y
    tests = list(map(to_read, prepared.tests))
    inputs = to_read(prepared.X), y, tests, weights
    batches: Iterable[tuple[FitGroup, Iterable[Sequence[Answers] | None]]]
    if isinstance(entry.path, GridPath):
        settings = [{entry.path.parameter: entries[each].value, **entries[each].others} for each in group]
        by_place = filter(None, entry.path.predict_grid(estimator, settings, *inputs))
        batches = ((tuple(group[place] for place in batch), batch.values()) for batch in by_place)
    else:
        batches = [(group, entry.path.predict(estimator, [entries[each].value for each in group], *inputs))]
    if seen is None and table.truth.class_count:
        seen = np.unique(prepared.y)
    reader = AnswerReader(table.truth, estimator, seen, entry.recipe.needs_codes, entry.recipe.costs)
    for recipes, answers in batches:
        before = started, prepared.seconds, prepared.warning
        yield from _served(workload, rows, extent, recipes, answers, reader, *before)
        started = time.perf_counter()


def fit_across_splits(
    workload: Workload, rows: TrainingRows, extent: Extent, kind: type[CrossSplitPath], group: FitGroup
) -> list[FitResult]:
    """As `fit_by_path`, by a path that sees the whole table, so that the training rows need not be cut."""
    sharing, truth, started = workload.sharing, workload.table.truth, time.perf_counter()
    entry = sharing.entries[group[0]]

    def start() -> tuple[CrossSplitPath | Exception, str]:
        """What it raises or warns of is kept, since that concerns every training set."""
        assert entry.family is not None
        assert workload.overview is not None
        family = sharing.families[entry.family]
        try:
            family = replace(family, estimator=fresh(sharing, family.estimator, 0))
            return kind(family, workload.table, workload.overview, workload.memo), take_warning()
        except Exception as error:
            return error, take_warning()

    path, warning = workload.memo.once((kind, entry.family), start)
    if isinstance(path, Exception):
        raise path.with_traceback(None)
    answers = path.predict(rows, [sharing.entries[recipe].member for recipe in group])
    reader = AnswerReader(truth, entry.last, truth.classes, True, entry.recipe.costs)
    return _served(workload, rows, extent, group, answers, reader, started, 0.0, warning)


def _served(
    workload: Workload,
    rows: TrainingRows,
    extent: Extent,
    group: FitGroup,
    answers: Iterable[Iterable[Answers] | None],
    reader: AnswerReader,
    started: float,
    seconds_before: float,
    warning_before: str,
) -> list[FitResult]:
    """A path answers None for a recipe that it declines. Those that it serves share its time."""
    withheld, truths, results = extent.withheld, TestTruths(rows, workload.table.truth), []
    for recipe, by_test in zip(group, answers, strict=True):
        if by_test is None:
            continue
        result = FitResult(rows.number, recipe, 0.0, by_path=True)
        for test, (tested, own) in enumerate(zip(rows.tests, by_test, strict=True)):
            risks = workload.scoring and workload.scoring.without_predicting(own, truths, test, withheld)
            if risks and withheld.covers(recipe, test):
                result.outputs.append(risks)
            else:
                result.outputs.append(reader.outputs(own, len(tested)).pack())
                result.stand_ins |= {test: risks} if risks else {}
        results.append(withhold(workload, truths, extent, result))
    seconds = seconds_before + (time.perf_counter() - started) / len(group)
    warning = take_warning() or warning_before
    for result in results:
        result.seconds, result.warning = seconds, warning
    return results


def withhold(workload: Workload, truths: TestTruths, extent: Extent, result: FitResult) -> FitResult:
    """Puts risks in the place of the outputs that are not needed, if that is to be done at once."""
    if extent.withheld.tests and workload.scoring is not None:
        with np.errstate(all="ignore"):  # or a loss's warnings would be held against a fit
            workload.scoring.withhold([result], truths, extent.withheld)
    return result


def packed(reader: AnswerReader, by_test: Iterable[Answers], rows: TrainingRows) -> list[PackedOutputs]:
    return [reader.outputs(each, len(test)).pack() for each, test in zip(by_test, rows.tests, strict=True)]


def path_error(path: type, error: BaseException) -> str:
    return f"{path.__name__} raised {failure_of(error).error}"


def labels_to_fit(entry: RecipeSteps, prepared: PreparedRows) -> tuple[Any, Any]:
    """The target to fit, and the labels behind it if it is coded."""
    if entry.recipe.needs_signs:
        return signed_durations(prepared.y), None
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


def _whole_model(entry: RecipeSteps, prepared: PreparedRows, last: Any, seen: Any, truth: Truth) -> Any:
    model = (
        _assembled(copy.deepcopy(entry.recipe.estimator), iter(prepared.fitted), last) if entry.lead else last
    )
    if entry.recipe.needs_codes and not (
        seen.dtype.kind == "i" and np.array_equal(seen, np.arange(len(seen)))
    ):
        model = CodedLabels.around(model, seen)
    if entry.recipe.costs is not None:
        model = LeastCostClassifier.around(model, entry.recipe.costs, truth.class_names)
    return truth.kind.as_kept(model)


def _assembled(estimator: Any, transformers: Iterator[Any], last: Any) -> Any:
    """The pipeline again, of its fitted parts."""
    if not is_open(estimator):
        return last
    *leading, (name, inner) = estimator.steps
    estimator.steps = [(n, step if is_skipped(step) else next(transformers)) for n, step in leading]
    estimator.steps.append((name, _assembled(inner, transformers, last)))
    return estimator
