"""Is there a better model now?"""

import numpy as np

from riskgraph.conclude.stats import intervals
from riskgraph.describe.data.data import Data
from riskgraph.describe.data.targets.survival import Censoring
from riskgraph.describe.losses.over_targets import STANDARDISED, standardised_squared
from riskgraph.describe.losses.resolve import is_built_in
from riskgraph.describe.models.labels import SELECTED
from riskgraph.errors import InputError, counted
from riskgraph.keep.results.contents import RunContents
from riskgraph.use.nightly.follow_up import held_out_curves
from riskgraph.use.nightly.reference import Reference
from riskgraph.use.nightly.summary import Finding, figure
from riskgraph.use.nightly.watch import weights_of

_LEVEL = 0.05


def advise(
    run: RunContents,
    deployed: RunContents,
    reference: Reference,
    data: Data,
    losses: np.ndarray,
    censoring: Censoring | None,
) -> list[Finding]:
    """Pairs the deployed model's `losses` with tonight's study on the rows that both predicted unseen."""
    best = run.best.label
    refitted = _refits_losses(run, deployed, reference, censoring)
    if refitted is not None and (lead := _lead(run, reference, data, refitted[: len(data)], losses)):
        message = f"{lead} Its winner is {best}; once that is in use, promote run {run.metadata.run}."
        return [Finding("advice", "better_model", message)]
    if best != deployed.best.label:
        message = (
            f"Tonight's winner is {best}, but the new rows do not show that it beats the deployed model."
        )
        return [Finding("note", "other_winner", message)]
    return []


def _refits_losses(
    run: RunContents, deployed: RunContents, reference: Reference, censoring: Censoring | None
) -> np.ndarray | None:
    """Each row's mean loss when it was tested, as the deployed model is scored; None if that is not known."""
    results, facts = run.estimate, reference.facts
    if reference.held_out is not None and censoring is not None:
        held_out = held_out_curves(run, reference.held_out.horizons)
        return None if held_out is None else held_out.row_losses(run.data.truth.values, censoring)
    try:
        if facts.name == STANDARDISED:
            scored = results.scored_by(standardised_squared(deployed.data.truth), is_pooled=False)
        elif is_built_in(facts) or facts.name in (each.name for each in run.metadata.losses):
            scored = results.score(facts.name)
        else:
            return None
        refitted = results.row_losses(scored, [results.names.index(SELECTED)])
    except InputError:  # the run kept no predictions
        return None
    tested = results["sample_row"][results.main_samples]
    totals, times = (
        np.bincount(tested, each, run.metadata.rows) for each in (refitted[0, results.main_samples], None)
    )
    return totals / np.where(times, times, np.nan)


def _lead(
    run: RunContents, reference: Reference, data: Data, refitted: np.ndarray, losses: np.ndarray
) -> str | None:
    results, facts, weights = run.estimate, reference.facts, weights_of(data)
    is_tested = np.isin(np.arange(len(data)), results["sample_row"][results.main_samples])
    rows = np.flatnonzero(is_tested & np.isfinite(losses) & (weights > 0))
    if len(rows) < 2:
        return None
    rows = rows if data.time is None else rows[np.argsort(data.time[rows], kind="stable")]
    new, old = refitted[rows], losses[rows]
    if not np.isfinite(new).all():
        return None
    if data.time is not None:
        # Not `persistent_t`, which takes a lead that grows, as after a real change, for persistence.
        spread = intervals.long_run_t(new - old, data.time[rows], weights[rows])
    elif (units := run.data.get("unit") if "unit" in run.data else data.groups) is not None:
        spread = intervals.cluster_t(new - old, units[rows], weights[rows])
    else:
        spread = intervals.row_t(new - old, weights[rows])
    if not (spread.centre < 0 and spread.p_value() < _LEVEL):
        return None
    a, b = (figure(reference.as_risk(np.average(each, weights=weights[rows])), facts) for each in (new, old))
    return (
        f"On {counted(len(rows), 'row')} since the promotion, the study's refits have {facts.name} {a}, "
        f"against {b} for the deployed model (p = {spread.p_value():.2g})."
    )
