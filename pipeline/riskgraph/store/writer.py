"""Writes a run: a Zarr hierarchy, and last of all the marker that makes it visible."""

import json
import math
import secrets
import warnings
from collections.abc import Mapping
from typing import Any

import numpy as np
import zarr
from zarr.codecs import Crc32cCodec, ZstdCodec
from zarr.storage import MemoryStore

from riskgraph.store.format import FORMAT_VERSION, checksum
from riskgraph.store.location import StoreLocation, stamp, time_of
from riskgraph.store.reader import StoredRun, open_files, open_in_memory

_CHUNK_BYTES = 16 * 2**20
# So few fill no more than a block of the disk, and are not worth compressing.
_FEW_VALUES = 500
Variables = Mapping[str, tuple[str | tuple[str, ...], Any]]


class RunWriter:
    """With no `location`, the run stays in memory."""

    def __init__(self, location: StoreLocation | None) -> None:
        self.id = f"{stamp()}-{secrets.token_hex(2)}"
        self._location = location
        # Zarr encodes into memory, and each finished chunk is moved on from there with its size noted.
        self._files: dict[str, Any] = {}
        self._store = MemoryStore(self._files)
        self._root = zarr.create_group(self._store, zarr_format=3)
        self._sizes: dict[str, int] = {}
        self._draft: StoredRun | None = None
        created = time_of(self.id).isoformat(timespec="seconds")
        self._identity = {"format_version": FORMAT_VERSION, "run": self.id, "created": created}

    def group(self, name: str, variables: Variables, coordinates: Variables, **attributes: Any) -> None:
        others = [key for key, (dims, _) in coordinates.items() if dims != key]
        self._root.create_group(
            name, attributes={**attributes, **({"coordinates": " ".join(others)} if others else {})}
        )
        for key, (dims, values) in {**coordinates, **variables}.items():
            values, extra = np.asarray(values), {}
            if values.dtype.kind == "M":
                values = values.astype("datetime64[ns]").astype(np.int64)
                extra = {"units": "nanoseconds since 1970-01-01", "calendar": "proleptic_gregorian"}
            if values.dtype.kind in "OU":
                values = values.astype(np.dtypes.StringDType())
            dims = (dims,) if isinstance(dims, str) else dims
            self.fill(
                self.array(f"{name}/{key}", dims, values.shape, values.dtype, attributes=extra), ..., values
            )

    def array(
        self,
        name: str,
        dims: tuple[str, ...],
        shape: tuple[int, ...],
        dtype: Any,
        leading: tuple[int, ...] = (),
        attributes: dict[str, Any] | None = None,
    ) -> Any:
        """An array to `fill` in slabs whose first axes have the lengths in `leading`."""
        fixed = len(leading)
        step = np.dtype(dtype).itemsize * math.prod(leading) * math.prod(shape[fixed + 1 :])
        chunks = [*leading, min(shape[fixed], _CHUNK_BYTES // max(step, 1)), *shape[fixed + 1 :]]
        return zarr.create_array(
            self._store,
            name=name,
            shape=shape,
            dtype=dtype,
            chunks=tuple(max(1, length) for length in chunks),
            dimension_names=dims,
            attributes=attributes,
            fill_value=np.nan if np.dtype(dtype).kind == "f" else None,
            compressors=[ZstdCodec(level=1)] * (math.prod(shape) > _FEW_VALUES) + [Crc32cCodec()],
            # Every chunk is written, so that one which is missing is known to be lost.
            config={"write_empty_chunks": True},
        )

    def fill(self, array: Any, where: Any, values: np.ndarray) -> None:
        if values.size:
            array[where] = values
        if sum(map(len, self._files.values())) > _CHUNK_BYTES:
            self._move_on([key for key in self._files if not key.endswith("zarr.json")])

    def draft(self, attributes: dict[str, Any]) -> StoredRun:
        """What has been written so far, to read before it is visible."""
        self._seal(attributes)
        if self._location is not None:
            self._move_on(list(self._files))
        self._draft = (
            open_in_memory(self._store)
            if self._location is None
            else open_files(self._location, self.id, self._sizes)
        )
        return self._draft

    def commit(self, attributes: dict[str, Any], summary_keys: tuple[str, ...]) -> StoredRun:
        """`summary` is small, and is repeated in the marker so that runs can be listed unopened."""
        stored = self._draft or self.draft({})
        summary = {key: attributes[key] for key in summary_keys if key in attributes} | self._identity
        self._root = zarr.open_group(self._store, mode="r+").update_attributes({**attributes, **summary})
        stored.tree.attrs = json.loads(json.dumps(dict(self._root.attrs), allow_nan=False))
        if self._location is not None:
            self._move_on(["zarr.json"])
            checks = {"files": self._sizes, "checksum": checksum(self._files["zarr.json"].to_bytes())}
            marker = json.dumps({**summary, **checks}, allow_nan=False, indent=1)
            self._location.publish(f"runs/{self.id}.json", marker.encode())
        return stored

    def _seal(self, attributes: dict[str, Any]) -> None:
        self._root.update_attributes({**attributes, **self._identity})
        with warnings.catch_warnings():
            # Without it, xarray warns whoever opens the run.
            warnings.filterwarnings("ignore", "Consolidated metadata is currently not part")
            zarr.consolidate_metadata(self._store)

    def abandon(self) -> None:
        if self._location is not None:
            self._location.discard(f"runs/{self.id}.json")
            self._location.discard(f"runs/{self.id}.zarr")

    def _move_on(self, keys: list[str]) -> None:
        if self._location is not None:
            contents = {key: self._files[key].to_bytes() for key in keys}
            for key in keys:
                if not key.endswith("zarr.json"):
                    del self._files[key]
            self._sizes |= {key: len(content) for key, content in contents.items()}
            self._location.write({f"runs/{self.id}.zarr/{key}": content for key, content in contents.items()})
