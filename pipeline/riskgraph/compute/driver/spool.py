"""Holds the outputs that a study needs later, in a temporary file once they are many."""

import os
import tempfile

import numpy as np

from riskgraph.compute.fitting.result import COMPRESSED, PackedOutputs, unpacked
from riskgraph.describe.data.targets import Truth
from riskgraph.describe.losses.base import Outputs, packed_type

_IN_MEMORY = 16 * 2**20


class Spool:
    """Packed outputs by split and recipe, with their `codes`. Those of a large study are never in memory."""

    def __init__(self, splits: int, truth: Truth, is_large: bool) -> None:
        self.file = tempfile.SpooledTemporaryFile(1 if is_large else _IN_MEMORY)  # noqa: SIM115
        self.codes = np.zeros((splits, 0), dtype=np.int8)
        self._offsets = np.zeros((splits, 0), dtype=np.int64)
        # Of those that are compressed, by their offsets.
        self._lengths: dict[int, int] = {}
        self._truth = truth

    def widen(self, width: int) -> None:
        self._offsets, self.codes = widened(self._offsets, width, -1), widened(self.codes, width)

    def has(self, split_number: int, recipes: np.ndarray) -> np.ndarray:
        return self._offsets[split_number, recipes] >= 0

    def put(self, split_number: int, by_recipe: dict[int, PackedOutputs]) -> None:
        offsets = [self.file.seek(0, os.SEEK_END)]
        for code, content in by_recipe.values():
            if code & COMPRESSED:
                self._lengths[offsets[-1]] = len(content)
            offsets.append(offsets[-1] + self.file.write(content))
        self._offsets[split_number, list(by_recipe)] = offsets[:-1]
        self.codes[split_number, list(by_recipe)] = [code for code, _ in by_recipe.values()]

    def get(self, split_number: int, recipes: np.ndarray, rows: int) -> Outputs:
        """Absent for a recipe of −1, and for one that has no outputs here. Neighbours are read together."""
        offsets = np.where(recipes < 0, -1, self._offsets[split_number, recipes]).tolist()
        codes = self.codes[split_number, recipes].tolist()
        truth, parts, first = self._truth, [], 0
        while first < len(offsets):
            code, stop = codes[first], first + 1
            if offsets[first] < 0:
                parts.append(Outputs.absent(1, rows, truth))
            else:
                size = self._lengths.get(offsets[first]) or packed_type(code, rows, truth).itemsize
                while not code & COMPRESSED and stop < len(offsets):
                    if (offsets[stop], codes[stop]) != (offsets[stop - 1] + size, code):
                        break
                    stop += 1
                self.file.seek(offsets[first])
                parts.append(unpacked([(code, self.file.read(size * (stop - first)))], rows, truth))
            first = stop
        return Outputs.join(parts, axis=0)


def widened(array: np.ndarray, width: int, empty: float = 0) -> np.ndarray:
    more = np.full((*array.shape[:-1], width - array.shape[-1]), empty, array.dtype)
    return np.concatenate([array, more], axis=-1)
