"""Learns thresholds and blends in each selection, and enters them as the judge's candidates."""

from collections.abc import Collection
from typing import NamedTuple

import numpy as np

from riskgraph.compute.driver.combining import Combination, Validated, cross_fitted, learn
from riskgraph.compute.driver.entrants import Entrant
from riskgraph.compute.driver.judging import Judge
from riskgraph.compute.driver.ledger import Ledger
from riskgraph.compute.driver.routines import Need, Routine, Together
from riskgraph.compute.driver.searching import ModelSearch
from riskgraph.compute.planning.plan import Plan
from riskgraph.compute.planning.selections import Selection
from riskgraph.describe.data.table import Table
from riskgraph.describe.losses.outputs import Outputs
from riskgraph.describe.losses.splits import Tested
from riskgraph.describe.models.blend import Blend
from riskgraph.describe.models.candidates import CandidatePool, CandidateRef
from riskgraph.describe.models.predictions import Predictions
from riskgraph.describe.models.recipe_maker import RecipeMaker
from riskgraph.describe.models.search import Grid

_MOST_PARTS = 5


class Lesson(NamedTuple):
    """What one selection has learnt for one model, from the `recipes` of its `members`' winners.

    `validated` are the final selection's cross-fitted outputs on its splits, end to end.
    """

    members: list[str]
    recipes: np.ndarray
    combination: Combination
    validated: Outputs | None

    @property
    def used(self) -> dict[str, int]:
        """The recipes of the members that have any weight."""
        weights = [1] if self.combination.weights is None else self.combination.weights
        each = zip(self.members, self.recipes.tolist(), weights, strict=True)
        return {member: recipe for member, recipe, weight in each if weight}


def join_pool(plan: Plan, pool: CandidatePool) -> dict[str, int]:
    """Gives each blend and each model of predictions a setting that is never fitted, and returns those."""
    study, prints = plan.study, plan.study.candidates.prints
    models = {name: Blend() for name in study.derived.blends}
    models |= {name: Predictions(prints.of(dict(each.items()))) for name, each in study.derived.given.items()}
    makers = {
        name: RecipeMaker(name, Grid(model, {}), model, {}, study.table, study.seed, prints, None)
        for name, model in models.items()
    }
    return pool.join(makers, study.derived.order)


class Derivation:
    """Is begun once the searches have ended. `lessons` are by selection, and then by model.

    Each selection reads only its own splits, so no test row of its `estimate` split bears on a lesson.
    """

    def __init__(self, plan: Plan, pool: CandidatePool, ledger: Ledger, judge: Judge) -> None:
        self._plan, self._pool, self._ledger, self._judge = plan, pool, ledger, judge
        self._derived = plan.study.derived
        self.settings = join_pool(plan, pool) if self._derived else {}
        self.lessons: list[dict[str, Lesson]] = [{} for _ in plan.selections]

    def entrants(
        self, selections: list[list[ModelSearch]], failed: Collection[int]
    ) -> Routine[list[list[ModelSearch]]]:
        """Each selection's searches, with the derived models among them."""
        if not self._derived:
            return selections
        return (
            yield Together(
                self._entrants(*each, failed) for each in zip(selections, self.lessons, strict=True)
            )
        )

    def fitted_for(self, needs: list[Need]) -> list[Need]:
        """A blend predicts from fits that are wanted anyway, but its model is made of theirs."""
        if not self.settings:
            return needs
        blends = {self._pool.settings[setting].recipe: name for name, setting in self.settings.items()}
        real = [need._replace(recipes=need.recipes[~np.isin(need.recipes, list(blends))]) for need in needs]
        for need in needs:
            if need.model and (name := blends.get(int(need.recipes[0]))):
                real += [need._replace(recipes=np.array([r])) for r in self.lessons[-1][name].used.values()]
        return [need for need in real if len(need.recipes)]

    def _entrants(
        self, searches: list[ModelSearch], lessons: dict[str, Lesson], failed: Collection[int]
    ) -> Routine[list[ModelSearch]]:
        derived, pool, selection = self._derived, self._pool, searches[0].selection
        by_model = {search.model: search for search in searches}
        wanted = [*derived.search_losses, *(derived.members if derived.blends else ())]
        picks = {name: self._judge.winners([by_model[name]], failed)[0][0] for name in wanted}
        recipes = {name: pool.recipe_for(winner) for name, winner in picks.items() if winner is not None}
        if recipes:  # a curve's fits gave only risks
            yield Need(self._plan.train_of[selection.split_numbers], np.array(list(recipes.values())))
        lessons.clear()
        for name in derived.given:
            by_model[name] = Entrant(selection, name, pool.makers[name], [self.settings[name]])
        for name, model in derived.learnt.items():
            if model.is_blend:
                settings, members, candidate = [self.settings[name]], derived.members, None
            else:
                settings, members, candidate = by_model[name].settings, (name,), picks[name]
            risks = self._learn(name, selection, {m: recipes[m] for m in members if m in recipes}, lessons)
            candidate = candidate or CandidateRef(settings[0])
            by_model[name] = Entrant(selection, name, pool.makers[name], settings, candidate, risks)
        return [by_model[name] for name in derived.order]

    def _learn(
        self, name: str, selection: Selection, members: dict[str, int], lessons: dict[str, Lesson]
    ) -> np.ndarray | None:
        """Adds the lesson, and returns its cross-fitted risk on each split; None if nothing can be learnt."""
        if not members:
            return None
        study, model, numbers = self._plan.study, self._derived.learnt[name], selection.split_numbers
        recipes = np.array(list(members.values()))
        outputs = self._ledger.outputs(numbers, recipes)
        is_usable = outputs.offers("probability" if study.table.truth.class_count else "prediction")
        is_usable |= outputs.offers("decision") & (not model.is_blend)
        if not is_usable.any():
            return None
        rows = [self._ledger.index.splits[number].rows.positions() for number in numbers.tolist()]
        sizes, positions = [len(each) for each in rows], np.concatenate(rows)
        seen = Validated(
            study.table.truth.take(positions), outputs[is_usable], np.repeat(range(len(rows)), sizes)
        )
        combination = learn(model, seen)
        validated = cross_fitted(model, seen, _parts(study.table, positions, seen.splits), combination)
        usable = [member for member, can in zip(members, is_usable, strict=True) if can]
        is_final = selection is self._plan.final_selection
        lessons[name] = Lesson(usable, recipes[is_usable], combination, validated if is_final else None)
        edges = np.cumulative_sum(sizes, include_initial=True)
        tested = Tested(seen.truth, edges, np.zeros(len(rows)), study.average)
        return tested.risks(study.losses[0], validated, selection.pooled is not None)[:, 0]


def _parts(table: Table, positions: np.ndarray, splits: np.ndarray) -> np.ndarray:
    """For cross-fitting. A unit goes with the first split that tests it, so repeats cannot leak it.

    One split alone is cut into stretches of its units or times.
    """
    units = table.time if table.time is not None else table.units
    _, firsts, unit_of = np.unique(
        positions if units is None else units[positions], return_index=True, return_inverse=True
    )
    ranks = np.unique(splits[firsts], return_inverse=True)[1]
    ranks = ranks if ranks.any() else np.arange(len(firsts))
    return (ranks * _MOST_PARTS // (ranks.max() + 1))[unit_of]
