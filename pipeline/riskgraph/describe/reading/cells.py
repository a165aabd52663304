"""A table before its columns are typed, and where in a file each cell came from."""

import datetime
import numbers
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from riskgraph.errors import InputError
from riskgraph.estimators.inputs.spelling import TEXT, as_text

NO_CATEGORY = ("?", "NA", "N/A", "n/a", "#N/A", "<NA>", "NaN", "nan", "NaT", "null", "NULL", "\\N")
# "None" is as often an answer as the lack of one, and a failed formula may tell something too.
MISSING = (*NO_CATEGORY, "None", "#DIV/0!", "#VALUE!", "#NUM!", "#REF!", "#NAME?")
UNSEEN = " \t\r\n\0\ufeff\u200b\u3000"
# Words for `how` that a run's origin also notes, by these keys, since they change what the rows are.
MENDED = {
    "filled": "a merged cell holds for all that it covers",
    "skipped": "hidden folders are passed over",
    "respelt": "a code such as 2.0 is the code 2",
}
_EMPTY = pa.scalar("", pa.large_string())


@dataclass(frozen=True, eq=False)
class Cells:
    """A table as its files hold it, before any column has a role or a kind.

    Each of the `arrays` is one of NumPy's floats if the column is plain numbers, and otherwise one of pandas:
    `TEXT` where the file gave no type, `category` where it declared text, or the type that it declared.
    """

    arrays: dict[str, Any]
    # Each row's (file, row), for messages.
    places: pd.MultiIndex
    # What was inferred, in words for the notice `read_as`.
    how: list[str] = field(default_factory=list)
    # Partitions or an index. They come last, and have no position.
    added: tuple[str, ...] = ()
    # The columns that are in quotes where other columns' numbers are not.
    quoted: tuple[str, ...] = ()
    # What the format says is text, which may be a partition. None if it has only a row of names, as CSV has.
    declared: tuple[str, ...] | None = None
    # The columns that held time spans, and now hold seconds.
    spans: tuple[str, ...] = ()
    # It is we who spelled the numbers, so a point in one is a decimal point.
    has_typed_numbers: bool = False
    # Some cells may have been converted or spelled on the belief that a point marks decimals.
    assumes_point: bool = True

    def __len__(self) -> int:
        return len(self.places)

    def __getitem__(self, name: str) -> pd.Series:
        return pd.Series(self.arrays[name], self.places, name=name, copy=False)

    def specimen(self, name: str) -> Any:
        """An array of a column's type. It may have other rows, and so cost less than the column."""
        return self.arrays[name]

    def is_plain(self, name: str) -> bool:
        return isinstance(values := self.specimen(name), np.ndarray) and values.dtype == float

    def at_hand(self, name: str) -> "Cells":
        """Cells in which this column can be looked at again and again at no cost."""
        return self

    def only(self, names: Iterable[str]) -> "Cells":
        return replace(self, arrays={name: self.arrays[name] for name in names})

    def take(self, rows: np.ndarray | slice) -> "Cells":
        arrays = {name: array[rows] for name, array in self.arrays.items()}
        return replace(self, arrays=arrays, places=self.places[rows])

    def without(self, finders: Mapping[str, Callable[[Any], Any]]) -> "Cells":
        """In each of these columns, the values that its finder finds in it are missing."""
        arrays = {name: blanked(self.arrays[name], find(self.arrays[name])) for name, find in finders.items()}
        return replace(self, arrays=self.arrays | arrays)


def blanked(array: Any, values: Any) -> Any:
    """A column in which these values are missing."""
    if not len(values):
        return array
    if isinstance(array, np.ndarray):
        return np.where(is_code, np.nan, array) if (is_code := np.isin(array, values)).any() else array
    column = pd.Series(array, copy=False)
    return column.mask(column.isin(values)).array


def joined_column(arrays: list[Any], decimal: str) -> Any:
    """One column from those of several files."""
    if len(arrays) == 1:
        return arrays[0]
    if all(isinstance(each, np.ndarray) for each in arrays):
        return np.concatenate(arrays)
    pieces = [pd.Series(each, copy=False) for each in arrays]
    if len({each.dtype for each in pieces}) == 1 or all(each.dtype.kind in "iuf" for each in pieces):
        return pd.concat(pieces).array
    # The files disagree on the type, so the cells are typed again as a whole.
    texts = pd.concat([as_text(each, decimal) for each in pieces])
    is_declared = all(each.dtype == "category" or each.isna().all() for each in pieces)
    return (texts.astype("category") if is_declared else texts).array


def places_in(file: str, rows: np.ndarray) -> pd.MultiIndex:
    levels = [[file], pd.RangeIndex(rows.max(initial=0) + 1)]
    return pd.MultiIndex(levels, [np.zeros(len(rows), np.int8), rows], verify_integrity=False)


def is_text(column: Any) -> bool:
    return isinstance(column.dtype, pd.StringDtype | pd.CategoricalDtype)


def to_arrow(cells: Any) -> Any:
    """A column or array of text as Arrow's, with no copy."""
    array = cells.array if isinstance(cells, pd.Series) else cells
    return pa.array(array if array.dtype == TEXT else array.astype(TEXT))


def from_arrow(texts: Any) -> Any:
    return TEXT.__from_arrow__(texts)


def matches(cells: pd.Series, pattern: str) -> pd.Series:
    """Whether each whole cell matches. Old pandas' `fullmatch` is wrong for "a|b" and missing cells."""
    return cells.str.contains(f"^(?:{pattern})$", na=False)


def tidied(texts: Any) -> Any:
    """Arrow's text without the differences that nobody can see; an empty cell is missing."""
    # The lowest byte, signed and so negative beyond ASCII, is found far faster than any look at the cells.
    buffers = (chunk.buffers()[2] or b"" for chunk in getattr(texts, "chunks", [texts]))
    lowest = min((int(np.frombuffer(each, np.int8).min(initial=127)) for each in buffers), default=127)
    if lowest < 0:
        composed = pd.Series(from_arrow(texts)).str.normalize("NFC")
        texts = pc.replace_substring_regex(
            pa.array(composed.to_numpy(object, na_value=None), texts.type), "[\u00a0\u202f]", " "
        )
    if lowest <= ord(" "):
        texts = pc.utf8_trim(texts, UNSEEN)
    return emptied(texts, pc.equal(texts, _EMPTY))


def emptied(texts: Any, where: Any) -> Any:
    return pc.if_else(where, pa.scalar(None, texts.type), texts) if pc.any(where).as_py() else texts


def without_markers(cells: pd.Series, markers: tuple[str, ...] = MISSING) -> pd.Series:
    return cells.mask(is_marker) if (is_marker := cells.isin(markers)).any() else cells


def is_scalar_column(column: pd.Series) -> bool:
    simple = str | numbers.Number | datetime.date | datetime.time | None
    return column.dtype != object or all(issubclass(kind, simple) for kind in set(map(type, column.dropna())))


def place(index: pd.Index, position: int) -> str:
    file, line = index[position]
    return f"row {line} of {file!r}"


def first_of(column: pd.Series, chosen: pd.Series) -> str:
    """The first chosen cell and its place, for a message."""
    position = int(np.argmax(chosen.to_numpy()))
    return f"{str(column.iloc[position])[:60]!r} in {place(column.index, position)}"


def check_scalars(column: pd.Series) -> None:
    if not is_scalar_column(column):
        raise InputError(
            f"Column {column.name!r} must hold one number, date or text a row; it holds lists, records or "
            "bytes. List it under drop, or spread it over several columns."
        )
