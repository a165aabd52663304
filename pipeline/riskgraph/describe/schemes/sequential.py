"""Validation that moves forward in time."""

from dataclasses import KW_ONLY, dataclass
from itertools import pairwise
from typing import Any

import numpy as np

from riskgraph.describe.data.rows import Rows
from riskgraph.describe.data.table import Table
from riskgraph.describe.schemes.base import Scheme, Split
from riskgraph.describe.schemes.times import (
    as_duration,
    as_moment,
    has_dates,
    next_time,
    require_time,
    shifted,
    start_of_day,
)
from riskgraph.errors import InputError, check_count, is_whole, refuse
from riskgraph.estimators.inputs.zones import Zone, to_clock

_MOST_BLOCKS = 1_000_000


@dataclass(frozen=True, repr=False)
class Sequential(Scheme):
    """Cuts time into blocks, and tests each block on a fit to what came before it.

    Give either `k` or `every`. Days, weeks and months are those of the data's own time zone. If the data
    has no time, the rows are taken to be in time order, or in that of a frame's index of dates.

    Parameters
    ----------
    k : int, optional
        The number of blocks, with about as many rows each. The first is only trained on, so there are
        k − 1 splits.
    every : str, timedelta or number, optional
        The length of a block, such as "7D" or "1MS" (calendar months). These blocks stay where they are as
        new rows arrive, and the last is not tested until it is finished.
    start : date, str or number, optional
        With `every`, when the first tested block begins.
    gap : str, timedelta or int, default 0
        How much to leave out of training just before each block: a duration, or a number of distinct times.
    window : str, timedelta or int, optional
        How far back training reaches, in the same units. By default it reaches the first row.

    Examples
    --------
    >>> days = pd.date_range("2024-01-01", "2024-04-15")
    >>> data = rg.Data(np.ones((len(days), 1)), np.sqrt(days.day), time=days)
    >>> run = rg.evaluate(data, "baseline", estimate=rg.Sequential(every="1MS"))
    >>> [(len(train), len(test)) for train, test in run.splits()]  # February and March
    [(31, 29), (60, 31)]
    """

    k: int | None = None
    _: KW_ONLY
    every: Any = None
    start: Any = None
    gap: Any = 0
    window: Any = None
    kind = "sequential"
    is_compact = True

    def __post_init__(self) -> None:
        if (self.k is None) == (self.every is None) or (self.k is not None and self.start is not None):
            raise InputError(
                f"Sequential takes either k, or every with an optional start; got {self}. "
                "Try Sequential(10) or Sequential(every='7D')."
            )
        if self.k is not None:
            check_count("Sequential's k", self.k, 2, "Sequential(10)")
        for name, value, least in (("gap", self.gap, 0), ("window", self.window, 1)):
            if is_whole(value):
                check_count(f"Sequential's {name}", value, least, f"{name}=7")

    def split(self, table: Table, rows: Rows, seed: int) -> list[Split]:
        positions = rows.positions()
        times = require_time(table, self)[positions]
        distinct, zone = np.unique(times), table.zone
        blocks = (
            self._equal_blocks(times, distinct, self.k) if self.k else self._anchored_blocks(distinct, zone)
        )
        splits: list[Split] = []
        for opening, closing in blocks:
            test_start = np.searchsorted(times, opening)
            test_stop = len(times) if closing is None else np.searchsorted(times, closing)
            train_end = _back("gap", self.gap, opening, distinct, zone)
            train_from = (
                distinct[0]
                if self.window is None
                else _back("window", self.window, train_end, distinct, zone)
            )
            train = rows.part(int(np.searchsorted(times, train_from)), int(np.searchsorted(times, train_end)))
            if len(train) and test_stop > test_start:
                splits.append(Split(train, Rows.of(positions[test_start:test_stop]), fold=len(splits)))
        if not splits or (self.k and len(splits) < self.k - 1):
            first, last = to_clock(times[[0, -1]], zone)
            raise InputError(
                f"{self} must have rows to train on before each block that it tests, and a finished block; "
                f"the {len(times)} rows from {first} to {last} give {len(splits)} such splits. "
                "Shorten the gap, or change the blocks or the start."
            )
        return splits

    def count_splits(self, table: Table) -> int:
        if self.k:
            return min(self.k, len(table))
        distinct = np.unique(require_time(table, self))
        edges = np.searchsorted(distinct, self._anchored_blocks(distinct, table.zone) or distinct[:0])
        return sum(0 < first < stop for first, stop in edges.tolist())

    def _equal_blocks(self, times: np.ndarray, distinct: np.ndarray, k: int) -> list[tuple[Any, Any]]:
        if len(distinct) < k:
            raise refuse("Sequential's k", f"at most the {len(distinct)} distinct times", k, "Lower it.")
        # As in scikit-learn, the rows left over go to the first block.
        cuts = np.searchsorted(distinct, times[len(times) - len(times) // k * np.arange(k - 1, 0, -1)])
        # Equal times can put two cuts in one place; each block must still get a time of its own.
        steps = np.arange(1, k)
        cuts = np.clip(np.maximum.accumulate(cuts - steps), 0, len(distinct) - k) + steps
        return list(zip(distinct[cuts], [*distinct[cuts[1:]], None], strict=True))

    def _anchored_blocks(self, distinct: np.ndarray, zone: Zone) -> list[tuple[Any, Any]]:
        every = as_duration("Sequential's every", self.every, distinct)
        if self.start is not None:
            anchor = as_moment("Sequential's start", self.start, distinct, zone)
        else:
            anchor = start_of_day(distinct[0], zone) if has_dates(distinct) else distinct[0]
        # Daily rows finish a week on its last day, without waiting for the next week's first.
        reach = next_time(distinct, zone)
        if shifted(anchor, every, 1, zone) - anchor < (reach - anchor) / _MOST_BLOCKS:
            rule = f"long enough to give at most {_MOST_BLOCKS:,} blocks"
            raise refuse("Sequential's every", rule, self.every, "Lengthen it.")
        edges = [anchor]
        while (edge := shifted(anchor, every, len(edges), zone)) <= reach:
            edges.append(edge)
        return list(pairwise(edges))


def _back(name: str, amount: Any, moment: Any, distinct: np.ndarray, zone: Zone) -> Any:
    if not is_whole(amount):
        return shifted(moment, as_duration(f"Sequential's {name}", amount, distinct), -1, zone)
    return distinct[max(np.searchsorted(distinct, moment) - amount, 0)] if amount else moment
