"""Keeps large arrays at hand for the length of one piece of work, such as a report, and no longer."""

from collections import OrderedDict
from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, TypeVar

MOST_BYTES = 768 * 2**20
T = TypeVar("T")


class Held:
    """Values by key, within `MOST_BYTES`. Of those with a size, the one used longest ago makes room."""

    def __init__(self) -> None:
        self._values: OrderedDict[Hashable, tuple[Any, int]] = OrderedDict()
        self._bytes = 0

    def get(self, key: Hashable) -> Any:
        if key not in self._values:
            return None
        self._values.move_to_end(key)
        return self._values[key][0]

    def add(self, key: Hashable, value: Any, size: int) -> None:
        if size > MOST_BYTES:
            return
        self._values[key] = value, size
        self._bytes += size
        while self._bytes > MOST_BYTES:
            oldest = next(key for key, (_, size) in self._values.items() if size)
            self._bytes -= self._values.pop(oldest)[1]


_HELD: ContextVar[Held | None] = ContextVar("held", default=None)


@contextmanager
def holding() -> Iterator[Held]:
    """Within this block or decorated function, what is `held` is made once. Inner blocks join the outer."""
    token = _HELD.set(found := _HELD.get() or Held())
    try:
        yield found
    finally:
        _HELD.reset(token)


def held(key: Hashable, make: Callable[[], T], size: int = 0) -> T:
    """What `make` gives, which takes about `size` bytes. It may be shared, so it must not be changed."""
    with holding() as found:
        if (value := found.get(key)) is None:
            found.add(key, value := make(), size)
        return value
