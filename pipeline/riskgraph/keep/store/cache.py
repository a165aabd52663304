"""The fit cache: Parquet segments that are written once, named by their content, and safe to delete."""

import re
import time
from collections.abc import Iterator

import pyarrow as pa
import pyarrow.parquet as pq

from riskgraph.keep.store.cache_entry import MODEL, CacheEntry
from riskgraph.keep.store.cache_index import INDEX_PATTERN, CacheIndex, read_checked, write_checked
from riskgraph.keep.store.location import STAMP_PATTERN, StoreLocation

SEGMENT_PATTERN = STAMP_PATTERN + r"-[0-9a-f]{32}\.(parquet|model)"
FOLDER = "cache/1"
_FLUSH_SECONDS = 2.0
_FIRST_BYTES, _SEGMENT_BYTES = 4 * 2**20, 32 * 2**20
_FEW_SEGMENTS = 8
# Parquet would copy a model several times, so a large one is a file of its own, which its entry names.
_LARGE_MODEL, _MODEL_FILE = 2**20, b"model file"
_SCHEMA = pa.schema(
    {
        "train": pa.binary(),
        "test": pa.binary(),
        "fits": pa.list_(pa.binary()),
        "seconds": pa.list_(pa.float32()),
        "warnings": pa.list_(pa.string()),
        "layout": pa.int8(),
        "packed": pa.large_binary(),
        "reads": pa.large_binary(),
        "inputs": pa.binary(),
    }
)


class FitCache:
    """Reads the segments that were there when it was opened. `used` names the files that it read or wrote."""

    def __init__(self, location: StoreLocation) -> None:
        self._location = location
        names = location.names(FOLDER, f"{SEGMENT_PATTERN}|{INDEX_PATTERN}")
        segments, indexes = ([name for name in names if name.endswith(end)] for end in (".parquet", ".index"))
        self._index = CacheIndex(location, FOLDER, segments, indexes) if segments else None
        self._waiting: list[CacheEntry] = []
        self._waiting_bytes = self._written_bytes = 0
        self._flushed = time.monotonic()
        self._written: dict[str, int] = {}
        self.used: set[str] = set()

    def find(self, trains: set[bytes], fits: set[bytes]) -> Iterator[tuple[list[str], CacheEntry]]:
        """Entries for these training sets and fits, each with its files. Damaged files are passed over."""
        for name in self._index.segments_with(trains, fits) if self._index and trains else ():
            if (table := self._read(name)) is None:
                continue
            wanted = table.filter([train in trains for train in table["train"].to_pylist()])
            for row in zip(*(column.to_pylist() for column in wanted.columns), strict=True):
                if (entry := CacheEntry(*row)).test != _MODEL_FILE:
                    yield [name], entry
                elif entry.fits[0] in fits and (model := self._read_model(entry)) is not None:
                    yield [name, entry.packed.decode()], entry._replace(test=MODEL, packed=model)

    def add(self, entry: CacheEntry) -> None:
        if entry.test == MODEL and len(entry.packed) > _LARGE_MODEL:
            self.used.add(file := write_checked(self._location, FOLDER, entry.packed, "model"))
            entry = entry._replace(test=_MODEL_FILE, packed=file.encode())
        self._waiting.append(entry)
        self._waiting_bytes += len(entry.packed) + len(entry.reads)

    def flush(self, now: bool = False) -> None:
        # The first segments are small, so that a short run does not leave all its writing to the end.
        is_full = self._waiting_bytes > min(_SEGMENT_BYTES, max(_FIRST_BYTES, self._written_bytes))
        is_due = is_full or time.monotonic() - self._flushed > _FLUSH_SECONDS
        if self._waiting and (now or is_due):
            self._write(
                pa.table(dict(zip(_SCHEMA.names, zip(*self._waiting, strict=True), strict=True)), _SCHEMA)
            )
            self._waiting, self._waiting_bytes, self._flushed = [], 0, time.monotonic()

    def compact(self) -> None:
        """Joins the small segments of a long run, and brings the index up to date."""
        groups: list[list[str]] = [[]]
        size = 0
        for name, length in self._written.items():
            if size + length > _SEGMENT_BYTES:
                groups.append([])
                size = 0
            groups[-1].append(name)
            size += length
        for names in (group for group in groups if len(group) > _FEW_SEGMENTS):
            if tables := [table for name in names if (table := self._read(name)) is not None]:
                self._write(pa.concat_tables(tables))
            for name in names:
                self._location.remove(f"{FOLDER}/{name}")
                self.used.discard(name)
                del self._written[name]
        if self._index is not None:
            self._index.save()

    def _write(self, table: pa.Table) -> None:
        sink = pa.BufferOutputStream()
        pq.write_table(table, sink, compression="none", use_dictionary=["reads"], write_statistics=False)
        content = sink.getvalue().to_pybytes()
        name = write_checked(self._location, FOLDER, content, "parquet")
        self._written[name] = len(content)
        self._written_bytes += len(content)
        self.used.add(name)

    def _read(self, name: str) -> pa.Table | None:
        content = read_checked(self._location, f"{FOLDER}/{name}")
        return None if content is None else pq.ParquetFile(pa.BufferReader(content)).read(use_threads=False)

    def _read_model(self, entry: CacheEntry) -> bytes | None:
        name = entry.packed.decode()
        return (
            read_checked(self._location, f"{FOLDER}/{name}") if re.fullmatch(SEGMENT_PATTERN, name) else None
        )
