"""What a loss scores, and its two forms: a mean of one number a row, and a score of a whole test set."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from riskgraph.describe.data.targets import CLASSES, NUMBERS, Truth

OUTPUTS = ("prediction", "probability", "decision")
CLASSIFICATION, REGRESSION = (CLASSES.name,), (NUMBERS.name,)


@dataclass(frozen=True, slots=True)
class Outputs:
    """Some candidates' predictions for some rows, with their probabilities and decision values.

    Each is shaped (candidate, row), with a last axis of all the data's classes where it has one.
    `prediction` is a class's position (−1 if absent), a value, or a log density. With two classes,
    `decision` has no class axis and grows towards the second. What a candidate does not offer is NaN,
    or None if no candidate does. With several targets, each has a last axis of those. For survival,
    `prediction` is a risk score, and `probability` has a last axis of the horizons.
    """

    prediction: np.ndarray
    probability: np.ndarray | None = None
    decision: np.ndarray | None = None

    def __len__(self) -> int:
        return len(self.prediction)

    def __getitem__(self, index: Any) -> "Outputs":
        """Index by candidate, or by candidate and row."""
        return Outputs(**{name: array[index] for name, array in self.items()})

    def of_target(self, place: int) -> "Outputs":
        """Those for one of several targets, as if it were the only one."""
        own = {name: np.ascontiguousarray(array[..., place]) for name, array in self.items()}
        if (chances := own.get("probability")) is not None:
            own["probability"] = np.stack([1 - chances, chances], axis=-1)
        return Outputs(**own)

    def items(self) -> Iterator[tuple[str, np.ndarray]]:
        return ((name, array) for name in OUTPUTS if (array := getattr(self, name)) is not None)

    def offers(self, name: str) -> np.ndarray:
        """For each candidate, whether it has this output for every row."""
        array = getattr(self, name)
        if array is None:
            return np.zeros(len(self), dtype=bool)
        least = array.min(axis=tuple(range(1, array.ndim)), initial=0)  # NaN if any is
        return ~np.isnan(least) if array.dtype.kind == "f" else least >= 0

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
    def absent(cls, candidates: int, rows: int, truth: Truth) -> "Outputs":
        return cls.blank(0, candidates, rows, truth)

    @classmethod
    def of_constant(cls, truths: Sequence[Truth], rows: Any) -> "Outputs":
        """Of a model that ignores the features, fitted to each of the `truths` to predict so many `rows`."""
        each = [truth.kind.constant(truth) for truth in truths]
        if len(each) == 1:
            return cls(**{k: np.broadcast_to(v, (1, np.sum(rows), *v.shape)) for k, v in each[0].items()})
        return cls(**{name: np.repeat([one[name] for one in each], rows, axis=0)[None] for name in each[0]})

    @classmethod
    def blank(cls, output_mask: int, candidates: int, rows: int, truth: Truth) -> "Outputs":
        """Absent, with room for the outputs of a mask to be filled in."""
        record = packed_type(output_mask, rows, truth)
        return cls(
            **{
                name: np.full((candidates, *record[name].shape), np.nan if bit else truth.kind.absent)
                for bit, name in enumerate(record.names or ())
            }
        )

    def pack(self) -> tuple[int, bytes]:
        """A code for the outputs that are present, and one record of equal length for each candidate."""
        output_mask = (self.probability is not None) + 2 * (self.decision is not None)
        if not output_mask:
            return output_mask, self.prediction.tobytes()
        if len(self) == 1:
            return output_mask, b"".join([array.tobytes() for _, array in self.items()])
        arrays = [np.ascontiguousarray(array).reshape(len(self), -1) for _, array in self.items()]
        return output_mask, np.hstack([array.view(np.uint8) for array in arrays]).tobytes()

    @classmethod
    def from_packed(cls, output_mask: int, packed: Any, rows: int, truth: Truth) -> "Outputs":
        records = np.frombuffer(packed, packed_type(output_mask, rows, truth))
        return cls(**{name: np.ascontiguousarray(records[name]) for name in records.dtype.names or ()})

    def _or_nan(self, name: str, tail: tuple[int, ...]) -> np.ndarray:
        array = getattr(self, name)
        return np.full(self.prediction.shape[:2] + tail, np.nan) if array is None else array


def packed_type(output_mask: int, rows: int, truth: Truth) -> np.dtype:
    """The type of one candidate's record, as `Outputs.pack` writes it."""
    shapes = truth.kind.output_shapes(truth)
    fields: list[Any] = [("prediction", truth.kind.absent.dtype, (rows, *shapes["prediction"]))]
    for bit, name in enumerate(OUTPUTS[1:]):
        if output_mask >> bit & 1:
            fields.append((name, "<f8", (rows, *shapes[name])))
    return np.dtype(fields)


def row_bytes(truth: Truth) -> int:
    """Of one candidate's outputs for one row, if it has them all."""
    return packed_type(2 ** (len(truth.kind.output_shapes(truth)) - 1) - 1, 1, truth).itemsize


