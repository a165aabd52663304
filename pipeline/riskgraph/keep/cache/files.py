"""The fit cache's files: Parquet that is written once, named by its content, and safe to delete."""

import contextlib
import datetime
import re
import threading
import time
from collections.abc import Iterable, Iterator
from itertools import accumulate, pairwise
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from riskgraph.keep.store.location import STAMP_PATTERN, StoreLocation, stamp, time_of
from riskgraph.keep.store.reader import read_each, read_marker, run_ids
from riskgraph.keep.store.stored_run import checksum

INDEX_PATTERN = STAMP_PATTERN + r"-[0-9a-f]{32}\.index"
# The index is written again once this many files have had to be opened.
_MOST_UNINDEXED = 16
# Earlier releases may share the store, and call a file a "segment".
_INDEX_SCHEMA = pa.schema(
    {"segment": pa.string(), "trains": pa.list_(pa.uint64()), "fits": pa.list_(pa.uint64())}
)
FILE_PATTERN = STAMP_PATTERN + r"-[0-9a-f]{32}\.(parquet|model|outputs)"
FOLDER = "cache/1"
# How the key of a part begins if it holds a pickled model. That is copied, and never unpickled, by a run.
MODEL = b"model"
_FLUSH_SECONDS = 2.0
_FIRST_BYTES, _FILE_BYTES = 4 * 2**20, 8 * 2**20
_FEW_FILES = 8
# More would keep the garbage collector busy.
_ROWS_AT_ONCE = 500
# Parquet would copy a part several times, so a large one is a file of its own. The row then has the file's
# name for its content, and the complement of its code, which is negative.
_LARGE_PART = 2**20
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
        self._index = CacheIndex(location, files, indexes) if files else None
        self._waiting = _Columns()
        self._written_bytes = 0
        self._flushed = time.monotonic()
        self._written: dict[str, int] = {}
        # Re-entrant, so that the last flush goes ahead even if Ctrl-C has left it held.
        self._lock = threading.RLock()
        self.used: set[str] = set()

    @property
    def is_empty(self) -> bool:
        return self._index is None

    def find(self, trains: set[bytes], fits: set[bytes]) -> Iterator[list[tuple[CacheRow, list[str]]]]:
        """The rows of these training sets and fits, a few at a time, each with the files that it came from.

        Damaged files are passed over.
        """
        for name in self._index.files_with(trains, fits) if self._index and trains else ():
            if (table := self._read(name)) is None:
                continue
            own = zip(_values(table["train"]), _values(table["fit"]), strict=True)
            table = table.filter([train in trains and fit in fits for train, fit in own])
            for start in range(0, len(table), _ROWS_AT_ONCE):
                columns, rows = map(_values, table.slice(start, _ROWS_AT_ONCE).columns), []
                for values in zip(*columns, strict=True):
                    rows.append(self._row(name, *values))
                    if len(rows[-1][1]) > 1:  # it has a large part
                        yield rows
                        rows = []
                yield rows

    def add(self, row: CacheRow) -> None:
        for key, (code, content) in row.parts.items():
            if len(content) > _LARGE_PART:
                file = write_checked(self._location, content, "model" if key.startswith(MODEL) else "outputs")
                self.used.add(file)
                row = row._replace(parts=row.parts | {key: (~code, file.encode())})
        with self._lock:
            self._waiting.append(row)

    def flush(self, now: bool = False) -> None:
        """Unless it must be `now`, it does not wait for another thread."""
        if not self._lock.acquire(blocking=now):
            return
        try:
            # The first files are small, so that a short run does not leave all its writing to the end.
            is_full = self._waiting.size > min(_FILE_BYTES, max(_FIRST_BYTES, self._written_bytes))
            if self._waiting.rows and (now or is_full or time.monotonic() - self._flushed > _FLUSH_SECONDS):
                self._write(self._waiting.table())
                self._waiting, self._flushed = _Columns(), time.monotonic()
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

    def _row(self, name: str, *values: Any) -> tuple[CacheRow, list[str]]:
        *facts, keys, codes, contents = values
        parts, names = dict(zip(keys, zip(codes, contents, strict=True), strict=True)), [name]
        for key, code in zip(keys, codes, strict=True):
            if code < 0:
                names.append(parts.pop(key)[1].decode())
                if (content := self._read_part(names[-1])) is not None:
                    parts[key] = ~code, content
        return CacheRow._make([*facts, parts]), names

    def _write(self, table: pa.Table) -> None:
        sink = pa.BufferOutputStream()
        pq.write_table(
            table, sink, compression="none", use_dictionary=["train", "reads"], write_statistics=False
        )
        content = sink.getvalue().to_pybytes()
        name = write_checked(self._location, content, "parquet")
        self._written[name] = len(content)
        self._written_bytes += len(content)
        self.used.add(name)

    def _read(self, name: str) -> pa.Table | None:
        content = read_checked(self._location, f"{FOLDER}/{name}")
        return None if content is None else pq.ParquetFile(pa.BufferReader(content)).read(use_threads=False)

    def _read_part(self, name: str) -> bytes | None:
        return read_checked(self._location, f"{FOLDER}/{name}") if re.fullmatch(FILE_PATTERN, name) else None


