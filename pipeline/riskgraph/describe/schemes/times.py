"""Reads the moments and durations that schemes are given, in the units of the data's time."""

import datetime
from typing import Any

import numpy as np
import pandas as pd

from riskgraph.describe.data.data import as_times
from riskgraph.describe.data.table import Table
from riskgraph.describe.schemes.base import Scheme
from riskgraph.errors import InputError, is_number, refuse
from riskgraph.estimators.inputs.zones import Zone, from_clock, to_clock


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