@dataclass(frozen=True, kw_only=True)
class Facts:
    """What must be known of a loss to read its risks. A run stores this, and not the loss's function.

    `needs` is an output's name, or "ranking" for decision values or else probabilities, or "order" for
    predictions of which only the order counts.
    A `flipped` risk is 1 − score. A `rooted` one is the root of the mean row loss.
    """

    name: str
    needs: str = "prediction"
    lowest: float | None = None
    highest: float | None = None
    by_row: bool = True
    flipped: bool = False
    rooted: bool = False
    about_positive: bool = False

    @property
    def ranks(self) -> bool:
        """Whether it scores how one fit ranks a set of rows, so that several fits' cannot be pooled."""
        return not self.by_row and self.needs != "prediction"

    def shown(self, risk: Any) -> Any:
        """A risk as the score that was asked for."""
        return 1 - risk if self.flipped else risk


class Requirement(NamedTuple):
    """What a loss asks of the data. `rule` completes "data with"."""

    holds: Callable[[Truth], bool]
    rule: str
    way_out: str


@dataclass(frozen=True)
class Loss(ABC):
    """Scores predictions against the truth, as a risk: lower is better. It suits the kinds in `tasks`.

    A loss of several targets may have the `single` one's, and a function that gives its risks `by_target`.

    Workers score, so a loss must be picklable: no lambda or closure of ours may go into one.
    """

    facts: Facts
    tasks: tuple[str, ...]
    requires: Requirement | None = field(default=None, kw_only=True)
    single: "Loss | None" = field(default=None, kw_only=True)
    by_target: Callable[[Truth, Outputs], np.ndarray] | None = field(default=None, kw_only=True)

    @property
    def name(self) -> str:
        return self.facts.name

    @abstractmethod
    def _risks(self, truth: Truth, outputs: Outputs) -> np.ndarray: ...

    def defined_on(self, truth: Truth) -> bool:
        """Whether these test rows are enough to compute the loss on."""
        return True

    def can_score(self, truth: Truth, outputs: Outputs) -> np.ndarray:
        return self.is_served(outputs.offers)

    def is_served(self, offers: Callable[[str], np.ndarray]) -> np.ndarray:
        """For each candidate, whether it has what the loss needs. `offers` says which have an output."""
        if self.facts.needs != "ranking":
            return offers(self.facts.needs.replace("order", "prediction"))
        return offers("probability") | offers("decision")

    def risks(self, truth: Truth, outputs: Outputs) -> np.ndarray:
        """One risk a candidate; NaN for those that lack the output."""
        usable = self.can_score(truth, outputs)
        if usable.all():
            return self._risks(truth, outputs)
        risks = np.full(len(outputs), np.nan)
        if usable.any():
            risks[usable] = self._risks(truth, outputs[usable])
        return risks

    def target_risks(self, truth: Truth, outputs: Outputs) -> np.ndarray:
        """Shaped (candidate, target); NaN for those that lack the output, or if it has none by target."""
        usable, risks = self.can_score(truth, outputs), np.full((len(outputs), truth.width), np.nan)
        if usable.any() and self.by_target is not None:
            risks[usable] = self.by_target(truth, outputs if usable.all() else outputs[usable])
        return risks


@dataclass(frozen=True)
class RowLoss(Loss):
    """A loss with a value for each row, such as the squared error. Its risk is their weighted mean."""

    function: Callable[[Truth, Outputs], np.ndarray]

    def rows(self, truth: Truth, outputs: Outputs) -> np.ndarray:
        """Losses shaped (candidate, row); NaN for candidates that lack the output."""
        usable = self.can_score(truth, outputs)
        losses = np.full(outputs.prediction.shape[:2], np.nan)
        if usable.any():
            is_whole = len(outputs) == 1 or (truth.targets is not None and usable.all())
            losses[usable] = self.function(truth, outputs if is_whole else outputs[usable])
        return losses

    def _risks(self, truth: Truth, outputs: Outputs) -> np.ndarray:
        mean = truth.mean(self.function(truth, outputs))
        return np.sqrt(mean) if self.facts.rooted else mean

    def defined_on(self, truth: Truth) -> bool:
        # The mean of single rows' roots is the absolute loss, not the RMSE.
        return len(truth) > 1 or not self.facts.rooted


@dataclass(frozen=True)
class SetScore(Loss):
    """A score of a whole test set, which is no mean over its rows.

    One that `follows_shares` changes with the classes' shares, as F1 does and ROC AUC does not.
    """

    function: Callable[[Truth, Outputs], np.ndarray]
    is_defined: Callable[[Truth], bool]
    follows_shares: bool = False

    def _risks(self, truth: Truth, outputs: Outputs) -> np.ndarray:
        return self.facts.shown(self.function(truth, outputs))

    def defined_on(self, truth: Truth) -> bool:
        return self.is_defined(truth)
