"""The options that say how a file is written."""

import io
from dataclasses import dataclass

import pandas as pd

from riskgraph.errors import check_choice, check_count, refuse


@dataclass(frozen=True)
class FormatOptions:
    """Each is described in `read`."""

    header: bool | None = None
    skip: int = 0
    separator: str | None = None
    decimal: str = "."
    thousands: str | None = None
    encoding: str = "utf-8"
    date_format: str | None = None
    sheet: str | None = None

    def __post_init__(self) -> None:
        if not isinstance(self.header, bool | None):
            way_out = "To pass over lines above the column names, use skip."
            raise refuse("header", "true or false", self.header, way_out)
        check_count("skip", self.skip, 0, "the number of lines above the table")
        object.__setattr__(self, "skip", int(self.skip))
        if self.separator == "\\t":  # as a shell passes it
            object.__setattr__(self, "separator", "\t")
        if self.separator is not None and not _is_separator(self.separator):
            way_out = "Try ',', ';', '\\t' for tabs, or ' ' for runs of spaces."
            raise refuse("separator", "one character", self.separator, way_out)
        check_choice("decimal", self.decimal, ".,", "'.' or ','")
        if self.thousands not in (None, "," if self.decimal == "." else "."):
            way_out = "For 1,234.5 set thousands to ','; for 1.234,5 set it to '.' and decimal to ','."
            raise refuse("thousands", "',' or '.', and not the same as decimal", self.thousands, way_out)
        if not _is_encoding(self.encoding):
            raise refuse("encoding", "the name of an encoding", self.encoding, "Try cp1252 or utf-16.")
        if self.date_format is not None and not _is_date_format(self.date_format):
            way_out = "Try '%d/%m/%Y' for 31/01/2024, or '%m/%d/%Y' for 01/31/2024."
            raise refuse("date_format", "a strptime format", self.date_format, way_out)
        if not isinstance(self.sheet, str | None):
            raise refuse("sheet", "a sheet's name", self.sheet, "Give it as text.")


def _is_separator(separator: object) -> bool:
    return isinstance(separator, str) and len(separator) == 1 and separator not in '"\r\n'


def _is_encoding(encoding: str) -> bool:
    try:
        io.TextIOWrapper(io.BytesIO(), encoding=encoding)
    except (LookupError, TypeError, ValueError):
        return False
    return encoding is not None


def _is_date_format(date_format: str) -> bool:
    try:
        pd.to_datetime(["1"], format=date_format, errors="coerce")
    except Exception:  # a repeated directive raises re.error, an unknown one ValueError
        return False
    return isinstance(date_format, str) and "%" in date_format
