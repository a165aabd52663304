"""What the footers of Parquet files tell: whether the table is large, its columns, and bounds on them."""

import math
from collections.abc import Sequence
from pathlib import PurePosixPath
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from pyarrow import parquet

from riskgraph.credentials import shown_path
from riskgraph.describe.data import partitions
from riskgraph.describe.reading.cells import is_text
from riskgraph.describe.reading.formats import PARQUET, bytes_in_memory
from riskgraph.describe.reading.large.row_groups import as_cells, index_fields
from riskgraph.describe.reading.large.watched import WatchedFile, for_each
from riskgraph.describe.reading.sources import BYTES_A_CELL, Source, explained_errors


class Statistics(NamedTuple):
    """Of a column of numbers in one row group. With no value, the ends are NaN."""

    low: float
    high: float
    nulls: int


class Footer:
    """A file, with what is known of it before any of its rows are read."""

    def __init__(self, watched: WatchedFile, name: str) -> None:
        self.watched, self.name = watched, name
        self.metadata = watched.read(parquet.read_metadata)
        self.sizes = [self.metadata.row_group(at).num_rows for at in range(self.metadata.num_row_groups)]

    def describe(self) -> None:
        """Finds the columns, as `specimens` of a row, and the `fields` of the file that hold them.

        Those that come from pandas' index have no field. The type of the `unsure` depends on their values,
        as a column of decimals is text if it has none.
        """
        schema = self.metadata.schema.to_arrow_schema()
        self._leaves = {self.metadata.schema.column(at).path: at for at in range(self.metadata.num_columns)}
        index = index_fields(schema)
        # An index of days or periods counts as dates only if it has no gap.
        whole = [
            f.name for f in schema if f.name in index and _is_counted(f.type) and not self._has_nulls(f.name)
        ]
        row = [pa.array([0], f.type) if f.name in whole else pa.nulls(1, f.type) for f in schema]
        table = pa.Table.from_arrays(row, schema=schema).slice(0, min(1, self.metadata.num_rows))
        with explained_errors("", self.watched.shown):
            self.specimens = as_cells(table, 0, self.name, with_index=True)
        own = [name for name in schema.names if name not in index]
        names = [name for name in self.specimens.arrays if name not in self.specimens.added]
        self.fields: dict[str, str | None] = dict.fromkeys(self.specimens.arrays)
        self.fields |= zip(reversed(names), reversed(own), strict=False)
        kinds = {name: schema.field(field).type for name, field in self.fields.items() if field is not None}
        self.unsure = {name for name in self.fields if name not in kinds or _is_unsure(kinds[name])}
        for name, kind in kinds.items():
            if pa.types.is_nested(kind) or pa.types.is_binary(kind) or pa.types.is_large_binary(kind):
                self.specimens.arrays[name] = np.empty(len(table), dtype=object)

    def _has_nulls(self, field: str) -> bool:
        chunks = self._chunks(field)
        return any(each.is_stats_set and each.statistics.null_count for each in chunks)

    def _chunks(self, field: str) -> list[Any]:
        return [self.metadata.row_group(at).column(self._leaves[field]) for at in range(len(self.sizes))]

    def statistics(self, name: str) -> list[Statistics] | None:
        """Of each row group, if the column holds numbers and the file's writer noted them all."""
        if (field := self.fields.get(name)) is None or field not in self._leaves:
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

    def footer(source: Source) -> Footer:
        return Footer(WatchedFile(source, source.name if len(sources) > 1 else shown_path(path)), source.name)

    footers = for_each(footer, sources, sources[0].filesystem.async_impl)
    if sum(bytes_in_memory(each.metadata) for each in footers) <= partitions.LARGE_BYTES:
        return []
    for each in footers:
        each.describe()
    return footers


def _is_counted(kind: pa.DataType) -> bool:
    return pa.types.is_date(kind) or getattr(kind, "storage_type", kind) == pa.int64()


def _is_unsure(kind: pa.DataType) -> bool:
    return pa.types.is_decimal(kind) or isinstance(kind, pa.BaseExtensionType)
