"""Maps a function over a table's parts on a cluster, a few at a time, and gives the answers in order."""

import concurrent.futures
import logging
import time
import uuid
from collections import Counter, deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack
from dataclasses import dataclass
from itertools import chain
from typing import Any

from distributed import Future, KilledWorker

from riskgraph.compute.engine.cluster import connect, seconds_to_wait
from riskgraph.compute.engine.on_dask.on_worker import unpack
from riskgraph.compute.engine.on_dask.scheduler import TICK, SchedulerLink, by_name
from riskgraph.compute.engine.on_dask.sent_function import code_of, opened_function, packed_function
from riskgraph.compute.engine.on_dask.workers import Workers
from riskgraph.compute.fitting.pickling import Packed, pack
from riskgraph.describe.data.parts import StoredPart, in_hand, map_here
from riskgraph.errors import RunError

_log = logging.getLogger("riskgraph")
_AHEAD_A_THREAD = 2
# The driver keeps what it has relayed until that is answered, in case the worker is lost.
_MOST_RELAYED = 6
_MOST_TRIES = 4
_LOST = (OSError, KilledWorker, concurrent.futures.CancelledError)


@dataclass
class _Call:
    """A part, and its task on the `worker` that it was meant for. It has none if it could not be sent."""

    part: Any
    worker: str | None = None
    future: Future | None = None


class ClusterMap:
    """A `PartMap` on the cluster `given`, whose workers must have this process's libraries for `model`."""

    def __init__(self, given: Any, model: Any, stack: ExitStack) -> None:
        wait, self._code = seconds_to_wait(given), code_of(model)
        self._link = SchedulerLink(connect(given, 1, stack)[0], wait)
        self._workers = Workers(self._link, wait, is_local=False)
        self._workers.libraries = self._code.libraries
        self._workers.distrust_unchecked()
        self._can_read = True
        self._packed: Packed = ()
        self._function: Future | None = None
        self._ahead: deque[_Call] = deque()

    def __call__(self, function: Callable[[Any], Any], parts: Iterable[Any], is_quick: bool) -> Iterator[Any]:
        self._packed, self._function = packed_function(function, self._code), None
        waiting = iter(parts)
        if self._can_read:
            waiting = yield from self._answers(waiting)
        yield from map_here(function, waiting, is_quick) if is_quick else self._answers(in_hand(waiting))

    def _answers(self, parts: Iterator[Any]) -> Any:
        """Stops at a part that a worker cannot read, and returns it and those after it."""
        ahead = self._ahead = deque()
        while True:
            while self._has_room() and (part := next(parts, None)) is not None:
                ahead.append(self._submit(part))
            if not ahead:
                return parts
            if isinstance(answers := self._first_answers(), str):
                _log.info("A worker could not read the table (%s), so the driver relays it.", answers)
                self._can_read = False
                return chain([call.part for call in ahead], parts)
            ahead.popleft()
            yield from answers

    def _has_room(self) -> bool:
        relayed = sum(not isinstance(call.part, StoredPart) for call in self._ahead)
        most = max(1, _AHEAD_A_THREAD * sum(self._workers.threads.values()))
        return len(self._ahead) < most and relayed < _MOST_RELAYED

    def _submit(self, part: Any) -> _Call:
        threads, busy = self._threads(), Counter(call.worker for call in self._ahead)
        worker = min(threads, key=lambda address: busy[address] / threads[address])
        try:
            if self._function is None or self._function.status != "finished":
                self._function = self._scatter(self._packed, worker)
            sent = pack(part) if isinstance(part, StoredPart) else self._scatter(pack(part), worker)
        except _LOST as error:
            _log.info("The worker %s did not take a partition: %r", worker, error)
            return _Call(part)
        # Left to itself, Dask would give every task to the worker that holds the model.
        placement: dict[str, Any] = {
            "workers": [worker],
            "allow_other_workers": True,
            "key": f"predict-{uuid.uuid4().hex}",
        }
        return _Call(
            part, worker, self._link.client.submit(by_name(_of_part), self._function, sent, **placement)
        )

    def _first_answers(self) -> Any:
        for _ in range(_MOST_TRIES):
            cause = "its worker did not take it"
            try:
                if (future := self._ahead[0].future) is not None:
                    return unpack(self._wait(self._link.client.gather, [future])[0])
            except _LOST as error:
                cause = type(error).__name__
            _log.info("A partition is sent again (%s).", cause)
            self._workers.refresh(now=True)
            self._ahead[0] = self._submit(self._ahead[0].part)
        raise RunError(
            f"The cluster lost a partition {_MOST_TRIES} times ({cause}). Look at its workers' logs; they "
            "may need more memory."
        )

    def _scatter(self, packed: Packed, worker: str) -> Future:
        return self._wait(self._link.client.scatter, [packed], workers=[worker], hash=False, timeout=5)[0]

    def _wait(self, method: Callable[..., Any], *arguments: Any, **options: Any) -> Any:
        """It raises if the scheduler is lost meanwhile, or no worker is left for too long."""
        call = self._link.begin(method, *arguments, **options)
        try:
            while not self._link.has_ended(call, TICK):
                self._workers.refresh()
            return call.result()
        finally:
            call.cancel()

    def _threads(self) -> dict[str, int]:
        self._workers.refresh()
        call = None
        while not self._workers.threads:
            # An adaptive cluster starts a worker only for a task.
            if call is None or call.done():
                call = self._link.client.submit(time.sleep, TICK, pure=False)
            time.sleep(TICK / 5)
            self._workers.refresh()
        return self._workers.threads


def _of_part(function: Packed, part: Packed) -> Packed:
    """The answers for a part's pieces, or why it cannot be read here."""
    apply, pieces, answers = opened_function(function), in_hand([unpack(part)]), list[Any]()
    while True:
        try:
            piece = next(pieces, None)
        except Exception as error:
            return pack(repr(error))
        if piece is None:
            return pack(answers)
        answers.append(apply(piece))
