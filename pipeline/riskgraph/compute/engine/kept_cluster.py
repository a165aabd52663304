"""Keeps the local cluster from one study to the next, while it still matches the calling process."""

import atexit
import contextlib
import os
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack
from types import ModuleType
from typing import Any

IDLE_SECONDS = 300.0

_lock = threading.RLock()
_kept: "KeptCluster | None" = None


class KeptCluster:
    """A local cluster with its client. `most_workers` is None for one a core."""

    def __init__(self, most_workers: int | None) -> None:
        from riskgraph.compute.engine.local import local_client

        self._most_workers, self._started = most_workers, time.time()
        self._users, self._is_retired = 0, False
        self._idle_timer: threading.Timer | None = None
        with ExitStack() as stack:
            self.client = local_client(stack)
            self._stack = stack.pop_all()
        self._state = _caller_state()  # only now, since a scheduler adds to sys.path
        atexit.register(self._close)

    def retire(self) -> None:
        """Has it closed as soon as no study is using it."""
        global _kept
        with _lock:
            self._is_retired = True
            if _kept is self:
                _kept = None
            if not self._users:
                self._close()

    def is_up_to_date(self, most_workers: int | None) -> bool:
        """Whether workers that were started now would be the same."""
        is_alike = most_workers == self._most_workers and _caller_state() == self._state
        return is_alike and self.client.status == "running" and not _code_has_changed(self._started)

    @contextlib.contextmanager
    def in_use(self, fits: int) -> Iterator[None]:
        from riskgraph.compute.engine.local import grow

        with _lock:
            self._users += 1
            if self._idle_timer is not None:
                self._idle_timer.cancel()
        try:
            grow(self.client, min(fits, self._most_workers or fits))
            yield
        finally:
            with _lock:
                self._users -= 1
                if self._is_retired:
                    self.retire()
                elif not self._users:
                    self._idle_timer = threading.Timer(IDLE_SECONDS, self.retire)
                    self._idle_timer.daemon = True
                    self._idle_timer.start()

    def _close(self) -> None:
        if self._idle_timer is not None:
            self._idle_timer.cancel()
        if self._state[0] == os.getpid():  # a forked copy of the caller does not own it
            # An exit waits here for the idle timer, or Dask's own exit hook would close it at the same time.
            with _lock:
                self._stack.close()
        atexit.unregister(self._close)


def is_running() -> bool:
    return _kept is not None


def lease(most_workers: int | None, fits: int, stack: ExitStack) -> KeptCluster:
    """The kept cluster, or a new one, with no more workers than `fits`. It is in use until `stack` closes."""
    global _kept
    with _lock:
        if _kept is not None and not _kept.is_up_to_date(most_workers):
            _kept.retire()
        kept = _kept = _kept or KeptCluster(most_workers)
        stack.enter_context(kept.in_use(fits))
        return kept


def close() -> None:
    with _lock:
        if _kept is not None:
            _kept.retire()


def _caller_state() -> tuple[Any, ...]:
    return os.getpid(), os.path.realpath("."), dict(os.environ), list(sys.path)


def _code_has_changed(since: float) -> bool:
    """Whether the file of any loaded module has, as by an edit or an install. A worker may hold the old."""
    # A file system's clock is coarse.
    since -= 0.02
    for module in list(sys.modules.values()):
        file = vars(module).get("__file__") if type(module) is ModuleType else None  # a lazy one would load
        with contextlib.suppress(OSError, TypeError):
            if file and os.stat(file).st_ctime > since:  # noqa: PTH116 (Path is slow over thousands)
                return True
    return False
