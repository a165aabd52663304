"""What makes a fit alike wherever it runs: its seeds, its threads, and the client's settings and warnings."""

# ruff: noqa: NPY002 (estimators draw from the global generator, so that is the one to seed)
import copy
import functools
import random
import sys
import threading
import warnings
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import sklearn
from sklearn.pipeline import Pipeline
from threadpoolctl import ThreadpoolController

from riskgraph.compute.fitting.threads import allowed_threads
from riskgraph.describe.models.anatomy import parts
from riskgraph.describe.models.boosters import library_of
from riskgraph.estimators.layers import package_of, parameters

# NumPy's, Python's and, once it is loaded, PyTorch's.
RngState = tuple[Any, Any, Any]
# A parameter, its value in a fit, and the other parameters by which a user may have settled the matter.
# These libraries take every core by default, whatever limit is set around them.
_DEFAULTS: dict[str, list[tuple[str, Any, tuple[str, ...]]]] = {
    "xgboost": [("n_jobs", 1, ())],
    "lightgbm": [
        ("n_jobs", 1, ()),
        # Otherwise it times two algorithms, whose sums round differently, and takes the quicker.
        ("force_col_wise", True, ("force_row_wise",)),
        ("verbose", -1, ("verbosity",)),
    ],
    "catboost": [
        ("thread_count", 1, ()),
        ("allow_writing_files", False, ("train_dir", "save_snapshot")),
        ("verbose", 0, ("silent", "logging_level", "verbose_eval")),
    ],
}
_here = threading.local()
_lock = threading.Lock()
# The thread limits and the generators' state, as each call that is inside found them.
_found: list[tuple[Any, RngState]] = []


class Template:
    """Makes fresh, seeded copies of an unfitted estimator.

    Unseeded boosters repeat themselves anyway, so `as_in_sklearn` they keep their libraries' own seeds.
    """

    def __init__(self, estimator: Any, as_in_sklearn: bool = False) -> None:
        self._estimator = estimator = _without_repeats(estimator)
        settings, members = parameters(estimator), parts(estimator)
        unseeded = [name for name, value in settings.items() if value is None and _is_seed(name)]
        self._defaults: dict[str, Any] = {}
        for name, member in members.items():
            prefix = name and f"{name}__"
            self._defaults |= {prefix + key: value for key, value in _library_defaults(member).items()}
            # CatBoost lists only the parameters that were given.
            if "catboost" in package_of(member) and _are_unset(member, "random_seed", "random_state"):
                unseeded.append(f"{prefix}random_seed")
            if as_in_sklearn and library_of(member):
                unseeded = [each for each in unseeded if each.rpartition("__")[0] != name]
        # An ensemble's members must differ. A pipeline's step must be seeded as it would be alone.
        self._seeds: dict[str, int] = {}
        earlier: Counter[str] = Counter()
        for name in unseeded:
            step = _step_of(name, members)
            self._seeds[name] = earlier[step]
            earlier[step] += 1
        self._splitters = [name for name, value in settings.items() if _is_unseeded_splitter(value)]

    def copy(self, seed: int) -> Any:
        estimator = copy.deepcopy(self._estimator)
        if self._seeds or self._defaults:
            seeds = {name: (seed + offset) % 2**31 for name, offset in self._seeds.items()}
            estimator.set_params(**seeds, **self._defaults)
        for name in self._splitters:
            parameters(estimator)[name].random_state = seed
        return estimator


def _is_seed(name: str) -> bool:
    return name.rpartition("__")[2] == "random_state"


def _are_unset(estimator: Any, *names: str) -> bool:
    settings = estimator.get_params(deep=False)
    return all(settings.get(name) is None for name in names)


def _library_defaults(estimator: Any) -> dict[str, Any]:
    defaults = {}
    for package in package_of(estimator) & _DEFAULTS.keys():
        for name, value, others in _DEFAULTS[package]:
            if _are_unset(estimator, name, *others):
                defaults[name] = value
    return defaults


