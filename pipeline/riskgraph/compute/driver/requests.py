"""How searches ask for fits. Each is a generator that yields what it needs, so none waits for another."""

import math
from collections import defaultdict, deque
from collections.abc import Generator, Iterable, Iterator
from dataclasses import dataclass
from functools import cache
from typing import Any, NamedTuple, TypeVar

import numpy as np

from riskgraph.compute.driver.ledger import Ledger
from riskgraph.compute.driver.spool import widened
from riskgraph.compute.fitting.workload import Extent
from riskgraph.compute.planning.budget import Limit
from riskgraph.compute.planning.status import Status

T = TypeVar("T")
_NONE = Limit()


class Request(NamedTuple):
    """Asks for each of `recipes` on each of `trains`, and is answered once those are in the ledger.

    A curve must have at least `curve_steps`. With `model`, the fitted model of its one fit is wanted too.
    It does without what the `limit` leaves no time for. If it `only_measures`, its one fit is among those
    that the ledger has as `remade`.
    """

    trains: np.ndarray
    recipes: np.ndarray
    curve_steps: int = 1
    model: bool = False
    limit: Limit = _NONE
    only_measures: bool = False


class Together(NamedTuple):
    """Runs several routines at once, and is answered with the list of what they return."""

    routines: Iterable["Routine[Any]"]


class FirstOf(NamedTuple):
    """Starts several routines beside those that it started before. Once any has ended, it is answered with
    the list of what those that have ended return."""

    routines: Iterable["Routine[Any]"]


Routine = Generator[Request | Together | FirstOf, Any, T]


def wait_for(request: Request) -> Routine[None]:
    yield request


@dataclass(eq=False)
class _Running:
    """A routine that has begun. `place` is its own among its parent's `answers`, if those have an order."""

    routine: Routine[Any]
    parent: "_Running | None" = None
    place: int | None = None
    request: Request | None = None
    answers: list[Any] | None = None
    unfinished_children: int = 0


class Requests:
    """Runs a routine and its children, and merges what they ask for, so that no fit is made twice.

    Once it `is_done`, `result` is what the routine returned.
    """

    def __init__(self, routine: Routine[Any], ledger: Ledger) -> None:
        self.is_done = False
        self.result: Any = None
        self._ledger = ledger
        self._ready = deque([_Running(routine)])
        # By the training set that each waits for.
        self._waiting: defaultdict[int, list[_Running]] = defaultdict(list)
        # By training set and recipe: what has been taken and is not in, and the steps still to be taken.
        self._is_running = np.zeros(ledger.status.shape, dtype=bool)
        self._wanted = np.zeros(ledger.status.shape, dtype=np.int32)
        self._wanted_models: set[tuple[int, int]] = set()
        # By training set and recipe, the limits of the fits that are still to be taken, if they have any.
        self._limits: dict[tuple[int, int], Limit] = {}
        # An executor takes the largest training sets first. Waiting for the last spares needless wakings.
        sizes = [-len(each.rows) for each in ledger.index.training_sets]
        self._lateness = np.argsort(np.argsort(sizes, kind="stable"))

    @property
    def is_ready(self) -> bool:
        """Whether there may be further fits to `take`."""
        return bool(self._ready)

    def take(self) -> Iterator[tuple[int, dict[int, Extent], frozenset[int]]]:
        """Takes every routine as far as it can go, and yields the fits that are newly wanted.

        For each training set: its number, how far to take each recipe, and those whose models are wanted.
        """
        while self._ready:
            running = self._ready.popleft()
            if running.request is not None and (train := self._note(running.request)) is not None:
                self._waiting[train].append(running)
            else:
                self._resume(running)
        extent = cache(Extent)
        for train in np.flatnonzero(self._wanted.any(axis=1)).tolist():
            recipes = np.flatnonzero(self._wanted[train])
            models = frozenset(recipe for own, recipe in self._wanted_models if own == train)
            steps = zip(recipes.tolist(), self._wanted[train, recipes].tolist(), strict=True)
            extents = {recipe: extent(own, self._limits.pop((train, recipe), _NONE)) for recipe, own in steps}
            yield train, extents, models
        self._is_running |= self._wanted > 0
        self._wanted[:] = 0
        self._wanted_models.clear()

    def mark_finished(self, train: int, recipes: list[int]) -> None:
        self._is_running[train, recipes] = False
        self._ready += self._waiting.pop(train, ())

    def _note(self, request: Request) -> int | None:
        """Notes the fits that it lacks. Returns a training set to wait for, or None if it lacks nothing."""
        ledger, cells = self._ledger, np.ix_(request.trains, request.recipes)
        ledger.widen()
        if (width := ledger.status.shape[1]) > self._wanted.shape[1]:
            self._wanted, self._is_running = widened(self._wanted, width), widened(self._is_running, width)
        status = ledger.status[cells]
        is_lacking = status == Status.NOT_RUN
        if ledger.needs.awaits_winners or ledger.needs.trimmed:
            is_lacking |= (status < Status.FAILED) & ledger.lacks_outputs[cells]
        if request.curve_steps > 1:
            is_short = (status < Status.FAILED) & (ledger.steps[cells] < request.curve_steps)
            is_lacking |= is_short & ledger.can_go_on(request.trains, request.recipes, request.limit)
        if request.limit.until < math.inf:
            is_lacking &= ~ledger.is_late[cells]
        if request.model:
            fit = int(request.trains[0]), int(request.recipes[0])
            is_lacking = (status < Status.FAILED) & (fit not in ledger.models)
        if request.only_measures:
            is_lacking[:] = (int(request.trains[0]), int(request.recipes[0])) in ledger.remade
        if not is_lacking.any():
            return None
        is_new = is_lacking & ~self._is_running[cells]
        self._wanted[cells] = np.maximum(self._wanted[cells], is_new * request.curve_steps)
        for train, recipe in np.argwhere(is_new).tolist() if request.limit != _NONE else ():
            self._limits[int(request.trains[train]), int(request.recipes[recipe])] = request.limit
        if request.model and is_new.any():
            self._wanted_models.add(fit)
        trains = request.trains[is_lacking.any(axis=1)]
        return int(trains[self._lateness[trains].argmax()])

    def _resume(self, running: _Running) -> None:
        answers, running.answers, running.request = running.answers, None, None
        try:
            wanted = running.routine.send(answers)
        except StopIteration as stop:
            self._end(running, stop.value)
            return
        if isinstance(wanted, Request):
            running.request = wanted
            self._ready.append(running)
            return
        if isinstance(wanted, FirstOf):
            self._ready += [_Running(each, running) for each in wanted.routines]
            return
        children = [_Running(each, running, place) for place, each in enumerate(wanted.routines)]
        running.answers, running.unfinished_children = [None] * len(children), len(children)
        self._ready += children or [running]

    def _end(self, running: _Running, result: Any) -> None:
        if (parent := running.parent) is None:
            self.is_done, self.result = True, result
            return
        if running.place is None:
            if parent.answers is None:
                parent.answers = []
                self._ready.append(parent)
            parent.answers.append(result)
            return
        assert parent.answers is not None
        parent.answers[running.place] = result
        parent.unfinished_children -= 1
        if not parent.unfinished_children:
            self._ready.append(parent)
