"""Which files of the fit cache hold which keys, so that a run need not open them all."""

import contextlib
from collections.abc import Iterable

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from riskgraph.keep.store.location import STAMP_PATTERN, StoreLocation, stamp
from riskgraph.keep.store.stored_run import checksum

INDEX_PATTERN = STAMP_PATTERN + r"-[0-9a-f]{32}\.index"
# The index is written again once this many files have had to be opened.
_MOST_UNINDEXED = 16
_SCHEMA = pa.schema({"segment": pa.string(), "trains": pa.list_(pa.uint64()), "fits": pa.list_(pa.uint64())})


class CacheIndex:
    """The first 8 bytes of the keys in each file. Files that the stored index lacks are opened instead."""

    def __init__(self, location: StoreLocation, folder: str, files: list[str], indexes: list[str]) -> None:
        self._location, self._folder, self._indexes = location, folder, indexes
        content = read_checked(location, f"{folder}/{indexes[-1]}") if indexes else None
        stored = _SCHEMA.empty_table() if content is None else pa.ipc.open_file(content).read_all()
        stored = stored.filter(pc.is_in(stored["segment"], pa.array(files, pa.string())))
        new = sorted(set(files).difference(stored["segment"].to_pylist()))
        rows = [row for name in new if (row := self._describe(name)) is not None]
        self._table = pa.concat_tables([stored, pa.Table.from_pylist(rows, _SCHEMA)]).combine_chunks()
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
        with pa.ipc.new_file(sink, _SCHEMA) as writer:
            writer.write_table(self._table)
        write_checked(self._location, self._folder, sink.getvalue().to_pybytes(), "index")
        for name in self._indexes:
            self._location.discard(f"{self._folder}/{name}")

    def _describe(self, name: str) -> dict[str, object] | None:
        """None for a file that is damaged, or is still being written."""
        with (
            contextlib.suppress(OSError, ValueError, KeyError, TypeError, pa.ArrowException),
            self._location.fs.open(self._location.path(f"{self._folder}/{name}")) as file,
        ):
            parquet = pq.ParquetFile(file)
            if "fit" not in parquet.schema_arrow.names:  # of an earlier release, whose keys all differ
                return {"segment": name, "trains": [], "fits": []}
            keys = parquet.read(["train", "fit"], use_threads=False)
            trains, fits = (_prefixes(pc.unique(column).to_pylist()) for column in keys.columns)
            return {"segment": name, "trains": trains, "fits": fits}
        return None


def write_checked(location: StoreLocation, folder: str, content: bytes, suffix: str) -> str:
    """Writes a file whose name ends with its checksum, and returns the name."""
    name = f"{stamp()}-{checksum(content)}.{suffix}"
    try:
        location.write({f"{folder}/{name}": content})
    except BaseException:
        location.discard(f"{folder}/{name}")
        raise
    return name


def read_checked(location: StoreLocation, name: str) -> bytes | None:
    """None if the file is missing or damaged."""
    content = location.read(name)
    return content if content is not None and name.rpartition(".")[0].endswith(checksum(content)) else None


def _prefixes(keys: Iterable[bytes]) -> np.ndarray:
    return np.frombuffer(b"".join(key[:8] for key in keys), "<u8")
