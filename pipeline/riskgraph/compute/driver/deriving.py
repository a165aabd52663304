"""Has each derived model learn from one selection, and gives its standing there."""

from typing import NamedTuple

import numpy as np

from riskgraph.compute.driver.ledger import Ledger
from riskgraph.compute.driver.search import Standing, Trial
from riskgraph.compute.planning.plan import Plan
from riskgraph.compute.planning.selections import Selection
from riskgraph.describe.derived.base import DerivedModel, Validated, cross_fitting_parts
from riskgraph.describe.losses.base import Outputs
from riskgraph.describe.losses.splits import Tested
from riskgraph.describe.models.candidates import CandidateRef


class Learnt(NamedTuple):
    """A derived `model` as one selection has learnt it, from the `recipes` of its members' winners.

    Its `risks` on the selection's splits are cross-fitted. So are its `outputs` there, end to end, which
    are kept for the final selection only.
    """

    model: DerivedModel
    recipes: dict[str, int]
    risks: np.ndarray
    outputs: Outputs | None

    @property
    def needed(self) -> dict[str, int]:
        """The recipes of the members that have any part in its predictions."""
        return {member: self.recipes[member] for member in self.model.maps[0].needs(self.model.members)}


def learn(
    model: DerivedModel, winners: dict[str, int], plan: Plan, selection: Selection, ledger: Ledger
) -> Learnt | None:
    """From the recipes of the searches' `winners`. None if no member has a winner whose outputs it can use.

    It reads only the selection's own splits, so no test row of that one's `estimate` split bears on it.
    """
    study, numbers = plan.study, selection.split_numbers
    if not (members := [member for member in model.members if member in winners]):
        return None
    outputs = ledger.outputs(numbers, np.array([winners[member] for member in members]))
    if not (is_usable := model.maps[0].can_use(members, outputs, study.table.truth)).any():
        return None
    usable = tuple(member for member, can in zip(members, is_usable, strict=True) if can)
    rows = [plan.index.splits[number].rows for number in numbers.tolist()]
    trains = [plan.index.training_sets[train].rows for train in plan.trains(numbers)]
    sizes, positions = [len(each) for each in rows], np.concatenate([each.positions() for each in rows])
    truth, splits = study.table.truth.of_splits(trains, rows), np.repeat(range(len(rows)), sizes)
    seen = Validated(usable, outputs[is_usable], truth, splits, positions)

    model = model.learn(seen)
    crossed = model.cross_fitted(seen, cross_fitting_parts(study.table, positions, splits))
    tested = Tested(truth, np.cumulative_sum(sizes, include_initial=True), np.zeros(len(rows)), study.average)
    risks = tested.risks(study.losses[0], crossed, selection.pooled is not None)[:, 0]
    recipes = {member: winners[member] for member in usable}
    return Learnt(model, recipes, risks, crossed if selection is plan.final_selection else None)


def derived_standing(
    selection: Selection, candidate: CandidateRef, settings: list[CandidateRef], learnt: Learnt | None
) -> Standing:
    """It has one candidate. The other `settings` of a search that it wraps are listed, and do not compete."""
    risks = np.full(len(selection.split_numbers), np.nan) if learnt is None else learnt.risks
    mean = float(selection.mean(risks))
    trials = {} if learnt is None else {candidate: Trial(np.arange(len(risks)), mean, expected=mean)}
    return Standing(candidate.model, [candidate], risks[:, None], settings, trials)
