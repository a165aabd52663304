"""Fits in a child process, which can be stopped when it hangs and may crash without taking a worker along.

A Dask worker can use neither signals nor multiprocessing, and forking hangs after an OpenMP fit.
"""

import contextlib
import os
import pickle
import queue
import signal
import subprocess
import sys
import threading
import time
import weakref
from typing import IO, Any

import psutil

from riskgraph.compute.fitting.pickling import PickledSharing, pickled_rows
from riskgraph.compute.fitting.processes.lifetime import resume_when_stopped
from riskgraph.compute.fitting.result import FitResult
from riskgraph.compute.fitting.sharing import FitGroup
from riskgraph.compute.fitting.threads import allowed_threads
from riskgraph.compute.fitting.workload import Extent, WorkloadParts
from riskgraph.compute.planning.split_index import TrainingRows
from riskgraph.compute.planning.status import Failure, Status
from riskgraph.errors import RunError

_POLL, _LAST_WORDS = 0.05, 10
_ENDED = object()
# These come from outside, as when a machine is taken away, so one alone is not held against a candidate.
_FROM_OUTSIDE = ("SIGKILL", "SIGTERM", "SIGHUP", "SIGINT")
_TRIES = 3
# A study's children live as long as the worker holds any of its recipes.
_children: weakref.WeakKeyDictionary[PickledSharing, dict[int, "_Child"]] = weakref.WeakKeyDictionary()
_finding = threading.Lock()


class _Stopped(Exception):
    def __init__(self, status: Status, error: str, from_outside: bool = False) -> None:
        self.failure, self.from_outside = Failure(status, error), from_outside


class IsolatedFitter:
    """As `Fitter`, but in this thread's child process. `memory` is in bytes."""

    def __init__(
        self, parts: WorkloadParts, rows: TrainingRows, timeout: float | None, memory: float | None = None
    ) -> None:
        self._sharing, self._rows, self._timeout = parts.sharing, rows, timeout
        self._memory = memory or 0.8 * psutil.virtual_memory().total
        # Each thing that the child must hold, with a key by which to tell whether it does already.
        self._needs = dict(zip(parts._fields, zip(parts.keys, parts, strict=True), strict=True))
        self._needs["memory"] = memory, memory
        self._needs["rows"] = (tuple(parts.keys), rows), rows

    def fit(self, group: FitGroup, keep_model: bool, extent: Extent, tries: int = _TRIES) -> list[FitResult]:
        started = None
        try:
            child = self._ready_child()
            started = time.perf_counter()
            return child.ask(
                "fit", (allowed_threads(), group, keep_model, extent), self._timeout, self._memory
            )
        except _Stopped as stopped:
            if stopped.from_outside and tries > 1:
                return self.fit(group, keep_model, extent, tries - 1)
            if started is None:
                raise RunError(
                    f"A worker could not start a process for fits. {stopped.failure.error}"
                ) from None
            if len(group) > 1:  # only one of a family may be to blame
                return [result for recipe in group for result in self.fit((recipe,), keep_model, extent)]
            seconds = time.perf_counter() - started
            return [FitResult(self._rows.number, group[0], seconds, failure=stopped.failure)]

    def _ready_child(self) -> "_Child":
        with _finding:
            known = (
                each
                for sharing, each in _children.items()
                if sharing.study_token == self._sharing.study_token
            )
            children = _children[self._sharing] = next(known, {})
        child = children.get(threading.get_ident())
        if child is None or child.process.poll() is not None:
            child = children[threading.get_ident()] = _Child()
        for action, (key, value) in self._needs.items():
            if child.holds.get(action) != key:
                if (error := child.ask(action, value, None, self._memory)) is not None:
                    raise error
                child.holds[action] = key
        return child


class _Child:
    def __init__(self) -> None:
        self.process = subprocess.Popen(
            [sys.executable, "-P", "-m", "riskgraph.compute.fitting.processes.child"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env={**os.environ, "PYTHONPATH": os.pathsep.join(sys.path)},
        )
        resume_when_stopped(self.process.pid)
        self.holds: dict[str, Any] = {}
        self._replies: queue.SimpleQueue = queue.SimpleQueue()
        threading.Thread(target=_relay, args=(self.process.stdout, self._replies), daemon=True).start()
        self._end = weakref.finalize(self, _end, self.process)

    def ask(self, action: str, value: Any, timeout: float | None, memory: float) -> Any:
        assert self.process.stdin is not None
        # If the child has ended, the relay says so below.
        with contextlib.suppress(OSError):
            pickle.dump(pickled_rows((action, value)), self.process.stdin, protocol=5)
            self.process.stdin.flush()
        started = time.monotonic()
        while True:
            try:
                reply = self._replies.get(timeout=min(_POLL, timeout or _POLL))
            except queue.Empty:
                if self.process.poll() is not None:  # a process that it forked may hold the pipe open
                    raise self._ended() from None
                if timeout is not None and time.monotonic() - started > timeout:
                    self._end()
                    raise _Stopped(Status.TIMED_OUT, f"It ran past the timeout of {timeout:g} s.") from None
                if self._resident() > memory:
                    self._end()
                    raise _Stopped(Status.CRASHED, f"It ran out of memory ({memory / 1e9:.2g} GB).") from None
                continue
            if reply is _ENDED:
                raise self._ended()
            return reply

    def _ended(self) -> _Stopped:
        with contextlib.suppress(subprocess.TimeoutExpired):
            self.process.wait(_LAST_WORDS)
        self._end()
        code = self.process.returncode
        name = next((each.name for each in signal.Signals if each == -code), None)
        cause = f"the signal {name}" if name else f"exit status {code}"
        return _Stopped(Status.CRASHED, f"Its process ended with {cause}.", name in _FROM_OUTSIDE)

    def _resident(self) -> int:
        try:
            return psutil.Process(self.process.pid).memory_info().rss
        except psutil.Error:
            return 0


def _relay(source: IO[bytes], replies: queue.SimpleQueue) -> None:
    with source, contextlib.suppress(EOFError, pickle.UnpicklingError):
        while True:
            replies.put(pickle.load(source))
    replies.put(_ENDED)


def _end(process: subprocess.Popen) -> None:
    if process.poll() is None:
        with contextlib.suppress(psutil.Error):
            for descendant in psutil.Process(process.pid).children(recursive=True):
                with contextlib.suppress(psutil.Error):
                    descendant.kill()
    process.kill()
    process.wait()
    if process.stdin is not None:
        with contextlib.suppress(OSError):
            process.stdin.close()
