"""Finds the columns that options name, and types those that are not features."""

import re
import unicodedata
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from riskgraph.describe.reading.cells import Cells, first_of, is_text, matches, place, without_markers
from riskgraph.describe.reading.columns import check_scalars, guess_kind, with_one_spelling
from riskgraph.describe.reading.dates import as_dates, follows_format
from riskgraph.describe.reading.format_options import FormatOptions
from riskgraph.describe.reading.numbers import as_numbers, split_amounts
from riskgraph.errors import InputError, is_whole, listed, nearest, refuse
from riskgraph.estimators.inputs.spelling import as_text, is_untyped
from riskgraph.notices import Notice

ZERO_PADDED = r"0[0-9]+"
_ID_NAME = re.compile(
    r"(?i:(?:^|[\W_])(?:id|uuid|guid|identifier|key)$|^id[\W_]|^(?:index|row[\W_]?(?:id|names?|number|index)"
    r"|unnamed: \d+)$)|[a-z](?:Id|ID|Key)$"
    # Run together, "id" may end any word, as in "paid".
    r"|(?i:(?:account|case|client|customer|employee|item|member|object|order|patient|product|record|sample|session"
    r"|subject|transaction|user)id$)"
)
# Among fewer rows, a code such as a shop's id may differ in each by chance.
_FEWEST_IDS = 20


def matching_names(name: str, columns: Sequence[str]) -> list[str]:
    """The exact name if it is there, or else those that differ only in letter case and spaces."""
    return [name] if name in columns else [column for column in columns if folded(column) == folded(name)]


def find_column(argument: str, given: Any, cells: Cells, file: str) -> str:
    """The real name of a column that is given by its name or its position."""
    columns = list(cells.arrays)
    width = len(columns) - len(cells.added)
    if not (isinstance(given, str) or is_whole(given)):
        raise refuse(argument, "a column's name or position", given, f"Choose from {listed(columns)}.")
    matches = matching_names(str(given), columns)
    position = int(given) if re.fullmatch(r"-?[0-9]{1,9}", str(given)) else None
    if position and abs(position) <= width and not (matches and isinstance(given, str)):
        matches = list(dict.fromkeys([*matches, columns[:width][position - (position > 0)]]))
    if len(matches) == 1:
        return matches[0]
    if matches:
        raise refuse(argument, f"one column of {file!r}", given, f"Write one of {listed(matches)} exactly.")
    if position is not None:
        rule = f"a name or a position from 1 to {width}"
        raise refuse(argument, rule, given, "The first column is 1, and the last is -1.")
    raise refuse(argument, f"a column of {file!r}", given, nearest(given, columns))


def labelled_target(
    column: pd.Series, as_labels: bool, task: str | None, options: FormatOptions
) -> tuple[pd.Series, np.ndarray, list[Notice]]:
    """The target, typed, of the rows that have one; and which rows those are."""
    target, places = column.name, column.index
    check_scalars(column)
    is_number = not as_labels and _holds_numbers(column, task)
    if is_text(column):
        column = as_text(column)
        # Among labels, NA and None are as good as any.
        column = without_markers(column) if is_number else without_markers(column, ("?",))
    is_labelled = column.notna().to_numpy()
    if not is_labelled.any():
        raise refuse("target", "a column with values", target, "It is empty; name another.")
    column = column if is_labelled.all() else column[is_labelled]
    if is_number:
        column = as_numbers(column, options)
        _check_finite("target", column)
    elif not as_labels and guess_kind(column) == "date":
        way_out = "It holds dates: turn them into numbers, or list it under categorical if they are labels."
        raise refuse("target", "numbers or labels", target, way_out)
    else:
        column = column.astype(bool) if column.dtype.kind == "b" and not as_labels else as_text(column)
    if is_labelled.all():
        return column, is_labelled, []
    message = (
        f"{len(places) - len(column):,} of {len(places):,} rows have no {target!r} and were left out; the "
        f"first is {place(places, int(is_labelled.argmin()))}. Fill the target in to use them."
    )
    return column, is_labelled, [Notice("missing_target", message)]


def as_groups(column: pd.Series) -> pd.Series:
    check_scalars(column)
    cells = pd.Series(with_one_spelling(as_text(column).array), column.index, name=column.name)
    return _complete("group", without_markers(cells, ("?",)))


def as_time(column: pd.Series, options: FormatOptions) -> pd.Series:
    check_scalars(column)
    if column.dtype.kind != "M":
        cells = as_text(column, options.decimal)
        if guess_kind(cells) == "numeric" and not follows_format(cells, options.date_format).any():
            return _complete("time", as_numbers(column, options))
    return _complete("time", as_dates(column, options.date_format))


def as_weights(column: pd.Series, options: FormatOptions) -> pd.Series:
    weights = _complete("weight", as_numbers(column, options))
    if (weights < 0).any():
        raise InputError(
            f"The weight column {column.name!r} must not be negative; got {first_of(weights, weights < 0)}. "
            "Mend it; a weight of 0 leaves a row out."
        )
    return weights


def is_named_like_id(name: Any) -> bool:
    return bool(_ID_NAME.search(str(name)))


def holds_ids(cells: Cells, name: str) -> bool:
    """Whether a column is named like an id and has another whole number or code in every row.

    A price index is a quantity, so a name that ends so counts only for a counter.
    """
    is_index = not is_named_like_id(name)
    if is_index and not re.search(r"(?i)[\W_](?:index|idx)$", name):
        return False
    if (column := cells[name]).dtype == object or (kind := guess_kind(column)) == "date":
        return False
    known = (without_markers(column) if is_text(column) else column).dropna()
    if len(known) < max(_FEWEST_IDS, len(column) / 2) or not known.is_unique:
        return False
    if not is_text(known):
        return bool((known % 1 == 0).all() and not (is_index and known.max() - known.min() >= len(column)))
    texts = as_text(known)
    is_quantity = kind == "numeric" and not matches(texts, r"-?[0-9]+(?:\.0+)?|[A-Za-z][\w-]*").all()
    return not (is_index or is_quantity or matches(texts, r"(?:\S+\s+){3}.*").any())


def folded(name: str) -> str:
    return " ".join(unicodedata.normalize("NFKC", name).casefold().split())


def _holds_numbers(column: pd.Series, task: str | None) -> bool:
    if task == "regression":
        return True
    if guess_kind(column) != "numeric":
        return False
    has_unit = task == "classification" and is_untyped(column) and split_amounts(column)[1]
    return not (has_unit or (is_untyped(column) and matches(column, ZERO_PADDED).any()))


def _complete(role: str, column: pd.Series) -> pd.Series:
    if column.isna().any():
        raise InputError(
            f"The {role} column {column.name!r} must have a value in every row; {column.isna().sum():,} have "
            f"none, the first being {place(column.index, int(column.isna().argmax()))}. Fill them in, or "
            "delete those rows."
        )
    if column.dtype.kind == "f":
        _check_finite(role, column)
    return column


def _check_finite(role: str, column: pd.Series) -> None:
    if (infinite := np.isinf(column)).any():
        raise InputError(
            f"The {role} column {column.name!r} must be finite; got {first_of(column, infinite)}. "
            "Mend that cell, or delete the row."
        )
