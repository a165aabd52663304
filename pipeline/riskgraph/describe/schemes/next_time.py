"""When the next row is due, which tells whether the last block of time is finished."""

from typing import Any

import numpy as np
import pandas as pd

from riskgraph.estimators.inputs.zones import Zone, from_clock, to_clock

_DAY = np.timedelta64(1, "D")
_SHORTEST_DAY = np.timedelta64(23, "h")
# February, less a weekend at either end.
_SHORTEST_MONTH = 25 * _DAY
# A weekday or an hour counts as closed once it has had no row for this long.
_LONG_ENOUGH = 10 * _DAY


def next_time(distinct: np.ndarray, zone: Zone) -> Any:
    """The earliest time at which a further row can be expected, from the spacing of these, which ascend."""
    if len(distinct) < 2:
        return distinct[-1]
    step = np.diff(distinct).min()
    if distinct.dtype.kind != "M":
        return distinct[-1] + step
    clock = to_clock(distinct, zone)
    due = to_clock(distinct[-1] + step, zone) if step < _SHORTEST_DAY else clock[-1] + np.diff(clock).min()
    if step >= _SHORTEST_MONTH:
        due = max(due, _next_monthly(clock))
    elif clock[-1] - clock[0] >= _LONG_ENOUGH:
        due = _next_open(clock, due)
    # In the hour that clocks repeat, the time that they show does not say which of the two is meant.
    return max(from_clock(due, zone), distinct[-1] + min(step, np.timedelta64(1, "h")))


def _next_monthly(clock: np.ndarray) -> Any:
    """For rows a month, a quarter or a year apart, whose spacing in days varies; else the last time."""
    months = clock.astype("datetime64[M]")
    apart, dates = int(np.diff(months).min().astype(int)), pd.DatetimeIndex(clock)
    if not apart:
        return clock[-1]
    for offset in (pd.offsets.MonthEnd(), pd.offsets.BMonthEnd(), pd.offsets.BMonthBegin()):
        if all(map(offset.is_on_offset, dates)):
            return (dates[-1] + apart * offset).to_datetime64()
    if dates.day.nunique() == 1:
        return (dates[-1] + pd.DateOffset(months=apart)).to_datetime64()
    is_evenly_spaced = not np.ptp(np.diff(clock))  # such as every 30 days, which may fall twice in a month
    return clock[-1] if is_evenly_spaced else (months[-1] + apart).astype(clock.dtype)


def _next_open(clock: np.ndarray, due: Any) -> Any:
    """`due`, moved past the evening and past weekdays on which there have never been rows."""
    days = clock.astype("datetime64[D]")
    closings = (clock - days)[np.append(days[1:] != days[:-1], True)]
    if closings[-1] == closings.max() and np.mean(closings == closings[-1]) > 0.5:
        due = max(due, days[-1] + _DAY)
    is_open = np.bincount(pd.DatetimeIndex(days).day_of_week, minlength=7) > 0
    return max(due, np.busday_offset(due.astype("datetime64[D]"), 0, "forward", is_open.tolist()))
