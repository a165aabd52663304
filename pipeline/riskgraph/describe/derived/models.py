"""Sorts a study's models into those that are fitted, those that are derived, and those that are given."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from riskgraph.describe.data.data import Data
from riskgraph.describe.data.table import Table
from riskgraph.describe.data.targets import CLASSES, Truth
from riskgraph.describe.derived.base import DerivedModel, OutputMap
from riskgraph.describe.derived.blend import Blend, BlendWeights, PortfolioBlend
from riskgraph.describe.derived.calibration import Calibrate
from riskgraph.describe.derived.given import Given
from riskgraph.describe.derived.predictions import Predictions, as_outputs, columns_named
from riskgraph.describe.derived.search_loss import search_loss
from riskgraph.describe.derived.threshold import LEARNT_IN_A_STUDY, checked_cut
from riskgraph.describe.derived.wrappers import CALIBRATIONS, unwrapped, wrapped_by
from riskgraph.describe.losses.base import Loss
from riskgraph.describe.losses.resolve import as_loss
from riskgraph.describe.models.aims import aim_of
from riskgraph.describe.models.anatomy import may_answer
from riskgraph.describe.models.candidates import Candidates
from riskgraph.describe.models.keying.fingerprint import Fingerprints
from riskgraph.describe.models.presets import preset
from riskgraph.describe.models.search import Grid, Search
from riskgraph.errors import InputError, Notice, listed, refuse
from riskgraph.estimators.layers import innermost
from riskgraph.estimators.threshold import Threshold


class SortedModels(NamedTuple):
    """By their names. A search that is wrapped is among both the `searches` and the `derived`."""

    searches: dict[str, Search]
    derived: dict[str, DerivedModel]
    given: dict[str, Given]


def sort_models(
    models: dict[str, Search], data: Data, table: Table, losses: tuple[Loss, ...]
) -> SortedModels:
    """A blend has no members yet: `with_members` finds them, once the searches' candidates are known."""
    searches, derived, given = {}, {}, {}
    for name, search in models.items():
        argument, model = f"models[{name!r}]", search.learner
        if not _is_derived(innermost(model), table):
            searches[name] = search
            continue
        if not _is_derived(model, table) or search.names or search.stages or not isinstance(search, Grid):
            way_out = (
                "Put any search or preprocessing inside, as in Threshold(Grid(prepared(estimator), ...))."
            )
            raise refuse(argument, "given with nothing around it", innermost(model), way_out)
        inner, maps = unwrapped(argument, model, table.truth, _costs(losses[0], table.truth))
        if isinstance(inner, Predictions):
            only_ranks = all(loss.facts.needs in ("ranking", "decision") for loss in losses)
            given[name] = Given(
                as_outputs(argument, inner.out_of_fold, data, table, only_ranks or bool(maps)), maps
            )
            _check_given(argument, given[name], losses, table.truth)
        elif isinstance(inner, Blend):
            members = inner.members if isinstance(inner, PortfolioBlend) else ()
            derived[name] = DerivedModel(
                members, (_blend(bool(members), bool(maps), losses[0], table), *maps)
            )
        else:
            searches[name] = inner if isinstance(inner, Search) else Grid(inner, {})
            if isinstance(learner := searches[name].learner, str):
                learner = preset(argument, learner, table).learner
            loss = search_loss(learner, losses[0], table.truth, isinstance(maps[0], CALIBRATIONS))
            derived[name] = DerivedModel((name,), maps, loss)
    if not searches:
        raise refuse("models", "one or more that can be fitted", list(models), "Add 'baseline'.")
    return SortedModels(searches, derived, given)


def _is_derived(model: Any, table: Table) -> bool:
    if isinstance(model, Threshold):
        # Folds of its own would often leave a rare label out of a fit.
        return isinstance(model.estimator, LEARNT_IN_A_STUDY) or not table.kind.has_one_value
    return isinstance(model, Blend | Calibrate | Predictions)


