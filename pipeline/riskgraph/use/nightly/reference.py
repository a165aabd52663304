"""The risk that the deployed model was promoted with, its limit, and its losses on tonight's rows."""

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np

from riskgraph.compute.fitting.answers import AnswerReader
from riskgraph.compute.planning.study import Study
from riskgraph.conclude.inference.estimates import estimate_arrays
from riskgraph.conclude.runs.run import Run, contents_of
from riskgraph.conclude.stats import intervals, monitoring
from riskgraph.describe.data.data import Data
from riskgraph.describe.data.features import copied
from riskgraph.describe.data.source import FeatureSource
from riskgraph.describe.data.targets import KINDS, SEVERAL_NUMBERS, SURVIVAL, Truth
from riskgraph.describe.data.targets.survival import Censoring
from riskgraph.describe.losses.base import Facts, RowLoss
from riskgraph.describe.losses.over_targets import STANDARDISED, standardised_squared
from riskgraph.describe.losses.resolve import as_loss, as_losses, is_built_in, losses_named
from riskgraph.describe.models.labels import SELECTED
from riskgraph.errors import InputError, RunError, refuse
from riskgraph.estimators.kaplan_meier import durations_and_events
from riskgraph.keep.results.contents import RunContents
from riskgraph.keep.results.scheme_results import Scored
from riskgraph.use.nightly import follow_up
from riskgraph.use.nightly.job import NightlyJob, Settings

_CELLS_PREDICTED_AT_ONCE = 2**21
# Each block reads its partitions anew, and one of those may hold many blocks.
_MOST_BLOCKS = 16
# With fewer of the promoted rows left, scores are ranked among the whole table's.
_FEWEST_RANKED = 50


class UnusableModelError(RunError):
    """The deployed model cannot be scored, though the data can be read."""


@dataclass(frozen=True)
class Reference:
    """What the deployed model is held to: the `risk` that it was promoted with, and a limit above that.

    `scale` has the limit in units of a row's loss, which for the RMSE are squared. `risk` is in the loss's
    own. `independent` names the units of the test, and `heaviest` is the largest weight of a row. A
    survival model has the curves that were `held_out`, with the horizons at which it is scored.
    """

    facts: Facts
    risk: float
    scale: monitoring.Scale
    independent: str
    heaviest: float
    held_out: follow_up.HeldOutCurves | None = None

    def as_risk(self, mean_loss: float) -> float:
        return math.sqrt(mean_loss) if self.facts.rooted else mean_loss


def check_settings(job: NightlyJob, study: Study) -> None:
    """Finds before the fits what would stop the night after them."""
    table, settings = study.table, job.settings
    if table.kind is SURVIVAL:
        _check_survival_loss(settings.loss)
        if job.execution.keep != "predictions":
            rule = "'predictions' in a nightly job on survival, whose limit is worked out from them"
            raise refuse("keep", rule, job.execution.keep, "Leave it out.")
    if {"groups": table.groups, "times": table.time}.get(settings.independent or "", table) is None:
        raise no_such_units(str(settings.independent))
    if settings.loss is not None:
        own = {loss.name: loss for loss in study.losses}
        try:
            loss = own.get(settings.loss) or as_loss(settings.loss, table.truth)
        except InputError as error:
            raise InputError(f"nightly.{error}") from None
        _check_by_row(loss.facts)


def _check_survival_loss(given: str | None) -> None:
    if given is not None and follow_up.WATCHED_LOSS not in losses_named(given):
        rule = "integrated_brier for survival, since no other loss can be told from part of a row's follow-up"
        raise refuse("nightly.loss", rule, given, "Leave it out: it also serves a model with no curves.")


def no_such_units(independent: str) -> InputError:
    way_out = f"Name the data's {independent[:-1]} column, or use rows or nights."
    return refuse("nightly.independent", "something that the data has", independent, way_out)


def _check_by_row(facts: Facts) -> None:
    if not facts.by_row:
        raise refuse("nightly.loss", "a loss with a value for each row", facts.name, "Try brier or squared.")


