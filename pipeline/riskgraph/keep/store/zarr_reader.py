"""Reads a run's arrays from their Zarr files. Zarr is slow to import, so this is imported only on need."""

import asyncio
from functools import cache
from typing import Any

import numpy as np
import zarr
from zarr.storage import MemoryStore, StorePath

from riskgraph.errors import RunError
from riskgraph.keep.store.location import StoreLocation
from riskgraph.keep.store.stored_run import TIME_ATTRIBUTES, StoredArray, StoredGroup, UnreadableError

_CODECS = {"bytes", "vlen-utf8", "zstd", "crc32c"}


def read_groups(location: StoreLocation, folder: str, root: dict[str, Any]) -> dict[str, StoredGroup]:
    """A run's groups, from the root's metadata alone. An array is opened when it is first read."""
    nodes = root["consolidated_metadata"]["metadata"]
    for node in (root, *nodes.values()):
        # Metadata names the codecs that Zarr will run, and its format 2 has one that unpickles.
        if node["zarr_format"] != 3 or not {codec["name"] for codec in node.get("codecs", ())} <= _CODECS:
            raise ValueError("it has an encoding that riskgraph never writes")
    groups = {name: StoredGroup(node["attributes"]) for name, node in nodes.items() if "/" not in name}
    for name, node in nodes.items():
        if node["node_type"] == "array":
            group, key = name.split("/")
            groups[group].arrays[key] = read_array(location, folder, name, node)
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


def read_array(location: StoreLocation, folder: str, name: str, node: dict[str, Any]) -> StoredArray:
    chunks, is_time = _Chunks(location, folder), node["attributes"] == TIME_ATTRIBUTES

    @cache
    def opened() -> Any:
        return zarr.Array.from_dict(StorePath(chunks, name), node)

    def read(index: Any) -> np.ndarray:
        try:
            values = _select(opened(), index)  # checks each chunk against its checksum
        except (RunError, MemoryError):
            raise
        except Exception as error:  # damage can trip Zarr anywhere
            raise UnreadableError.damaged(chunks.url, f"{name} cannot be read ({error})") from error
        if is_time:
            return values.astype("datetime64[ns]")
        return values.astype(object) if values.dtype.kind == "T" else values

    return StoredArray(tuple(node["dimension_names"]), tuple(node["shape"]), read)


def _select(array: Any, index: Any) -> np.ndarray:
    """Zarr picks a list's values out of a chunk one by one, so it is asked for slices instead."""
    index = index if isinstance(index, tuple) else (index,)
    axis = next((place for place, each in enumerate(index) if np.ndim(each)), None)
    if axis is None or not len(index[axis]):
        return array.oindex[index]
    positions, before, after = np.arange(array.shape[axis])[index[axis]], index[:axis], index[axis + 1 :]
    new_axis, steps = sum(isinstance(each, slice) for each in before), np.diff(positions)
    # A slice goes on through a gap within a chunk, since a chunk is decoded whole in any case.
    breaks = (steps != 1) & (np.diff(positions // array.chunks[axis]) != 0)
    parts = []
    for some in np.split(positions, np.flatnonzero(breaks) + 1):
        first, last = int(some.min()), int(some.max())
        values = array[(*before, slice(first, last + 1), *after)]
        parts.append(values if (np.diff(some) == 1).all() else values.take(some - first, new_axis))
    return parts[0] if len(parts) == 1 else np.concatenate(parts, new_axis)
