"""A menu as bytes that a scheduler need not understand, and that give a worker exactly the client's code."""

import importlib
import pickle
import sys
import threading
import uuid
from types import ModuleType
from typing import Any

import cloudpickle

from riskgraph.errors import InputError, RunError, listed
from riskgraph.fitting.sharing import SharingPlan
from riskgraph.models.fingerprint import Fingerprints

_opening = threading.Lock()


class PickledPlan:
    """A worker uses its own copy of the user's modules if that is the same code, and else the client's."""

    def __init__(self, sharing: SharingPlan, prints: Fingerprints) -> None:
        self.token = uuid.uuid4().hex
        self._modules = sorted(name for name in prints.user_modules - {"__main__"} if name in sys.modules)
        late = {name: sys.modules[name] for name in sorted(prints.late_imports)}
        code = [[each for each in prints.user_code if each.__module__ in self._modules], late]
        self._digest = Fingerprints(portable=True).of(code)
        self._menu: SharingPlan | None = None
        try:
            self._by_name = cloudpickle.dumps((sharing, code))
        except Exception as error:
            raise InputError(
                f"Every estimator must be one that can be pickled, to reach the workers; pickling raised "
                f"{error!r}. Open files, locks and connections inside fit, not before it."
            ) from error
        self._by_value = _with_modules((sharing, late), self._modules) if self._modules else None

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_menu": None}

    def open(self) -> SharingPlan:
        with _opening:
            if self._menu is None:
                self._menu = self._load()
        return self._menu

    def _load(self) -> SharingPlan:
        cause = "its copy differs from the client's"
        try:
            sharing, code = pickle.loads(self._by_name)
            if not self._modules or Fingerprints(portable=True).of(code) == self._digest:
                return sharing
        except Exception as error:
            cause = f"{type(error).__name__}: {error}"
        if self._by_value is not None:
            try:
                sharing, late = pickle.loads(self._by_value)
            except Exception as error:
                cause = f"{type(error).__name__}: {error}"
            else:
                for name, module in late.items():
                    _install(name, module)
                return sharing
        needed = f" and the modules {listed(self._modules)}" if self._modules else ""
        raise RunError(
            f"A worker could not load the models ({cause}). Install the client's libraries{needed} on the "
            "workers, and restart them."
        )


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
