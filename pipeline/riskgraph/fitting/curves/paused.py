"""What a process keeps between the tasks of one study: fits that may have to go on, and binned rows."""

import functools
import os
import threading
import uuid
from collections import OrderedDict
from collections.abc import Callable, Hashable
from typing import Any, TypeVar

import psutil

T = TypeVar("T")


class PausedFits:
    """Beyond a limit on memory, the oldest are dropped, to be made again. A pickled copy is empty."""

    def __init__(self, token: str | None = None) -> None:
        self.token = token or uuid.uuid4().hex
        self._kept: OrderedDict[Hashable, tuple[Any, int]] = OrderedDict()
        self._bytes = 0
        self._lock = threading.Lock()

    def __reduce__(self) -> tuple[type, tuple[str]]:
        return PausedFits, (self.token,)

    def take(self, key: Hashable) -> Any:
        """None if it is not here. Nobody else has it until it is kept again."""
        with self._lock:
            value, size = self._kept.pop(key, (None, 0))
            self._bytes -= size
        return value

    def keep(self, key: Hashable, value: Any, size: int) -> None:
        self.take(key)
        limit = most_bytes()
        with self._lock:
            self._kept[key] = value, size
            self._bytes += size
            while self._bytes > limit:
                self._bytes -= self._kept.popitem(last=False)[1][1]

    def once(self, key: Hashable, compute: Callable[[], T], size: int) -> T:
        """A value that several fits may read at the same time."""
        value = self._kept.get(key, (None,))[0]
        value = compute() if value is None else value
        self.keep(key, value, size)
        return value


@functools.cache
def most_bytes() -> int:
    """An eighth of one core's share of the machine's memory, and at most 1 GB."""
    return min(psutil.virtual_memory().total // (8 * (os.cpu_count() or 1)), 2**30)
