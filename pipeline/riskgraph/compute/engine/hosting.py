"""Runs a program on a cluster, in a child process of whichever worker holds its task.

The task gives its thread back to the worker, and Dask runs it again elsewhere if that worker is lost. The
scheduler keeps the program's input, as bytes that it need not understand.
"""

import contextlib
import copy
import os
import pickle
import subprocess
import sys
import threading
import time
import warnings
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any, NamedTuple

from distributed import Client, fire_and_forget, futures_of, get_worker, secede
from distributed.core import Status

from riskgraph.compute.engine.cluster import (
    CONNECT_SECONDS,
    ClusterSettings,
    ThisProcess,
    connect,
    seconds_to_wait,
)
from riskgraph.compute.engine.on_dask.scheduler import DRIVER_PREFIX, TICK, SchedulerLink, by_name
from riskgraph.compute.engine.on_dask.workers import differences
from riskgraph.compute.fitting.processes.lifetime import end_with_parent
from riskgraph.describe.data.partitioned import Partitioned
from riskgraph.describe.data.source import FeatureSource
from riskgraph.errors import InputError, RunError, refuse

# A program that fails to start is tried again, perhaps on a worker that is better placed.
_RETRIES, _RETRY_SECONDS = 200, 3.0
# So that it starts ahead of the fits that are waiting.
_PRIORITY = 100


def running_cluster(given: Any) -> Any:
    """`given`, or else the current client. It refuses a cluster that would end with this process."""
    if given is None:
        with contextlib.suppress(ValueError):
            return Client.current()
    if isinstance(given, ThisProcess | None) or (isinstance(given, ClusterSettings) and not given.is_running):
        raise InputError(
            "A submitted study needs a cluster that is already running, since one that is started for it "
            "would end with this process. Give its scheduler's address as client=, --scheduler or the "
            "workflow's cluster. To go on in the background on this machine, use `riskgraph run --detach`."
        )
    return given


def check_not_persisted(source: FeatureSource) -> None:
    if isinstance(source, Partitioned) and futures_of(source.partitions.computed(0)):
        raise InputError(
            "data must not be persisted on the cluster, which would drop it when this process ends. Leave "
            "out persist(), or write it to Parquet and use rg.read."
        )


class Host:
    """A cluster that has a worker, and whose workers have these `libraries`. `stack` ends the connection."""

    def __init__(self, given: Any, libraries: dict[str, str], stack: ExitStack) -> None:
        self._client, _ = connect(given, 1, stack)
        self.wait = seconds_to_wait(given)
        self._link = SchedulerLink(self._client, self.wait)
        if (address := self._client.scheduler.address).startswith("inproc://"):
            rule = "a cluster that another process can reach"
            raise refuse("client", rule, address, "Leave out processes=False, or use evaluate.")
        stack.callback(self._client.submit(int, pure=False).release)  # an adaptive cluster grows for a task
        self._workers = self._await_workers()
        for address, difference in differences(self._client, libraries, self._workers).items():
            if difference:
                raise RunError(
                    f"The worker {address} has {difference}. Install the same versions on the workers, and "
                    "restart them."
                )

    def workers_without(self, path: str) -> list[str]:
        """Those that see no such file."""
        found = self._client.run(os.path.exists, path, workers=self._workers, on_error="ignore")
        return [address for address, is_there in found.items() if not is_there]

    @contextmanager
    def starting(self, module: str, name: str, content: bytes) -> Iterator[Callable[[], str | None]]:
        """Has a worker run `python -m module`, which gets the `content` from `hosted`.

        It outlives this process, unless the block raises. The function that is yielded waits a moment, and
        returns the reason if the program has failed to start.
        """
        client, key = self._client, DRIVER_PREFIX + name

        # It travels to the scheduler by value.
        def excuse(dask_scheduler: Any) -> bool:
            # Dask gives up a task whose worker has died a few times, though a fit was what ended it.
            if (task := dask_scheduler.tasks.get(key)) is not None:
                task.suspicious = -(2**30)
            return task is not None

        def complaint() -> str | None:
            time.sleep(TICK)
            if events := self._link.ask(client.get_events, key):
                return str(events[0][1])
            if future.status in ("error", "cancelled"):
                return "The cluster could not run the driver's task. Try riskgraph doctor."
            self._await_workers()
            return None

        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Sending large graph")  # scattered data dies with its worker
            future = client.submit(
                by_name(hold), module, key, content, key=key, retries=_RETRIES, priority=_PRIORITY
            )
        try:
            fire_and_forget(future)
            while not (future.done() or self._link.ask(client.run_on_scheduler, excuse)):
                time.sleep(TICK / 5)
            yield complaint
        except BaseException:
            with contextlib.suppress(RunError):  # the scheduler has gone, and the task with it
                self._link.ask(client.cancel, [future], force=True)
            raise
        finally:
            future.release()

    def _await_workers(self) -> list[str]:
        deadline = time.monotonic() + self.wait
        while not (workers := self._link.workers()):
            if time.monotonic() > deadline:
                raise RunError(
                    f"The cluster has had no workers for {self.wait:g} s. Start some, or wait longer with "
                    "`wait` in the workflow's cluster section, or RISKGRAPH_WAIT."
                )
            time.sleep(TICK)
        return list(workers)


class Hosted(NamedTuple):
    """What a program is told by the worker that holds it."""

    content: bytes
    worker: str
    worker_process: int
    scheduler: str
    security: Any

    def connect(self) -> Client:
        """With the worker's own key, since a worker need have none for a client."""
        security = copy.copy(self.security)
        security.tls_client_cert, security.tls_client_key = security.tls_worker_cert, security.tls_worker_key
        return Client(self.scheduler, security=security, timeout=3 * CONNECT_SECONDS, set_as_default=False)


def hold(module: str, key: str, content: bytes) -> None:
    """The task. It ends once the program has exited with 0, and raises for Dask to retry it otherwise."""
    worker = get_worker()
    secede()  # which also keeps an adaptive cluster from retiring this worker
    hosted = Hosted(content, worker.address, os.getpid(), worker.scheduler.address, worker.security)
    child = subprocess.Popen(
        [sys.executable, "-P", "-m", module],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        env={**os.environ, "PYTHONPATH": os.pathsep.join(sys.path)},
    )
    assert child.stdin is not None
    assert child.stdout is not None
    with contextlib.suppress(BrokenPipeError), child:  # its exit status says why it did not read
        with contextlib.suppress(BrokenPipeError):
            pickle.dump(hosted, child.stdin, protocol=5)
            child.stdin.flush()
        while child.poll() is None:
            if worker.status in (Status.closing, Status.closed, Status.failed):
                child.kill()
            time.sleep(TICK)
        reason = child.stdout.read().decode(errors="replace")
    if child.returncode:
        reason = reason or f"The driver's process ended with status {child.returncode}; see the worker's log."
        worker.log_event(key, f"On the worker {worker.address}: {reason}")
        time.sleep(_RETRY_SECONDS)
        raise RunError(reason)


def hosted() -> tuple[Hosted, Callable[[str], None]]:
    """A program's first call, after which it ends with its worker. The function says why it cannot start."""
    end_with_parent()
    given, reasons = os.dup(0), os.dup(1)
    os.dup2(2, 1)  # the user's code may print, and read
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    source = os.fdopen(given, "rb")
    found = pickle.load(source)

    def end_with_pipe() -> None:
        source.read()
        os._exit(1)

    def complain(reason: str) -> None:
        os.write(reasons, reason.encode(errors="replace")[:4000])  # more might fill the pipe

    threading.Thread(target=end_with_pipe, daemon=True).start()
    return found, complain
