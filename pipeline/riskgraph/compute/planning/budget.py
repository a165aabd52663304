"""A limit on a study's time, and how many settings of each model it lets in."""

import contextlib
import datetime
import math
import time
from collections.abc import Mapping
from typing import Any, NamedTuple

import pandas as pd

from riskgraph.errors import is_number, refuse

# A step is planned to take at most this share of the budget, so that a wrong guess costs little.
_LONGEST_STEP = 0.15
# No step is begun with less than this share left.
_SHORTEST_STEP = 0.02
_GROWTH = 3


class Budget(NamedTuple):
    """The time that a study may take. `began` is by `time.monotonic`."""

    seconds: float
    began: float

    @property
    def deadline(self) -> float:
        return self.began + self.seconds


def start_budget(given: Any) -> Budget:
    seconds = given if is_number(given) else math.nan
    if isinstance(given, str | datetime.timedelta):
        with contextlib.suppress(ValueError, OverflowError):
            is_bare = isinstance(given, str) and not given.strip(" 0123456789.")
            seconds = float(str(given)) if is_bare else pd.Timedelta(given).total_seconds()
    if not 0 < seconds < math.inf:
        raise refuse(
            "budget", "a positive number of seconds, or a length of time", given, "Try 600 or '10min'."
        )
    return Budget(float(seconds), time.monotonic())


class Costs(NamedTuple):
    """What a study's fits cost, in seconds of fitting.

    `by_model` counts each model's fits so far, cached ones too, and `computed` those of this run.
    `refits` are the winners' fits that are still to come, and `final_fit` is the longest of them.
    """

    by_model: Mapping[str, float]
    computed: float
    refits: float
    final_fit: float


class Allowance:
    """How many settings of each model a budget allows so far.

    The `counts` rise step by step, up to each model's limit. The models get about equal time.
    """

    def __init__(self, budget: Budget, limits: Mapping[str, int], now: float) -> None:
        self.limits, self.counts = dict(limits), dict.fromkeys(limits, 1)
        self._budget, self._step_began, self._computed, self._added = budget, now, 0.0, len(limits)
        # The seconds that passed for each second of fitting, in the last two steps.
        self._rates = [1.0]

    def admit(self, now: float, costs: Costs) -> bool:
        """After a step, raises `counts` for the next. Returns whether there is one."""
        taken, work = max(now - self._step_began, 1e-6), costs.computed - self._computed
        if work > 0:
            self._rates = [self._rates[-1], taken / work]
        # A slow step may only have waited for a cluster to start.
        rate, seconds = min(self._rates), self._budget.seconds
        left = self._budget.deadline - now - max(costs.refits * rate, costs.final_fit)
        room = min(left / 2, _LONGEST_STEP * seconds) if left > _SHORTEST_STEP * seconds else 0
        most = 2 * room * self._added / taken  # for time that goes on anything but fits
        each = {model: rate * costs.by_model[model] / count for model, count in self.counts.items()}
        highest = {model: min(self.limits[model], _GROWTH * count) for model, count in self.counts.items()}
        added = 0
        while room > 0 and added < most:
            wanting = [model for model in each if self.counts[model] < highest[model] and each[model] <= left]
            if not wanting:
                break
            model = min(wanting, key=lambda model: each[model] * (self.counts[model] + 1))
            self.counts[model] += 1
            room, left, added = room - each[model], left - each[model], added + 1
        self._step_began, self._computed, self._added = now, costs.computed, added
        return added > 0
