"""Schemes that test every row once a repeat."""

from dataclasses import KW_ONLY, dataclass

import numpy as np

from riskgraph.data.rows import Rows
from riskgraph.data.table import Table
from riskgraph.errors import check_count
from riskgraph.schemes.base import Scheme, Split
from riskgraph.schemes.units import Units


@dataclass(frozen=True, repr=False)
class KFold(Scheme):
    """`k` shuffled, stratified folds, drawn `repeats` times. A further repeat keeps the earlier ones."""

    k: int
    _: KW_ONLY
    repeats: int = 1
    kind = "folds"

    def __post_init__(self) -> None:
        check_count("KFold's k", self.k, 2, "KFold(5)")
        check_count("KFold's repeats", self.repeats, 1, "repeats=2")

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
    """Tests each row by itself, or each group if there are groups."""

    kind = "folds"

    def split(self, table: Table, rows: Rows, seed: int) -> list[Split]:
        self.refuse_time(table)
        units = Units(table, rows)
        units.require(2, self)
        by_unit = units.positions[np.argsort(units.unit_of_row, kind="stable")]
        tests = map(Rows.of, np.split(by_unit, np.cumsum(units.sizes)[:-1]))
        return [Split(rows.without(test), test, fold=fold) for fold, test in enumerate(tests)]
