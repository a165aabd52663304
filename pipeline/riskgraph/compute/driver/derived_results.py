"""Puts the outputs and fitted models of derived models in the ledger, under recipes that nobody fits."""

import logging
from dataclasses import replace
from typing import Any

import cloudpickle
import numpy as np

from riskgraph.compute.driver.deriving import Derivation, Lesson, join_pool
from riskgraph.compute.driver.judging import Outcome
from riskgraph.compute.driver.ledger import Ledger
from riskgraph.compute.planning.plan import Plan
from riskgraph.describe.data.truth import Truth
from riskgraph.describe.models.candidates import CandidatePool, CandidateRef, Candidates
from riskgraph.describe.models.labels import as_json, label
from riskgraph.estimators.least_cost import LeastCostClassifier


def with_predictions(plan: Plan, pool: CandidatePool, ledger: Ledger, candidates: Candidates) -> Candidates:
    """For a study that selects nothing."""
    if not plan.study.derived.given:
        return candidates
    settings = join_pool(plan, pool)
    given = pool.listing([CandidateRef(setting) for setting in settings.values()])
    for each in given.all:
        _enter_given(plan, pool, ledger, each.model, each.recipe)
    everyone = sorted([*candidates.all, *given.all], key=lambda each: given.models.index(each.model))
    return replace(given, all=everyone, cut_short=candidates.cut_short)


def with_derived(
    plan: Plan,
    pool: CandidatePool,
    ledger: Ledger,
    derivation: Derivation,
    candidates: Candidates,
    outcome: Outcome,
) -> tuple[Candidates, Outcome]:
    """So far the outcome has the recipes that its derived models are made from. Now they get their own."""
    derived = plan.study.derived
    for name in derived.given:
        recipe = pool.settings[derivation.settings[name]].recipe
        _enter_given(plan, pool, ledger, name, recipe)
        outcome.recipes[:, derived.order.index(name)] = recipe
    for name in derived.learnt:
        column = derived.order.index(name)
        entered = next(n for n, each in enumerate(candidates.all) if each.model == name)
        # A split of the final selection may be an outer one too, with another lesson, so they are two.
        tested, validated = (_new_recipe(pool, ledger, candidates.all[entered].recipe) for _ in range(2))
        lessons = [each.get(name) for each in derivation.lessons]
        _enter_tested(plan, ledger, lessons, tested)
        has_won = (outcome.winners == outcome.winners[:, [column]]) & (outcome.winners >= 0)
        outcome.recipes[has_won] = tested
        if (final := lessons[-1]) is not None:
            _enter_final(plan, ledger, final, tested, validated)
            outcome.predictors[entered] = validated
            is_listed_too = bool(plan.inner) or not derived.learnt[name].is_blend
            candidates, outcome = _as_learnt(candidates, outcome, entered, final, tested, is_listed_too)
    return candidates, outcome


def _new_recipe(pool: CandidatePool, ledger: Ledger, like: int) -> int:
    pool.recipes.append(replace(pool.recipes[like], curve=None, iteration=None))
    ledger.widen(pool.recipes)
    return len(pool.recipes) - 1


def _enter_given(plan: Plan, pool: CandidatePool, ledger: Ledger, name: str, recipe: int) -> None:
    ledger.widen(pool.recipes)
    for series in filter(None, (plan.outer, plan.apparent)):
        for number in series.split_numbers.tolist():
            rows = plan.index.splits[number].rows.positions()
            ledger.keep(number, recipe, plan.study.derived.given[name][:, rows])


def _enter_tested(plan: Plan, ledger: Ledger, lessons: list[Lesson | None], recipe: int) -> None:
    """All that an outer split's fits predict goes through its lesson: its training rows too, if asked."""
    outer = [] if plan.outer is None else plan.outer.split_numbers.tolist()
    pairs, others = list(zip(outer, lessons[:-1], strict=True)), set(outer)
    pairs += [] if plan.apparent is None else [(int(plan.apparent.split_numbers[0]), lessons[-1])]
    for own, lesson in pairs:
        for number in plan.index.training_sets[plan.index.splits[own].train].split_numbers:
            if lesson is not None and (number == own or number not in others):
                outputs = ledger.outputs(np.array([number]), lesson.recipes)
                ledger.keep(number, recipe, lesson.combination.apply(outputs, plan.study.table.truth))


