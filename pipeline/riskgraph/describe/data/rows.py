"""An ordered choice of rows, held as ranges so that "all but one" costs 32 bytes."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike


@dataclass(frozen=True, slots=True)
class Rows:
    """Positions in a table, in order, with repeats allowed. Equal choices are equal and hash alike."""

    packed: bytes
    size: int

    @classmethod
    def of(cls, positions: ArrayLike) -> "Rows":
        starts = np.asarray(positions, dtype=np.int64)
        return cls.from_ranges(starts, starts + 1)

    @classmethod
    def between(cls, start: int, stop: int) -> "Rows":
        if stop <= start:
            return cls(b"", 0)
        return cls(np.array([start, stop], dtype=np.int64).tobytes(), int(stop - start))

    @classmethod
    def from_ranges(cls, starts: np.ndarray, stops: np.ndarray) -> "Rows":
        filled = stops > starts
        starts, stops = starts[filled], stops[filled]
        if not len(starts):
            return cls(b"", 0)
        breaks = np.flatnonzero(starts[1:] != stops[:-1])
        ranges = np.empty((len(breaks) + 1, 2), dtype=np.int64)
        ranges[0, 0], ranges[-1, 1] = starts[0], stops[-1]
        ranges[1:, 0], ranges[:-1, 1] = starts[breaks + 1], stops[breaks]
        return cls(ranges.tobytes(), int((stops - starts).sum()))

    def __len__(self) -> int:
        return self.size

    def __repr__(self) -> str:
        return f"<{self.size} rows>"

    @property
    def ranges(self) -> np.ndarray:
        """Shaped (range, 2): each range's start and stop."""
        return np.frombuffer(self.packed, dtype=np.int64).reshape(-1, 2)

    def positions(self) -> np.ndarray:
        ranges = self.ranges
        if len(ranges) == 1:
            return np.arange(*ranges[0])
        lengths = ranges[:, 1] - ranges[:, 0]
        return np.arange(self.size) + np.repeat(ranges[:, 1] - np.cumsum(lengths), lengths)

    def part(self, start: int, stop: int) -> "Rows":
        """The rows at these places among them. Of one range, it costs the same however many they are."""
        if len(self.ranges) != 1:
            return Rows.of(self.positions()[start:stop])
        first = int(self.ranges[0, 0])
        return Rows.between(first + start, first + min(stop, self.size))

    def without(self, other: "Rows") -> "Rows":
        """These rows, in their order, less every copy of the rows in `other`."""
        if len(other.ranges) != 1:
            positions = self.positions()
            return Rows.of(positions[~np.isin(positions, other.positions())])
        # Cutting one range out needs no positions, which keeps leave-one-out linear in the rows.
        (low, high), (starts, stops) = other.ranges[0], self.ranges.T
        pieces = np.array([starts, np.minimum(stops, low), np.maximum(starts, high), stops]).T.reshape(-1, 2)
        return Rows.from_ranges(pieces[:, 0], pieces[:, 1])


@dataclass(frozen=True, slots=True, repr=False)
class ShuffledRows(Rows):
    """Test rows in which the columns at some places have the values of other rows, a donor for each."""

    donors: Rows
    columns: tuple[int, ...]
