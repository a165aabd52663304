"""Reads some columns of some row groups of a Parquet file, as they are when the whole file is read."""

import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import IO, Any

import numpy as np
import pandas as pd
import pyarrow as pa
from pyarrow import parquet

from riskgraph.describe.data import partitions
from riskgraph.describe.reading.cells import Cells
from riskgraph.describe.reading.formats import as_saved
from riskgraph.describe.reading.large.watched import WatchedFile
from riskgraph.describe.reading.sources import BYTES_A_CELL
from riskgraph.estimators.inputs.spelling import TEXT, as_text

# With a buffer, the first rows of a row group can be read without the rest.
_BUFFER_BYTES = 2**16


@dataclass(frozen=True, eq=False, repr=False)
class TableFile:
    """One of a table's files.

    `fields` gives each column its name in the file, or None if it comes from pandas' index. A column that
    a folder's name gives is among the `constants` instead, as an array of one row.
    """

    watched: WatchedFile
    name: str
    fields: dict[str, str | None]
    constants: dict[str, Any]


@dataclass(frozen=True, eq=False, repr=False)
class RowGroups:
    """Row groups that follow each other in a file. They hold its `rows`."""

    file: TableFile
    groups: range
    rows: range

    def read(
        self,
        names: Sequence[str],
        convert: Callable[[str, Any], Any] = lambda name, array: array,
        footer: parquet.FileMetaData | None = None,
        head: int | None = None,
    ) -> dict[str, Any]:
        """What `convert` makes of each column, or of its first `head` rows. A `footer` saves reading it."""
        size, constants = min(head or len(self.rows), len(self.rows)), self.file.constants
        found = {n: convert(n, constants[n].take(np.zeros(size, int))) for n in names if n in constants}
        stored = [name for name in names if name not in constants]
        # A column is copied several times on its way, so those of a huge row group go a few at a time.
        step = max(1, partitions.PARTITION_BYTES // (BYTES_A_CELL * size))

        def read_from(file: IO[bytes]) -> None:
            joins_requests = self.file.watched.is_remote and head is None
            buffer = _BUFFER_BYTES if head else 0
            opened = parquet.ParquetFile(file, metadata=footer, pre_buffer=joins_requests, buffer_size=buffer)
            for start in range(0, len(stored), step):
                some = stored[start : start + step]
                arrays = self._cells(opened, some, head).arrays
                found.update({name: convert(name, arrays.pop(name)) for name in some})

        if stored:
            self.file.watched.read(read_from)
        return {name: found[name] for name in names}

    def _cells(self, opened: parquet.ParquetFile, names: list[str], head: int | None) -> Cells:
        schema = opened.schema_arrow
        fields = [field for name in names if (field := self.file.fields[name]) is not None]
        if with_index := len(fields) < len(names):
            # An index may take no field, and then another must count the rows.
            fields = fields + index_fields(schema) or schema.names[:1]
        if head is None:
            table = opened.read_row_groups(self.groups, fields, use_threads=False)
        else:
            batches = opened.iter_batches(head, self.groups, fields, use_threads=False)
            table = pa.Table.from_batches([next(batches)])
        table = table.replace_schema_metadata(schema.metadata)
        return as_cells(table, self.rows.start, self.file.name, with_index)


def index_fields(schema: pa.Schema) -> list[str]:
    return [each for each in (schema.pandas_metadata or {}).get("index_columns", ()) if isinstance(each, str)]


def as_cells(table: pa.Table, first_row: int, file: str, with_index: bool) -> Cells:
    """Some of a file's rows and columns. What pandas noted of the whole file is cut down to match."""
    if saved := table.schema.pandas_metadata:
        fields = set(table.schema.names)
        saved["columns"] = [
            each for each in saved["columns"] if each.get("field_name", each["name"]) in fields
        ]
        saved["index_columns"] = saved["index_columns"] if with_index else []
        for index in saved["index_columns"]:
            if isinstance(index, dict):
                index["start"] += first_row * index["step"]
                index["stop"] = index["start"] + len(table) * index["step"]
        table = table.replace_schema_metadata({"pandas": json.dumps(saved)})
    # pandas converts a table in the way of `read_parquet` only if it reads it itself.
    content, options = pa.BufferOutputStream(), pa.ipc.IpcWriteOptions(unify_dictionaries=True)
    with pa.ipc.new_file(content, table.schema, options=options) as writer:
        writer.write_table(table)
    frame = pd.read_feather(
        pa.BufferReader(content.getvalue()), use_threads=False, dtype_backend="numpy_nullable"
    )
    return as_saved(frame, table.schema, file)


def conformed(array: Any, dtype: Any, decimal: str) -> Any:
    """Some rows of a column, as they are once its files are joined into one of this type."""
    if array.dtype == dtype:
        return array
    column = pd.Series(array, copy=False)
    if isinstance(dtype, np.dtype) and dtype.kind == "f":
        return column.astype(dtype).to_numpy()
    return (as_text(column, decimal) if dtype == TEXT else column.astype(dtype)).array
