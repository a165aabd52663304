"""Fits the recipes that ask for a curve, and answers for an iteration from the fit that passed it."""

import logging
import math
import time
import weakref
from collections.abc import Callable, Hashable
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import is_classifier

from riskgraph.compute.fitting.answers import AnswerReader
from riskgraph.compute.fitting.curves.hazards import HazardsTraining
from riskgraph.compute.fitting.curves.learners import EpochsTraining, StagedTraining
from riskgraph.compute.fitting.curves.per_target import OF_ENSEMBLES, PerTargetTraining
from riskgraph.compute.fitting.curves.training import Start, Training
from riskgraph.compute.fitting.fits import fit_arguments, fit_plainly, labels_to_fit, packed, path_error
from riskgraph.compute.fitting.footprint import Footprint, InTurn, footprint_of
from riskgraph.compute.fitting.paths import runs_own_code
from riskgraph.compute.fitting.paused import PausedFits, Shared
from riskgraph.compute.fitting.prepared_rows import PreparedRows, fresh
from riskgraph.compute.fitting.result import FitResult, PackedOutputs, scored_truth, unpacked
from riskgraph.compute.fitting.surroundings import get_rng_state, set_rng_state, take_warning
from riskgraph.compute.fitting.threads import on_allowed_threads
from riskgraph.compute.fitting.uncut import Uncut
from riskgraph.compute.fitting.workload import Extent, Workload
from riskgraph.compute.planning.split_index import TrainingRows
from riskgraph.describe.data.source import FeatureSource
from riskgraph.describe.data.table import Table
from riskgraph.describe.data.targets import Truth
from riskgraph.describe.losses.base import Outputs
from riskgraph.describe.models.recipe import CurveSpec
from riskgraph.describe.models.shared_path import Answers
from riskgraph.describe.models.stages import count_to_stop

# The first that accepts a fit makes it.
TRAININGS: tuple[type[Training], ...] = (
    PerTargetTraining,
    *OF_ENSEMBLES,
    HazardsTraining,
    EpochsTraining,
    StagedTraining,
)
# Steps are scored together, up to so many and so many predictions.
_STEPS_AT_ONCE, _CELLS_AT_ONCE = 32, 1_000_000


class KeptModel(NamedTuple):
    """What outlasts a paused training on a large table. It `answers` for the `steps` that were passed."""

    answers: Callable[[int, Any], Answers]
    steps: list[int]
    transformers: tuple[Any, ...]
    reader: AnswerReader
    reached: list[float]

    def outputs_at(self, place: int, source: FeatureSource, rows: TrainingRows) -> list[PackedOutputs] | None:
        if place >= len(self.steps):
            return None
        tests = (Uncut(source, test, None, self.transformers).cut() for test in rows.tests)
        return packed(self.reader, (self.answers(self.steps[place], test) for test in tests), rows)


