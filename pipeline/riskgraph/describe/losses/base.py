"""The two kinds of loss: a mean of one number a row, and a score of a whole test set."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from riskgraph.describe.data.truth import CLASSES, NUMBERS, Truth
from riskgraph.describe.losses.outputs import Outputs

CLASSIFICATION, REGRESSION = (CLASSES.name,), (NUMBERS.name,)


@dataclass(frozen=True, kw_only=True)
class Facts:
    """What must be known of a loss to read its risks. A run stores this, and not the loss's function.

    `needs` is an output's name, or "ranking" for decision values or else probabilities.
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

    Workers score, so a loss must be picklable: no lambda or closure of ours may go into one.
    """

    facts: Facts
    tasks: tuple[str, ...]
    requires: Requirement | None = field(default=None, kw_only=True)

    @property
    def name(self) -> str:
        return self.facts.name

    @abstractmethod
    def _risks(self, truth: Truth, outputs: Outputs) -> np.ndarray: ...

    def defined_on(self, truth: Truth) -> bool:
        """Whether these test rows are enough to compute the loss on."""
        return True

    def can_score(self, truth: Truth, outputs: Outputs) -> np.ndarray:
        if self.facts.needs != "ranking":
            return outputs.offers(self.facts.needs)
        return outputs.offers("probability") | outputs.offers("decision")

    def risks(self, truth: Truth, outputs: Outputs) -> np.ndarray:
        """One risk a candidate; NaN for those that lack the output."""
        usable = self.can_score(truth, outputs)
        if usable.all():
            return self._risks(truth, outputs)
        risks = np.full(len(outputs), np.nan)
        if usable.any():
            risks[usable] = self._risks(truth, outputs[usable])
        return risks


@dataclass(frozen=True)
class RowLoss(Loss):
    """A loss with a value for each row, such as the squared error. Its risk is their weighted mean."""

    function: Callable[[Truth, Outputs], np.ndarray]

    def rows(self, truth: Truth, outputs: Outputs) -> np.ndarray:
        """Losses shaped (candidate, row); NaN for candidates that lack the output."""
        usable = self.can_score(truth, outputs)
        losses = np.full(outputs.prediction.shape, np.nan)
        if usable.any():
            losses[usable] = self.function(truth, outputs[usable])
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
