"""Notices about searches that ended before they had found all they could."""

from collections.abc import Iterator

from riskgraph.compute.driver.judging import Outcome
from riskgraph.compute.planning.plan import Plan
from riskgraph.errors import listed
from riskgraph.notices import Notice


def search_notices(plan: Plan, outcome: Outcome | None) -> Iterator[Notice]:
    study, candidates = plan.study, plan.study.candidates
    if study.budget is not None and candidates.cut_short:
        reached = "; ".join(
            f"{model!r} tried {count:,} of {candidates.makers[model].count:,}"
            for model, count in candidates.cut_short.items()
        )
        yield Notice(
            "budget_spent",
            f"The budget of {study.budget.seconds:g} s ended the search: {reached} settings. The results "
            "hold for a search of that size. With a store, running the study again goes on from there.",
        )
    at_cap = []
    for winner in () if outcome is None else outcome.winners[-1, :-1]:
        candidate = candidates.all[winner]
        stages = candidates.searches[candidate.model].stages
        if (
            winner >= 0
            and stages
            and len(stages.steps) > 1
            and candidate.params[stages.parameter] == stages.iterations
        ):
            at_cap.append(candidate.label)
    if at_cap:
        yield Notice(
            "at_iteration_cap",
            f"{listed(at_cap, 3)} did best at the last iteration allowed, so more may do better. Raise "
            "Stages' iterations, or the learning rate.",
        )