class Curve:
    """One fit's `risks` so far, shaped (split, step, loss), and any `training` that can add to them."""

    def __init__(self, spec: CurveSpec, rows: TrainingRows, truth: Truth) -> None:
        self.spec, self.seconds, self.warning = spec, 0.0, ""
        self.risks = np.empty((len(rows.scored), 0, len(spec.losses)))
        self.training: Training | None = None
        self.has_failed = False
        # What its training shares with others.
        self.uses: dict[Hashable, Shared] = {}
        # Those that lead from the table to its rows, if these were left uncut.
        self.transformers: tuple[Any, ...] | None = None
        # The pipeline steps before it, if it may be measured; and the seconds up to each of its own steps.
        self.fitted: tuple[Any, ...] | None = None
        self.reached: list[float] = []
        self._truth, self._rows, self._sizes = truth, rows, [len(test) for test in rows.tests]
        self._scored = [(test, scored_truth(rows, test, n, truth)) for _, test, n in rows.scored]

    @property
    def done(self) -> int:
        return self.risks.shape[1]

    @property
    def size(self) -> int:
        """About the bytes that it holds, beside those that it `uses`."""
        of_truth = sum(2 * truth.values.nbytes for _, truth in self._scored)
        of_training = self.training.size if self.training else 0
        return self.risks.nbytes + self._rows.packed_bytes + of_truth + of_training

    @property
    def to_own_stop(self) -> int:
        """How many steps it takes for patience to run out on every one of its splits."""
        return max(count_to_stop(self.spec.steps, self.spec.patience, each) for each in self.risks)

    def begin(self, training: Training, reader: AnswerReader) -> None:
        self.training, self._reader, self._passes = training, reader, training.passes()
        self._rng_state = get_rng_state()

    def drop_training(self) -> None:
        self.training, self._passes = None, iter(())
        self.uses.clear()

    def train_to(self, count: int, began: float = 0.0, stop: float = math.inf) -> None:
        """It trains no further after `stop`. By the same clock, it would have `began` then with no pause."""
        training = self.training
        assert training is not None
        most = min(_STEPS_AT_ONCE, _CELLS_AT_ONCE // (sum(self._sizes) * self._truth.width) + 1)
        set_rng_state(self._rng_state)
        by_step: list[list[Answers]] = []
        while (done := self.done + len(by_step)) < count:
            now = time.perf_counter()
            if done and now >= stop and self.spec.steps[done] > training.trained:
                break
            if len(by_step) == most:
                self._add_answers(by_step)
                by_step = []
            training.time_left = (stop - now) / (now - began)
            by_step.append(next(self._passes))
            self.reached.append(time.perf_counter() - began if began else math.nan)
        if by_step:
            self._add_answers(by_step)
        self._rng_state = get_rng_state()

    def _add_answers(self, by_step: list[list[Answers]]) -> None:
        self.add([self._read(*each) for each in zip(zip(*by_step, strict=True), self._sizes, strict=True)])

    def add(self, outputs: list[Outputs]) -> None:
        """Of further steps, for each test set."""
        risks = [
            np.column_stack([loss.risks(truth, outputs[test][:, : len(truth)]) for loss in self.spec.losses])
            for test, truth in self._scored
        ]
        self.risks = np.concatenate([self.risks, risks], axis=1)

    def skip_to(self, count: int) -> None:
        """The steps after a failure have no risk."""
        self.risks = np.pad(self.risks, ((0, 0), (0, count - self.done), (0, 0)), constant_values=np.nan)

    def outputs_at(self, place: int) -> list[PackedOutputs] | None:
        assert self.training is not None
        if place >= self.done:
            if not self.training.can_go_on:
                return None
            self.train_to(place + 1)
        if (by_test := self.training.answers_at(self.spec.steps[place])) is None:
            return None
        return packed(self._reader, by_test, self._rows)

    def keep_model(self, paused: PausedFits, key: Hashable) -> None:
        """Few trainings on a large table can stay paused, but their models are small."""
        if self.transformers is not None and self.training is not None and (model := self.training.model()):
            steps = self.spec.steps.first(self.done).tolist()
            kept = KeptModel(model.value, steps, self.transformers, self._reader, self.reached)
            paused.keep_dear(key, kept, model.size)

    def _read(self, by_step: tuple[Any, ...], rows: int) -> Outputs:
        """Several steps are read as one long test set, since reading costs about as much as a round."""
        joined = by_step[0]
        # An array for each of several labels, or survival curves that are yet to be read at the horizons.
        if any(isinstance(each, list) or callable(each) for each in joined.values()):
            return Outputs.join([self._reader.outputs(each, rows) for each in by_step], axis=0)
        if len(by_step) > 1:
            joined = {name: np.concatenate([each[name] for each in by_step]) for name in joined}
        outputs = self._reader.outputs(joined, rows * len(by_step))
        return Outputs(**{name: each.reshape(-1, rows, *each.shape[2:]) for name, each in outputs.items()})


def fit_curve(
    workload: Workload, rows: TrainingRows, recipe: int, extent: Extent, prepare: Callable[[], PreparedRows]
) -> FitResult:
    """Trains as far as the `extent` says, and on while the risk on any split may still improve.

    How far it goes changes no choice: a selection reads only its own splits, and only up to its own stop.
    """
    spec, steps, limit = workload.sharing.entries[recipe].recipe.curve, extent.steps, extent.limit
    assert spec is not None
    curve: Curve | None = workload.paused.take((rows.number, recipe))
    if curve is not None and curve.training is not None and not curve.training.can_go_on:
        curve = None
    if is_new := curve is None:
        if (prepared := prepare()).failure is not None:
            return FitResult(rows.number, recipe, prepared.seconds, failure=prepared.failure)
        curve = Curve(spec, rows, workload.table.truth)
        curve.seconds, curve.warning = prepared.seconds, prepared.warning
        curve.transformers = prepared.X.transformers if isinstance(prepared.X, Uncut) else None
        curve.fitted = prepared.fitted if recipe in extent.measured else None
        # If it has been begun before, it may be again, and doubling bounds what that costs.
        steps = min(2 * steps - 1, len(spec.steps))
    assert curve is not None
    raised, began = "", time.perf_counter() - curve.seconds
    own_stop = began + limit.seconds_a_row * len(rows.train)
    stop = min(own_stop, time.perf_counter() + limit.until - time.time())

    def wanted_steps() -> int:
        """0 if it has them all, or no time for more."""
        wanted = max(steps, curve.to_own_stop)
        return wanted if wanted > curve.done and not (curve.done and time.perf_counter() >= stop) else 0

    try:
        if is_new:
            _begin(curve, workload, rows, recipe, prepared, spec.patience is not None or stop < math.inf)
        while curve.training is not None and (wanted := wanted_steps()):
            curve.train_to(wanted, began, stop)
        curve.keep_model(workload.paused, (rows.number, recipe, "model"))
    except (Exception, SystemExit) as error:
        raised = path_error(type(curve.training or curve), error)
        curve.drop_training()
    while wanted := wanted_steps():
        if curve.has_failed:
            curve.skip_to(wanted)
            continue
        step = spec.steps[curve.done]
        plain = fit_plainly(workload, rows, prepare(), recipe, False, {spec.parameter: step})
        curve.warning = curve.warning or plain.warning
        if plain.failure is None:
            by_test = zip(plain.outputs, rows.tests, strict=True)
            curve.add([unpacked([each], len(test), workload.table.truth) for each, test in by_test])
        elif not curve.done:
            return plain
        else:
            curve.warning = f"It failed at iteration {step}: {plain.failure.error[:200]}"
            curve.has_failed, raised = True, ""
    curve.seconds = time.perf_counter() - began
    curve.warning = take_warning() or curve.warning
    workload.paused.keep((rows.number, recipe), curve, curve.size, curve.uses)
    if stop < own_stop and max(steps, curve.to_own_stop) > curve.done:
        return FitResult(rows.number, recipe, curve.seconds, is_late=True)
    return FitResult(
        rows.number,
        recipe,
        curve.seconds,
        risks=curve.risks,
        warning=curve.warning,
        by_path=curve.training is not None,
        path_error=raised,
    )


def answer_from_curve(
    workload: Workload, rows: TrainingRows, recipe: int, is_measured: bool
) -> FitResult | None:
    """The outputs of an iteration, if this process still has the training of its curve, or its model."""
    iteration, started = workload.sharing.entries[recipe].recipe.iteration, time.perf_counter()
    assert iteration is not None
    paused, key = workload.paused, (rows.number, iteration.curve)
    curve: Curve | None = paused.take(key)
    model: KeptModel | None = paused.get((*key, "model"))
    try:
        if curve is not None and curve.training is not None:
            outputs = curve.outputs_at(iteration.place)
            paused.keep(key, curve, curve.size, curve.uses)
        else:
            outputs = model.outputs_at(iteration.place, workload.table.source, rows) if model else None
        if outputs is None:
            return None
        result = FitResult(rows.number, recipe, time.perf_counter() - started, outputs, by_path=True)
        if is_measured:
            result.footprint = _footprint_at(iteration.place, curve, model, workload.table, rows)
        return result
    except (Exception, SystemExit) as error:
        logging.getLogger("riskgraph").info("A paused fit raised %r, so a new one is made.", error)
        return None
    finally:
        take_warning()


def _footprint_at(
    place: int, curve: Curve | None, model: KeptModel | None, table: Table, rows: TrainingRows
) -> Footprint | None:
    """If the training can give the single model of a step, which spares a further fit to measure it."""
    if curve is not None and curve.training is not None and curve.fitted is not None:
        steps, learner = curve.fitted, curve.training.learner_at(curve.spec.steps[place])
        seconds = curve.reached[place]
    elif model is not None and hasattr(model.answers, "learner_at") and place < len(model.steps):
        steps, learner = model.transformers, model.answers.learner_at(model.steps[place])
        seconds = model.reached[place]
    else:
        return None
    return None if learner is None else footprint_of(InTurn(steps, learner), seconds, table, rows)


def _begin(
    curve: Curve, workload: Workload, rows: TrainingRows, recipe: int, prepared: PreparedRows, may_stop: bool
) -> None:
    entry, table, spec = workload.sharing.entries[recipe], workload.table, curve.spec
    if entry.path is None:
        return
    # A training keeps `once`. If that held the curve or the paused fits, none would be freed when dropped.
    paused, uses, inputs = weakref.proxy(workload.paused), curve.uses, (rows.number, entry.inputs_key)

    def once(key: Hashable, compute: Callable[[], Shared]) -> Any:
        shared = uses[inputs, key] = paused.once((inputs, key), compute)
        return shared.value

    def labels() -> Shared:
        y, seen = labels_to_fit(entry, prepared)
        classes = np.unique(y) if table.truth.class_count else np.empty(0)
        return Shared((y, classes, classes if seen is None else seen), getattr(y, "nbytes", 0))

    set_rng_state(prepared.rng_state)
    estimator = on_allowed_threads(fresh(workload.sharing, entry.last, prepared.seed))
    y, classes, seen = once(("labels", entry.recipe.needs_codes, entry.recipe.needs_signs), labels)
    y = prepared.as_given(y) if runs_own_code(entry.path) else y
    start = Start(
        *(estimator, entry.path, spec.steps, prepared.X, y, prepared.tests, classes),
        arguments=fit_arguments(table, entry, prepared),
        needs=spec.loss.facts.needs,
        may_stop=may_stop,
        once=once,
    )
    if kind := next((each for each in TRAININGS if each.accepts(start)), None):
        is_coded = entry.recipe.needs_codes or (kind.gives_positions and is_classifier(estimator))
        curve.begin(kind(start), AnswerReader(table.truth, estimator, seen, is_coded, entry.recipe.costs))
