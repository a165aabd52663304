"""Schemes that spend further fits on a more trustworthy interval."""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass, replace

from riskgraph.data.rows import Rows
from riskgraph.data.table import Table
from riskgraph.errors import check_count, refuse
from riskgraph.schemes.base import Kind, Scheme, Split
from riskgraph.schemes.folds import KFold
from riskgraph.schemes.holdout import Subsample
from riskgraph.schemes.same_folds import other_folds
from riskgraph.schemes.units import check_test_size, count_test_rows


@dataclass(frozen=True, repr=False)
class ConservativeZ(Scheme):
    """For `estimate`: `Subsample(n, test=test)`, with its variance measured on disjoint halves of the rows.

    It costs (2 × halvings + 1) × n fits. Those on halves give only the interval.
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
    """For `estimate`: repeated k-fold, with the interval of Bates, Hastie and Tibshirani.

    It costs k(k + 1)/2 fits a repeat. Those that leave out two folds give only the interval and its centre.
    """

    k: int = 5
    _: KW_ONLY
    repeats: int = 10

    def __post_init__(self) -> None:
        check_count("Bates's k", self.k, 3, "Bates(5)")
        check_count("Bates's repeats", self.repeats, 1, "repeats=10")

    def kind_of(self, splits: Sequence[Split]) -> Kind:
        return "bates"

    def split(self, table: Table, rows: Rows, seed: int) -> list[Split]:
        self.refuse_time(table)
        outer = KFold(self.k, repeats=self.repeats).split(table, rows, seed)
        # An inner split's `replicate` is the number of its outer split, from 1.
        return outer + [
            replace(split, replicate=number, auxiliary=True)
            for number, inner in enumerate(other_folds(outer), 1)
            for split in inner
        ]
