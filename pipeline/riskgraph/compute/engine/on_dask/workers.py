"""Which workers a cluster has, and whether they can be trusted with the driver's fits."""

import logging
import platform
import threading
import time
import warnings
import weakref
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, Any

from distributed import Client

from riskgraph.compute.engine.on_dask.scheduler import SchedulerLink
from riskgraph.errors import RunError

if TYPE_CHECKING:
    from distributed import Client

_REFRESH = 0.5
# A worker that has paused for lack of memory, and runs nothing, is given up after this long.
_STUCK = 5.0
# Work begins without the workers' versions if they take longer than this. Each task checks them too.
_CHECK_SECONDS = 15.0
# The local cluster's workers start together, and each should get the data. One that is later fetches it.
_JOIN_SECONDS = 10.0
# For each client, the libraries that each of its workers was found to have, so that it is asked only once.
_found_alike: weakref.WeakKeyDictionary[Client, dict[str, dict[str, str]]] = weakref.WeakKeyDictionary()


def differences(client: "Client", libraries: dict[str, str], addresses: Iterable[str]) -> dict[str, str]:
    """For each worker that answers, how it differs in words; "" if it does not."""
    python = platform.python_version()

    def run(function: Callable[[], Any], workers: Iterable[str]) -> dict[str, Any]:
        return client.run(function, workers=list(workers), on_error="ignore")

    # Code that travels by value can crash another release of Python, so that is asked first.
    pythons = run(platform.python_version, addresses)
    foreign = {
        address: _describe({"Python": python}, {"Python": version})
        for address, version in pythons.items()
        if version.split(".")[:2] != python.split(".")[:2]
    }
    answers = run(_version_finder(list(libraries)), pythons.keys() - foreign.keys())
    return foreign | {address: _describe(libraries, there) for address, there in answers.items()}


def own_difference(libraries: dict[str, str]) -> str:
    """How this process differs from the driver, whose `libraries` these are."""
    return _describe(libraries, _version_finder(list(libraries))())


def _version_finder(names: list[str]) -> Callable[[], dict[str, str]]:
    # An inner function travels by value, to workers that may lack riskgraph itself.
    def versions() -> dict[str, str]:
        import importlib

        found = {}
        for name in names:
            try:
                version = getattr(importlib.import_module(name), "__version__", None)
                found[name] = version if isinstance(version, str) else "any"
            except Exception:
                found[name] = ""
        return found

    return versions


def _describe(here: dict[str, str], there: dict[str, str]) -> str:
    names = {"sklearn": "scikit-learn"}
    return "; ".join(
        f"{names.get(name, name)} {there[name] or 'missing'}, where this machine has {version or 'it'}"
        for name, version in here.items()
        if there[name] not in (version, "any")
    )


