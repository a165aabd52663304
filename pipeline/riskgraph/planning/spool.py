"""Outputs that are needed later, held in a temporary file once they outgrow memory."""

import os
import tempfile

import numpy as np

from riskgraph.data.truth import Truth
from riskgraph.losses.outputs import Outputs, record_type

_IN_MEMORY = 64 * 2**20


class Spool:
    def __init__(self, cells: int, recipes: int, truth: Truth) -> None:
        self._file = tempfile.SpooledTemporaryFile(_IN_MEMORY)  # noqa: SIM115
        self._offsets = np.full((cells, recipes), -1)
        self._layouts = np.zeros((cells, recipes), dtype=np.int8)
        self._truth = truth

    def close(self) -> None:
        self._file.close()

    def put(self, cell: int, recipes: np.ndarray, outputs: Outputs) -> None:
        layout, packed = outputs.pack()
        start = self._file.seek(0, os.SEEK_END)
        self._file.write(packed)
        self._offsets[cell, recipes] = np.arange(start, start + len(packed), len(packed) // len(recipes))
        self._layouts[cell, recipes] = layout

    def layout(self, cells: np.ndarray) -> int:
        """The outputs that some recipe has in some of `cells`, coded as `Outputs.pack` does."""
        return int(np.bitwise_or.reduce(self._layouts[cells], axis=None))

    def get(self, cell: int, recipes: np.ndarray, rows: int) -> Outputs:
        """Absent for a recipe of −1, and for one that has no outputs here."""
        offsets = np.where(recipes < 0, -1, self._offsets[cell, recipes]).tolist()
        layouts = self._layouts[cell, recipes].tolist()
        classes, parts, first = self._truth.class_count, [], 0
        while first < len(offsets):
            if offsets[first] < 0:
                parts.append(Outputs.absent(1, rows, self._truth.task))
                first += 1
                continue
            size, stop = record_type(layouts[first], rows, classes).itemsize, first + 1
            while (
                stop < len(offsets)
                and offsets[stop] == offsets[stop - 1] + size
                and layouts[stop] == layouts[first]
            ):
                stop += 1
            self._file.seek(offsets[first])
            parts.append(
                Outputs.unpack(layouts[first], self._file.read(size * (stop - first)), rows, classes)
            )
            first = stop
        return Outputs.join(parts, axis=0)
