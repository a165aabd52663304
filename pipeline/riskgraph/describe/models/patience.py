"""The iterations at which a fit is scored, and where patience stops it."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain

import numpy as np


@dataclass(frozen=True)
class Steps:
    """Every so many iterations, and the last. They are not listed, since a cap may be far beyond the stop."""

    every: int
    last: int

    def __len__(self) -> int:
        return -(-self.last // self.every)

    def __getitem__(self, place: int) -> int:
        return min((range(len(self))[place] + 1) * self.every, self.last)

    def __iter__(self) -> Iterator[int]:
        return chain(range(self.every, self.last, self.every), [self.last])

    def __contains__(self, iteration: object) -> bool:
        return iteration == self.last or iteration in range(self.every, self.last, self.every)

    def first(self, count: int) -> np.ndarray:
        return np.minimum(np.arange(1, min(count, len(self)) + 1) * self.every, self.last)

    def count_to(self, iteration: int) -> int:
        """How many steps it takes to reach that iteration, or else the last."""
        return min(len(self), -(-iteration // self.every))


def count_to_stop(steps: Steps, patience: int | None, risks: np.ndarray) -> int:
    """How many of the `steps` count, given the `risks` of the first few, shaped (step, loss).

    Patience lasts while any of the losses improves. If the count is more than the steps that are given,
    it is where patience will run out unless one does.
    """
    if patience is None:
        return len(steps)
    lowest = np.fmin.accumulate(np.vstack([np.full(risks.shape[1], np.inf), risks]))[:-1]
    # A risk that ties with the lowest, but for the order of its sum, is no improvement.
    is_lower = ((risks < lowest) & ~np.isclose(risks, lowest, rtol=1e-12, atol=0)).any(axis=1)
    iterations = steps.first(len(risks))
    best = np.maximum.accumulate(np.where(is_lower, iterations, steps[0]))
    stops = np.flatnonzero(iterations - best >= patience)
    return int(stops[0]) + 1 if len(stops) else steps.count_to(int(best.max(initial=steps[0])) + patience)
