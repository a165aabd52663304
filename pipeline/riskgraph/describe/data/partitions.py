"""A large table's features as pieces, which are read where they are needed."""

import uuid
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextvars import ContextVar
from typing import Any, TypeVar

import pandas as pd

T = TypeVar("T")
# Each is a partition's number, and an argument for the function that is given the partition.
Calls = Iterable[tuple[int, Any]]

# Features of more bytes than this stay where they are, and the workers of a machine share one copy.
LARGE_BYTES = 32 * 2**20
# About how large a partition is made, where riskgraph has the choice.
PARTITION_BYTES = 16 * 2**20


class Partitions(ABC):
    """Pieces that, end to end, are one pandas frame or NumPy array. `Data` takes them as its `X`.

    `sizes` counts the rows of each, and may have zeros. `empty` is the table without its rows: every
    partition has its very types, categories included. `nbytes` is about the table's size in memory.
    It is pickled for the workers, so it should be small.
    """

    def __init__(self, sizes: Sequence[int], empty: Any, nbytes: int) -> None:
        self.sizes, self.empty, self.nbytes = list(sizes), empty, nbytes
        self.token = uuid.uuid4().hex

    @abstractmethod
    def read(self, number: int, places: Sequence[int] | None = None) -> Any:
        """One partition, with the index that its rows have in the table; or just its columns at `places`.

        It raises `RunError` if the data is no longer what it was. If it raises anything on a worker, the
        driver reads the partition itself, and relays it.
        """

    @abstractmethod
    def check_unchanged(self) -> None:
        """Raises `RunError` if the data is known to have changed, as far as shows without reading it."""

    def computed(self, number: int) -> Any:
        """What Dask must compute before a worker can read a partition, if anything, as a `Delayed`."""
        return None

    def reader(self) -> Callable[[int, Sequence[int] | None, Any], Any]:
        """`read` as a worker gets it. It also takes the value of what was `computed`."""
        return lambda number, places, _: self.read(number, places)

    def map(
        self, function: Callable[[Any, Any], T], places: Sequence[int] | None, calls: Calls
    ) -> Iterator[T]:
        """`function(partition, argument)` for each call in turn, without a cluster."""
        return (function(self.read(number, places), argument) for number, argument in calls)


def with_types_of(empty: Any, X: Any) -> Any:
    """A pandas frame or an array in the very types of `empty`, categories included."""
    if not isinstance(empty, pd.DataFrame):
        return X.astype(empty.dtype, copy=False)
    for place, (own, kind) in enumerate(zip(X.dtypes, empty.dtypes, strict=True)):
        # Types with the same categories in another order count as equal.
        if (is_coded := isinstance(kind, pd.CategoricalDtype)) or own != kind:
            column, X = X.iloc[:, place].astype(kind), X.copy(deep=False)
            X.isetitem(place, column.cat.set_categories(kind.categories) if is_coded else column)
    return X


# What takes the place of `Partitions.map` while a study has a cluster.
map_on_workers: ContextVar[Callable[..., Iterator[Any]] | None] = ContextVar("map_on_workers", default=None)
