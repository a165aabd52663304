"""Notices about several targets, and about the time to an event."""

from collections.abc import Iterator

import numpy as np

from riskgraph.compute.planning.plan import Plan
from riskgraph.compute.planning.selections import tested_by
from riskgraph.describe.data.targets import SEVERAL_NUMBERS, SURVIVAL
from riskgraph.describe.losses.base import Outputs
from riskgraph.describe.losses.survival import brier_weights
from riskgraph.errors import Notice, counted, listed
from riskgraph.keep.results.scheme_results import SchemeResults, Scored

_FEW, _SAMPLE, _MOST_SPLITS = 5, 5000, 20
# Targets decide a mean if they hold over half of it, and each this many times what another does.
_FAR_MORE = 4


def rare_label_notices(plan: Plan) -> Iterator[Notice]:
    truth, series = plan.study.table.truth, plan.outer or plan.selection_splits
    if series is None or truth.kind.balanced_labels(truth.take(slice(1))) is None:
        return
    ones = truth.values.sum(axis=0)
    sizes, folds = np.minimum(ones, len(truth) - ones), max(split.fold for split in series.splits) + 1
    if (is_rare := sizes < (folds if series.kind == "folds" and folds <= 2 * _FEW else _FEW)).any():
        yield Notice(
            "rare_class",
            f"The targets {listed(np.array(truth.target_names)[is_rare].tolist(), 5)} are 1, or 0, in as few "
            f"as {counted(int(sizes.min()), 'row')}, too few to be tested in every split. Their figures "
            "say little, and they pull a macro average down. Leave them out, or collect more rows of them.",
        )


def follow_up_notices(plan: Plan) -> Iterator[Notice]:
    table, scheme = plan.study.table, plan.study.estimate or plan.study.select
    if table.kind is not SURVIVAL or (series := plan.outer or plan.selection_splits) is None:
        return
    tested = tested_by(plan.study, series.splits[-_MOST_SPLITS:], None).truth
    some = tested.take(slice(None, None, len(tested) // _SAMPLE + 1))
    weights = brier_weights(some).sum(axis=1)
    if abs((total := some.mean(weights)) - 1) > max(0.1, 4 * weights.std() / np.sqrt(len(weights))):
        when, side = ("sooner", "low") if total < 1 else ("later", "high")
        yield Notice(
            "censoring_differs",
            f"The test rows are censored {when} than their training rows, from which censoring is learnt. So "
            f"they have {total:.0%} of the weight that they should, an integrated Brier score is too {side} "
            "by about as much, and Uno's concordance is off too; Harrell's is not. For those two, set a "
            "horizon to which all rows were followed alike, and leave out those too recent to reach it.",
        )
    if table.time is not None and not getattr(scheme, "gap", None):
        yield Notice(
            "follow_up_overlaps",
            "Training rows begin before the rows that they predict, but their follow-up may run on past "
            "that, which a model of that day would not have known. If outcomes change with the times, use "
            "Sequential with a gap as long as the follow-up.",
        )


@np.errstate(all="ignore")
def scale_notices(results: SchemeResults, scored: Scored, leader: int) -> Iterator[Notice]:
    """If a few targets make up most of the leader's risk, and would of a constant's too."""
    truth, loss = results.data.truth, scored.loss
    if truth.kind is not SEVERAL_NUMBERS or loss is None:
        return
    some = truth.take(slice(None, None, len(truth) // _SAMPLE + 1))
    scales = risks = loss.target_risks(some, Outputs.of_constant([some], len(some)))[0]
    if "target_risk" in results.group and results.has_target_risks(scored):
        risks = results.target_risks(scored)[results.main, leader].mean(axis=0)
    order = np.argsort(-risks)
    for count in range(1, min(_FEW, len(order) // 2) + 1):
        top, rest = order[:count], order[count:]
        share = risks[top].sum() / risks.sum()
        if share > 0.5 and all(each[top].min() > _FAR_MORE * each[rest].mean() for each in (risks, scales)):
            names, their = (
                listed(np.array(truth.target_names)[top].tolist()),
                "its" if count == 1 else "their",
            )
            yield Notice(
                "dominant_target",
                f"{share:.0%} of the loss {loss.name!r} falls on {names}, of {len(order):,} targets, because "
                f"{their} scale is larger. The others have little say in the risk, or in which model wins. "
                "For all to count alike, use the loss 'r2', or standardise the targets.",
            )
            return
