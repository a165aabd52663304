"""Gives columns their types, and refuses those whose type would be a guess."""

import re
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from riskgraph.describe.reading.cells import (
    MISSING,
    NO_CATEGORY,
    Cells,
    check_scalars,
    emptied,
    from_arrow,
    is_text,
    to_arrow,
    without_markers,
)
from riskgraph.describe.reading.dates import DATE, as_dates, follows_format
from riskgraph.describe.reading.format_options import FormatOptions
from riskgraph.describe.reading.numbers import (
    NUMBER,
    NotNumbersError,
    are_measurements,
    as_numbers,
    is_amount,
    parsed_numbers,
    proven_marks,
    whole_if_all_are,
)
from riskgraph.estimators.inputs.frames import column_kind
from riskgraph.estimators.inputs.spelling import TEXT, as_text, is_untyped, spelled

_BAND = re.compile(r"[0-9]+ ?(?:\+|or more)|[<>≤≥]=? ?[0-9]+")
_SAMPLE_VALUES = 2000
_FEWEST_CODES, _SHARE_OF_CODES = 3, 0.05
_MOST_LEVELS = 30
_CODE = re.compile(r"(?=.*\d)(?=.*[A-Za-z]).*")
CLOCK = re.compile(r"(?:[01]?\d|2[0-3])([.:])[0-5]\d(?:\1[0-5]\d)?")
_NO_CATEGORY = pa.array(NO_CATEGORY)
_BOOLEANS = pa.array(["true", "TRUE", "false", "FALSE"])
_RESPELT = pa.concat_arrays([_NO_CATEGORY, _BOOLEANS]).cast(pa.large_string())


