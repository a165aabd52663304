"""What every scheme has in common."""

import dataclasses
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date
from typing import ClassVar, Literal

from riskgraph.describe.data.rows import Rows
from riskgraph.describe.data.table import Table
from riskgraph.errors import refuse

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
