"""A limit on a study's time, and whether some fits can be made within it."""

import contextlib
import datetime
import heapq
import math
import time
from collections.abc import Iterable, Sequence
from contextvars import ContextVar
from itertools import chain, islice
from typing import Any, NamedTuple

import pandas as pd

from riskgraph.errors import is_number, refuse

# Up to so many fits, the time that they take together depends on their order.
_FEW_FITS = 32
# When the command began, by `time.monotonic`, since its budget includes starting and reading the table.
command_began: ContextVar[float | None] = ContextVar("command_began", default=None)


class Budget(NamedTuple):
    """The time that a study may take. `began` is by `time.monotonic`."""

    seconds: float
    began: float

    @property
    def deadline(self) -> float:
        return self.began + self.seconds


def start_budget(given: Any) -> Budget:
    seconds = given if is_number(given) else math.nan
    if isinstance(given, str | datetime.timedelta):
        with contextlib.suppress(ValueError, OverflowError):
            is_bare = isinstance(given, str) and not given.strip(" 0123456789.")
            seconds = float(str(given)) if is_bare else pd.Timedelta(given).total_seconds()
    if not 0 < seconds < math.inf:
        raise refuse(
            "budget", "a positive number of seconds, or a length of time", given, "Try 600 or '10min'."
        )
    return Budget(float(seconds), command_began.get() or time.monotonic())


class Cost(NamedTuple):
    """A fit on so many `rows` takes so many `seconds`, and its time grows with this `power` of the rows."""

    seconds: float = 0.0
    rows: int = 1
    power: float = 1.0

    def on(self, rows: int) -> float:
        return self.seconds * (rows / self.rows) ** self.power

    def of(self, sizes: Sequence[int], factor: float = 1) -> "Work":
        """One fit on each of these numbers of rows, which takes `factor` times as long."""
        each = [factor * self.on(rows) for rows in sizes]
        return Work(sum(each), max(each, default=0.0), tuple(each[: _FEW_FITS + 1]))


class Work(NamedTuple):
    """Fits that can be made side by side: the `seconds` of all, of the `longest`, and of the `first` few."""

    seconds: float = 0.0
    longest: float = 0.0
    first: tuple[float, ...] = ()

    @classmethod
    def together(cls, parts: Iterable["Work"]) -> "Work":
        seconds, longest, first = zip(cls(), *parts, strict=True)
        return cls(sum(seconds), max(longest), tuple(islice(chain(*first), _FEW_FITS + 1)))

    def scaled(self, factor: float) -> "Work":
        return Work(factor * self.seconds, factor * self.longest, tuple(factor * each for each in self.first))

    def duration(self, cores: float) -> float:
        """Each fit goes to the core that is free first. Of many, half of the last is made alone."""
        if len(self.first) > _FEW_FITS or cores < 1:
            return max(self.longest, self.seconds / cores + self.longest / 2 * max(0, 1 - 1 / cores))
        ends = [0.0] * min(int(cores), _FEW_FITS)
        for seconds in self.first:
            heapq.heapreplace(ends, ends[0] + seconds)
        return max(ends)


class Limit(NamedTuple):
    """What bounds a fit's time. A curve stops once it has taken `seconds_a_row` for each training row.

    After `until`, which is by `time.time`, any fit is late: it is not begun, and a curve is given up.
    """

    seconds_a_row: float = math.inf
    until: float = math.inf
