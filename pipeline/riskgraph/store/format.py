"""The version of the store's format, which docs/store.md describes."""

from hashlib import sha256
from typing import Any

from riskgraph.errors import RunError
from riskgraph.store.location import STAMP_PATTERN

FORMAT_VERSION = 1
RUN_PATTERN = STAMP_PATTERN + "-[0-9a-f]{4}"


def checksum(content: bytes) -> str:
    return sha256(content).hexdigest()[:32]


def check_format(summary: dict[str, Any], where: str) -> None:
    if summary["format_version"] > FORMAT_VERSION:
        raise RunError(
            f"{where} has format version {summary['format_version']}, and this riskgraph reads up to "
            f"{FORMAT_VERSION}. Upgrade riskgraph to open it."
        )
