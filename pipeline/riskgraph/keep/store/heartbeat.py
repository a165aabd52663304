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
from riskgraph.users import current_user

BEAT_SECONDS, _TICK = 2.0, 0.5
# Long enough for a busy driver, and for two machines whose clocks differ a little.
SILENT_SECONDS = 60


class Heartbeat:
    """Keeps a store abreast of a run in progress, however long the run itself waits on its cluster.

    A thread writes the run's status, and has the cache write its finished fits. It begins only once there is
    something to fit, so that a run that is wholly cached pays nothing.

    It counts the fits of all that it follows in turn, of which at least `expected` are to come. `on_sent` is
    as for `Progress`.
    """

    def __init__(self, location: StoreLocation, job: str | None = None) -> None:
        """The drivers of a submitted study share one status, which has the id of their `job`."""
        self._location, self._job, self._name = location, job, job or new_id()
        self.expected = 0
        self.on_sent: Callable[[], None] = lambda: None
        self._study: str | None = None
        self._progress, self._earlier = Progress(0, show=False), Progress(0, show=False)
        self._flush: Callable[[], None] | None = None
        self._has_ended = threading.Event()
        self._thread: threading.Thread | None = None

    def follow(self, study: str, progress: Progress, flush: Callable[[], None] | None) -> None:
        """`study` is a key that is the same when a study is resumed. The first one stands for all."""
        last, self._progress, self._flush = self._progress, progress, flush
        self._earlier.skip(last.done)
        self.expected -= last.total - last.done  # a total is an upper bound
        self._earlier.failed += last.failed
        self._earlier.errors = self._earlier.errors or last.errors
        self._study, progress.on_begin, progress.on_sent = self._study or study, self.begin, self.on_sent

    def begin(self) -> None:
        if self._thread is None:
            self._beat("running")
            thread = threading.Thread(target=self._keep_up, daemon=True)
            thread.start()
            self._thread = thread

    def end(self, error: BaseException | None) -> None:
        """A run that finished removes its status, and those of the same study's attempts that stopped."""
        self._has_ended.set()
        if not isinstance(error, Exception | None):
            self._location.stop_waiting()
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
                discard_heartbeat(self._location, self._name)
            with contextlib.suppress(RunError):
                for name, status in read_heartbeats(self._location).items():
                    if self._study and status.get("study") == self._study and status["state"] != "running":
                        discard_heartbeat(self._location, name)

    def counts(self) -> tuple[int, int, int]:
        """The fits that are done, at most how many there will be, and those that failed."""
        now, earlier = self._progress, self._earlier
        total = max(earlier.done + now.total, self.expected)
        return earlier.done + now.done, total, earlier.failed + now.failed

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
        now, earlier, (done, total, failed) = self._progress, self._earlier, self.counts()
        left = now.seconds_left
        if left is not None and total > earlier.done + now.total:
            left = left * (total - done) / (now.total - now.done) if now.done < now.total else None
        status = {
            "state": state,
            "updated": stamp(),
            "host": socket.gethostname(),
            "process": os.getpid(),
            "user": current_user(),
            "job": self._job,
            "study": self._study,
            "done": done,
            "total": total,
            "failed": failed,
            "failures": now.errors or earlier.errors,
            "seconds_left": left,
            "leader": now.leader,
            **facts,
        }
        with contextlib.suppress(RunError):  # the cache's next write reports a store that has gone bad
            self._location.publish(_file(self._name), json.dumps(status).encode())


def read_heartbeats(location: StoreLocation) -> dict[str, dict[str, Any]]:
    """By the time that each run began. A run that finished has none; one that was killed is "lost"."""
    names = [file.removesuffix(".json") for file in location.sizes("status", RUN_PATTERN + r"\.json")]
    return {name: status for name in names if (status := read_heartbeat(location, name))}


def read_heartbeat(location: StoreLocation, name: str) -> dict[str, Any]:
    """Empty if there is none, or it is damaged."""
    with contextlib.suppress(ValueError, KeyError, TypeError):
        status = json.loads(location.read(_file(name)) or "")
        is_lost = not _is_alive(status) and status["state"] == "running"
        return {**status, "state": "lost" if is_lost else status["state"]}
    return {}


def discard_heartbeat(location: StoreLocation, name: str) -> None:
    location.discard(_file(name))


def new_id() -> str:
    return f"{stamp()}-{secrets.token_hex(2)}"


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
