"""What halving needs of a plan: an order of each selection's splits, or smaller versions of its only one."""

from dataclasses import replace

import numpy as np

from riskgraph.compute.planning.policies import field_sizes
from riskgraph.compute.planning.selections import Selection, SelectionSplits, tested_by
from riskgraph.compute.planning.split_index import SplitIndex
from riskgraph.compute.planning.study import Study
from riskgraph.describe.schemes.halving import Halving
from riskgraph.describe.schemes.units import part_of_rows

# Fewer training rows than this, or than so many for each class, say too little about a setting.
_FEWEST_ROWS, _FEWEST_OF_A_CLASS = 50, 10


def for_halving(
    halving: Halving,
    study: Study,
    index: SplitIndex,
    selections: list[Selection],
    wanted: list[SelectionSplits],
) -> list[Selection]:
    """`wanted` gives each selection's splits. Smaller splits are added to the index."""
    most = max(maker.count for maker in study.candidates.makers.values())
    steps = len(field_sizes(most, halving.factor))
    train_of = np.array([split.train for split in index.splits])
    orders = sharing_orders([train_of[each.split_numbers] for each in selections], steps)
    return [
        replace(selection, order=order, fewest_splits=_fewest_splits(study, selection, splits, order))
        if len(order) > 1
        else replace(selection, smaller=_smaller_splits(halving, study, index, splits, steps))
        for selection, splits, order in zip(selections, wanted, orders, strict=True)
    ]


def sharing_orders(trains: list[np.ndarray], steps: int) -> list[np.ndarray]:
    """For each selection's training sets, an order whose first `steps` are shared as widely as may be.

    A selection prefers the set that came earliest in another's order, since most settings are fitted on it,
    and then the one that most of the others could take next.
    """
    count = 1 + max(each.max() for each in trains)
    first_step = np.full(count, steps)
    ranks = [np.full(len(each), steps) for each in trains]
    for step in range(min(steps, max(map(len, trains)))):
        unused = [np.flatnonzero(rank == steps) for rank in ranks]
        takers = np.bincount(
            np.concatenate([t[u] for t, u in zip(trains, unused, strict=True)]), minlength=count
        )
        for own, places, rank in zip(trains, unused, ranks, strict=True):
            if len(places):
                place = places[np.lexsort((-takers[own[places]], first_step[own[places]]))[0]]
                rank[place], first_step[own[place]] = step, min(step, first_step[own[place]])
                takers[own[places]] -= 1
    return [np.argsort(rank, kind="stable") for rank in ranks]


def _fewest_splits(study: Study, selection: Selection, splits: SelectionSplits, order: np.ndarray) -> int:
    """Where splits are pooled, the first step takes as many as the loss needs."""
    chosen = splits.chosen() if selection.pooled else []
    for count in range(1, len(chosen)):
        tested = tested_by(study, [chosen[place] for place in order[:count]], None)
        if study.losses[0].defined_on(tested.truth):
            return count
    return len(chosen) or 1


def _smaller_splits(
    halving: Halving, study: Study, index: SplitIndex, splits: SelectionSplits, steps: int
) -> tuple[int, ...]:
    (split,), table = splits.chosen(), study.table
    least = max(_FEWEST_ROWS, _FEWEST_OF_A_CLASS * table.truth.class_count)
    sizes = (round(len(split.train) / halving.factor**step) for step in range(1, steps))
    parts = (part_of_rows(table, split.train, size, [study.seed, 4]) for size in sizes if size >= least)
    return tuple(index.add(replace(split, train=part), scored=True) for part in parts if part != split.train)
