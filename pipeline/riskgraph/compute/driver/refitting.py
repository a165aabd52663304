"""Fits an earlier run's winners again, each on the split that it won, with no search."""

from dataclasses import dataclass, field

import numpy as np

from riskgraph.compute.driver.fitted_plan import FittedPlan
from riskgraph.compute.driver.outcome import Outcome, Source, recipes_in
from riskgraph.compute.driver.requests import Request, Routine, Together, wait_for
from riskgraph.compute.planning.plan import Plan
from riskgraph.compute.planning.study import Study
from riskgraph.describe.losses.base import Outputs
from riskgraph.describe.models.candidates import Candidates


@dataclass(frozen=True, eq=False)
class StudyOfWinners(Study):
    """One that selects nothing, since its `winners` are known, by split of `estimate` and by model.

    A derived model has −1 for the recipe of a member that has no part in it.
    """

    winners: list[list[Source]] = field(default_factory=list)

    def recipes_by_split(self) -> list[list[int]]:
        return [
            sorted({recipe for each in row for recipe in recipes_in(each)} - {-1}) for row in self.winners
        ]


def fits_of_winners(plan: Plan) -> Routine[tuple[Candidates, Outcome | None]]:
    assert isinstance(plan.study, StudyOfWinners)
    yield Together(
        wait_for(Request(np.array([train]), np.array(recipes, dtype=np.intp)))
        for train, recipes in zip(plan.tested_trains, plan.study.recipes_by_split(), strict=True)
    )
    return plan.study.candidates, None


class FittedWinners(FittedPlan):
    """Its columns are the models of its `StudyOfWinners`."""

    def outputs(
        self, split_numbers: np.ndarray, columns: np.ndarray, selections: np.ndarray | None = None
    ) -> Outputs:
        study = self.plan.study
        assert isinstance(study, StudyOfWinners)
        rows = study.winners if selections is None else [study.winners[place] for place in selections]
        return self._joined(split_numbers, columns, study.models, rows)
