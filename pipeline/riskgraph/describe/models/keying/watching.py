"""Notes what a fit reads besides its rows: files, listings, variables, connections and other programs.

Python's audit events show most of it. A few functions that raise none are wrapped while a fit is watched.
"""

# ruff: noqa: PTH100, PTH110, PTH111, PTH112, PTH118, PTH120 (paths stay text, as the code gave them)
import functools
import glob
import os
import re
import sys
import threading
import time
import weakref
import zoneinfo
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from types import FrameType
from typing import Any
from urllib.parse import unquote, urlsplit

import joblib

from riskgraph.describe.models.keying.libraries import STANDARD_LIBRARY, library_at, library_of
from riskgraph.describe.models.keying.reach import Reach, memoised, name_of
from riskgraph.describe.models.keying.reads import (
    DATE,
    FILE,
    FOLDER,
    MISSING,
    PATTERN,
    UNKEYABLE,
    VARIABLE,
    Read,
    Reads,
    matches,
    state_of,
)

_CONNECTION, _PROGRAM = "a connection", "another process"
_UNKEYABLE_EVENTS = {
    **dict.fromkeys(("socket.connect", "socket.sendto", "http.client.send"), _CONNECTION),
    **dict.fromkeys(("subprocess.Popen", "os.system", "os.posix_spawn", "os.spawn", "os.fork"), _PROGRAM),
}
# The functions that raise no event: where each is, our name for its event, and its argument that matters.
_SILENT = (
    (os, "stat", "riskgraph.stat", 0),
    (os, "lstat", "riskgraph.stat", 0),
    (os, "access", "riskgraph.stat", 0),
    (os, "readlink", "riskgraph.readlink", 0),
    (os.path, "expanduser", "riskgraph.expanduser", 0),
    (threading.Thread, "start", "riskgraph.start", 0),
)
_SILENT_OF_ENVIRON = {"__iter__": "riskgraph.environ", "__getitem__": "riskgraph.getenv"}
_ENVIRONS = (os.environ, os.environb) if os.supports_bytes_environ else (os.environ,)
_EVENTS = {
    *("open", "os.listdir", "os.scandir", "os.mkdir", "os.rename", "sqlite3.connect"),
    *(event for _, _, event, _ in _SILENT),
    *_SILENT_OF_ENVIRON.values(),
    *_UNKEYABLE_EVENTS,
}
# These connect from compiled code, or from a thread that was there before the fit.
_CONNECTORS = {
    *("psycopg", "psycopg2", "MySQLdb", "pyodbc", "oracledb", "sqlalchemy", "duckdb", "connectorx"),
    *("adbc_driver_manager", "grpc", "zmq", "pycurl", "s3fs", "gcsfs", "adlfs"),
}
# They expand `~` in a path just before their compiled code reads it.
_COMPILED_READERS = ("pyarrow", "polars", "xgboost")
# No prediction depends on what is read on behalf of these.
_HOUSEKEEPING = re.compile(
    r"importlib\.(_bootstrap|metadata)|(linecache|logging|platform|ctypes|threadpoolctl|tempfile)\b"
)
_OF_THE_SYSTEM = ("/proc/", "/sys/", "/dev/", "/etc/localtime", *zoneinfo.TZPATH)
# Beyond so many reads, as of images, a file counts by its folder.
_MANY_READS = 1000
_USER = ""

_lock, _here = threading.Lock(), threading.local()
_watches: list["_Watch"] = []
_wrapped = ExitStack()
_threads_of_fits: "weakref.WeakSet[threading.Thread]" = weakref.WeakSet()
# By the name of some code or library, what this process's fits with it have read, and when.
_earlier: dict[str, dict[Read, tuple[str | None, float]]] = {}
# By a study's `keyed_at` and the name of some code, when this process first fitted with it.
_first_fits: dict[tuple[float, str], float] = {}


@contextmanager
def watching(reach: Reach | None) -> Iterator[Reads]:
    """Notes what the block reads.

    The reads are filled in as it ends. Whatever it adds to them itself counts as read too.
    """
    reads: Reads = {}
    if reach is None:
        yield reads
        return
    watch = _Watch(reach)
    with _lock:
        since = _begin(reach)
        if not _watches:
            _wrap_silent_functions()
        _watches.append(watch)
    try:
        # What other processes read could not be seen.
        with joblib.parallel_config(backend="threading") if reach.code else ExitStack():
            yield reads
    finally:
        with _lock:
            _watches.remove(watch)
            if not _watches:
                _wrapped.close()
            reads |= _with_earlier(reach, reads | watch.reads, since)