def _distinct_sample(column: Any) -> tuple[list[str], np.ndarray]:
    """Some of a column's distinct texts, spread evenly over them, and how often each comes."""
    texts = to_arrow(column)
    if len(texts) > 50 * _SAMPLE_VALUES:
        step = len(texts) // (25 * _SAMPLE_VALUES)
        # Chunk by chunk, or Arrow would first join them.
        texts = pa.chunked_array([chunk[::step] for chunk in getattr(texts, "chunks", [texts])])
    counts = pc.value_counts(texts)
    counts = counts if len(counts) <= _SAMPLE_VALUES else counts[:: len(counts) // _SAMPLE_VALUES + 1]
    pairs = zip(counts.field(0).to_pylist(), counts.field(1).to_pylist(), strict=True)
    known = {value: count for value, count in pairs if value is not None and value not in MISSING}
    return list(known), np.array(list(known.values()))


def are_codes(values: list[str]) -> bool:
    """Whether whole numbers stand among too many others, such as PC 17599, for those to be slips."""
    others = [value for value in values if not value.isdecimal()]
    codes = [value for value in others if _CODE.fullmatch(value) and not is_amount(value)]
    return len(codes) >= max(_FEWEST_CODES, _SHARE_OF_CODES * len(values), len(others) / 2)


def has_levels(column: Any, is_quoted: bool) -> bool:
    """Whether a few whole numbers stand among other values in a way that cannot be a slip.

    So it is with 0, 1, 2, 3+; with "0", "1", "a" where quotes mark text; and with 0, a, b.
    """
    firsts = to_arrow(column)[:_SAMPLE_VALUES].unique()
    if len(firsts) > _MOST_LEVELS or not any(cell and cell[0].isdecimal() for cell in firsts.to_pylist()):
        return False
    if len(distinct := to_arrow(column).unique()) > _MOST_LEVELS:
        return False
    values = [value for value in distinct.to_pylist() if value not in (None, *MISSING)]
    numbers = [value for value in values if re.fullmatch(r"-?[0-9]+(?:\.0)?", value)]
    others = set(values) - set(numbers)
    if not numbers or not others or guess_kind(column) != "numeric":
        return False
    are_words = all(value[0].isalpha() and not is_amount(value) for value in others)
    return all(map(_BAND.fullmatch, others)) or (are_words and (is_quoted or len(numbers) == 1))


def guess_kind(column: Any, date_format: str | None = None) -> str:
    """What most cells are, so that one stray cell is reported and does not turn numbers into categories."""
    if not is_text(column):
        return "categorical" if column.dtype.kind == "b" else column_kind(column)
    is_declared = isinstance(column.dtype, pd.CategoricalDtype)
    values, counts = _distinct_sample(column)
    if not values and not is_declared and len(known := without_markers(pd.Series(column)).dropna()):
        values, counts = _distinct_sample(known)  # too few for the sample to meet

    def are_most(chosen: Any) -> bool:
        # Counting distinct values as well finds numbers among many cells of "-" or "unknown".
        chosen = np.array(chosen, dtype=bool)
        return bool(2 * chosen.sum() > len(chosen) or 2 * counts[chosen].sum() > counts.sum())

    is_number = [bool(re.fullmatch(NUMBER, value)) for value in values]
    if all(is_number):
        return "categorical" if is_declared else "numeric"
    follows = np.zeros(len(values), dtype=bool)
    if date_format is not None:
        follows = follows_format(pd.Series(values, dtype=TEXT), date_format).to_numpy() & ~np.array(is_number)
    if all(map(CLOCK.fullmatch, values)) and not follows.all():
        # No date has a day or a month of 00, or both of them above 12.
        pairs = (map(int, re.split("[.:]", clock)[:2]) for clock in values)
        if any(second == 0 or second > 31 or min(first, second) > 12 for first, second in pairs):
            return "categorical"
    if are_most(follows | [bool(DATE.fullmatch(value)) for value in values]):
        return "date"
    are_amounts = are_most(list(map(is_amount, values))) and not are_codes(values)
    return "numeric" if not is_declared and (are_amounts or are_measurements(values)) else "categorical"


def typed_columns(cells: Cells, kinds: dict[str, str | None], options: FormatOptions) -> dict[str, Any]:
    """Each column as an array of its kind, or of the kind that it seems to be."""
    return {name: _typed(cells.at_hand(name), name, kind, options) for name, kind in kinds.items()}


def _typed(cells: Cells, name: str, kind: str | None, options: FormatOptions) -> Any:
    if cells.is_plain(name) and kind in (None, "numeric"):
        return whole_if_all_are(cells.arrays[name])
    kind = kind or guess_kind(cells.arrays[name], options.date_format)
    if kind == "categorical" and is_untyped(cells.arrays[name]):
        return _categories_of(cells.arrays[name])
    column = as_kind(cells[name], kind, options)
    return column.to_numpy() if column.dtype.kind in "iuf" else column.array


def as_kind(column: pd.Series, kind: str, options: FormatOptions) -> pd.Series:
    check_scalars(column)
    if kind == "numeric":
        return as_numbers(column, options)
    return as_dates(column, options.date_format) if kind == "date" else as_categories(column)


def as_categories(column: pd.Series) -> pd.Series:
    return pd.Series(_categories_of(as_text(column).array), column.index, name=column.name, copy=False)


def _categories_of(cells: Any) -> Any:
    """An array of text with each category spelled one way, and markers such as NA missing."""
    return with_usual_words(with_one_spelling(cells))


def with_usual_words(cells: Any) -> Any:
    """An array of text in which markers such as NA are missing, and true and false are spelled one way."""
    if not pc.any(pc.is_in(texts := to_arrow(cells), _RESPELT)).as_py():
        return cells
    texts = emptied(texts, pc.is_in(texts, _NO_CATEGORY))
    # Each program spells these its own way.
    return from_arrow(pc.if_else(pc.is_in(texts, _BOOLEANS), pc.ascii_capitalize(texts), texts))


def with_one_spelling(cells: Any) -> Any:
    """Writes 2.0 as 2 if a column has both, as after pandas saved it with a gap; but not beside 2.1."""
    if not pc.any(pc.ends_with(texts := to_arrow(cells), ".0")).as_py():
        return cells
    respelt = without_point_zero(texts)
    has_fractions = pc.any(
        pc.match_substring_regex(distinct := respelt.unique(), r"^-?[0-9]+\.[0-9]+$")
    ).as_py()
    return cells if has_fractions or len(distinct) == len(texts.unique()) else from_arrow(respelt)


def without_point_zero(texts: Any) -> Any:
    return pc.replace_substring_regex(texts, r"^(-?[0-9]+)\.0$", r"\1")


def without_missing(cells: Cells, options: FormatOptions, spared: list[Any]) -> Cells:
    """Applies the option `missing`. A code matches a cell as text, or as a number however that is written.

    A list of codes holds for every column but those `spared`.
    """
    if not (codes := options.missing):
        return cells
    if not isinstance(codes, dict):
        codes = {name: codes for name in cells.arrays if name not in spared}
    names = filter(codes.__contains__, cells.arrays)
    return cells.without({name: partial(_coded_values, codes[name], options.decimal) for name in names})


def _coded_values(codes: list[Any], decimal: str, array: Any) -> Any:
    """The values that match these codes in a column. For one of numbers, its type alone decides."""
    texts = pd.Series([spelled(code) for code in codes], dtype=TEXT)
    amounts = pd.Series(list(filter(is_amount, texts)), dtype=TEXT)
    numbers = pd.concat([parsed_numbers(amounts, mark) for mark in {".", decimal}]).dropna().to_numpy()
    if (column := pd.Series(array, copy=False)).dtype.kind in "iuf":
        return numbers
    if column.dtype == object:
        return []
    written = as_text(column, decimal)
    is_written = written.isin(texts) | written.str.rstrip(" %").isin(texts)
    return column[is_written | parsed_numbers(written, decimal).isin(numbers)].unique().tolist()


@contextmanager
def proving_marks(cells: Cells, quantities: Collection[str], options: FormatOptions) -> Iterator[None]:
    """If a cell is refused as a number, adds to the error the marks that these columns prove."""
    try:
        yield
    except NotNumbersError as error:
        if (options.decimal, options.thousands) == (".", None):
            written = (cells[n] for n in quantities if cells.is_plain(n) or is_untyped(cells.specimen(n)))
            error.marks = proven_marks([column for column in written if guess_kind(column) == "numeric"])
        raise
