"""What belongs to the whole process, and is put back when the last of the studies that overlap has ended."""

import os
import random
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
