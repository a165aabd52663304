"""A run's arrays and attributes, which look the same whether they are in memory or in a store."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from riskgraph.keep.store.location import StoreLocation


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