class Workers:
    """Keeps track of a cluster's workers, and checks their libraries unless it is the local one.

    `present` has the scheduler's account of each, and `gone` its last of those that have left. `threads`
    holds those that can take work, and `stuck` those that are paused with nothing running.
    """

    def __init__(self, link: SchedulerLink, wait: float, is_local: bool) -> None:
        self._link, self._wait, self._is_local = link, wait, is_local
        self.threads: dict[str, int] = {}
        self.stuck: set[str] = set()
        self.libraries: dict[str, str] = {}
        self.present: dict[str, Any] = {}
        self.gone: dict[str, Any] = {}
        self._alike = _found_alike.setdefault(link.client, {})
        self._unlike: dict[str, str] = {}
        self._check: _VersionCheck | None = None
        self._is_wary = False
        self._has_begun = False
        self._active: dict[str, float] = {}
        self._refreshed = 0.0
        self._created = time.monotonic()
        self._unusable_since: float | None = None

    @property
    def allowed(self) -> list[str] | None:
        """The workers that a task may go to, or None for any, as is usual."""
        return None if self.threads.keys() >= self.present.keys() - self._paused() else list(self.threads)

    def slots(self, resources: tuple[tuple[str, float], ...], among: Iterable[str] | None = None) -> int:
        """How many tasks that need these resources can run at once."""
        return sum(
            min(worker["nthreads"], *(int(worker["resources"].get(name, 0) // n) for name, n in resources))
            for worker in map(self.present.__getitem__, self.threads if among is None else among)
        )

    def can_run(self, resources: tuple[tuple[str, float], ...], among: Iterable[str] | None) -> bool:
        """Whether any of them, or of all, is there with these resources, and is not stuck."""
        usable = self.present.keys() - self.stuck
        usable = usable if among is None else usable.intersection(among)
        return bool(self.slots(resources, usable) if resources else usable)

    def distrust_unchecked(self) -> bool:
        """Stops using unchecked workers after a task has raised. Returns whether one could be the cause."""
        self._is_wary = True
        return bool(self._unlike) or not all(map(self._is_alike, self.present))

    def refresh(self, now: bool = False) -> set[str]:
        """Asks the scheduler for its workers, and returns those that have gone since the last time."""
        # The scheduler's answer grows with the cluster.
        interval = max(_REFRESH, len(self.present) / 200)
        if not now and self.threads and time.monotonic() - self._refreshed < interval:
            return set()
        present = self._link.workers()
        if self._are_joining(len(present)):
            return set()
        before, self.present = self.present, present
        self._check_versions()
        moment = self._refreshed = time.monotonic()
        takes_unchecked = not self._is_wary and (self.threads or moment - self._created > _CHECK_SECONDS)
        trusted = {
            address: worker
            for address, worker in self.present.items()
            if self._is_alike(address) or (takes_unchecked and address not in self._unlike)
        }
        self._active = {
            address: moment if _is_active(worker) else self._active.get(address, moment)
            for address, worker in trusted.items()
        }
        self.stuck = {address for address, active in self._active.items() if moment - active > _STUCK}
        self.threads = {a: each["nthreads"] for a, each in trusted.items() if each["status"] == "running"}
        if len(self.stuck) < len(trusted):
            self._unusable_since = None
            self._has_begun |= any(map(self._is_alike, trusted))
        elif self._unusable_since is None:
            # Only from now, since an adaptive cluster may have shrunk while the driver was busy.
            self._unusable_since = moment
        elif moment - self._unusable_since > self._wait:
            raise self._none_usable()
        self.gone |= (
            gone := {address: worker for address, worker in before.items() if address not in present}
        )
        return set(gone)

    def _are_joining(self, present: int) -> bool:
        if not self._is_local or self._has_begun or time.monotonic() - self._created > _JOIN_SECONDS:
            return False
        cluster: Any = self._link.client.cluster
        return present < len(cluster.worker_spec)

    def _paused(self) -> set[str]:
        return {address for address, worker in self.present.items() if worker["status"] != "running"}

    def _is_alike(self, address: str) -> bool:
        return self._is_local or self._alike.get(address, {}).items() >= self.libraries.items()

    def _check_versions(self) -> None:
        for gone in self._alike.keys() - self.present.keys():
            self._alike.pop(gone, None)
        new = {each for each in self.present if not self._is_alike(each) and each not in self._unlike}
        if self._check is None and new:
            self._check = _VersionCheck(self._link.client, dict(self.libraries), new)
        if self._check is not None:
            self._check.join(0 if self.threads else _REFRESH)
            if not self._check.is_alive():
                check, self._check = self._check, None
                self._judge(check)

    def _judge(self, check: "_VersionCheck") -> None:
        for address, difference in check.found.items():
            if not difference:
                self._alike[address] = self._alike.get(address, {}) | check.libraries
                continue
            self._unlike[address] = difference
            if not self._has_begun:
                raise RunError(self._differs(address))
            # One that joins late is no reason to stop the others.
            warnings.warn(f"{self._differs(address)} The run goes on without it.", stacklevel=1)

    def _differs(self, address: str) -> str:
        return (
            f"The worker {address} has {self._unlike[address]}. Its results could differ from those "
            "that are cached and recorded. Install the same versions on the workers, and restart them."
        )

    def _none_usable(self) -> RunError:
        longer = "wait longer with `wait` in the workflow's cluster section, or RISKGRAPH_WAIT."
        if not self.present:
            return RunError(f"The cluster has had no workers for {self._wait:g} s. Start some, or {longer}")
        if unlike := next((address for address in self._unlike if address in self.present), None):
            return RunError(self._differs(unlike))
        state = "been paused for lack of memory" if self._active else "not answered"
        return RunError(f"The cluster's workers have {state} for {self._wait:g} s. Restart them, or {longer}")


class _VersionCheck(threading.Thread):
    """Asks new workers for their versions. That takes seconds, in which the others must be kept busy."""

    def __init__(self, client: Client, libraries: dict[str, str], addresses: set[str]) -> None:
        super().__init__(daemon=True)
        self._client, self.libraries, self._addresses = client, libraries, addresses
        self.found: dict[str, str] = {}
        self.start()

    def run(self) -> None:
        try:
            self.found = differences(self._client, self.libraries, self._addresses)
        except Exception as error:
            logging.getLogger("riskgraph").info("The workers will be asked their versions again: %r", error)


def _is_active(worker: dict[str, Any]) -> bool:
    return worker["status"] == "running" or bool(worker["metrics"].get("task_counts", {}).get("executing"))
