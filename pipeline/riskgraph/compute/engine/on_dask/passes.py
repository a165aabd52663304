"""Passes over a table's partitions, made by the workers if they can read them, and else by the driver."""

import concurrent.futures
import itertools
import logging
import pickle
import uuid
import weakref
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
from distributed import Client, Future, KilledWorker

from riskgraph.compute.engine.on_dask import held_tables
from riskgraph.compute.engine.on_dask.scheduler import GRAPH_BYTES, TICK, SchedulerLink, by_name
from riskgraph.compute.engine.on_dask.workers import Workers
from riskgraph.compute.fitting.pickling import pickled_rows
from riskgraph.describe.data.partitions import Calls, Partitions

# Ahead of any fit, which would keep the table waiting.
PRIORITY = 10
# For each client, the tokens of the partitions that its workers have failed to read.
_out_of_reach: weakref.WeakKeyDictionary[Client, set[str]] = weakref.WeakKeyDictionary()


def is_in_reach(client: Client, partitions: Partitions) -> bool:
    return partitions.token not in _out_of_reach.get(client, ())


def note_failure(client: Client, partitions: Partitions, error: BaseException) -> None:
    """If the fault is the data's, the driver will meet it too, and report it."""
    logging.getLogger("riskgraph").info("A worker could not read a partition, so the driver does: %r", error)
    if not isinstance(error, KilledWorker):
        _out_of_reach.setdefault(client, set()).add(partitions.token)


def submit_pass(
    client: Client,
    libraries: dict[str, str],
    partitions: Partitions,
    function: Callable[[Any, Any], Any],
    places: Sequence[int] | None,
    calls: list[tuple[int, Any]],
    after: dict[str, Future] | None = None,
) -> list[list[Future]]:
    """A task for each call, on any worker; or on each worker that `after` names, once its future is done."""
    pickled = pickle.dumps((libraries, pickled_rows((partitions.reader(), places, function))))
    sent = client.submit(bytes, pickled, key=f"reader-{uuid.uuid4().hex}", priority=PRIORITY)
    computed = [partitions.computed(number) for number, _ in calls]
    if any(each is not None for each in computed):
        computed = client.compute(computed, priority=PRIORITY - 1)
    arguments = [np.frombuffer(pickled_rows(call), np.uint8) for call in calls]
    batch_of = np.cumsum([each.nbytes for each in arguments]) // GRAPH_BYTES
    by_worker = []
    for address, before in after.items() if after else [("", None)]:
        name, futures = f"read-{uuid.uuid4().hex}", []
        for _, batch in itertools.groupby(range(len(calls)), batch_of.__getitem__):
            own = list(batch)
            futures += client.map(
                by_name(held_tables.on_partition),
                *([each[place] for place in own] for each in (arguments, computed)),
                [before] * len(own),
                sent=sent,
                key=[(name, place) for place in own],
                workers=[address] if address else None,
                priority=PRIORITY,
            )
        by_worker.append(futures)
    return by_worker


def map_partitions(
    link: SchedulerLink,
    workers: Workers,
    partitions: Partitions,
    function: Callable[[Any, Any], Any],
    places: Sequence[int] | None,
    calls: Calls,
) -> Iterator[Any]:
    """As `Partitions.map`, on a cluster."""
    client, left = link.client, list(calls)
    futures = []
    if is_in_reach(client, partitions):
        (futures,) = submit_pass(client, workers.libraries, partitions, function, places, left)
    try:
        while futures:
            call = link.begin(client.gather, futures[0])
            while not link.has_ended(call, TICK):
                workers.refresh()
            try:
                answer = call.result()
            except (Exception, concurrent.futures.CancelledError) as error:
                note_failure(client, partitions, error)
                break
            futures.pop(0).release()
            del left[0]
            yield pickle.loads(answer)
    finally:
        for future in futures:
            future.release()
    yield from partitions.map(function, places, left)
