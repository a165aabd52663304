"""Gives columns their types, and refuses those whose type would be a guess."""

import re

import numpy as np
import pandas as pd

from riskgraph.data.features import column_kind
from riskgraph.data.spelling import TEXT, as_text, is_untyped
from riskgraph.errors import InputError
from riskgraph.reading.cells import MISSING, first_of, is_scalar_column, is_text, matches, without_markers
from riskgraph.reading.dates import as_dates, follows_format, looks_like_date
from riskgraph.reading.format_options import FormatOptions

_NUMBER = r"[+-]?(?:(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][+-]?[0-9]+)?|(?i:inf|infinity))"
_WHOLE = "-?[0-9]{1,18}"
_SPACED = r"[+-]?[1-9][0-9]{0,2}(?:[ '’][0-9]{3})+(?:\.[0-9]*)?"
# Also what a spreadsheet makes of a number, which must be reported rather than taken for a category.
_NUMBER_LIKE = (
    r"[(+−-]?[$€£¥₹]? ?[+−-]?(?:[.,]?[0-9][0-9.,'’ ]*(?:[eE][+-]?[0-9]+)?|(?i:inf|infinity)) ?[$€£¥₹%]?[)-]?"
)
_LARGEST_EXACT_FLOAT = 2**53
_SAMPLE_VALUES = 2000


def looks_like_number(cells: pd.Series) -> pd.Series:
    return matches(cells, _NUMBER_LIKE)


def guess_kind(column: pd.Series, date_format: str | None = None) -> str:
    """What most cells are, so that one stray cell is reported and does not turn numbers into categories."""
    if not is_text(column):
        return "categorical" if column.dtype.kind == "b" else column_kind(column)
    is_declared = column.dtype == "category"
    counts = column.astype(TEXT).value_counts(sort=False)
    counts = counts[~counts.index.isin(MISSING)]
    if counts.empty:
        return "categorical" if is_declared else "numeric"
    counts = counts.iloc[:: len(counts) // _SAMPLE_VALUES + 1]
    values = pd.Series(counts.index)

    def are_most(chosen: pd.Series) -> bool:
        # Counting distinct values as well finds numbers among many cells of "-" or "unknown".
        return bool(chosen.mean() > 0.5 or np.average(chosen, weights=counts) > 0.5)

    plain_numbers = matches(values, _NUMBER)
    if plain_numbers.all():
        return "categorical" if is_declared else "numeric"
    if are_most(looks_like_date(values) | (follows_format(values, date_format) & ~plain_numbers)):
        return "date"
    return "numeric" if are_most(looks_like_number(values)) and not is_declared else "categorical"


def as_kind(column: pd.Series, kind: str, options: FormatOptions) -> pd.Series:
    check_scalars(column)
    if kind == "numeric":
        return as_numbers(column, options.decimal)
    return as_dates(column, options.date_format) if kind == "date" else as_categories(column)


def as_categories(column: pd.Series) -> pd.Series:
    cells = as_text(column)
    # "None" is as often an answer as the lack of one.
    cells = cells.mask(cells.isin(set(MISSING) - {"None"}))
    # Each program spells these its own way.
    return cells.replace({"true": "True", "TRUE": "True", "false": "False", "FALSE": "False"})


def as_numbers(column: pd.Series, decimal: str) -> pd.Series:
    """Integers if every cell is whole, else floats. Raises unless every cell is a number or missing."""
    if column.dtype.kind in "iu" and column.notna().all():
        return column.astype(np.uint64 if column.max() >= 2**63 else np.int64)
    if column.dtype.kind in "iuf":
        numbers = column.astype(float)
    else:
        texts = as_text(column, decimal)
        if matches(texts, _WHOLE).all():
            return texts.astype("int64[pyarrow]").astype(np.int64)
        cells = _plain_spelling(without_markers(texts), decimal)
        if (bad := cells.notna() & ~matches(cells, _NUMBER)).any():
            raise _not_numbers(texts, bad, decimal)
        numbers = cells.astype("float64[pyarrow]").astype(float)
    is_whole = ((numbers.abs() < _LARGEST_EXACT_FLOAT) & (numbers == numbers.round())).all()
    return numbers.astype(np.int64) if is_whole else numbers


def parsed_numbers(cells: pd.Series, decimal: str) -> pd.Series:
    """NaN for every cell that is not a number."""
    cells = _plain_spelling(cells, decimal)
    return cells.where(matches(cells, _NUMBER)).astype("float64[pyarrow]").astype(float)


def ungrouped(column: pd.Series, thousands: str, decimal: str) -> pd.Series:
    """Without the mark between thousands, in the cells that are numbers."""
    if not is_untyped(column):
        return column
    grouped = rf"[+−-]?[1-9][0-9]{{0,2}}(?:[{thousands}][0-9]{{3}})+(?:[{decimal}][0-9]*)?"
    return column.mask(matches(column, grouped), column.str.replace(thousands, ""))


def check_scalars(column: pd.Series) -> None:
    if not is_scalar_column(column):
        raise InputError(
            f"Column {column.name!r} must hold one number, date or text a row; it holds lists, records or "
            "bytes. List it under drop, or spread it over several columns."
        )


def _plain_spelling(cells: pd.Series, decimal: str) -> pd.Series:
    cells = cells.str.replace("−", "-")
    if decimal == ",":
        # Swapping the two marks makes a point in a file of decimal commas an error, not a decimal.
        cells = cells.str.replace(",", "\0").str.replace(".", ",").str.replace("\0", ".")
    spaced = matches(cells, _SPACED)
    return cells.mask(spaced, cells.str.replace("[ '’]", "", regex=True)) if spaced.any() else cells


def _not_numbers(column: pd.Series, bad: pd.Series, decimal: str) -> InputError:
    cell, other_mark = column[bad].iloc[0], "," if decimal == "." else "."
    if other_mark in cell and re.fullmatch(_NUMBER_LIKE, cell):
        way_out = (
            f"Set decimal to {other_mark!r} if that marks the decimals, or thousands if it groups digits"
        )
    elif bad.iloc[0] and bad.sum() == 1:
        way_out = "Delete that row if it holds units, set skip if it holds the names, or mend the cell"
    else:
        way_out = "Write a plain number there, or leave it empty"
    return InputError(
        f"Column {column.name!r} must hold only numbers; got {first_of(column, bad)}. {way_out}. "
        "If the column is not a quantity, list it under categorical or drop."
    )
