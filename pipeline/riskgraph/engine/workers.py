"""Which workers a cluster has, and whether they can be trusted with the client's fits."""

import contextlib
import threading
import time
import warnings
from collections.abc import Iterable
from typing import Any

from distributed import Client, Worker

from riskgraph.engine.versions import differences
from riskgraph.engine.workload import Repertoire
from riskgraph.errors import RunError

_REFRESH = 0.5
# A worker that has paused for lack of memory, and runs nothing, is given up after this long.
_STUCK = 5.0


class Workers:
    """`threads` holds the workers that can take work, and `present` those that may yet finish some.

    Those of a cluster that we started need no check. The `fragile` would not come back from a crash.
    """

    def __init__(self, client: Client, wait: float, is_own: bool) -> None:
        self._client, self._wait, self.is_own = client, wait, is_own
        self.present: set[str] = set()
        self.threads: dict[str, int] = {}
        self.fragile: set[str] = set()
        self._libraries: dict[str, str] = {}
        self._differences: dict[str, str] = {}
        self._check: _Check | None = None
        self._has_begun = False
        self._active: dict[str, float] = {}
        self._refreshed = 0.0
        self._last_seen = time.monotonic()

    def require(self, repertoires: Iterable[Repertoire]) -> None:
        libraries = {name: v for each in repertoires for name, v in each.prints.libraries.items()}
        if not libraries.keys() <= self._libraries.keys():
            self._libraries |= libraries
            self._differences, self._check, self._refreshed = {}, None, 0.0
        self._last_seen = time.monotonic()

    def refresh(self, now: bool) -> bool:
        """Whether any worker has gone since the last time."""
        if not now and self.threads and time.monotonic() - self._refreshed < _REFRESH:
            return False
        found = self._ask_scheduler()
        alike = found if self.is_own else self._alike(found)
        moment = self._refreshed = time.monotonic()
        self._active = {
            address: moment if _is_active(worker) else self._active.get(address, moment)
            for address, worker in alike.items()
        }
        present = {address for address, active in self._active.items() if moment - active < _STUCK}
        self.threads = {a: worker["nthreads"] for a, worker in alike.items() if worker["status"] == "running"}
        # Whoever runs workers as threads of this process has chosen speed over safety.
        members = getattr(self._client.cluster, "workers", {}).values()
        threads = {member.address for member in members if isinstance(member, Worker)}
        self.fragile = {a for a, worker in alike.items() if not worker["nanny"]} - threads
        if present:
            self._last_seen, self._has_begun = moment, True
        elif moment - self._last_seen > self._wait:
            raise self._none_usable(found)
        has_lost, self.present = bool(self.present - present), present
        return has_lost

    def _ask_scheduler(self) -> dict[str, Any]:
        if self._client.status == "running":
            found = self._client.scheduler_info(n_workers=-1).get("workers", {})
            if self._client.status == "running":
                return found
        raise RunError("The connection to the scheduler was lost. Start it, and run the same command again.")

    def _alike(self, found: dict[str, Any]) -> dict[str, Any]:
        known = self._differences = {a: text for a, text in self._differences.items() if a in found}
        if self._check is None and (new := found.keys() - known.keys()):
            self._check = _Check(self._client, dict(self._libraries), new)
        if self._check is not None:
            self._check.join(0 if "" in known.values() else _REFRESH)
            if not self._check.is_alive():
                self._judge(self._check.found)
                self._check = None
        return {address: worker for address, worker in found.items() if known.get(address) == ""}

    def _judge(self, answers: dict[str, str]) -> None:
        self._differences |= answers
        for address in filter(answers.get, answers):
            if not self._has_begun:
                raise RunError(self._differs(address))
            # One that joins late is no reason to stop the others.
            warnings.warn(f"{self._differs(address)} The run goes on without it.", stacklevel=1)

    def _differs(self, address: str) -> str:
        return (
            f"The worker {address} has {self._differences[address]}. Its results could differ from those "
            "that are cached and recorded. Install the same versions on the workers, and restart them."
        )

    def _none_usable(self, found: dict[str, Any]) -> RunError:
        longer = "wait longer with `wait` in the workflow's cluster section, or RISKGRAPH_WAIT."
        if not found:
            return RunError(f"The cluster has had no workers for {self._wait:g} s. Start some, or {longer}")
        if unlike := next(filter(self._differences.get, self._differences), None):
            return RunError(self._differs(unlike))
        state = "been paused for lack of memory" if self._active else "not answered"
        return RunError(f"The cluster's workers have {state} for {self._wait:g} s. Restart them, or {longer}")


class _Check(threading.Thread):
    """A new worker takes seconds to import the libraries, and the others must be kept busy meanwhile."""

    def __init__(self, client: Client, libraries: dict[str, str], addresses: set[str]) -> None:
        super().__init__(daemon=True)
        self._question = client, libraries, addresses
        self.found: dict[str, str] = {}
        self.start()

    def run(self) -> None:
        with contextlib.suppress(Exception):  # those that have not answered are asked again
            self.found = differences(*self._question)


def _is_active(worker: dict[str, Any]) -> bool:
    return worker["status"] == "running" or bool(worker["metrics"].get("task_counts", {}).get("executing"))
