"""Writes one scheme's splits, risks and predictions, a few columns at a time to bound memory."""

from collections.abc import Callable, Sequence
from functools import cache, partial
from typing import Any, NamedTuple

import numpy as np

from riskgraph.compute.driver.fitted_plan import FittedPlan
from riskgraph.compute.planning.plan import KeptSplits, Plan
from riskgraph.compute.planning.selections import tested_by
from riskgraph.compute.planning.study import Study
from riskgraph.describe.losses.base import Loss, Outputs, RowLoss, packed_type
from riskgraph.describe.losses.resolve import is_built_in
from riskgraph.describe.losses.row_losses import HIGHEST_LOG_LOSS
from riskgraph.describe.losses.splits import Tested, class_effects, mean_by_class, no_information
from riskgraph.describe.schemes.base import Split
from riskgraph.keep.results.scheme_results import PREDICTED
from riskgraph.keep.results.score_variation import ScoreVariation
from riskgraph.keep.results.stored_truth import axis_coordinates
from riskgraph.keep.store.writer import Pieces, RunWriter

# Beyond this, keep="risks" saves the space, and intervals go by the splits' risks alone.
_MOST_ROW_LOSSES = 2_000_000
_SLAB_BYTES = 24 * 2**20


class Columns(NamedTuple):
    """The models or candidates of a scheme's results, and how to get the `outputs` of some, by their places.

    `recipes` gives those that the outputs would come from.
    If only the `predicted` columns have outputs, `risks` gives those of all columns by the first loss.
    """

    dim: str
    names: np.ndarray
    outputs: Callable[[np.ndarray], Outputs]
    recipes: Callable[[np.ndarray], np.ndarray]
    predicted: np.ndarray | None = None
    risks: np.ndarray | None = None