def _without_repeats(estimator: Any) -> Any:
    """One object that stands for several members of an ensemble gets a copy in each place."""
    members = {name: each for name, each in parts(estimator).items() if name}
    if len(set(map(id, members.values()))) == len(members):
        return estimator
    estimator = copy.deepcopy(estimator)
    for name in sorted(members, key=lambda name: name.count("__")):
        estimator.set_params(**{name: copy.deepcopy(members[name])})
    return estimator


def _step_of(name: str, members: dict[str, Any]) -> str:
    """The beginning of a parameter's name that leads through pipelines alone."""
    step = ""
    for piece in name.split("__"):
        if not isinstance(members.get(step), Pipeline):
            break
        step = f"{step}__{piece}" if step else piece
    return step


def _is_unseeded_splitter(value: Any) -> bool:
    is_splitter = hasattr(value, "get_n_splits") and getattr(value, "shuffle", True)
    return bool(is_splitter) and getattr(value, "random_state", 0) is None


def seed_rng(seed: int) -> RngState:
    np.random.seed(seed)
    random.seed(seed)
    if torch := _torch():
        torch.manual_seed(seed)
    return get_rng_state()


def get_rng_state() -> RngState:
    of_torch = None
    if torch := _torch():
        of_gpus = torch.cuda.get_rng_state_all() if torch.cuda.is_initialized() else []
        of_torch = torch.get_rng_state(), of_gpus
    return np.random.get_state(), random.getstate(), of_torch


def set_rng_state(rng_state: RngState) -> None:
    np.random.set_state(rng_state[0])
    random.setstate(rng_state[1])
    if rng_state[2] is not None and (torch := _torch()):
        torch.set_rng_state(rng_state[2][0])
        torch.cuda.set_rng_state_all(rng_state[2][1])


def _torch() -> Any:
    """None while another thread is still importing it."""
    torch = sys.modules.get("torch")
    return torch if hasattr(torch, "manual_seed") and hasattr(torch, "cuda") else None


@contextmanager
def surroundings(settings: dict[str, Any]) -> Iterator[None]:
    """Fits are made inside it, on the threads that are allowed and with these `settings` of scikit-learn's.

    Several threads of one worker may be inside at once; the last out restores what the first found.
    """
    count, are_lent = allowed_threads()
    # BLAS sums in an order that depends on its threads.
    limits = count if count == 1 or not are_lent else {"openmp": count, "blas": 1}
    with _lock, _setting_limits():
        _found.append((_thread_pools(len(sys.modules)).limit(limits=limits), get_rng_state()))
        # `catch_warnings` is not safe among threads.
        if getattr(warnings.showwarning, "func", None) is not _hear:
            warnings.showwarning = functools.partial(_hear, warnings.showwarning)
    # A fit may hold a study of its own.
    outer = _here.heard if is_inside_a_fit() else None
    _here.heard = []
    if torch := _torch() if count > 1 else None:  # it sets OpenMP's threads again, to its own number
        torch_threads = torch.get_num_threads()
        torch.set_num_threads(count)
    try:
        with sklearn.config_context(**settings):
            yield
    finally:
        _here.heard = outer
        if torch:
            torch.set_num_threads(torch_threads)
        with _lock, _setting_limits():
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


def _setting_limits() -> Any:
    """A thread that sets BLAS's limit shuts out the others, until it leaves the block of any limit."""
    return _thread_pools(len(sys.modules)).select(prefix=[]).limit()


def take_warning() -> str:
    """The first warning since this was last called, if any. One that is harmless hides no other."""
    heard, _here.heard = _here.heard, []
    return min(heard, key=is_harmless, default="")


def is_harmless(warning: str) -> bool:
    """Of a target of one column that is flattened, or of the `C` that scikit-learn 1.10 would rename."""
    return "column-vector" in warning or "'C' was deprecated" in warning


def _hear(show: Any, message: Any, category: type[Warning], *where: Any) -> None:
    if is_inside_a_fit():
        first_line = str(message).strip().partition("\n")[0]
        _here.heard.append(f"{category.__name__}: {first_line[:200]}")
    else:
        show(message, category, *where)
