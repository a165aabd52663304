"""Schemes that test every row once a repeat."""

from dataclasses import KW_ONLY, dataclass

import numpy as np

from riskgraph.describe.data.rows import Rows
from riskgraph.describe.data.table import Table
from riskgraph.describe.schemes.base import Scheme, Split
from riskgraph.describe.schemes.units import Units, count_units, purged
from riskgraph.errors import check_count


@dataclass(frozen=True, repr=False)
class KFold(Scheme):
    """k-fold cross-validation: each row is tested once, by a fit to the other folds.

    The folds are shuffled, and keep the classes' shares. A group stays in one fold, as do copies of a row.

    Parameters
    ----------
    k : int
        The number of folds, at least 2.
    repeats : int, default 1
        How many times to draw the folds. Raising it keeps the earlier draws, so their fits are reused.

    Examples
    --------
    >>> data = rg.problems.GaussianClasses().sample(60)
    >>> run = rg.evaluate(data, "baseline", estimate=rg.KFold(3, repeats=2))
    >>> [len(test) for train, test in run.splits()]
    [20, 20, 20, 20, 20, 20]
    """

    k: int
    _: KW_ONLY
    repeats: int = 1
    kind = "folds"

    def __post_init__(self) -> None:
        check_count("KFold's k", self.k, 2, "KFold(5)")
        check_count("KFold's repeats", self.repeats, 1, "repeats=2")

    def count_splits(self, table: Table) -> int:
        return self.count_folds(table) * self.repeats

    def count_folds(self, table: Table) -> int:
        return min(self.k, count_units(table))

    def split(self, table: Table, rows: Rows, seed: int) -> list[Split]:
        self.refuse_time(table)
        units = Units(table, rows)
        units.require(self.k, self)
        splits = []
        for repeat in range(self.repeats):
            fold_of_unit = units.deal(self.k, np.random.default_rng([seed, repeat]))
            splits += [units.split(fold_of_unit == fold, repeat=repeat, fold=fold) for fold in range(self.k)]
        return splits


@dataclass(frozen=True, repr=False)
class LeaveOneOut(Scheme):
    """Tests each row by itself, with any copies of it, or each group if the data has groups.

    Examples
    --------
    >>> data = rg.problems.GaussianClasses().sample(20)
    >>> len(rg.evaluate(data, "baseline", estimate=rg.LeaveOneOut()).splits())
    20
    """

    kind = "folds"
    is_compact = True

    def count_splits(self, table: Table) -> int:
        return count_units(table)

    def count_folds(self, table: Table) -> int:
        return count_units(table)

    def split(self, table: Table, rows: Rows, seed: int) -> list[Split]:
        self.refuse_time(table)
        units = Units(table, rows)
        units.require(2, self)
        by_unit = units.positions[np.argsort(units.unit_of_row, kind="stable")]
        tests = map(Rows.of, np.split(by_unit, np.cumsum(units.sizes)[:-1]))
        return [purged(table, Split(rows.without(test), test, fold=fold)) for fold, test in enumerate(tests)]
