"""Reads dates, and refuses those that have two meanings."""

import re
from collections.abc import Iterable, Sequence

import pandas as pd
import pyarrow as pa

from riskgraph.describe.reading.cells import first_of, to_arrow, without_markers
from riskgraph.errors import InputError
from riskgraph.estimators.inputs.spelling import as_text
from riskgraph.estimators.inputs.zones import Zone, in_own_zone

_MONTH = "(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\\.?"
_DAY = (
    r"\d{4}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/.]\d\d?[-/.](?:\d\d){1,2}"
    rf"|\d\d?[-/. ]*{_MONTH}[-/, ]*\d{{2,4}}|{_MONTH}[- ]\d\d?(?:st|nd|rd|th)?[-, ]+\d{{2,4}}"
)
DATE = re.compile(rf"(?:[a-z]{{3,9}},? )?(?:{_DAY})(?:[T ,:]+\d\d?:\d\d.*|Z)?", re.IGNORECASE)
_ZONE = r"\d:\d\d.*(?:Z|UTC|GMT|[+-]\d\d(?::?\d\d)?)$"
# Two-digit years are absent on purpose: 01/02/03 has three meanings.
_DAYS = (
    *(mark.join(order) for mark in "/.-" for order in (("%d", "%m", "%Y"), ("%m", "%d", "%Y"))),
    *(mark.join(("%Y", "%m", "%d")) for mark in "/.-"),
    *(form.replace("M", month) for month in ("%b", "%B") for form in ("%d M %Y", "%d-M-%Y", "M %d, %Y")),
)
_CLOCKS = (" %H:%M", " %H:%M:%S", " %H:%M:%S.%f", " %I:%M %p", " %I:%M:%S %p")
_ENDINGS = ("", *(clock + zone for clock in _CLOCKS for zone in ("", "%z", " %z", " %Z")))
_CLOCK = re.compile("[T ,:]*%[HI].*")


def follows_format(cells: pd.Series, date_format: str | None) -> pd.Series:
    return pd.Series(False, cells.index) if date_format is None else _parsed(cells, date_format).notna()


def as_dates(column: pd.Series, date_format: str | None) -> pd.Series:
    """A column as dates, in the zone that they are written in. Every cell must be a date or missing."""
    if pd.api.types.is_datetime64_any_dtype(column):
        cells, dates = column, pd.to_datetime(column, utc=True)
    else:
        cells = without_markers(as_text(column))
        if date_format is None and (plain := _plain_iso(cells)) is not None:
            return plain
        dates = _parsed(cells, _spelling_of(cells, date_format))
        _check_zones(cells)
    return in_own_zone(cells, dates).dt.as_unit("us")


def date_spelling(column: pd.Series, date_format: str | None) -> str | None:
    """The format by which `as_dates` reads a column, or None if it needs none."""
    if column.dtype.kind == "M":
        return None
    cells = without_markers(as_text(column))
    return None if date_format is None and _plain_iso(cells) is not None else _spelling_of(cells, date_format)


def dates_as_spelled(column: pd.Series, spelling: str | None, zone: Zone) -> pd.Series:
    """Some rows of a column as `as_dates` gives them, if the whole has this `date_spelling` and zone."""
    if spelling is None:
        dates = pd.to_datetime(as_dates(column, None), utc=True)
    else:
        dates = _parsed(without_markers(as_text(column)), spelling)
    return dates.dt.tz_convert(zone).dt.as_unit("us")


def _plain_iso(cells: pd.Series) -> pd.Series | None:
    """Arrow's quick parse, if every cell is an ISO 8601 date or time with no zone."""
    try:
        dates = to_arrow(cells).cast(pa.timestamp("us")).to_numpy(zero_copy_only=False)
    except pa.ArrowInvalid:
        return None
    return pd.Series(dates, cells.index, name=cells.name)


