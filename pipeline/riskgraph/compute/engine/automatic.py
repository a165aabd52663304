"""The executor for a study that names no cluster: it begins in this process, and moves on if that pays."""

import logging
import threading
import time
from collections.abc import Sequence
from typing import TYPE_CHECKING

import joblib

from riskgraph.compute.engine import kept_cluster
from riskgraph.compute.engine.backlog import Backlog
from riskgraph.compute.engine.executor import Finished
from riskgraph.compute.engine.in_process import InProcessExecutor
from riskgraph.compute.engine.runnable import RunnablePlan
from riskgraph.compute.planning.split_index import Job
from riskgraph.describe.models.anatomy import parameters

if TYPE_CHECKING:
    from riskgraph.compute.engine.on_dask.dispatch import DaskExecutor

# Above these, one fit might take all the caller's memory: a kernel matrix of 10,000 rows is 0.8 GB.
_MOST_ROWS, _MOST_CELLS = 10_000, 2_000_000
# The seconds of work left that repay starting the local cluster, and using one that is running.
_WORTH_A_START, _WORTH_SENDING = 4.0, 0.2
# A first fit also imports and warms up, so no start is decided before this many seconds of fits.
_WARM_UP = 0.5
_LOOK_SECONDS = 0.03


def is_safe_here(plan: RunnablePlan) -> bool:
    """Whether its fits can be trusted not to crash, fill or write to the caller's process."""
    table = plan.index.table
    cells = getattr(table.X, "nnz", None) or len(table) * getattr(table.X, "shape", (0, 100))[-1]
    return (
        len(table) <= _MOST_ROWS
        and cells <= _MOST_CELLS
        and plan.recipes.prints.has_only_core_code
        and not any(_is_verbose(each.recipe.estimator) for each in plan.recipes.sharing.entries.values())
    )


def cluster_pays(spent: float, left: float, is_running: bool) -> bool:
    """From the seconds of work done and waiting. A search of many short rounds never has much waiting."""
    if is_running:
        return left > _WORTH_SENDING or spent > _WORTH_A_START
    return (spent > _WARM_UP and left > _WORTH_A_START) or spent > 2 * _WORTH_A_START


def _is_verbose(estimator: object) -> bool:
    return any(name.endswith("verbose") and value for name, value in parameters(estimator).items())


class AutomaticExecutor:
    """A thread watches the work that is left, so that one long fit here does not hold up the cluster.

    That thread starts the cluster, and drives it until the caller's own fit has finished.
    """

    def __init__(self, fits: int, wait: float) -> None:
        self._fits, self._wait = fits, wait
        self._backlog = Backlog()
        self._plans: set[RunnablePlan] = set()
        self._here = InProcessExecutor(self._backlog)
        self._there: DaskExecutor | None = None
        self._finished: list[Finished] = []
        self._error: Exception | None = None
        self._began = self._task_began = time.monotonic()
        self._processor_began = time.process_time()
        self._starting = threading.Lock()
        self._stop = threading.Event()
        self._watcher = threading.Thread(target=self._watch, daemon=True)
        self._watcher.start()

    def submit(self, plan: RunnablePlan, jobs: Sequence[Job]) -> None:
        self._plans = self._plans | {plan}
        self._backlog.add(plan, jobs)

    def collect(self) -> list[Finished]:
        # Importing Dask beside a busy thread takes many times as long as waiting for it.
        with self._starting:
            self._task_began = time.monotonic()
        if self._there is None:
            return self._here.collect()
        self._end_watch()
        if self._error is not None:
            raise self._error
        finished, self._finished = self._finished, []
        return finished or self._there.collect()

    def close(self) -> None:
        self._end_watch()
        self._here.close()
        if self._there is not None:
            self._there.close()

    def _end_watch(self) -> None:
        if self._watcher.is_alive():
            self._stop.set()
            if self._there is not None:
                self._there.wake()
            self._watcher.join()

    def _watch(self) -> None:
        try:
            self._there = self._cluster_when_it_pays()
        except Exception as error:
            logging.getLogger("riskgraph").warning("The study stays in this process, on one core: %s", error)
        try:
            while self._there is not None and not self._stop.is_set():
                self._finished += self._there.collect()
        except Exception as error:
            self._error = error

    def _cluster_when_it_pays(self) -> "DaskExecutor | None":
        while True:
            if self._stop.wait(_LOOK_SECONDS):
                return None
            if self._pays():
                break
        if joblib.cpu_count() < 2:
            return None
        with self._starting:
            for plan in self._plans:
                _ = plan.recipes.pickled
            from riskgraph.compute.engine.on_dask.dispatch import DaskExecutor

            there = DaskExecutor(self._backlog, None, self._fits, self._wait)
        try:
            while not there.has_workers():
                if self._stop.wait(_LOOK_SECONDS):
                    there.close()
                    return None
        except BaseException:
            there.close()
            raise
        return there

    def _pays(self) -> bool:
        now, backlog = time.monotonic(), self._backlog
        # The fit in hand is the only clue to those that have not been timed. A family is timed as a whole.
        untimed = (now - self._task_began) * backlog.groups / max(1, backlog.fits)
        # Time lost to other programs does not count, since more processes would not win it back.
        spent = min(time.process_time() - self._processor_began, now - self._began)
        left = backlog.seconds(untimed) * spent / (now - self._began)
        return backlog.groups > 0 and cluster_pays(spent, left, kept_cluster.is_running())
