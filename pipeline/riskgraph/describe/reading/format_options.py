"""The options that say how a file is written."""

import io
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from riskgraph.errors import check_choice, check_count, is_number, refuse
from riskgraph.estimators.inputs.spelling import spelled


class _Unstated(str):
    """A default that can be told from the same value when a user gives it."""


POINT_UNLESS_UNCLEAR: str = _Unstated(".")


@dataclass(frozen=True)
class FormatOptions:
    """How a file is written, as far as the user says so. Each option is described in `read`."""

    header: bool | None = None
    skip: int = 0
    separator: str | None = None
    decimal: str = POINT_UNLESS_UNCLEAR
    thousands: str | None = None
    encoding: str = "utf-8"
    date_format: str | None = None
    sheet: str | None = None
    # Once checked: the codes for every column, or those of each.
    missing: Any = None

    def __post_init__(self) -> None:
        if not isinstance(self.header, bool | None):
            way_out = "To pass over lines above the column names, use skip."
            raise refuse("header", "true or false", self.header, way_out)
        check_count("skip", self.skip, 0, "the number of lines above the table")
        object.__setattr__(self, "skip", int(self.skip))
        if self.separator == "\\t":  # as a shell passes it
            object.__setattr__(self, "separator", "\t")
        is_one_character = isinstance(self.separator, str) and len(self.separator) == 1
        if self.separator is not None and (not is_one_character or self.separator in '"\r\n'):
            way_out = "Try ',', ';', '\\t' for tabs, or ' ' for runs of spaces."
            raise refuse("separator", "one character", self.separator, way_out)
        if self.decimal is None:
            object.__setattr__(self, "decimal", POINT_UNLESS_UNCLEAR)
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
        if isinstance(self.missing, Mapping):
            object.__setattr__(self, "missing", {name: _codes(each) for name, each in self.missing.items()})
        elif self.missing is not None:
            object.__setattr__(self, "missing", _codes(self.missing))

    @property
    def states_marks(self) -> bool:
        return self.thousands is not None or not isinstance(self.decimal, _Unstated)


def _codes(given: Any) -> list[Any]:
    codes = list(given) if isinstance(given, list | tuple | set | np.ndarray) else [given]
    if not all(isinstance(code, str) or is_number(code) for code in codes):
        raise refuse(
            "missing", "numbers or text, or a dict of them by column", given, "Try [-999, 'unknown']."
        )
    return [code if isinstance(code, str) else spelled(code) for code in codes]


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
