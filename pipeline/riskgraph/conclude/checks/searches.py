"""Notices about searches that were too narrow, or tried a parameter with no effect."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any

import numpy as np

from riskgraph.compute.planning.plan import Plan
from riskgraph.conclude.checks.baselines import gain_is_doubtful
from riskgraph.describe.losses.base import Loss
from riskgraph.describe.models.boosters import boosters_in, library_of, value_of
from riskgraph.describe.models.candidates import Candidates
from riskgraph.describe.models.labels import as_text
from riskgraph.errors import Notice, is_number, is_whole
from riskgraph.keep.results.contents import RunContents
from riskgraph.keep.results.scheme_results import SchemeResults, Scored

_FLAT = 0.02
_SHARES = ("ratio", "fraction", "subsample", "colsample", "max_features", "max_samples", "shrinkage")
_LEAST_OF_TWO = ("max_leaf_nodes", "min_samples_split", "num_leaves")


def grid_notices(run: RunContents, scored: Scored) -> Iterator[Notice]:
    results, best, params = run.selection, run.best, run.candidates.params
    means, failed = results.mean(scored), run.of_candidates("failed")
    means = np.where(np.isnan(means), results["expected_risk"], means)  # of those that were dropped
    rivals = [
        place
        for place, model in enumerate(run.candidates.models)
        if model == best.model and run.entered[place]
    ]
    edges = []
    for name, value in best.params.items():
        tried = {place: params[place][name] for place in rivals if name in params[place]}
        if not _is_open_end(name, value, list(tried.values())):
            continue
        # The best with any other value.
        others = [place for place, other in tried.items() if other != value and not failed[place]]
        inner = min(others, key=lambda place: np.nan_to_num(means[place], nan=np.inf), default=None)
        if inner is None or means[inner] - means[best.candidate] <= _FLAT * abs(means[best.candidate]):
            continue
        if not gain_is_doubtful(results, scored, best.candidate, inner):
            edges.append(f"{name}={as_text(value)}")
    if edges and means[best.candidate] != scored.facts.lowest:
        yield Notice(
            "edge_of_grid",
            f"The winner, of {best.model!r}, is at the edge of its grid ({', '.join(edges)}), and the risk "
            "is still falling there. Extend the grid that way; with a store, only new candidates are fitted.",
        )


def _is_open_end(name: str, value: Any, tried: list[Any]) -> bool:
    """Of two values each is an end, and None means no limit."""
    numbers = sorted({each for each in tried if is_number(each)})
    if not is_number(value) or len(numbers) < 3 or name.endswith(("random_state", "seed")):
        return False
    if value == numbers[0]:
        least = (2 if name.endswith(_LEAST_OF_TWO) else 1) if all(map(is_whole, numbers)) else 0
        is_scale = name.rpartition("__")[2] in ("C", "alpha", "gamma")
        return value != 0 and (value != least or is_scale)
    is_whole_share = value == 1 and any(word in name for word in _SHARES)
    is_unlimited = value == np.inf or any(each is None for each in tried)
    return value == numbers[-1] and not is_whole_share and not is_unlimited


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
    if results.metadata.target_kind.absent.dtype.kind == "f" or loss.facts.needs == "probability":
        return bool(pairs)
    if "prediction" not in results.group:
        return False
    pairs = [pair for pair in pairs if np.isin(pair, results.predicted).all()]
    for pair in pairs:
        outputs = results.outputs(pair)
        shared = outputs[
            :, (outputs.prediction >= 0).reshape(2, outputs.prediction.shape[1], -1).all(axis=(0, 2))
        ]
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
