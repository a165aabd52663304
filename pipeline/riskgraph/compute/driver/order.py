"""The order of a plan's fits: the searches, within any budget, and then the fits of their winners."""

from collections.abc import Collection
from dataclasses import replace

import numpy as np

from riskgraph.compute.driver.budgeting import Spending
from riskgraph.compute.driver.deriving import Learnt, derived_standing, learn
from riskgraph.compute.driver.ledger import Ledger
from riskgraph.compute.driver.measuring import measure_candidates, measure_winners
from riskgraph.compute.driver.model_fits import ModelFits, SearchedFits, TestedFits
from riskgraph.compute.driver.outcome import Chooser, Outcome, Source, recipes_in, recipes_of_model
from riskgraph.compute.driver.requests import Request, Routine, Together, wait_for
from riskgraph.compute.driver.search import ModelSearch, Standing
from riskgraph.compute.driver.time_left import Cores
from riskgraph.compute.planning.plan import Plan
from riskgraph.describe.derived.base import DerivedModel
from riskgraph.describe.models.candidates import CandidatePool, CandidateRef, Candidates
from riskgraph.describe.models.tune import Tune, Tuner


def all_fits(
    plan: Plan, pool: CandidatePool, ledger: Ledger, cores: Cores
) -> Routine[tuple[Candidates, Outcome | None]]:
    """Asks for every fit of a plan. Returns the candidates that were tried, and any selections' outcome."""
    if plan.final_train is None:
        tried = yield from _test_all(plan, pool, ledger, cores)
        yield from measure_candidates(plan, ledger, tried)
        return tried, None
    seed, makers = plan.study.seed, pool.makers
    tuners = {
        name: Tuner(each.search, seed) for name, each in makers.items() if isinstance(each.search, Tune)
    }
    by_selection = [
        [ModelSearch(plan, each, m, pool, ledger, tuners[m].copy() if m in tuners else None) for m in makers]
        for each in plan.selections
    ]
    chooser, shortfall = Chooser(plan, pool), None
    if plan.study.budget is None:
        final = _with_final_fit(plan, pool, chooser, by_selection[-1])
        inner = [search.extend(search.maker.count) for own in by_selection[:-1] for search in own]
        if ledger.needs.awaits_winners:
            yield Together(inner)
            _want_winners_so_far(plan, pool, ledger, chooser, by_selection[:-1])
            inner = []
        yield Together([final, *inner])
    else:
        models = [
            SearchedFits(list(own), plan, pool, ledger, chooser) for own in zip(*by_selection, strict=True)
        ]
        shortfall = yield from Spending(plan, ledger, list(models), cores).spend()
        by_selection = [
            list(own) for own in zip(*(each.searches for each in models if each.count), strict=True)
        ]

    left_out = shortfall.left_out if shortfall else []
    wanted = {name: each for name, each in plan.study.derived.items() if name not in left_out}
    searches = [search for own in by_selection for search in own]
    failed: set[int] = set()
    while True:
        before, failed = failed, _failed(pool, ledger)
        # A leader that failed elsewhere may have driven sound settings out.
        while plan.study.pruning and failed != before:
            yield Together(search.run(without=failed) for search in searches)
            before, failed = failed, _failed(pool, ledger)
        derived = yield Together(
            _derive(wanted, plan, pool, ledger, chooser, own, failed) for own in by_selection
        )
        standings = (
            _standings(plan, own, each) for own, (each, _) in zip(by_selection, derived, strict=True)
        )
        candidates, outcome = chooser.outcome(standings, [learnt for _, learnt in derived], failed)
        if ledger.needs.awaits_winners:
            _want_outputs(plan, ledger, outcome.sources[:-1])
        if ledger.needs.trimmed:
            winners = [recipe for source in outcome.sources[-1] for recipe in recipes_in(source)]
            for number in plan.selections[-1].split_numbers.tolist():
                ledger.want_outputs(number, winners)
        last_fits = map(wait_for, _winners_fits(plan, plan.final_train, outcome))
        yield Together([*last_fits, measure_winners(plan, ledger, outcome)])
        # A winner whose refit failed cannot win, so the choice is made again without it.
        if failed == _failed(pool, ledger):
            trials = tuple(each for search in by_selection[-1] for each in search.records(failed))
            return replace(candidates.after(shortfall), trials=trials), outcome


def _test_all(plan: Plan, pool: CandidatePool, ledger: Ledger, cores: Cores) -> Routine[Candidates]:
    """Where nothing is selected, every candidate is fitted on every split."""
    study, shortfall = plan.study, None
    counts = {model: len(study.candidates.of_model(model)) for model in pool.makers}
    if study.budget is not None:
        models: list[ModelFits] = [TestedFits(model, plan, pool, ledger) for model in pool.makers]
        shortfall = yield from Spending(plan, ledger, models, cores).spend()
        counts = {each.model: each.count for each in models}
    else:
        yield Request(np.array(plan.tested_trains), study.candidates.recipe_of)
        if not study.given:
            return study.candidates
    tried = {model: pool.first(model, count) for model, count in counts.items()}
    field = [CandidateRef(model, setting) for model in study.models for setting in tried.get(model, [None])]
    return pool.listing(field).after(shortfall)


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
    derived: dict[str, DerivedModel],
    plan: Plan,
    pool: CandidatePool,
    ledger: Ledger,
    chooser: Chooser,
    searches: list[ModelSearch],
    failed: Collection[int],
) -> Routine[tuple[dict[str, Standing], dict[str, Learnt]]]:
    """Once a selection's searches have ended: its derived models' standings, and what they learnt."""
    selection = searches[0].selection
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
    found |= derived
    return [found[model] for model in plan.study.models if model in found]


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
