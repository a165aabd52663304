"""A study's recipes, with the work that they can share: pipeline prefixes and paths."""

import copy
import importlib
import math
import uuid
from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import sklearn
from sklearn.pipeline import Pipeline

from riskgraph.compute.fitting.paths import BUILT_IN_PATHS
from riskgraph.compute.fitting.paths.across_splits import CROSS_SPLIT_PATHS
from riskgraph.compute.fitting.paths.across_splits.base import Family
from riskgraph.compute.fitting.paths.feature_scores import with_scoring
from riskgraph.compute.fitting.paths.grid import GridPath
from riskgraph.compute.fitting.pickling import PickledSharing
from riskgraph.credentials import secrets_of
from riskgraph.describe.models.anatomy import routes_metadata
from riskgraph.describe.models.keying.fingerprint import Fingerprints
from riskgraph.describe.models.keying.reach import Reach
from riskgraph.describe.models.recipe import Recipe
from riskgraph.describe.models.shared_path import SharedPath, registered_paths
from riskgraph.estimators.layers import innermost

# Recipes that are fitted by one computation: a family on a path, or one alone.
FitGroup = tuple[int, ...]
# Beyond this many separate fits, a group has little more to gain from what they share.
_MOST_LINES = 16

# The fit arguments that a pipeline passes through its steps, unasked, from scikit-learn 1.10 on.
_TRANSFORMED_BY_DEFAULT = tuple(Pipeline([]).transform_input or ())


@dataclass(frozen=True, eq=False)
class RecipeSteps:
    """How a recipe is fitted: `last` on the output of the shared `steps` before it, perhaps by a `path`.

    `last` takes the fit arguments that begin with `lead`. Recipes of one `family` differ only in the path's
    parameter, and in the `others` of a `GridPath`; those of one `line` agree in the latter. `member` is the
    place of this one's `value` among the family's. What a path gives is cached under `path_key`, so that a
    study that asks for plain fits is never served it. Curves with the same `inputs_key` give `last` the same
    rows and arguments.
    """

    recipe: Recipe
    last: Any
    kind: str
    steps: tuple[int, ...] = ()
    lead: str = ""
    path: SharedPath | None = None
    path_key: bytes | None = None
    family: int | None = None
    member: int = 0
    value: Any = None
    others: dict[str, Any] = field(default_factory=dict)
    line: bytes = b""
    inputs_key: bytes = b""

    @cached_property
    def secrets(self) -> list[str]:
        """Those among its settings, which its errors and warnings may quote."""
        return secrets_of([self.recipe.estimator, self.recipe.arguments])


@dataclass(eq=False)
class SharingPlan:
    """Which recipes have pipeline steps in common, and which form a family that one path can serve.

    `entries` are by the recipe's number. A step's number stands for its transformer and all those before it.
    Without `share`, no fit takes a shortcut of any kind. Recipes that appear during a run get a further
    sharing plan, with the same `study_token`.
    """

    entries: dict[int, RecipeSteps]
    share: bool
    study_token: str
    prints: Fingerprints
    uses_torch: bool
    transformers: list[Any] = field(default_factory=list)
    # For each step, what tells it from any other, in this plan or in a further one.
    step_keys: list[tuple[bytes, ...]] = field(default_factory=list)
    step_users: Counter[int] = field(default_factory=Counter)
    families: dict[int, Family] = field(default_factory=dict)
    sklearn_config: dict[str, Any] = field(default_factory=sklearn.get_config)
    # What a process has learnt of each estimator, by its id, in order to copy it quickly.
    templates: dict[int, Any] = field(default_factory=dict)

    @cached_property
    def pickled(self) -> PickledSharing:
        return PickledSharing(self, self.prints)

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "prints": None, "pickled": None, "templates": {}}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        if self.uses_torch:  # a fit that imported it by itself would find it unseeded
            importlib.import_module("torch")

    @cached_property
    def as_in_sklearn(self) -> bool:
        return any(entry.recipe.as_in_sklearn for entry in self.entries.values())

    @cached_property
    def step_reaches(self) -> dict[int, Reach | None]:
        """For each step, what is common to the recipes that share it."""
        found: dict[int, Reach | None] = {}
        for entry in self.entries.values():
            for step in entry.steps:
                own, others = entry.recipe.reach, found.get(step, entry.recipe.reach)
                found[step] = own and others and own.shared_with(others)
        return found

    def groups(
        self, recipes: Iterable[int], alone: frozenset[int], most: int | Callable[[RecipeSteps], int]
    ) -> list[FitGroup]:
        """Groups of at most `most` recipes, with those that share steps side by side."""
        groups: dict[Any, list[int]] = {}
        for number in recipes:
            family = None if number in alone else self.entries[number].family
            groups.setdefault(("alone", number) if family is None else family, []).append(number)
        parts: list[FitGroup] = []
        for group in groups.values():
            size = most(self.entries[group[0]]) if callable(most) else most
            parts += (tuple(group[start : start + size]) for start in range(0, len(group), size))
        return sorted(parts, key=lambda group: self.entries[group[0]].steps)

    def divided(self, group: FitGroup, share: float) -> list[FitGroup]:
        """About that share of a group, and any rest. Each line takes a fit of its own, and is kept whole."""
        lines = list(dict.fromkeys(self.entries[number].line for number in group))
        first = set(lines[: max(1, min(math.ceil(share * len(lines)), _MOST_LINES))])
        if len(first) == len(lines):
            return [group]
        return [tuple(n for n in group if (self.entries[n].line in first) == side) for side in (True, False)]


