"""What a Dask worker runs to read partitions, and to get a large table and hold it for a study's fits."""

import asyncio
import pickle
from typing import Any, NamedTuple

import numpy as np
from distributed import get_worker

from riskgraph.compute.engine.on_dask.workers import own_difference
from riskgraph.compute.fitting.pickling import pickled_rows
from riskgraph.compute.fitting.table_file import Handle, Mapped, TableFile
from riskgraph.describe.data.partitioned import Partitioned
from riskgraph.describe.data.source import FeatureSource
from riskgraph.errors import RunError

_WATCH_SECONDS = 0.5
# By the worker's address, since a process may have several, and the table's token.
_held: dict[tuple[str, str], TableFile] = {}


class TableMissingError(Exception):
    """A task came to a worker that does not hold its table. It has the worker's address and the token."""


class HeldTable(NamedTuple):
    """What stands for a large table's features in a task. `view` picks from the table's rows and columns."""

    token: str
    view: Partitioned | None

    def features(self) -> FeatureSource:
        whole = Mapped(_file(self.token))
        return whole if self.view is None else self.view.over(whole)


def on_partition(call: np.ndarray, computed: Any, *_before: Any, sent: bytes) -> bytes:
    """Reads a partition, and gives it to a function. All that is ours comes and goes as pickles."""
    libraries, pickled = pickle.loads(sent)
    if difference := own_difference(libraries):
        raise RunError(f"The worker {get_worker().address} has {difference}.")
    (read, places, function), (number, argument) = pickle.loads(pickled), pickle.loads(call.data)
    return pickled_rows(function(read(number, places, computed), argument))


def attach(token: str, handles: list[tuple]) -> tuple | None:
    """Holds the table, if any of the files is on this machine, and returns this worker's handle to it."""
    for handle in handles:
        if (file := TableFile.attach(Handle(*handle))) is not None:
            _hold(token, file)
            return tuple(file.handle)
    return None


def create(token: str, nbytes: int, shape: bytes) -> None:
    _hold(token, TableFile.create(token, nbytes, get_worker().local_directory, pickle.loads(shape)))


def write(token: str, offset: int, chunk: tuple[np.ndarray], _created: None) -> None:
    _file(token).write(offset, *chunk)


def add(token: str, partition: Any, number: int) -> None:
    _file(token).add(partition, number)


def add_relayed(token: str, number: int, packed: tuple[np.ndarray, ...], _created: None) -> None:
    add(token, pickle.loads(packed[0].data, buffers=packed[1:]), number)


def finish(token: str, spans: Any, _created: None) -> tuple:
    return tuple(_file(token).finish(spans))


def _file(token: str) -> TableFile:
    address = get_worker().address
    if (file := _held.get((address, token))) is None:
        raise TableMissingError(address, token)
    return file


def _hold(token: str, file: TableFile) -> None:
    """For as long as the driver wants this task's result, which ends if the driver dies.

    The file is not itself the result, since Dask would try to spill it, or to move it to another worker.
    """
    worker = get_worker()
    key, name = worker.get_current_task(), (worker.address, token)
    _held[name] = file

    async def watch() -> None:
        try:
            while key in worker.state.tasks:
                await asyncio.sleep(_WATCH_SECONDS)
        finally:
            if _held.get(name) is file:
                del _held[name]

    worker.loop.add_callback(watch)
