"""Schemes that test every row once a repeat, and selection on the folds of another scheme."""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass, replace
from itertools import groupby

import numpy as np

from riskgraph.describe.data.rows import Rows
from riskgraph.describe.data.table import Table
from riskgraph.describe.schemes.base import Scheme, Split, Units, count_units, purged
from riskgraph.errors import InputError, check_count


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
        by_unit = rows.positions()[np.argsort(units.by_row(np.arange(len(units))), kind="stable")]
        tests = map(Rows.of, np.split(by_unit, np.cumsum(units.sizes)[:-1]))
        return [purged(table, Split(rows.without(test), test, fold=fold)) for fold, test in enumerate(tests)]


@dataclass(frozen=True, repr=False)
class SameFolds(Scheme):
    """For `select`: choose on the other folds of `estimate`, or under `Sequential` on its earlier splits.

    Leaving out folds i and j is one fit that serves both, so k folds cost k(k+1)/2 fits a candidate, where
    a separate inner cross-validation would cost k².

    Examples
    --------
    >>> from sklearn.linear_model import Ridge
    >>> X = np.random.default_rng(0).normal(size=(100, 2))
    >>> ridge = rg.Grid(Ridge(), {"alpha": [0.1, 1000]})
    >>> run = rg.evaluate(rg.Data(X, X.sum(axis=1)), ridge, select=rg.SameFolds(), estimate=rg.KFold(5))
    >>> run.counts.fits  # 15 for each candidate, and the final model
    31
    """

    is_compact = True

    def count_as_select(self, table: Table, outer: Scheme | None) -> int:
        return 0 if outer is None else outer.count_splits(table) * (outer.count_folds(table) + 1) // 2

    def split(self, table: Table, rows: Rows, seed: int) -> list[Split]:
        raise InputError(
            "SameFolds() must be `select`, beside an `estimate` whose folds it can use; it has none here. "
            "Try select=SameFolds(), estimate=KFold(5), or select=KFold(5) alone."
        )


def other_folds(outer: Sequence[Split]) -> list[list[Split]]:
    """For each outer split, the inner splits that the rest of its repeat gives."""
    inner: list[list[Split]] = []
    for _, members in groupby(outer, lambda split: (split.replicate, split.repeat)):
        folds = list(members)
        # A foreign splitter may leave rows out of both sides, and those stay out.
        everything = sum(len(fold.test) for fold in folds)
        purged = any(len(fold.train) + len(fold.test) != everything for fold in folds)
        trains: dict[tuple[int, int], Rows] = {}
        for i, fold in enumerate(folds):
            splits = []
            for j, other in enumerate(folds):
                if j > i:
                    trains[i, j] = (
                        _shared(fold.train, other.train) if purged else fold.train.without(other.test)
                    )
                if j != i:
                    test = _shared(other.test, fold.train) if purged else other.test
                    splits.append(replace(other, train=trains[min(i, j), max(i, j)], test=test))
            inner.append([split for split in splits if split.train and split.test])
    return inner


def earlier_splits(outer: Sequence[Split]) -> tuple[list[Split], list[np.ndarray]]:
    """For each split, those before it, scored only on rows whose labels it could know: none in its gap.

    Thousands of selections share most of their splits, so each is given as places in one list of splits.
    """
    splits, inner = list(outer), []
    firsts, ends = np.array([(split.test.ranges[0, 0], split.test.ranges.max()) for split in outer]).T
    for number, split in enumerate(outer):
        known_before = split.train.ranges.max()
        places = np.flatnonzero(firsts[:number] < known_before)
        for at in np.flatnonzero(ends[places] > known_before).tolist():
            earlier = outer[places[at]]
            splits.append(replace(earlier, scored=int(np.argmin(earlier.test.positions() < known_before))))
            places[at] = len(splits) - 1
        inner.append(places)
    return splits, inner


def _shared(rows: Rows, other: Rows) -> Rows:
    return rows.without(rows.without(other))
