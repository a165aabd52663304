"""A small file that a run in progress keeps up to date, for anyone who can read the store."""

import contextlib
import datetime
import json
import os
import secrets
import socket
import threading
import time
from collections.abc import Callable
from typing import Any

import psutil

from riskgraph.compute.driver.progress import Progress
from riskgraph.credentials import without_credentials
from riskgraph.errors import RunError
from riskgraph.keep.store.location import StoreLocation, stamp, time_of
from riskgraph.keep.store.stored_run import RUN_PATTERN

BEAT_SECONDS, _TICK = 2.0, 0.5
# Long enough for a busy driver, and for two machines whose clocks differ a little.
SILENT_SECONDS = 60


class Heartbeat:
    """Keeps a store abreast of a run in progress, however long the run itself waits on its cluster.

    A thread writes the run's status, and has the cache write its finished fits. It begins only once there is
    something to fit, so that a run that is wholly cached pays nothing.
    """

    def __init__(self, location: StoreLocation, study: str) -> None:
        """`study` is a key that is the same when a study is resumed."""
        self._location, self._study, self._name = location, study, f"{stamp()}-{secrets.token_hex(2)}"
        self._progress = Progress(0, show=False)
        self._flush: Callable[[], None] | None = None
        self._has_ended = threading.Event()
        self._thread: threading.Thread | None = None

    def follow(self, progress: Progress, flush: Callable[[], None] | None) -> None:
        self._progress, self._flush, progress.on_begin = progress, flush, self._begin

    def _begin(self) -> None:
        if self._thread is None:
            self._beat("running")
            thread = threading.Thread(target=self._keep_up, daemon=True)
            thread.start()
            self._thread = thread

    def end(self, error: BaseException | None) -> None:
        """A run that finished removes its status, and those of the same study's attempts that stopped."""
        self._has_ended.set()
        if self._thread is not None:
            self._thread.join()
        if isinstance(error, Exception):
            self._beat("failed", error=without_credentials(str(error)))
        elif error is not None:
            self._beat("interrupted")
            if self._flush is not None:
                error.add_note(f"Finished fits are kept in {self._location.shown!r}. The same call resumes.")
        else:
            if self._thread is not None:
                self._location.discard(_file(self._name))
            with contextlib.suppress(RunError):
                for name, status in read_heartbeats(self._location).items():
                    if status.get("study") == self._study and status["state"] != "running":
                        self._location.discard(_file(name))

    def _keep_up(self) -> None:
        beaten = time.monotonic()
        while not self._has_ended.wait(_TICK):
            if time.monotonic() - beaten > BEAT_SECONDS:
                beaten = time.monotonic()
                self._beat("running")
            if self._flush is not None:
                with contextlib.suppress(RunError):  # the run's own next flush reports it
                    self._flush()

    def _beat(self, state: str, **facts: Any) -> None:
        status = {
            "state": state,
            "updated": stamp(),
            "host": socket.gethostname(),
            "process": os.getpid(),
            "study": self._study,
            "failures": self._progress.errors,
            **facts,
        }
        for name in ("done", "total", "failed", "seconds_left", "leader"):
            status[name] = getattr(self._progress, name)
        with contextlib.suppress(RunError):  # the cache's next write reports a store that has gone bad
            self._location.publish(_file(self._name), json.dumps(status).encode())


def read_heartbeats(location: StoreLocation) -> dict[str, dict[str, Any]]:
    """By the time that each run began. A run that finished has none; one that was killed is "lost"."""
    found = {}
    for file in location.sizes("status", RUN_PATTERN + r"\.json"):
        name = file.removesuffix(".json")
        with contextlib.suppress(ValueError, KeyError, TypeError):
            status = json.loads(location.read(_file(name)) or "")
            is_lost = not _is_alive(status) and status["state"] == "running"
            found[name] = {**status, "state": "lost" if is_lost else status["state"]}
    return found


def _file(name: str) -> str:
    return f"status/{name}.json"


def _is_alive(status: dict[str, Any]) -> bool:
    silence = datetime.datetime.now(datetime.UTC) - time_of(status["updated"])
    if silence.total_seconds() > SILENT_SECONDS:
        return False
    try:
        is_here = status["host"] == socket.gethostname()
        return not is_here or psutil.Process(status["process"]).status() != psutil.STATUS_ZOMBIE
    except psutil.Error as error:
        return not isinstance(error, psutil.NoSuchProcess)
