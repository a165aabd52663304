"""Keeps every worker busy with a bounded amount of work, and sends again whatever is lost."""

import pickle
import queue
import time
from collections import defaultdict
from collections.abc import Iterator
from concurrent.futures import CancelledError
from dataclasses import dataclass

from distributed import Client, Future, KilledWorker

from riskgraph.engine.backlog import Backlog, Load
from riskgraph.engine.demand import Demand
from riskgraph.engine.graph import Graph
from riskgraph.engine.workers import Workers
from riskgraph.engine.workload import Repertoire, Workload
from riskgraph.errors import RunError
from riskgraph.fitting.job_result import JobResult
from riskgraph.planning.split_index import Job
from riskgraph.planning.status import Failure, Status

_TICK = 0.25
# Behind tasks shorter than this, a second one waits on the worker to hide the trip there and back.
_SHORT = 0.5
_MOST_LOSSES = 10
_MOST_SETBACKS = 50


@dataclass(eq=False)
class _Flight:
    load: Load
    worker: str
    homes: set[str]


class Dispatcher:
    def __init__(self, client: Client, workers: Workers, timeout: float | None) -> None:
        self._workers, self._timeout = workers, timeout
        self._graph = Graph(client, timeout)
        self._flights: dict[Future, _Flight] = {}
        self._landed: queue.SimpleQueue[Future] = queue.SimpleQueue()
        self._backlog = Backlog([])
        self._results: list[tuple[Workload, JobResult]] = []
        self._setbacks = 0
        self._demand = None if workers.is_own else Demand(client)
        # Recipes that were running on a worker when it was lost, and have not finished anywhere since.
        self._suspects: defaultdict[Repertoire, set[int]] = defaultdict(set)

    def run(self, jobs: list[tuple[Workload, Job]]) -> Iterator[list[tuple[Workload, JobResult]]]:
        """Yields what has finished, which may be nothing, several times a second."""
        self._backlog = Backlog(jobs)
        self._workers.require({bench.repertoire for bench, _ in jobs})
        while self._backlog.units or self._flights or self._results:
            self._watch_workers()
            self._fill()
            self._show_demand()
            results, self._results = self._results, []
            yield results
            if self._flights:
                self._collect()
            elif self._backlog.units:
                time.sleep(_TICK)

    def abandon(self) -> None:
        for future in self._flights:
            future.release()
        self._flights.clear()
        self._backlog = Backlog([])
        self._show_demand()
        self._graph.forget()

    def _show_demand(self) -> None:
        if self._demand is not None:
            self._demand.show(self._backlog.units, sum(self._workers.threads.values()))

    def _fill(self) -> None:
        threads = self._workers.threads
        loads: dict[str, list[Load]] = {worker: [] for worker in threads}
        for flight in self._flights.values():
            loads.get(flight.worker, []).append(flight.load)
        total = sum(threads.values())
        for depth in (1, 2):
            for worker, own in loads.items():
                while len(own) < depth * threads[worker] and self._backlog.units:
                    if depth == 2 and (self._backlog.units < total or not all(map(_is_brief, own))):
                        break
                    own.append(self._backlog.take(worker, total))
                    if not self._launch(own[-1], worker):
                        return

    def _launch(self, load: Load, worker: str) -> bool:
        repertoire = load.parts[0][0].bench.repertoire
        risky = repertoire.crashers | self._suspects[repertoire]
        isolated = (
            self._timeout is not None
            or worker in self._workers.fragile
            or any(
                order.losses or (risky and not all(map(risky.isdisjoint, units)))
                for order, units in load.parts
            )
        )
        try:
            future, homes = self._graph.submit(load, worker, isolated)
        except (OSError, CancelledError, KeyError) as error:  # a worker left while data was on its way
            self._set_back(_Flight(load, "", set()), error)
            return False
        self._flights[future] = _Flight(load, worker, homes)
        future.add_done_callback(self._landed.put)
        return True

    def _collect(self) -> None:
        try:
            landed = [self._landed.get(timeout=_TICK)]
        except queue.Empty:
            return
        while not self._landed.empty():
            landed.append(self._landed.get())
        for future in landed:
            self._receive(future)

    def _receive(self, future: Future) -> None:
        patience = 2.0
        while (flight := self._flights.get(future)) is not None:
            try:
                blocks: list[JobResult] = pickle.loads(future.result(timeout=patience))
            except TimeoutError:
                # Either the result is large, or its worker has just gone.
                self._watch_workers(now=True)
                patience *= 2
            except (CancelledError, KilledWorker, OSError) as error:
                self._watch_workers(now=True)
                if self._flights.pop(future, None):
                    future.release()
                    self._set_back(flight, error)
            except RunError:
                raise
            except Exception as error:
                raise RunError(
                    f"The cluster could not run a task ({type(error).__name__}: {error}). Check that its "
                    "scheduler and workers have the same riskgraph as this machine: riskgraph doctor."
                ) from error
            else:
                del self._flights[future]
                self._accept(flight.load, blocks)

    def _accept(self, load: Load, blocks: list[JobResult]) -> None:
        self._setbacks = 0
        for place, (order, units) in enumerate(load.parts):
            if place < len(blocks):
                block, repertoire = blocks[place], order.bench.repertoire
                repertoire.learn(block.seconds)
                if order.losses:
                    self._suspects[repertoire].difference_update(block.seconds)
                repertoire.crashers.update(r for r, f in block.failures.items() if f.status == Status.CRASHED)
                self._results.append((order.bench, block))
                units = [unit for unit in units if unit[0] not in block.seconds]
            self._backlog.put_back(order, units)

    def _watch_workers(self, now: bool = False) -> None:
        if not self._workers.refresh(now):
            return
        present = self._workers.present
        self._backlog.keep_workers(present)
        for future, flight in list(self._flights.items()):
            if not flight.homes <= present:
                del self._flights[future]
                future.release()
                self._put_back(flight, is_suspect=True)

    def _set_back(self, flight: _Flight, error: BaseException) -> None:
        self._setbacks += 1
        if self._setbacks > _MOST_SETBACKS + 2 * sum(self._workers.threads.values()):
            raise RunError(
                f"The cluster keeps losing work ({error!r}). Look at its workers' logs."
            ) from error
        self._watch_workers(now=True)
        self._put_back(flight, is_suspect=isinstance(error, KilledWorker))

    def _put_back(self, flight: _Flight, is_suspect: bool) -> None:
        """A suspect may be what ended its worker, so it runs again in a child process."""
        for order, units in flight.load.parts:
            order.nodes = {}
            recipes = [recipe for unit in units for recipe in unit]
            if not is_suspect:
                self._backlog.put_back(order, units)
            elif order.losses < _MOST_LOSSES:
                self._suspects[order.bench.repertoire].update(recipes)
                # From the second loss on they go one by one, so that none is blamed for another.
                for group in [[unit] for unit in units] if order.losses else [units]:
                    self._backlog.put_back(order, group, losses=1)
            else:
                failure = Failure(Status.CRASHED, f"Its worker was lost {order.losses + 1} times as it ran.")
                block = JobResult(order.job.train, failures=dict.fromkeys(recipes, failure))
                self._results.append((order.bench, block))


def _is_brief(load: Load) -> bool:
    return load.seconds <= _SHORT and not load.parts[0][0].losses
