"""A small file that a run in progress keeps up to date, for anyone who can read the store."""

import contextlib
import datetime
import json
import os
import secrets
import socket
import time
from typing import Any

import psutil

from riskgraph.errors import RunError
from riskgraph.keep.store.format import RUN_PATTERN
from riskgraph.keep.store.location import StoreLocation, stamp, time_of

BEAT_SECONDS = 2.0
# Long enough for a busy driver, and for two machines whose clocks differ a little.
SILENT_SECONDS = 60


class Heartbeat:
    def __init__(self, location: StoreLocation) -> None:
        self._location, self._name = location, f"{stamp()}-{secrets.token_hex(2)}"
        self._beaten: float | None = None

    @property
    def is_due(self) -> bool:
        return self._beaten is None or time.monotonic() - self._beaten > BEAT_SECONDS

    def beat(self, state: str, **facts: Any) -> None:
        """`state` is "running", "failed" or "interrupted"."""
        self._beaten = time.monotonic()
        status = {
            "state": state,
            "updated": stamp(),
            "host": socket.gethostname(),
            "process": os.getpid(),
            **facts,
        }
        with contextlib.suppress(RunError):  # the cache's next write reports a store that has gone bad
            self._location.publish(_file(self._name), json.dumps(status).encode())

    def finish(self, study: str | None = None) -> None:
        """Removes this one, and those of the same study's attempts that stopped."""
        if self._beaten is not None:
            self._location.discard(_file(self._name))
        with contextlib.suppress(RunError):
            for name, status in read_heartbeats(self._location).items():
                if status.get("study") == study and status["state"] != "running":
                    self._location.discard(_file(name))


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
