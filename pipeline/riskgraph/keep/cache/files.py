"""The fit cache's files: Parquet that is written once, named by its content, and safe to delete."""

import datetime
import re
import threading
import time
from collections.abc import Iterator
from typing import NamedTuple

import pyarrow as pa
import pyarrow.parquet as pq

from riskgraph.keep.cache.index import INDEX_PATTERN, CacheIndex, read_checked, write_checked
from riskgraph.keep.store.location import STAMP_PATTERN, StoreLocation, time_of
from riskgraph.keep.store.reader import read_each, read_marker, run_ids

FILE_PATTERN = STAMP_PATTERN + r"-[0-9a-f]{32}\.(parquet|model)"
FOLDER = "cache/1"
# How the key of a part begins if it holds a pickled model. That is copied, and never unpickled, by a run.
MODEL = b"model"
_FLUSH_SECONDS = 2.0
_FIRST_BYTES, _FILE_BYTES = 4 * 2**20, 32 * 2**20
_FEW_FILES = 8
# Parquet would copy a model several times, so a large one is a file of its own, which its part names.
_LARGE_MODEL, _IN_OWN_FILE = 2**20, -1
_SCHEMA = pa.schema(
    {
        "train": pa.binary(),
        "fit": pa.binary(),
        "seconds": pa.float32(),
        "warning": pa.string(),
        "reads": pa.large_binary(),
        "keys": pa.list_(pa.binary()),
        "codes": pa.list_(pa.int8()),
        "contents": pa.list_(pa.large_binary()),
    }
)

# A code that says how to read some bytes, and those bytes.
Part = tuple[int, bytes]


class CacheRow(NamedTuple):
    """One fit's result, with keys in place of numbers. `reads` lists what else it read, as JSON."""

    train: bytes
    fit: bytes
    seconds: float
    warning: str
    reads: bytes
    parts: dict[bytes, Part]


class CacheFiles:
    """Reads the files that were there when it was opened. `used` names those that it read or wrote.

    A second thread may `flush`.
    """

    def __init__(self, location: StoreLocation) -> None:
        self._location = location
        names = location.names(FOLDER, f"{FILE_PATTERN}|{INDEX_PATTERN}")
        files, indexes = ([name for name in names if name.endswith(end)] for end in (".parquet", ".index"))
        self._index = CacheIndex(location, FOLDER, files, indexes) if files else None
        self._waiting: list[CacheRow] = []
        self._waiting_bytes = self._written_bytes = 0
        self._flushed = time.monotonic()
        self._written: dict[str, int] = {}
        self._lock = threading.Lock()
        self.used: set[str] = set()

    @property
    def is_empty(self) -> bool:
        return self._index is None

    def find(self, trains: set[bytes], fits: set[bytes]) -> Iterator[list[tuple[CacheRow, list[str]]]]:
        """A file at a time, the rows of these training sets and fits, each with the files that it came from.

        Damaged files are passed over.
        """
        for name in self._index.files_with(trains, fits) if self._index and trains else ():
            if (table := self._read(name)) is None:
                continue
            keys = zip(table["train"].to_pylist(), table["fit"].to_pylist(), strict=True)
            table, rows = table.filter([train in trains and fit in fits for train, fit in keys]), []
            for *facts, keys, codes, contents in zip(
                *(each.to_pylist() for each in table.columns), strict=True
            ):
                parts, names = dict(zip(keys, zip(codes, contents, strict=True), strict=True)), [name]
                if _IN_OWN_FILE in codes:
                    key = keys[codes.index(_IN_OWN_FILE)]
                    names.append(parts.pop(key)[1].decode())
                    if (model := self._read_model(names[-1])) is not None:
                        parts[key] = 0, model
                rows.append((CacheRow._make([*facts, parts]), names))
            yield rows

    def add(self, row: CacheRow) -> None:
        size = len(row.reads)
        for key, (_, content) in row.parts.items():
            if len(content) > _LARGE_MODEL and key.startswith(MODEL):
                self.used.add(file := write_checked(self._location, FOLDER, content, "model"))
                row = row._replace(parts=row.parts | {key: (_IN_OWN_FILE, file.encode())})
            else:
                size += len(content)
        with self._lock:
            self._waiting.append(row)
            self._waiting_bytes += size

    def flush(self, now: bool = False) -> None:
        """Unless it must be `now`, it does not wait for another thread."""
        if not self._lock.acquire(blocking=now):
            return
        try:
            # The first files are small, so that a short run does not leave all its writing to the end.
            is_full = self._waiting_bytes > min(_FILE_BYTES, max(_FIRST_BYTES, self._written_bytes))
            if self._waiting and (now or is_full or time.monotonic() - self._flushed > _FLUSH_SECONDS):
                *facts, parts = zip(*self._waiting, strict=True)
                codes, contents = ([[part[at] for part in own.values()] for own in parts] for at in (0, 1))
                self._write(pa.table([*facts, list(map(list, parts)), codes, contents], schema=_SCHEMA))
                self._waiting, self._waiting_bytes, self._flushed = [], 0, time.monotonic()
        finally:
            self._lock.release()

    def compact(self) -> None:
        """Joins the small files of a long run, and brings the index up to date."""
        groups: list[list[str]] = [[]]
        size = 0
        for name, length in self._written.items():
            if size + length > _FILE_BYTES:
                groups.append([])
                size = 0
            groups[-1].append(name)
            size += length
        for names in (group for group in groups if len(group) > _FEW_FILES):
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
        pq.write_table(
            table, sink, compression="none", use_dictionary=["train", "reads"], write_statistics=False
        )
        content = sink.getvalue().to_pybytes()
        name = write_checked(self._location, FOLDER, content, "parquet")
        self._written[name] = len(content)
        self._written_bytes += len(content)
        self.used.add(name)

    def _read(self, name: str) -> pa.Table | None:
        content = read_checked(self._location, f"{FOLDER}/{name}")
        return None if content is None else pq.ParquetFile(pa.BufferReader(content)).read(use_threads=False)

    def _read_model(self, name: str) -> bytes | None:
        return read_checked(self._location, f"{FOLDER}/{name}") if re.fullmatch(FILE_PATTERN, name) else None


class CacheFile(NamedTuple):
    """A file of the cache, and when it was last used."""

    used: datetime.datetime
    name: str
    size: int


def cache_files(location: StoreLocation) -> list[CacheFile]:
    """From the least recently used: written, or read by a run that is still there."""
    sizes = location.sizes(FOLDER, FILE_PATTERN)
    used = {name: time_of(name) for name in sizes}
    for run, files in read_each(location, _files_of, run_ids(location)).items():
        for name in used.keys() & files:
            used[name] = max(used[name], time_of(run))
    return sorted(CacheFile(used[name], name, size) for name, size in sizes.items())


def _files_of(location: StoreLocation, run: str) -> set[str]:
    return read_marker(location, run, lambda marker: set(marker.get("segments", ())))


def prune_cache(
    location: StoreLocation, *, older_than: datetime.timedelta | None = None, max_bytes: int | None = None
) -> list[CacheFile]:
    """Returns what it removed. Runs do not depend on the cache, and stay whole."""
    files, removed = cache_files(location), []
    left, now = sum(file.size for file in files), datetime.datetime.now(datetime.UTC)
    for file in files:
        is_old = older_than is not None and now - file.used > older_than
        if is_old or (max_bytes is not None and left > max_bytes):
            location.remove(f"{FOLDER}/{file.name}")
            removed.append(file)
            left -= file.size
    return removed
