"""A large table's features as pieces, which are read where they are needed."""

import uuid
from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any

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
