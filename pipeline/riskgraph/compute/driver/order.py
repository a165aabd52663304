"""The order of a plan's fits: the searches, within any budget, and then the fits of their winners."""

import time
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from riskgraph.compute.driver.derived_results import with_derived, with_predictions
from riskgraph.compute.driver.deriving import Derivation
from riskgraph.compute.driver.entrants import SearchBeforeCut
from riskgraph.compute.driver.judging import Judge, Outcome
from riskgraph.compute.driver.ledger import Ledger
from riskgraph.compute.driver.routines import Need, Routine, Together, wait_for
from riskgraph.compute.driver.searching import ModelSearch
from riskgraph.compute.planning.budget import Costs, Pace
from riskgraph.compute.planning.plan import Plan
from riskgraph.compute.planning.status import Status
from riskgraph.describe.models.candidates import CandidatePool, CandidateRef, Candidates
from riskgraph.describe.models.tune import Tune, Tuner

# Takes a model's search as far as so many settings, and returns how many it has had.
Extend = Callable[[str, int], Routine[int]]
# A winner is often among the costlier settings, and is refitted on more rows.
_REFIT_FACTOR = 1.5


def all_fits(plan: Plan, pool: CandidatePool, ledger: Ledger) -> Routine[tuple[Candidates, Outcome | None]]:
    """Returns the candidates that were tried, and the outcome if any were selected."""
    if plan.final_train is None:
        return with_predictions(plan, pool, ledger, (yield from _test_all(plan, pool, ledger))), None
    seed, makers = plan.study.seed, pool.makers
    tuners = {
        name: Tuner(each.search, seed) for name, each in makers.items() if isinstance(each.search, Tune)
    }
    kinds = {m: SearchBeforeCut if m in plan.study.derived.learnt else ModelSearch for m in makers}
    selections = [
        [kinds[m](plan, each, m, pool, ledger, tuners[m].copy() if m in tuners else None) for m in makers]
        for each in plan.selections
    ]
    judge, cut_short = Judge(plan, pool), {}
    if plan.study.budget is None:
        final = _with_final_fit(plan, pool, judge, selections[-1])
        yield Together([final, *(s.extend(s.maker.count) for searches in selections[:-1] for s in searches)])
    else:

        def extend(model: str, count: int) -> Routine[int]:
            own = [search for searches in selections for search in searches if search.model == model]
            yield Together(search.extend(count) for search in own)
            return max(search.count for search in own)

        cut_short = yield from _within_budget(plan, pool, ledger, extend)

    failed: set[int] = set()
    derivation = Derivation(plan, pool, ledger, judge)
    while True:
        # A leader that failed elsewhere may have driven sound settings out.
        while failed != (failed := _failed(pool, ledger)) and plan.study.pruning:
            yield Together(search.run(without=failed) for searches in selections for search in searches)
        candidates, outcome = judge.outcome((yield from derivation.entrants(selections, failed)), failed)
        needs = derivation.fitted_for(_winners_fits(plan, plan.final_train, candidates, outcome))
        yield Together(map(wait_for, needs))
        # A winner whose refit failed cannot win, so the choice is made again without it.
        if failed == _failed(pool, ledger):
            return with_derived(
                plan, pool, ledger, derivation, replace(candidates, cut_short=cut_short), outcome
            )


def _test_all(plan: Plan, pool: CandidatePool, ledger: Ledger) -> Routine[Candidates]:
    trains, candidates = np.array(plan.tested_trains), plan.study.candidates
    if plan.study.budget is None:
        yield Need(trains, candidates.recipe_of)
        return candidates
    tried: dict[str, list[int]] = {}

    def extend(model: str, count: int) -> Routine[int]:
        tried[model] = pool.first(model, count)
        yield Need(trains, pool.recipes_of(tried[model]))
        return len(tried[model])

    cut_short = yield from _within_budget(plan, pool, ledger, extend)
    return replace(
        pool.listing([CandidateRef(s) for own in tried.values() for s in own]), cut_short=cut_short
    )


