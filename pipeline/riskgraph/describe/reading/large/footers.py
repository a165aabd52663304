"""What the footers of Parquet files tell: whether the table is large, its columns, and bounds on them."""

import math
import re
from collections.abc import Sequence
from pathlib import PurePosixPath
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from pyarrow import parquet

from riskgraph.credentials import shown_path
from riskgraph.describe.data import partitions
from riskgraph.describe.reading.cells import Cells, is_text
from riskgraph.describe.reading.formats import PARQUET, bytes_in_memory
from riskgraph.describe.reading.large.row_groups import as_cells, index_fields
from riskgraph.describe.reading.large.watched import WatchedFile, for_each
from riskgraph.describe.reading.sources import BYTES_A_CELL, Source, explained_errors


class Statistics(NamedTuple):
    """Of a column of numbers in one row group. With no value, the ends are NaN."""

    low: float
    high: float
    nulls: int


class _Columns(NamedTuple):
    """A file's columns: `specimens` of one row, and the `fields` that hold them, but for pandas' index.

    The type of the `unsure` depends on their values, as a column of decimals is text if it has none.
    """

    specimens: Cells
    fields: dict[str, str | None]
    unsure: set[str]


class Footer:
    """A file, with what is known of it before any of its rows are read.

    Its `_Columns` are taken from those `known` of other files if they are alike, since files may be many.
    """

    def __init__(
        self, watched: WatchedFile, name: str, metadata: parquet.FileMetaData, known: dict[Any, _Columns]
    ) -> None:
        self.watched, self.name, self.metadata = watched, name, metadata
        self.sizes = [metadata.row_group(at).num_rows for at in range(metadata.num_row_groups)]
        self._leaves = {metadata.schema.column(at).path: at for at in range(metadata.num_columns)}
        schema = metadata.schema.to_arrow_schema()
        self._numbers = {
            f.name for f in schema if pa.types.is_integer(f.type) or pa.types.is_floating(f.type)
        }
        # An index of days or periods counts as dates only if it has no gap.
        whole = [
            n for n in index_fields(schema) if _is_counted(schema.field(n).type) and not self._has_nulls(n)
        ]
        rows = min(1, metadata.num_rows)
        saved = re.sub(rb'"(?:start|stop)": \d+', b"", (schema.metadata or {}).get(b"pandas", b""))
        if (key := (schema.remove_metadata().serialize().to_pybytes(), saved, *whole, rows)) not in known:
            with explained_errors("", watched.shown):
                known[key] = _columns_of(schema, whole, rows, name)
        self.specimens, self.fields, self.unsure = known[key]

    def _has_nulls(self, field: str) -> bool:
        chunks = self._chunks(field)
        return any(each.is_stats_set and each.statistics.null_count for each in chunks)

    def _chunks(self, field: str) -> list[Any]:
        return [self.metadata.row_group(at).column(self._leaves[field]) for at in range(len(self.sizes))]

    def statistics(self, name: str) -> list[Statistics] | None:
        """Of each row group, if the column holds numbers and the file's writer noted them all."""
        if (field := self.fields.get(name)) is None or field not in self._numbers:
            return None
        found = []
        for size, chunk in zip(self.sizes, self._chunks(field), strict=True):
            noted = chunk.statistics
            if size == 0 or (noted is not None and noted.null_count == size):
                found.append(Statistics(math.nan, math.nan, size))
                continue
            if noted is None or not (noted.has_min_max and noted.has_null_count):
                return None
            if not (isinstance(noted.min, int | float) and noted.min <= noted.max):  # old writers noted NaN
                return None
            found.append(Statistics(noted.min, noted.max, noted.null_count))
        return found

    def bytes_of_groups(self, names: Sequence[str]) -> list[int]:
        """About how much memory these columns take in each row group."""
        texts = [
            self._chunks(field)
            for name in names
            if (field := self.fields.get(name)) is not None and is_text(self.specimens.arrays[name])
        ]
        return [
            BYTES_A_CELL * rows * len(names) + sum(chunks[at].total_uncompressed_size for chunks in texts)
            for at, rows in enumerate(self.sizes)
        ]


def large_parquet(path: str, sources: list[Source]) -> list[Footer]:
    """The files' footers if all are Parquet that can be read in parts, and together large. Otherwise none."""
    is_parquet = all(PurePosixPath(source.path).suffix.lower() in PARQUET for source in sources)
    if not is_parquet or sources[0].is_on_web or "::" in path:
        return []

    files = [WatchedFile(each, each.name if len(sources) > 1 else shown_path(path)) for each in sources]
    found = for_each(lambda file: file.read(parquet.read_metadata), files, files[0].is_remote)
    if sum(map(bytes_in_memory, found)) <= partitions.LARGE_BYTES:
        return []
    known: dict[Any, _Columns] = {}
    return [
        Footer(file, source.name, each, known)
        for file, source, each in zip(files, sources, found, strict=True)
    ]


def _columns_of(schema: pa.Schema, whole: list[str], rows: int, file: str) -> _Columns:
    """From a made-up row, in which only the fields that are `whole` have a value."""
    row = [pa.array([0], each.type) if each.name in whole else pa.nulls(1, each.type) for each in schema]
    specimens = as_cells(pa.Table.from_arrays(row, schema=schema).slice(0, rows), 0, file, with_index=True)
    # The levels of a named index come first.
    names = [name for name in specimens.arrays if name not in specimens.added]
    index = index_fields(schema)
    own = dict(
        zip(reversed(names), reversed([each for each in schema if each.name not in index]), strict=False)
    )
    unsure = specimens.arrays.keys() - own.keys()
    for name, field in own.items():
        if pa.types.is_decimal(field.type) or isinstance(field.type, pa.BaseExtensionType):
            unsure.add(name)
        elif pa.types.is_nested(field.type) or "binary" in str(field.type):
            specimens.arrays[name] = np.empty(rows, dtype=object)
    return _Columns(
        specimens, {name: own[name].name if name in own else None for name in specimens.arrays}, unsure
    )


def _is_counted(kind: pa.DataType) -> bool:
    return pa.types.is_date(kind) or getattr(kind, "storage_type", kind) == pa.int64()
