"""An ordered choice of rows, held so that "all but one" costs 32 bytes, and a shuffled fold a bit a row."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

# So few ranges are quicker to use than bits, and small enough.
_FEW_RANGES = 2048
_RANGE_BYTES = 16
# Before the bits: the first position, the one after the last, and the number of ranges.
_HEADER_BYTES = 24


@dataclass(frozen=True, slots=True)
class Rows:
    """Positions in a table, in order, with repeats allowed. Equal choices are equal and hash alike.

    `packed` holds their ranges or, if they ascend and that is smaller, a bit for each row from the first to
    the last. Its length tells which: bits are padded so that it is no whole number of ranges.
    """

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
        if not (filled := stops > starts).all():
            starts, stops = starts[filled], stops[filled]
        if not len(starts):
            return cls(b"", 0)
        breaks = np.flatnonzero(starts[1:] != stops[:-1])
        ranges = np.empty((len(breaks) + 1, 2), dtype=np.int64)
        ranges[0, 0], ranges[-1, 1] = starts[0], stops[-1]
        ranges[1:, 0], ranges[:-1, 1] = starts[breaks + 1], stops[breaks]
        first, stop = int(starts[0]), int(stops[-1])
        if not (_suits_bits(len(ranges), stop - first) and (ranges[1:, 0] > ranges[:-1, 1]).all()):
            return cls(ranges.tobytes(), int((ranges[:, 1] - ranges[:, 0]).sum()))
        is_edge = np.zeros(stop - first + 1, dtype=bool)
        is_edge[ranges - first] = True
        return cls._from_mask(first, np.logical_xor.accumulate(is_edge))

    @classmethod
    def _from_mask(cls, first: int, mask: np.ndarray) -> "Rows":
        """The rows that are marked in `mask`, which begins at the position `first`."""
        if not (size := int(np.count_nonzero(mask))):
            return cls(b"", 0)
        start, stop = int(mask.argmax()), len(mask) - int(mask[::-1].argmax())
        first, mask = first + start, mask[start:stop]
        count = 1 + int(np.count_nonzero(mask[1:] > mask[:-1]))
        if not _suits_bits(count, len(mask)):
            return cls(_ranges_in(first, mask).tobytes(), size)
        header, bits = np.array([first, first + len(mask), count], dtype=np.int64), np.packbits(mask)
        return cls(header.tobytes() + bits.tobytes() + bytes(-len(bits) % _RANGE_BYTES), size)

    def __len__(self) -> int:
        return self.size

    def __repr__(self) -> str:
        return f"<{self.size} rows>"

    @property
    def ranges(self) -> np.ndarray:
        """Shaped (range, 2): each range's start and stop. To count them, `range_count` is quicker."""
        if self._has_bits:
            return _ranges_in(*self._mask())
        return np.frombuffer(self.packed, dtype=np.int64).reshape(-1, 2)

    @property
    def range_count(self) -> int:
        if self._has_bits:
            return int(np.frombuffer(self.packed, np.int64, 3)[2])
        return len(self.packed) // _RANGE_BYTES

    @property
    def is_ascending(self) -> bool:
        """Strictly, so that no row is repeated."""
        return self._has_bits or bool((self.ranges[1:, 0] > self.ranges[:-1, 1]).all())

    def positions(self) -> np.ndarray:
        if self._has_bits:
            first, mask = self._mask()
            positions = np.flatnonzero(mask)
            positions += first
            return positions
        ranges = self.ranges
        if len(ranges) == 1:
            return np.arange(*ranges[0])
        lengths = ranges[:, 1] - ranges[:, 0]
        return np.arange(self.size) + np.repeat(ranges[:, 1] - np.cumsum(lengths), lengths)

    def part(self, start: int, stop: int) -> "Rows":
        """The rows at these places among them. Of one range, it costs the same however many they are."""
        if self.range_count != 1:
            return Rows.of(self.positions()[start:stop])
        first = int(self.ranges[0, 0])
        return Rows.between(first + start, first + min(stop, self.size))

    def where(self, is_chosen: np.ndarray) -> "Rows":
        """Those that are marked in `is_chosen`, which has an item for each of them."""
        if self.range_count == 1:
            return Rows._from_mask(int(self.ranges[0, 0]), is_chosen)
        if not self._has_bits:
            return Rows.of(self.positions()[is_chosen])
        first, mask = self._mask()
        chosen = np.zeros_like(mask)
        chosen[mask] = is_chosen
        return Rows._from_mask(first, chosen)

    def without(self, other: "Rows") -> "Rows":
        """These rows, in their order, less every copy of the rows in `other`."""
        if self._has_bits:
            first, mask = self._mask()
            places = other.positions() - first
            mask[places[(places >= 0) & (places < len(mask))]] = False
            return Rows._from_mask(first, mask)
        if other.range_count != 1:
            return self.where(~np.isin(self.positions(), other.positions()))
        # Cutting one range out needs no positions, which keeps leave-one-out linear in the rows.
        (low, high), (starts, stops) = other.ranges[0], self.ranges.T
        pieces = np.array([starts, np.minimum(stops, low), np.maximum(starts, high), stops]).T.reshape(-1, 2)
        return Rows.from_ranges(pieces[:, 0], pieces[:, 1])

    @property
    def _has_bits(self) -> bool:
        return len(self.packed) % _RANGE_BYTES > 0

    def _mask(self) -> tuple[int, np.ndarray]:
        """The first position, and whether each row from there to the last is among them."""
        first, stop = np.frombuffer(self.packed, np.int64, 2).tolist()
        bits = np.frombuffer(self.packed, np.uint8, offset=_HEADER_BYTES)
        return first, np.unpackbits(bits, count=stop - first).view(bool)


def _suits_bits(ranges: int, rows_spanned: int) -> bool:
    return ranges > _FEW_RANGES and rows_spanned < 8 * _RANGE_BYTES * ranges


def _ranges_in(first: int, mask: np.ndarray) -> np.ndarray:
    padded = np.zeros(len(mask) + 2, dtype=bool)
    padded[1:-1] = mask
    edges = np.flatnonzero(padded[1:] != padded[:-1]).astype(np.int64, copy=False)
    edges += first
    return edges.reshape(-1, 2)


@dataclass(frozen=True, slots=True, repr=False)
class ShuffledRows(Rows):
    """Test rows in which the columns at some places have the values of other rows, a donor for each."""

    donors: Rows
    columns: tuple[int, ...]
