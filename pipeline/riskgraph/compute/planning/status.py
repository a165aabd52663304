"""What became of fits."""

from enum import IntEnum
from typing import NamedTuple


class Status(IntEnum):
    """Stored in runs. Zero is what a missing chunk reads as, so it means nothing was done."""

    NOT_RUN = 0
    COMPUTED = 1
    REUSED = 2
    FAILED = 3
    CRASHED = 4
    TIMED_OUT = 5


class Failure(NamedTuple):
    status: Status
    error: str
    traceback: str = ""


class Counts(NamedTuple):
    """Distinct fits: `fits` is the sum of the others."""

    fits: int
    computed: int
    reused: int
    failed: int
