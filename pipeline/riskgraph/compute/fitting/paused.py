"""Fits that a process has set aside to go on with later, within a limit on memory."""

import functools
import os
import threading
import uuid
import weakref
from collections import OrderedDict
from collections.abc import Callable, Hashable
from typing import Any, ClassVar, TypeVar

import psutil

T = TypeVar("T")


class PausedFits:
    """Unpickling one gives the process's own of that `token`, or else an empty one.

    All plans share one limit on memory. Beyond it the oldest values are dropped, to be made again.
    """

    _alive: ClassVar["weakref.WeakValueDictionary[str, PausedFits]"] = weakref.WeakValueDictionary()
    _sizes: ClassVar[OrderedDict[tuple[str, Hashable], int]] = OrderedDict()
    _bytes = 0
    _lock = threading.RLock()

    def __init__(self, token: str | None = None) -> None:
        self.token = token or uuid.uuid4().hex
        self._kept: dict[Hashable, Any] = {}
        self._alive[self.token] = self

    def __reduce__(self) -> tuple[Any, ...]:
        return PausedFits._of_token, (self.token,)

    @classmethod
    def _of_token(cls, token: str) -> "PausedFits":
        with cls._lock:
            return cls._alive.get(token) or cls(token)

    def take(self, key: Hashable) -> Any:
        """None if it is not here. Nobody else has it until it is kept again."""
        with self._lock:
            PausedFits._bytes -= self._sizes.pop((self.token, key), 0)
            return self._kept.pop(key, None)

    def keep(self, key: Hashable, value: Any, size: int) -> None:
        with self._lock:
            self.take(key)
            self._kept[key], self._sizes[self.token, key] = value, size
            PausedFits._bytes += size
            while self._bytes > most_bytes():
                token, oldest = next(iter(self._sizes))
                self._of_token(token).take(oldest)

    def once(self, key: Hashable, compute: Callable[[], T], size: int) -> T:
        """A value that several fits may read at the same time."""
        value = self._kept.get(key)
        value = compute() if value is None else value
        self.keep(key, value, size)
        return value


@functools.cache
def most_bytes() -> int:
    """An eighth of one core's share of the machine's memory, and at most 1 GB."""
    return min(psutil.virtual_memory().total // (8 * (os.cpu_count() or 1)), 2**30)
