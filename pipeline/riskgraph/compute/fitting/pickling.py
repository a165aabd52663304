"""Recipes and rows as bytes that a scheduler need not understand, and that give a worker the user's code."""

import importlib
import io
import logging
import os
import pickle
import sys
import threading
import uuid
from collections.abc import Callable
from types import ModuleType
from typing import Any

import cloudpickle
import numpy as np

from riskgraph.compute.fitting import unpickling
from riskgraph.describe.models.keying.fingerprint import Fingerprints
from riskgraph.errors import InputError, RunError, listed
from riskgraph.estimators.inputs.frames import is_polars

# A pickle, and then each of its large buffers, which is not copied.
Packed = tuple[np.ndarray, ...]

_SMALL_BUFFER = 2**16
_log = logging.getLogger(__name__)
_opening = threading.Lock()
# Process ids repeat between machines.
_IMPORT_ID = uuid.uuid4().hex


class PickledSharing:
    """A `SharingPlan` on its way to a worker, with the versions of the `libraries` that it needs.

    A worker uses its own copy of the user's modules if that is the same code, and else the client's. It may
    have served earlier studies, and so hold older versions of those modules and classes.
    """

    def __init__(self, sharing: Any, prints: Fingerprints) -> None:
        self.token, self.study_token, self.libraries = uuid.uuid4().hex, sharing.study_token, prints.libraries
        self._made_in = _IMPORT_ID, os.getpid()
        self._modules = sorted(name for name in prints.user_modules - {"__main__"} if name in sys.modules)
        late = {name: sys.modules[name] for name in sorted(prints.late_imports)}
        in_modules = [each for each in prints.user_code if getattr(each, "__module__", "") in self._modules]
        code = [in_modules, prints.whole_modules]
        self._digest = self._digest_of(code)
        members = [(each, list(vars(each))) for each in prints.user_code if isinstance(each, type)]
        self._sharing: Any = None
        try:
            self._by_name = cloudpickle.dumps((sharing, members, code))
        except Exception as error:
            raise InputError(
                f"Every estimator must be one that can be pickled, to reach the workers; pickling raised "
                f"{error!r}. Open files, locks and connections inside fit, not before it."
            ) from error
        self._by_value = _with_modules((sharing, members, late), self._modules) if self._modules else None

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_sharing": None}

    @property
    def is_in_driver(self) -> bool:
        return self._made_in == (_IMPORT_ID, os.getpid())

    def open(self) -> Any:
        with _opening:
            if self._sharing is None:
                self._sharing = self._load()
        return self._sharing

    def _digest_of(self, code: Any) -> bytes:
        return Fingerprints(portable=True, as_user_code=self._modules).of(code) if self._modules else b""

    def _load(self) -> Any:
        if self.is_in_driver:
            return unpickling.loads(self._by_name)[0]
        for load in (self._with_own_modules, self._with_clients_modules, self._with_modules_read_again):
            try:
                return load()
            except Exception as error:
                cause = f"{type(error).__name__}: {error}"
                _log.debug("Loading the models by %s raised %s", load.__name__, cause)
        needed = f" and the modules {listed(self._modules)}" if self._modules else ""
        raise RunError(
            f"A worker could not load the models ({cause}). Install the client's libraries{needed} on the "
            "workers, and restart them."
        )

    def _with_own_modules(self) -> Any:
        sharing, members, code = pickle.loads(self._by_name)
        if self._digest_of(code) != self._digest:
            raise ImportError("its copy of the code differs from the client's")
        _drop_deleted(members)
        return sharing

    def _with_clients_modules(self) -> Any:
        if self._by_value is None:
            raise pickle.PicklingError("the client's modules cannot be sent")
        sharing, members, late = pickle.loads(self._by_value)
        _drop_deleted(members)
        for name, module in late.items():
            _install(name, module)
        return sharing

    def _with_modules_read_again(self) -> Any:
        for name in self._modules:
            sys.modules.pop(name, None)
        importlib.invalidate_caches()
        return self._with_own_modules()


def _drop_deleted(members: list[tuple[type, list[str]]]) -> None:
    """cloudpickle updates a class that it has loaded before, but leaves it what the client has deleted."""
    for kind, names in members:
        for name in vars(kind).keys() - names:
            if not name.startswith("__"):
                delattr(kind, name)


def _install(name: str, module: ModuleType) -> None:
    """Makes it what an import inside a fit gives, with an empty package above it if the worker has none."""
    sys.modules[name] = module
    parent, _, leaf = name.rpartition(".")
    if parent:
        try:
            importlib.import_module(parent)
        except Exception:
            _install(parent, ModuleType(parent))
        setattr(sys.modules[parent], leaf, module)


def _with_modules(value: Any, names: list[str]) -> bytes | None:
    """`value` pickled with the code of some modules inside, or None if they hold what cannot be pickled."""
    modules = [sys.modules[name] for name in set(names) - cloudpickle.list_registry_pickle_by_value()]
    for module in modules:
        cloudpickle.register_pickle_by_value(module)
    try:
        return cloudpickle.dumps(value)
    except Exception:
        return None
    finally:
        for module in modules:
            cloudpickle.unregister_pickle_by_value(module)


def pickled_rows(value: Any, buffer_callback: Callable[[Any], bool] | None = None) -> bytes:
    _CloningPickler(file := io.BytesIO(), protocol=5, buffer_callback=buffer_callback).dump(value)
    return file.getvalue()


def pack(value: Any) -> Packed:
    """As arrays of bytes, which Dask can measure, move and spill without any of our libraries."""
    buffers: list[Any] = []

    def is_kept_inside(buffer: pickle.PickleBuffer) -> bool:
        if buffer.raw().nbytes < _SMALL_BUFFER:
            return True
        buffers.append(buffer.raw())
        return False

    head: Any = pickled_rows(value, is_kept_inside)
    return tuple(np.frombuffer(part, np.uint8) for part in (head, *buffers))


class _CloningPickler(cloudpickle.Pickler):
    def reducer_override(self, value: Any) -> Any:
        # To pickle a frame, polars waits for its readers while it holds the GIL, which they need to finish.
        # A clone shares the data, but has a lock of its own.
        if is_polars(value) or is_polars(value, "Series"):
            return value.clone().__reduce_ex__(5)
        # NumPy would put such a view inside the pickle, where no process could share it.
        if type(value) is np.ndarray and value.nbytes >= _SMALL_BUFFER and not value.flags.forc:
            return value.copy(order="K").__reduce_ex__(5)
        return super().reducer_override(value)