def plan_sharing(
    recipes: Mapping[int, Recipe], prints: Fingerprints, share: bool, study_token: str = ""
) -> SharingPlan:
    plain = {
        number: RecipeSteps(recipe, recipe.estimator, type(innermost(recipe.estimator)).__name__)
        for number, recipe in recipes.items()
    }
    unshared = SharingPlan(plain, share, study_token or uuid.uuid4().hex, prints, "torch" in prints.libraries)
    if not share:
        return unshared
    step_numbers: dict[tuple[bytes, ...], int] = {}
    transformers: list[Any] = []
    by_likeness: dict[Any, tuple[int, Family]] = {}
    entries = {}
    for number, entry in plain.items():
        steps: list[int] = []
        key: tuple[bytes, ...] = ()
        before, last, lead = _take_apart(entry.recipe)
        for transformer in (step for each in before for step in with_scoring(each)):
            key = (*key, prints.of(transformer))
            steps.append(step_numbers.setdefault(key, len(transformers)))
            if steps[-1] == len(transformers):
                transformers.append(transformer)
        entry = replace(entry, last=last, steps=tuple(steps), lead=lead)
        is_curve = entry.recipe.curve is not None
        entry = (
            _as_curve(entry, before, prints) if is_curve else _in_family(entry, before, by_likeness, prints)
        )
        if entry.path_key is None and entry.recipe.iteration is not None:  # a paused fit may answer for it
            entry = replace(entry, path_key=prints.of((entry.recipe.key, "paused")))
        entries[number] = entry

    step_users = Counter(step for entry in entries.values() for step in entry.steps)
    families = {
        n: each for n, each in by_likeness.values() if len(each.values) > 1 or _may_cross_splits(each)
    }
    for number, entry in entries.items():
        if entry.family not in families:
            entry = replace(entry, family=None)
        is_alone = entry.family is None and not (entry.steps and step_users[entry.steps[0]] > 1)
        if is_alone and entry.recipe.curve is None:
            entry = replace(plain[number], path_key=entry.path_key)
        entries[number] = entry
    return replace(
        unshared,
        entries=entries,
        transformers=transformers,
        step_keys=list(step_numbers),
        step_users=step_users,
        families=families,
    )


def _as_curve(entry: RecipeSteps, before: list[Any], prints: Fingerprints) -> RecipeSteps:
    """With the built-in path along its iterations, if one accepts it."""
    recipe = entry.recipe
    assert recipe.curve is not None
    name = recipe.curve.parameter.removeprefix(entry.lead)
    path = _first_to_accept((path for path in BUILT_IN_PATHS if path.parameter == name), entry)
    if path is None or recipe.takes_kernel:
        return entry
    inputs = prints.of((before, recipe.arguments, recipe.weight_argument, recipe.row_identity))
    return replace(entry, path=path, path_key=prints.of((recipe.key, path)), inputs_key=inputs)


def _in_family(
    entry: RecipeSteps, before: list[Any], by_likeness: dict[Any, tuple[int, Family]], prints: Fingerprints
) -> RecipeSteps:
    """The entry as a member of one of the numbered families, or of a new one, if any path may serve it."""
    recipe, last = entry.recipe, entry.last
    if recipe.arguments or recipe.row_arguments or recipe.takes_kernel:
        return entry
    path = _first_to_accept((*registered_paths, *BUILT_IN_PATHS), entry)
    family = Family(last, before, path, is_weighted=recipe.weight_argument is not None)
    if path is not None:
        name = path.parameter
        value = getattr(last, name) if hasattr(last, name) else last.get_params()[name]
        if isinstance(path, GridPath) and not _may_cross_splits(family):
            settings = last.get_params(deep=False)
            others = {each: settings[each] for each in path.other_parameters if each in settings}
            entry = replace(entry, others=others, line=prints.of(others))
        common = copy.deepcopy(last).set_params(**dict.fromkeys([name, *entry.others], 1))
    elif _may_cross_splits(family):
        value, common = None, recipe.key
    else:
        return entry
    likeness = entry.steps, prints.of(common), family.is_weighted, recipe.costs is None
    number, family = by_likeness.setdefault(likeness, (len(by_likeness), family))
    family.values.append(value)
    path_key, member = prints.of((recipe.key, path)), len(family.values) - 1
    return replace(entry, path=path, path_key=path_key, family=number, member=member, value=value)


def _first_to_accept(paths: Iterable[SharedPath], entry: RecipeSteps) -> SharedPath | None:
    suited = (path for path in paths if path.takes_several_targets or not entry.recipe.has_several_targets)
    return next((path for path in suited if path.accepts(entry.last)), None)


def _may_cross_splits(family: Family) -> bool:
    return any(path.accepts(family) for path in CROSS_SPLIT_PATHS)


def is_open(estimator: Any) -> bool:
    """A subclass of Pipeline may treat its steps differently, as imbalanced-learn's does."""
    return (
        type(estimator) is Pipeline
        and bool(estimator.steps)
        and hasattr(estimator.steps[-1][1], "fit")
        and estimator.transform_input in (None, [], (), _TRANSFORMED_BY_DEFAULT)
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
    names = (*recipe.arguments, *recipe.row_arguments)
    if all(name.startswith(lead) and not name.endswith(_TRANSFORMED_BY_DEFAULT) for name in names):
        return before, last, lead
    return [], recipe.estimator, ""
