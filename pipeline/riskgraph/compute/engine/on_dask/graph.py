"""Tasks as a Dask graph: scattered data feeds shared pipeline steps, and those feed fits."""

import itertools
import pickle
import re
import time
import uuid
from collections.abc import Callable, Hashable, Iterator
from contextlib import AbstractContextManager, nullcontext
from typing import Any, NamedTuple

import dask
import numpy as np
from distributed import Future, span

from riskgraph.compute.engine.backlog import LARGE_ROWS, Task
from riskgraph.compute.engine.on_dask import on_worker
from riskgraph.compute.engine.on_dask.held_tables import HeldTable, TableMissingError
from riskgraph.compute.engine.on_dask.scheduler import GRAPH_BYTES, SchedulerLink, by_name
from riskgraph.compute.engine.on_dask.table_copies import TableCopies
from riskgraph.compute.engine.on_dask.workers import Workers
from riskgraph.compute.engine.placement import ORDINARY, Placement
from riskgraph.compute.fitting.fitter import steps_before
from riskgraph.compute.fitting.pickling import pack
from riskgraph.compute.fitting.workload import Workload
from riskgraph.describe.data import partitions
from riskgraph.describe.data.partitioned import Partitioned

# One worker may have to send this much to all the others together.
_FETCHED_BYTES = 64 * 2**20
_SCATTER_SECONDS, _SLOWEST_BYTES_A_SECOND = 10.0, 10e6


class Submitted(NamedTuple):
    """A task that the cluster has.

    `keys` are the task's own, and those of the steps before it. `allowed` is None for any worker.
    """

    task: Task
    future: Future
    keys: set[Any]
    is_isolated: bool
    allowed: list[str] | None
    time: float