def _enter_final(plan: Plan, ledger: Ledger, lesson: Lesson, tested: int, validated: int) -> None:
    assert lesson.validated is not None
    assert plan.final_train is not None
    stop = 0
    for number in plan.selections[-1].split_numbers.tolist():
        start, stop = stop, stop + len(plan.index.splits[number].rows)
        ledger.keep(number, validated, lesson.validated[:, start:stop])
    fits = {member: (plan.final_train, recipe) for member, recipe in lesson.used.items()}
    if all(fit in ledger.models for fit in fits.values()):
        pickles = {member: ledger.models[fit] for member, fit in fits.items()}
        ledger.models[plan.final_train, tested] = _pickled(lesson, pickles, plan.study.table.truth)


def _pickled(lesson: Lesson, pickles: dict[str, bytes], truth: Truth) -> bytes:
    """Empty if it cannot be pickled, as for any other model."""
    from riskgraph.compute.fitting import unpickling  # most studies need neither
    from riskgraph.estimators import combined  # most studies need neither

    try:
        members = {name: unpickling.loads(pickled) for name, pickled in pickles.items()}
    except Exception as error:
        logging.getLogger("riskgraph").warning("A fitted model could not be loaded to be combined: %r", error)
        return b""
    model, (weights, threshold, output, costs) = next(iter(members.values())), lesson.combination
    if weights is not None:
        kind = {
            "classification": combined.BlendedClassifier,
            "regression": combined.BlendedRegressor,
            "density": combined.BlendedDensity,
        }[truth.task]
        model = kind(members, _weights(lesson)).around(members, truth.classes)
    if costs is not None:
        model = LeastCostClassifier.around(model, costs, truth.class_names)
        model.weights_ = _weights(lesson)
    if threshold is not None:
        assert truth.positive is not None
        assert truth.classes is not None
        method = "predict_proba" if output == "probability" else "decision_function"
        wrapper = combined.ThresholdedClassifier(model, threshold, truth.class_names[truth.positive], method)
        model = wrapper.around(model, truth.classes)
    return cloudpickle.dumps(model)


def _weights(lesson: Lesson) -> dict[str, float]:
    if (weights := lesson.combination.weights) is None:
        return {}
    return {member: weight for member, weight in zip(lesson.members, weights.tolist(), strict=True) if weight}


def _as_learnt(
    candidates: Candidates, outcome: Outcome, entered: int, lesson: Lesson, recipe: int, is_listed_too: bool
) -> tuple[Candidates, Outcome]:
    """The candidate that `entered` the final selection shows what was learnt there.

    Its plain form `is_listed_too`, last: that has the fits, and the wins of the other selections.
    """
    plain = candidates.all[entered]
    params: dict[str, Any] = {**plain.params, **_weights(lesson)}
    if (threshold := lesson.combination.threshold) is not None:
        params["decision_threshold" if "threshold" in params else "threshold"] = as_json(threshold)
    everyone = list(candidates.all)
    everyone[entered] = replace(plain, params=params, label=label(plain.model, params), recipe=recipe)
    if not is_listed_too:
        return replace(candidates, all=everyone), outcome

    def wider(array: np.ndarray, empty: Any) -> np.ndarray:
        return np.concatenate([array, np.full((*array.shape[:-1], 1), empty)], axis=-1)

    means = wider(outcome.means, np.nan)
    means[:-1, [entered, -1]] = means[:-1, [-1, entered]]
    outcome.winners[:-1][outcome.winners[:-1] == entered] = len(everyone)
    return replace(candidates, all=[*everyone, plain]), replace(
        outcome,
        means=means,
        has_run=wider(outcome.has_run, False),
        risks=wider(outcome.risks, np.nan),
        predictors=wider(outcome.predictors, -1),
        expected=wider(outcome.expected, np.nan),
    )
