"""A study's candidates: as a fixed list, and as a pool that grows while a search goes on."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import islice
from typing import Any, NamedTuple

import numpy as np

from riskgraph.describe.losses.base import Facts
from riskgraph.describe.models.anatomy import is_baseline
from riskgraph.describe.models.keying.fingerprint import Fingerprints
from riskgraph.describe.models.labels import distinct_labels, label
from riskgraph.describe.models.recipe import CurveSpec, Iteration, Recipe, RecipeMaker
from riskgraph.describe.models.search import Params, Search, Suggested
from riskgraph.describe.models.stages import Stages
from riskgraph.describe.models.trial_function import unbuilt
from riskgraph.errors import InputError, Notice


@dataclass(frozen=True, eq=False)
class Candidate:
    """One setting of a model, as a run lists it.

    `simplicity` ranks it among all candidates: by its model's place, then by that model's order. `recipe` is
    None if it has no fits of its own. `key` is a digest of all that decides its predictions but the rows.
    `stages` are those of its setting, if that has any.
    """

    model: str
    params: Params
    label: str
    simplicity: int
    recipe: int | None
    key: bytes
    stages: Stages | None = None


class TrialRecord(NamedTuple):
    """What became of one setting in the final selection.

    `risk` is by the `loss` that its search went by. `stop` is the best iteration of a curve, or else −1.
    """

    model: str
    params: Params
    loss: Facts
    risk: float
    splits: int
    stop: int
    status: str
    seconds: float


class Shortfall(NamedTuple):
    """What a budget had no time for: the models that were `left_out`, the last iteration of those whose
    winners were `stopped` in mid-fit, and how many settings were `tried` of those that have more."""

    left_out: list[str]
    stopped: dict[str, int]
    tried: dict[str, int]


@dataclass(frozen=True, eq=False)
class Candidates:
    """A study's candidates, and the distinct `recipes` that fit them. Before a run, those known in advance.

    `makers` has the models that are fitted, and `unfitted` a description and a key of each of the others.
    Of the models that are `drawn`, all the settings are here from the start. The `ready_made` have a
    preset's own search. If this `is_portfolio`, the user named no model. `notices` say what riskgraph decided
    about the models. After a run that selects, `trials` has the settings of each model in the order tried.
    """

    all: list[Candidate]
    recipes: list[Recipe]
    makers: dict[str, RecipeMaker]
    presets: dict[str, str]
    prints: Fingerprints
    # The names of all the models, in the user's order.
    models: list[str]
    unfitted: dict[str, tuple[str, bytes]] = field(default_factory=dict)
    drawn: frozenset[str] = frozenset()
    shortfall: Shortfall | None = None
    ready_made: frozenset[str] = frozenset()
    is_portfolio: bool = False
    notices: tuple[Notice, ...] = ()
    trials: tuple[TrialRecord, ...] = ()

    def __len__(self) -> int:
        return len(self.all)

    @cached_property
    def searches(self) -> dict[str, Search]:
        return {name: maker.search for name, maker in self.makers.items()}

    @property
    def recipe_of(self) -> np.ndarray:
        """Each candidate's recipe, or −1."""
        return np.array([-1 if each.recipe is None else each.recipe for each in self.all])

    @property
    def fitted(self) -> list[tuple[Candidate, Recipe]]:
        """The candidates that have fits of their own, with their recipes."""
        return [(each, self.recipes[each.recipe]) for each in self.all if each.recipe is not None]

    def after(self, shortfall: Shortfall | None) -> "Candidates":
        """Without the models that a budget left out."""
        left_out = shortfall.left_out if shortfall else []
        models = [name for name in self.models if name not in left_out]
        makers = {name: each for name, each in self.makers.items() if name in models}
        return replace(self, models=models, makers=makers, shortfall=shortfall)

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
        recipe_of = self.recipe_of
        return [
            name
            for name in self.makers
            if self.presets.get(name) == "baseline"
            or all(is_baseline(self.recipes[n].estimator) for n in recipe_of[self.of_model(name)] if n >= 0)
        ]

    def first_recipe(self, model: str) -> Recipe:
        """That of the model's first candidate, or of its plain form if it shows a learnt threshold."""
        own = [self.all[number] for number in self._by_model[model]]
        recipes = (each.recipe for each in own if each.key == own[0].key and each.recipe is not None)
        return self.recipes[next(recipes)]


