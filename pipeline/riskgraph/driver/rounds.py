"""The order of a plan's fits: selections first, and then the fits of their winners."""

from collections.abc import Generator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from riskgraph.driver.ledger import Ledger
from riskgraph.planning.choice import CandidateFacts
from riskgraph.planning.plan import Plan
from riskgraph.planning.selections import Selection
from riskgraph.planning.split_index import Job
from riskgraph.planning.status import Status
from riskgraph.planning.stopping import next_look, patient_curves, stop_of
from riskgraph.stats.racing import survivors


class Round(NamedTuple):
    """The next is asked for once all jobs so far have finished, or those on the `awaited` training sets."""

    jobs: list[Job]
    awaited: set[int] | None = None


@dataclass(frozen=True, eq=False)
class Outcome:
    """`winners` is shaped (selection, column): each model's winning candidate, then the winner of them all.

    −1 is no winner. The final selection is the last. `reached` is shaped (selection, candidate), and counts
    the splits that a candidate ran before a race dropped it, or none if patience ran out before it. `means`
    is NaN for those that could not win.
    """

    winners: np.ndarray
    reached: np.ndarray
    means: np.ndarray

    @property
    def best(self) -> int:
        return int(self.winners[-1, -1])


def rounds(plan: Plan, ledger: Ledger) -> Generator[Round, None, Outcome | None]:
    """Yields rounds of jobs, and reads their results from the ledger."""
    recipe_of = plan.study.candidates.recipe_of
    if plan.final_train is None:
        tested = [
            t for series in (plan.outer, plan.apparent) if series for t in plan.trains(series.split_numbers)
        ]
        yield Round(ledger.jobs([(tested, recipe_of)]))
        return None
    if plan.inner and not (plan.study.race or any(patient_curves(plan.study.candidates))):
        yield from _with_final_fit_early(plan, ledger, plan.final_train)
    while True:
        failed_before = ledger.has_failed.copy()
        reached = yield from _run_selections(plan, ledger)
        if plan.study.race is None:
            failed_before = ledger.has_failed.copy()
        elif (ledger.has_failed != failed_before).any():
            continue  # a leader that failed later may have driven sound candidates out
        outcome = _judge(plan, ledger, reached)
        wanted = []
        for series, winners in ((plan.outer, outcome.winners[:-1]), (plan.apparent, outcome.winners[-1:])):
            if series is not None:
                trains = plan.trains(series.split_numbers)
                wanted += [([t], recipe_of[row[row >= 0]]) for t, row in zip(trains, winners, strict=True)]
        model = None if outcome.best < 0 else (plan.final_train, int(recipe_of[outcome.best]))
        yield Round(ledger.jobs(wanted, model))
        # A winner whose refit failed cannot win, so the choice is made again without it.
        if (ledger.has_failed == failed_before).all():
            return outcome


def _with_final_fit_early(plan: Plan, ledger: Ledger, final_train: int) -> Generator[Round, None, None]:
    """Starts the final fit once the final selection is in, while the inner ones keep the workers busy."""
    final, recipe_of = plan.selections[-1], plan.study.candidates.recipe_of
    if plan.index.training_sets[final_train].tests:
        return
    own_trains = plan.trains(final.split_numbers)
    yield Round(ledger.jobs([(plan.selection_trains, recipe_of)]), awaited=set(own_trains))
    # Failures elsewhere are not heeded yet, since which of them are known by now depends on the workers.
    has_failed = ledger.status[own_trains].max(axis=0) >= Status.FAILED
    (winners,), _ = _choose(plan, ledger, [final], ~has_failed[None, recipe_of])
    yield Round(ledger.jobs([], None if winners[-1] < 0 else (final_train, int(recipe_of[winners[-1]]))))


