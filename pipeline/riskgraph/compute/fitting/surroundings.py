"""What surrounds every fit: one thread, the client's settings, and an ear for warnings."""

import functools
import sys
import threading
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import sklearn
from threadpoolctl import ThreadpoolController

from riskgraph.compute.fitting.seeding import RngState, get_rng_state, set_rng_state
from riskgraph.compute.fitting.sharing import SharingPlan

_here = threading.local()
_lock = threading.Lock()
# The thread limits and the generators' state, as each call that is inside found them.
_found: list[tuple[Any, RngState]] = []


@contextmanager
def surroundings(sharing: SharingPlan) -> Iterator[None]:
    """Several threads of one worker may be inside at once; the last out restores what the first found."""
    with _lock:
        _found.append((_thread_pools(len(sys.modules)).limit(limits=1), get_rng_state()))
        # `catch_warnings` is not safe among threads.
        if getattr(warnings.showwarning, "func", None) is not _hear:
            warnings.showwarning = functools.partial(_hear, warnings.showwarning)
    # A fit may hold a study of its own.
    outer = _here.heard if is_inside_a_fit() else None
    _here.heard = []
    try:
        with sklearn.config_context(**sharing.settings):
            yield
    finally:
        _here.heard = outer
        with _lock:
            limit, rng_state = _found.pop()
            set_rng_state(rng_state)
            if not _found:
                limit.restore_original_limits()


def is_inside_a_fit() -> bool:
    return getattr(_here, "heard", None) is not None


@functools.lru_cache(maxsize=1)
def _thread_pools(modules: int) -> ThreadpoolController:
    """Finding them takes milliseconds, so it is done again only when more `modules` have been imported."""
    return ThreadpoolController()


def take_warning() -> str:
    """The first warning since this was last called, if any. One that is harmless hides no other."""
    heard, _here.heard = _here.heard, []
    return min(heard, key=is_harmless, default="")


def is_harmless(warning: str) -> bool:
    """An estimator says so when it flattens a target of one column."""
    return "column-vector" in warning


def _hear(show: Any, message: Any, category: type[Warning], *where: Any) -> None:
    if is_inside_a_fit():
        first_line = str(message).strip().partition("\n")[0]
        _here.heard.append(f"{category.__name__}: {first_line[:200]}")
    else:
        show(message, category, *where)
