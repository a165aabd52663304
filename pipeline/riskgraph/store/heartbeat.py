"""A small file that a run in progress keeps up to date, for anyone who can read the store."""

import contextlib
import json
import os
import secrets
import socket
import time
from typing import Any

from riskgraph.errors import RunError
from riskgraph.store.format import RUN_PATTERN
from riskgraph.store.place import Place, stamp

BEAT_SECONDS = 2.0


class Heartbeat:
    def __init__(self, place: Place) -> None:
        self._place, self._name = place, f"status/{stamp()}-{secrets.token_hex(2)}.json"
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
            self._place.publish(self._name, json.dumps(status).encode())

    def finish(self) -> None:
        if self._beaten is not None:
            self._place.discard(self._name)


def read_heartbeats(place: Place) -> dict[str, dict[str, Any]]:
    """By the time that each run began. A run that finished has none."""
    found = {}
    for name in place.sizes("status", RUN_PATTERN + r"\.json"):
        with contextlib.suppress(ValueError):
            found[name.removesuffix(".json")] = json.loads(place.read(f"status/{name}") or "")
    return found
