"""The risk that the deployed model was promoted with, its limit, and its losses on tonight's rows."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import numpy as np

from riskgraph.compute.fitting.answers import AnswerReader
from riskgraph.compute.planning.study import Study
from riskgraph.conclude.inference.estimates import estimate_arrays
from riskgraph.conclude.runs.run import Run, contents_of
from riskgraph.conclude.stats import intervals, monitoring
from riskgraph.describe.data.data import Data
from riskgraph.describe.data.features import copied
from riskgraph.describe.data.source import FeatureSource
from riskgraph.describe.data.targets import KINDS, Truth
from riskgraph.describe.losses.base import Facts, RowLoss
from riskgraph.describe.losses.resolve import as_loss, as_losses, is_built_in
from riskgraph.describe.models.labels import SELECTED
from riskgraph.errors import InputError, RunError, refuse
from riskgraph.keep.results.contents import RunContents
from riskgraph.keep.results.scheme_results import Scored
from riskgraph.use.nightly.job import NightlyJob, Settings

_CELLS_PREDICTED_AT_ONCE = 2**21
# Each block reads its partitions anew, and one of those may hold many blocks.
_MOST_BLOCKS = 16


class UnusableModelError(RunError):
    """The deployed model cannot be scored, though the data can be read."""


@dataclass(frozen=True)
class Reference:
    """What the deployed model is held to: the `risk` that it was promoted with, and a limit above that.

    `scale` has the limit in units of a row's loss, which for the RMSE are squared. `risk` is in the loss's
    own. `independent` names the units of the test, and `heaviest` is the largest weight of a row.
    """

    facts: Facts
    risk: float
    scale: monitoring.Scale
    independent: str
    heaviest: float

    def as_risk(self, mean_loss: float) -> float:
        return math.sqrt(mean_loss) if self.facts.rooted else mean_loss


def check_settings(settings: Settings, study: Study) -> None:
    """Finds before the fits what would stop the night after them."""
    table = study.table
    if {"groups": table.groups, "times": table.time}.get(settings.independent or "", table) is None:
        raise no_such_units(str(settings.independent))
    if settings.loss is not None:
        own = {loss.name: loss for loss in study.losses}
        try:
            loss = own.get(settings.loss) or as_loss(settings.loss, table.truth)
        except InputError as error:
            raise InputError(f"nightly.{error}") from None
        _check_by_row(loss.facts)


def no_such_units(independent: str) -> InputError:
    way_out = f"Name the data's {independent[:-1]} column, or use rows or nights."
    return refuse("nightly.independent", "something that the data has", independent, way_out)


def _check_by_row(facts: Facts) -> None:
    if not facts.by_row:
        raise refuse("nightly.loss", "a loss with a value for each row", facts.name, "Try brier or squared.")


def make_reference(run: RunContents, settings: Settings) -> Reference:
    """From the deployed run. Its risk is that of the whole selection, as the winner's own is optimistic."""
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
    heaviest = 1.0 if weights is None else float(weights.max())

    if settings.independent is not None:
        independent = settings.independent
    elif "group" in run.data:
        independent = "groups"
    elif "unit" in run.data:
        independent = "copies"
    elif "time" in run.metadata.origin and len(losses) == len(rows):
        independent = "times" if monitoring.move_together(losses, run.data["time"][rows]) else "rows"
    else:
        independent = "rows"
    return Reference(facts, risk, scale, independent, heaviest)


def _watched_loss(run: RunContents, given: str | None) -> Scored:
    """The loss of rows that the deployed model is watched by. One stands in for a score such as the AUC."""
    results, own = run.estimate, run.metadata.losses
    if given is not None:
        scored = results.score(given)
        _check_by_row(scored.facts)
        return scored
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
    try:
        model, deployed = run.load_model(), contents_of(run)
    except RunError as error:
        raise UnusableModelError(str(error)) from error
    losses = np.full(len(data), np.nan)
    if not len(rows):
        return losses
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
    # How a prediction is rounded depends on the rows beside it, so the blocks do not follow the files.
    least = max(_CELLS_PREDICTED_AT_ONCE * len(data) / features.cells, len(rows) / _MOST_BLOCKS)
    step = 64 * math.ceil(least / 64)
    for block in np.split(rows, range(step, len(rows), step)):
        X = features.take(block)
        with _blaming_model(run):
            answers = {method: getattr(model, method)(copied(X)) for method in methods}
            losses[block] = loss.rows(truth.take(block), reader.outputs(answers, len(block)))[0]
            if np.isnan(losses[block]).any():
                raise ValueError(f"its {facts.name} loss is NaN")
    return losses


@contextmanager
def _blaming_model(run: Run) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # the user's model may raise anything
        message = f"{run.best.label} could not be scored ({type(error).__name__}: {error})."
        raise UnusableModelError(message) from error


def _loss(job: NightlyJob, deployed: RunContents, facts: Facts, truth: Truth) -> RowLoss:
    """The watched loss. A user's own is not stored, so the workflow's must be shown to be the same one."""
    name = facts.name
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
