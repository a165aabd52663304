"""Fits that a process has set aside to go on with later, within a limit on memory."""

import ctypes
import functools
import os
import platform
import threading
import uuid
import weakref
from collections import OrderedDict
from collections.abc import Callable, Hashable, Mapping
from typing import Any, ClassVar, NamedTuple

import psutil

# A worker also holds the table, a training set, and what the fit in progress makes of that.
_SHARE_OF_MEMORY = 8
_worker_bytes: int | None = None


class Shared(NamedTuple):
    """A value that several fits may read at the same time, and the bytes that it holds."""

    value: Any
    size: int


class PausedFits:
    """Unpickling one gives the process's own of that `token`, or else an empty one.

    All plans share one limit on memory. Beyond it the oldest values are dropped, to be made again.
    """

    _alive: ClassVar["weakref.WeakValueDictionary[str, PausedFits]"] = weakref.WeakValueDictionary()
    _sizes: ClassVar[OrderedDict[tuple[str, Hashable], int]] = OrderedDict()
    # Small values that were dear to make. They are dropped last, while they fill under half of the limit.
    _dear_sizes: ClassVar[OrderedDict[tuple[str, Hashable], int]] = OrderedDict()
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
            entry = self.token, key
            PausedFits._bytes -= self._sizes.pop(entry, 0) + self._dear_sizes.pop(entry, 0)
            return self._kept.pop(key, None)

    def keep(self, key: Hashable, value: Any, size: int, uses: Mapping[Hashable, Shared] = {}) -> None:
        """The shared values that it `uses` count as newer than it, so that it is dropped before them."""
        with self._lock:
            self.take(key)
            # What could never fit must not drive out the rest.
            if size + sum(each.size for each in uses.values()) <= most_bytes():
                self._enter(self._sizes, key, value, size)
                for name, each in uses.items():
                    is_twin = self._kept.get(name, each) is not each  # two threads may each have made one
                    self._enter(self._sizes, (name, id(each)) if is_twin else name, each, each.size)
            self._drop_excess()

    def keep_dear(self, key: Hashable, value: Any, size: int) -> None:
        with self._lock:
            self._enter(self._dear_sizes, key, value, size)
            self._drop_excess()

    def get(self, key: Hashable) -> Any:
        """None if it is not here. Others may read it at the same time."""
        return self._kept.get(key)

    def once(self, key: Hashable, compute: Callable[[], Shared]) -> Shared:
        shared = self.get(key) or compute()
        self.keep(key, shared, shared.size)
        return shared

    def make_room(self) -> None:
        """Drops all of this plan's values but the dear ones, and gives their memory back to the system."""
        with self._lock:
            for token, key in list(self._sizes):
                if token == self.token:
                    self.take(key)
        if platform.libc_ver()[0] == "glibc":  # it keeps small blocks for later, where no large array fits
            ctypes.CDLL(None).malloc_trim(0)

    def _enter(self, sizes: dict[tuple[str, Hashable], int], key: Hashable, value: Any, size: int) -> None:
        self.take(key)
        self._kept[key], sizes[self.token, key] = value, size
        PausedFits._bytes += size

    def _drop_excess(self) -> None:
        while self._bytes > most_bytes():
            are_too_many = 2 * sum(self._dear_sizes.values()) > most_bytes()
            token, oldest = next(iter(self._dear_sizes if are_too_many else self._sizes))
            self._of_token(token).take(oldest)


def limit_to(worker_bytes: int | None) -> None:
    """Tells this process how much memory it may use in all. None or 0 stands for no known limit."""
    global _worker_bytes
    _worker_bytes = worker_bytes


def most_bytes() -> int:
    """An eighth of the worker's memory. With no limit, of one core's share of the machine's, up to 1 GB."""
    return (_worker_bytes or _share_of_machine()) // _SHARE_OF_MEMORY


@functools.cache
def _share_of_machine() -> int:
    return min(psutil.virtual_memory().total // (os.cpu_count() or 1), 8 * 2**30)
