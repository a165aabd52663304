"""The executor that keeps a Dask cluster supplied with tasks, and sends again whatever is lost."""

import concurrent.futures
import itertools
import logging
import math
import queue
import time
from collections import defaultdict, deque
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import replace
from functools import cache
from typing import Any

from distributed import Future, KilledWorker

from riskgraph.compute.engine.backlog import Backlog, Finished, Task
from riskgraph.compute.engine.cluster import connect
from riskgraph.compute.engine.on_dask.graph import Graph, Submitted
from riskgraph.compute.engine.on_dask.held_tables import TableMissingError
from riskgraph.compute.engine.on_dask.needs import Needs
from riskgraph.compute.engine.on_dask.on_worker import received
from riskgraph.compute.engine.on_dask.room import Room
from riskgraph.compute.engine.on_dask.scheduler import TICK, SchedulerLink
from riskgraph.compute.engine.on_dask.workers import Workers
from riskgraph.compute.engine.placement import Demand
from riskgraph.compute.fitting.result import FitResult
from riskgraph.compute.fitting.sharing import SharingPlan
from riskgraph.compute.fitting.workload import Job, Workload
from riskgraph.compute.planning.status import Failure, Status
from riskgraph.errors import RunError

_TASK_SECONDS = 1.0
_MOST_LOST_WORKERS = 10
_MOST_SETBACKS = 20
_log = logging.getLogger("riskgraph")


