"""A derived model learns from a selection's predictions, and then maps predictions to predictions."""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Protocol, Self

import numpy as np

from riskgraph.describe.data.table import Table
from riskgraph.describe.data.targets import Truth
from riskgraph.describe.losses.base import Loss, Outputs
from riskgraph.describe.models.search import Params

_MOST_PARTS = 5


class Validated(NamedTuple):
    """What a derived model learns from: its `members`' outputs on the test rows of a selection.

    `splits` gives the place of each one's split in the selection, and `rows` its place in the table.
    """

    members: tuple[str, ...]
    outputs: Outputs
    truth: Truth
    splits: np.ndarray
    rows: np.ndarray

    def take(self, samples: np.ndarray) -> "Validated":
        outputs, truth = self.outputs[:, samples], self.truth.take(samples)
        return Validated(self.members, outputs, truth, self.splits[samples], self.rows[samples])

    def of_target(self, place: int) -> "Validated":
        return self._replace(outputs=self.outputs.of_target(place), truth=self.truth.of_target(place))


def weight_of_a_row(weights: np.ndarray, rows: np.ndarray) -> float:
    """Their total over Kish's effective number of rows, with a row that was tested twice counted once."""
    return float(np.square(np.bincount(rows, weights)).sum() / (weights.sum() or 1))


class OutputMap(Protocol):
    """One step of a derived model, such as a blend or a threshold. It is learnt by its `loss`."""

    @property
    def loss(self) -> Loss: ...

    def can_use(self, members: list[str], outputs: Outputs, truth: Truth) -> np.ndarray:
        """For each member, whether it gave the outputs that this reads."""

    def learn(self, seen: Validated) -> Self:
        """A copy that has learnt. Only that can do what follows."""

    def apply(self, outputs: Outputs, truth: Truth) -> Outputs:
        """From the members' outputs, those of one candidate."""

    def needs(self, members: tuple[str, ...]) -> list[str]:
        """Those of the members that have any part in what it predicts."""

    def around(self, fitted: dict[str, Any], truth: Truth) -> Any:
        """A fitted estimator that predicts as `apply` does, from the fitted members that it `needs`."""

    def shown(self, params: Params) -> Params:
        """A candidate's parameters, with what has been learnt."""


class OneMember:
    """What the maps of a single member's probabilities, or else decision values, have in common."""

    def can_use(self, members: list[str], outputs: Outputs, truth: Truth) -> np.ndarray:
        return outputs.offers("probability") | outputs.offers("decision")

    def needs(self, members: tuple[str, ...]) -> list[str]:
        return list(members)


@dataclass(frozen=True, eq=False)
class DerivedModel:
    """Passes the outputs of its `members`' winners through each of its `maps` in turn.

    One that wraps a search has that as its only member, under its own name, and tunes it by `search_loss`.
    """

    members: tuple[str, ...]
    maps: tuple[OutputMap, ...]
    search_loss: Loss | None = None

    def learn(self, seen: Validated) -> "DerivedModel":
        members, learnt = seen.members, list[OutputMap]()
        for each in self.maps:
            if learnt:
                seen = seen._replace(members=("",), outputs=learnt[-1].apply(seen.outputs, seen.truth))
            learnt.append(each.learn(seen))
        return replace(self, members=members, maps=tuple(learnt))

    def apply(self, outputs: Outputs, truth: Truth) -> Outputs:
        for each in self.maps:
            outputs = each.apply(outputs, truth)
        return outputs

    def around(self, fitted: dict[str, Any], truth: Truth) -> Any:
        for each in self.maps:
            fitted = {"": each.around(fitted, truth)}
        return fitted[""]

    def shown(self, params: Params) -> Params:
        for each in self.maps:
            params = each.shown(params)
        return params

    def cross_fitted(self, seen: Validated, parts: np.ndarray) -> Outputs:
        """Its outputs on the rows that it has learnt from, but each part's by what the other parts teach.

        Where those are too few, a part goes by what all the rows taught.
        """
        pieces, losses = [], [loss for loss in (self.search_loss, *(m.loss for m in self.maps)) if loss]
        for part in np.unique(parts):
            rest = seen.take(np.flatnonzero(parts != part))
            is_enough = rest.truth.total_weight > 0 and all(loss.defined_on(rest.truth) for loss in losses)
            model = self.learn(rest) if is_enough else self
            pieces.append(model.apply(seen.outputs[:, parts == part], seen.truth))
        return Outputs.join(pieces, axis=1)[:, np.argsort(np.argsort(parts, kind="stable"))]


def cross_fitting_parts(table: Table, positions: np.ndarray, splits: np.ndarray) -> np.ndarray:
    """A part for each tested row. A unit goes with the first split that tests it, so repeats cannot leak it.

    One split alone is cut into stretches of its units or times.
    """
    units = table.time if table.time is not None else table.units
    _, firsts, unit_of = np.unique(
        positions if units is None else units[positions], return_index=True, return_inverse=True
    )
    ranks = np.unique(splits[firsts], return_inverse=True)[1]
    ranks = ranks if ranks.any() else np.arange(len(firsts))
    return (ranks * _MOST_PARTS // (ranks.max() + 1))[unit_of]
