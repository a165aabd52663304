"""The record of a submitted study, by which its submitter, its drivers and whoever cancels it agree.

It is a row of numbered files, each of which can be created only once. Whoever would add the next must have
seen all before it. So a driver that has been replaced or cancelled can add no run, whatever the timing.
"""

import json
import re
import secrets
import threading
from typing import Any

from riskgraph.errors import RunError
from riskgraph.keep.store.location import StoreLocation
from riskgraph.keep.store.stored_run import METADATA, RUN_PATTERN

# The events. The first is that it was submitted, and the last that it ended.
SUBMITTED, DRIVER, CHECKED, RUN, ENDED = "submitted", "driver", "checked", "run", "ended"
Entry = dict[str, Any]


class JobLog:
    """One job's events, as far as this process has read them. Threads may share it."""

    def __init__(self, location: StoreLocation, job: str) -> None:
        self.location, self.job = location, job
        self.entries: list[Entry] = []
        self.lock = threading.RLock()

    def refresh(self) -> bool:
        """Reads what others have added, and returns whether there was any."""
        with self.lock:
            known = len(self.entries)
            while (content := self.location.read(name := self.file(len(self.entries)))) is not None:
                try:
                    entry = json.loads(content)
                    _ = entry["event"]
                except (ValueError, KeyError, TypeError) as error:
                    url = self.location.url(name)
                    raise RunError(f"The job's file {url!r} is damaged. Submit the study again.") from error
                self.entries.append(entry)
            return len(self.entries) > known

    def add(self, event: str, **facts: Any) -> bool:
        """Returns False, and adds nothing, if another has added an event that has not been read."""
        # The token tells this entry from an equal one of another's.
        entry = {"event": event, **facts, "token": secrets.token_hex(8)}
        with self.lock:
            if is_added := self.location.create(self.file(len(self.entries)), json.dumps(entry).encode()):
                self.entries.append(entry)
            return is_added

    def add_unless_ended(self, event: str, **facts: Any) -> bool:
        """Adds it after whatever others have added, and returns whether it did."""
        while True:
            self.refresh()
            if self.last(ENDED):
                return False
            if self.add(event, **facts):
                return True

    def all(self, event: str) -> list[Entry]:
        return [each for each in self.entries if each["event"] == event]

    def last(self, event: str) -> Entry:
        """Empty if there is none."""
        return next(reversed(self.all(event)), {})

    def discard(self) -> None:
        """Hides a job that never began. A cancellation stays, for a driver that may be starting."""
        is_cancelled = self.last(ENDED).get("state") == "cancelled"
        for number in range(1 if is_cancelled else len(self.entries)):
            self.location.discard(self.file(number))

    def file(self, number: int) -> str:
        return f"jobs/{self.job}.{number}.json"


def job_ids(location: StoreLocation) -> list[str]:
    """From the earliest."""
    return [name.removesuffix(".0.json") for name in location.names("jobs", RUN_PATTERN + r"\.0\.json")]


class Overruled(BaseException):
    """The job has been cancelled, or has another driver. No handler of a study's errors may catch it."""


class DriversLocation(StoreLocation):
    """A store as a job's driver writes it: a run becomes visible only once it is in the job's `log`."""

    def __init__(self, store: Any, job: str) -> None:
        super().__init__(store)
        self.log = JobLog(self, job)
        self._driver: Entry = {}

    def take_over(self, **facts: Any) -> bool:
        """Makes this process the job's one driver. Returns False if the job has ended."""
        if not self.log.add_unless_ended(DRIVER, **facts):
            return False
        self._driver = self.log.last(DRIVER)
        # The driver before may have died between recording a run and making it visible.
        if (last := self.log.last(RUN)) and self.read(f"runs/{last['run']}.zarr/{METADATA}") is not None:
            super().publish(f"runs/{last['run']}.json", last["marker"].encode())
        return True

    @property
    def is_overruled(self) -> bool:
        """As far as the log has been read."""
        return self.log.last(DRIVER) is not self._driver or self.log.last(ENDED).get("state") == "cancelled"

    def record(self, event: str, **facts: Any) -> None:
        with self.log.lock:
            if self.is_overruled or not self.log.add(event, **facts):
                raise Overruled

    def publish(self, name: str, content: bytes) -> None:
        if marker := re.fullmatch(rf"runs/({RUN_PATTERN})\.json", name):
            self.record(RUN, run=marker[1], marker=content.decode())
        super().publish(name, content)