class DaskExecutor:
    """Fits on a Dask cluster.

    `given` is as for `connect`. `wait` is how long the cluster may be silent, or have no workers.
    """

    def __init__(self, backlog: Backlog, given: Any, fits: int, wait: float) -> None:
        with ExitStack() as stack:
            client, self._lease = connect(given, fits, stack)
            self._stack = stack.pop_all()
        self._backlog, self._link = backlog, SchedulerLink(client, wait)
        self._workers = Workers(self._link, wait, is_local=self._lease is not None)
        self._graph = Graph(
            self._link, self._workers, backlog.placement, self._is_risky, lambda: self._events.put(None)
        )
        self._room = Room(self._link, self._workers, is_local=self._lease is not None)
        self._needs = Needs(
            self._link,
            self._workers,
            backlog.placement,
            wait,
            is_growing=getattr(given, "make", None) is not None,
        )
        # Recipes that have ended a process; and those on a worker that was lost, until they finish elsewhere.
        self._crashers: defaultdict[SharingPlan, set[int]] = defaultdict(set)
        self._suspects: defaultdict[SharingPlan, set[int]] = defaultdict(set)
        self._submitted: dict[Future, Submitted] = {}
        # A future that has ended, or a gathering that has ended with its futures, or None to wake up.
        self._events: queue.SimpleQueue[Any] = queue.SimpleQueue()
        self._finished: list[Finished] = []
        self._calls_for_workers: list[Future] = []
        self._setbacks = 0

    def submit(self, workload: Workload, jobs: Sequence[Job]) -> None:
        self._workers.libraries |= workload.sharing.prints.libraries
        self._needs.add(workload)
        self._room.task_bytes = self._needs.usual_bytes
        self._backlog.add(workload, jobs)

    def collect(self) -> list[Finished]:
        self._watch_workers()
        self._top_up()
        self._take_events()
        self._top_up()
        finished, self._finished = self._finished, []
        return finished

    def close(self) -> None:
        with self._stack:
            if self._lease is not None and self._submitted:
                self._lease.retire()  # Dask cannot stop a fit that is running
            for future in [*self._submitted, *self._calls_for_workers]:
                future.release()
            self._submitted.clear()
            self._graph.forget()

    def slots(self, demand: Demand) -> int:
        if not (self._workers.threads or self._submitted or self.has_workers()):
            self._call_for_workers()
        if demand.resources:
            return self._workers.slots(demand.resources)
        return -(-sum(self._workers.threads.values()) // demand.threads)

    def has_workers(self) -> bool:
        self._workers.refresh()
        return bool(self._workers.threads)

    def _top_up(self) -> None:
        if not (threads := sum(self._workers.threads.values())):
            self._call_for_workers()
            return
        self._needs.check(self._backlog.first_tasks)
        self._backlog.placement.on_sent()
        # A submission costs more than a task, so a large cluster is topped up several tasks at a time.
        if not any(self._room.is_there_for(each.demand, threads // 8) for each in self._backlog.first_tasks):
            return
        copies, tasks, allowed = self._backlog.groups, deque[Task](), cache(self._workers_for)
        while ready := [
            each.demand
            for each in self._backlog.first_tasks
            if self._room.is_there_for(each.demand)
            and self._workers.can_run(each.demand.resources, allowed(each.workload))
        ]:
            tasks.append(self._backlog.take(threads, _TASK_SECONDS, ready[0]))
            self._room.count(tasks[-1], 1)
        # On a small table, threads would spend their time waiting for each other.
        is_last = len({task.workload for task in tasks}) == 1 and not self._backlog.groups
        # On a busy machine lent threads can be far slower than one, which a budget cannot foretell.
        if (
            is_last
            and self._backlog.placement.deadline == math.inf
            and self._graph.holders(tasks[0].workload)
        ):
            self._room.lend(tasks, allowed(tasks[0].workload))
        unsent = set(tasks)
        try:
            for workload, of_workload in itertools.groupby(tasks, lambda task: task.workload):
                for each in self._graph.submit(list(of_workload), copies, allowed(workload)):
                    unsent.remove(each.task)
                    self._submitted[each.future] = each
                    each.future.add_done_callback(self._events.put)
        except (OSError, KeyError, concurrent.futures.CancelledError) as error:  # a worker has just left
            for task in reversed([task for task in tasks if task in unsent]):
                self._room.count(task, -1)
                self._backlog.put_back(task)
            self._set_back(error)

    def _workers_for(self, workload: Workload) -> list[str] | None:
        """Those that its tasks may go to, or None for any. It may be that none holds its table yet."""
        if (holders := self._graph.holders(workload)) is None:
            return self._workers.allowed
        able = [
            each
            for each in self._needs.with_memory(workload)
            if each in self._workers.threads and each in holders
        ]
        return self._workers.allowed if len(able) == len(self._workers.threads) else able

    def _call_for_workers(self) -> None:
        """Data can be scattered only to a worker, and an adaptive cluster starts one only for a task."""
        if self._lease is None:
            calls = self._calls_for_workers = [each for each in self._calls_for_workers if not each.done()]
            calls += [self._link.client.submit(time.sleep, TICK, pure=False) for _ in range(2 - len(calls))]

    def _take_events(self) -> None:
        try:
            events = [self._events.get(timeout=TICK if self._workers.threads else TICK / 5)]
        except queue.Empty:
            return
        while not self._events.empty():
            events.append(self._events.get())
        ended = [event for event in events if isinstance(event, Future)]
        for call, futures in (event for event in events if isinstance(event, tuple)):
            ended += self._accept(call, futures)
        ended = [future for future in ended if future in self._submitted]
        if ready := [future for future in ended if future.status == "finished"]:
            gathering = self._link.begin(self._link.client.gather, ready)
            gathering.add_done_callback(lambda call: self._events.put((call, ready)))
        if others := set(ended).difference(ready):
            self._recover(others)

    def _accept(self, call: concurrent.futures.Future, futures: list[Future]) -> list[Future]:
        """Returns the futures that must be looked at again, as one of them was lost on its way."""
        try:
            answers = call.result()
        except (Exception, concurrent.futures.CancelledError) as error:
            self._set_back(error)
            return futures
        self._setbacks = 0
        for future, answer in zip(futures, answers, strict=True):
            if future in self._submitted and isinstance(answer, TableMissingError):
                self._graph.note_missing_table(answer, self._submitted[future])
                self._backlog.put_back(self._withdraw(future))
                self._watch_workers(now=True)
            elif future in self._submitted:
                task, (by_job, worker) = self._withdraw(future), received(answer)
                self._finished += self._backlog.settle(task, by_job, worker)
                self._note_crashes(task, [result for results in by_job for result in results])
        return []

    def _is_risky(self, task: Task) -> bool:
        risky = self._crashers[task.workload.sharing] | self._suspects[task.workload.sharing]
        return bool(task.lost_workers or (risky and risky.intersection(task.recipes)))

    def _note_crashes(self, task: Task, results: list[FitResult]) -> None:
        sharing = task.workload.sharing
        crashed = {each.recipe for each in results if each.failure and each.failure.status == Status.CRASHED}
        if task.lost_workers:
            self._suspects[sharing].difference_update(each.recipe for each in results)
        if new := crashed - self._crashers[sharing]:
            self._crashers[sharing] |= new
            self._send_again(
                lambda each: (
                    each.task.workload.sharing is sharing
                    and not each.is_isolated
                    and not each.future.done()
                    and not new.isdisjoint(each.task.recipes)
                )
            )

    def _recover(self, futures: set[Future]) -> None:
        """From futures that raised, lost their inputs, or are being computed again."""
        self._watch_workers(now=True)
        error: BaseException | None = None
        for future in filter(self._submitted.__contains__, futures):
            if future.status not in ("error", "cancelled"):
                future.add_done_callback(self._events.put)
                continue
            error = self._error_of(future)
            if isinstance(error, KilledWorker):
                self._suspect(self._withdraw(future))
                continue
            if self._graph.drop_missing_input(error):
                self._submitted[future].task.inputs.clear()
                self._backlog.put_back(self._withdraw(future))
                continue
            is_explained = isinstance(error, concurrent.futures.CancelledError) or (
                self._submitted[future].allowed is None and self._workers.distrust_unchecked()
            )
            if isinstance(error, RunError) and not is_explained:
                raise error
            if not is_explained:
                raise RunError(
                    f"The cluster could not run a task ({type(error).__name__}: {error}). Check that its "
                    "workers have the same riskgraph as this machine: riskgraph doctor."
                ) from error
            self._backlog.put_back(self._withdraw(future))
        if error is not None:
            self._set_back(error)

    def _error_of(self, future: Future) -> BaseException:
        if future.status == "error":
            return self._link.ask(future.exception) or concurrent.futures.CancelledError()
        return concurrent.futures.CancelledError()

    def _watch_workers(self, now: bool = False) -> None:
        client, workers = self._link.client, self._workers
        stuck_before = workers.stuck
        gone = workers.refresh(now) if self._submitted or self._backlog.groups else set()
        for address in gone:
            _log.info("The worker %s has gone.", address)
            # Dask passes a lost worker's tasks on, where one that crashes would take more workers down.
            held = {
                key
                for _, event in self._link.ask(client.get_events, address)
                if isinstance(event, dict) and not event.get("expected")
                for key in event.get("processing-tasks", ())
            }
            lost = [f for f, each in self._submitted.items() if not held.isdisjoint(each.keys)]
            self._needs.note_loss(address, [self._submitted[future].task for future in lost])
            for future in lost:
                if future.status != "finished":
                    self._suspect(self._withdraw(future))
        # Dask would keep such a task for ever, in case a worker for it came.
        if gone or workers.stuck:
            self._send_again(
                lambda each: (
                    (each.allowed is not None or bool(each.task.demand.resources))
                    and not each.future.done()
                    and not workers.can_run(each.task.demand.resources, each.allowed)
                )
            )
        if stuck := workers.stuck - stuck_before:
            processing = self._link.ask(client.processing, list(stuck))
            held = {key for keys in processing.values() for key in keys}
            self._send_again(lambda each: not held.isdisjoint(each.keys))

    def _send_again(self, is_wanted: Callable[[Submitted], bool]) -> None:
        for future in [future for future, each in self._submitted.items() if is_wanted(each)][::-1]:
            task = self._withdraw(future)
            task.inputs.clear()
            self._backlog.put_back(replace(task, worker=None))

    def _withdraw(self, future: Future) -> Task:
        task = self._submitted.pop(future).task
        future.release()
        self._room.count(task, -1)
        return task

    def _suspect(self, task: Task) -> None:
        """It may be what ended its worker, so it runs again in a child process."""
        task.inputs.clear()
        lost = task.lost_workers + 1
        if lost > _MOST_LOST_WORKERS:
            failure = Failure(Status.CRASHED, f"Its worker was lost {lost} times as it ran.")
            for job in task.jobs:
                results = [
                    FitResult(job.rows.number, each, math.nan, failure=failure) for each in job.recipes
                ]
                self._finished.append((task.workload, results))
            return
        self._suspects[task.workload.sharing].update(task.recipes)
        # From the second loss on, groups go one by one, so that none is blamed for another.
        singles = [job._replace(groups=deque([group])) for job in task.jobs for group in job.groups]
        self._backlog.put_back(replace(task, jobs=singles if lost > 1 else task.jobs, lost_workers=lost))

    def _set_back(self, error: BaseException) -> None:
        _log.info("Work is sent again after %r.", error)
        self._setbacks += 1
        if self._setbacks > _MOST_SETBACKS + 2 * sum(self._workers.threads.values()):
            raise RunError(
                f"The cluster keeps losing work ({error!r}). Look at its workers' logs."
            ) from error
        self._watch_workers(now=True)
