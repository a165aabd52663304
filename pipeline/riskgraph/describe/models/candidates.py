"""A study's candidates: as a fixed list, and as a pool that grows while a search goes on."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import islice
from typing import Any, NamedTuple

import numpy as np

from riskgraph.describe.models.anatomy import is_baseline
from riskgraph.describe.models.keying.fingerprint import Fingerprints
from riskgraph.describe.models.labels import distinct_labels
from riskgraph.describe.models.recipe import Iteration, Recipe
from riskgraph.describe.models.recipe_maker import RecipeMaker
from riskgraph.describe.models.search import Params, Search
from riskgraph.notices import Notice


@dataclass(frozen=True, eq=False)
class Candidate:
    """`simplicity` ranks it among all candidates: by its model's place, then by that model's order."""

    model: str
    params: Params
    label: str
    simplicity: int
    recipe: int


@dataclass(frozen=True, eq=False)
class Candidates:
    """Of the models that are `drawn`, all the settings that can be known in advance are here.

    `cut_short` says how many settings were tried of each model that a budget left unfinished.
    The `ready_made` have a preset's own search. `notices` say what riskgraph decided about the models.
    """

    all: list[Candidate]
    recipes: list[Recipe]
    makers: dict[str, RecipeMaker]
    presets: dict[str, str]
    prints: Fingerprints
    drawn: frozenset[str] = frozenset()
    cut_short: dict[str, int] = field(default_factory=dict)
    ready_made: frozenset[str] = frozenset()
    notices: tuple[Notice, ...] = ()

    def __len__(self) -> int:
        return len(self.all)

    @property
    def models(self) -> list[str]:
        return list(self.makers)

    @cached_property
    def searches(self) -> dict[str, Search]:
        return {name: maker.search for name, maker in self.makers.items()}

    @property
    def recipe_of(self) -> np.ndarray:
        return np.array([candidate.recipe for candidate in self.all])

    def of_model(self, model: str) -> np.ndarray:
        return np.array(self._by_model.get(model, ()), dtype=np.intp)

    @cached_property
    def _by_model(self) -> dict[str, list[int]]:
        places: dict[str, list[int]] = {}
        for place, candidate in enumerate(self.all):
            places.setdefault(candidate.model, []).append(place)
        return places

    @cached_property
    def baselines(self) -> list[str]:
        return [
            name
            for name in self.makers
            if self.presets.get(name) == "baseline" or is_baseline(self.first_recipe(name).estimator)
        ]

    def first_recipe(self, model: str) -> Recipe:
        return self.recipes[self.all[self._by_model[model][0]].recipe]


class Setting(NamedTuple):
    """What a search tries."""

    model: str
    params: Params
    recipe: int


class CandidateRef(NamedTuple):
    """A setting by its number in the pool, at a `place` among the steps of its curve if it has one."""

    setting: int
    place: int | None = None


class CandidatePool:
    """Begins with the `known` candidates, which it leaves as they are.

    Numbers are given in the order of arrival, which depends on the workers. No result may depend on them.
    """

    def __init__(self, known: Candidates) -> None:
        self.makers, self.recipes, self._known = known.makers, list(known.recipes), known
        self.settings = [Setting(each.model, each.params, each.recipe) for each in known.all]
        self._in_order: dict[str, list[int]] = {model: [] for model in self.makers}
        self._recipe_numbers: dict[Any, int] = {}
        for number, (model, _, recipe) in enumerate(self.settings):
            self._in_order[model].append(number)
            self._recipe_numbers[self.recipes[recipe].key, self.makers[model].row_values] = recipe
        self._undrawn: dict[str, Iterator[Params]] = {}
        self._proposed: dict[tuple[str, Any], int] = {}

    def first(self, model: str, count: int) -> list[int]:
        """The model's first `count` settings of those that are known in advance, if it has so many."""
        numbers = self._in_order[model]
        if len(numbers) < count and model not in self._known.drawn:
            if model not in self._undrawn:
                self._undrawn[model] = islice(self.makers[model].settings(), len(numbers), None)
            numbers += [self._add(model, each) for each in islice(self._undrawn[model], count - len(numbers))]
        return numbers[:count]

    def propose(self, model: str, identity: Any, params: Params) -> int:
        """A setting that a sampler has asked for. Selections that ask for the same share it."""
        if (model, identity) not in self._proposed:
            self._proposed[model, identity] = self._add(model, params)
        return self._proposed[model, identity]

    def join(self, makers: dict[str, RecipeMaker], order: Iterable[str]) -> dict[str, int]:
        """Adds models of one setting, each with a recipe of its own, and puts all the models in `order`."""
        everyone, first = self.makers | makers, len(self.settings)
        self.makers = {model: everyone[model] for model in order}
        self._known = replace(self._known, makers=self.makers)
        for model, maker in makers.items():
            self.settings.append(Setting(model, {}, len(self.recipes)))
            self.recipes.append(maker.recipe({}))
        return {model: number for number, model in enumerate(makers, first)}

    def recipes_of(self, settings: Iterable[int]) -> np.ndarray:
        return np.array([self.settings[number].recipe for number in settings], dtype=np.intp)

    def recipe_for(self, candidate: CandidateRef) -> int:
        """The recipe whose fits predict as this candidate."""
        model, params, recipe = self.settings[candidate.setting]
        if candidate.place is None:
            return recipe
        iteration = Iteration(recipe, candidate.place)
        if iteration not in self._recipe_numbers:
            self._recipe_numbers[iteration] = len(self.recipes)
            self.recipes.append(self.makers[model].recipe(params, iteration))
        return self._recipe_numbers[iteration]

    def listing(self, candidates: Sequence[CandidateRef]) -> Candidates:
        """These candidates with their labels. The `recipe` of an iteration is that of its whole curve."""
        settings = [self.settings[each.setting] for each in candidates]
        found: dict[int, Candidate] = {}
        by_model: dict[str, dict[int, Params]] = {model: {} for model in self.makers}
        for number, ((model, params, _), (_, place)) in enumerate(zip(settings, candidates, strict=True)):
            by_model[model][number] = params if place is None else self.makers[model].at(params, place)
        for model, maker in self.makers.items():
            own = by_model[model]
            values, first = list(own.values()), len(found)
            ranks = maker.search.simplicity(values)
            for number, label, rank in zip(own, distinct_labels(model, values), ranks, strict=True):
                found[number] = Candidate(model, own[number], label, first + rank, settings[number].recipe)
        return replace(self._known, all=[found[number] for number in sorted(found)], recipes=self.recipes)

    def _add(self, model: str, params: Params) -> int:
        maker = self.makers[model]
        recipe = maker.recipe(params)
        number = self._recipe_numbers.setdefault((recipe.key, maker.row_values), len(self.recipes))
        if number == len(self.recipes):
            self.recipes.append(recipe)
        self.settings.append(Setting(model, params, number))
        return len(self.settings) - 1
