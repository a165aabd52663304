"""Gets each winner's footprint: from a fit that the study makes anyway, or from one more if that is cheap.

Shared paths and most curves leave no single model to measure, and a search's winner is known only at its end.
"""

import math
import time
from collections.abc import Iterable, Sequence

import numpy as np

from riskgraph.compute.driver.ledger import Ledger
from riskgraph.compute.driver.outcome import Outcome, Source, recipes_of_model
from riskgraph.compute.driver.requests import Request, Routine, Together
from riskgraph.compute.fitting.footprint import Footprint
from riskgraph.compute.planning.budget import Limit
from riskgraph.compute.planning.plan import Plan
from riskgraph.compute.planning.status import Status
from riskgraph.describe.models.candidates import Candidates

# Further fits may take this share of the seconds of all the others, or else so many.
_SHARE, _SECONDS = 0.1, 2.0
# The share of a budget that they may take, unless over half of it is left.
_OF_A_BUDGET = 0.02
# Beside a fit on so many rows, measuring takes no time to speak of.
_MANY_ROWS = 20_000
# Up to so many settings of a model are all measured: where one will win, and where none is selected.
_FEW_SETTINGS, _MOST_CANDIDATES = 5, 100


def measured_train(plan: Plan) -> int:
    """The largest training set on which every winner is sure to be fitted."""
    is_holdout = plan.outer is not None and plan.outer.kind == "holdout"
    series = plan.outer if is_holdout else plan.selection_splits or plan.outer
    assert series is not None
    return max(plan.trains(series.split_numbers), key=lambda train: len(plan.index.training_sets[train].rows))


def measured_in_passing(plan: Plan, share: bool) -> set[str]:
    """The models whose plain fits on that training set are all measured, in case they win.

    That spares a further fit, which the user's own code, or a study that shares nothing, should not meet.
    """
    candidates, rows = plan.study.candidates, len(plan.index.training_sets[measured_train(plan)].rows)
    most = _FEW_SETTINGS if plan.selections else _MOST_CANDIDATES
    return {
        name
        for name, maker in candidates.makers.items()
        if maker.count <= most or rows >= _MANY_ROWS or not share or candidates.first_recipe(name).reach
    }


def measure_winners(plan: Plan, ledger: Ledger, outcome: Outcome) -> Routine[None]:
    """It runs beside the winners' last fits. Those that are kept are measured by the fit that makes them."""
    kept = {recipe for source in outcome.kept.values() for recipe in recipes_of_model(source)}
    winners = [recipe for source in outcome.sources[-1] for recipe in recipes_of_model(source)]
    yield from _measure(plan, ledger, [recipe for recipe in winners if recipe not in kept])


def measure_candidates(plan: Plan, ledger: Ledger, candidates: Candidates) -> Routine[None]:
    """Where nothing is selected. A grid is not fitted again, which would undo what its path has saved."""
    single = {name for name, maker in candidates.makers.items() if maker.count == 1}
    recipes = [each.recipe for each in candidates.all if each.model in single and each.recipe is not None]
    yield from _measure(plan, ledger, recipes)


def footprints(plan: Plan, ledger: Ledger, sources: Sequence[Source]) -> np.ndarray:
    """For each source, a `Footprint` and the rows that it was fitted on, or NaN.

    A derived model's is the sum of its members', with the fewest rows of any.
    """
    known = {
        recipe: (*footprint, len(plan.index.training_sets[train].rows))
        for (train, recipe), footprint in sorted(
            ledger.footprints.items(), key=lambda each: each[0][0] == plan.final_train
        )
    }
    found = np.full((len(sources), len(Footprint._fields) + 1), math.nan)
    for row, recipes in zip(found, map(recipes_of_model, sources), strict=True):
        if recipes and known.keys() >= set(recipes):
            parts = np.array([known[recipe] for recipe in recipes])
            row[:] = *parts[:, :-1].sum(axis=0), parts[:, -1].min()
    return found


def _measure(plan: Plan, ledger: Ledger, recipes: Iterable[int]) -> Routine[None]:
    if ledger.measured is None:
        return
    ledger.widen()
    study, train, recipes = plan.study, measured_train(plan), list(dict.fromkeys(recipes))
    ledger.measured.update(recipes)
    allowed = max(_SECONDS, _SHARE * float(np.nansum(ledger.seconds[np.unique(plan.train_of)])))
    left = math.inf if study.budget is None else study.budget.deadline - time.monotonic()
    if study.budget is not None:
        allowed = min(allowed, max(_OF_A_BUDGET * study.budget.seconds, left - study.budget.seconds / 2))
    # Protocols and budgets allow for fitting all of a blend's members again.
    blended = {m for name, each in study.derived.items() if name not in each.members for m in each.members}
    costs = {recipe: _seconds_for(ledger, train, recipe) for recipe in recipes}
    routines = []
    for recipe in sorted(recipes, key=costs.__getitem__):
        is_paid = ledger.recipes[recipe].model in blended or (train, recipe) in ledger.footprints
        if is_paid or (allowed := allowed - costs[recipe]) >= 0:
            routines.append(
                _fit_again(ledger, train, recipe, Limit(until=time.time() + left - costs[recipe]))
            )
    yield Together(routines)


def _seconds_for(ledger: Ledger, train: int, recipe: int) -> float:
    """About what a fit of its own takes, at most: its whole curve, or all that its path made at once."""
    seconds, curve = np.nan_to_num(ledger.seconds[train]), ledger.setting_recipes[recipe]
    if curve != recipe or not ledger.by_path[train, recipe]:
        return float(seconds[[recipe, curve]].max())
    is_alike = [each.model == ledger.recipes[recipe].model for each in ledger.recipes[: len(seconds)]]
    return float(seconds[: len(is_alike)][is_alike].sum())


def _fit_again(ledger: Ledger, train: int, recipe: int, limit: Limit) -> Routine[None]:
    request = Request(np.array([train]), np.array([recipe]))
    yield request  # the study asks for this too, and it may be a plain fit
    if (train, recipe) not in ledger.footprints and ledger.status[train, recipe] < Status.FAILED:
        ledger.remade.add((train, recipe))
        yield request._replace(limit=limit, only_measures=True)
