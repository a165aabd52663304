"""Cells as text, and where in a file each came from.

A loaded frame is indexed by (file, line). Its columns are `TEXT` where the file gave no type, `category`
where it declared text, and numbers, booleans or dates where it declared those.
"""

import datetime
import numbers

import numpy as np
import pandas as pd

from riskgraph.data.spelling import TEXT

MISSING = ("?", "NA", "N/A", "n/a", "#N/A", "<NA>", "NaN", "nan", "NaT", "null", "NULL", "\\N", "None")


def is_text(column: pd.Series) -> bool:
    return isinstance(column.dtype, pd.StringDtype | pd.CategoricalDtype)


def matches(cells: pd.Series, pattern: str) -> pd.Series:
    """Whether each whole cell matches. Old pandas' `fullmatch` is wrong for "a|b" and missing cells."""
    return cells.str.contains(f"^(?:{pattern})$", na=False)


def tidied(cells: pd.Series) -> pd.Series:
    """Without the differences that nobody can see; an empty cell is missing."""
    cells = cells.astype(TEXT)
    if cells.str.contains(r"[^\x00-\x7f]", na=False).any():
        cells = cells.str.normalize("NFC").str.replace("[\u00a0\u202f]", " ", regex=True)
    cells = cells.str.strip(" \t\r\n\0\ufeff\u200b\u3000")
    return cells.mask(cells == "")


def without_markers(cells: pd.Series) -> pd.Series:
    return cells.mask(is_marker) if (is_marker := cells.isin(MISSING)).any() else cells


def is_scalar_column(column: pd.Series) -> bool:
    simple = str | numbers.Number | datetime.date | datetime.time | None
    return column.dtype != object or all(isinstance(value, simple) for value in column.dropna())


def place(index: pd.Index, position: int) -> str:
    file, line = index[position]
    return f"row {line} of {file!r}"


def first_of(column: pd.Series, chosen: pd.Series) -> str:
    """The first chosen cell and its place, for a message."""
    position = int(np.argmax(chosen.to_numpy()))
    return f"{str(column.iloc[position])[:60]!r} in {place(column.index, position)}"
