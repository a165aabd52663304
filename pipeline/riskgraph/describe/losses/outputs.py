"""What fitted candidates say about some rows."""

import functools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from riskgraph.describe.data.truth import KINDS, Truth

OUTPUTS = ("prediction", "probability", "decision")


@dataclass(frozen=True, slots=True)
class Outputs:
    """Some candidates' predictions for some rows, with their probabilities and decision values.

    Each is shaped (candidate, row), with a last axis of all the data's classes where it has one.
    `prediction` is a class's position (−1 if absent), a value, or a log density. With two classes,
    `decision` has no class axis and grows towards the second. What a candidate does not offer is NaN,
    or None if no candidate does.
    """

    prediction: np.ndarray
    probability: np.ndarray | None = None
    decision: np.ndarray | None = None

    def __len__(self) -> int:
        return len(self.prediction)

    def __getitem__(self, index: Any) -> "Outputs":
        """Index by candidate, or by candidate and row."""
        return Outputs(**{name: array[index] for name, array in self.items()})

    def items(self) -> Iterator[tuple[str, np.ndarray]]:
        return ((name, array) for name in OUTPUTS if (array := getattr(self, name)) is not None)

    def offers(self, name: str) -> np.ndarray:
        """For each candidate, whether it has this output for every row."""
        array = getattr(self, name)
        if array is None:
            return np.zeros(len(self), dtype=bool)
        absent = np.isnan(array) if array.dtype.kind == "f" else array < 0
        return ~absent.reshape(len(self), -1).any(axis=1)

    @classmethod
    def join(cls, parts: Sequence["Outputs"], axis: int) -> "Outputs":
        """Join along candidates (0) or rows (1)."""
        if len(parts) == 1:
            return parts[0]
        tails = {name: array.shape[2:] for part in parts for name, array in part.items()}
        return cls(
            **{
                name: np.concatenate([p._or_nan(name, tail) for p in parts], axis)
                for name, tail in tails.items()
            }
        )

    @classmethod
    def absent(cls, candidates: int, rows: int, task: str) -> "Outputs":
        return cls(np.full((candidates, rows), KINDS[task].absent))

    def pack(self) -> tuple[int, bytes]:
        """A code for the outputs that are present, and one record of equal length for each candidate."""
        output_mask = (self.probability is not None) + 2 * (self.decision is not None)
        if not output_mask:
            return output_mask, self.prediction.tobytes()
        arrays = [np.ascontiguousarray(array).reshape(len(self), -1) for _, array in self.items()]
        return output_mask, np.hstack([array.view(np.uint8) for array in arrays]).tobytes()

    @classmethod
    def unpack(cls, output_mask: int, packed: Any, rows: int, classes: int) -> "Outputs":
        records = np.frombuffer(packed, record_type(output_mask, rows, classes))
        return cls(**{name: np.ascontiguousarray(records[name]) for name in records.dtype.names or ()})

    @classmethod
    def from_packed(cls, output_mask: int, packed: Any, rows: int, truth: Truth) -> "Outputs":
        records = np.frombuffer(packed, packed_type(output_mask, rows, truth))
        return cls(**{name: np.ascontiguousarray(records[name]) for name in records.dtype.names or ()})

    def _or_nan(self, name: str, tail: tuple[int, ...]) -> np.ndarray:
        array = getattr(self, name)
        return np.full(self.prediction.shape + tail, np.nan) if array is None else array


def packed_type(output_mask: int, rows: int, truth: Truth) -> np.dtype:
    """The type of one candidate's record, as `Outputs.pack` writes it."""
    shapes = truth.kind.output_shapes(truth)
    fields: list[Any] = [("prediction", truth.kind.absent.dtype, (rows, *shapes["prediction"]))]
    for bit, name in enumerate(OUTPUTS[1:]):
        if output_mask >> bit & 1:
            fields.append((name, "<f8", (rows, *shapes[name])))
    return np.dtype(fields)


@functools.lru_cache(maxsize=256)
def record_type(output_mask: int, rows: int, classes: int) -> np.dtype:
    fields: list[Any] = [("prediction", "<i4" if classes else "<f8", (rows,))]
    if output_mask & 1:
        fields.append(("probability", "<f8", (rows, classes)))
    if output_mask & 2:
        fields.append(("decision", "<f8", (rows,) if classes == 2 else (rows, classes)))
    return np.dtype(fields)
