"""Notices about losses that may not measure what they seem to."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from riskgraph.compute.planning.plan import Plan
from riskgraph.describe.data.truth import Truth
from riskgraph.describe.losses.base import RowLoss
from riskgraph.describe.losses.names import is_built_in
from riskgraph.describe.losses.outputs import Outputs
from riskgraph.describe.losses.row_losses import HIGHEST_LOG_LOSS
from riskgraph.describe.models.anatomy import is_a, parameters, parts
from riskgraph.describe.models.threshold import Threshold
from riskgraph.errors import counted, listed
from riskgraph.keep.results.contents import RunContents
from riskgraph.keep.results.scheme_results import SchemeResults
from riskgraph.notices import Notice

# The share of a risk that clipped rows may make up without a notice.
_NEGLIGIBLE = 0.01
# A cut this close to one half costs little more than the best.
_NEAR_HALF = 0.05
_OUT_OF_RANGE = (
    "The loss {loss!r} is not defined for some predictions of {names}, as when a loss of counts meets a "
    "negative number, so their risk is infinite. Keep the predictions in the loss's range, or use another "
    "loss."
)
_NO_DENSITY = (
    "Some test rows got a density of 0 from {names}, whose risk is therefore infinite. Use a wider "
    "bandwidth, or a kernel with tails, such as the Gaussian."
)


def loss_notices(plan: Plan) -> Iterator[Notice]:
    truth, losses = plan.study.table.truth, plan.study.losses
    if any(loss.name == "mape" and is_built_in(loss.facts) for loss in losses) and not truth.values.all():
        yield Notice(
            "zero_target",
            f"The target is 0 in {counted(int((truth.values == 0).sum()), 'row')}, where 'mape' divides by "
            "2e-16 as scikit-learn does, so those rows decide the risk. Use 'absolute' or 'squared_log'.",
        )
    yield from _of_costs(plan)


def _of_costs(plan: Plan) -> Iterator[Notice]:
    """A study in which some model moves its cut has the others there for comparison."""
    study, candidates, truth = plan.study, plan.study.candidates, plan.study.table.truth
    costs = [
        loss
        for loss in study.losses
        if isinstance(loss, RowLoss) and loss.name == "cost" and loss.facts.lowest is not None
    ]
    others = {*candidates.baselines, *study.derived.given}
    others |= {name for name, each in study.derived.learnt.items() if each.costs is not None}
    at_half = [each.model for each in candidates.all if candidates.recipes[each.recipe].costs is None]
    names = [name for name in dict.fromkeys(at_half) if name not in others]
    if not (costs and names and truth.class_count == 2) or any(
        m.cut_loss for m in study.derived.learnt.values()
    ):
        return
    if any(_moves_its_cut(recipe.estimator) for recipe in candidates.recipes):
        return
    assert truth.positive is not None
    codes = np.array([1 - truth.positive, truth.positive])
    right, wrong = costs[0].rows(Truth(truth.task, codes), Outputs(np.array([codes, codes[::-1]])))
    false_alarm, miss = wrong - right
    if min(false_alarm, miss) > 0 and abs((cut := false_alarm / (false_alarm + miss)) - 0.5) > _NEAR_HALF:
        yield Notice(
            "cut_at_half",
            f"{listed(names, 5)} predict {truth.class_names[truth.positive]!r} from a probability of one "
            f"half, but these costs call for a cut near {cut:.2g}, so they may cost more than they need. "
            "Learn the cut with rg.Threshold(model, loss=costs), or `threshold:` in a workflow.",
        )


def _moves_its_cut(estimator: Any) -> bool:
    tuners = "FixedThresholdClassifier", "TunedThresholdClassifierCV"
    each = parts(estimator).values()
    return any(
        isinstance(part, Threshold) or is_a(part, "sklearn.model_selection", *tuners) for part in each
    ) or any(
        name.endswith(("class_weight", "scale_pos_weight")) and value is not None
        for name, value in parameters(estimator).items()
    )


def risk_notices(plan: Plan, run: RunContents) -> Iterator[Notice]:
    study, candidates = plan.study, plan.study.candidates
    is_density = study.table.task == "density"
    labels = [each.label for each in candidates.all]
    for loss in study.losses:
        by_candidate = run.selection if plan.selection_splits else run.estimate
        is_infinite = np.isinf(by_candidate.score(loss.name).risks).any(axis=0)
        if undefined := [label for label, found in zip(labels, is_infinite, strict=True) if found]:
            message = _NO_DENSITY if is_density else _OUT_OF_RANGE
            yield Notice("undefined_loss", message.format(loss=loss.name, names=listed(undefined, 5)))
        if loss.name == "log" and not is_density:
            names = list(candidates.models) if plan.outer and plan.selection_splits else labels
            yield from _of_clipping(run.estimate if plan.outer else run.selection, names)


def _of_clipping(results: SchemeResults, names: list[str]) -> Iterator[Notice]:
    """`names` are those of the first columns of `results`."""
    if not results.has_rows(scored := results.score("log")):
        return
    weights, shares = results.row_shares(), np.zeros(len(results.names))
    for slab in results.slabs():
        losses = results.row_losses(scored, slab)[:, results.main_samples]
        shares[slab] = np.where(losses >= HIGHEST_LOG_LOSS, losses, 0) @ weights / (losses @ weights)
    share = np.nan_to_num(shares[: len(names)])
    if len(moved := np.flatnonzero(share > _NEGLIGIBLE)):
        yield Notice(
            "clipped_log_loss",
            f"{listed([names[place] for place in moved], 5)} gave the true class a probability of 0, or "
            f"nearly. Each such row's log loss is clipped to {HIGHEST_LOG_LOSS:.0f}, and they make up as "
            f"much as {share.max():.0%} of the risk, which so depends on the clip. Use the loss 'brier', "
            "or calibrate the probabilities.",
        )
