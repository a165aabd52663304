"""Turns loads into Dask tasks: scattered data feeds split nodes, then shared steps, then fits."""

import pickle
import uuid
from collections.abc import Callable
from typing import Any

from distributed import Client, Future

from riskgraph.engine import tasks
from riskgraph.engine.backlog import LARGE_ROWS, Load, Order
from riskgraph.engine.tasks import Batch, Parcel, Piece
from riskgraph.engine.workload import Workload
from riskgraph.fitting.fitter import steps_before

_SCATTER_SECONDS = 5


class Graph:
    """Every task is tied to one worker. One that crashes it is then not passed on to crash the others."""

    def __init__(self, client: Client, timeout: float | None) -> None:
        self._client, self._timeout = client, timeout
        self._scattered: dict[int, tuple[Any, Future]] = {}

    def submit(self, load: Load, worker: str, isolated: bool) -> tuple[Future, set[str]]:
        """The task, and the workers that it depends on."""
        first = load.parts[0][0]
        shared = self._shared(first.bench, worker)
        is_large = first.rows_bytes > LARGE_ROWS
        stages: dict[int, Future] = {}
        homes = {worker}
        if not load.is_whole and not isolated:
            for unit in load.parts[0][1]:
                path = steps_before(first.bench.whole, unit)
                stages[path[-1]] = self._node(first, path, shared, worker)
                homes.update(first.nodes[step][1] for step in path)
            # Later units come in the order of their steps, so only this path can be of use to them.
            first.nodes = {step: first.nodes[step] for step in path}
        pieces = [
            (Piece(order.job.train, units, order.job.models), None if is_large else order.rows)
            for order, units in load.parts
        ]
        batch = pickle.dumps(Batch(pieces, list(stages), isolated, self._timeout))
        large = self._rows(first, worker) if is_large else None
        return self._task(tasks.fit, worker, *shared, batch, large, *stages.values()), homes

    def forget(self) -> None:
        for _, future in self._scattered.values():
            future.release()
        self._scattered.clear()

    def _node(self, order: Order, path: tuple[int, ...], shared: tuple[Future, ...], worker: str) -> Future:
        if path[-1] not in order.nodes:
            if len(path) == 1:
                node = self._task(tasks.split, worker, *shared, self._rows(order, worker), path[0])
            else:
                before = self._node(order, path[:-1], shared, worker)
                node = self._task(tasks.transform, worker, shared[2], before, path[-1])
            order.nodes[path[-1]] = node, worker
        return order.nodes[path[-1]][0]

    def _task(self, function: Callable[..., Any], worker: str, *arguments: Any) -> Future:
        # A key that is still live would return its old result.
        key = f"{function.__name__}-{uuid.uuid4().hex}"
        return self._client.submit(function, *arguments, key=key, workers=[worker], allow_other_workers=False)

    def _shared(self, bench: Workload, worker: str) -> tuple[Future, Future, Future]:
        X, rest, sharing = bench.index.table.X, bench.all_but_features, bench.repertoire.sealed
        return (
            self._placed(X, Parcel(X), worker),
            self._placed(rest, Parcel(rest, bench.token), worker),
            self._placed(sharing, sharing, worker),
        )

    def _placed(self, source: Any, value: Any, worker: str) -> Future:
        known = self._scattered.get(id(source))
        if known is None or known[1].status != "finished":
            known = self._scattered[id(source)] = source, self._scatter(value, worker)
        return known[1]

    def _rows(self, order: Order, worker: str) -> Any:
        if order.rows_bytes <= LARGE_ROWS:
            return Parcel(order.rows)
        if order.scattered_rows is None or order.scattered_rows.status != "finished":
            order.scattered_rows = self._scatter(Parcel(order.rows), worker)
        return order.scattered_rows

    def _scatter(self, value: Any, worker: str) -> Future:
        """To a worker that has been checked: another may be unable to unpickle it."""
        return self._client.scatter([value], workers=[worker], hash=False, timeout=_SCATTER_SECONDS)[0]
