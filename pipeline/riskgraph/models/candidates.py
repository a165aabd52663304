"""From what a user writes as `models` to a flat list of candidates."""

import copy
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from riskgraph.data.table import Table
from riskgraph.errors import InputError, check_choice, nearest, refuse
from riskgraph.models.anatomy import innermost, is_baseline, layers, parameters
from riskgraph.models.copies import expose_shuffles, unfitted_copy
from riskgraph.models.fingerprint import Fingerprints
from riskgraph.models.labels import SELECTED, distinct_labels
from riskgraph.models.presets import preset
from riskgraph.models.recipe import Recipe, make_recipe, split_fit_params
from riskgraph.models.search import Grid, Params, Search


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
    all: list[Candidate]
    recipes: list[Recipe]
    searches: dict[str, Search]
    presets: dict[str, str]
    prints: Fingerprints

    def __len__(self) -> int:
        return len(self.all)

    @property
    def models(self) -> list[str]:
        return list(self.searches)

    @property
    def recipe_of(self) -> np.ndarray:
        return np.array([candidate.recipe for candidate in self.all])

    def of_model(self, model: str) -> np.ndarray:
        return np.flatnonzero([candidate.model == model for candidate in self.all])

    @property
    def baselines(self) -> list[str]:
        return [
            name
            for name in self.searches
            if self.presets.get(name) == "baseline" or is_baseline(self.first_recipe(name).estimator)
        ]

    def first_recipe(self, model: str) -> Recipe:
        return self.recipes[self.all[self.of_model(model)[0]].recipe]


def named_models(given: Any) -> dict[str, Search]:
    """Each model under its name. An estimator or a preset's name stands for a grid of no parameters."""
    if isinstance(given, Mapping):
        named = dict(given)
    else:
        models = list(given) if isinstance(given, list | tuple) else [given]
        named = dict(model if _is_pair(model) else (_default_name(model), model) for model in models)
        if len(named) < len(models):
            rule = "named differently" if any(map(_is_pair, models)) else "named, when two are of one class"
            raise refuse("models", rule, given, "Pass a dict of name: model.")
    if not named:
        raise refuse("models", "one model or more", given, "Try ['baseline', 'linear'].")
    for name, model in named.items():
        if not isinstance(name, str) or not name.strip() or name == SELECTED:
            raise refuse("a model's name", f"text, not blank and not {SELECTED!r}", name, "Rename it.")
        estimator = model.estimator if isinstance(model, Search) else model
        if isinstance(estimator, type):
            way_out = f"Call it: {estimator.__name__}()."
            raise refuse(f"models[{name!r}]", "an estimator, not its class", estimator, way_out)
        if not isinstance(estimator, str) and not hasattr(estimator, "fit"):
            rule = "an estimator, a Grid, a Sample or a preset's name"
            raise refuse(f"models[{name!r}]", rule, estimator, "Try rg.Grid(SVC(), {'C': [1, 10]}).")
    return {name: model if isinstance(model, Search) else Grid(model, {}) for name, model in named.items()}


def _is_pair(model: Any) -> bool:
    """A name and a model, as scikit-learn's ensembles list them."""
    return isinstance(model, tuple | list) and len(model) == 2 and isinstance(model[0], str)


def _default_name(model: Any) -> str:
    estimator = model.estimator if isinstance(model, Search) else model
    return estimator if isinstance(estimator, str) else type(innermost(estimator)).__name__


def expand(models: dict[str, Search], fit_params: Any, table: Table, seed: int) -> Candidates:
    fit_params = _checked_fit_params(fit_params, list(models))
    result = Candidates([], [], {}, {}, Fingerprints())
    numbers: dict[Any, int] = {}
    for name, search in models.items():
        base = search.estimator
        if isinstance(base, str):
            result.presets[name] = base
            built_in = preset(f"models[{name!r}]", base, table)
            base = built_in.estimator
            search = built_in if isinstance(search, Grid) and search.grid == {} else search
        result.searches[name] = search
        constants, by_row = split_fit_params(fit_params.get(name, {}), table)
        row_values = result.prints.of(by_row)
        settings = search.settings(seed)
        builder, first = _Builder(name, base, seed), len(result.all)
        for params, label, rank in zip(
            settings, distinct_labels(name, settings), search.simplicity(settings), strict=True
        ):
            estimator = builder.build(params)
            expose_shuffles(estimator, table.task)
            recipe = make_recipe(estimator, constants, by_row, table, result.prints)
            number = numbers.setdefault((recipe.key, row_values), len(numbers))
            if number == len(result.recipes):
                result.recipes.append(recipe)
            result.all.append(Candidate(name, params, label, first + rank, number))
    labels = [candidate.label for candidate in result.all]
    if len(set(labels)) < len(labels):
        raise refuse("the models' names", "unlike any candidate's label", list(models), "Rename them.")
    return result


def _checked_fit_params(given: Any, models: list[str]) -> Mapping[str, Mapping[str, Any]]:
    given = {} if given is None else given
    if not isinstance(given, Mapping) or not all(isinstance(each, Mapping) for each in given.values()):
        way_out = f"Try {{{models[0]!r}: {{'argument': value}}}}."
        raise refuse("fit_params", "a dict of fit's arguments for each model's name", given, way_out)
    for name in given:
        check_choice("each key of fit_params", name, models, "a model's name")
    return given


class _Builder:
    """Sets parameters on copies of one estimator. A bare name may be that of the estimator inside it."""

    def __init__(self, model: str, estimator: Any, seed: int) -> None:
        self._model, self._seed = model, seed
        try:
            self._base = unfitted_copy(estimator, seed)
        except (RuntimeError, TypeError, AttributeError) as error:
            raise InputError(
                f"models[{model!r}] must be an estimator that can be cloned; cloning raised {error!r}. "
                "Have its __init__ store each argument unchanged, under the same name, and open files, "
                "locks and connections inside fit."
            ) from error
        self._known = parameters(self._base)
        self._prefixes = [prefix for prefix, _ in layers(self._base)]

    def build(self, params: Params) -> Any:
        estimator = copy.deepcopy(self._base)
        if not params:
            return estimator
        try:
            values = {self._path(name): unfitted_copy(value, self._seed) for name, value in params.items()}
            estimator.set_params(**values)
        except (ValueError, AttributeError, TypeError) as error:
            valid = {*self._known, *parameters(innermost(self._base))}
            unknown = [name for name in params if self._path(name) not in self._known]
            if not unknown or not valid:
                raise InputError(f"models[{self._model!r}] could not be given {params}: {error}") from error
            rule = "a parameter of its estimator"
            way_out = nearest(unknown[0], sorted(valid))
            raise refuse(f"each name in the grid of {self._model!r}", rule, unknown[0], way_out) from None
        return estimator

    def _path(self, name: str) -> str:
        for prefix in self._prefixes:
            if prefix + name in self._known:
                return prefix + name
        # LightGBM and XGBoost take names that they do not list, and a grid may swap a pipeline's step.
        is_of_step = "__" in name and name.partition("__")[0] in self._known
        return name if is_of_step else self._prefixes[-1] + name
