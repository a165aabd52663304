"""The limit on how much data is read."""

from pathlib import Path

import psutil

from riskgraph.errors import InputError, is_number, refuse

# Typing a table copies it, and so does every worker.
SHARE_OF_MEMORY = 0.25
BYTES_A_CELL = 8
_GIGABYTE = 1e9
_CONTAINER_LIMIT = Path("/sys/fs/cgroup/memory.max")


class MemoryLimit:
    """Counts the decompressed bytes of a table as they arrive, so that a refusal comes before memory ends."""

    def __init__(self, max_gb: float | None, name: str) -> None:
        if max_gb is not None and not (is_number(max_gb) and 0 < max_gb < float("inf")):
            raise refuse("max_gb", "a positive number of gigabytes", max_gb, "Try 8.")
        self.max_gb = SHARE_OF_MEMORY * _memory() / _GIGABYTE if max_gb is None else max_gb
        self.left = int(self.max_gb * _GIGABYTE)
        self.name = name

    def expect(self, size: int) -> None:
        if size > self.left:
            needed = self.max_gb + (size - self.left) / _GIGABYTE
            raise InputError(
                f"The data must fit in max_gb, which is {self.max_gb:.3g} GB (by default a quarter of the "
                f"memory); {self.name!r} takes at least {needed:.3g} GB. Raise max_gb if there is room, "
                "or read fewer rows or columns."
            )

    def spend(self, size: int) -> None:
        self.expect(size)
        self.left -= size


def _memory() -> int:
    total = psutil.virtual_memory().total
    try:
        return min(total, int(_CONTAINER_LIMIT.read_text()))
    except (OSError, ValueError):  # no container, or one with no limit
        return total
