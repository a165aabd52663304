"""Which workers a cluster has, and whether they can be trusted with the client's fits."""

import time
from collections.abc import Iterable

from distributed import Client

from riskgraph.engine.bench import Repertoire
from riskgraph.errors import RunError

_REFRESH = 0.5


class Workers:
    """`threads` holds the workers that can take work. Those of a cluster that we started need no check."""

    def __init__(self, client: Client, wait: float, is_own: bool) -> None:
        self._client, self._wait, self._is_own = client, wait, is_own
        self.present: set[str] = set()
        self.threads: dict[str, int] = {}
        self._libraries: dict[str, str] = {}
        self._checked: set[str] = set()
        self._refreshed = 0.0
        self._last_seen = time.monotonic()

    def require(self, repertoires: Iterable[Repertoire]) -> None:
        libraries = {name: v for each in repertoires for name, v in each.prints.libraries.items()}
        if not libraries.keys() <= self._libraries.keys():
            self._libraries |= libraries
            self._checked, self._refreshed = set(), 0.0
        self._last_seen = time.monotonic()

    def refresh(self, now: bool) -> bool:
        """Whether any worker has gone since the last time."""
        if not now and self.threads and time.monotonic() - self._refreshed < _REFRESH:
            return False
        found = self._client.scheduler_info(n_workers=-1).get("workers", {}) if self._is_connected() else {}
        if not self._is_connected():
            raise RunError(
                "The connection to the scheduler was lost. Start it, and run the same command again."
            )
        self._refreshed = time.monotonic()
        if found:
            self._last_seen = self._refreshed
        elif self._refreshed - self._last_seen > self._wait:
            raise RunError(
                f"The cluster has had no workers for {self._wait:g} s. Start some, or wait longer with "
                "`wait` in the workflow's cluster section, or RISKGRAPH_WAIT."
            )
        if new := found.keys() - self._checked:
            self._checked |= new if self._is_own else self._check(new)
        usable = {address: worker for address, worker in found.items() if address in self._checked}
        # A worker that is short of memory pauses, and would sit on its tasks.
        running = [address for address, worker in usable.items() if worker.get("status") != "paused"]
        self.threads = {address: usable[address]["nthreads"] for address in running or usable}
        has_lost, self.present = bool(self.present - found.keys()), set(found)
        return has_lost

    def _is_connected(self) -> bool:
        return self._client.status == "running"

    def _check(self, addresses: set[str]) -> set[str]:
        found = library_versions(self._client, list(self._libraries), addresses)
        for address, versions in found.items():
            if differences := describe_differences(self._libraries, versions):
                raise RunError(
                    f"The worker {address} has {differences}. Its results could differ from those that are "
                    "cached and recorded. Install the same versions on the workers, and restart them."
                )
        return set(found)


def library_versions(client: Client, names: list[str], addresses: Iterable[str]) -> dict[str, dict[str, str]]:
    """For each worker that answers, the version of each library; "" for one that it lacks."""

    # Defined here so that it travels by value, to workers that may lack riskgraph itself.
    def versions() -> dict[str, str]:
        import importlib

        found = {}
        for name in names:
            try:
                version = getattr(importlib.import_module(name), "__version__", None)
                found[name] = version if isinstance(version, str) else "any"
            except ImportError:
                found[name] = ""
        return found

    return client.run(versions, workers=list(addresses), on_error="ignore")


def describe_differences(here: dict[str, str], there: dict[str, str]) -> str:
    names = {"sklearn": "scikit-learn"}
    return "; ".join(
        f"{names.get(name, name)} {there[name] or 'missing'}, where this machine has {version or 'it'}"
        for name, version in here.items()
        if there[name] not in (version, "any")
    )