def write_results(
    writer: RunWriter,
    group: str,
    done: FittedPlan,
    series: KeptSplits,
    columns: Columns,
    keep: str,
    extra: dict[str, Any] | None = None,
) -> None:
    """Writes the results on a `series` of splits, such as those of `estimate`, as one `group` of the run.

    `keep` is "predictions", "risks" (with the splits), or "nothing" but the risks.
    """
    plan, study, losses = done.plan, done.plan.study, done.plan.study.losses
    tested = tested_by(study, series.splits, series.kind)
    everyone, ledger = np.arange(len(columns.names)), done.ledger
    if is_trimmed := group == "selection" and bool(ledger.needs.trimmed):
        columns = columns._replace(predicted=done.untrimmed, risks=None)
    predicted = everyone if columns.predicted is None else columns.predicted
    count, samples, classes = len(predicted), len(tested.truth), tested.truth.class_count
    record = packed_type(done.output_mask(series.split_numbers), 1, tested.truth)
    width = min(count, max(1, _SLAB_BYTES // (samples * record.itemsize)))
    # It takes memory for each sample, and only an estimate by a score needs it.
    variation = cache(partial(variation_of, study, series.splits, series.kind, tested))
    scores = [
        (each, each.name in series.pooled) for each in losses if group == "estimate" and not each.facts.by_row
    ]
    by_rows = [loss for loss, pooled in scores if variation().has_pseudo_values(loss.facts, pooled, count)]
    drawn = [
        loss
        for loss, pooled in scores
        if variation().is_resampled(loss.facts, pooled) and loss not in by_rows
    ]
    kept_losses = [
        loss
        for loss in losses
        if (loss.facts.by_row or loss in by_rows) and _keeps_rows(loss, group, series, keep, count * samples)
    ]

    coordinates = _coordinates(plan, series, columns, keep != "nothing")
    if columns.predicted is not None:
        coordinates[PREDICTED] = (PREDICTED, predicted)
    for name, kept in (("row_loss_name", losses if is_trimmed else kept_losses), ("drawn_risk_name", drawn)):
        if kept:
            coordinates[name] = (name, [loss.name for loss in kept])
    variables = {**(extra or {}), **(_splits(series) if keep != "nothing" else {})}
    writer.group(group, variables, coordinates, kind=series.kind, pooled=sorted(series.pooled))

    dims, shapes = (
        (columns.dim if columns.predicted is None else PREDICTED, "sample", str(tested.truth.kind.axis)),
        {},
    )
    for name in (record.names or ()) if keep == "predictions" else ():
        shapes[name] = shape = (count, samples, *record[name].shape[1:])
        writer.create(f"{group}/{name}", dims[: len(shape)], shape, record[name].base, (width,))
    if kept_losses:
        shape = (len(kept_losses), count, samples)
        writer.create(f"{group}/row_loss", ("row_loss_name", *dims[:2]), shape, float, (1, width))

    risks = np.full((len(losses), len(series.splits), len(columns.names)), np.nan)
    chance = np.empty((len(losses), count))
    drawn_risks = np.empty((len(drawn), count, 1 + variation().draw_count if drawn else 0))
    effects = np.empty((len(losses), count, classes * (group == "estimate")))
    has_targets = group == "estimate" and tested.truth.targets is not None
    target_risks = np.empty((*risks.shape, tested.truth.width * has_targets))
    is_clipped = np.zeros(len(columns.names), dtype=bool)

    def write_outputs(slab: slice) -> Outputs:
        outputs = columns.outputs(predicted[slab])
        for name, shape in shapes.items():
            values = getattr(outputs, name)
            values = np.full((len(outputs), *shape[1:]), np.nan) if values is None else values
            writer.fill(f"{group}/{name}", slab, values)
        return outputs

    def write_slab(slab: slice) -> None:
        outputs = write_outputs(slab)
        for number, loss in enumerate(losses):
            is_pooled = loss.name in series.pooled
            rows = tested.row_losses(loss, outputs) if isinstance(loss, RowLoss) else None
            own = (
                tested.risks(loss, outputs, is_pooled)
                if rows is None or is_pooled
                else tested.means(loss, rows)
            )
            risks[number][:, predicted[slab]] = own
            if has_targets:
                target_risks[number, :, slab] = tested.target_risks(loss, outputs, is_pooled)
            if loss.name == "log" and classes and rows is not None:
                is_clipped[predicted[slab]] = (rows >= HIGHEST_LOG_LOSS).any(axis=1)
            if effects.size:
                effects[number, slab] = (
                    class_effects(tested, loss, outputs) if rows is None else mean_by_class(tested, rows)
                )
            if group == "apparent":
                chance[number, slab] = no_information(loss, tested.truth, outputs)
            if loss in kept_losses:
                rows = variation().pseudo_values(loss, outputs, own, is_pooled) if rows is None else rows
                writer.fill(f"{group}/row_loss", (kept_losses.index(loss), slab), rows)
        for number, loss in enumerate(drawn):
            drawn_risks[number, slab] = variation().draws(loss, outputs)

    numbers = series.split_numbers
    if is_trimmed:
        for start in range(0, count, width):
            write_outputs(slice(start, start + width))
        risks = ledger.recorded_risks(numbers, recipes := columns.recipes(everyone))
        row_losses = ledger.recorded_row_losses(numbers, recipes)
        writer.put(f"{group}/row_loss", ("row_loss_name", columns.dim, "sample"), row_losses)
    elif group != "estimate" and ledger.needs.recorded.issuperset(numbers.tolist()):
        risks[:, :, predicted] = ledger.recorded_risks(numbers, columns.recipes(predicted))
    else:
        for start in range(0, count, width):
            write_slab(slice(start, start + width))
    if columns.risks is not None:
        risks[0] = np.where(np.isnan(columns.risks), risks[0], columns.risks)
    writer.put(f"{group}/risk", ("loss", "split", columns.dim), risks)
    if has_targets:
        writer.put(f"{group}/target_risk", ("loss", "split", columns.dim, "target"), target_risks)
    if is_clipped.any():
        writer.put(f"{group}/is_clipped", (columns.dim,), is_clipped)
    if drawn:
        writer.put(f"{group}/drawn_risk", ("drawn_risk_name", dims[0], "draw"), drawn_risks)
    if effects.size:
        writer.put(f"{group}/class_effect", ("loss", columns.dim, "class"), effects)
    if group == "apparent":
        writer.put(f"{group}/no_information", ("loss", columns.dim), chance)


def variation_of(study: Study, splits: Sequence[Split], kind: str, tested: Tested) -> ScoreVariation:
    """The same as that of the stored results."""
    table = study.table
    places = np.concatenate([split.scored_rows.positions() for split in splits if not split.auxiliary])
    units, times = (None if each is None else each[places] for each in (table.units, table.time))
    return ScoreVariation.of(tested, kind, table.order[places], units, times, study.seed)


def _keeps_rows(loss: Loss, group: str, series: KeptSplits, keep: str, size: int) -> bool:
    """Losses by row are kept where an interval needs them, or where they could not be worked out again."""
    if keep == "predictions":
        return group == "estimate" or not is_built_in(loss.facts)
    is_needed = loss.name in series.pooled or series.kind in ("holdout", "sequential", "out_of_bag", "bates")
    return group == "estimate" and (is_needed or (keep == "risks" and size <= _MOST_ROW_LOSSES))


def _coordinates(plan: Plan, series: KeptSplits, columns: Columns, has_samples: bool) -> dict[str, Any]:
    table, splits = plan.study.table, series.splits
    by_split: dict[str, Any] = {
        "split": np.arange(len(splits)),
        **{name: [getattr(split, name) for split in splits] for name in ("repeat", "fold", "replicate")},
        "n_train": [len(split.train) for split in splits],
        "n_test": [len(split.test) for split in splits],
    }
    if splits[-1].auxiliary:
        by_split["auxiliary"] = [split.auxiliary for split in splits]
    found: dict[str, Any] = {name: ("split", values) for name, values in by_split.items()}
    found["loss"] = ("loss", [loss.name for loss in plan.study.losses])
    found[columns.dim] = (columns.dim, columns.names)
    if has_samples:
        shape, sizes = (sum(by_split["n_test"]),), enumerate(by_split["n_test"])
        rows = (table.order[split.test.positions()] for split in splits)
        found["sample_row"] = ("sample", Pieces(shape, table.order.dtype, rows))
        found["sample_split"] = ("sample", Pieces(shape, int, (np.full(size, n) for n, size in sizes)))
    return found | axis_coordinates(table.truth) if has_samples else found


def _splits(series: KeptSplits) -> dict[str, Any]:
    counts = [split.train.range_count for split in series.splits]
    ranges = Pieces((sum(counts), 2), np.int64, (split.train.ranges for split in series.splits))
    return {"train_ranges": (("range", "bound"), ranges), "n_ranges": ("split", counts)}
