"""The version of the store's format, which docs/store.md describes."""

from hashlib import sha256
from typing import Any, Self

from riskgraph.credentials import without_credentials
from riskgraph.errors import RunError
from riskgraph.keep.store.location import STAMP_PATTERN

FORMAT_VERSION = 2
RUN_PATTERN = STAMP_PATTERN + "-[0-9a-f]{4}"
CHUNK_BYTES = 8 * 2**20
METADATA = "zarr.json"
TIME_ATTRIBUTES = {"units": "nanoseconds since 1970-01-01", "calendar": "proleptic_gregorian"}


class UnreadableError(RunError):
    """One run or record is damaged, or too new to read. The rest of its store may be sound."""

    @classmethod
    def damaged(cls, path: str, what: str) -> Self:
        return cls(
            f"The run {path!r} is damaged: {without_credentials(what)}. Restore it from a copy, or run the "
            "study again, which reuses the cache."
        )


def checksum(content: bytes) -> str:
    return sha256(content).hexdigest()[:32]


def check_format(summary: dict[str, Any], where: str) -> None:
    if summary["format_version"] > FORMAT_VERSION:
        raise UnreadableError(
            f"{where} has format version {summary['format_version']}, and this riskgraph reads up to "
            f"{FORMAT_VERSION}. Upgrade riskgraph to open it."
        )