def make_reference(run: RunContents, settings: Settings) -> Reference:
    """From the deployed run. Its risk is that of the whole selection, as the winner's own is optimistic."""
    if run.metadata.target_kind is SURVIVAL:
        return _survival_reference(run, settings)
    results, scored = run.estimate, _watched_loss(run, settings.loss)
    facts, level = scored.facts, monitoring.interval_level(settings.false_alarms)
    # The limit is worked out each night, and must stay what it was at the promotion in every release.
    found, selected = estimate_arrays(results, scored, level, textbook=True), results.names.index(SELECTED)
    risk, high = float(found.risk[selected]), float(found.high[selected])
    if not math.isfinite(risk):
        raise InputError(
            f"The run {run.metadata.run} must have a finite {facts.name} risk to be watched; it has {risk}. "
            "Look at its failures, or set nightly.loss."
        )
    power, weights = 2 if facts.rooted else 1, results.data.get("weight")
    rows, first = np.unique(results["sample_row"][results.main_samples], return_index=True)
    losses = np.array([risk**power])
    if results.has_rows(scored):
        losses = results.row_losses(scored, [selected])[0, first]
        # Splits can agree by chance, or be too few for an interval; the rows alone bound how sure it is.
        of_rows = intervals.row_t(losses, None if weights is None else weights[rows]).limits(level)[1]
        high = np.fmax(high, max(of_rows, 0) ** (1 / power) if facts.rooted else of_rows)
    if not high > risk and facts.lowest is not None and facts.highest is not None:
        span = facts.highest - facts.lowest
        errors = round((risk - facts.lowest) / span * len(rows))
        high = facts.lowest + span * intervals.wilson(errors, len(rows), level)[1]
    margin = settings.margin
    if facts.rooted and margin is not None:
        margin = (risk + margin) ** 2 - risk**2
    scale = monitoring.make_scale(losses, risk**power, high**power, margin, facts.lowest, facts.highest)
    return Reference(facts, risk, scale, _independent(run, settings, rows, losses), _heaviest(run))


def _survival_reference(run: RunContents, settings: Settings) -> Reference:
    _check_survival_loss(settings.loss)
    (held_out, losses), facts = follow_up.promoted_losses(run), follow_up.WATCHED_LOSS.facts
    rows = np.unique(held_out.rows)
    tested, units = run.data.truth.take(rows), rows if run.data.units is None else run.data.units[rows]
    risk, level = float(tested.mean(losses[rows])), monitoring.interval_level(settings.false_alarms)
    high = float(intervals.cluster_t(losses[rows], units, tested.weights).limits(level)[1])
    scale = monitoring.make_scale(losses[rows], risk, high, settings.margin, facts.lowest, facts.highest)
    if "time" in run.data:  # recent rows' losses are alike only in that little of them is known
        steps = np.unique(run.data["time"][rows], return_inverse=True)[1]
        rows = rows[
            steps < follow_up.settled_steps(steps, tested.values, tested.values, held_out.horizons[-1], True)
        ]
    return Reference(
        facts, risk, scale, _independent(run, settings, rows, losses[rows]), _heaviest(run), held_out
    )


def _heaviest(run: RunContents) -> float:
    return float(run.data["weight"].max()) if "weight" in run.data else 1.0


def _independent(run: RunContents, settings: Settings, rows: np.ndarray, losses: np.ndarray) -> str:
    if settings.independent is not None:
        return settings.independent
    if "group" in run.data:
        return "groups"
    if "unit" in run.data:
        return "copies"
    if "time" in run.metadata.origin and len(losses) == len(rows):
        return "times" if monitoring.move_together(losses, run.data["time"][rows]) else "rows"
    return "rows"


def _watched_loss(run: RunContents, given: str | None) -> Scored:
    """The loss of rows that the deployed model is watched by. One stands in for a score such as the AUC."""
    results, own = run.estimate, run.metadata.losses
    if given is not None:
        scored = results.score(given)
        _check_by_row(scored.facts)
        return scored
    if run.metadata.target_kind is SEVERAL_NUMBERS and own[0].flipped and "prediction" in results.group:
        return results.scored_by(standardised_squared(run.data.truth), is_pooled=False)
    if name := next((facts.name for facts in own if facts.by_row), None):
        return results.score(name)
    if "probability" in results.group:
        scored = results.score("brier")
        if not np.isnan(scored.risks).any():
            return scored
    return results.score(KINDS[run.metadata.task].default_loss)


def deployed_losses(
    job: NightlyJob, run: Run, facts: Facts, data: Data, features: FeatureSource, rows: np.ndarray
) -> np.ndarray:
    """The deployed model's loss on each row of the data, and NaN outside `rows`."""
    model, deployed = _loaded(run), contents_of(run)
    if not len(rows):
        return np.full(len(data), np.nan)
    kind, known = deployed.data.truth.kind, deployed.data.truth.classes
    with _blaming_model(run):
        if known is None or data.y is None:
            truth = kind.truth(data._target)
        else:  # with every class that the model knows, even if no row has it now
            classes = np.union1d(known, data.y)
            truth = Truth(kind.name, np.searchsorted(classes, data.y).astype(np.int32), data.weights, classes)
        reader = AnswerReader(truth, model, getattr(model, "classes_", known))
        loss = _loss(job, deployed, facts, truth)
    methods = [kind.methods[0], *["predict_proba"] * (facts.needs == "probability")]

    def of_block(block: np.ndarray, X: Any) -> np.ndarray:
        answers = {method: getattr(model, method)(copied(X)) for method in methods}
        return _checked(loss.rows(truth.take(block), reader.outputs(answers, len(block)))[0], facts)

    return _in_blocks(run, features, rows, of_block)


