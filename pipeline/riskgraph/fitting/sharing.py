"""A study's recipes, with the work that they can share: pipeline prefixes and paths."""

import copy
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import Any

import sklearn
from sklearn.pipeline import Pipeline

from riskgraph.fitting.paths import BUILT_IN_PATHS
from riskgraph.models.anatomy import innermost, routes_metadata
from riskgraph.models.fingerprint import Fingerprints
from riskgraph.models.recipe import Recipe
from riskgraph.models.shared_path import SharedPath, registered_paths
from riskgraph.planning.split_index import SplitIndex

# Recipes that are fitted by one computation: a family on a path, or one alone.
FitGroup = tuple[int, ...]


@dataclass(frozen=True, eq=False)
class RecipeSteps:
    """`last` is fitted on the output of `steps`, and takes the fit arguments that begin with `lead`.

    Entries of one `family` differ only in the parameter of their `path`. What a path gives is cached under
    `path_key`, so that a study that asks for plain fits is never served it.
    """

    recipe: Recipe
    last: Any
    kind: str
    steps: tuple[int, ...] = ()
    lead: str = ""
    path: SharedPath | None = None
    path_key: bytes | None = None
    family: int | None = None
    value: Any = None


@dataclass(eq=False)
class SharingPlan:
    """A step's number stands for its transformer and all those before it."""

    entries: list[RecipeSteps]
    transformers: list[Any]
    step_users: Counter[int]
    settings: dict[str, Any]
    leaves_one_out: bool
    # What a process has learnt of each estimator, by its id, in order to copy it quickly.
    templates: dict[int, Any] = field(default_factory=dict)

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "templates": {}}

    def groups(self, recipes: Iterable[int], alone: frozenset[int], most: int) -> list[FitGroup]:
        """Groups of at most `most` recipes, with those that share steps side by side."""
        groups: dict[Any, list[int]] = {}
        for number in recipes:
            family = None if number in alone else self.entries[number].family
            groups.setdefault(("alone", number) if family is None else family, []).append(number)
        parts = [tuple(g[start : start + most]) for g in groups.values() for start in range(0, len(g), most)]
        return sorted(parts, key=lambda group: self.entries[group[0]].steps)


def plan_sharing(index: SplitIndex, prints: Fingerprints, share: bool) -> SharingPlan:
    recipes = index.recipes
    # A closed form pays once there are several rows to leave out.
    leaves_one_out = sum(len(each.rows) == len(index.table) - 1 for each in index.training_sets) > 4
    plain = [
        RecipeSteps(recipe, recipe.estimator, type(innermost(recipe.estimator)).__name__)
        for recipe in recipes
    ]
    if not share:
        return SharingPlan(plain, [], Counter(), sklearn.get_config(), leaves_one_out=False)
    step_numbers: dict[tuple[Any, bytes], int] = {}
    transformers: list[Any] = []
    families: dict[Any, int] = {}
    entries = []
    for entry in plain:
        steps: list[int] = []
        before, last, lead = _take_apart(entry.recipe)
        for transformer in before:
            steps.append(step_numbers.setdefault((tuple(steps), prints.of(transformer)), len(transformers)))
            if steps[-1] == len(transformers):
                transformers.append(transformer)
        entry = replace(entry, last=last, steps=tuple(steps), lead=lead)
        if (path := _path_for(entry)) is not None:
            others = copy.deepcopy(last).set_params(**{path.parameter: 1})
            family = families.setdefault(
                (entry.steps, prints.of(others), entry.recipe.weight_argument is None), len(families)
            )
            value = (
                getattr(last, path.parameter)
                if hasattr(last, path.parameter)
                else last.get_params()[path.parameter]
            )
            entry = replace(
                entry, path=path, path_key=prints.of((entry.recipe.key, path)), family=family, value=value
            )
        entries.append(entry)

    step_users = Counter(step for entry in entries for step in entry.steps)
    family_sizes = Counter(entry.family for entry in entries)
    for number, entry in enumerate(entries):
        if family_sizes[entry.family] < 2 and not (leaves_one_out and _has_closed_form(entry)):
            entry = replace(entry, family=None)
        if entry.family is None and not (entry.steps and step_users[entry.steps[0]] > 1):
            entry = replace(plain[number], path_key=entry.path_key)
        entries[number] = entry
    return SharingPlan(entries, transformers, step_users, sklearn.get_config(), leaves_one_out)


def _has_closed_form(entry: RecipeSteps) -> bool:
    is_own = entry.path is not None and type(entry.path).leave_one_out is not SharedPath.leave_one_out
    return is_own and not entry.steps


def is_open(estimator: Any) -> bool:
    """A subclass of Pipeline may treat its steps differently, as imbalanced-learn's does."""
    return (
        type(estimator) is Pipeline
        and bool(estimator.steps)
        and hasattr(estimator.steps[-1][1], "fit")
        and not estimator.transform_input
    )


def is_skipped(step: Any) -> bool:
    return step is None or (isinstance(step, str) and step == "passthrough")


def _take_apart(recipe: Recipe) -> tuple[list[Any], Any, str]:
    """The transformers, the estimator after them, and the prefix of that one's fit arguments."""
    before, last, lead = [], recipe.estimator, ""
    while is_open(last) and not recipe.takes_kernel and not routes_metadata():
        *leading, (name, last) = last.steps
        before += [step for _, step in leading if not is_skipped(step)]
        lead += f"{name}__"
    if all(name.startswith(lead) for name in (*recipe.arguments, *recipe.row_arguments)):
        return before, last, lead
    return [], recipe.estimator, ""


def _path_for(entry: RecipeSteps) -> SharedPath | None:
    recipe = entry.recipe
    if recipe.arguments or recipe.row_arguments or recipe.takes_kernel:
        return None
    return next((path for path in (*registered_paths, *BUILT_IN_PATHS) if path.accepts(entry.last)), None)
