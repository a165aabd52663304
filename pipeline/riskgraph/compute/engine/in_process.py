"""The executor that fits in the caller's own process, and leaves it as it was."""

import os
import threading
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import numpy as np

from riskgraph.compute.engine.backlog import Backlog
from riskgraph.compute.engine.executor import Finished
from riskgraph.compute.engine.runnable import RunnablePlan
from riskgraph.compute.engine.task import GroupFitter, do_jobs
from riskgraph.compute.fitting.fitter import Fitter
from riskgraph.compute.fitting.surroundings import surroundings
from riskgraph.compute.planning.split_index import Job, TrainingRows

# Between tasks the driver saves, shows progress, and may move the rest to a cluster.
_TASK_SECONDS = 0.1
# Python does not show these unless it is asked to.
_QUIET = (DeprecationWarning, PendingDeprecationWarning, ImportWarning, ResourceWarning)
# Warning filters and the global random generators belong to the whole process.
_one_at_a_time: "dict[int, threading.RLock]" = {}


class InProcessExecutor:
    """With a `timeout`, or if it `is_isolated`, it fits in a child process, which may be stopped or crash."""

    def __init__(self, backlog: Backlog, timeout: float | None = None, is_isolated: bool = False) -> None:
        self._backlog, self._timeout = backlog, timeout
        self._is_isolated = is_isolated or timeout is not None
        self._last: tuple[RunnablePlan, int, GroupFitter] | None = None

    def submit(self, plan: RunnablePlan, jobs: Sequence[Job]) -> None:
        self._backlog.add(plan, jobs)

    def collect(self) -> list[Finished]:
        if (task := self._backlog.take(threads=1, longest=_TASK_SECONDS)) is None:
            return []
        with _as_on_a_worker(), surroundings(task.plan.recipes.sharing):
            results = do_jobs(task.jobs, lambda rows: self._fitter(task.plan, rows), _TASK_SECONDS)
        return self._backlog.settle(task, results)

    def close(self) -> None:
        self._last = None

    def _fitter(self, plan: RunnablePlan, rows: TrainingRows) -> GroupFitter:
        """The last one is kept, with its prepared rows, for a job that takes several tasks."""
        if self._last is None or self._last[:2] != (plan, rows.number):
            fitter: GroupFitter = Fitter(plan.workload, rows, {})
            if self._is_isolated:
                from riskgraph.compute.fitting.processes.isolation import IsolatedFitter

                fitter = IsolatedFitter(plan.workload, plan.token, plan.recipes.pickled, rows, self._timeout)
            self._last = plan, rows.number, fitter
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
