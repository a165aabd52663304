"""The marks and units of a table's numbers: reads it again if they prove other marks, or asks."""

import re
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from typing import Any, NamedTuple, TypeVar

import pandas as pd

from riskgraph.describe.reading.cells import Cells, first_of, is_text, matches, to_arrow, without_markers
from riskgraph.describe.reading.columns import guess_kind
from riskgraph.describe.reading.format_options import FormatOptions
from riskgraph.describe.reading.numbers import (
    CURRENCY,
    MAY_BE_GROUPED,
    NotNumbersError,
    has_fractions,
    plain_numbers,
    proven_marks,
    split_amounts,
)
from riskgraph.errors import InputError, listed
from riskgraph.estimators.inputs.spelling import TEXT, as_text, is_untyped

_Read = TypeVar("_Read")


def with_proven_marks(attempt: Callable[[FormatOptions, list[str]], _Read], options: FormatOptions) -> _Read:
    """Reads again if the numbers prove to be written with a decimal comma, or with commas in thousands."""
    try:
        return attempt(options, [])
    except NotNumbersError as error:
        is_open = (options.decimal, options.thousands) == (".", None)
        if not is_open or not (marks := proven_marks(error.columns)):
            raise InputError(str(error)) from None
    how = [f"{mark!r} marks the {'decimals' if name == 'decimal' else name}" for name, mark in marks.items()]
    return attempt(replace(options, **marks), how)  # type: ignore[arg-type]


@contextmanager
def showing_numbers(cells: Cells, names: Collection[str]) -> Iterator[None]:
    """Adds to the refusal of a cell these columns' text, which may show how numbers are written."""
    try:
        yield
    except NotNumbersError as error:
        numeric = [
            cells[name] for name in names if cells.is_plain(name) or guess_kind(cells[name]) == "numeric"
        ]
        error.columns = [as_text(each) for each in numeric if is_untyped(each)]
        error.columns += [_with_three_decimals(each) for each in numeric if each.dtype == float]
        raise


class Spelling(NamedTuple):
    """How a table's numbers are written: each column's unit, and that in words."""

    units: dict[str, str]
    how: list[str]


def checked_spelling(cells: Cells, typed: Mapping[str, Any], options: FormatOptions) -> Spelling:
    """Of the `typed` columns that came as text. Refuses 2.146 beside 950, if nothing shows what it is."""
    units, bare, how = {}, [], []
    for name, values in typed.items():
        if values.dtype.kind in "iuf" and not cells.is_plain(name) and is_text(cells.arrays[name]):
            texts = as_text(cells[name])
            if plain_numbers(to_arrow(texts), options.decimal) is not None:
                bare.append((texts, False))
                continue
            texts = without_markers(texts).dropna()
            numbers, units[name] = split_amounts(texts)
            bare.append((numbers, bool(re.fullmatch(CURRENCY, units[name]))))
            if (is_odd := matches(texts, r".*[0-9].*[)+-].{0,2}") & ~matches(texts, ".*[0-9]")).any():
                how.append(f"{texts[is_odd].iloc[0]!r} in {name!r} is {numbers[is_odd].iloc[0]}")
    if not (options.states_marks or cells.has_typed_numbers):
        _check_points(cells, bare)
    units = {name: unit for name, unit in units.items() if unit}
    for unit in dict.fromkeys(units.values()):
        names = listed([name for name in units if units[name] == unit], 5)
        how.append(
            f"percentages in {names} are fractions"
            if unit == "%"
            else f"amounts in {names} are numbers in {unit}"
        )
    return Spelling(units, how[-5:])


def _check_points(cells: Cells, columns: list[tuple[pd.Series, bool]]) -> None:
    """Each column comes with whether it is of money, which seldom has three decimals."""
    unclear = None
    for column, is_money in columns:
        if not (has_point := column.str.contains(".", regex=False, na=False)).any():
            continue
        # With a point in every cell, a few cells will do.
        column = column.head(1000) if has_point.all() else without_markers(column).dropna()
        has_point = column.str.contains(".", regex=False)
        if not (fits := matches(column, MAY_BE_GROUPED))[has_point].all():
            return
        if unclear is None and fits.all() and (is_money or not has_point.all()):
            unclear = f"{column.name!r} has {first_of(column, has_point)}"
            unclear += "" if has_point.all() else f" beside {column[~has_point].iloc[0]!r}"
    if unclear and not any(
        has_fractions(cells.arrays[name]) for name in filter(cells.is_plain, cells.arrays)
    ):
        raise InputError(
            f"decimal must be given, since a point may mark decimals or thousands: column {unclear}. Set "
            "decimal to '.' for decimals; for thousands, set thousands to '.' and decimal to ','."
        )


def _with_three_decimals(numbers: pd.Series) -> pd.Series:
    """A number with a fraction, as it must have been written if its point marks thousands."""
    return pd.Series([f"{value:.3f}" for value in numbers[numbers % 1 > 0].head(1)], dtype=TEXT)
