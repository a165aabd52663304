"""Moments and durations in the units of the data's time, and when its next row is due."""

import datetime
from typing import Any

import numpy as np
import pandas as pd

from riskgraph.describe.data.data import as_times
from riskgraph.describe.data.table import Table
from riskgraph.describe.schemes.base import Scheme
from riskgraph.errors import InputError, is_number, refuse
from riskgraph.estimators.inputs.zones import Zone, from_clock, to_clock

_DAY = np.timedelta64(1, "D")
_SHORTEST_DAY = np.timedelta64(23, "h")
# February, less a weekend at either end.
_SHORTEST_MONTH = 25 * _DAY
# A weekday or an hour counts as closed once it has had no row for this long.
_LONG_ENOUGH = 10 * _DAY


def require_time(table: Table, scheme: Scheme) -> np.ndarray:
    if table.time is None:
        raise InputError(f"{scheme} needs data with a time, and this has none. Name its time column.")
    return table.time


def has_dates(times: np.ndarray) -> bool:
    return times.dtype.kind == "M"


def as_moment(argument: str, value: Any, times: np.ndarray, zone: Zone) -> Any:
    """A date that names no zone is in the data's."""
    moment, own_zone = as_times(argument, pd.Series([value]))
    if has_dates(moment) != has_dates(times):
        rule = "a date" if has_dates(times) else "a number"
        raise refuse(argument, f"{rule}, like the data's times", value, f"They start at {times[0]}.")
    return from_clock(moment[0], zone) if own_zone is None else moment[0]


def as_duration(argument: str, value: Any, times: np.ndarray) -> Any:
    """A positive step that can be added to a time: a number, or for dates a pandas offset."""
    if not has_dates(times):
        if is_number(value) and 0 < value < np.inf:
            return value
        raise refuse(argument, "a positive number, since the data's times are numbers", value, "Try 7.")
    error = refuse(argument, "a positive duration", value, "Try '12h', '7D' or, for calendar months, '1MS'.")
    if not isinstance(value, str | datetime.timedelta | np.timedelta64 | pd.offsets.BaseOffset):
        raise error
    try:
        offset = pd.tseries.frequencies.to_offset(
            pd.Timedelta(value) if isinstance(value, np.generic) else value
        )
    except ValueError:
        try:
            offset = pd.tseries.frequencies.to_offset(pd.Timedelta(value))
        except ValueError:
            raise error from None
    if offset is None or offset.n <= 0:
        raise error
    if isinstance(value, datetime.timedelta | np.timedelta64):
        days, rest = divmod(pd.Timedelta(value), pd.Timedelta(days=1))
        return offset if rest else pd.offsets.Day(days)
    # pandas' weeks end on a Sunday, which would make the first one short.
    return pd.offsets.Day(7 * offset.n) if isinstance(offset, pd.offsets.Week) else offset


def shifted(moment: Any, duration: Any, steps: int, zone: Zone) -> Any:
    """Days and longer steps follow the zone's calendar; hours and shorter ones are time elapsed."""
    if is_number(duration) or steps == 0:
        return moment + steps * duration if steps else moment
    if isinstance(duration, pd.offsets.Tick) and not isinstance(duration, pd.offsets.Day):
        zone = None
    return from_clock((pd.Timestamp(to_clock(moment, zone)) + steps * duration).to_datetime64(), zone)


def start_of_day(moment: Any, zone: Zone) -> Any:
    return from_clock(to_clock(moment, zone).astype("datetime64[D]"), zone)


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
