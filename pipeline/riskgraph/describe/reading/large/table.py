"""The files of a large table as one, from which a column is read when it is asked for, and not kept."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import lru_cache, partial
from itertools import accumulate, pairwise
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from riskgraph.describe.reading.cells import Cells, blanked, joined_column
from riskgraph.describe.reading.format_options import FormatOptions
from riskgraph.describe.reading.header import refuse_sums
from riskgraph.describe.reading.large.footers import Footer
from riskgraph.describe.reading.large.row_groups import RowGroups, TableFile, conformed
from riskgraph.describe.reading.large.watched import for_each
from riskgraph.describe.reading.sources import BYTES_A_CELL, MemoryLimit
from riskgraph.estimators.inputs.spelling import is_untyped


class ParquetTable:
    """Files, end to end. `groups` are their row groups, and `starts` the first row of each in the table.

    `parts` has a specimen of each file's cells, with the columns that its folders give.
    """

    def __init__(self, footers: list[Footer], parts: list[Cells], decimal: str, limit: MemoryLimit) -> None:
        self.decimal, self.limit, self.is_remote = decimal, limit, footers[0].watched.is_remote
        self.footers: dict[TableFile, Footer] = {}
        for footer, cells in zip(footers, parts, strict=True):
            constants = {name: array for name, array in cells.arrays.items() if name not in footer.fields}
            self.footers[TableFile(footer.watched, footer.name, footer.fields, constants)] = footer
        self.groups = [
            RowGroups(file, range(number, number + 1), range(*ends))
            for file, footer in self.footers.items()
            for number, ends in enumerate(pairwise(accumulate(footer.sizes, initial=0)))
        ]
        self.starts = list(accumulate((len(group.rows) for group in self.groups), initial=0))
        # The columns whose type is known so far.
        self.specimens = {}
        unsure = set().union(*(footer.unsure for footer in footers))
        for name in parts[0].arrays.keys() - unsure:
            arrays = list({str(each.arrays[name].dtype): each.arrays[name] for each in parts}.values())
            if len(arrays) == 1 or all(each.dtype.kind in "iuf" for each in arrays):
                self.specimens[name] = joined_column(arrays, decimal)

    def column(self, name: str) -> Any:
        pieces = for_each(partial(self.column_of_file, name=name), list(self.footers), self.is_remote)
        array = joined_column(pieces, self.decimal)
        self.specimens.setdefault(name, no_rows(array))
        del pieces
        pa.default_memory_pool().release_unused()
        return array

    def column_of_file(self, file: TableFile, name: str) -> Any:
        footer = self.footers[file]
        whole = RowGroups(file, range(len(footer.sizes)), range(sum(footer.sizes)))
        return whole.read([name], footer=footer.metadata)[name]

    def numbers_at(self, name: str, is_wanted: np.ndarray) -> Any:
        """Some rows of a column of numbers, read from only the row groups that have any."""

        def read(wanted: tuple[RowGroups, np.ndarray]) -> Any:
            group, rows = wanted
            array = group.read([name], footer=self.footers[group.file].metadata)[name]
            return conformed(array[rows], self.specimens[name].dtype, self.decimal)

        wanted = [each for each in zip(self.groups, self.by_group(is_wanted), strict=True) if each[1].any()]
        return joined_column(for_each(read, wanted, self.is_remote), self.decimal)

    def by_group(self, values: np.ndarray) -> list[np.ndarray]:
        return np.split(values, self.starts[1:-1])


class _OnDemand(Mapping[str, Any]):
    """Columns by name, each of which is loaded whenever it is asked for."""

    def __init__(self, names: Iterable[str], load: Callable[[str], Any]) -> None:
        self._names, self._load = dict.fromkeys(names), load

    def __getitem__(self, name: str) -> Any:
        return self._load(name)

    def __contains__(self, name: object) -> bool:
        return name in self._names

    def __iter__(self) -> Iterator[str]:
        return iter(self._names)

    def __len__(self) -> int:
        return len(self._names)


@dataclass(frozen=True, eq=False, repr=False)
class Selection:
    """The `rows` of a table that are used, or None for all, and what finds each column's missing codes."""

    table: ParquetTable
    rows: np.ndarray | None = None
    finders: Mapping[str, Callable[[Any], Any]] = field(default_factory=dict)

    def column(self, name: str) -> Any:
        return self.column_and_codes(name)[0]

    def column_and_codes(self, name: str) -> tuple[Any, Any]:
        """A column, and the values that are missing in it since they are codes."""
        known = self.table.specimens.get(name)
        if self.rows is not None and known is not None and known.dtype.kind in "iuf":
            codes = self.codes(name, known)
            return blanked(self.table.numbers_at(name, self.rows), codes), codes
        array = self.table.column(name)
        array = blanked(array, codes := self.codes(name, array))
        return array if self.rows is None else array[self.rows], codes

    def by_group(self) -> list[np.ndarray]:
        """Which rows of each row group are used."""
        return self.table.by_group(
            np.broadcast_to(True, self.table.starts[-1]) if self.rows is None else self.rows
        )

    def codes(self, name: str, array: Any) -> Any:
        return self.finders[name](array) if name in self.finders else ()


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class CellsInPlace(Cells):
    """Cells that stay in their files. Each look at one of the `arrays` reads it."""

    arrays: Any
    selection: Selection

    def specimen(self, name: str) -> Any:
        if name not in (table := self.selection.table).specimens:
            table.column(name)
        return table.specimens[name]

    def at_hand(self, name: str) -> Cells:
        return Cells({name: self.arrays[name]}, self.places)

    def only(self, names: Iterable[str]) -> Cells:
        return replace(self, arrays=_OnDemand(names, self.selection.column))

    def take(self, rows: np.ndarray | slice) -> Cells:
        is_used = np.zeros(self.selection.table.starts[-1], dtype=bool)
        is_used[rows if self.selection.rows is None else np.flatnonzero(self.selection.rows)[rows]] = True
        return replace(self, selection=replace(self.selection, rows=is_used), places=self.places[rows]).only(
            self.arrays
        )

    def without(self, finders: Mapping[str, Callable[[Any], Any]]) -> Cells:
        return replace(self, selection=replace(self.selection, finders=finders)).only(self.arrays)


