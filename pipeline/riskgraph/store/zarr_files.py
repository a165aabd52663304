"""A run's arrays as the files of a Zarr hierarchy. Zarr is slow to import, so only a store imports this."""

import asyncio
import json
import math
import warnings
from functools import cache
from typing import Any

import numpy as np
import zarr
from zarr.codecs import Crc32cCodec, ZstdCodec
from zarr.storage import MemoryStore, StorePath

from riskgraph.errors import RunError
from riskgraph.store.format import CHUNK_BYTES, UnreadableError
from riskgraph.store.location import StoreLocation
from riskgraph.store.stored_run import StoredArray, StoredGroup

METADATA = "zarr.json"
_CODECS = {"bytes", "vlen-utf8", "zstd", "crc32c"}
_STORED_TYPES: dict[str, Any] = {"M": np.dtype(np.int64), "O": np.dtypes.StringDType()}
_TIME = {"units": "nanoseconds since 1970-01-01", "calendar": "proleptic_gregorian"}
# So few fill no more than a block of the disk, and are not worth compressing.
_FEW_VALUES = 500


class ZarrWriter:
    """Zarr encodes into memory, and the finished files are moved on from there with their `sizes` noted."""

    def __init__(self, location: StoreLocation, folder: str) -> None:
        self._location, self._folder = location, folder
        self._files: dict[str, Any] = {}
        self._store = MemoryStore(self._files)
        self._root = zarr.create_group(self._store, zarr_format=3)
        self._arrays: dict[str, Any] = {}
        self.sizes: dict[str, int] = {}

    def create_group(self, name: str, attributes: dict[str, Any]) -> None:
        self._root.create_group(name, attributes=attributes)

    def create_array(
        self,
        name: str,
        dims: tuple[str, ...],
        shape: tuple[int, ...],
        dtype: np.dtype,
        chunks: tuple[int, ...],
    ) -> None:
        self._arrays[name] = zarr.create_array(
            self._store,
            name=name,
            shape=shape,
            dtype=_STORED_TYPES.get(dtype.kind, dtype),
            chunks=chunks,
            dimension_names=dims,
            attributes=dict(_TIME) if dtype.kind == "M" else None,
            fill_value=np.nan if dtype.kind == "f" else None,
            compressors=[ZstdCodec(level=1)] * (math.prod(shape) > _FEW_VALUES) + [Crc32cCodec()],
            # Every chunk is written, so that one which is missing is known to be lost.
            config={"write_empty_chunks": True},
        )

    def fill(self, name: str, where: Any, values: np.ndarray) -> None:
        array = self._arrays[name]
        array[where] = values.astype(array.dtype, copy=False)
        if sum(map(len, self._files.values())) > CHUNK_BYTES / 2:
            self.write_chunks()

    def write_chunks(self) -> None:
        self._write({key: self._files.pop(key) for key in list(self._files) if not key.endswith(METADATA)})

    def stored_array(self, name: str) -> StoredArray:
        """Reads from the store, so call `write_chunks` before reading."""
        node = json.loads(self._files[f"{name}/{METADATA}"].to_bytes())
        return _stored_array(_Chunks(self._location, self._folder), name, node)

    def finish(self, attributes: dict[str, Any]) -> bytes:
        """Writes what is left. Returns the root's metadata, which repeats that of every group and array."""
        self._root.update_attributes(attributes)
        with warnings.catch_warnings():
            # Without it, xarray warns whoever opens the run.
            warnings.filterwarnings("ignore", "Consolidated metadata is currently not part")
            zarr.consolidate_metadata(self._store)
        self._write(self._files)
        return self._files[METADATA].to_bytes()

    def _write(self, files: dict[str, Any]) -> None:
        contents = {key: content.to_bytes() for key, content in files.items()}
        self.sizes |= {key: len(content) for key, content in contents.items()}
        self._location.write({f"{self._folder}/{key}": content for key, content in contents.items()})


def read_groups(location: StoreLocation, folder: str, root: dict[str, Any]) -> dict[str, StoredGroup]:
    """From the root's metadata alone. An array is opened when it is first read."""
    chunks, nodes = _Chunks(location, folder), root["consolidated_metadata"]["metadata"]
    for node in (root, *nodes.values()):
        # Metadata names the codecs that Zarr will run, and its format 2 has one that unpickles.
        if node["zarr_format"] != 3 or not {codec["name"] for codec in node.get("codecs", ())} <= _CODECS:
            raise ValueError("it has an encoding that riskgraph never writes")
    groups = {name: StoredGroup(node["attributes"]) for name, node in nodes.items() if "/" not in name}
    for name, node in nodes.items():
        if node["node_type"] == "array":
            group, key = name.split("/")
            groups[group].arrays[key] = _stored_array(chunks, name, node)
    return groups


class _Chunks(MemoryStore):
    """Gives Zarr a run's chunks. Zarr itself would read one that has gone as NaN or 0; this raises."""

    def __init__(self, location: StoreLocation, folder: str) -> None:
        super().__init__(read_only=True)
        self._location, self._folder, self.url = location, folder, location.url(folder)

    async def get(self, key: str, prototype: Any = None, byte_range: Any = None) -> Any:
        content = await asyncio.to_thread(self._location.read, f"{self._folder}/{key}")
        if content is None:
            raise UnreadableError.damaged(self.url, f"{key} is missing")
        return prototype.buffer.from_bytes(content)


def _stored_array(chunks: _Chunks, name: str, node: dict[str, Any]) -> StoredArray:
    is_time = node["attributes"] == _TIME

    @cache
    def opened() -> Any:
        return zarr.Array.from_dict(StorePath(chunks, name), node)

    def read(index: Any) -> np.ndarray:
        try:
            values = opened().oindex[index]  # checks each chunk against its checksum
        except (RunError, MemoryError):
            raise
        except Exception as error:  # damage can trip Zarr anywhere
            raise UnreadableError.damaged(chunks.url, f"{name} cannot be read ({error})") from error
        if is_time:
            return values.astype("datetime64[ns]")
        return values.astype(object) if values.dtype.kind == "T" else values

    return StoredArray(tuple(node["dimension_names"]), tuple(node["shape"]), read)
