"""The fit cache: Parquet segments that are written once, named by their content, and safe to delete."""

import contextlib
import time
from collections.abc import Iterator
from typing import NamedTuple

import pyarrow as pa
import pyarrow.parquet as pq

from riskgraph.store.format import checksum
from riskgraph.store.location import STAMP_PATTERN, StoreLocation, stamp

SEGMENT_PATTERN = STAMP_PATTERN + r"-[0-9a-f]{32}\.parquet"
FOLDER = "cache/1"
# The test key of an entry that holds a pickled model. It is copied, and never unpickled, by a run.
MODEL = b"model"
_FLUSH_SECONDS = 2.0
_SEGMENT_BYTES = 32 * 2**20
_FEW_SEGMENTS = 8


class CacheEntry(NamedTuple):
    """The outputs of several fits on one training set, for one test set, packed in the order of `fits`."""

    train: bytes
    test: bytes
    fits: list[bytes]
    seconds: list[float]
    warnings: list[str]
    output_mask: int
    packed: bytes


_SCHEMA = pa.schema(
    {
        "train": pa.binary(),
        "test": pa.binary(),
        "fits": pa.list_(pa.binary()),
        "seconds": pa.list_(pa.float32()),
        "warnings": pa.list_(pa.string()),
        "layout": pa.int8(),
        "packed": pa.large_binary(),
    }
)


class FitCache:
    """Reads the segments that were there when it was opened. `used` names those that it read or wrote."""

    def __init__(self, location: StoreLocation) -> None:
        self._location = location
        self._trains: dict[str, set[bytes] | None] = dict.fromkeys(location.sizes(FOLDER, SEGMENT_PATTERN))
        self._waiting: list[CacheEntry] = []
        self._waiting_bytes = 0
        self._flushed = time.monotonic()
        self._written: dict[str, int] = {}
        self.used: set[str] = set()

    def find(self, trains: set[bytes]) -> Iterator[tuple[str, CacheEntry]]:
        """Each entry for these training sets, with its segment's name. Damaged segments are passed over."""
        for name in reversed(self._trains) if trains else ():
            if not trains.isdisjoint(self._trains_in(name)) and (table := self._read(name)) is not None:
                wanted = table.filter([train in trains for train in table["train"].to_pylist()])
                for row in zip(*(column.to_pylist() for column in wanted.columns), strict=True):
                    yield name, CacheEntry(*row)

    def add(self, entry: CacheEntry) -> None:
        self._waiting.append(entry)
        self._waiting_bytes += len(entry.packed)

    def flush(self, now: bool = False) -> None:
        is_due = time.monotonic() - self._flushed > _FLUSH_SECONDS or self._waiting_bytes > _SEGMENT_BYTES
        if self._waiting and (now or is_due):
            self._write(
                pa.table(dict(zip(_SCHEMA.names, zip(*self._waiting, strict=True), strict=True)), _SCHEMA)
            )
            self._waiting, self._waiting_bytes, self._flushed = [], 0, time.monotonic()

    def compact(self) -> None:
        """Joins the small segments of a long run, which every later run would have to look into."""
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

    def _write(self, table: pa.Table) -> None:
        sink = pa.BufferOutputStream()
        pq.write_table(table, sink, compression="none", use_dictionary=False, write_statistics=False)
        content = sink.getvalue().to_pybytes()
        name = f"{stamp()}-{checksum(content)}.parquet"
        try:
            self._location.write({f"{FOLDER}/{name}": content})
        except BaseException:
            self._location.discard(f"{FOLDER}/{name}")
            raise
        self._written[name] = len(content)
        self.used.add(name)

    def _trains_in(self, name: str) -> set[bytes]:
        if self._trains[name] is None:
            self._trains[name] = set()
            path = self._location.path(f"{FOLDER}/{name}")
            with (
                contextlib.suppress(OSError, ValueError, KeyError, pa.ArrowException),
                self._location.fs.open(path) as file,
            ):
                self._trains[name] = set(
                    pq.ParquetFile(file).read(["train"], use_threads=False)["train"].to_pylist()
                )
        return self._trains[name] or set()

    def _read(self, name: str) -> pa.Table | None:
        content = self._location.read(f"{FOLDER}/{name}")
        if content is None or not name.endswith(f"{checksum(content)}.parquet"):
            return None
        return pq.ParquetFile(pa.BufferReader(content)).read(use_threads=False)
