"""Outputs that are needed later, held in a temporary file once they outgrow memory."""

import os
import tempfile

import numpy as np

from riskgraph.describe.data.truth import Truth
from riskgraph.describe.losses.outputs import Outputs, record_type

_IN_MEMORY = 64 * 2**20


class Spool:
    def __init__(self, split_numbers: int, recipes: int, truth: Truth) -> None:
        self._file = tempfile.SpooledTemporaryFile(_IN_MEMORY)  # noqa: SIM115
        self._offsets = np.full((split_numbers, recipes), -1)
        self._masks = np.zeros((split_numbers, recipes), dtype=np.int8)
        self._truth = truth

    def close(self) -> None:
        self._file.close()

    def widen(self, recipes: int) -> None:
        """Makes room for so many more."""
        self._offsets = np.pad(self._offsets, ((0, 0), (0, recipes)), constant_values=-1)
        self._masks = np.pad(self._masks, ((0, 0), (0, recipes)))

    def put(self, split_number: int, recipes: np.ndarray, outputs: Outputs) -> None:
        output_mask, packed = outputs.pack()
        start = self._file.seek(0, os.SEEK_END)
        self._file.write(packed)
        self._offsets[split_number, recipes] = np.arange(
            start, start + len(packed), len(packed) // len(recipes)
        )
        self._masks[split_number, recipes] = output_mask

    def output_mask(self, split_numbers: np.ndarray) -> int:
        """The outputs that some recipe has in some of `split_numbers`, coded as `Outputs.pack` does."""
        return int(np.bitwise_or.reduce(self._masks[split_numbers], axis=None))

    def get(self, split_number: int, recipes: np.ndarray, rows: int) -> Outputs:
        """Absent for a recipe of −1, and for one that has no outputs here."""
        offsets = np.where(recipes < 0, -1, self._offsets[split_number, recipes]).tolist()
        output_masks = self._masks[split_number, recipes].tolist()
        classes, parts, first = self._truth.class_count, [], 0
        while first < len(offsets):
            if offsets[first] < 0:
                parts.append(Outputs.absent(1, rows, self._truth.task))
                first += 1
                continue
            size, stop = record_type(output_masks[first], rows, classes).itemsize, first + 1
            while (
                stop < len(offsets)
                and offsets[stop] == offsets[stop - 1] + size
                and output_masks[stop] == output_masks[first]
            ):
                stop += 1
            self._file.seek(offsets[first])
            parts.append(
                Outputs.unpack(output_masks[first], self._file.read(size * (stop - first)), rows, classes)
            )
            first = stop
        return Outputs.join(parts, axis=0)
