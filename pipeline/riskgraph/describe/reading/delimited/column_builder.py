"""Gathers parsed blocks into columns. Plain numbers are converted block by block, to save memory."""

import re
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from riskgraph.describe.reading.cells import (
    MAY_BE_GROUPED,
    MISSING,
    from_arrow,
    has_fractions,
    plain_numbers,
    tidied,
)
from riskgraph.describe.reading.columns import LARGEST_EXACT_FLOAT
from riskgraph.describe.reading.format_options import FormatOptions

_FALSE = pa.scalar(False)
_MAY_BE_GROUPED = re.compile("|".join([MAY_BE_GROUPED, *map(re.escape, MISSING)]))


class _Numbers:
    """Room is taken ahead, since growing in small steps is slow. What is never written takes no memory."""

    def __init__(self) -> None:
        self._room, self.count = np.empty(0), 0

    def extend(self, numbers: np.ndarray, expected: int) -> None:
        end = self.count + len(numbers)
        if end > len(self._room):
            filled, self._room = self.filled(), np.empty(max(end, expected, 2 * len(self._room)))
            self._room[: self.count] = filled
        self._room[self.count : end], self.count = numbers, end

    def filled(self) -> np.ndarray:
        return self._room[: self.count]


class ColumnBuilder:
    """`too_late` says that a column turned out to be text after some of its text was lost."""

    def __init__(self, width: int, texts: set[int], options: FormatOptions) -> None:
        self.texts, self.too_late, self._options = texts, False, options
        # Columns that have shown a plain fraction, so that the spelling of their later cells cannot matter.
        self.floats: set[int] = set()
        self._numbers = [_Numbers() for _ in range(width)]
        self._parts: list[list[Any]] = [[] for _ in range(width)]

    def add(self, table: pa.Table, expected_rows: int) -> None:
        for batch in table.to_batches():
            self._add(batch.columns, expected_rows)

    def _add(self, columns: list[pa.Array], expected_rows: int) -> None:
        for place, column in enumerate(columns):
            if column.type == pa.float64() and place in self.texts:
                continue  # parsed ahead of that finding, which came too late in any case
            if place not in self.texts:
                numbers = self._as_numbers(place, column)
                if numbers is not None:
                    self._numbers[place].extend(numbers, expected_rows)
                    continue
                self.floats.discard(place)
                self.texts.add(place)
                self.too_late |= bool(self._numbers[place].count)
            self._parts[place].append(tidied(column))

    def _as_numbers(self, place: int, column: pa.Array) -> np.ndarray | None:
        if column.type == pa.float64():
            return np.asarray(column)
        numbers = plain_numbers(column, self._options.decimal)
        if numbers is None or place in self.floats:
            return numbers
        if not has_fractions(numbers):
            return None if _spelling_matters(column, numbers) else numbers
        if self._options.decimal == ".":
            # 1.250 may be thousands, unless a number such as 1.5 shows what the point is.
            if not self.floats and _may_be_grouped(column):
                return None
            self.floats.add(place)
        return numbers

    def arrays(self) -> list[Any]:
        return [
            from_arrow(pa.chunked_array(self._parts[place], pa.large_string()))
            if place in self.texts
            else numbers.filled()
            for place, numbers in enumerate(self._numbers)
        ]


def _may_be_grouped(texts: Any) -> bool:
    return all(_MAY_BE_GROUPED.fullmatch(text.strip()) for text in texts[:20].to_pylist() if text)


def _spelling_matters(texts: Any, numbers: np.ndarray) -> bool:
    """Whether these whole numbers may be codes such as 007, too long for a float, or thousands like 2.000."""
    if pc.any(pc.ends_with(texts, ".000")).as_py() and _may_be_grouped(texts):
        return True
    is_padded = np.asarray(pc.starts_with(texts, "0").fill_null(_FALSE)) & (numbers != 0)
    return bool(is_padded.any() or (np.abs(numbers) >= LARGEST_EXACT_FLOAT).any())
