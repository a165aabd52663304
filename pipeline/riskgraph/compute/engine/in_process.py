"""The executor that fits in the caller's own process, and leaves it as it was."""

import os
import threading
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial

import numpy as np

from riskgraph.compute.engine.backlog import Backlog, Finished
from riskgraph.compute.fitting.fitter import Fitter, GroupFitter, do_jobs
from riskgraph.compute.fitting.workload import Job, Workload
from riskgraph.compute.planning.split_index import TrainingRows

# Between tasks the driver saves, shows progress, and may move the rest to a cluster.
_TASK_SECONDS = 0.1
# Python does not show these unless it is asked to.
_QUIET = (DeprecationWarning, PendingDeprecationWarning, ImportWarning, ResourceWarning)
# Warning filters and the global random generators belong to the whole process.
_one_at_a_time: "dict[int, threading.RLock]" = {}


class InProcessExecutor:
    """Fits in the calling thread, a short task at a time.

    With a `timeout`, or if it `is_isolated`, it fits in a child process, which may be stopped or crash.
    """

    def __init__(self, backlog: Backlog, timeout: float | None = None, is_isolated: bool = False) -> None:
        self._backlog, self._timeout = backlog, timeout
        self._is_isolated = is_isolated or timeout is not None
        self._last: tuple[Workload, int, GroupFitter] | None = None

    def submit(self, workload: Workload, jobs: Sequence[Job]) -> None:
        self._backlog.add(workload, jobs)

    def collect(self) -> list[Finished]:
        if (task := self._backlog.take(threads=1, longest=_TASK_SECONDS)) is None:
            return []
        with _as_on_a_worker():
            by_job = do_jobs(task.workload, task.jobs, partial(self._fitter, task.workload), _TASK_SECONDS)
        return self._backlog.settle(task, by_job)

    def close(self) -> None:
        self._last = None

    def _fitter(self, workload: Workload, rows: TrainingRows) -> GroupFitter:
        """The last one is kept, with its prepared rows, for a job that takes several tasks."""
        if self._last is None or self._last[:2] != (workload, rows.number):
            fitter: GroupFitter = Fitter(workload, rows, {})
            if self._is_isolated:
                from riskgraph.compute.fitting.processes.isolation import IsolatedFitter

                fitter = IsolatedFitter(workload.parts(), rows, self._timeout)
            self._last = workload, rows.number, fitter
        return self._last[2]


@contextmanager
def _as_on_a_worker() -> Iterator[None]:
    """A caller who has turned warnings into errors, or off, must get the same fits and notices."""
    numpy_defaults = np.errstate(divide="warn", over="warn", invalid="warn", under="ignore")
    # By process, since a fork may have copied a lock that another thread held.
    lock = _one_at_a_time.setdefault(os.getpid(), threading.RLock())
    with lock, warnings.catch_warnings(action="always"), numpy_defaults:
        for category in _QUIET:
            warnings.simplefilter("ignore", category)
        yield