class Setting(NamedTuple):
    """What a search tries."""

    model: str
    params: Params
    recipe: int


class CandidateRef(NamedTuple):
    """A candidate during a run: a `setting` by its number in the pool, at a `place` on any curve.

    A model that is not fitted has no setting.
    """

    model: str
    setting: int | None = None
    place: int | None = None


class CandidatePool:
    """The settings and recipes so far, to which searches add. It leaves the `known` candidates as they are.

    Numbers are given in the order of arrival, which depends on the workers. No result may depend on them.
    """

    def __init__(self, known: Candidates) -> None:
        self.makers, self.recipes, self._known = known.makers, list(known.recipes), known
        self.settings = [
            Setting(each.model, each.params, n)
            for each, n in zip(known.all, known.recipe_of.tolist(), strict=True)
        ]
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
        if isinstance(
            params, Suggested
        ):  # a function may go by more than the values, such as a trial's number
            identity = identity, self._known.prints.of(params.learner), self._known.prints.of(params.stages)
        if (model, identity) not in self._proposed:
            try:
                self._proposed[model, identity] = self._add(model, params)
            except InputError as error:
                if not isinstance(params, Suggested):
                    raise
                self._proposed[model, identity] = self._add(model, unbuilt(params, error))
        return self._proposed[model, identity]

    def curve_of(self, setting: int) -> CurveSpec | None:
        """Settings that differ only in their patience share a recipe."""
        model, params, recipe = self.settings[setting]
        curve, stages = self.recipes[recipe].curve, self.makers[model].stages_of(params)
        return curve._replace(patience=stages.patience) if curve and stages else None

    def recipes_of(self, settings: Iterable[int]) -> np.ndarray:
        return np.array([self.settings[number].recipe for number in settings], dtype=np.intp)

    def recipe_for(self, candidate: CandidateRef) -> int:
        """The recipe whose fits predict as this candidate."""
        assert candidate.setting is not None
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
        by_model: dict[str, dict[int, CandidateRef]] = {model: {} for model in self._known.models}
        for number, each in enumerate(candidates):
            by_model[each.model][number] = each
        found: dict[int, Candidate] = {}
        for model, own in filter(lambda each: each[1], by_model.items()):
            if (maker := self.makers.get(model)) is None:
                _, key = self._known.unfitted[model]
                found |= {
                    number: Candidate(model, {}, label(model, {}), len(found), None, key) for number in own
                }
                continue
            settings = [self.settings[each.setting] for each in own.values() if each.setting is not None]
            params = [
                setting.params if each.place is None else maker.at(setting.params, each.place)
                for setting, each in zip(settings, own.values(), strict=True)
            ]
            labels, ranks, first = distinct_labels(model, params), maker.search.simplicity(params), len(found)
            for place, number in enumerate(own):
                recipe, rank = settings[place].recipe, first + ranks[place]
                key, stages = self.recipes[recipe].key, maker.stages_of(settings[place].params)
                found[number] = Candidate(model, params[place], labels[place], rank, recipe, key, stages)
        return replace(self._known, all=[found[number] for number in sorted(found)], recipes=self.recipes)

    def _add(self, model: str, params: Params) -> int:
        maker = self.makers[model]
        recipe = maker.recipe(params)
        number = self._recipe_numbers.setdefault((recipe.key, maker.row_values), len(self.recipes))
        if number == len(self.recipes):
            self.recipes.append(recipe)
        self.settings.append(Setting(model, params, number))
        return len(self.settings) - 1
