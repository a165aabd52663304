"""From finished searches to each selection's winners, and the run's list of candidates."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass, replace
from functools import cache
from typing import NamedTuple

import numpy as np

from riskgraph.compute.driver.deriving import Learnt
from riskgraph.compute.driver.search import Standing
from riskgraph.compute.planning.plan import MOST_PREDICTED, Plan
from riskgraph.compute.planning.selections import Selection
from riskgraph.describe.models.candidates import CandidatePool, CandidateRef, Candidates
from riskgraph.describe.models.labels import label
from riskgraph.describe.schemes.selection import CandidateFacts

# What gives a candidate's outputs: the fits of a recipe, or a derived model. None if nothing does.
Source = int | Learnt | None


def recipes_in(source: Source) -> list[int]:
    """Those whose outputs it reads."""
    if isinstance(source, Learnt):
        return list(source.recipes.values())
    return [] if source is None else [source]


def recipes_of_model(source: Source) -> list[int]:
    """Those whose fitted models make up its own."""
    return list(source.needed.values()) if isinstance(source, Learnt) else recipes_in(source)


class ValidationCurve(NamedTuple):
    """A setting's mean risk at each of its `iterations`, on the splits that it had, up to its stop."""

    candidate: int
    iterations: np.ndarray
    risks: np.ndarray


@dataclass(frozen=True, eq=False)
class Outcome:
    """What a plan's selections chose. There is one for each `estimate` split, and then the final one.

    A column is a model, or last the whole procedure.
    """

    # By selection and column: the winning candidate, or −1 for none, and what gives its outputs.
    winners: np.ndarray
    sources: list[list[Source]]
    # Shaped (selection, candidate), with NaN for those that could not win.
    means: np.ndarray

    # The rest is of the final selection, which the first `entered` candidates took part in.
    entered: int
    # Shaped (split, candidate), with NaN for what was not tried.
    risks: np.ndarray
    has_run: np.ndarray
    # The candidates whose outputs are kept, and those whose fitted models are, from the best.
    predicted: dict[int, Source]
    kept: dict[int, Source]
    # By candidate, as in `Trial`.
    expected: np.ndarray
    curves: list[ValidationCurve]

    @property
    def best(self) -> int:
        return int(self.winners[-1, -1])


