"""Searched parameters that change no prediction."""

from collections import defaultdict
from collections.abc import Iterator

import numpy as np

from riskgraph.compute.planning.plan import Plan
from riskgraph.describe.losses.base import Loss
from riskgraph.describe.models.boosters.parameters import boosters_in, library_of, value_of
from riskgraph.describe.models.candidates import Candidates
from riskgraph.keep.results.contents import RunContents
from riskgraph.keep.results.scheme_results import SchemeResults
from riskgraph.notices import Notice


def no_effect_notices(plan: Plan, run: RunContents) -> Iterator[Notice]:
    candidates, found, hint = plan.study.candidates, [], ""
    results = run.selection if plan.selection_splits else run.estimate
    risks = results.score().risks
    for model, search in candidates.searches.items():
        if model in candidates.ready_made or model in plan.study.derived:
            continue
        own = candidates.of_model(model).tolist()
        for name in sorted(search.names):
            if len(_values(candidates, own, name)) < 2:
                continue
            if _needs_bagging(candidates, own, name):
                hint = " LightGBM draws rows only if subsample_freq is 1 or more."
            elif not _are_equal(results, risks, _pairs(candidates, own, name, risks), plan.study.losses[0]):
                continue
            found.append(f"{name} of {model!r}")
    if found:
        yield Notice(
            "no_effect",
            f"No prediction changes with {', '.join(found)}, so the chosen value means nothing.{hint} "
            "Set what it depends on, try other values, or leave it out of the search.",
        )


def _values(candidates: Candidates, numbers: list[int], name: str) -> set[str]:
    each = (candidates.all[number].params for number in numbers)
    return {repr(params[name]) for params in each if name in params}


def _pairs(candidates: Candidates, own: list[int], name: str, risks: np.ndarray) -> list[list[int]]:
    """Of candidates that differ in that parameter alone; none unless some such have all of its values."""
    maker, sets = candidates.makers[candidates.all[own[0]].model], defaultdict(list)
    # The iteration at which a setting stopped is a result, and no part of the setting.
    free = {name, maker.search.stages.parameter} if maker.curve and not maker.lists_iterations else {name}
    for number in own:
        if name in (params := candidates.all[number].params) and not np.isnan(risks[:, number]).all():
            sets[repr([each for each in params.items() if each[0] not in free])].append(number)
    values = _values(candidates, own, name)
    if not any(_values(candidates, each, name) == values for each in sets.values()):
        return []
    return [[first, other] for first, *others in sets.values() for other in others]


def _are_equal(results: SchemeResults, risks: np.ndarray, pairs: list[list[int]], loss: Loss) -> bool:
    """Risks are compared first. Those of labels can be equal by chance, so outputs must agree too."""
    for pair in pairs:
        shared = risks[:, pair][~np.isnan(risks[:, pair]).any(axis=1)]
        if not len(shared) or not np.array_equal(*shared.T):
            return False
    if not results.data.truth.class_count or loss.facts.needs == "probability":
        return bool(pairs)
    if "prediction" not in results.group:
        return False
    pairs = [pair for pair in pairs if np.isin(pair, results.predicted).all()]
    for pair in pairs:
        outputs = results.outputs(pair)
        shared = outputs[:, (outputs.prediction >= 0).all(axis=0)]
        if not all(np.array_equal(values[0], values[1], equal_nan=True) for _, values in shared.items()):
            return False
    return bool(pairs)


def _needs_bagging(candidates: Candidates, own: list[int], name: str) -> bool:
    """This one is known without two candidates that differ in it alone, which a random search never has."""
    if not name.endswith(("subsample", "bagging_fraction", "sub_row", "bagging")):
        return False
    estimators = (candidates.recipes[recipe].estimator for recipe in candidates.recipe_of[own])
    boosters = [each for estimator in estimators for each in boosters_in(estimator).values()]
    return bool(boosters) and all(
        library_of(each) == "lightgbm" and value_of(each, "bagging_freq", 0) <= 0 for each in boosters
    )
