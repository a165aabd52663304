"""Schemes that spend further fits on a more trustworthy interval."""

import math
from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass, replace

from riskgraph.describe.data.rows import Rows
from riskgraph.describe.data.table import Table
from riskgraph.describe.schemes.base import Kind, Scheme, Split, check_test_size, count_test_rows, count_units
from riskgraph.describe.schemes.folds import KFold, other_folds
from riskgraph.describe.schemes.holdout import Subsample
from riskgraph.errors import check_count, refuse


@dataclass(frozen=True, repr=False)
class ConservativeZ(Scheme):
    """For `estimate`: repeated hold-outs, with the cautious interval of Nadeau and Bengio.

    The hold-outs are repeated within halves of the data, and the halves' disagreement gives the variance.
    That costs (2 × halvings + 1) × n fits for each candidate. The fits on halves serve only the interval.

    Parameters
    ----------
    n : int, default 10
        The number of hold-outs.
    halvings : int, default 10
        How many times to cut the data into two halves.
    test : float or int, default 0.1
        The share of the rows that each hold-out tests, or their number: at most a third.

    Examples
    --------
    >>> data = rg.problems.GaussianClasses().sample(60)
    >>> run = rg.evaluate(data, "baseline", estimate=rg.ConservativeZ(3, halvings=2))
    >>> run.estimate()["method"].item()
    'conservative_z+'
    """

    n: int = 10
    _: KW_ONLY
    halvings: int = 10
    test: float = 0.1

    def __post_init__(self) -> None:
        check_count("ConservativeZ's n", self.n, 2, "ConservativeZ(10)")
        check_count("ConservativeZ's halvings", self.halvings, 2, "halvings=10")
        check_test_size("ConservativeZ's test", self.test)

    def kind_of(self, splits: Sequence[Split]) -> Kind:
        return "conservative_z"

    def count_splits(self, table: Table) -> int:
        return self.n * (2 * self.halvings + 1)

    def split(self, table: Table, rows: Rows, seed: int) -> list[Split]:
        self.refuse_time(table)
        tested = count_test_rows(self.test, len(rows))
        if tested > len(rows) // 3:
            raise refuse("ConservativeZ's test", "at most a third of the rows", self.test, "Try test=0.1.")
        subsample = Subsample(self.n, test=tested)
        splits = subsample.split(table, rows, seed)
        for number, halving in enumerate(KFold(2, repeats=self.halvings).split(table, rows, seed + 1), 1):
            in_half = subsample.split(table, halving.test, seed + 1 + number)
            splits += [replace(split, replicate=number, auxiliary=True) for split in in_half]
        return splits


@dataclass(frozen=True, repr=False)
class Bates(Scheme):
    """For `estimate`: repeated k-fold, with the nested interval of Bates, Hastie and Tibshirani.

    Each repeat costs k(k + 1)/2 fits for each candidate. The fits that leave out two folds serve only the
    interval and its centre.

    Parameters
    ----------
    k : int, default 5
        The number of folds, at least 3.
    repeats : int, default 10
        How many times to draw the folds.

    Examples
    --------
    >>> data = rg.problems.GaussianClasses().sample(60)
    >>> run = rg.evaluate(data, "baseline", estimate=rg.Bates(3, repeats=2))
    >>> run.estimate()["method"].item()
    'bates+'
    """

    k: int = 5
    _: KW_ONLY
    repeats: int = 10

    def __post_init__(self) -> None:
        check_count("Bates's k", self.k, 3, "Bates(5)")
        check_count("Bates's repeats", self.repeats, 1, "repeats=10")

    def kind_of(self, splits: Sequence[Split]) -> Kind:
        return "bates"

    def count_splits(self, table: Table) -> int:
        return self.repeats * math.comb(min(self.k, count_units(table)) + 1, 2)

    def split(self, table: Table, rows: Rows, seed: int) -> list[Split]:
        self.refuse_time(table)
        outer = KFold(self.k, repeats=self.repeats).split(table, rows, seed)
        # An inner split's `replicate` is the number of its outer split, from 1.
        return outer + [
            replace(split, replicate=number, auxiliary=True)
            for number, inner in enumerate(other_folds(outer), 1)
            for split in inner
        ]
