"""What the deployed model is held to: the risk that it was promoted with, and the limit above that."""

import math
from dataclasses import dataclass

import numpy as np

from riskgraph.compute.planning.study import Study
from riskgraph.conclude.inference.estimates import estimate_arrays
from riskgraph.conclude.runs.final_models import latest_with_model
from riskgraph.conclude.stats import intervals, monitoring
from riskgraph.describe.losses.base import Facts
from riskgraph.describe.losses.resolve import as_loss
from riskgraph.describe.models.labels import SELECTED
from riskgraph.errors import InputError, refuse
from riskgraph.keep.results.contents import RunContents
from riskgraph.keep.results.scheme_results import Scored
from riskgraph.use.nightly.job import Settings


@dataclass(frozen=True)
class Reference:
    """`scale` is in units of a row's loss, which for the RMSE are squared. `risk` is in the loss's own."""

    facts: Facts
    risk: float
    scale: monitoring.Scale
    independent: str
    heaviest: float

    def as_risk(self, mean_loss: float) -> float:
        return math.sqrt(mean_loss) if self.facts.rooted else mean_loss


def check_promotable(run: RunContents) -> None:
    if "selection" not in run.stored or "estimate" not in run.stored:
        raise InputError(
            f"The run {run.metadata.run} must have a best model and an estimate of its risk to be deployed; "
            f"it lacks one. Give both `select` and `estimate`, or neither.{latest_with_model(run)}"
        )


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
    """The risk is that of the whole selection, since the winner's own is optimistic."""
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
    return Reference(facts, risk, scale, _independent(run, settings, losses, rows), heaviest)


def _watched_loss(run: RunContents, given: str | None) -> Scored:
    """A score such as the AUC has no value for a single row, so a loss of rows stands in for it."""
    results, own = run.estimate, run.metadata.losses
    if given is not None:
        scored = results.score(given)
        _check_by_row(scored.facts)
        return scored
    if name := next((facts.name for facts in own if facts.by_row), None):
        return results.score(name)
    if run.metadata.task == "regression":
        return results.score("squared")
    if "probability" in results.group:
        scored = results.score("brier")
        if not np.isnan(scored.risks).any():
            return scored
    return results.score("zero_one")


def _independent(run: RunContents, settings: Settings, losses: np.ndarray, rows: np.ndarray) -> str:
    if settings.independent is not None:
        return settings.independent
    if "group" in run.data:
        return "groups"
    if "unit" in run.data:
        return "copies"
    if "time" in run.metadata.origin and len(losses) == len(rows):
        return "times" if monitoring.move_together(losses, run.data["time"][rows]) else "rows"
    return "rows"
