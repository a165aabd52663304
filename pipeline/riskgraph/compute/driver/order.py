"""The order of a plan's fits: the searches, within any budget, and then the fits of their winners."""

import time
from collections.abc import Callable, Collection
from dataclasses import replace

import numpy as np

from riskgraph.compute.driver.deriving import Learnt, derived_standing, learn
from riskgraph.compute.driver.ledger import Ledger
from riskgraph.compute.driver.outcome import Chooser, Outcome, Source, recipes_in, recipes_of_model
from riskgraph.compute.driver.requests import Request, Routine, Together, wait_for
from riskgraph.compute.driver.search import ModelSearch, Standing
from riskgraph.compute.planning.budget import Allowance, Costs
from riskgraph.compute.planning.plan import Plan
from riskgraph.compute.planning.status import Status
from riskgraph.describe.models.candidates import CandidatePool, CandidateRef, Candidates
from riskgraph.describe.models.tune import Tune, Tuner

# Takes a model's search as far as so many settings, and returns how many it has had.
Extend = Callable[[str, int], Routine[int]]
# A winner is often among the costlier settings, and is refitted on more rows.
_REFIT_FACTOR = 1.5


def all_fits(plan: Plan, pool: CandidatePool, ledger: Ledger) -> Routine[tuple[Candidates, Outcome | None]]:
    """Asks for every fit of a plan. Returns the candidates that were tried, and any selections' outcome."""
    if plan.final_train is None:
        return (yield from _test_all(plan, pool, ledger)), None
    seed, makers = plan.study.seed, pool.makers
    tuners = {
        name: Tuner(each.search, seed) for name, each in makers.items() if isinstance(each.search, Tune)
    }
    by_selection = [
        [ModelSearch(plan, each, m, pool, ledger, tuners[m].copy() if m in tuners else None) for m in makers]
        for each in plan.selections
    ]
    searches = [search for own in by_selection for search in own]
    chooser, cut_short = Chooser(plan, pool), {}
    if plan.study.budget is None:
        final = _with_final_fit(plan, pool, chooser, by_selection[-1])
        inner = [search.extend(search.maker.count) for own in by_selection[:-1] for search in own]
        if ledger.needs.awaits_winners:
            yield Together(inner)
            _want_winners_so_far(plan, pool, ledger, chooser, by_selection[:-1])
            inner = []
        yield Together([final, *inner])
    else:

        def extend(model: str, count: int) -> Routine[int]:
            own = [search for search in searches if search.model == model]
            yield Together(search.extend(count) for search in own)
            return max(search.count for search in own)

        cut_short = yield from _within_budget(plan, pool, ledger, extend)

    failed: set[int] = set()
    while True:
        before, failed = failed, _failed(pool, ledger)
        # A leader that failed elsewhere may have driven sound settings out.
        while plan.study.pruning and failed != before:
            yield Together(search.run(without=failed) for search in searches)
            before, failed = failed, _failed(pool, ledger)
        derived = yield Together(_derive(plan, pool, ledger, chooser, own, failed) for own in by_selection)
        standings = (
            _standings(plan, own, each) for own, (each, _) in zip(by_selection, derived, strict=True)
        )
        candidates, outcome = chooser.outcome(standings, [learnt for _, learnt in derived], failed)
        if ledger.needs.awaits_winners:
            _want_outputs(plan, ledger, outcome.sources[:-1])
        yield Together(map(wait_for, _winners_fits(plan, plan.final_train, outcome)))
        # A winner whose refit failed cannot win, so the choice is made again without it.
        if failed == _failed(pool, ledger):
            return replace(candidates, cut_short=cut_short), outcome


def _test_all(plan: Plan, pool: CandidatePool, ledger: Ledger) -> Routine[Candidates]:
    """Where nothing is selected, every candidate is fitted on every split."""
    study, trains, cut_short = plan.study, np.array(plan.tested_trains), {}
    tried = {model: pool.first(model, len(study.candidates.of_model(model))) for model in pool.makers}

    def extend(model: str, count: int) -> Routine[int]:
        tried[model] = pool.first(model, count)
        yield Request(trains, pool.recipes_of(tried[model]))
        return len(tried[model])

    if study.budget is not None:
        cut_short = yield from _within_budget(plan, pool, ledger, extend)
    else:
        yield Request(trains, study.candidates.recipe_of)
        if not study.given:
            return study.candidates
    field = [CandidateRef(model, setting) for model in study.models for setting in tried.get(model, [None])]
    return replace(pool.listing(field), cut_short=cut_short)


def _with_final_fit(
    plan: Plan, pool: CandidatePool, chooser: Chooser, final: list[ModelSearch]
) -> Routine[None]:
    """Starts the final fit once the final selection is in, while the inner ones keep the workers busy."""
    yield Together(search.extend(search.maker.count) for search in final)
    assert plan.final_train is not None
    if not plan.inner or plan.study.derived or plan.index.training_sets[plan.final_train].tests:
        return
    # Failures elsewhere are not heeded yet, since which of them are known by now depends on the workers.
    winners, _ = chooser.winners(plan.selections[-1], [search.standing() for search in final])
    if best := winners[-1]:
        yield Request(np.array([plan.final_train]), np.array([pool.recipe_for(best)]), model=True)


