"""What schemes share: a split, its check for leaks, and the units that it keeps whole.

A unit is a group, a row with all its copies, or both joined.
"""

import dataclasses
import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import date
from typing import ClassVar, Literal

import numpy as np

from riskgraph.describe.data.rows import Rows
from riskgraph.describe.data.table import Table
from riskgraph.describe.schemes.balancing import balanced_parts
from riskgraph.errors import InputError, is_number, is_whole, refuse

# How a scheme's splits relate to each other, which decides the intervals that are valid for it.
Kind = Literal[
    "holdout", "folds", "subsample", "sequential", "out_of_bag", "replicates", "conservative_z", "bates"
]


@dataclass(frozen=True, slots=True)
class Split:
    """Rows to train on and rows to test, with their place among a scheme's splits.

    `scored`, if set, counts only that many of the test rows, from the first.
    An `auxiliary` split serves an interval and is no part of the risk. Those come after all the others.
    """

    train: Rows
    test: Rows
    repeat: int = 0
    fold: int = 0
    replicate: int = 0
    scored: int | None = None
    auxiliary: bool = False

    @property
    def scored_rows(self) -> Rows:
        return self.test if self.scored is None else Rows.of(self.test.positions()[: self.scored])


class Scheme(ABC):
    """A way to split rows into training and test sets."""

    kind: ClassVar[Kind]
    # Whether each split is a few ranges of rows, so that its memory does not grow with the table.
    is_compact: ClassVar[bool] = False

    @abstractmethod
    def split(self, table: Table, rows: Rows, seed: int) -> list[Split]:
        """The splits of `rows`, which ascend and may repeat. The same arguments give the same splits."""

    def count_splits(self, table: Table) -> int:
        """About how many splits all the rows give. It makes none, since they may not fit in memory."""
        return 1

    def count_folds(self, table: Table) -> int:
        """How many of its splits together test every row once, or 1 if none do."""
        return 1

    def count_as_select(self, table: Table, outer: "Scheme | None") -> int:
        """About how many splits a study has that selects by this scheme, and estimates by `outer`."""
        outer_splits = 0 if outer is None else outer.count_splits(table)
        return outer_splits + (outer_splits + 1) * self.count_splits(table)

    def kind_of(self, splits: Sequence[Split]) -> Kind:
        return "holdout" if len(splits) == 1 and self.kind != "out_of_bag" else self.kind

    def refuse_time(self, table: Table) -> None:
        if table.time is not None:
            rule = "one that keeps the past before the future, since the rows are ordered in time"
            raise refuse("the scheme", rule, self, "Use Sequential(10) or Holdout(), or give no time.")

    def __repr__(self) -> str:
        assert dataclasses.is_dataclass(self)
        shown = [
            f"{field.name}={(str(value) if isinstance(value, date) else value)!r}"
            if field.kw_only or field.default is not dataclasses.MISSING
            else repr(value)
            for field in dataclasses.fields(self)
            if (value := getattr(self, field.name)) is not field.default and value != field.default
        ]
        return f"{type(self).__name__}({', '.join(shown)})"


def check_no_leak(table: Table, split: Split, name: str) -> None:
    """For a split that was not made by dealing out whole units."""
    train, test = split.train.positions(), split.test.positions()
    if not len(train) or not len(test):
        raise InputError(
            f"{name} must have training rows and test rows; got {len(train)} and {len(test)}. Leave it out."
        )
    if (row := _first_shared(test, test, train)) is not None:
        raise InputError(
            f"{name} must not test on rows that it trains on; row {table.order[row]} is on both sides. "
            "Mend the split, or pass train_risk=True for the training risk."
        )
    groups = table.split_groups
    if groups is not None and (row := _first_shared(test, groups[test], groups[train])) is not None:
        raise InputError(
            f"{name} must keep each group on one side; the group of row {table.order[row]} is on both. "
            "Use rg.KFold or another scheme that splits whole groups."
        )
    if table.time is not None and table.time[train].max() >= table.time[test].min():
        raise InputError(
            f"{name} must train only on times before those that it tests; it trains on "
            f"{table.time[train].max()} and tests {table.time[test].min()}. Use rg.Sequential or rg.Holdout."
        )


def _first_shared(rows: np.ndarray, tested: np.ndarray, trained: np.ndarray) -> int | None:
    shared = np.isin(tested, trained)
    return int(rows[shared.argmax()]) if shared.any() else None


def count_units(table: Table) -> int:
    return len(table) if table.split_units is None else int(table.split_units.max()) + 1


