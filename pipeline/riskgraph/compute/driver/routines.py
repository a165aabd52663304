"""Many searches at once, none waiting for another: each is a generator that yields the fits it needs."""

from collections import defaultdict, deque
from collections.abc import Callable, Generator, Iterable
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeVar

import numpy as np

T = TypeVar("T")


class Need(NamedTuple):
    """Each of `recipes` on each of `trains`: a curve of `steps` or more, or the fitted `model` too."""

    trains: np.ndarray
    recipes: np.ndarray
    steps: int = 1
    model: bool = False


class Together(NamedTuple):
    """Is answered with the list of what the routines return."""

    routines: Iterable["Routine[Any]"]


Routine = Generator[Need | Together, Any, T]


def wait_for(need: Need) -> Routine[None]:
    yield need


@dataclass(eq=False)
class _Running:
    """`place` is its own among its parent's `answers`, and `unfinished` counts its children."""

    routine: Routine[Any]
    parent: "_Running | None" = None
    place: int = 0
    need: Need | None = None
    answers: list[Any] | None = None
    unfinished: int = 0


class Routines:
    """`request` sees to a need. It returns a training set to wait for, or None if the need is met."""

    def __init__(self, first: Routine[Any], request: Callable[[Need], int | None]) -> None:
        self.is_done = False
        self.result: Any = None
        self._request = request
        self._ready = deque([_Running(first)])
        self._waiting: defaultdict[int, list[_Running]] = defaultdict(list)

    @property
    def is_ready(self) -> bool:
        return bool(self._ready)

    def wake(self, train: int) -> None:
        self._ready += self._waiting.pop(train, ())

    def advance(self) -> None:
        """Until every routine has ended or must wait."""
        while self._ready:
            running = self._ready.popleft()
            if running.need is not None and (train := self._request(running.need)) is not None:
                self._waiting[train].append(running)
            else:
                self._step(running)

    def _step(self, running: _Running) -> None:
        answers, running.answers, running.need = running.answers, None, None
        try:
            wanted = running.routine.send(answers)
        except StopIteration as stop:
            self._end(running, stop.value)
            return
        if isinstance(wanted, Need):
            running.need = wanted
            self._ready.append(running)
            return
        children = [_Running(each, running, place) for place, each in enumerate(wanted.routines)]
        running.answers, running.unfinished = [None] * len(children), len(children)
        self._ready += children or [running]

    def _end(self, running: _Running, result: Any) -> None:
        if (parent := running.parent) is None:
            self.is_done, self.result = True, result
            return
        assert parent.answers is not None
        parent.answers[running.place] = result
        parent.unfinished -= 1
        if not parent.unfinished:
            self._ready.append(parent)
