"""Schemes that set a part of the rows aside."""

from dataclasses import KW_ONLY, dataclass
from typing import Any

import numpy as np

from riskgraph.describe.data.data import Data
from riskgraph.describe.data.rows import Rows
from riskgraph.describe.data.table import Table
from riskgraph.describe.schemes.base import (
    Scheme,
    Split,
    Units,
    check_no_leak,
    check_test_size,
    count_test_rows,
)
from riskgraph.describe.schemes.times import as_moment, require_time
from riskgraph.errors import InputError, check_choice, check_count, refuse
from riskgraph.estimators.inputs.zones import to_clock

_DEFAULT_TEST = 0.2


@dataclass(frozen=True, repr=False)
class Holdout(Scheme):
    """One split into training rows and test rows.

    The test rows are drawn at random, keeping the classes' shares and whole groups. If the data has a
    time, they are the latest rows. Give at most one of `test`, `after` and `data`.

    Parameters
    ----------
    test : float or int, default 0.2
        The share of the rows to test, or their number.
    after : date, str or number, optional
        Test the rows whose time is later than this. A date with no zone is in the data's zone.
    data : Data, optional
        A separate test set. In the results, its rows are numbered after the training rows.
    refit : bool, optional
        Whether the winner is then fitted on the held-out rows too. As `estimate`, the default is False, so
        the model that is kept is the one that was tested; True keeps one that is fitted on all the rows. As
        `select`, the default is True; False tests the very fit that was validated, which saves a fit.

    Examples
    --------
    >>> data = rg.problems.GaussianClasses().sample(100)
    >>> ((train, test),) = rg.evaluate(data, "baseline", estimate=rg.Holdout(0.25)).splits()
    >>> len(train), len(test)
    (75, 25)
    """

    test: float = _DEFAULT_TEST
    _: KW_ONLY
    after: Any = None
    data: Data | None = None
    refit: bool | None = None
    kind = "holdout"

    def __post_init__(self) -> None:
        if self.refit is not None:
            check_choice("Holdout's refit", self.refit, (True, False), "True or False")
        check_test_size("Holdout's test", self.test)
        if self.data is not None and not isinstance(self.data, Data):
            raise refuse("Holdout's data", "an rg.Data", type(self.data).__name__, "Pass rg.Data(X, y).")
        if (self.test != _DEFAULT_TEST) + (self.after is not None) + (self.data is not None) > 1:
            raise InputError(f"Holdout takes only one of test, after and data; got {self}. Keep one.")

    def split(self, table: Table, rows: Rows, seed: int) -> list[Split]:
        positions = rows.positions()
        if self.data is not None:
            in_test = table.order[positions] >= len(table) - table.held_out
        elif self.after is not None:
            times = require_time(table, self)[positions]
            in_test = times > as_moment("Holdout's after", self.after, times, table.zone)
        elif table.time is not None:
            times = table.time[positions]
            in_test = times >= times[-count_test_rows(self.test, len(rows))]
        else:
            return _subsample(self, table, rows, seed, 1)
        if in_test.all() or not in_test.any():
            ends = None if table.time is None else to_clock(table.time[positions[[0, -1]]], table.zone)
            span = "" if ends is None else f" ({ends[0]} to {ends[1]})"
            raise InputError(
                f"{self} must leave rows on both sides; it tests {in_test.sum()} of {len(rows)}{span}. "
                "Move the cut inside those rows."
            )
        split = Split(Rows.of(positions[~in_test]), Rows.of(positions[in_test]))
        check_no_leak(table, split, repr(self))
        return [split]


@dataclass(frozen=True, repr=False)
class Subsample(Scheme):
    """Several hold-outs, each drawn afresh, so a row may be tested many times or never.

    Parameters
    ----------
    n : int
        The number of hold-outs.
    test : float or int, default 0.1
        The share of the rows that each tests, or their number.

    Examples
    --------
    >>> data = rg.problems.GaussianClasses().sample(100)
    >>> run = rg.evaluate(data, "baseline", estimate=rg.Subsample(3, test=0.2))
    >>> [len(test) for train, test in run.splits()]
    [20, 20, 20]
    """

    n: int
    _: KW_ONLY
    test: float = 0.1
    kind = "subsample"

    def __post_init__(self) -> None:
        check_count("Subsample's n", self.n, 1, "Subsample(25)")
        check_test_size("Subsample's test", self.test)

    def count_splits(self, table: Table) -> int:
        return self.n

    def split(self, table: Table, rows: Rows, seed: int) -> list[Split]:
        self.refuse_time(table)
        return _subsample(self, table, rows, seed, self.n)


def _subsample(scheme: Holdout | Subsample, table: Table, rows: Rows, seed: int, count: int) -> list[Split]:
    units = Units(table, rows)
    units.require(2, scheme)
    test_rows = count_test_rows(scheme.test, len(rows))
    return [
        units.split(units.hold_out(test_rows, np.random.default_rng([seed, repeat])), repeat=repeat)
        for repeat in range(count)
    ]