class Chooser:
    """Applies the study's rule to the models' standings. Settings that have `failed` cannot win."""

    def __init__(self, plan: Plan, pool: CandidatePool) -> None:
        self._plan, self._pool = plan, pool
        # Most studies have the same candidates in every selection.
        self._listing = cache(pool.listing)
        self._facts = cache(lambda field: CandidateFacts.of(self._listing(field).all))

    def winners(
        self, selection: Selection, standings: list[Standing], failed: Collection[int] = ()
    ) -> tuple[list[CandidateRef | None], dict[CandidateRef, float]]:
        """Each model's winner and then the winner of them all; and the mean of each that could have won."""
        field = tuple(each for standing in standings for each in standing.candidates)
        risks = np.hstack([standing.risks for standing in standings])
        means = selection.mean(risks)
        can_win = ~np.isnan(means) & [each.setting not in failed for each in field]
        everyone = np.arange(len(field))
        by_model = np.split(everyone, np.cumsum([len(standing.candidates) for standing in standings])[:-1])
        facts, rule = self._facts(field), self._plan.study.rule
        picks = [
            facts.pick(rule, risks, among[can_win[among]], selection.shares, selection.folds)
            for among in [*by_model, everyone]
        ]
        able = {field[place]: means[place] for place in np.flatnonzero(can_win).tolist()}
        return [None if pick < 0 else field[pick] for pick in picks], able

    def outcome(
        self, by_selection: Iterable[list[Standing]], learnt: list[dict[str, Learnt]], failed: Collection[int]
    ) -> tuple[Candidates, Outcome]:
        """The standings come one selection at a time, since together their risks may be large."""
        winners, able, tried = [], [], dict[CandidateRef, None]()
        for selection, final in zip(self._plan.selections, by_selection, strict=True):
            own_winners, own_able = self.winners(selection, final, failed)
            winners.append(own_winners)
            able.append(own_able)
            tried |= dict.fromkeys(each for standing in final for each in standing.settings)
        entered = [each for standing in final for each in standing.candidates]
        field = list(
            dict.fromkeys([*entered, *(each for own in winners for each in own if each is not None)])
        )
        listed = {each._replace(place=None) for each in field}
        field += [each for each in tried if each not in listed]
        candidates, inner_numbers, numbers = self._numbered(field, entered, learnt[-1])

        count, splits = len(candidates), len(selection.split_numbers)
        winning, means = np.full((len(winners), len(winners[0])), -1), np.full((len(winners), count), np.nan)
        for place, (own_winners, own_able) in enumerate(zip(winners, able, strict=True)):
            own = numbers if place == len(winners) - 1 else inner_numbers
            winning[place] = [-1 if each is None else own[each] for each in own_winners]
            known = [each for each in own_able if each in own]
            means[place, [own[each] for each in known]] = [own_able[each] for each in known]

        risks, has_run = np.full((splits, count), np.nan), np.zeros((splits, count), dtype=bool)
        risks[:, : len(entered)] = np.hstack([standing.risks for standing in final])
        predicted, expected, curves = {}, np.full(count, np.nan), []
        for standing in final:
            for each in predicted_candidates(standing, winners[-1], able[-1]):
                predicted[numbers[each]] = self._source(each, learnt[-1])
            for each, trial in standing.trials.items():
                if (number := numbers.get(each)) is None:
                    continue
                has_run[trial.places, number], expected[number] = True, trial.expected
                if trial.steps is not None and trial.risks is not None:
                    curve = selection.mean(trial.risks, trial.places)
                    curves.append(ValidationCurve(number, trial.steps.first(len(curve)), curve))
        best = winners[-1][-1]
        others = winners[-1][:-1] if best and self._plan.study.refit == "all" else []
        kept = [best, *(each for each in others if best and each and each.model != best.model)]
        return candidates, Outcome(
            winners=winning,
            sources=[
                [self._source(each, found) for each in own]
                for own, found in zip(winners, learnt, strict=True)
            ],
            means=means,
            entered=len(entered),
            risks=risks,
            has_run=has_run | ~np.isnan(risks),
            predicted=predicted,
            kept={numbers[each]: self._source(each, learnt[-1]) for each in kept if each},
            expected=expected,
            curves=curves,
        )

    def _numbered(
        self, field: list[CandidateRef], entered: list[CandidateRef], learnt: dict[str, Learnt]
    ) -> tuple[Candidates, dict[CandidateRef, int], dict[CandidateRef, int]]:
        """The run's candidates, and their numbers in the inner selections and in the final one.

        A derived model's candidate in the final selection shows what was learnt there. Its plain form is
        listed last, and has the fits, and the wins of the inner selections.
        """
        listing, numbers = self._listing(tuple(field)), {each: number for number, each in enumerate(field)}
        candidates, inner_numbers = list(listing.all), dict(numbers)
        for each in (each for each in entered if each.model in learnt):
            plain = candidates[numbers[each]]
            params = learnt[each.model].model.shown(plain.params)
            candidates[numbers[each]] = replace(
                plain, params=params, label=label(each.model, params), recipe=None
            )
            if self._plan.inner or plain.recipe is not None:
                inner_numbers[each] = len(candidates)
                candidates.append(plain)
        return replace(listing, all=candidates), inner_numbers, numbers

    def _source(self, candidate: CandidateRef | None, learnt: dict[str, Learnt]) -> Source:
        if candidate is None:
            return None
        is_derived = candidate.model in self._plan.study.derived
        return learnt.get(candidate.model) if is_derived else self._pool.recipe_for(candidate)


def predicted_candidates(
    standing: Standing, winners: list[CandidateRef | None], able: dict[CandidateRef, float]
) -> list[CandidateRef]:
    """Those whose outputs a run keeps. Of curves, only the winners and the best settings' best steps."""
    if standing.steps is None:
        return standing.candidates
    leading = sorted(filter(able.__contains__, standing.trials), key=able.__getitem__)[:MOST_PREDICTED]
    return [*leading, *(each for each in winners if each is not None and each.model == standing.model)]
