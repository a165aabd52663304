"""A file that is read again and again, by any process, and must stay as it was."""

import logging
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import IO, Any, TypeVar

import fsspec

from riskgraph.describe.reading.sources import Source, explained_errors
from riskgraph.errors import RunError
from riskgraph.outages import outage

PATIENCE_SECONDS = 60.0
_FIRST_PAUSE, _LONGEST_PAUSE = 0.25, 5.0
# What file systems say of a file that changes whenever it is written, the surest first.
_VERSIONS = ("ETag", "etag", "mtime", "LastModified", "last_modified", "modify", "created")
_REQUESTS_AT_ONCE = 8
_Item = TypeVar("_Item")
_Result = TypeVar("_Result")


class WatchedFile:
    """Its first reading notes its version, and any later one raises `RunError` if that has changed.

    It holds its file system's settings and not the file system, so a worker that lacks the library can still
    unpickle it. They may include credentials; `shown` is its name for messages.
    """

    def __init__(self, source: Source, shown: str) -> None:
        protocol = source.filesystem.protocol
        self._protocol = protocol if isinstance(protocol, str) else protocol[0]
        self._settings, self._path = source.filesystem.storage_options, source.path
        self._version: tuple[Any, Any] | None = None
        self.shown, self.is_remote = shown, source.filesystem.async_impl

    def read(self, reader: Callable[[IO[bytes]], _Result]) -> _Result:
        """What `reader` makes of the open file. It is called again after an outage."""

        def attempt(filesystem: Any) -> _Result:
            self._check(filesystem)
            try:
                with filesystem.open(self._path, cache_type="none") as file:
                    return reader(file)
            finally:  # a change also explains any error
                self._check(filesystem)

        return self._patiently(attempt)

    def check_unchanged(self) -> None:
        self._patiently(self._check)

    def _check(self, filesystem: Any) -> None:
        filesystem.invalidate_cache(self._path)
        try:
            details = filesystem.info(self._path)
        except FileNotFoundError as error:
            if self._version is None or outage(error):
                raise
            raise self._changed("is gone") from None
        version = details["size"], next((details[key] for key in _VERSIONS if key in details), None)
        self._version = self._version or version
        if version != self._version:
            raise self._changed("has changed")

    def _changed(self, how: str) -> RunError:
        return RunError(
            f"The data file {self.shown!r} {how} since the table was read. A large table's features stay in "
            "its files, so leave those as they are while it is in use. Read it again."
        )

    def _patiently(self, attempt: Callable[[Any], _Result]) -> _Result:
        deadline, pause = time.monotonic() + PATIENCE_SECONDS, _FIRST_PAUSE
        with explained_errors("" if self._protocol == "file" else f"{self._protocol}://", self.shown):
            while True:
                try:
                    return attempt(fsspec.filesystem(self._protocol, **self._settings))
                except Exception as error:
                    fault = None if isinstance(error, RunError) else outage(error)
                    if fault is None or time.monotonic() > deadline:
                        raise
                    logging.getLogger("riskgraph").info(
                        "Waiting for the data file %r (%s).", self.shown, fault
                    )
                time.sleep(pause)
                pause = min(2 * pause, _LONGEST_PAUSE)


def for_each(function: Callable[[_Item], _Result], items: Sequence[_Item], is_remote: bool) -> list[_Result]:
    """The results in order. Several requests to a bucket are made at once, since each mostly waits."""
    if not is_remote or len(items) < 2:
        return list(map(function, items))
    with ThreadPoolExecutor(_REQUESTS_AT_ONCE) as threads:
        return list(threads.map(function, items))
