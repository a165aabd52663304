"""Time zones. Times are held and compared in UTC; days, weeks and months are those of the data's zone."""

import datetime
import zoneinfo
from typing import Any

import numpy as np
import pandas as pd

Zone = datetime.tzinfo | None

_OFFSET = r"\d:\d\d[\d:.,]*(?: ?[AP]M)? ?(?P<sign>[+-])(?P<hours>\d\d):?(?P<minutes>\d\d)?$"
_UTC = r"\d:\d\d.*(?:Z|UTC|GMT)$"


def zone_of(column: pd.Series, instants: pd.Series) -> Zone:
    """The zone that `column` is written in, or None if it has none. `instants` holds its times in UTC."""
    if column.dtype.kind == "M":
        return getattr(column.dtype, "tz", None) or _arrow_zone(column)
    is_known = instants.notna().to_numpy()
    column, instants = column[is_known], instants[is_known]
    if pd.api.types.infer_dtype(column) == "datetime":
        zones = {cell.tzinfo for cell in column}
        if len(zones) == 1:
            return zones.pop()
    texts = column.astype(str)
    if not texts.str.contains(r":.*[-+ZCT]").any():
        return None
    parts = texts.str.extract(_OFFSET)
    if parts["sign"].isna().all():
        return datetime.UTC if texts.str.contains(_UTC).any() else None
    minutes = parts["hours"].astype(float).fillna(0) * 60 + parts["minutes"].astype(float).fillna(0)
    return _zone_with_offsets(pd.DatetimeIndex(instants), np.where(parts["sign"] == "-", -minutes, minutes))


def _arrow_zone(column: pd.Series) -> Zone:
    name = getattr(getattr(column.dtype, "pyarrow_dtype", None), "tz", None)
    return None if name is None else pd.Timestamp(0, tz=name).tzinfo


def _zone_with_offsets(instants: pd.DatetimeIndex, minutes: np.ndarray) -> datetime.tzinfo:
    """Text gives offsets, which change with summer time. Rows that no one zone explains are left in UTC."""
    if not np.ptp(minutes):
        return datetime.timezone(datetime.timedelta(minutes=minutes[0]))
    order = instants.argsort()
    instants, minutes = instants[order], minutes[order]
    change = np.flatnonzero(np.diff(minutes))[0]
    probes = [(instants[row].to_pydatetime(warn=False), minutes[row]) for row in (change, change + 1)]
    for name in sorted(zoneinfo.available_timezones()):
        zone = zoneinfo.ZoneInfo(name)
        if all(time.astimezone(zone).utcoffset() == datetime.timedelta(minutes=m) for time, m in probes):
            offsets = instants.tz_convert(zone).tz_localize(None) - instants.tz_localize(None)
            if (offsets.total_seconds() == 60 * minutes).all():
                return zone
    return datetime.UTC


def in_own_zone(column: pd.Series, instants: pd.Series) -> pd.Series:
    """`instants`, the times of `column` in UTC, in the zone that it is written in, or with none."""
    return instants.dt.tz_convert(zone_of(column, instants))


def to_clock(times: Any, zone: Zone) -> Any:
    """What the zone's clocks show at a time in UTC, or at each of an array of them."""
    if zone is None:
        return times
    return pd.to_datetime(times, utc=True).tz_convert(zone).tz_localize(None).to_numpy()


def from_clock(shown: Any, zone: Zone) -> Any:
    """The first time in UTC at which the zone's clocks show this or, if they skip it, have passed it."""
    if zone is None:
        return shown
    local = pd.Timestamp(shown).tz_localize(zone, ambiguous=True, nonexistent="shift_forward")
    return local.tz_convert(None).to_datetime64()


def without_zones(frame: pd.DataFrame) -> pd.DataFrame:
    """With zoned columns in UTC and without a zone."""
    zoned = [name for name, kind in frame.dtypes.items() if isinstance(kind, pd.DatetimeTZDtype)]
    return frame.assign(**{name: frame[name].dt.tz_convert(None) for name in zoned})