def deployed_losses_so_far(
    run: Run,
    reference: Reference,
    data: Data,
    features: FeatureSource,
    is_promoted: np.ndarray,
    censoring: Censoring,
    quantiles: list[float] | None,
) -> tuple[np.ndarray, list[float] | None]:
    """As `deployed_losses`, for survival. With them come the `quantiles` of the model's scores.

    Only a model that is scored by risk groups has those. They are found once, on the promoted rows.
    """
    model, held_out = _loaded(run), reference.held_out
    assert held_out is not None
    assert data.y is not None
    outcomes = np.column_stack(durations_and_events(data.y))
    truth = Truth(SURVIVAL.name, outcomes, horizons=held_out.horizons)

    def ask(methods: tuple[str, ...], block: np.ndarray, X: Any) -> dict[str, np.ndarray]:
        answers = {method: SURVIVAL.answer(model, method, copied(X), truth) for method in methods}
        return SURVIVAL.read(answers, len(block), truth, model)

    def scores(block: np.ndarray, X: Any) -> np.ndarray:
        return ask(SURVIVAL.methods[:1], block, X)["prediction"]

    def of_block(block: np.ndarray, X: Any) -> np.ndarray:
        if held_out.of_groups is None or quantiles is None:
            curves = ask(SURVIVAL.methods, block, X)["probability"]
        else:
            curves = held_out.of_groups[follow_up.risk_groups(scores(block, X), quantiles)]
        losses = follow_up.losses_so_far(outcomes[block], curves, held_out.horizons, censoring)
        return _checked(losses, reference.facts)

    if held_out.of_groups is not None and quantiles is None:
        rows = np.flatnonzero(is_promoted | (is_promoted.sum() < _FEWEST_RANKED))
        quantiles = follow_up.score_quantiles(_in_blocks(run, features, rows, scores)[rows])
    return _in_blocks(run, features, np.flatnonzero(~is_promoted), of_block), quantiles


def _loaded(run: Run) -> Any:
    try:
        return run.load_model()
    except RunError as error:
        raise UnusableModelError(str(error)) from error


def _checked(losses: np.ndarray, facts: Facts) -> np.ndarray:
    if np.isnan(losses).any():
        raise ValueError(f"its {facts.name} loss is NaN")
    return losses


def _in_blocks(
    run: Run, features: FeatureSource, rows: np.ndarray, of_block: Callable[[np.ndarray, Any], np.ndarray]
) -> np.ndarray:
    """A number for each of the `rows`, from their positions and features; and NaN for the others."""
    found = np.full(features.shape[0], np.nan)
    # How a prediction is rounded depends on the rows beside it, so the blocks do not follow the files.
    least = max(_CELLS_PREDICTED_AT_ONCE * len(found) / features.cells, len(rows) / _MOST_BLOCKS)
    step = 64 * math.ceil(least / 64)
    for start in range(0, len(rows), step):
        X = features.take(block := rows[start : start + step])
        with _blaming_model(run):
            found[block] = of_block(block, X)
    return found


@contextmanager
def _blaming_model(run: Run) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # the user's model may raise anything
        message = f"{run.best.label} could not be scored ({type(error).__name__}: {error})."
        raise UnusableModelError(message) from error


def _loss(job: NightlyJob, deployed: RunContents, facts: Facts, truth: Truth) -> RowLoss:
    """The watched loss. A user's own is not stored, so the workflow's must be shown to be the same one."""
    if (name := facts.name) == STANDARDISED:
        return standardised_squared(deployed.data.truth)
    given = name if is_built_in(facts) else job.options["loss"]
    loss = next((each for each in as_losses(given, truth) if each.name == name), None)
    if not isinstance(loss, RowLoss):
        raise ValueError(f"the workflow no longer has the loss {name!r} that it was promoted with")
    results = deployed.estimate
    if not is_built_in(facts) and "prediction" in results.group:
        (then,) = (each for each in as_losses(given, deployed.data.truth) if each.name == name)
        assert isinstance(then, RowLoss)
        again = results.tested.row_losses(then, results.outputs([-1]))
        if not np.allclose(again, results.row_losses(results.score(name), [-1]), equal_nan=True):
            raise ValueError(f"the loss {name!r} has been changed since it was promoted")
    return loss
