"""Notices about risks that came out infinite, or that rest on clipped probabilities."""

from collections.abc import Iterator

import numpy as np

from riskgraph.compute.planning.plan import Plan
from riskgraph.describe.losses.row_losses import HIGHEST_LOG_LOSS
from riskgraph.errors import listed
from riskgraph.keep.results.contents import RunContents
from riskgraph.keep.results.scheme_results import SchemeResults
from riskgraph.notices import Notice

# The share of a risk that clipped rows may make up without a notice.
_NEGLIGIBLE = 0.01
_OUT_OF_RANGE = (
    "The loss {loss!r} is not defined for some predictions of {names}, as when a loss of counts meets a "
    "negative number, so their risk is infinite. Keep the predictions in the loss's range, or use another "
    "loss."
)
_NO_DENSITY = (
    "Some test rows got a density of 0 from {names}, whose risk is therefore infinite. Use a wider "
    "bandwidth, or a kernel with tails, such as the Gaussian."
)


def risk_notices(plan: Plan, run: RunContents) -> Iterator[Notice]:
    study, candidates = plan.study, plan.study.candidates
    is_density = not study.table.kind.has_target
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
