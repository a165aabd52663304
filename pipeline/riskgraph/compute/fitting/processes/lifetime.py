"""Ties a process's life to its parent's: it runs while the parent does, and no longer."""

import contextlib
import ctypes
import logging
import signal
import sys
import threading
import time

import psutil

_PR_SET_PDEATHSIG = 1
_STOPPED_LOOKS, _LOOK_SECONDS = 5, 1.0


def end_with_parent() -> None:
    """Has Linux kill this process when its parent ends. A thread could not, while a fit holds the GIL."""
    if sys.platform == "linux":
        with contextlib.suppress(OSError, AttributeError):
            ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, int(signal.SIGKILL))


def resume_when_stopped(pid: int) -> None:
    """Watches a process that makes fits until it ends. Its silence says nothing: a long fit is silent too."""
    threading.Thread(target=_watch, args=(pid,), daemon=True).start()


def _watch(pid: int) -> None:
    # Looks are counted, and not the clock, since Ctrl-Z stops this process as well.
    looks = 0
    with contextlib.suppress(psutil.NoSuchProcess):
        process = psutil.Process(pid)
        while process.is_running():
            looks = looks + 1 if process.status() == psutil.STATUS_STOPPED else 0
            if looks > _STOPPED_LOOKS:
                process.resume()
                logging.getLogger("riskgraph").warning(
                    "Process %s, which makes fits, was stopped and has been resumed. To pause a study, stop "
                    "its own process too, as Ctrl-Z does.",
                    pid,
                )
            time.sleep(_LOOK_SECONDS)