def _run_selections(plan: Plan, ledger: Ledger) -> Generator[Round, None, np.ndarray]:
    candidates, race, selections = plan.study.candidates, plan.study.race, plan.selections
    recipe_of = candidates.recipe_of
    lengths = np.array([len(selection.split_numbers) for selection in selections])
    if race is None:
        return lengths[:, None] * (yield from _until_patience_ends(plan, ledger))

    members = [candidates.of_model(model) for model in candidates.models]
    alive = np.repeat(~ledger.has_failed[recipe_of][None], len(selections), axis=0)
    reached = np.zeros(alive.shape, dtype=np.int64)
    start = 0
    for stop in range(min(race.first, lengths.max()), lengths.max() + 1):
        jobs = ledger.jobs(
            (plan.trains(selection.split_numbers[start:stop]), recipe_of[running])
            for selection, running in zip(selections, alive, strict=True)
        )
        yield Round(jobs)
        reached = np.where(alive, np.minimum(stop, lengths)[:, None], reached)
        alive &= ~ledger.has_failed[recipe_of]
        for selection, running in zip(selections, alive, strict=True):
            for rivals in members if stop < len(selection.split_numbers) else []:
                if len(among := rivals[running[rivals]]) > 1:
                    running[among] = survivors(
                        ledger.risks[selection.split_numbers[:stop]][:, recipe_of[among]], race.alpha
                    )
        start = stop
    return reached


def _until_patience_ends(plan: Plan, ledger: Ledger) -> Generator[Round, None, np.ndarray]:
    """Returns which candidates count, shaped (selection, candidate): all but those after an early stop."""
    recipe_of, selections = plan.study.candidates.recipe_of, plan.selections
    counted = np.ones((len(selections), len(recipe_of)), dtype=bool)
    going = [(n, *each) for each in patient_curves(plan.study.candidates) for n in range(len(selections))]
    for number, _, curve in going:
        counted[number, curve] = False
    while True:
        for number, stages, curve in going:
            counted[number, curve[: next_look(stages, int(counted[number, curve].sum()))]] = True
        jobs = ledger.jobs(
            (plan.trains(selection.split_numbers), recipe_of[wanted])
            for selection, wanted in zip(selections, counted, strict=True)
        )
        yield Round(jobs)
        means = {
            number: np.average(_risks(selections[number], ledger), axis=0, weights=selections[number].shares)
            for number in {number for number, _, _ in going}
        }
        looked, going = going, []
        for number, stages, curve in looked:
            seen = curve[counted[number, curve]]
            if (stop := stop_of(stages, means[number][recipe_of[seen]])) is not None:
                counted[number, curve[stop:]] = False
            elif len(seen) < len(curve):
                going.append((number, stages, curve))
        if not going:
            return counted


def _judge(plan: Plan, ledger: Ledger, reached: np.ndarray) -> Outcome:
    lengths = np.array([len(selection.split_numbers) for selection in plan.selections])
    is_whole = ~ledger.has_failed[plan.study.candidates.recipe_of] & (reached == lengths[:, None])
    winners, means = _choose(plan, ledger, plan.selections, is_whole)
    return Outcome(winners, reached, means)


def _choose(
    plan: Plan, ledger: Ledger, selections: list[Selection], is_whole: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The winners and means of an `Outcome`, among the candidates that each selection has tried in full."""
    study, candidates = plan.study, plan.study.candidates
    facts = CandidateFacts(
        [candidate.model for candidate in candidates.all],
        [candidate.params for candidate in candidates.all],
        np.array([candidate.simplicity for candidate in candidates.all]),
    )
    pools = [*map(candidates.of_model, candidates.models), np.arange(len(candidates))]
    winners, means = [], []
    for selection, tried in zip(selections, is_whole, strict=True):
        risks = _risks(selection, ledger)[:, candidates.recipe_of]
        mean = np.average(risks, axis=0, weights=selection.shares)
        can_win = tried & ~np.isnan(mean)
        winners.append(
            [
                facts.pick(study.rule, risks, pool[can_win[pool]], selection.shares, selection.folds)
                for pool in pools
            ]
        )
        means.append(np.where(can_win, mean, np.nan))
    return np.array(winners), np.array(means)


def _risks(selection: Selection, ledger: Ledger) -> np.ndarray:
    if selection.pooled is None:
        return ledger.risks[selection.split_numbers]
    outputs = ledger.outputs(selection.split_numbers, np.arange(len(ledger.has_failed)))
    return selection.pooled.risks(ledger.losses[0], outputs, pooled=True)
