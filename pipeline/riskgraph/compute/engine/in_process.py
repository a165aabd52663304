"""The executors that fit in the caller's own process: for good, or until a cluster would pay."""

import logging
import math
import os
import threading
import time
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import TYPE_CHECKING

import joblib
import numpy as np

from riskgraph.compute.engine import kept_cluster
from riskgraph.compute.engine.backlog import Backlog, Finished
from riskgraph.compute.engine.placement import Demand
from riskgraph.compute.fitting.fitter import Fitter
from riskgraph.compute.fitting.jobs import GroupFitter, do_jobs
from riskgraph.compute.fitting.threads import allowing
from riskgraph.compute.fitting.workload import Job, Workload
from riskgraph.compute.planning.split_index import TrainingRows
from riskgraph.estimators.layers import parameters

if TYPE_CHECKING:
    from riskgraph.compute.engine.on_dask.dispatch import DaskExecutor

# Between tasks the driver saves, shows progress, and may move the rest to a cluster.
_TASK_SECONDS = 0.1
# Python does not show these unless it is asked to.
_QUIET = (DeprecationWarning, PendingDeprecationWarning, ImportWarning, ResourceWarning)
# Warning filters and the global random generators belong to the whole process.
_one_at_a_time: "dict[int, threading.RLock]" = {}
# Above these, one fit might take all the caller's memory: a kernel matrix of 10,000 rows is 0.8 GB.
_MOST_ROWS, _MOST_CELLS = 10_000, 2_000_000
# The seconds of work left that repay starting the local cluster, and using one that is running.
_WORTH_A_START, _WORTH_SENDING = 4.0, 0.2
# The seconds left of a budget that repay starting it.
_LEAST_BUDGET = 12.0
# A first fit also imports and warms up, so no start is decided before this many seconds of fits.
_WARM_UP = 0.5
_LONG_TASK, _LOOK_SECONDS = 1.0, 0.03


class InProcessExecutor:
    """Fits in the calling thread, a short task at a time.

    With a `timeout`, or if it `is_isolated`, it fits in a child process, which may be stopped or crash.
    """

    def __init__(self, backlog: Backlog, is_isolated: bool = False) -> None:
        self._backlog, self._timeout = backlog, backlog.placement.timeout
        self._is_isolated = is_isolated or self._timeout is not None
        self._last: tuple[Workload, int, GroupFitter] | None = None

    def submit(self, workload: Workload, jobs: Sequence[Job]) -> None:
        self._backlog.add(workload, jobs)

    def collect(self) -> list[Finished]:
        if not (waiting := self._backlog.first_tasks):
            return []
        task = self._backlog.take(1, _TASK_SECONDS, waiting[0].demand)
        with _as_on_a_worker(), allowing(task.threads):
            by_job = do_jobs(task.workload, task.jobs, partial(self._fitter, task.workload), _TASK_SECONDS)
        return self._backlog.settle(task, by_job)

    def slots(self, demand: Demand) -> int:
        return 1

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


def has_time_to_start(deadline: float) -> bool:
    """Whether a budget that ends then would gain by starting the local cluster."""
    return deadline - time.monotonic() > _LEAST_BUDGET


def is_safe_here(workload: Workload, deadline: float = math.inf) -> bool:
    """Whether its fits can be trusted not to crash, fill or write to the caller's process.

    A budget of a few seconds begins no large fit. LightGBM is trusted then, or a cluster's start would take
    half of the time.
    """
    table, sharing = workload.table, workload.sharing
    is_brief = not (has_time_to_start(deadline) or kept_cluster.is_running())
    return (
        (is_brief or (len(table) <= _MOST_ROWS and table.source.cells <= _MOST_CELLS))
        and sharing.prints.has_only_code_of(*["lightgbm"] * is_brief)
        and not any(_is_verbose(each.recipe.estimator) for each in sharing.entries.values())
    )


def cluster_pays(spent: float, left: float, is_running: bool) -> bool:
    """From the seconds of work done and waiting. A search of many short rounds never has much waiting."""
    if is_running:
        return left > _WORTH_SENDING or spent > _WORTH_A_START
    return (spent > _WARM_UP and left > _WORTH_A_START) or spent > 2 * _WORTH_A_START


def _is_verbose(estimator: object) -> bool:
    return any(name.endswith("verbose") and value for name, value in parameters(estimator).items())


class AutomaticExecutor:
    """Fits in this process, and between tasks decides whether the rest should move to the local cluster."""

    def __init__(self, backlog: Backlog, fits: int, wait: float) -> None:
        self._fits, self._wait = fits, wait
        self._backlog = backlog
        self._workloads: set[Workload] = set()
        self._here = InProcessExecutor(self._backlog)
        self._there: DaskExecutor | None = None
        self._may_move, self._has_moved = True, False
        self._began, self._processor_began = time.monotonic(), time.process_time()
        self._last_task_seconds = 0.0

    def submit(self, workload: Workload, jobs: Sequence[Job]) -> None:
        self._workloads.add(workload)
        self._backlog.add(workload, jobs)

    def collect(self) -> list[Finished]:
        if self._may_move and not self._has_moved:
            try:
                self._move_if_it_pays()
            except Exception as error:
                message = "The study stays in this process, on one core: %s"
                logging.getLogger("riskgraph").warning(message, error)
                self.close()
                self._there, self._may_move = None, False
        if self._there is not None and self._has_moved:
            return self._there.collect()
        began = time.monotonic()
        finished = self._here.collect()
        self._last_task_seconds = time.monotonic() - began
        return finished

    def slots(self, demand: Demand) -> int:
        return self._there.slots(demand) if self._there is not None and self._has_moved else 1

    def close(self) -> None:
        self._here.close()
        if self._there is not None:
            self._there.close()

    def _move_if_it_pays(self) -> None:
        if self._there is None and self._pays():
            self._may_move = joblib.cpu_count() > 1
            if self._may_move:
                for workload in self._workloads:
                    _ = workload.sharing.pickled  # what cannot be pickled stays here
                from riskgraph.compute.engine.on_dask.dispatch import DaskExecutor

                self._there = DaskExecutor(self._backlog, None, self._fits, self._wait)
        if self._there is not None:
            # While the workers start, short tasks go on here. A long one would keep them idle.
            while not (has_workers := self._there.has_workers()) and self._last_task_seconds > _LONG_TASK:
                time.sleep(_LOOK_SECONDS)
            self._has_moved = has_workers

    def _pays(self) -> bool:
        backlog, passed = self._backlog, max(time.monotonic() - self._began, 1e-9)
        # The last task is the only clue to fits that have not been timed. A family is timed as a whole.
        untimed = self._last_task_seconds * backlog.groups / max(1, backlog.fits)
        # Time lost to other programs does not count, since more processes would not win it back.
        spent = min(time.process_time() - self._processor_began, passed)
        left = backlog.seconds(untimed) * spent / passed
        is_running, deadline = kept_cluster.is_running(), backlog.placement.deadline
        if deadline < math.inf:  # a budget gives out its work in small steps, until the time is up
            left = (deadline - time.monotonic()) * (spent > _WORTH_SENDING)
            if not (is_running or has_time_to_start(deadline)):
                return False
        return backlog.groups > 0 and cluster_pays(spent, left, is_running)
