"""The interface of one pass of training that answers after each step."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from riskgraph.describe.models.shared_path import Answers, SharedPath
from riskgraph.describe.models.stages import Steps

# A rough allowance for a model's own state.
MODEL_BYTES = 2 * 2**20


@dataclass(frozen=True, eq=False)
class Start:
    """`estimator` is unfitted, seeded and free to change, and is set to the last of `steps`.

    `X`, `y` and `tests` must not be changed. `arguments` are those of its `fit`. `needs` is the output that
    the loss reads. `may_stop` is False if every step will be asked for. `once(key, compute, size)` gives a
    value that all fits on these very rows, with these arguments, share.
    """

    estimator: Any
    path: SharedPath
    steps: Steps
    X: Any
    y: Any
    tests: list[Any]
    arguments: dict[str, Any]
    needs: str
    may_stop: bool
    once: Callable[[Hashable, Callable[[], Any], int], Any]


class Training(ABC):
    """It must match the plain fit at each step, as a `SharedPath` must. If it raises, plain fits go on.

    `size` is about the bytes that it holds. Unless it `can_go_on` after other fits, it is begun again.
    """

    can_go_on = True

    @staticmethod
    @abstractmethod
    def accepts(start: Start) -> bool: ...

    def __init__(self, start: Start) -> None:
        self.start = start
        self.size = MODEL_BYTES + sum(map(bytes_of, [start.X, *start.tests]))

    @abstractmethod
    def passes(self) -> Iterator[list[Answers]]:
        """For each step in turn, the answers for each test set. It should train no further than it must.

        They may lack any method that the loss does not read, but for `predict` and `predict_proba`.
        """

    @abstractmethod
    def answers_at(self, step: int) -> list[Answers] | None:
        """All that the plain fit would answer at a step that has been passed, or None if that is lost."""


def bytes_of(X: Any) -> int:
    return 16 * X.nnz if sparse.issparse(X) else 8 * int(np.prod(getattr(X, "shape", (len(X), 100))))
