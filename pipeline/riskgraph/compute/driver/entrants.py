"""The searches that are judged otherwise than by the ledger's risks."""

from collections.abc import Sequence

import numpy as np

from riskgraph.compute.driver.routines import Need, Routine
from riskgraph.compute.driver.searching import ModelSearch, Trial
from riskgraph.compute.planning.policies import Ask
from riskgraph.compute.planning.selections import Selection
from riskgraph.describe.models.candidates import CandidateRef
from riskgraph.describe.models.recipe_maker import RecipeMaker


class SearchBeforeCut(ModelSearch):
    """The search under a threshold, whose loss is its own."""

    def risks(self, candidates: Sequence[CandidateRef]) -> np.ndarray:
        if self.maker.curve is not None:
            return super().risks(candidates)
        risks = np.full((len(self.selection.split_numbers), len(candidates)), np.nan)
        for column, (setting, _) in enumerate(candidates):
            if (trial := self.trials.get(setting)) is not None and trial.risks is not None:
                risks[trial.places, column] = trial.risks[: len(trial.places), 0]
        return risks

    def _try(self, ask: Ask) -> Routine[tuple[np.ndarray, list[Trial]]]:
        risks, trials = yield from super()._try(ask)
        return risks, [trial._replace(risks=risks[:, [place]]) for place, trial in enumerate(trials)]

    def _risks_of(self, ask: Ask, recipes: np.ndarray) -> Routine[np.ndarray]:
        yield Need(self._plan.train_of[ask.splits], recipes)
        return self._risks_by(self._plan.study.derived.search_losses[self.model], ask, recipes)


class Entrant(ModelSearch):
    """A derived model as the judge sees it: at most one candidate, with its `risks` on every split.

    The other `settings` are listed in the run, and do not compete.
    """

    def __init__(
        self,
        selection: Selection,
        model: str,
        maker: RecipeMaker,
        settings: list[int],
        candidate: CandidateRef | None = None,
        risks: np.ndarray | None = None,
    ) -> None:
        self.model, self.selection, self.maker, self._proposed = model, selection, maker, settings
        self._candidate, self.trials, self.expected = candidate, {}, {}
        self._risks = np.full(len(selection.split_numbers), np.nan) if risks is None else risks
        if candidate is not None and risks is not None:
            mean = self.expected[candidate.setting] = float(selection.mean(risks))
            self.trials[candidate.setting] = Trial(np.arange(len(risks)), mean, best=candidate.place)

    def candidates(self) -> list[CandidateRef]:
        return [] if self._candidate is None else [self._candidate]

    def risks(self, candidates: Sequence[CandidateRef]) -> np.ndarray:
        return np.repeat(self._risks[:, None], len(candidates), axis=1)
