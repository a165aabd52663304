"""Ctrl-C and SIGTERM. Python lets only the main thread handle them, so elsewhere these do nothing."""

import signal
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any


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
