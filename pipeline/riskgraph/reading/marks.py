"""Reads a table again when its numbers prove to have another mark for decimals or thousands."""

from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import TypeVar

import pandas as pd

from riskgraph.data.spelling import TEXT, as_text, is_untyped
from riskgraph.errors import InputError
from riskgraph.reading.cells import Cells
from riskgraph.reading.columns import NotNumbersError, guess_kind, proven_marks
from riskgraph.reading.format_options import FormatOptions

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


def _with_three_decimals(numbers: pd.Series) -> pd.Series:
    """A number with a fraction, as it must have been written if its point marks thousands."""
    return pd.Series([f"{value:.3f}" for value in numbers[numbers % 1 > 0].head(1)], dtype=TEXT)
