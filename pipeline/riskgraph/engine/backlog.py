"""Work that is waiting, and how it is fused into batches."""

import math
from collections import deque
from dataclasses import dataclass, field
from typing import Any

from riskgraph.engine.workload import RESULT_BYTES, Workload
from riskgraph.fitting.sharing import FitGroup
from riskgraph.planning.split_index import Job, TrainingRows

# A task costs a few milliseconds, so a batch aims to be much longer, and shorter only near the end.
_LONGEST, _SHORTEST = 0.25, 0.03
# Rows larger than this are scattered, and not sent inside the graph.
LARGE_ROWS = 500_000


@dataclass(eq=False)
class Order:
    """A job in progress. `nodes` holds its stages that are tasks of their own, and where each was put.

    `losses` counts the workers that were lost while they ran it.
    """

    bench: Workload
    job: Job
    units: deque[FitGroup]
    is_begun: bool = False
    losses: int = 0
    nodes: dict[int, tuple[Any, str]] = field(default_factory=dict)
    scattered_rows: Any = None

    @property
    def rows(self) -> TrainingRows:
        return self.bench.index.training_rows(self.job.train)

    @property
    def rows_bytes(self) -> int:
        training_set = self.bench.index.training_sets[self.job.train]
        return len(training_set.rows.packed) + sum(len(test.packed) for test in training_set.tests)


@dataclass(eq=False)
class Load:
    """What one task does. Unless `is_whole`, it is part of a single job, whose stages other tasks share."""

    parts: list[tuple[Order, list[FitGroup]]]
    seconds: float
    is_whole: bool


class Backlog:
    """A worker stays with one job, whose stages it holds, and helps with others' only at the end."""

    def __init__(self, jobs: list[tuple[Workload, Job]]) -> None:
        # Larger training sets go first, so that the last tasks are short ones.
        jobs = sorted(jobs, key=lambda pair: -len(pair[0].index.training_sets[pair[1].train].rows))
        self._fresh = deque(Order(bench, job, deque(bench.units(job))) for bench, job in jobs)
        self._begun: dict[str, Order] = {}
        self.units = sum(len(order.units) for order in self._fresh)

    def put_back(self, order: Order, units: list[FitGroup], losses: int = 0) -> None:
        if units:
            self.units += len(units)
            if order.units and not losses:
                order.units.extendleft(reversed(units))
            else:
                again = Order(order.bench, order.job, deque(units), losses=order.losses + losses)
                again.nodes, again.is_begun = dict(order.nodes), bool(order.nodes)
                self._fresh.appendleft(again)

    def keep_workers(self, workers: set[str]) -> None:
        for order in (*self._begun.values(), *filter(lambda order: order.is_begun, self._fresh)):
            if any(home not in workers for _, home in order.nodes.values()):
                order.nodes = {}
        for worker in self._begun.keys() - workers:
            order = self._begun.pop(worker)
            if order.units and order not in self._begun.values():
                self._fresh.appendleft(order)

    def take(self, worker: str, threads: int) -> Load:
        order = self._begun.get(worker)
        if order is None or not order.units:
            order = (
                self._fresh.popleft()
                if self._fresh
                else max(self._begun.values(), key=lambda o: len(o.units))
            )
            self._begun[worker] = order
        bench = order.bench
        first = bench.repertoire.seconds(order.units[0])
        seconds_left = min(_LONGEST, max(_SHORTEST, first * self.units / (2 * threads))) if bench.share else 0
        units: list[FitGroup] = []
        bytes_left, seconds = RESULT_BYTES, 0.0
        while order.units:
            cost = bench.repertoire.seconds(order.units[0])
            bytes_left -= bench.result_bytes(order.job.train) * len(order.units[0])
            if units and (seconds + cost > seconds_left or bytes_left < 0 or not bench.share):
                break
            units.append(order.units.popleft())
            seconds += cost
        load = Load(
            [(order, units)], seconds, is_whole=bench.share and not order.is_begun and not order.units
        )
        order.is_begun = True
        if load.is_whole and not order.losses and math.isfinite(seconds):
            self._add_whole_jobs(load, seconds_left, bytes_left)
        self.units -= sum(len(units) for _, units in load.parts)
        return load

    def _add_whole_jobs(self, load: Load, seconds_left: float, bytes_left: int) -> None:
        bench, sent = load.parts[0][0].bench, load.parts[0][0].rows_bytes
        while (
            self._fresh and (order := self._fresh[0]).bench is bench and not (order.losses or order.is_begun)
        ):
            cost = sum(map(bench.repertoire.seconds, order.units)) + 0.0002  # for cutting its rows
            bytes_left -= bench.result_bytes(order.job.train) * len(order.job.recipes)
            sent += order.rows_bytes
            if load.seconds + cost > seconds_left or bytes_left < 0 or sent > LARGE_ROWS:
                return
            load.parts.append((self._fresh.popleft(), list(order.units)))
            load.seconds += cost
            order.units.clear()
