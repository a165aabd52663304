"""From finished searches to the run's list of candidates, and each selection's winners among them."""

from collections.abc import Collection
from dataclasses import dataclass
from functools import cache
from typing import NamedTuple

import numpy as np

from riskgraph.compute.driver.searching import ModelSearch
from riskgraph.compute.planning.choice import CandidateFacts
from riskgraph.compute.planning.plan import MOST_PREDICTED, Plan
from riskgraph.describe.models.candidates import CandidatePool, CandidateRef, Candidates


class ValidationCurve(NamedTuple):
    """A setting's mean risk at each of its `iterations`, on the splits that it had, up to its stop."""

    candidate: int
    iterations: np.ndarray
    risks: np.ndarray


@dataclass(frozen=True, eq=False)
class Outcome:
    """`winners` is shaped (selection, column): each model's winning candidate, then the winner of them all.

    −1 is no winner. `recipes` gives the recipe that predicts as each winner. `means` is shaped (selection,
    candidate), with NaN for those that could not win. The final selection is the last.

    The rest is of the final selection, which the first `entered` candidates took part in. `risks` is shaped
    (split, candidate), with NaN for what was not tried. `predictors` gives each candidate's recipe whose
    outputs are kept, or −1. `expected` is as in `ModelSearch`.
    """

    winners: np.ndarray
    recipes: np.ndarray
    means: np.ndarray
    entered: int
    has_run: np.ndarray
    risks: np.ndarray
    predictors: np.ndarray
    expected: np.ndarray
    curves: list[ValidationCurve]

    @property
    def best(self) -> int:
        return int(self.winners[-1, -1])

    def other_winners(self, candidates: Candidates) -> dict[int, int]:
        """The final winner of each model but the best, and the recipe that predicts as it."""
        pairs = zip(self.winners[-1, :-1].tolist(), self.recipes[-1, :-1].tolist(), strict=True)
        best = candidates.all[self.best].model
        return {each: recipe for each, recipe in pairs if each >= 0 and candidates.all[each].model != best}


class Judge:
    """A selection is given as its searches, one for each model. Settings that have `failed` cannot win."""

    def __init__(self, plan: Plan, pool: CandidatePool) -> None:
        self._rule, self._pool = plan.study.rule, pool
        # Most studies have the same candidates in every selection.
        self._listing = cache(pool.listing)
        self._facts = cache(self._facts_of)

    def winners(
        self, searches: list[ModelSearch], failed: Collection[int] = ()
    ) -> tuple[list[CandidateRef | None], dict[CandidateRef, float]]:
        """Each model's winner and then the winner of them all; and the mean of each that could have won."""
        selection, by_model = searches[0].selection, [search.candidates() for search in searches]
        field = tuple(each for own in by_model for each in own)
        risks = np.hstack([search.risks(own) for search, own in zip(searches, by_model, strict=True)])
        means = selection.mean(risks)
        can_win = ~np.isnan(means) & [each.setting not in failed for each in field]
        everyone = np.arange(len(field))
        pools = [*np.split(everyone, np.cumsum([len(own) for own in by_model])[:-1]), everyone]
        facts = self._facts(field)
        picks = [
            facts.pick(self._rule, risks, p[can_win[p]], selection.shares, selection.folds) for p in pools
        ]
        able = {field[place]: means[place] for place in np.flatnonzero(can_win).tolist()}
        return [None if pick < 0 else field[pick] for pick in picks], able

    def outcome(
        self, selections: list[list[ModelSearch]], failed: Collection[int]
    ) -> tuple[Candidates, Outcome]:
        winners, able = zip(*(self.winners(searches, failed) for searches in selections), strict=True)
        final = selections[-1]
        entered = [each for search in final for each in search.candidates()]
        field = list(
            dict.fromkeys([*entered, *(each for own in winners for each in own if each is not None)])
        )
        listed = {each.setting for each in field}
        tried = dict.fromkeys(s for searches in selections for search in searches for s in search.settings)
        field += [CandidateRef(setting) for setting in tried if setting not in listed]
        numbers: dict[CandidateRef | None, int] = {None: -1} | {each: n for n, each in enumerate(field)}

        means = np.full((len(selections), len(field)), np.nan)
        for row, found in zip(means, able, strict=True):
            known = [each for each in found if each in numbers]
            row[[numbers[each] for each in known]] = [found[each] for each in known]
        risks = np.full((len(final[0].selection.split_numbers), len(field)), np.nan)
        risks[:, : len(entered)] = np.hstack([search.risks(search.candidates()) for search in final])
        has_run, expected = np.zeros(risks.shape, dtype=bool), np.full(len(field), np.nan)
        predictors, curves = np.full(len(field), -1), []
        for search in final:
            for each in self._predicted(search, winners[-1], able[-1]):
                predictors[numbers[each]] = self._pool.recipe_for(each)
            for setting, trial in search.trials.items():
                if (number := numbers.get(CandidateRef(setting, trial.best))) is None:
                    continue
                has_run[trial.places, number], expected[number] = True, search.expected[setting]
                if search.maker.curve is not None and trial.risks is not None and trial.best is not None:
                    curve = search.selection.mean(trial.risks, trial.places)
                    curves.append(ValidationCurve(number, search.maker.curve.steps.first(len(curve)), curve))
        return self._listing(tuple(field)), Outcome(
            winners=np.array([[numbers[each] for each in own] for own in winners]),
            recipes=np.array(
                [[self._pool.recipe_for(each) if each else -1 for each in own] for own in winners]
            ),
            means=means,
            entered=len(entered),
            has_run=has_run | ~np.isnan(risks),
            risks=risks,
            predictors=predictors,
            expected=expected,
            curves=curves,
        )

    def _predicted(
        self, search: ModelSearch, winners: list[CandidateRef | None], able: dict[CandidateRef, float]
    ) -> list[CandidateRef]:
        """Of curves, only the winners and the best steps of the best settings."""
        if search.maker.curve is None:
            return search.candidates()
        best_steps = [CandidateRef(setting, trial.best) for setting, trial in search.trials.items()]
        leading = sorted(filter(able.__contains__, best_steps), key=able.__getitem__)[:MOST_PREDICTED]
        return [*leading, *(each for each in winners if each and each.setting in search.trials)]

    def _facts_of(self, field: tuple[CandidateRef, ...]) -> CandidateFacts:
        each = self._listing(field).all
        return CandidateFacts(
            [candidate.model for candidate in each],
            [candidate.params for candidate in each],
            np.array([candidate.simplicity for candidate in each]),
        )
