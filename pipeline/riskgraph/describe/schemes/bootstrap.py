"""Resampling with replacement."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from riskgraph.describe.data.rows import Rows
from riskgraph.describe.data.table import Table
from riskgraph.describe.schemes.base import Kind, Scheme, Split, Units, purged
from riskgraph.describe.schemes.foreign import Listed, as_scheme
from riskgraph.errors import check_count, refuse


@dataclass(frozen=True, repr=False)
class Bootstrap(Scheme):
    """Replicates of the data, each drawn from its rows, or its whole groups, with replacement.

    Replicates do not keep the classes' shares, since those are part of what is uncertain.

    Parameters
    ----------
    n : int
        The number of replicates.
    scheme : scheme, optional
        Without one, a model is fitted to each replicate and tested on the rows that it left out. With one,
        that scheme splits each replicate, which shows how much its estimate varies; this form is for
        `estimate` only.

    Examples
    --------
    >>> data = rg.problems.GaussianClasses().sample(50)
    >>> run = rg.evaluate(data, "baseline", estimate=rg.Bootstrap(4))
    >>> [len(train) for train, test in run.splits()]
    [50, 50, 50, 50]
    """

    n: int
    scheme: Any = None

    def __post_init__(self) -> None:
        check_count("Bootstrap's n", self.n, 2, "Bootstrap(200)")
        if self.scheme is not None:
            inner = as_scheme("Bootstrap's scheme", self.scheme)
            if isinstance(inner, Bootstrap | Listed) or getattr(inner, "data", None) is not None:
                rule = "one that can split any replicate"
                raise refuse("Bootstrap's scheme", rule, inner, "Try Bootstrap(200, KFold(5)).")
            object.__setattr__(self, "scheme", inner)

    def kind_of(self, splits: Sequence[Split]) -> Kind:
        return "out_of_bag" if self.scheme is None else "replicates"

    def count_splits(self, table: Table) -> int:
        return self.n * (1 if self.scheme is None else max(1, self.scheme.count_splits(table)))

    def count_folds(self, table: Table) -> int:
        return 1 if self.scheme is None else self.scheme.count_folds(table)

    def split(self, table: Table, rows: Rows, seed: int) -> list[Split]:
        self.refuse_time(table)
        replicates = enumerate(self._replicates(table, rows, seed))
        if self.scheme is None:
            return [
                purged(table, Split(drawn, rows.without(drawn), replicate=number))
                for number, drawn in replicates
            ]
        return [
            replace(split, replicate=number)
            for number, drawn in replicates
            for split in self.scheme.split(table, drawn, seed + 1 + number)
        ]

    def _replicates(self, table: Table, rows: Rows, seed: int) -> Iterator[Rows]:
        units = Units(table, rows)
        units.require(2, self)
        for replicate in range(self.n):
            # The last word keeps these draws apart from the shuffles of other schemes.
            random = np.random.default_rng([seed, replicate, 1])
            copies = np.ones(len(units), dtype=np.int64)
            while copies.all():  # some unit must be left to test on
                copies = np.bincount(random.integers(len(units), size=len(units)), minlength=len(units))
            yield Rows.of(np.repeat(rows.positions(), units.by_row(copies)))