def _costs(loss: Loss, truth: Truth) -> np.ndarray | None:
    aim = aim_of(loss, truth)
    return None if aim is None else aim.costs


def _blend(is_portfolio: bool, is_mapped: bool, first: Loss, table: Table) -> BlendWeights:
    """Where a map follows, that decides the labels."""
    by_log = (
        first.facts.needs != "probability"
        if is_portfolio
        else is_mapped and first.facts.needs == "prediction"
    )
    smooth = table.kind.probability_loss
    loss = as_loss(smooth, table.truth) if by_log and smooth else first
    return BlendWeights(loss, None if is_mapped else _costs(first, table.truth))


def _check_given(argument: str, given: Given, losses: tuple[Loss, ...], truth: Truth) -> None:
    has = {name for name, _ in given.outputs.items()}
    is_score = truth.horizons is not None
    if given.maps and has == {"prediction"} and not is_score:
        raise refuse(
            argument, "scores or probabilities, to learn from", "labels", "Pass those, or leave it bare."
        )
    if given.maps and isinstance(given.maps[0], CALIBRATIONS):
        has = {"prediction", "probability"}
    kind = "probabilities" if "probability" in has else "scores" if "decision" in has else "labels"
    way_out = "pass probabilities in a column for each " + ("class" if truth.targets is None else "target")
    if is_score:
        kind, way_out = "risk scores", "put rg.Calibrate around them"
    for loss in losses:
        needs = {"ranking": "probability", "order": "prediction"}.get(loss.facts.needs, loss.facts.needs)
        if needs not in has and not (loss.facts.needs == "ranking" and "decision" in has):
            raise InputError(
                f"{argument} must have {needs} values, for the loss {loss.name!r}; it has {kind}. Use "
                f"another loss, or {way_out}."
            )


def calibrated_models(derived: dict[str, DerivedModel]) -> dict[str, OutputMap]:
    """The searches that have probabilities whatever their estimators give, with the maps that make them."""
    return {name: model.maps[0] for name, model in derived.items() if isinstance(model.maps[0], CALIBRATIONS)}


def check_schemes(models: SortedModels, select: Any, estimate: Any) -> None:
    if models.derived and select is None:
        rule = "a scheme, from whose predictions blends, calibrations and searches' thresholds are learnt"
        way_out = "Try select=rg.SameFolds(), or leave them out."
        raise refuse(f"select, beside {listed(models.derived)},", rule, None, way_out)
    if models.given and estimate is None:
        rule = "a scheme, on whose splits predictions are compared"
        raise refuse(f"estimate, beside {listed(models.given)},", rule, None, "Try estimate=rg.KFold(5).")


def with_members(
    derived: dict[str, DerivedModel], candidates: Candidates, table: Table, losses: tuple[Loss, ...]
) -> dict[str, DerivedModel]:
    """Checks that the searches give what thresholds and blends need, and gives each blend its members."""

    def lacking(model: str, *methods: str) -> list[str]:
        estimators = {
            each.label: recipe.estimator for each, recipe in candidates.fitted if each.model == model
        }
        return [label for label, each in estimators.items() if not may_answer(table.kind, each, methods)]

    for name, loss in search_losses(derived).items():
        methods = ["predict_proba", "decision_function"][: 1 if loss.facts.needs == "probability" else 2]
        if table.kind.single is CLASSES and (labels := lacking(name, *methods)):
            rule = f"a classifier with {' or '.join(methods)}"
            way_out = "Try rg.prepared(LogisticRegression()), or search apart the settings that have none."
            raise refuse(f"the estimator inside models[{name!r}]", rule, labels[0], way_out)
    calibrations = calibrated_models(derived)
    for each, recipe in candidates.fitted if table.truth.class_count > 2 else ():
        if (
            each.model in calibrations
            and getattr(innermost(recipe.estimator), "decision_function_shape", "") == "ovo"
        ):
            rule, way_out = "one with a score for each class", "Set decision_function_shape='ovr'."
            raise refuse(f"the estimator inside models[{each.model!r}]", rule, each.label, way_out)
    if not (blends := [name for name in derived if name not in candidates.makers]):
        return derived
    of_chances = table.kind.blended_output == "probability"
    members = [
        m
        for m in candidates.makers
        if not of_chances or m in calibrations or not lacking(m, table.kind.methods[1])
    ]
    if len(members) < 2:
        rule = "two or more" + " that give probabilities" * of_chances
        raise refuse(f"the models beside the blend {blends[0]!r}", rule, members, "Add 'linear'.")
    for loss in losses:
        if loss.facts.needs == "decision":
            raise refuse(
                "loss, beside a Blend,", "one that needs no decision values", loss.name, "Try 'log'."
            )
    for name in blends:
        (weights, *maps), own = derived[name].maps, derived[name].members or tuple(members)
        assert isinstance(weights, BlendWeights)
        derived = derived | {name: DerivedModel(own, (replace(weights, calibrations=calibrations), *maps))}
    return derived


