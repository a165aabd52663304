"""A run's arrays and attributes, alike in memory and in a store, and the version of the store's format."""

from collections.abc import Callable
from dataclasses import dataclass, field
from hashlib import sha256
from typing import Any, Self

import numpy as np

from riskgraph.credentials import without_credentials
from riskgraph.errors import RunError
from riskgraph.keep.store.location import STAMP_PATTERN, StoreLocation

FORMAT_VERSION = 3
RUN_PATTERN = STAMP_PATTERN + "-[0-9a-f]{4}"
CHUNK_BYTES = 8 * 2**20
METADATA = "zarr.json"
TIME_ATTRIBUTES = {"units": "nanoseconds since 1970-01-01", "calendar": "proleptic_gregorian"}


@dataclass(frozen=True, eq=False)
class StoredArray:
    """An array that is read on demand. `read` takes an index and returns those values, perhaps as a view."""

    dims: tuple[str, ...]
    shape: tuple[int, ...]
    read: Callable[[Any], np.ndarray]


@dataclass(frozen=True, eq=False)
class StoredGroup:
    """Arrays that share their dimensions. Texts are objects, and times are `datetime64[ns]`."""

    attrs: dict[str, Any]
    arrays: dict[str, StoredArray] = field(default_factory=dict)

    def __contains__(self, name: str) -> bool:
        return name in self.arrays

    @property
    def sizes(self) -> dict[str, int]:
        return {
            dim: size
            for each in self.arrays.values()
            for dim, size in zip(each.dims, each.shape, strict=True)
        }

    def is_coordinate(self, name: str) -> bool:
        return self.arrays[name].dims == (name,) or name in self.attrs.get("coordinates", "").split()

    def load(self, name: str, **where: Any) -> np.ndarray:
        """The caller's own copy. By dimension, `where` gives positions, slices and at most one list."""
        array = self.arrays[name]
        values = array.read(tuple(where.get(dim, slice(None)) for dim in array.dims))
        return values if values.flags.owndata else values.copy()


@dataclass(frozen=True, eq=False)
class StoredRun:
    """A run's attributes and groups of arrays, with no knowledge of what they mean.

    `path` is that of the Zarr hierarchy. A run that is only in memory has no path and no location.
    """

    attrs: dict[str, Any]
    groups: dict[str, StoredGroup]
    path: str | None = None
    location: StoreLocation | None = None

    def __contains__(self, group: str) -> bool:
        return group in self.groups


class UnreadableError(RunError):
    """One run or record is damaged, or too new to read. The rest of its store may be sound."""

    @classmethod
    def damaged(cls, path: str, what: str) -> Self:
        return cls(
            f"The run {path!r} is damaged: {without_credentials(what)}. Restore it from a copy, or run the "
            "study again, which reuses the cache."
        )


def checksum(content: bytes) -> str:
    return sha256(content).hexdigest()[:32]


def check_format(summary: dict[str, Any], where: str) -> None:
    if summary["format_version"] > FORMAT_VERSION:
        raise UnreadableError(
            f"{where} has format version {summary['format_version']}, and this riskgraph reads up to "
            f"{FORMAT_VERSION}. Upgrade riskgraph to open it."
        )