class Units:
    """The units among some rows, each with its size and stratum, to be dealt into folds or drawn."""

    def __init__(self, table: Table, rows: Rows) -> None:
        self.table, self.rows = table, rows
        groups, truth = table.split_units, table.truth.take(rows.positions())
        strata, self._labels = table.kind.strata(truth), table.kind.balanced_labels(truth)
        self.name = "rows" if table.split_groups is None else "groups"
        if strata is None:
            self.strata = np.zeros(len(rows), dtype=np.uint8)
        else:  # small integers are also sorted in linear time
            self.strata = strata.astype(np.min_scalar_type(strata.max(initial=0)))
        self._unit_of_row = None
        if groups is None and rows.is_ascending:  # each row is a unit
            self.sizes = np.broadcast_to(1, len(rows))
            return
        labels = rows.positions() if groups is None else groups[rows.positions()]
        _, self._unit_of_row, self.sizes = np.unique(labels, return_inverse=True, return_counts=True)
        # A unit's stratum is that of most of its rows.
        count = int(self.strata.max(initial=0)) + 1
        pairs, sizes = np.unique(self._unit_of_row * count + self.strata, return_counts=True)
        ranked = pairs[np.lexsort((-sizes, pairs // count))]
        of_units = ranked[np.searchsorted(ranked // count, np.arange(len(self)))] % count
        self.strata = of_units.astype(self.strata.dtype)

    def by_row(self, values: np.ndarray) -> np.ndarray:
        """From a value for each unit, that of each row."""
        return values if self._unit_of_row is None else values[self._unit_of_row]

    def __len__(self) -> int:
        return len(self.sizes)

    def require(self, least: int, scheme: Scheme) -> None:
        if len(self) < least:
            joined = "" if self.table.joined is None else ", once those with copies of a row are taken as one"
            raise InputError(
                f"{scheme} needs at least {least} distinct {self.name} to split; got {len(self)}{joined}. "
                f"Use fewer splits or more {self.name}."
            )

    def split(self, tested: np.ndarray, repeat: int, fold: int = 0) -> Split:
        """The split that tests the units marked in `tested`, and trains on the others."""
        in_test = self.by_row(tested)
        return purged(self.table, Split(self.rows.where(~in_test), self.rows.where(in_test), repeat, fold))

    def deal(self, folds: int, random: np.random.Generator) -> np.ndarray:
        """A fold for each unit, with every stratum spread as evenly as the units' sizes allow."""
        if (parts := self._balanced(np.full(folds, len(self.rows) / folds), random)) is not None:
            return parts
        order, fold_of_unit = self._shuffled(random), np.empty(len(self), dtype=np.min_scalar_type(folds))
        if (self.sizes == self.sizes[0]).all():
            in_turn = np.tile(np.arange(folds, dtype=fold_of_unit.dtype), len(self) // folds + 1)
            fold_of_unit[order[np.argsort(self.strata[order], kind="stable")]] = in_turn[: len(self)]
            return fold_of_unit
        # Much larger units go first, so that smaller ones can even the folds out.
        order = order[np.lexsort((-np.log2(self.sizes[order]).astype(int), self.strata[order]))]
        totals = [0] * folds
        for stratum in np.split(order, np.flatnonzero(np.diff(self.strata[order])) + 1):
            loads = [(0, total, fold) for fold, total in enumerate(totals)]
            for unit, size in zip(stratum.tolist(), self.sizes[stratum].tolist(), strict=True):
                load, _, fold = min(loads)
                totals[fold] += size
                loads[fold], fold_of_unit[unit] = (load + size, totals[fold], fold), fold
        return fold_of_unit

    def hold_out(self, test_rows: int, random: np.random.Generator) -> np.ndarray:
        """As `draw`, but labels are balanced too, so a smaller part need not lie within a larger one."""
        parts = self._balanced(np.array([len(self.rows) - test_rows, test_rows]), random)
        return self.draw(test_rows, random) if parts is None else parts == 1

    def _balanced(self, wanted: np.ndarray, random: np.random.Generator) -> np.ndarray | None:
        """None if there are no labels to balance, or if a few large groups would leave a part empty."""
        if (counts := self._labels) is None:
            return None
        if self._unit_of_row is not None:
            counts = np.column_stack([np.bincount(self._unit_of_row, each) for each in counts.T])
        parts = balanced_parts(counts, self.sizes, wanted, self._shuffled(random))
        return parts if np.bincount(parts, minlength=len(wanted)).all() else None

    def draw(self, test_rows: int, random: np.random.Generator) -> np.ndarray:
        """Marks units that hold about `test_rows` rows, in the strata's proportions."""
        order = self._shuffled(random)
        quantile, strata = np.empty(len(self)), self.strata[order]
        for stratum in np.unique(strata):
            size = np.count_nonzero(is_member := strata == stratum)
            quantile[is_member] = np.arange(0.5, size) / size
        order = order[np.argsort(quantile, kind="stable")]
        del quantile
        count = np.abs(np.cumsum(self.sizes[order])[:-1] - test_rows).argmin() + 1
        tested = np.zeros(len(self), dtype=bool)
        tested[order[:count]] = True
        return tested

    def _shuffled(self, random: np.random.Generator) -> np.ndarray:
        """The units in a random order, in the smallest type that holds their numbers."""
        return random.permutation(len(self)).astype(np.min_scalar_type(len(self)))


def purged(table: Table, split: Split) -> Split:
    """Where too many groups share rows to be joined, the tested rows' copies are left out of training."""
    if table.chained is None:
        return split
    train = split.train.positions()
    train = train[~np.isin(table.chained[train], table.chained[split.test.positions()])]
    if not len(train):
        raise InputError(
            "A split must have rows to train on, and every row of the other groups is a copy of a tested "
            "one. Check the groups, or set copies to 'independent'."
        )
    return replace(split, train=Rows.of(train))


def part_of_rows(table: Table, rows: Rows, count: int, seed: list[int]) -> Rows:
    """About `count` of the rows: the latest, or else whole units. A smaller part lies within a larger one."""
    if count >= len(rows):
        return rows
    if table.time is not None:
        times = table.time[rows.positions()]
        return rows.where(times >= np.sort(times)[-count])
    units = Units(table, rows)
    if len(units) == 1:
        return rows
    return rows.where(units.by_row(units.draw(count, np.random.default_rng(seed))))


def check_test_size(argument: str, test: float) -> None:
    if not (is_number(test) and (0 < test < 1 or (is_whole(test) and test >= 1))):
        raise refuse(argument, "a share between 0 and 1, or a number of rows", test, "Try test=0.2.")


def count_test_rows(test: float, rows: int) -> int:
    count = int(test) if is_whole(test) else math.ceil(round(test * rows, 9))
    if count >= rows:
        raise refuse("test", f"small enough to leave some of the {rows} rows to train on", test, "Lower it.")
    return count