def search_losses(derived: dict[str, DerivedModel]) -> dict[str, Loss]:
    """By the searches that are tuned by another loss than the study's."""
    return {name: model.search_loss for name, model in derived.items() if model.search_loss is not None}


def unfitted_models(models: SortedModels, prints: Fingerprints) -> dict[str, tuple[str, bytes]]:
    """What a run records of each model that has no recipe: a description, and a key."""
    found = {name: ("Blend()", prints.of("Blend")) for name in models.derived if name not in models.searches}
    return found | {
        name: ("Predictions(...)", prints.of(dict(each.outputs.items())))
        for name, each in models.given.items()
    }


def derived_notices(models: SortedModels, is_portfolio: bool) -> Iterator[Notice]:
    if models.given:
        yield Notice(
            "outside_predictions",
            f"The predictions of {listed(models.given)} were made elsewhere, so their splits cannot be "
            "checked. If a row, its group or its future had a part in fitting or tuning what predicted it, "
            "their risk is too low.",
        )
    blends = [model for name, model in models.derived.items() if name not in models.searches]
    if (
        blends
        and not is_portfolio
        and (left := [name for name in models.searches if name not in blends[0].members])
    ):
        yield Notice(
            "not_blended",
            f"{listed(left)} give no probabilities, so they were left out of the blend. To blend them, wrap "
            "them in rg.Calibrate.",
        )


def without_predictions(table: Table, models: Iterable[Any]) -> Table:
    """Columns that hold the predictions of some of the `models` are no features."""
    each = (model.out_of_fold for model in map(wrapped_by, models) if isinstance(model, Predictions))
    names = list(dict.fromkeys(name for given in each for name in columns_named(given, table)))
    columns = table.source.names
    if not (names and columns):
        return table
    if not (rest := [place for place, name in enumerate(columns) if name not in names]):
        raise refuse("X", "more than columns of predictions", names, "Add the features.")
    return replace(table, source=table.source.only_columns(rest))


def with_threshold_arguments(fit_params: Any, models: dict[str, Search], table: Table) -> Any:
    """`fit_params`, and for each Threshold what it must know of the rows, in the data's own order."""
    for name, search in models.items():
        if not isinstance(model := innermost(search.learner), Threshold):
            continue
        checked_cut(model, table.truth)
        assert table.truth.positive is not None
        place = np.argsort(table.order)
        # Each row is a group of its own, so that its bootstrap copies stay together.
        groups = np.arange(len(table)) if table.units is None else table.units[place]
        known = {"groups": groups} if table.time is None else {"time": table.time[place]}
        known["positive"] = table.truth.class_names[table.truth.positive]
        fit_params = {} if fit_params is None else fit_params
        if isinstance(fit_params, Mapping) and isinstance(own := fit_params.get(name, {}), Mapping):
            fit_params = {**fit_params, name: {**known, **own}}
    return fit_params
