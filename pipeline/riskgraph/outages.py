"""Tells a fault that may pass from one that lies in the input, and waits for it to pass."""

import errno
import logging
import math
import re
import socket
import threading
import time
from collections.abc import Callable
from typing import TypeVar

T = TypeVar("T")
# How long a study that is under way waits for a bucket to come back.
OUTAGE_SECONDS = 600
_PAUSE_SECONDS = 2.0
# s3fs gives a bucket's 503 as EBUSY, and a network disk that is away gives the others.
_ERRNOS = (
    *(errno.EBUSY, errno.EAGAIN, errno.EIO, errno.ESTALE, errno.ENOTCONN),
    *(errno.EHOSTDOWN, errno.EHOSTUNREACH, errno.ENETDOWN, errno.ENETUNREACH),
)
# Each client library has classes of its own, and none of those libraries need be installed.
_CLASSES = re.compile("Connection|Timeout|IncompleteRead|Payload|ResponseStreaming|error_temp")


class Patience:
    """Tries calls to one service again while it is away, for up to `OUTAGE_SECONDS` at a stretch.

    Threads may share it. `what` names the service in the log. It never waits past `until`, by
    `time.monotonic`.
    """

    def __init__(self, what: str, until: float = math.inf) -> None:
        self._what, self._until = what, until
        self._away_since: float | None = None
        self._has_ended = threading.Event()

    def call(self, attempt: Callable[[], T]) -> T:
        """`attempt` must do no harm if it is repeated."""
        try:
            while True:
                try:
                    result = attempt()
                except Exception as error:
                    if not self._waits_after(error):
                        raise
                else:
                    self._away_since = None
                    return result
        except KeyboardInterrupt:
            self.end()  # or the clearing up would wait in turn
            raise

    def end(self) -> None:
        """Calls that are waiting give up, and later ones are tried once."""
        self._has_ended.set()

    def _waits_after(self, error: Exception) -> bool:
        if self._has_ended.is_set() or not (fault := outage(error)):
            return False
        if (since := self._away_since) is None:
            since = self._away_since = time.monotonic()
            logging.getLogger("riskgraph").warning(
                "%s is away (%s). Waiting up to %g minutes for it.", self._what, fault, OUTAGE_SECONDS / 60
            )
        has_time = time.monotonic() < min(since + OUTAGE_SECONDS, self._until)
        return has_time and not self._has_ended.wait(_PAUSE_SECONDS)


def outage(error: BaseException | None) -> str | None:
    """The fault in a few words that quote no URL, or None if a retry would not help.

    It looks at the errors behind this one too: fsspec gives any answer of a web server as a missing file.
    """
    found = None
    while error is not None:
        if (status := _http_status(error)) is not None:
            is_passing = status in (408, 429) or (status >= 500 and status != 501)
            return f"HTTP status {status}" if is_passing else None
        if isinstance(error, socket.gaierror) or any(
            _CLASSES.search(c.__name__) for c in type(error).__mro__
        ):
            found = found or type(error).__name__
        elif isinstance(error, OSError) and error.errno in _ERRNOS:
            found = found or errno.errorcode[error.errno]
        error = error.__cause__ or error.__context__
    return found


def _http_status(error: BaseException) -> int | None:
    """As botocore, aiohttp, Azure and Google give it."""
    if isinstance(response := getattr(error, "response", None), dict):
        return response.get("ResponseMetadata", {}).get("HTTPStatusCode")
    statuses = (getattr(error, name, None) for name in ("status", "status_code", "code"))
    return next((each for each in statuses if isinstance(each, int) and 400 <= each < 600), None)
