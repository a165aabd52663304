"""From what a user writes as `models` to the candidates that are known before any fit."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from typing import Any, NamedTuple

from riskgraph.describe.data.table import Table
from riskgraph.describe.models.aims import Aims
from riskgraph.describe.models.candidates import CandidatePool, CandidateRef, Candidates
from riskgraph.describe.models.keying.fingerprint import Fingerprints
from riskgraph.describe.models.labels import SELECTED
from riskgraph.describe.models.portfolio import Member
from riskgraph.describe.models.presets import preset
from riskgraph.describe.models.recipe import RecipeMaker
from riskgraph.describe.models.search import Grid, Search
from riskgraph.describe.models.tune import FIRST_BATCH, Tune, first_trials
from riskgraph.errors import Notice, check_choice, listed, refuse
from riskgraph.estimators.layers import innermost

# Up to these sizes, Stages with no patience keep the predictions of every iteration.
_MOST_ITERATIONS, _MOST_PREDICTIONS = 1000, 1_000_000


class Conditions(NamedTuple):
    """What of a study bears on its candidates. `loss` is that of its selection, or None if it has none.

    The models in `own_losses` are tuned by those instead. Presets are trained towards the loss `aim`.
    The models in the `portfolio` have its searches in the place of their presets' own.
    `fewest_rows` gives the size of the smallest training set.
    """

    loss: Any = None
    is_halved: bool = False
    has_budget: bool = False
    own_losses: Mapping[str, Any] = {}
    aim: Any = None
    portfolio: Mapping[str, Member] = {}
    fewest_rows: Callable[[], int] | None = None


def named_models(given: Any) -> dict[str, Search]:
    """Each model under its name. An estimator or a preset's name stands for a grid of no parameters."""
    first_trials.cache_clear()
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
        estimator = model.learner if isinstance(model, Search) else model
        if isinstance(estimator, type):
            way_out = f"Call it: {estimator.__name__}()."
            raise refuse(f"models[{name!r}]", "an estimator, not its class", estimator, way_out)
        if not isinstance(estimator, str) and not hasattr(estimator, "fit"):
            rule = "an estimator, a Grid, a Sample, a Tune, Stages or a preset's name"
            way_out = "Try rg.Grid(SVC(), {'C': [1, 10]})."
            way_out = (
                "For a function of an Optuna trial, try rg.Tune(function)."
                if callable(estimator)
                else way_out
            )
            raise refuse(f"models[{name!r}]", rule, estimator, way_out)
    return {name: model if isinstance(model, Search) else Grid(model, {}) for name, model in named.items()}


def _is_pair(model: Any) -> bool:
    """A name and a model, as scikit-learn's ensembles list them."""
    return isinstance(model, tuple | list) and len(model) == 2 and isinstance(model[0], str)


def _has_function(model: Any) -> bool:
    return isinstance(model, Tune) and model.function is not None


def _default_name(model: Any) -> str:
    if _has_function(model) and len({type(innermost(each.learner)) for each in first_trials(model)}) > 1:
        return "Tune"
    estimator = model.learner if isinstance(model, Search) else model
    return estimator if isinstance(estimator, str) else type(innermost(estimator)).__name__


def count_settings(models: dict[str, Search], table: Table, selects: bool, conditions: Conditions) -> int:
    """About how many settings must be planned for, found without listing them. A budget is its own limit."""
    if conditions.has_budget:
        return len(models)
    total = 0
    for search in models.values():
        stages = None if selects and _keeps_curves(search, table, conditions) else search.stages
        total += search.count() * (len(stages.steps) if stages else 1)
    return total


