"""Brings a large table to each machine of a cluster, once, and knows which workers hold it."""

import concurrent.futures
import errno
import logging
import threading
import time
import uuid
from collections.abc import Callable, Iterator
from functools import cached_property, partial
from typing import Any

import psutil
from distributed import Future, KilledWorker

from riskgraph.compute.engine.on_dask import held_tables, passes
from riskgraph.compute.engine.on_dask.scheduler import SchedulerLink, by_name
from riskgraph.compute.engine.on_dask.workers import Workers
from riskgraph.compute.fitting.pickling import Packed, pack, pickled_rows
from riskgraph.compute.fitting.table_file import Shape, TableFile, chunks_of, spans_of
from riskgraph.describe.data.partitioned import Partitioned
from riskgraph.describe.data.partitions import PARTITION_BYTES
from riskgraph.describe.data.source import FeatureSource
from riskgraph.errors import RunError

_POLL = 0.01
_RELAYED_AHEAD = 2
_MOST_FAILURES = 8
_PATIENCE = 2.0
_SCATTER_SECONDS = 10.0
_FULL = (errno.ENOSPC, errno.EDQUOT)


class _ClosedError(Exception):
    """The study no longer needs the table."""


class TableCopies:
    """The table behind a `source`. A thread brings it to the workers that lack it, and calls `on_change`.

    A worker maps the file of another process on its machine if it can, the driver's included. Otherwise it
    reads the partitions; and if it cannot, or the table is in the driver's memory, the driver relays it.
    """

    def __init__(
        self, link: SchedulerLink, workers: Workers, source: FeatureSource, on_change: Callable[[], None]
    ) -> None:
        self._link, self._workers, self._source, self._on_change = link, workers, source, on_change
        self._partitions = source.partitions if isinstance(source, Partitioned) else None
        self.token = uuid.uuid4().hex
        # By worker: the future for which it holds the table, and its handle to the file.
        self._held: dict[str, tuple[Future, tuple]] = {}
        self._held_since: dict[str, float] = {}
        self._thread: threading.Thread | None = None
        self._error: BaseException | None = None
        self._failures, self._is_closed = 0, False
        self._began, self._usable_from = time.monotonic(), float("inf")

    def holders(self) -> set[str]:
        """The workers that may be given fits. At first they wait for each other, to share the work."""
        if self._error is not None:
            raise self._error
        for gone in self._held.copy().keys() - self._workers.present.keys():
            self.forget(gone)
        is_busy = self._thread is not None and self._thread.is_alive()
        if not self._lacking():
            self._usable_from = 0.0
        elif not is_busy:
            self._thread = threading.Thread(target=self._bring, daemon=True)
            self._thread.start()
        return set(self._held) if time.monotonic() > self._usable_from else set()

    def lacks(self, address: str, token: str, since: float) -> None:
        """A task has found that the worker lacks a table, which it may have been given `since`."""
        if token == self.token and self._held_since.get(address, since) < since:
            self.forget(address)

    def forget(self, address: str) -> None:
        if (held := self._held.pop(address, None)) is not None:
            held[0].release()

    def close(self) -> None:
        self._is_closed = True
        for address in list(self._held):
            self.forget(address)
        vars(self).pop("_own_file", None)

    def _lacking(self) -> list[str]:
        return [address for address in self._workers.threads if address not in self._held]

    def _bring(self) -> None:
        try:
            while lacking := self._lacking():
                hosts = {each: self._workers.present.get(each, {}).get("host", "") for each in lacking}
                near = {address: self._handles_on(host) for address, host in hosts.items()}
                attaching = {a: self._submit(held_tables.attach, a, own) for a, own in near.items() if own}
                self._enter(attaching, attaching)
                # One worker of each machine gets it, and any that could not share a neighbour's.
                firsts = {host: address for address, host in hosts.items() if address not in attaching}
                if builders := [a for a in (*firsts.values(), *attaching) if a not in self._held]:
                    self._build(builders)
        except _ClosedError:
            self.close()
        except BaseException as error:
            self._error = error
        self._on_change()

    def _handles_on(self, host: str) -> list[tuple]:
        present = self._workers.present
        handles = [own for a, (_, own) in self._held.copy().items() if present.get(a, {}).get("host") == host]
        if self._partitions is None and _is_this_machine(host):
            handles.append(tuple(self._own_file.handle))
        return handles

    @cached_property
    def _packed(self) -> Packed:
        return pack(self._source.take_all())

    @cached_property
    def _own_file(self) -> TableFile:
        file = TableFile.create(self.token, self._source.nbytes, None)
        try:
            for offset, chunk in chunks_of(self._packed, PARTITION_BYTES):
                file.write(offset, chunk)
        except OSError as error:
            raise _no_room("This machine", error) from error
        file.finish(spans_of(self._packed))
        return file

    def _build(self, builders: list[str]) -> None:
        partitions, client = self._partitions, self._link.client
        shape = None if partitions is None else Shape(partitions.empty, partitions.sizes)
        nbytes = (partitions or self._source).nbytes
        created = {
            each: self._submit(held_tables.create, each, nbytes, pickled_rows(shape)) for each in builders
        }
        whole: Iterator[str]
        if partitions is not None and passes.is_in_reach(client, partitions):
            calls = [(number, number) for number, size in enumerate(partitions.sizes) if size]
            add = partial(held_tables.add, self.token)
            reads = passes.submit_pass(client, self._workers.libraries, partitions, add, None, calls, created)
            whole = (a for a, _ in self._ended(dict(zip(builders, reads, strict=True)), is_reading=True))
        else:
            whole = self._relay(created)
        spans = spans_of(self._packed) if partitions is None else None
        for address in whole:
            self._enter(
                {address: self._submit(held_tables.finish, address, spans, created[address])}, created
            )

    def _relay(self, created: dict[str, Future]) -> Iterator[str]:
        """Sends each piece to one worker, from which the others fetch it. Yields those that got all."""
        pieces: Iterator[tuple[int, Packed]]
        if (partitions := self._partitions) is None:
            store: Any = held_tables.write
            pieces = ((offset, (chunk,)) for offset, chunk in chunks_of(self._packed, PARTITION_BYTES))
        else:
            store = held_tables.add_relayed
            pieces = ((n, pack(partitions.read(n))) for n, size in enumerate(partitions.sizes) if size)
        writes: dict[str, list[Future]] = {address: [] for address in created}
        for place, packed in pieces:
            to = next(iter(writes))
            call = self._link.begin(
                self._link.client.scatter, [packed], workers=[to], hash=False, timeout=_SCATTER_SECONDS
            )
            while not self._link.has_ended(call, _POLL) and self._is_usable(to):
                self._check_open()
            if not call.done() or call.exception() is not None:
                self._note_failure(to, call.exception() if call.done() else None)
                call.cancel()
                return
            for address, own in writes.items():
                own.append(self._submit(store, address, place, call.result()[0], created[address]))
            earlier = {address: own[:-_RELAYED_AHEAD] for address, own in writes.items()}
            writes = {address: writes[address][-_RELAYED_AHEAD:] for address, _ in self._ended(earlier)}
            if not writes:
                return
        yield from (address for address, _ in self._ended(writes))

    def _submit(self, function: Callable[..., Any], address: str, *arguments: Any) -> Future:
        key = f"table_{function.__name__}-{uuid.uuid4().hex}"
        return self._link.client.submit(
            by_name(function), self.token, *arguments, key=key, workers=[address], priority=passes.PRIORITY
        )

    def _enter(self, answers: dict[str, Future], holders: dict[str, Future]) -> None:
        """Each answer is a worker's handle, or None."""
        for address, (future,) in self._ended({address: [each] for address, each in answers.items()}):
            call = self._link.begin(self._link.client.gather, future)
            while not self._link.has_ended(call, _POLL) and self._is_usable(address):
                self._check_open()
            if not call.done() or call.exception() is not None:
                call.cancel()
            elif (handle := call.result()) is not None:
                self._held[address], self._failures, now = (holders[address], handle), 0, time.monotonic()
                self._held_since[address] = now
                self._usable_from = min(self._usable_from, 2 * now - self._began + _PATIENCE)
                self._check_open()
                self._on_change()

    def _ended(
        self, tasks: dict[str, list[Future]], is_reading: bool = False
    ) -> Iterator[tuple[str, list[Future]]]:
        """Yields each worker as its tasks have all succeeded."""
        waiting = dict(tasks)
        while True:
            for address, futures in list(waiting.items()):
                failed = next((each for each in futures if each.status in ("error", "cancelled")), None)
                if failed is not None or not self._is_usable(address):
                    error = self._link.ask(failed.exception) if failed and failed.status == "error" else None
                    self._note_failure(address, error, is_reading and failed is not None)
                    for future in waiting.pop(address):
                        future.release()
                elif all(each.status == "finished" for each in futures):
                    yield address, waiting.pop(address)
            if not waiting:
                return
            self._check_open()
            time.sleep(_POLL)

    def _note_failure(self, address: str, error: BaseException | None, is_reading: bool = False) -> None:
        """With no `error`, the worker has gone or is stuck."""
        error = error or concurrent.futures.CancelledError()
        if isinstance(error, OSError) and error.errno in _FULL:
            raise _no_room(f"The worker {address}", error) from error
        if (
            is_reading
            and self._partitions is not None
            and not isinstance(error, held_tables.TableMissingError)
        ):
            passes.note_failure(self._link.client, self._partitions, error)
        logging.getLogger("riskgraph").info("The worker %s did not get the table: %r", address, error)
        self._failures += 1
        if self._failures > _MOST_FAILURES + len(self._workers.present):
            is_lost = isinstance(error, KilledWorker | concurrent.futures.CancelledError)
            cause = "they keep being lost, perhaps for lack of memory" if is_lost else repr(error)
            raise RunError(f"The workers could not be given the table: {cause}. Look at their logs.")

    def _is_usable(self, address: str) -> bool:
        return address in self._workers.present and address not in self._workers.stuck

    def _check_open(self) -> None:
        if self._is_closed:
            raise _ClosedError


def _is_this_machine(host: str) -> bool:
    if any(each.address == host for own in psutil.net_if_addrs().values() for each in own):
        return True
    return host == "localhost" or host.startswith("127.")


def _no_room(where: str, error: OSError) -> RunError:
    return RunError(
        f"{where} has no room for its copy of the table ({error.strerror}). Give it a larger temporary "
        "folder: TMPDIR, or `dask worker --local-directory`."
    )
