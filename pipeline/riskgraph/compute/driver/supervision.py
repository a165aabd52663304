"""Keeps a store abreast of a run in progress, however long the run itself waits on its cluster."""

import contextlib
import threading
from collections.abc import Iterator
from contextvars import ContextVar
from typing import TYPE_CHECKING, Any

from riskgraph.compute.driver.progress import Progress
from riskgraph.compute.engine.signals import terminating_as_interrupt
from riskgraph.compute.fitting.job_result import JobResult
from riskgraph.credentials import without_credentials
from riskgraph.errors import RunError
from riskgraph.keep.store.heartbeat import Heartbeat
from riskgraph.keep.store.location import StoreLocation

if TYPE_CHECKING:
    from riskgraph.keep.store.cache import FitCache

_TICK = 0.5
_MOST_FAILURES = 5
_current: ContextVar["Supervisor | None"] = ContextVar("supervisor", default=None)


class Supervisor:
    """While the driver waits, a thread writes finished fits to the cache, and keeps the run's status fresh.

    Hold `cache_lock` to use the cache.
    """

    def __init__(self, location: StoreLocation | None) -> None:
        self.cache_lock = threading.RLock()
        self._location = location
        self._heartbeat = None if location is None else Heartbeat(location)
        self._study: str | None = None
        self._progress = Progress(0, show=False)
        self._cache: FitCache | None = None
        self._failures: list[str] = []
        self._has_ended = threading.Event()
        self._thread: threading.Thread | None = None

    def follow(self, study: str, progress: Progress, cache: "FitCache | None") -> None:
        self._study, self._progress, self._cache = self._study or study, progress, cache

    def start(self) -> None:
        """Called once there is something to fit, so that a run that is wholly cached pays nothing."""
        if self._location is not None and self._thread is None:
            self._beat("running")
            thread = threading.Thread(target=self._keep_up, daemon=True)
            thread.start()
            self._thread = thread

    def note_failures(self, result: JobResult) -> None:
        errors = [*self._failures, *(failure.error for failure in result.failures.values())]
        self._failures = list(dict.fromkeys(errors))[:_MOST_FAILURES]

    def save(self, now: bool = False) -> None:
        with self.cache_lock:
            if self._cache is not None:
                self._cache.flush(now)

    @contextlib.contextmanager
    def saving(self) -> Iterator[None]:
        """Saves at its end: before the cluster is closed, which an impatient user may not wait for."""
        try:
            yield
        except BaseException:
            with contextlib.suppress(RunError):
                self.save(now=True)
            raise
        self.save(now=True)

    def end(self, error: BaseException | None) -> None:
        self._has_ended.set()
        if self._thread is not None:
            self._thread.join()
        if self._heartbeat is None or self._location is None or self._study is None:
            return
        if error is None:
            self._heartbeat.finish(self._study)
        elif isinstance(error, Exception):
            self._beat("failed", error=without_credentials(str(error)))
        else:
            self._beat("interrupted")
            if self._cache is not None:
                error.add_note(f"Finished fits are kept in {self._location.shown!r}. The same call resumes.")

    def _keep_up(self) -> None:
        assert self._heartbeat is not None
        while not self._has_ended.wait(_TICK):
            if self._heartbeat.is_due:
                self._beat("running")
            # If the lock is held, the run is not waiting on its cluster.
            if self.cache_lock.acquire(blocking=False):
                try:
                    with contextlib.suppress(RunError):  # the run's own next `save` reports it
                        self.save()
                finally:
                    self.cache_lock.release()

    def _beat(self, state: str, **facts: Any) -> None:
        assert self._heartbeat is not None
        progress = self._progress
        facts |= {
            name: getattr(progress, name) for name in ("done", "total", "failed", "seconds_left", "leader")
        }
        self._heartbeat.beat(state, study=self._study, failures=self._failures, **facts)


@contextlib.contextmanager
def supervised(location: StoreLocation | None) -> Iterator[Supervisor]:
    """Inside another, it is that one: so a caller can have it last until the run is written."""
    if (outer := _current.get()) is not None:
        yield outer
        return
    supervisor = Supervisor(location)
    token = _current.set(supervisor)
    with terminating_as_interrupt():
        try:
            yield supervisor
        except BaseException as error:
            supervisor.end(error)
            raise
        else:
            supervisor.end(None)
        finally:
            _current.reset(token)
