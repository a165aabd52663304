"""Whether a cluster's workers have the memory and the resources that a study needs, and what if not."""

import logging
import time
from collections import defaultdict
from collections.abc import Iterable

from riskgraph.compute.engine.backlog import Task
from riskgraph.compute.engine.on_dask.scheduler import SchedulerLink
from riskgraph.compute.engine.on_dask.workers import Workers
from riskgraph.compute.engine.placement import Placement, WorkerMemory
from riskgraph.compute.fitting.workload import Workload
from riskgraph.describe.data import partitions
from riskgraph.describe.data.table import Table
from riskgraph.errors import InputError, Notice, RunError, counted, listed

# A worker that vanishes when it was last seen this full was most likely ended by the system for it.
_NEARLY_FULL = 0.8


class Needs:
    """A need that was never met is an error at once, unless the cluster `is_growing`; others after `wait`."""

    def __init__(
        self, link: SchedulerLink, workers: Workers, placement: Placement, wait: float, is_growing: bool
    ) -> None:
        self._link, self._workers, self._placement = link, workers, placement
        self._wait, self._has_been_met = wait, is_growing
        self._memory: dict[Table, WorkerMemory] = {}
        self._unmet_since: float | None = None
        self._lost: defaultdict[Table, list[list[str]]] = defaultdict(list)

    @property
    def usual_bytes(self) -> float:
        return max((each.usual for each in self._memory.values()), default=0.0)

    def add(self, workload: Workload) -> None:
        if workload.table not in self._memory and workload.table.source.nbytes > partitions.LARGE_BYTES:
            self._memory[workload.table] = WorkerMemory.of(workload.index)

    def with_memory(self, workload: Workload) -> list[str]:
        least = self._memory[workload.table].least if workload.table in self._memory else 0
        return [a for a, each in self._workers.present.items() if (each["memory_limit"] or least) >= least]

    def check(self, waiting: Iterable[Task]) -> None:
        """Of the next tasks of each demand."""
        unmet = next(filter(None, map(self._unmet, waiting)), None)
        if unmet is None:
            self._has_been_met, self._unmet_since = True, None
            return
        if not self._has_been_met:
            raise InputError(unmet)
        self._unmet_since = self._unmet_since or time.monotonic()
        if time.monotonic() - self._unmet_since > self._wait:
            raise RunError(f"For {self._wait:g} s, no worker could make the next fits. {unmet}")

    def note_loss(self, address: str, tasks: list[Task]) -> None:
        """Leaves a notice if the worker, which had these tasks, was lost for lack of memory."""
        worker, client = self._workers.gone[address], self._link.client
        if not (tasks and (limit := worker["memory_limit"])):
            return
        restarts = self._link.ask(client.get_events, "worker-restart-memory")
        is_restarted = any(event.get("worker") == address for _, event in restarts)
        if not is_restarted and worker["metrics"].get("memory", 0) < _NEARLY_FULL * limit:
            return
        for table in {task.workload.table for task in tasks}:
            self._lost[table].append(
                [m for task in tasks if task.workload.table is table for m in task.models]
            )
            models = sorted({model for own in self._lost[table] for model in own})
            message = (
                f"{counted(len(self._lost[table]), 'worker')} ran out of memory ({limit / 1e9:.2g} GB) with "
                f"fits of {listed(models, 5)}. Those were made again, and any that failed again are in the "
                "run's failures. Give each worker more memory, as by starting fewer on a machine."
            )
            self._placement.notices[table] = Notice("worker_memory", message)
        logging.getLogger("riskgraph").warning("The worker %s ran out of memory.", address)

    def _unmet(self, task: Task) -> str | None:
        present, able = self._workers.present, self.with_memory(task.workload)
        if able and not (able := [each for each in able if each not in self._workers.stuck]):
            return "Those that have the memory for them are paused. Restart them."
        if not able:
            rows, least, usual = (f"{each / 1e9:.2f} GB" for each in self._memory[task.workload.table])
            most = max(each["memory_limit"] for each in present.values())
            return (
                f"A worker must have memory for one training set, which takes {rows}: at least {least}, and "
                f"usually {usual}; the largest has {most / 1e9:.2f} GB. Give each more, as by starting "
                "fewer on a machine, or use fewer rows or columns, or float32."
            )
        if (resources := task.demand.resources) and not self._workers.slots(resources, able):
            offered = sorted({str(dict(present[address]["resources"])) for address in able} - {"{}"})
            flag = " ".join(f"{name}={amount:g}" for name, amount in resources)
            model = task.workload.sharing.entries[task.recipes[0]].recipe.model
            return (
                f"resources[{model!r}] must be what some worker has; it is {dict(resources)}, and the "
                f"workers have {' or '.join(offered[:5]) or 'none'}. Start one with `dask worker --resources "
                f"{flag!r}` and pass client=, or leave the resources out."
            )
        return None