def _spelling_of(cells: pd.Series, date_format: str | None) -> str:
    """The one format that fits every date: `date_format`, ISO 8601 or, given no format, a common one."""
    cells = without_markers(cells).dropna().drop_duplicates()
    spellings = [date_format, "ISO8601"] if date_format else ["ISO8601"]
    for spelling in spellings:
        if _parsed(cells, spelling).notna().all():
            return spelling
    # The longest has a clock time, if any has. A format's clock time may differ, but never its day.
    longest = cells.iloc[int(cells.str.len().argmax())]
    spellings += _spellings_that_fit(longest, [_day_of(date_format)] if date_format else _DAYS)
    readings = {spelling: _parsed(cells, spelling) for spelling in spellings}
    best = max(readings, key=lambda spelling: readings[spelling].count())
    if readings[best].isna().any():
        rule = f"written as {date_format!r}" if date_format else "all written one way, with the year in full"
        raise InputError(
            f"Column {cells.name!r} must hold dates {rule}; got {first_of(cells, readings[best].isna())}. "
            "Mend that cell; set date_format, such as '%d/%m/%y' for 31/01/24; or list the column under "
            "categorical or drop if these are not dates."
        )
    for rival, dates in readings.items():
        if dates.notna().all() and (differs := dates != readings[best]).any():
            raise InputError(
                f"date_format must be given, since the dates of column {cells.name!r} can be read day first "
                f"or month first, as can {first_of(cells, differs)}. Set it to {best!r} or {rival!r}."
            )
    return best


def proven_format(columns: Iterable[pd.Series]) -> str | None:
    """The format that these texts of dates prove, for new rows that are too few to prove it again."""
    texts = [cells.drop_duplicates() for cells in map(as_text, columns) if _plain_iso(cells) is None]
    spellings = {_spelling_of(cells, None) for cells in texts} - {"ISO8601"}
    if len(set(map(_day_of, spellings))) != 1:
        return None
    spelling = max(sorted(spellings), key=len)
    # Dates that fit both orders, such as 01/01/2024, prove neither.
    swapped = spelling.replace("%d", "\0").replace("%m", "%d").replace("\0", "%m")
    is_proven = any(_parsed(cells, spelling).count() > _parsed(cells, swapped).count() for cells in texts)
    return spelling if is_proven else None


def _day_of(spelling: str) -> str:
    day = _CLOCK.sub("", spelling)
    return day if "%d" in day else spelling


def _spellings_that_fit(cell: str, days: Sequence[str]) -> list[str]:
    def fits(spelling: str, exact: bool) -> bool:
        return pd.notna(pd.to_datetime(cell, format=spelling, exact=exact, utc=True, errors="coerce"))

    days = [day for day in days if fits(day, exact=False) and not re.search("%[HIMSpzZ]", day)]
    return [day + ending for day in days for ending in _ENDINGS if fits(day + ending, exact=True)]


def _parsed(cells: pd.Series, spelling: str) -> pd.Series:
    """The dates that follow a format. One with no clock time is midnight, as spreadsheets write that."""
    cells = cells.where(cells.str.contains(r"\d", na=False))  # pandas reads "now" under any format
    dates = pd.to_datetime(cells, format=spelling, utc=True, errors="coerce")
    if (day := _day_of(spelling)) != spelling and (is_left := dates.isna() & cells.notna()).any():
        days = pd.to_datetime(cells.where(is_left), format=day, utc=True, errors="coerce")
        return dates.dt.as_unit("us").mask(is_left, days.dt.as_unit("us"))
    return dates


def _check_zones(cells: pd.Series) -> None:
    zoned = cells.str.contains(_ZONE, na=False)
    local = cells.notna() & ~zoned
    if zoned.any() and local.any():
        raise InputError(
            f"The times of column {cells.name!r} must all have a zone, or none; got "
            f"{first_of(cells, zoned)} and {first_of(cells, local)}. Add the missing zones."
        )