class Graph:
    """Submits tasks to Dask, after scattering the data that they need. `is_risky` ones run in a child.

    A large table is not scattered, but held by the workers. `wake` is called when more of them have it.
    """

    def __init__(
        self,
        link: SchedulerLink,
        workers: Workers,
        placement: Placement,
        is_risky: Callable[[Task], bool],
        wake: Callable[[], None],
    ) -> None:
        self._link, self._workers, self._is_risky = link, workers, is_risky
        self._timeout, self._titles = placement.timeout, placement.titles
        # Dask's annotation for each span, so that all the tasks of a study, and of a model, are in one.
        self._spans: dict[tuple[str, ...], Any] = {}
        self._scattered: dict[Hashable, tuple[Any, Future]] = {}
        self._scattered_keys: set[Any] = set()
        # A key that is still live would return its old result, so every one is new.
        self._numbers, self._name = itertools.count(), uuid.uuid4().hex
        self._turn, self._wake = 0, wake
        self._tables: dict[Hashable, TableCopies] = {}
        self._allowed: list[str] | None = None
        self._scatter_seconds = _SCATTER_SECONDS

    def holders(self, workload: Workload) -> set[str] | None:
        """The workers that hold its table, or None if that is small, and goes wherever it is needed."""
        return None if (table := self._table(workload)) is None else table.holders()

    def submit(self, tasks: list[Task], copies: int, allowed: list[str] | None) -> Iterator[Submitted]:
        """Of one workload, whose data is first copied to as many as `copies` of the `allowed` workers."""
        named: dict[tuple[str, ...], list[Task]] = {}
        for task in tasks:
            named.setdefault(self._name_of(task), []).append(task)
        # Dask queues such tasks if they are over twice its threads, and then ignores where their data is.
        fewest = min(sum(map(_needs_only_shared_data, own)) for own in named.values())
        are_queued = fewest > 2 * sum(self._workers.threads.values()) and allowed is None
        self._allowed = allowed
        shared = self._shared(tasks[0].workload, copies, are_queued)
        for name, own in named.items():
            with self._in_span(name):
                submitted = list(self._submit(":".join(name), own, shared))
            yield from submitted

    def _submit(self, name: str, tasks: list[Task], shared: list[Future]) -> Iterator[Submitted]:
        plain: list[tuple[Task, bool, bytes]] = []
        size = 0
        for task in tasks:
            is_isolated = bool(self._timeout) or self._is_risky(task)
            pickled, inputs, step_keys = self._describe(task, is_isolated, shared)
            is_urgent = bool(task.lost_workers or task.jobs[0].models or task.demand.resources)
            is_tied = task.worker in self._workers.threads and not task.lost_workers
            if is_urgent or is_tied or inputs != [None]:
                allowed = [str(task.worker)] if is_tied else self._allowed
                options = {
                    "workers": allowed,
                    "priority": int(is_urgent),
                    "resources": dict(task.demand.resources),
                }
                future = self._one(on_worker.fit, name, shared, pickled, *inputs, **options)
                yield Submitted(
                    task, future, {future.key, *step_keys}, is_isolated, allowed, time.monotonic()
                )
                continue
            plain.append((task, is_isolated, pickled))
            if (size := size + len(pickled)) > GRAPH_BYTES:
                yield from self._many(name, plain, shared)
                plain, size = [], 0
        yield from self._many(name, plain, shared)

    def _name_of(self, task: Task) -> tuple[str, str]:
        """Its study and its models, in letters that Dask leaves whole and its pages show as they are."""
        models = task.models
        names = (
            self._titles.get(task.workload.table, "riskgraph"),
            "+".join(models[:3]) + "+" * (len(models) > 3),
        )
        study, model = (re.sub(r"[^\w.+]+", "_", name).strip("_")[:60] or "unnamed" for name in names)
        return study, model

    def _in_span(self, name: tuple[str, ...]) -> AbstractContextManager:
        if name not in self._spans:
            with self._in_span(name[:-1]) if len(name) > 1 else nullcontext(), span(name[-1]):
                self._spans[name] = dask.get_annotations()["span"]
        return dask.annotate(span=self._spans[name])

    def forget(self) -> None:
        for _, future in self._scattered.values():
            future.release()
        self._scattered.clear()
        for table in self._tables.values():
            table.close()
        self._tables.clear()

    def note_missing_table(self, error: TableMissingError, sent: Submitted) -> None:
        for table in self._tables.values():
            table.lacks(error.args[0], error.args[1], sent.time)

    def drop_missing_input(self, error: BaseException) -> bool:
        """Whether `error` is Dask's own, for scattered data that a worker was wrongly thought to hold.

        That data is then scattered anew when a task next needs it.
        """
        key = error.args[0] if type(error) is KeyError and error.args else None
        if not isinstance(key, str) or key not in self._scattered_keys:
            return False
        self._scattered = {each: sent for each, sent in self._scattered.items() if sent[1].key != key}
        return True

    def _describe(
        self, task: Task, is_isolated: bool, shared: list[Future]
    ) -> tuple[bytes, list[Future | None], set[Any]]:
        """The task as `on_worker.fit` takes it, its inputs, and the keys of all the steps before it."""
        first = task.jobs[0]
        steps: dict[int, Future] = {}
        keys: set[Any] = set()
        # Of a large table, each step's output would be a large copy for Dask to hold, and to move.
        is_large = self._table(task.workload) is not None
        if task.is_part and not (
            is_isolated or first.models or task.worker or is_large or task.demand != ORDINARY
        ):
            for group in first.groups:
                if len(path := steps_before(task.workload, group)) > 1:
                    steps[path[-1]] = self._step(task, path, shared)
                    keys.update(task.inputs[step].key for step in path[1:] if step in task.inputs)
                    # Groups come in the order of their steps, so no later one needs the others.
                    for step in task.inputs.keys() - {"rows", *path}:
                        del task.inputs[step]
        rows = self._large_rows(task)
        jobs = task.jobs if rows is None else [first._replace(rows=None)]  # type: ignore[arg-type]
        pickled = pickle.dumps((jobs, list(steps), is_isolated, self._timeout, task.threads), protocol=5)
        return pickled, [rows, *steps.values()], keys

    def _step(self, task: Task, path: tuple[int, ...], shared: list[Future]) -> Future:
        if not _is_live(task.inputs.get(path[-1])):
            if len(path) > 2:
                before: Future | bytes = self._step(task, path[:-1], shared)
            else:
                before = self._large_rows(task) or pickle.dumps(task.jobs[0].rows)
            task.inputs[path[-1]] = self._one(
                on_worker.prepare, f"{self._name_of(task)[0]}:prepare", shared, path, before
            )
        return task.inputs[path[-1]]

    def _large_rows(self, task: Task) -> Future | None:
        if task.jobs[0].rows.packed_bytes <= LARGE_ROWS:
            return None
        if not _is_live(task.inputs.get("rows")):
            (task.inputs["rows"],) = self._scatter([task.jobs[0].rows])
        return task.inputs["rows"]

    def _one(
        self, function: Callable[..., Any], name: str, shared: list[Future], *arguments: Any, **placement: Any
    ) -> Future:
        key = f"{name}-{self._name}", next(self._numbers)
        return self._link.client.submit(
            by_name(function),
            *arguments,
            shared=shared,
            key=key,
            **self._placement() | placement,
        )

    def _many(
        self, name: str, tasks: list[tuple[Task, bool, bytes]], shared: list[Future]
    ) -> Iterator[Submitted]:
        """Dask queues many tasks of one name with the same few inputs, and gives them to any free worker."""
        if not tasks:
            return
        name = f"{name}-{uuid.uuid5(uuid.NAMESPACE_OID, str([each.key for each in shared])).hex}"
        futures = self._link.client.map(
            by_name(on_worker.fit),
            # Dask hashes what it maps: an array directly, but bytes by way of their text, which is slow.
            [np.frombuffer(pickled, np.uint8) for _, _, pickled in tasks],
            [None] * len(tasks),
            shared=shared,
            key=[(name, next(self._numbers)) for _ in tasks],
            **self._placement(),
        )
        allowed = self._allowed
        for (task, is_isolated, _), future in zip(tasks, futures, strict=True):
            yield Submitted(task, future, {future.key}, is_isolated, allowed, time.monotonic())

    def _placement(self) -> dict[str, Any]:
        return {"workers": self._allowed, "fifo_timeout": "0 ms"}

    def _table(self, workload: Workload) -> TableCopies | None:
        source = workload.table.source
        if not isinstance(source, Partitioned) and source.nbytes <= partitions.LARGE_BYTES:
            return None
        key = source.partitions.token if isinstance(source, Partitioned) else source.identity
        if key not in self._tables:
            self._tables[key] = TableCopies(self._link, self._workers, source, self._wake)
        return self._tables[key]

    def _shared(self, workload: Workload, copies: int, are_queued: bool) -> list[Future]:
        parts = workload.parts()
        sources = dict(zip(parts.keys, parts, strict=True))
        if (table := self._table(workload)) is not None:
            view = parts.features.for_workers() if isinstance(parts.features, Partitioned) else None
            sources[parts.features.identity] = HeldTable(table.token, view)
        known = self._scattered
        if missing := [each for each in sources if each not in known or not _is_live(known[each][1])]:
            futures = self._scatter([sources[each] for each in missing], copies, are_queued)
            known |= {each: (workload, future) for each, future in zip(missing, futures, strict=True)}
        return [known[each][1] for each in sources]

    def _scatter(self, values: list[Any], copies: int = 1, are_queued: bool = False) -> list[Future]:
        """Raises OSError if the worker leaves or does not answer. The next try goes to another."""
        link, packed, workers = self._link, list(map(pack, values)), list(self._workers.threads)
        size = sum(part.nbytes for each in packed for part in each)
        patience = self._scatter_seconds + size / _SLOWEST_BYTES_A_SECOND
        self._turn += 1
        to = workers[self._turn % len(workers)]
        call = link.begin(link.client.scatter, packed, workers=[to], hash=False, timeout=_SCATTER_SECONDS)
        if not link.has_ended(call, patience):
            call.cancel()
            self._scatter_seconds *= 1.5
            raise TimeoutError(f"The worker {to} did not take the data within {patience:.0f} s.")
        futures = call.result()
        self._scattered_keys.update(future.key for future in futures)
        if (copies := min(copies, len(workers))) > 1 and not (are_queued and size * copies < _FETCHED_BYTES):
            # Dask gives the first tasks only to workers that hold their data. The rest fetch it themselves.
            link.has_ended(
                link.begin(link.client.replicate, futures, n=copies, workers=workers), patience / 3
            )
        return futures


def _needs_only_shared_data(task: Task) -> bool:
    first = task.jobs[0]
    has_steps = task.is_part and any(len(steps_before(task.workload, each)) > 1 for each in first.groups)
    return not (
        has_steps
        or task.demand.resources
        or task.lost_workers
        or task.worker
        or first.models
        or first.rows.packed_bytes > LARGE_ROWS
    )


def _is_live(future: Future | None) -> bool:
    return future is not None and future.status in ("pending", "finished")
