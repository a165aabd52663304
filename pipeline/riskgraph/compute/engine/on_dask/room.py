"""Whether a cluster has room for a further task, and which tasks are lent its idle cores."""

from collections import Counter
from collections.abc import Collection

import psutil

from riskgraph.compute.engine.backlog import Task
from riskgraph.compute.engine.on_dask.scheduler import DRIVER_PREFIX, SchedulerLink
from riskgraph.compute.engine.on_dask.workers import Workers
from riskgraph.compute.engine.placement import Demand
from riskgraph.compute.fitting.threads import Threads, can_borrow

# The look-ahead for each thread. An adaptive cluster grows while it sees over 5 s of work a thread.
_FEWEST_AHEAD, _MOST_AHEAD, _SECONDS_AHEAD = 3, 20, 10.0
# Beyond the fewest tasks, no more results than this may wait on the workers for a slow driver.
_BYTES_AHEAD = 256 * 2**20
_SHARE_OF_MEMORY = 0.8


class Room:
    """Keeps count of the tasks that the cluster has. Each on the local cluster may take `task_bytes`."""

    def __init__(self, link: SchedulerLink, workers: Workers, is_local: bool) -> None:
        self._link, self._workers, self._is_local = link, workers, is_local
        self.task_bytes = 0.0
        self._by_resources: Counter[tuple] = Counter()
        self._seconds, self._bytes, self._extra_threads = 0.0, 0, 0

    def count(self, task: Task, sign: int) -> None:
        self._by_resources[task.demand.resources] += sign
        self._seconds += sign * task.seconds
        self._bytes += sign * task.result_bytes
        self._extra_threads += sign * (task.threads.number - 1) * (not task.demand.resources)

    def is_there_for(self, demand: Demand, spare: int = 0) -> bool:
        """Tasks that wait for a resource leave the room of the others alone."""
        tasks, threads = self._by_resources[demand.resources], sum(self._workers.threads.values())
        if demand.resources:
            return tasks < _FEWEST_AHEAD * self._workers.slots(demand.resources)
        if not tasks:
            return True
        if self._is_local and (at_once := self._most_in_memory()) < threads and tasks >= at_once:
            return False
        # Dask counts one thread for any task, and would start those that wait beside one that takes several.
        if demand.threads > 1 or self._extra_threads:
            return tasks + self._extra_threads + demand.threads <= threads
        if (tasks := tasks + spare) < _FEWEST_AHEAD * threads:
            return True
        # Until some fit has been timed, a look-ahead in seconds means nothing.
        is_short = 1e-6 < self._seconds < _SECONDS_AHEAD * (threads - spare / 4)
        is_small = tasks < _MOST_AHEAD * threads and self._bytes < _BYTES_AHEAD
        return not self._is_local and is_short and is_small

    def lend(self, tasks: Collection[Task], allowed: list[str] | None) -> None:
        """Shares the idle cores among the last `tasks`, each of which is then tied to a worker.

        They have been counted, and are not yet submitted.
        """
        threads, present = self._workers.threads, self._workers.present
        if self._by_resources.total() + self._extra_threads >= sum(threads.values()):
            return
        if not tasks or not all(map(_may_borrow, tasks)):
            return
        # Other clients' tasks count too, but not a submitted study's driver, which holds no thread.
        busy = {
            address: [key for key in keys if not str(key).startswith(DRIVER_PREFIX)]
            for address, keys in self._link.ask(self._link.client.processing).items()
        }
        idle = {address: max(0, count - len(busy.get(address, ()))) for address, count in threads.items()}
        by_host: Counter[str] = Counter()
        for address, count in idle.items():
            by_host[present[address]["host"]] += count
        share = (by_host.total() - self._extra_threads) // len(tasks)
        free = [address for address in allowed or threads if idle[address]]
        for task in tasks if share > 1 and len(free) >= len(tasks) else ():
            free.remove(address := max(free, key=lambda each: by_host[present[each]["host"]]))
            count = max(1, min(share, by_host[host := present[address]["host"]]))
            by_host[host] -= count
            self._extra_threads += count - 1
            task.worker, task.threads = address, Threads(count, are_lent=True)

    def _most_in_memory(self) -> float:
        """The local cluster's workers may each take most of the machine."""
        return _SHARE_OF_MEMORY * psutil.virtual_memory().total // self.task_bytes if self.task_bytes else 1e9


def _may_borrow(task: Task) -> bool:
    """A curve does not, since it would keep the threads when it goes on later."""
    recipes = [task.workload.sharing.entries[number].recipe for number in task.recipes]
    is_free = task.demand == Demand() and task.worker is None and not task.lost_workers
    return is_free and all(each.curve is None and can_borrow(each.estimator) for each in recipes)
