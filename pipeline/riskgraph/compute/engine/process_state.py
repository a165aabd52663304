"""What belongs to the whole process, and is put back when the last of the studies that overlap has ended."""

import os
import random
import signal
import threading
import warnings
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from typing import Any


class SharedContext:
    """One context for several users at once: the first one in enters it, and the last one out leaves it.

    If each saved and restored for itself, one would save another's changes, and put them back for good.
    """

    def __init__(self, make: Callable[[], AbstractContextManager[Any]]) -> None:
        self._make = make
        self._reset()
        if hasattr(os, "register_at_fork"):
            os.register_at_fork(after_in_child=self._reset)

    def __enter__(self) -> None:
        with self._lock:
            if not self._users:
                self._stack.enter_context(self._make())
            self._users += 1

    def __exit__(self, *error: Any) -> None:
        with self._lock:
            self._users -= 1
            if not self._users:
                self._stack.close()

    def _reset(self) -> None:
        self._lock, self._users, self._stack = threading.Lock(), 0, ExitStack()


@contextmanager
def _random_state_kept() -> Iterator[None]:
    state = random.getstate()
    try:
        yield
    finally:
        random.setstate(state)


# scikit-learn and pandas use `catch_warnings` at every step of a study, and importing Dask adds filters.
warning_filters_kept = SharedContext(warnings.catch_warnings)


# Dask's threads draw from Python's generator.
random_state_kept = SharedContext(_random_state_kept)


@contextmanager
def terminating_as_interrupt() -> Iterator[None]:
    """SIGTERM raises KeyboardInterrupt, unless the program has its own use for it."""
    with ExitStack() as stack:
        if signal.getsignal(signal.SIGTERM) == signal.SIG_DFL:
            _handle(signal.SIGTERM, signal.default_int_handler, stack)
        yield


@contextmanager
def interrupts_deferred() -> Iterator[None]:
    """Holds back Ctrl-C and SIGTERM from a step that would leave processes behind. A second gets through."""
    received: list[int] = []

    def note(number: int, frame: Any) -> None:
        if received:
            raise KeyboardInterrupt
        received.append(number)

    try:
        with ExitStack() as stack:
            _handle(signal.SIGINT, note, stack)
            _handle(signal.SIGTERM, note, stack)
            yield
    finally:
        if received:
            signal.raise_signal(received[0])


def _handle(number: signal.Signals, handler: Any, stack: ExitStack) -> None:
    if threading.current_thread() is threading.main_thread() and signal.getsignal(number) is not None:
        stack.callback(signal.signal, number, signal.signal(number, handler))