def _begin(reach: Reach) -> float:
    """From when earlier reads count. What code held before that is in its key, or is dropped here."""
    for name in reach.code:
        if (reach.keyed_at, name) not in _first_fits:
            _first_fits[reach.keyed_at, name] = time.time()
            for function in [each for each in memoised if name_of(each) == name]:
                function.cache_clear()
    if not reach.code:
        return 0.0  # what a library holds is in no key
    return min(reach.keyed_at, *(_first_fits[reach.keyed_at, name] for name in reach.code))


def _with_earlier(reach: Reach, reads: Reads, since: float) -> Reads:
    """Code may read a file once and keep it, so a fit also depends on what the same code read before."""
    now, found = time.time(), dict(reads)
    for name in reach.code or reach.libraries:
        log = _earlier.setdefault(name, {})
        log |= {read: (state, now) for read, state in reads.items()}
        found |= {read: state for read, (state, when) in log.items() if when >= since}
    return {
        read: state for read, state in found.items() if read[0] != FILE or _folder_of(read[1]) not in found
    }


def _folder_of(file: str) -> Read:
    return FOLDER, os.path.dirname(file) or os.curdir


class _Watch:
    """One fit's reads. A file that it wrote is its own, unless it had opened it to read before."""

    def __init__(self, reach: Reach) -> None:
        self.thread, self._libraries = threading.current_thread(), reach.libraries
        self.reads: Reads = {(UNKEYABLE, _CONNECTION): None} if reach.libraries & _CONNECTORS else {}
        self._opened: set[str] = set()
        self._own: set[str] = set()
        if reach.asks_date:
            self.reads[DATE, "the date"] = state_of((DATE, ""))
        for name in reach.files:
            self._add(FILE, name)

    def hear(self, event: str, arguments: tuple[Any, ...], modules: list[str]) -> None:
        """`modules` are those of the calls that led to the event, from the innermost."""
        libraries = [library_of(module) for module in modules]
        callers = [each.name if each else _USER for each in libraries if each is not STANDARD_LIBRARY]
        caller, path = next(iter(callers), None), _as_text(arguments[0]) if arguments else None
        if event == "riskgraph.start":
            _threads_of_fits.add(arguments[0])
        elif event == "os.mkdir" and path and not os.path.exists(path):
            self._write(path)
        elif event == "os.rename" and (target := _as_text(arguments[1])):
            self._write(target)
        elif event == "open" and path and arguments[2] & (os.O_WRONLY | os.O_TRUNC | os.O_EXCL):
            self._write(path, is_whole=bool(arguments[2] & (os.O_TRUNC | os.O_EXCL)))
        elif any(map(_HOUSEKEEPING.match, modules)):
            return
        elif any(".popen_" in module for module in modules):  # spawning raises no event of its own
            self.reads[UNKEYABLE, _PROGRAM] = None
        elif event in _UNKEYABLE_EVENTS:
            if caller != "joblib":  # it asks the system for the number of cores
                self.reads[UNKEYABLE, _UNKEYABLE_EVENTS[event]] = None
        elif event in ("riskgraph.readlink", "riskgraph.environ"):
            if caller == _USER and not {"posixpath", "ntpath"} & set(modules):  # as in resolving a path
                self.reads[UNKEYABLE, "a link" if path else "the whole environment"] = None
        elif path is not None:
            self._hear_of(event, path, caller)

    def _hear_of(self, event: str, name: str, caller: str | None) -> None:
        if event == "riskgraph.getenv":
            if caller == _USER:
                self._add(VARIABLE, name)
            elif caller in self._libraries:  # such as the GPU to use, which each worker has its own of
                self.reads.setdefault((VARIABLE, name), None)
        elif event == "open":
            self._add(FILE, name)
            self._opened.add(os.path.abspath(name))
        elif event in ("os.listdir", "os.scandir"):
            self._add(PATTERN, os.path.join(glob.escape(name), "*"))
        elif event == "sqlite3.connect":
            file = unquote(urlsplit(name).path) if name.startswith("file:") else name
            for each in (file, f"{file}-wal"):
                self._add(FILE, each)
        elif event == "riskgraph.stat" and caller in (_USER, *self._libraries):
            self._add(FILE, name)
        elif event == "riskgraph.expanduser" and "://" in name:
            self.reads[UNKEYABLE, _CONNECTION] = None
        elif event == "riskgraph.expanduser" and caller in _COMPILED_READERS:
            name = os.path.expanduser(name)
            pattern = os.path.join(glob.escape(name), "**") if os.path.isdir(name) else name
            self._add(PATTERN, pattern)
            for each in (name, *matches(pattern)):
                self._add(FILE, each)

    def _add(self, kind: str, name: str) -> None:
        read = _folder_of(name) if kind == FILE and len(self.reads) >= _MANY_READS else (kind, name)
        if (kind, name) in self.reads or read in self.reads:
            return
        if kind == VARIABLE or self._is_input(os.path.abspath(name)):
            self.reads[read] = state_of(read)

    def _is_input(self, path: str) -> bool:
        is_systems = path.startswith(_OF_THE_SYSTEM) and not path.startswith("/dev/shm/")
        if is_systems or "__pycache__" in path or library_at(os.path.dirname(path) + "/_") is not None:
            return False
        while path not in self._own and path != (parent := os.path.dirname(path)):
            path = parent
        return path not in self._own

    def _write(self, name: str, is_whole: bool = True) -> None:
        """A log that is only looked at and added to is no input either."""
        path = os.path.abspath(name)
        if path not in self._opened or self.reads.get((FILE, name)) == MISSING:
            for each in (name, path):
                self.reads.pop((FILE, each), None)
                self.reads.pop((PATTERN, each), None)
        if is_whole and not os.path.isdir(path):  # tempfile opens a new file by its folder's name
            self._own.add(path)