def expand(
    models: dict[str, Search], fit_params: Any, table: Table, seed: int, conditions: Conditions
) -> Candidates:
    """Under a budget, and of a `Tune`, only the first setting is listed. The rest come during the run.

    A function's estimators may be of several kinds, so its whole first batch is listed, and thereby checked.
    """
    fit_params = _checked_fit_params(fit_params, list(models))
    prints, makers, presets, aims = Fingerprints(), {}, {}, Aims(table.truth, conditions.has_budget)
    for name, search in models.items():
        estimator, costs = search.learner, None
        if isinstance(estimator, str):
            presets[name] = estimator
            member, argument = conditions.portfolio.get(name), f"models[{name!r}]"
            built_in = (
                member.search
                if member
                else preset(argument, estimator, table, conditions.has_budget, conditions.fewest_rows)
            )
            aim = conditions.own_losses.get(name, conditions.aim)
            built_in, costs = aims.apply(name, estimator, built_in, search.names, aim)
            estimator, search = built_in.learner, _over_preset(search, built_in, conditions)
        if isinstance(search, Tune) and conditions.loss is None:
            rule, way_out = "a scheme, on whose splits it is tuned", "Try select=rg.SameFolds()."
            raise refuse(f"select, beside the Tune of {name!r},", rule, None, way_out)
        loss = (
            conditions.own_losses.get(name, conditions.loss)
            if _keeps_curves(search, table, conditions)
            else None
        )
        makers[name] = RecipeMaker(
            name, search, estimator, fit_params.get(name, {}), table, seed, prints, loss, costs
        )
    pool = CandidatePool(Candidates([], [], makers, presets, prints, list(makers)))
    drawn = {name for name in makers if not (conditions.has_budget or isinstance(models[name], Tune))}
    counts = {
        name: maker.count if name in drawn else FIRST_BATCH if _has_function(maker.search) else 1
        for name, maker in makers.items()
    }
    field = [CandidateRef(name, setting) for name in makers for setting in pool.first(name, counts[name])]
    result = replace(pool.listing(field), drawn=frozenset(drawn))
    labels = [candidate.label for candidate in result.all]
    if len(set(labels)) < len(labels):
        raise refuse("the models' names", "unlike any candidate's label", list(models), "Rename them.")
    ready_made = frozenset(name for name in presets if not models[name].names)
    return replace(
        result,
        ready_made=ready_made,
        is_portfolio=bool(conditions.portfolio),
        notices=(*aims.notices(), *_turning_notices(makers, table)),
    )


def _turning_notices(makers: dict[str, RecipeMaker], table: Table) -> Iterator[Notice]:
    if names := [name for name, maker in makers.items() if maker.has_turned]:
        first, last = table.truth.class_names
        yield Notice(
            "positive_weight",
            f"In {listed(names)}, settings such as scale_pos_weight and monotone_constraints refer to the "
            f"positive class {first!r}, where the library would take {last!r}. For that, set positive to it.",
        )


def _over_preset(search: Search, built_in: Any, conditions: Conditions) -> Search:
    """A preset's name alone brings its search. Under the user's own, it brings any early stopping."""
    stages = built_in.stages if conditions.loss is not None else None
    if isinstance(search, Grid) and search.grid == {} and search.stages is None:
        return replace(built_in, estimator=stages or built_in.learner)
    if stages is None or search.stages is not None or any(map(stages.ends_training, search.names)):
        return search
    return replace(search, estimator=stages)  # type: ignore[type-var]


def _keeps_curves(search: Search, table: Table, conditions: Conditions) -> bool:
    """Whether a fit of its Stages gives risks alone, as it must if it may stop or its outputs are many."""
    if (stages := search.stages) is None:
        return _has_function(search)  # a later trial may bring Stages
    iterations = search.count() * len(stages.steps)
    is_small = iterations <= _MOST_ITERATIONS and iterations * len(table) <= _MOST_PREDICTIONS
    is_plain = stages.patience is None and stages is search
    return not (is_small and is_plain) or conditions.is_halved or conditions.has_budget


def _checked_fit_params(given: Any, models: list[str]) -> Mapping[str, Mapping[str, Any]]:
    given = {} if given is None else given
    if not isinstance(given, Mapping) or not all(isinstance(each, Mapping) for each in given.values()):
        way_out = f"Try {{{models[0]!r}: {{'argument': value}}}}."
        raise refuse("fit_params", "a dict of fit's arguments for each model's name", given, way_out)
    for name in given:
        check_choice("each key of fit_params", name, models, "a model's name")
    return given