def in_place(
    footers: list[Footer], parts: list[Cells], joined: Cells, options: FormatOptions, limit: MemoryLimit
) -> Cells:
    """The cells of files that have rows. `parts` are their specimens; `joined` says how they were read."""
    table = ParquetTable(footers, parts, options.decimal, limit)
    limit.expect(BYTES_A_CELL * table.starts[-1])
    sizes = [sum(footer.sizes) for footer in footers]
    files = np.repeat(np.arange(len(sizes), dtype=np.min_scalar_type(-len(sizes))), sizes)
    rows = np.concatenate([np.arange(1, size + 1, dtype=np.min_scalar_type(-size - 1)) for size in sizes])
    levels = [[footer.name for footer in footers], pd.RangeIndex(max(sizes) + 1)]
    places = pd.MultiIndex(levels, [files, rows], verify_integrity=False)
    for (file, footer), ends in zip(
        table.footers.items(), pairwise(accumulate(sizes, initial=0)), strict=True
    ):
        # A row of totals is looked for only in these: decimals, durations and the like.
        cells = footer.specimens
        names = [
            n for n in cells.arrays if cells.is_plain(n) or (n in footer.unsure and is_untyped(cells[n]))
        ]
        arrays: Any = _OnDemand(names, lru_cache(1)(partial(table.column_of_file, file)))
        refuse_sums(Cells(arrays, places[slice(*ends)]), options)
    return CellsInPlace(**vars(replace(joined, places=places)), selection=Selection(table)).only(
        parts[0].arrays
    )


def no_rows(array: Any) -> Any:
    """An array of the same type that keeps none of its memory."""
    if isinstance(array.dtype, pd.CategoricalDtype):
        return pd.Categorical([])
    return np.empty(0, array.dtype) if isinstance(array, np.ndarray) else pd.array([], array.dtype)
