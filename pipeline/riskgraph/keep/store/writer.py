"""Writes a run: its arrays, and last of all the marker that makes it visible."""

import json
import math
import secrets
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

import numpy as np

from riskgraph.keep.store.location import StoreLocation, stamp, time_of
from riskgraph.keep.store.stored_run import (
    CHUNK_BYTES,
    FORMAT_VERSION,
    StoredArray,
    StoredGroup,
    StoredRun,
    checksum,
)

# With a store, an array of up to this size stays in memory too, so that it need not be read back.
_KEPT_BYTES = 2**18
Variables = Mapping[str, tuple[str | tuple[str, ...], Any]]


class Pieces(NamedTuple):
    """An array of numbers that is never held whole: its `parts` along the first axis, made one by one."""

    shape: tuple[int, ...]
    dtype: Any
    parts: Iterable[np.ndarray]


class RunWriter:
    """Collects a run's arrays, and makes it visible in its store only once all are written.

    With no `location`, the run is plain arrays in memory. An array's name is "group/variable".
    """

    def __init__(self, location: StoreLocation | None) -> None:
        self.id = f"{stamp()}-{secrets.token_hex(2)}"
        self._location, self._folder = location, f"runs/{self.id}.zarr"
        self._groups: dict[str, StoredGroup] = {}
        self._kept: dict[str, np.ndarray] = {}
        self._zarr = None
        if location is not None:
            from riskgraph.keep.store.zarr_writer import ZarrWriter

            self._zarr = ZarrWriter(location, self._folder)

    def group(self, name: str, variables: Variables, coordinates: Variables, **attributes: Any) -> None:
        """The values may be kept without a copy, so they must not be changed afterwards."""
        if others := [key for key, (dims, _) in coordinates.items() if dims != key]:
            attributes["coordinates"] = " ".join(others)
        self._groups[name] = StoredGroup(attributes)
        if self._zarr is not None:
            self._zarr.create_group(name, attributes)
        for key, (dims, values) in {**coordinates, **variables}.items():
            self.put(f"{name}/{key}", (dims,) if isinstance(dims, str) else dims, values)

    def put(self, name: str, dims: tuple[str, ...], values: Any) -> None:
        """Adds a whole array, or `Pieces`, to its group."""
        if isinstance(values, Pieces):
            self._put_pieces(name, dims, values)
            return
        values = np.asarray(values)
        if values.dtype.kind == "M":
            values = values.astype("datetime64[ns]")
        elif values.dtype.kind in "OUT":
            values = values.astype(np.dtypes.StringDType()).astype(object)
        if self._zarr is not None:
            chunks = _chunk_shape(values.shape, values.dtype, ())
            self._zarr.create_array(name, dims, values.shape, values.dtype, chunks)
            self._zarr.fill(name, slice(None), values)
        self._add(name, dims, values if self._keeps(values.nbytes) else None)

    def create(
        self, name: str, dims: tuple[str, ...], shape: tuple[int, ...], dtype: Any, leading: tuple[int, ...]
    ) -> None:
        """Adds an array of numbers, to `fill` in slabs whose first axes have the lengths in `leading`."""
        dtype = np.dtype(dtype)
        if self._zarr is not None:
            self._zarr.create_array(name, dims, shape, dtype, _chunk_shape(shape, dtype, leading))
        self._add(
            name, dims, np.empty(shape, dtype) if self._keeps(math.prod(shape) * dtype.itemsize) else None
        )

    def fill(self, name: str, where: Any, values: np.ndarray) -> None:
        if name in self._kept:
            self._kept[name][where] = values
        if self._zarr is not None:
            self._zarr.fill(name, where, values)

    def draft(self, attributes: dict[str, Any]) -> StoredRun:
        """What has been written so far, to read before it is visible."""
        if self._zarr is not None:
            self._zarr.write_chunks()
        created = time_of(self.id).isoformat(timespec="seconds")
        identity = {"format_version": FORMAT_VERSION, "run": self.id, "created": created}
        path = None if self._location is None else self._location.url(self._folder)
        return StoredRun(attributes | identity, self._groups, path, self._location)

    def commit(self, attributes: dict[str, Any], summary_keys: tuple[str, ...]) -> StoredRun:
        """The marker repeats the attributes in `summary_keys`, so that runs can be listed unopened."""
        # By way of JSON, so that a run reads the same before and after it is opened from a store.
        stored = self.draft(json.loads(json.dumps(attributes, allow_nan=False)))
        if self._zarr is not None and self._location is not None:
            checks = {"checksum": checksum(self._zarr.finish(stored.attrs)), "files": self._zarr.sizes}
            summary = {
                key: stored.attrs[key] for key in ("format_version", *summary_keys) if key in stored.attrs
            }
            self._location.publish(f"runs/{self.id}.json", json.dumps(summary | checks, indent=1).encode())
        return stored

    def abandon(self) -> None:
        if self._location is not None:
            self._location.discard(f"runs/{self.id}.json")
            self._location.discard(self._folder)

    def _put_pieces(self, name: str, dims: tuple[str, ...], pieces: Pieces) -> None:
        self.create(name, dims, pieces.shape, pieces.dtype, ())
        chunk = np.empty(_chunk_shape(pieces.shape, np.dtype(pieces.dtype), ()), pieces.dtype)
        start = held = 0
        for part in pieces.parts:
            while len(part):
                count = min(len(part), len(chunk) - held)
                chunk[held : held + count], part, held = part[:count], part[count:], held + count
                if held == len(chunk) or start + held == pieces.shape[0]:
                    self.fill(name, slice(start, start + held), chunk[:held])
                    start, held = start + held, 0
        assert (start, held) == (pieces.shape[0], 0)

    def _keeps(self, size: int) -> bool:
        return self._zarr is None or size <= _KEPT_BYTES

    def _add(self, name: str, dims: tuple[str, ...], kept: np.ndarray | None) -> None:
        group, key = name.split("/")
        if kept is not None:
            self._kept[name] = kept
            self._groups[group].arrays[key] = StoredArray(dims, kept.shape, kept.__getitem__)
        elif self._zarr is not None:
            self._groups[group].arrays[key] = self._zarr.stored_array(name)


def _chunk_shape(shape: tuple[int, ...], dtype: np.dtype, leading: tuple[int, ...]) -> tuple[int, ...]:
    fixed = len(leading)
    step = dtype.itemsize * math.prod(leading) * math.prod(shape[fixed + 1 :])
    # Equal lengths leave the last chunk with little to be padded.
    count = max(1, math.ceil(shape[fixed] / max(1, CHUNK_BYTES // max(step, 1))))
    chunks = [*leading, math.ceil(shape[fixed] / count), *shape[fixed + 1 :]]
    return tuple(max(1, length) for length in chunks)