def _with_final_fit(plan: Plan, pool: CandidatePool, judge: Judge, final: list[ModelSearch]) -> Routine[None]:
    """Starts the final fit once the final selection is in, while the inner ones keep the workers busy."""
    yield Together(search.extend(search.maker.count) for search in final)
    assert plan.final_train is not None
    if not plan.inner or plan.study.derived.learnt or plan.index.training_sets[plan.final_train].tests:
        return
    # Failures elsewhere are not heeded yet, since which of them are known by now depends on the workers.
    if best := judge.winners(final)[0][-1]:
        yield Need(np.array([plan.final_train]), np.array([pool.recipe_for(best)]), model=True)


def _failed(pool: CandidatePool, ledger: Ledger) -> set[int]:
    ledger.widen(pool.recipes)
    return {number for number, each in enumerate(pool.settings) if ledger.has_failed[each.recipe]}


def _winners_fits(plan: Plan, final_train: int, candidates: Candidates, outcome: Outcome) -> list[Need]:
    needs = []
    for series, rows in ((plan.outer, outcome.recipes[:-1]), (plan.apparent, outcome.recipes[-1:])):
        if series is not None:
            trains = plan.train_of[series.split_numbers]
            needs += [Need(train[None], row[row >= 0]) for train, row in zip(trains, rows, strict=True)]
    # A curve's fits gave only risks.
    of_curves = [each.candidate for each in outcome.curves] + outcome.winners[-1].tolist()
    predictors = outcome.predictors[[each for each in of_curves if each >= 0]]
    needs.append(Need(plan.train_of[plan.selections[-1].split_numbers], predictors[predictors >= 0]))
    if outcome.best >= 0:
        needs.append(Need(np.array([final_train]), outcome.recipes[-1, -1:], model=True))
        others = outcome.other_winners(candidates).values() if plan.study.refit == "all" else []
        needs += [Need(np.array([final_train]), np.array([recipe]), model=True) for recipe in others]
    return needs


def _within_budget(
    plan: Plan, pool: CandidatePool, ledger: Ledger, extend: Extend
) -> Routine[dict[str, int]]:
    """Every selection gets the same number of a model's settings, so the estimate is of the final search.

    Returns that number for each model that had more to try.
    """
    assert plan.study.budget is not None
    pace = Pace(plan.study.budget, {name: each.count for name, each in pool.makers.items()}, time.monotonic())
    done = dict.fromkeys(pace.counts, 0)
    while True:
        wanted = {model: count for model, count in pace.counts.items() if count > done[model]}
        counts = yield Together(extend(*each) for each in wanted.items())
        for model, count in zip(wanted, counts, strict=True):
            done[model] = count
            if count < wanted[model]:
                pace.counts[model] = pace.limits[model] = count
        if not pace.admit(time.monotonic(), _costs(plan, pool, ledger)):
            return {model: count for model, count in done.items() if count < pace.limits[model]}


def _costs(plan: Plan, pool: CandidatePool, ledger: Ledger) -> Costs:
    by_model, refits, longest = {}, 0.0, 0.0
    unshared = len(set(plan.tested_trains) - set(plan.selection_trains))
    for model, maker in pool.makers.items():
        own = pool.recipes_of(n for n, each in enumerate(pool.settings) if each.model == model)
        seconds = ledger.seconds[:, np.isin(ledger.setting_recipes, own)]
        by_model[model] = float(np.nansum(seconds))
        if plan.selections:
            a_fit = _REFIT_FACTOR * by_model[model] / max(1, np.isfinite(seconds).sum())
            is_partial = plan.study.pruning or isinstance(maker.search, Tune)
            refits += a_fit * (len(plan.tested_trains) if is_partial else unshared)
            refits += a_fit * (plan.study.refit == "all")
            longest = max(longest, a_fit)
    computed = float(np.nansum(ledger.seconds[ledger.status != Status.REUSED]))
    return Costs(by_model, computed, refits + longest, longest)