def _want_winners_so_far(
    plan: Plan, pool: CandidatePool, ledger: Ledger, chooser: Chooser, inner: list[list[ModelSearch]]
) -> None:
    """Before the final selection fits them. A later failure may make another the winner, and cost a fit."""
    failed, sources = _failed(pool, ledger), list[list[Source]]()
    for selection, searches in zip(plan.inner, inner, strict=True):
        winners, _ = chooser.winners(selection, [search.standing() for search in searches], failed)
        sources.append([pool.recipe_for(each) for each in winners if each and each.place is None])
    _want_outputs(plan, ledger, sources)


def _want_outputs(plan: Plan, ledger: Ledger, by_split: list[list[Source]]) -> None:
    assert plan.outer is not None
    for number, sources in zip(plan.outer.split_numbers.tolist(), by_split, strict=True):
        ledger.want_outputs(number, [recipe for source in sources for recipe in recipes_in(source)])


def _derive(
    plan: Plan,
    pool: CandidatePool,
    ledger: Ledger,
    chooser: Chooser,
    searches: list[ModelSearch],
    failed: Collection[int],
) -> Routine[tuple[dict[str, Standing], dict[str, Learnt]]]:
    """Once a selection's searches have ended: its derived models' standings, and what they learnt."""
    derived, selection = plan.study.derived, searches[0].selection
    members = {member for model in derived.values() for member in model.members}
    of_members = {search.model: search.standing() for search in searches if search.model in members}
    winners = {name: chooser.winners(selection, [each], failed)[0][0] for name, each in of_members.items()}
    recipes = {name: pool.recipe_for(winner) for name, winner in winners.items() if winner is not None}
    if recipes:  # a curve's fits gave only risks
        yield Request(plan.train_of[selection.split_numbers], np.array(list(recipes.values())))
    standings, learnt = {}, {}
    for name, model in derived.items():
        if own := learn(model, recipes, plan, selection, ledger):
            learnt[name] = own
        settings = of_members[name].settings if name in model.members else [CandidateRef(name)]
        standings[name] = derived_standing(selection, winners.get(name) or settings[0], settings, own)
    return standings, learnt


def _standings(plan: Plan, searches: list[ModelSearch], derived: dict[str, Standing]) -> list[Standing]:
    """Of every model in one selection. Predictions from elsewhere are listed, and do not compete."""
    no_risks = np.empty((len(searches[0].selection.split_numbers), 0))
    found = {name: Standing(name, [], no_risks, [CandidateRef(name)], {}) for name in plan.study.given}
    found |= {search.model: search.standing() for search in searches if search.model not in derived}
    return [derived.get(model) or found[model] for model in plan.study.models]


def _failed(pool: CandidatePool, ledger: Ledger) -> set[int]:
    ledger.widen()
    return {number for number, each in enumerate(pool.settings) if ledger.has_failed[each.recipe]}


def _winners_fits(plan: Plan, final_train: int, outcome: Outcome) -> list[Request]:
    requests = []
    for series, rows in ((plan.outer, outcome.sources[:-1]), (plan.apparent, outcome.sources[-1:])):
        if series is not None:
            for train, row in zip(plan.train_of[series.split_numbers], rows, strict=True):
                recipes = [recipe for source in row for recipe in recipes_in(source)]
                requests.append(Request(train[None], np.array(recipes, dtype=np.intp)))
    # A curve's fits gave only risks.
    of_curves = [each.candidate for each in outcome.curves] + outcome.winners[-1].tolist()
    recipes = [
        recipe for each in of_curves if each >= 0 for recipe in recipes_in(outcome.predicted.get(each))
    ]
    requests.append(
        Request(plan.train_of[plan.selections[-1].split_numbers], np.array(recipes, dtype=np.intp))
    )
    for recipe in (recipe for source in outcome.kept.values() for recipe in recipes_of_model(source)):
        requests.append(Request(np.array([final_train]), np.array([recipe]), model=True))
    return requests


def _within_budget(
    plan: Plan, pool: CandidatePool, ledger: Ledger, extend: Extend
) -> Routine[dict[str, int]]:
    """Every selection gets the same number of a model's settings, so the estimate is of the final search.

    Returns that number for each model that had more to try.
    """
    assert plan.study.budget is not None
    allowance = Allowance(
        plan.study.budget, {name: each.count for name, each in pool.makers.items()}, time.monotonic()
    )
    done = dict.fromkeys(allowance.counts, 0)
    while True:
        wanted = {model: count for model, count in allowance.counts.items() if count > done[model]}
        counts = yield Together(extend(*each) for each in wanted.items())
        for model, count in zip(wanted, counts, strict=True):
            done[model] = count
            if count < wanted[model]:
                allowance.counts[model] = allowance.limits[model] = count
        if not allowance.admit(time.monotonic(), _costs(plan, pool, ledger)):
            return {model: count for model, count in done.items() if count < allowance.limits[model]}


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