class _Columns:
    """Rows that wait to be written, in flat lists. An object for each would tax the garbage collector."""

    def __init__(self) -> None:
        self.size = 0
        self._facts: list[Any] = []
        self._parts: list[Any] = []
        # After each row, how many parts there are. It is added last, so an interrupted row is left out.
        self._ends = [0]

    @property
    def rows(self) -> int:
        return len(self._ends) - 1

    def append(self, row: CacheRow) -> None:
        self._facts += row[:-1]
        self.size += len(row.reads)
        for key, (code, content) in row.parts.items():
            self._parts += key, code, content
            self.size += len(content)
        self._ends.append(len(self._parts) // 3)

    def table(self) -> pa.Table:
        count = len(CacheRow._fields) - 1
        facts = [self._facts[at : count * self.rows : count] for at in range(count)]
        parts = [
            pa.ListArray.from_arrays(self._ends, pa.array(self._parts[at::3], kind.value_type))
            for at, kind in enumerate(_SCHEMA.types[count:])
        ]
        return pa.table([*facts, *parts], schema=_SCHEMA)


class CacheIndex:
    """The first 8 bytes of the keys in each file. Files that the stored index lacks are opened instead."""

    def __init__(self, location: StoreLocation, files: list[str], indexes: list[str]) -> None:
        self._location, self._indexes = location, indexes
        content = read_checked(location, f"{FOLDER}/{indexes[-1]}") if indexes else None
        stored = _INDEX_SCHEMA.empty_table() if content is None else pa.ipc.open_file(content).read_all()
        stored = stored.filter(pc.is_in(stored["segment"], pa.array(files, pa.string())))
        new = sorted(set(files).difference(stored["segment"].to_pylist()))
        rows = [row for name in new if (row := self._describe(name)) is not None]
        self._table = pa.concat_tables([stored, pa.Table.from_pylist(rows, _INDEX_SCHEMA)]).combine_chunks()
        self._is_outdated = len(rows) >= _MOST_UNINDEXED

    def files_with(self, trains: set[bytes], fits: set[bytes]) -> list[str]:
        """Those that have one of these training sets and one of these fits, from the newest."""
        holders = []
        for column, keys in ((self._table["trains"], trains), (self._table["fits"], fits)):
            is_wanted = pc.is_in(pc.list_flatten(column), pa.array(_prefixes(keys)))
            holders.append(pc.list_parent_indices(column).filter(is_wanted).to_numpy())
        return sorted(self._table["segment"].take(np.intersect1d(*holders)).to_pylist(), reverse=True)

    def save(self) -> None:
        if not self._is_outdated:
            return
        sink = pa.BufferOutputStream()
        with pa.ipc.new_file(sink, _INDEX_SCHEMA) as writer:
            writer.write_table(self._table)
        write_checked(self._location, sink.getvalue().to_pybytes(), "index")
        for name in self._indexes:
            self._location.discard(f"{FOLDER}/{name}")

    def _describe(self, name: str) -> dict[str, object] | None:
        """None for a file that is damaged, or is still being written."""
        with (
            contextlib.suppress(OSError, ValueError, KeyError, TypeError, pa.ArrowException),
            self._location.fs.open(self._location.path(f"{FOLDER}/{name}")) as file,
        ):
            parquet = pq.ParquetFile(file)
            if "fit" not in parquet.schema_arrow.names:  # of an earlier release, whose keys all differ
                return {"segment": name, "trains": [], "fits": []}
            keys = parquet.read(["train", "fit"], use_threads=False)
            trains, fits = (_prefixes(pc.unique(column).to_pylist()) for column in keys.columns)
            return {"segment": name, "trains": trains, "fits": fits}
        return None


def write_checked(location: StoreLocation, content: bytes, suffix: str) -> str:
    """Writes a file whose name ends with its checksum, and returns the name."""
    name = f"{stamp()}-{checksum(content)}.{suffix}"
    try:
        location.write({f"{FOLDER}/{name}": content})
    except BaseException:
        location.discard(f"{FOLDER}/{name}")
        raise
    return name


def read_checked(location: StoreLocation, name: str) -> bytes | None:
    """None if the file is missing or damaged."""
    content = location.read(name)
    return content if content is not None and name.rpartition(".")[0].endswith(checksum(content)) else None


def _values(column: pa.ChunkedArray) -> list:
    """As `to_pylist`, but quicker."""
    if not pa.types.is_list(column.type):
        return column.to_numpy().tolist()
    flat, ends = (
        _values(pc.list_flatten(column)),
        accumulate(_values(pc.list_value_length(column)), initial=0),
    )
    return [flat[start:stop] for start, stop in pairwise(ends)]


def _prefixes(keys: Iterable[bytes]) -> np.ndarray:
    return np.frombuffer(b"".join(key[:8] for key in keys), "<u8")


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
