"""Says once, and early, that a study will take many minutes, and how to shorten it."""

import logging
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from riskgraph.compute.driver.progress import Progress

FEWER_FITS = "use fewer candidates or splits, or more workers"
A_BUDGET = f"give a budget, as in budget='2min' or --budget 2min, or {FEWER_FITS}"
# A cluster's start and the first imports would spoil an earlier guess.
_FIRST_LOOK, _LOOK_SECONDS, _LONG = 30.0, 5.0, 240.0
# Some fits are always under way, and may be about to end.
_UNDER_WAY = 2


class Forewarning:
    """The pace of all that is fitted for one call, which is at least `fits` in all."""

    def __init__(self, advice: str | None, fits: int) -> None:
        self._advice, self._fits, self._began = advice, fits, time.monotonic()
        self._parts: list[Progress] = []

    def follow(self, progress: Progress) -> None:
        if not self._parts:
            self._began = time.monotonic()
        elif (last := self._parts[-1]).total > last.done:  # a total is an upper bound
            self._fits -= last.total - last.done
        self._parts.append(progress)

    def message(self, now: float) -> str | None:
        if not self._parts or self._advice is None or (spent := now - self._began) < _FIRST_LOOK:
            return None
        *earlier, last = self._parts
        done, computed = sum(each.done for each in self._parts), sum(each.computed for each in self._parts)
        total = max(self._fits, sum(each.done for each in earlier) + last.total)
        if last.has_deadline or (left := spent * (total - done) / (computed + _UNDER_WAY)) < _LONG:
            return None
        length = f"{left / 60:.0f} minutes" if left < 2 * 3600 else f"{left / 3600:,.0f} hours"
        pace = f"at that pace, the rest take about {length}" if computed else f"it may take {length} or more"
        return (
            f"This study has made {done:,} of up to {total:,} fits in {spent:.0f} s; {pace}. "
            f"To shorten it, {self._advice}."
        )

    def watch(self, has_ended: threading.Event) -> None:
        """In a thread of its own, since the driver may be deep in one long fit."""
        while not has_ended.wait(_LOOK_SECONDS):
            if message := self.message(time.monotonic()):
                logging.getLogger("riskgraph").warning("%s", message)
                return


_outermost: ContextVar[Forewarning | None] = ContextVar("forewarning", default=None)


@contextmanager
def forewarning(advice: str | None, fits: int = 0) -> Iterator[Forewarning]:
    """The outermost of these decides the `advice`. With none, nothing is said."""
    if (outer := _outermost.get()) is not None:
        yield outer
        return
    own, has_ended = Forewarning(advice, fits), threading.Event()
    token, thread = _outermost.set(own), threading.Thread(target=own.watch, args=[has_ended], daemon=True)
    thread.start()
    try:
        yield own
    finally:
        has_ended.set()
        _outermost.reset(token)
        thread.join()
