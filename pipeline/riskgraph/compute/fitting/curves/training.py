"""The interface of one pass of training that answers after each step."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from riskgraph.compute.fitting.paused import Shared
from riskgraph.compute.fitting.uncut import bytes_held
from riskgraph.describe.models.shared_path import Answers, SharedPath
from riskgraph.describe.models.stages import Steps

# A rough allowance for a model's own state.
MODEL_BYTES = 2 * 2**20


@dataclass(frozen=True, eq=False)
class Start:
    """`estimator` is unfitted, seeded and free to change, and is set to the last of `steps`.

    `X`, `y` and `tests` must not be changed, and the rows may be `Uncut`. `classes` are those in `y`, if it
    has any. `arguments` are those of its `fit`. `needs` is the output that the loss reads. `may_stop` is
    False if every step will be asked for. `once(key, compute)` gives a value that all fits on these very
    rows, with these arguments, share. It counts as held for as long as any of them is paused. Of
    several targets, `y` may be only one, which `target` tells from the others.
    """

    estimator: Any
    path: SharedPath
    steps: Steps
    X: Any
    y: Any
    tests: list[Any]
    classes: np.ndarray
    arguments: dict[str, Any]
    needs: str
    may_stop: bool
    once: Callable[[Hashable, Callable[[], Shared]], Any]
    target: Hashable = None


class Training(ABC):
    """It must match the plain fit at each step, as a `SharedPath` must. If it raises, plain fits go on.

    `size` is about the bytes that it holds, beside what it shares. Unless it `can_go_on` after other fits, it
    is begun again. If it `gives_positions`, its labels are positions in the classes.
    """

    can_go_on = True
    gives_positions = False
    # Of one that trains many steps at once: how far it has, and its time left for each second spent.
    trained, time_left = 0, math.inf

    @staticmethod
    @abstractmethod
    def accepts(start: Start) -> bool: ...

    def __init__(self, start: Start) -> None:
        """It holds the rows, for a learner that needs them again. Other fits may hold the same."""
        rows = Shared((start.X, start.tests), bytes_held(start.X, *start.tests))
        X, tests = start.once("rows", lambda: rows)
        self.start = replace(start, X=X, tests=tests)
        self.size = MODEL_BYTES + sum(getattr(each, "nbytes", 0) for each in start.arguments.values())

    @abstractmethod
    def passes(self) -> Iterator[list[Answers]]:
        """For each step in turn, the answers for each test set. It should train no further than it must.

        They may lack any method that the loss does not read, but for `predict` and `predict_proba`.
        """

    def next_size(self, growth: float, is_warm: bool) -> int:
        """How many iterations to have after training further, going on if it `is_warm` or else afresh."""
        wanted = math.ceil(self.trained * growth)
        if is_warm:
            return math.ceil(min(wanted, self.trained * (1 + self.time_left)))
        # Two thirds of the time so far went on the last pass. One that leaves too little for more takes all.
        most = 1.5 * self.trained * self.time_left
        return wanted if most > 2.5 * wanted else math.ceil(most)

    @abstractmethod
    def answers_at(self, step: int) -> list[Answers] | None:
        """All that the plain fit would answer at a step that has been passed, or None if that is lost."""

    def learner_at(self, step: int) -> Any:
        """One that is as large and as quick as the plain fit at a step that has been passed, or None."""
        return None

    def model(self) -> Shared | None:
        """What it has learnt, without its rows: a function from a step and test rows to the answers.

        The function may have a `learner_at` of its own.
        """
        return None
