"""What is left of a budget, once the running steps, the winners' refits and the writing are allowed for."""

import math
import time
import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from riskgraph.compute.driver.model_fits import ModelFits
from riskgraph.compute.planning.budget import Cost, Work
from riskgraph.compute.planning.plan import Plan
from riskgraph.describe.data.targets import Truth
from riskgraph.describe.losses.base import Loss
from riskgraph.describe.losses.made_up import made_up_outputs
from riskgraph.describe.losses.resolve import is_built_in

# How many fits of a model can be made at once, or with None, of any.
Cores = Callable[[str | None], float]

# How late a fit may be, as a share of the budget.
_GRACE = 0.03
# Every fit is sent, cut and scored.
_SECONDS_A_FIT = 0.005
# A curve's best step predicts anew, which adds this share to its time. An ensemble goes through all its
# rounds again, which on a narrow table takes this share of a row's training.
_PREDICTING, _A_PREDICTED_ROW = 0.12, 0.8
# Only the worker that has a paused fit can predict from it, and of many fits one worker has more.
_UNEVEN = 1.4
# The driver's seconds after the last fit: in all, for each row, for each value that is predicted, and for
# each candidate in each selection.
_TO_FINISH = np.array([0.3, 2e-6, 1e-7, 2e-4])
# And to learn a blend of several targets, for each value that each of its members predicts.
_TO_BLEND = 1e-6
# One of several targets is written in this share of a value's time, since the work on its row is shared.
_OF_A_VALUE = 0.25
# The losses of several targets are timed on so many rows and targets, at most.
_TIMED_ROWS, _TIMED_TARGETS = 500, 32


@dataclass(eq=False)
class Account:
    """Where a model stands. `refit` is what a fit of its winner may cost, and `work` that of its step.

    It `waits` from when it could not be afforded until another's step ends, and `has_waited` ever after.
    """

    fits: ModelFits
    is_baseline: bool
    needs_pilots: bool
    is_closed: bool = False
    has_more: bool = True
    waits: bool = False
    has_waited: bool = False
    refit: Cost = Cost()  # noqa: RUF009
    # What its first setting was foretold to cost, or for a curve the first step of it.
    foretold: Cost | None = None
    work: Work | None = None
    width: int = 1
    # When its step began, and the seconds of fitting that steps which have ended took from it.
    began: float = 0.0
    ceded: float = 0.0
    # Of its last step: the seconds of fitting for each that was foretold, and the settings a second.
    accuracy: float = 1.0
    pace: float = math.inf


