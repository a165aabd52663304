"""The features of Parquet files as partitions, which any process can read by itself."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import accumulate, groupby
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from riskgraph.describe.data import partitions
from riskgraph.describe.reading.cells import blanked, from_arrow, is_text, to_arrow
from riskgraph.describe.reading.columns import with_one_spelling, with_usual_words, without_point_zero
from riskgraph.describe.reading.dates import date_spelling, dates_as_spelled
from riskgraph.describe.reading.format_options import FormatOptions
from riskgraph.describe.reading.large.row_groups import RowGroups, conformed
from riskgraph.describe.reading.large.table import Selection
from riskgraph.describe.reading.large.watched import for_each
from riskgraph.describe.reading.numbers import as_floats, as_numbers
from riskgraph.estimators.inputs.spelling import TEXT, as_text


@dataclass(frozen=True, eq=False)
class Typing:
    """What was decided of a column as a whole, by which any of its rows can be typed without the others.

    Its cells are of the type `saved`, and become `dtype`. The `codes` stand for missing values.
    """

    saved: Any
    codes: Any
    dtype: Any
    date_spelling: str | None = None
    drops_point_zero: bool = False

    @classmethod
    def of(cls, column: pd.Series, codes: Any, typed: Any, options: FormatOptions) -> "Typing":
        """From a column, and what `typed_columns` made of it."""
        saved = TEXT if is_text(column) else column.dtype
        if typed.dtype.kind == "M":
            return cls(saved, codes, typed.dtype, date_spelling=date_spelling(column, options.date_format))
        if typed.dtype == TEXT:
            texts = as_text(column).array
            return cls(saved, codes, TEXT, drops_point_zero=with_one_spelling(texts) is not texts)
        return cls(saved, codes, typed.dtype)

    def apply(self, array: Any, options: FormatOptions) -> Any:
        column = pd.Series(blanked(conformed(array, self.saved, options.decimal), self.codes), copy=False)
        if self.dtype.kind == "f":
            return as_floats(column, options)
        if self.dtype.kind in "iu":
            return as_numbers(column, options).to_numpy(self.dtype)
        if self.dtype.kind == "M":
            return dates_as_spelled(column, self.date_spelling, getattr(self.dtype, "tz", None)).array
        texts = as_text(column).array
        return with_usual_words(
            from_arrow(without_point_zero(to_arrow(texts))) if self.drops_point_zero else texts
        )


class _Piece(NamedTuple):
    """What a partition has of one file: `size` rows. `used` has a bit for each, unless all are used."""

    groups: RowGroups
    size: int
    used: np.ndarray | None


class ParquetPartitions(partitions.Partitions):
    """Row groups, joined up to about `PARTITION_BYTES`. One that is larger is a partition by itself."""

    def __init__(self, selection: Selection, typings: dict[str, Typing], options: FormatOptions) -> None:
        table = selection.table
        self._typings, self._options = typings, options
        self._files = [file.watched for file in table.footers]
        stored = [size for footer in table.footers.values() for size in footer.bytes_of_groups(list(typings))]
        joined: list[list[tuple[RowGroups, np.ndarray]]] = []
        room, nbytes = 0, 0
        for group, rows, size in zip(table.groups, selection.by_group(), stored, strict=True):
            if not rows.any():
                joined.append([])  # so that those of a piece follow each other
                continue
            if not joined or 2 * room < size:
                joined.append([])
            room = (room if joined[-1] else partitions.PARTITION_BYTES) - size
            nbytes += int(size * rows.mean())
            joined[-1].append((group, rows))
        self._pieces = [list(_pieces_of(groups)) for groups in joined if groups]
        sizes = [sum(piece.size for piece in pieces) for pieces in self._pieces]
        self._starts = list(accumulate(sizes, initial=0))
        empty = pd.DataFrame({name: pd.Series(dtype=typing.dtype) for name, typing in typings.items()})
        super().__init__(sizes, empty, nbytes)

    def read(self, number: int, places: Sequence[int] | None = None) -> pd.DataFrame:
        columns = self.empty.columns if places is None else self.empty.columns[list(places)]
        frames = [self._read_piece(piece, list(columns)) for piece in self._pieces[number]]
        frame = frames[0] if len(frames) == 1 else pd.concat(frames)
        frame.index, frame.columns = pd.RangeIndex(self._starts[number], self._starts[number + 1]), columns
        return frame

    def _read_piece(self, piece: _Piece, names: list[str]) -> pd.DataFrame:
        count = len(piece.groups.rows)
        rows = slice(None) if piece.used is None else np.unpackbits(piece.used, count=count).view(bool)
        columns = piece.groups.read(
            names, lambda name, array: self._typings[name].apply(array[rows], self._options)
        )
        return pd.DataFrame(columns, pd.RangeIndex(piece.size), copy=False)

    def check_unchanged(self) -> None:
        for_each(lambda file: file.check_unchanged(), self._files, self._files[0].is_remote)


def _pieces_of(groups: list[tuple[RowGroups, np.ndarray]]) -> Iterator[_Piece]:
    """From row groups that follow each other, and which rows of each are used."""
    for file, of_file in groupby(groups, key=lambda each: each[0].file):
        own, rows = zip(*of_file, strict=True)
        numbers, span = (
            range(own[0].groups.start, own[-1].groups.stop),
            range(own[0].rows.start, own[-1].rows.stop),
        )
        used = np.concatenate(rows)
        yield _Piece(
            RowGroups(file, numbers, span), int(used.sum()), None if used.all() else np.packbits(used)
        )
