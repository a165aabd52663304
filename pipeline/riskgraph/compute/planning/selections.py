"""The splits on which candidates compete, for each choice that a study makes."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import groupby
from typing import NamedTuple

import numpy as np

from riskgraph.compute.planning.split_index import SplitIndex
from riskgraph.compute.planning.study import Study
from riskgraph.describe.data.targets import Truth
from riskgraph.describe.losses.base import RowLoss
from riskgraph.describe.losses.splits import Tested
from riskgraph.describe.schemes.base import Kind, Split, part_of_rows
from riskgraph.describe.schemes.selection import Halving, count_folds

# Fewer training rows than this, or than so many for each class, say too little about a setting.
_FEWEST_ROWS, _FEWEST_OF_A_CLASS = 50, 10


@dataclass(frozen=True, eq=False)
class Selection:
    """The splits on which one choice is made, by their numbers in the index.

    `pooled` is set if their outputs are scored together. Halving takes the splits in `order`, and judges on
    no fewer than `fewest_splits`. If there is only one, it has `smaller` versions of it, from the largest.
    """

    split_numbers: np.ndarray
    shares: np.ndarray | None
    folds: float
    pooled: Tested | None
    order: np.ndarray | None = None
    fewest_splits: int = 1
    smaller: tuple[int, ...] = ()

    def mean(self, risks: np.ndarray, places: np.ndarray | slice = slice(None)) -> np.ndarray:
        """Over the first axis, which holds the splits at `places`."""
        weights = None if self.shares is None or len(risks) == 1 else self.shares[places]
        return np.average(risks, axis=0, weights=weights) if risks.size else np.empty(0)

    def pooled_truth(self, places: np.ndarray) -> Truth:
        """The test rows of the splits at `places`, which ascend."""
        assert self.pooled is not None
        is_wanted = np.isin(np.arange(len(self.pooled)), places)
        return self.pooled.truth.take(np.flatnonzero(np.repeat(is_wanted, np.diff(self.pooled.edges))))


class SelectionSplits(NamedTuple):
    """A selection's splits as `places` in a list, which other selections may share."""

    splits: list[Split]
    places: np.ndarray

    @classmethod
    def all_of(cls, splits: list[Split]) -> "SelectionSplits":
        return cls(splits, np.arange(len(splits)))

    def chosen(self) -> list[Split]:
        return [self.splits[place] for place in self.places.tolist()]


def tested_by(study: Study, splits: Sequence[Split], kind: Kind | None) -> Tested:
    rows = [split.scored_rows for split in splits]
    edges = np.cumulative_sum([len(each) for each in rows], include_initial=True)
    pools = np.array([split.replicate * (kind == "replicates") for split in splits])
    return Tested(
        study.table.truth.of_splits([split.train for split in splits], rows), edges, pools, study.average
    )


def make_selections(study: Study, index: SplitIndex, wanted: list[SelectionSplits]) -> list[Selection]:
    """Adds their splits to the index."""
    sharing_a_list = groupby(wanted, lambda each: id(each.splits))
    return [
        selection for _, group in sharing_a_list for selection in _from_one_list(study, index, list(group))
    ]


def _from_one_list(study: Study, index: SplitIndex, wanted: list[SelectionSplits]) -> list[Selection]:
    """Each split is looked at once, however many selections have it."""
    splits, loss = wanted[0].splits, study.losses[0]
    is_mean_of_rows = isinstance(loss, RowLoss) and not loss.facts.rooted
    may_pool, shares = np.zeros(len(splits), dtype=bool), None
    if not (is_mean_of_rows and study.average == "splits"):
        everything = tested_by(study, splits, None)
        shares = everything.shares
        if not is_mean_of_rows:
            is_defined = [loss.defined_on(everything.truth.take(span)) for span in everything.spans()]
            may_pool = ~np.array(is_defined) | (study.average == "rows")
    train_sizes, test_sizes = np.array([(len(split.train), len(split.test)) for split in splits]).T
    # Each split's number in the index, once it has been added to be scored (first row) or pooled (second).
    numbers = np.full((2, len(splits)), -1)
    selections = []
    for each in wanted:
        places = each.places
        tested = tested_by(study, each.chosen(), None) if may_pool[places].any() else None
        pooled = tested is not None and tested.needs_pooling(loss)
        # Unless pooled, an inner split's outputs go only to the cache. A run keeps each selection's mean.
        known = numbers[int(pooled)]
        for place in places[known[places] < 0].tolist():
            known[place] = index.add(splits[place], scored=not pooled, kept=pooled)
        folds = count_folds(train_sizes[places], test_sizes[places])
        own_shares = None if shares is None else shares[places]
        selections.append(Selection(known[places], own_shares, folds, tested if pooled else None))
    return selections


def field_sizes(settings: int, factor: float) -> list[int]:
    """How many settings each step of a halving has, while there are several."""
    sizes = []
    while settings > 1:
        sizes.append(settings)
        settings = min(settings - 1, math.ceil(settings / factor))
    return sizes


def for_halving(
    halving: Halving,
    study: Study,
    index: SplitIndex,
    selections: list[Selection],
    wanted: list[SelectionSplits],
) -> list[Selection]:
    """The selections with an order of their splits, or with smaller versions of their only one.

    `wanted` gives each selection's splits. Smaller splits are added to the index.
    """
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
