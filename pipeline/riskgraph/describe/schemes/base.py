"""What every scheme has in common: a split, and the check that it does not leak."""

import dataclasses
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date
from typing import ClassVar, Literal

import numpy as np

from riskgraph.describe.data.rows import Rows
from riskgraph.describe.data.table import Table
from riskgraph.errors import InputError, refuse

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
