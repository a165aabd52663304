"""Writes a run's arrays as a Zarr v3 hierarchy.

The files are those that the Zarr library would write. It takes 5 ms for each array, however small, which
for a run's fifty arrays is longer than many studies, and its `create_hierarchy` still works array by array.
"""

import itertools
import json
import math
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from typing import Any

import google_crc32c
import numpy as np
from numcodecs import VLenUTF8

from riskgraph.compute.fitting.compression import compressed
from riskgraph.keep.store.location import StoreLocation
from riskgraph.keep.store.stored_run import CHUNK_BYTES, METADATA, TIME_ATTRIBUTES, StoredArray

# So few fill no more than a block of the disk, and are not worth compressing.
_FEW_VALUES = 500
# For a large array on a local disk. Each holds a few copies of a chunk.
_THREADS = 2
_ZSTD = {"name": "zstd", "configuration": {"level": 1, "checksum": False}}
_GROUP: dict[str, Any] = {"zarr_format": 3, "node_type": "group"}
_FILL_VALUES = {"b": False, "i": 0, "u": 0, "f": "NaN"}


class ZarrWriter:
    """Writes one Zarr hierarchy, with its small files together. `sizes` notes the length of each file."""

    def __init__(self, location: StoreLocation, folder: str) -> None:
        self._location, self._folder = location, folder
        self._nodes: dict[str, dict[str, Any]] = {}
        self._types: dict[str, np.dtype] = {}
        self._waiting: dict[str, bytes] = {}
        self._waiting_bytes = 0
        self.sizes: dict[str, int] = {}

    def create_group(self, name: str, attributes: dict[str, Any]) -> None:
        self._add(name, {"attributes": attributes} | _GROUP)

    def create_array(
        self,
        name: str,
        dims: tuple[str, ...],
        shape: tuple[int, ...],
        dtype: np.dtype,
        chunks: tuple[int, ...],
    ) -> None:
        stored = self._types[name] = np.dtype("<i8") if dtype.kind == "M" else dtype.newbyteorder("<")
        data_type, fill_value, serializer = _encoding(stored)
        node = {
            "shape": list(map(int, shape)),
            "data_type": data_type,
            "chunk_grid": {"name": "regular", "configuration": {"chunk_shape": list(map(int, chunks))}},
            "chunk_key_encoding": {"name": "default", "configuration": {"separator": "/"}},
            "fill_value": fill_value,
            "codecs": [serializer, *[_ZSTD] * (math.prod(shape) > _FEW_VALUES), {"name": "crc32c"}],
            "attributes": TIME_ATTRIBUTES if dtype.kind == "M" else {},
            "dimension_names": list(dims),
            "zarr_format": 3,
            "node_type": "array",
            "storage_transformers": [],
        }
        self._add(name, node)

    def fill(self, name: str, where: Any, values: np.ndarray) -> None:
        """Writes values that cover whole chunks. None is skipped, so a missing one is known to be lost."""
        node = self._nodes[name]
        chunks = node["chunk_grid"]["configuration"]["chunk_shape"]
        spans = _spans(where, node["shape"], chunks)
        values = values.astype(self._types[name], copy=False).reshape([len(span) for span in spans])
        starts = (span[::length] for span, length in zip(spans, chunks, strict=True))

        def file_at(corner: tuple[int, ...]) -> dict[str, bytes]:
            axes = list(zip(corner, spans, chunks, strict=True))
            part = values[tuple(slice(at - span.start, at - span.start + step) for at, span, step in axes)]
            key = "/".join([name, "c", *(str(at // step) for at, _, step in axes)])
            return {key: _encoded(part, chunks, _ZSTD in node["codecs"])}

        if values.nbytes > CHUNK_BYTES and self._location.is_local:
            with ThreadPoolExecutor(_THREADS) as threads:
                list(threads.map(lambda corner: self._write(file_at(corner)), itertools.product(*starts)))
            return
        for file in map(file_at, itertools.product(*starts)):
            self._waiting |= file
            self._waiting_bytes += sum(map(len, file.values()))
            if self._waiting_bytes > CHUNK_BYTES / 2:
                self.write_chunks()

    def write_chunks(self) -> None:
        files, self._waiting, self._waiting_bytes = self._waiting, {}, 0
        self._write(files)

    def stored_array(self, name: str) -> StoredArray:
        """Reads from the store, so call `write_chunks` before reading."""
        node = self._nodes[name]

        @cache
        def opened() -> StoredArray:
            from riskgraph.keep.store.zarr_reader import read_array  # Zarr is slow to import

            return read_array(self._location, self._folder, name, node)

        return StoredArray(tuple(node["dimension_names"]), tuple(node["shape"]), lambda at: opened().read(at))

    def finish(self, attributes: dict[str, Any]) -> bytes:
        """Writes what is left. Returns the root's metadata, which repeats that of every group and array."""
        files = {f"{name}/{METADATA}": json.dumps(node).encode() for name, node in self._nodes.items()}
        nodes = {
            name: node if "/" in name else node | _consolidated({})
            for name, node in sorted(self._nodes.items(), key=lambda item: (item[0].count("/"), item[0]))
        }
        files[METADATA] = json.dumps({"attributes": attributes} | _GROUP | _consolidated(nodes)).encode()
        self.write_chunks()
        self._write(files)
        return files[METADATA]

    def _add(self, name: str, node: dict[str, Any]) -> None:
        if name in self._nodes:
            raise ValueError(f"The run already has {name}.")
        self._nodes[name] = node

    def _write(self, files: dict[str, bytes]) -> None:
        self.sizes.update({key: len(content) for key, content in files.items()})
        self._location.write({f"{self._folder}/{key}": content for key, content in files.items()})


def _consolidated(nodes: dict[str, Any]) -> dict[str, Any]:
    return {"consolidated_metadata": {"kind": "inline", "must_understand": False, "metadata": nodes}}


@cache
def _encoding(dtype: np.dtype) -> tuple[Any, Any, dict[str, Any]]:
    """The data type, the fill value and the codec that makes bytes of the values, as metadata names them."""
    if dtype.kind == "O":
        return "string", "", {"name": "vlen-utf8", "configuration": {}}
    if dtype.kind in _FILL_VALUES and dtype.itemsize <= 8:
        order = {"configuration": {"endian": "little"}} if dtype.itemsize > 1 else {}
        return dtype.name, _FILL_VALUES[dtype.kind], {"name": "bytes", **order}
    import zarr  # for the rare types, such as durations

    node: Any = zarr.create_array({}, shape=(1,), dtype=dtype, zarr_format=3).metadata.to_dict()
    return node["data_type"], node["fill_value"], node["codecs"][0]


def _spans(where: Any, shape: list[int], chunks: list[int]) -> list[range]:
    """The positions on each axis that an index of numbers and slices picks."""
    given = where if isinstance(where, tuple) else (where,)
    spans = []
    for index, size, step in zip(given + (slice(None),) * len(shape), shape, chunks, strict=False):
        span = range(size)[index if isinstance(index, slice) else slice(index, index + 1)]
        if span.step != 1 or span.start % step or (span.stop % step and span.stop < size):
            raise ValueError(f"{where} does not cover whole chunks of {chunks}.")
        spans.append(span)
    return spans


def _encoded(part: np.ndarray, chunks: list[int], compresses: bool) -> bytes:
    """The content of one chunk's file. A chunk at the array's edge is padded to the size of the others."""
    chunk = part
    if list(part.shape) != chunks:
        chunk = np.zeros(chunks, part.dtype)
        if part.dtype.kind in "fO":
            chunk[...] = np.nan if part.dtype.kind == "f" else ""
        chunk[tuple(map(slice, part.shape))] = part
    flat = chunk.ravel()
    # The text codec refuses an array that is read-only.
    raw = VLenUTF8().encode(flat.copy()) if flat.dtype.kind == "O" else flat.view(np.uint8)
    content = compressed(raw) if compresses else bytes(raw)
    return content + google_crc32c.value(content).to_bytes(4, "little")
