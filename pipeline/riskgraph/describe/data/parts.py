"""Parts of a table that is gone through once and in order, as for predictions."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator
from typing import Any, Protocol


class StoredPart(ABC):
    """Rows that stay in their file, for any process that can reach it. Other parts are rows in hand."""

    @abstractmethod
    def pieces(self) -> Iterator[Any]:
        """Its rows, about a partition at a time."""


class PartMap(Protocol):
    def __call__(self, function: Callable[[Any], Any], parts: Iterable[Any], is_quick: bool) -> Iterator[Any]:
        """The answer for each piece, in order. A function that `is_quick` is not worth sending rows to."""


def in_hand(parts: Iterable[Any]) -> Iterator[Any]:
    for part in parts:
        yield from part.pieces() if isinstance(part, StoredPart) else [part]


def map_here(function: Callable[[Any], Any], parts: Iterable[Any], is_quick: bool) -> Iterator[Any]:
    """The `PartMap` of this process."""
    return map(function, in_hand(parts))