def _hear(event: str, arguments: tuple[Any, ...]) -> None:
    if not _watches or event not in _EVENTS or getattr(_here, "is_hearing", False):
        return
    thread = threading.current_thread()
    watches = [each for each in list(_watches) if each.thread is thread or thread in _threads_of_fits]
    _here.is_hearing = True
    try:
        for watch in watches:
            watch.hear(event, arguments, _modules_within_fit(sys._getframe(1)))
    finally:
        _here.is_hearing = False


def _modules_within_fit(frame: FrameType | None) -> list[str]:
    modules = []
    while frame is not None:
        module = frame.f_globals.get("__name__") or "__main__"
        if module.startswith("riskgraph.compute.fitting."):
            break
        modules += [module] * (module != __name__)
        frame = frame.f_back
    return modules


def _as_text(path: Any) -> str | None:
    """None for a descriptor, whose file was noted when it was opened."""
    if path is None:
        return os.curdir
    return os.fsdecode(path) if isinstance(path, str | bytes | os.PathLike) else None


@functools.cache
def _add_hook() -> None:
    """Only once a fit needs it, since a hook cannot be removed."""
    sys.addaudithook(_hear)


def _wrap_silent_functions() -> None:
    _add_hook()
    for owner, name, event, place in _SILENT:
        _wrapped.callback(setattr, owner, name, function := getattr(owner, name))
        setattr(owner, name, _audited(function, event, place))
    for environ in _ENVIRONS:
        _wrapped.callback(setattr, environ, "__class__", kind := type(environ))
        environ.__class__ = _audited_environ(kind)
    os.supports_follow_symlinks.add(os.stat)  # shutil looks for it there
    _wrapped.callback(os.supports_follow_symlinks.discard, os.stat)


@functools.cache
def _audited_environ(kind: type) -> type:
    """A subclass, since Python 3.13 goes on calling the old `__getitem__` of a class changed 1,000 times."""
    methods = {name: _audited(getattr(kind, name), event, 1) for name, event in _SILENT_OF_ENVIRON.items()}
    return type(kind.__name__, (kind,), methods)


def _audited(function: Callable[..., Any], event: str, place: int) -> Callable[..., Any]:
    @functools.wraps(function)
    def audited(*arguments: Any, **keywords: Any) -> Any:
        _hear(event, arguments[place:])
        return function(*arguments, **keywords)

    return audited