class TimeLeft:
    """`searched` has the rows of each training set that a setting is tried on."""

    def __init__(self, plan: Plan, accounts: list[Account], cores: Cores) -> None:
        study, sets = plan.study, plan.index.training_sets
        assert study.budget is not None
        self._plan, self._accounts, self._budget, self._cores = plan, accounts, study.budget, cores
        searched = set(plan.selection_trains or plan.tested_trains)
        self.searched = [len(sets[train].rows) for train in searched]
        # Selections that share a training set seldom choose the same step.
        trains = (train for each in plan.selections for train in plan.train_of[each.split_numbers])
        tests: float = sum(len(test) for train in trains for test in sets[train].tests)
        tests *= _UNEVEN if len(plan.selections) > 2 else 1
        self._ensembles_predicting = max(_PREDICTING, _A_PREDICTED_ROW * tests / sum(self.searched))
        retested = set(plan.tested_trains) - searched
        self._retested = [len(sets[train].rows) for train in retested]
        self._final = [len(sets[train].rows) for train in {plan.final_train} - retested if train is not None]
        self.blends = {name: each.members for name, each in study.derived.items() if name not in each.members}
        # The models that may be fitted on the final rows although another wins.
        self._kept = set(study.models) if study.refit == "all" else set().union(*self.blends.values())
        kept = [each for each in (plan.outer, plan.selection_splits, plan.training) if each]
        tested = sum(len(split.test) for series in kept for split in series.splits)
        truth, self._scoring, self._blending = study.table.truth, 0.0, 0.0
        self._values: float = tested * (1 if truth.kind.axis is None else 1 + truth.width)
        if truth.targets is not None:
            self._blending = _TO_BLEND * self._values * sum(map(len, self.blends.values()))
            # Scoring may take far longer than a fit, and no pilot shows it.
            a_row = _seconds_to_score(truth, study.losses)
            self._values = tested * (1 + _OF_A_VALUE * truth.width + a_row / _TO_FINISH[2])
            self._scoring = a_row * sum(len(test) for train in searched for test in sets[train].tests)

    def busy(self) -> list[Account]:
        return [each for each in self._accounts if each.work is not None]

    def begin(self, account: Account, settings: int) -> None:
        account.began, account.ceded, account.width = time.monotonic(), 0.0, settings * len(self.searched)

    def end(self, account: Account, seconds: float) -> None:
        """Its step had so many `seconds` of the cores, which the steps beside it did not have."""
        now, account.work = time.monotonic(), None
        for each in self.busy():
            each.ceded += seconds * min(1, (now - each.began) / max(now - account.began, 1e-6))

    def of_curves(self, account: Account, rate: float) -> Work:
        """Of a setting that trains for so many seconds a row, and then predicts."""
        predicting = _PREDICTING if account.fits.has_epochs else self._ensembles_predicting
        return Cost(rate).of(self.searched, 1 + predicting)

    def for_a_setting(self, account: Account, cost: Cost) -> float:
        """The seconds to try it, and to refit it if it wins."""
        work = cost.of([*self.searched, *self._retested, *self._final])
        return work.duration(self._cores(account.fits.model))

    def commit(self, account: Account, work: Work, refit: Cost) -> float:
        """Returns when the step must have ended, by `time.time`."""
        account.work, account.refit = work, refit
        refits = self._refits([(each, each.refit, 1) for each in self._accounts])
        return time.time() + self._left() - refits + _GRACE * self._budget.seconds

    def longest(self, account: Account, sharers: int, paused: float = 0.0) -> float:
        """The most seconds a row that its curves can take, if so many `sharers` take as much."""
        low, high = 0.0, max(self._left(), 0) / max(self.searched) + paused
        for _ in range(20):
            rate = (low + high) / 2
            work = self.of_curves(account, max(0, rate - paused))
            low, high = (rate, high) if self.spare(account, work, Cost(rate), sharers) > 0 else (low, rate)
        return low

    def spare(self, account: Account, work: Work, refit: Cost, sharers: int = 1) -> float:
        """The seconds left over if it does this `work`, and then has this `refit`, as do so many others."""
        now, others = time.monotonic(), [each for each in self._accounts if each is not account]
        parts, width = [], sum(each.width for each in self.busy()) - account.width
        for each in others:
            if each.work is not None and each.work.seconds:
                passed, cores = now - each.began, self._cores(None)
                at_its_share = passed * each.width * min(1, cores / max(1, width))
                done = max(0, min(at_its_share, passed * cores - each.ceded))
                parts.append(self._as_often(each, each.work.scaled(max(0, 1 - done / each.work.seconds))))
        overhead = (_SECONDS_A_FIT * len(self.searched) + self._scoring) / self._cores(None)
        parts.append(self._as_often(account, work, sharers))
        refits = self._refits(
            [
                (each, refit if each is account else each.refit, sharers if each is account else 1)
                for each in self._accounts
            ]
        )
        return self._left() - Work.together(parts).duration(self._cores(None)) - overhead - refits

    def _refits(self, costs: list[tuple[Account, Cost, int]]) -> float:
        """The seconds for the winners' fits, where each cost counts so many times."""
        tested = [self._as_often(each, cost.of(self._retested), times) for each, cost, times in costs]
        kept, alone = [], []
        for each, cost, times in costs:
            if each.fits.model in self._kept:
                kept.append(self._as_often(each, cost.of(self._final), times))
            else:
                alone.append(self._as_often(each, cost.of(self._final)))
        finals = [Work.together(kept), *alone]
        return max(Work.together([each, *tested]).duration(self._cores(None)) for each in finals)

    def _as_often(self, account: Account, work: Work, times: int = 1) -> Work:
        """A fit that takes several threads, or a scarce resource, counts as several."""
        return Work.together([work] * times * round(self._cores(None) / self._cores(account.fits.model)))

    def _left(self) -> float:
        """The seconds until the last fit must end."""
        candidates = sum(max(1, each.fits.count) for each in self._accounts)
        predicted = sum(each.fits.most_predicted for each in self._accounts)
        sizes = [1, len(self._plan.study.table), self._values * predicted, candidates * len(self.searched)]
        return self._budget.deadline - time.monotonic() - float(_TO_FINISH @ sizes) - self._blending


def _seconds_to_score(truth: Truth, losses: Sequence[Loss]) -> float:
    """For one row of several targets, by the built-in losses. They are timed on made-up rows."""
    assert truth.targets is not None
    values = np.random.default_rng(0).integers(2, size=truth.values[:_TIMED_ROWS, :_TIMED_TARGETS].shape)
    values[0], values[-1] = 0, 1
    some = Truth(truth.task, values.astype(truth.values.dtype), targets=truth.targets[:_TIMED_TARGETS])
    timed = [loss for loss in losses if is_built_in(loss.facts)]
    outputs, rounds = made_up_outputs(some), []
    for _ in range(2):  # the first may import
        started = time.perf_counter()
        with warnings.catch_warnings(action="ignore"):
            for loss in timed:
                loss.risks(some, outputs)
        rounds.append(time.perf_counter() - started)
    return min(rounds) * truth.width / some.values.size
