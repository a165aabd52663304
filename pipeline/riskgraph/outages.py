"""Tells a fault that may pass, and is worth a retry, from one that lies in the input."""

import errno
import re
import socket

# s3fs gives a bucket's 503 as EBUSY, and a network disk that is away gives the others.
_ERRNOS = (
    *(errno.EBUSY, errno.EAGAIN, errno.EIO, errno.ESTALE, errno.ENOTCONN),
    *(errno.EHOSTDOWN, errno.EHOSTUNREACH, errno.ENETDOWN, errno.ENETUNREACH),
)
# Each client library has classes of its own, and none of those libraries need be installed.
_CLASSES = re.compile("Connection|Timeout|IncompleteRead|Payload|ResponseStreaming|error_temp")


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
