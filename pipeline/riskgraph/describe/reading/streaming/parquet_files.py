"""Large Parquet files as parts that a worker can read for itself."""

import io
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from itertools import accumulate
from typing import IO, Any

import numpy as np
import pyarrow as pa
from pyarrow import parquet

from riskgraph.describe.data import partitions
from riskgraph.describe.data.parts import PartMap, StoredPart
from riskgraph.describe.reading.cells import Cells, places_in
from riskgraph.describe.reading.files import with_folder_columns, with_rows, without_thousands
from riskgraph.describe.reading.format_options import FormatOptions
from riskgraph.describe.reading.formats import bytes_in_memory
from riskgraph.describe.reading.header import folded
from riskgraph.describe.reading.large.footers import Footer
from riskgraph.describe.reading.large.row_groups import as_cells, index_fields
from riskgraph.describe.reading.large.watched import WatchedFile
from riskgraph.describe.reading.new_rows import matched_columns
from riskgraph.describe.reading.sources import MemoryLimit, Source, explained_errors, shown_name
from riskgraph.describe.reading.streaming.telling_rows import TellingRows

# For each column of a large row group. A request to a bucket costs more than a read from a disk.
_BUFFER_BYTES, _REMOTE_BUFFER_BYTES = 2**16, 2**20


class ParquetFiles:
    """The files at `path`, of which only the features in `columns` and the `id` are read."""

    def __init__(
        self,
        path: str,
        sources: list[Source],
        footers: list[Footer],
        columns: dict[str, str],
        id: str | None,
        max_gb: float | None,
    ) -> None:
        if max_gb is not None:
            MemoryLimit(max_gb, shown_name(path)).expect(
                sum(bytes_in_memory(each.metadata) for each in footers)
            )
        specimens = (
            with_folder_columns(footer.specimens, source, columns)
            for footer, source in zip(footers, sources, strict=True)
        )
        self._files = [(footers[at], cells) for at, cells in with_rows(path, sources, specimens).items()]
        self._path, self._columns, self._id = path, columns, id

    def telling_rows(self, options: FormatOptions, map_parts: PartMap) -> Cells:
        names = list(self._files[0][1].arrays)
        if options.header is not False:
            matched_columns(shown_name(self._path), self._columns, names)
            wanted = {folded(name) for name in (*self._columns, self._id) if name is not None}
            names = [name for name in names if folded(name) in wanted]
        telling = TellingRows(self._columns, self._id, options)
        of_piece = partial(_telling_rows, self._columns, self._id, options)
        for cells in map_parts(of_piece, self.parts(options, names), is_quick=True):
            telling.add(cells)
        how = list(dict.fromkeys(words for _, cells in self._files for words in cells.how))
        return replace(telling.cells(names), how=how)

    def check_totals(self, options: FormatOptions) -> None:
        """Programs write Parquet, and add no row of totals."""

    def parts(self, options: FormatOptions, names: list[str]) -> Iterator["_RowGroups"]:
        for footer, specimens in self._files:
            stored = [name for name in names if name in footer.fields]
            constants = {name: specimens.arrays[name] for name in names if name not in stored}
            fields = {name: footer.fields[name] for name in stored}
            starts, sizes = list(accumulate(footer.sizes, initial=0)), footer.bytes_of_groups(names)
            first, size = 0, 0
            for end, own in enumerate(sizes, 1):
                size += own
                if end < len(sizes) and size + sizes[end] <= partitions.PARTITION_BYTES:
                    continue
                if rows := range(starts[first], starts[end]):
                    # To read a row group in pieces, Arrow holds pages of every column, so they are smaller.
                    pieces = (
                        1 if size <= partitions.PARTITION_BYTES else 2 * size // partitions.PARTITION_BYTES
                    )
                    groups = range(first, end)
                    yield _RowGroups(
                        footer.watched, footer.name, fields, constants, groups, rows, pieces, options
                    )
                first, size = end, 0


def _telling_rows(columns: dict[str, str], id: str | None, options: FormatOptions, cells: Cells) -> Cells:
    telling = TellingRows(columns, id, options)
    telling.add(cells)
    return telling.cells(cells.arrays)


@dataclass(frozen=True, eq=False, repr=False)
class _RowGroups(StoredPart):
    """Row groups that follow each other, and hold these `rows` of a file. A large one is read in pieces.

    `fields` has each column's name in the file, or None for pandas' index, and `constants` those of folders.
    """

    watched: WatchedFile
    name: str
    fields: dict[str, str | None]
    constants: dict[str, Any]
    groups: range
    rows: range
    count: int
    options: FormatOptions

    def pieces(self) -> Iterator[Cells]:
        with explained_errors("", self.watched.shown):
            is_whole, is_remote = self.count == 1, self.watched.is_remote
            file = parquet.ParquetFile(
                _Ranges(self.watched),
                pre_buffer=is_whole and is_remote,
                buffer_size=0 if is_whole else _REMOTE_BUFFER_BYTES if is_remote else _BUFFER_BYTES,
            )
            schema, start = file.schema_arrow, self.rows.start
            fields = [field for field in self.fields.values() if field is not None]
            with_index = len(fields) < len(self.fields)
            # An index may take no field, and then another must count the rows.
            fields = fields + index_fields(schema) * with_index or schema.names[:1]
            size = -(-len(self.rows) // self.count)
            for batch in file.iter_batches(size, self.groups, fields, use_threads=False):
                table = pa.Table.from_batches([batch]).replace_schema_metadata(schema.metadata)
                cells = as_cells(table, start, self.name, with_index).only(self.fields)
                folders = {
                    name: each.take(np.zeros(len(table), int)) for name, each in self.constants.items()
                }
                places = places_in(self.name, np.arange(start + 1, (start := start + len(table)) + 1))
                cells = without_thousands(replace(cells, places=places), self.options)
                pa.default_memory_pool().release_unused()
                yield replace(cells, arrays=cells.arrays | folders)


class _Ranges(io.RawIOBase):
    """A watched file that can stay open: each read waits out an outage, and checks that it is unchanged."""

    def __init__(self, watched: WatchedFile) -> None:
        self._watched, self._at = watched, 0
        self._size = watched.read(lambda file: file.seek(0, io.SEEK_END))

    def readable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        self._at = offset + (0, self._at, self._size)[whence]
        return self._at

    def read(self, size: int = -1) -> bytes:
        def read_from(file: IO[bytes]) -> bytes:
            file.seek(self._at)
            return file.read(size)

        content = self._watched.read(read_from)
        self._at += len(content)
        return content
