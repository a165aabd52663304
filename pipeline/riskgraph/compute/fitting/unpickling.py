"""Loads what cloudpickle wrote, in this release or an earlier one, and leaves this process's classes alone.

When a class that was pickled by value comes back to the process that defined it, cloudpickle replaces its
methods by copies, which no longer see that process's globals. A later edit in a notebook would do nothing.
cloudpickle has no setting against that, so the unpickler steps in where a pickle names its functions.
"""

import functools
import importlib
import io
import pickle
import sys
from collections.abc import Callable
from types import ModuleType
from typing import Any

from riskgraph.compute.fitting.old_names import current_name
from riskgraph.describe.models.keying.fingerprint import Fingerprints


def loads(pickled: bytes | memoryview) -> Any:
    """Objects are of this process's classes if those are unchanged, and else of the classes as they were."""
    with_copies = _Unpickler(pickled, copies_classes=True)
    value, prints = with_copies.load(), Fingerprints(portable=True)
    pairs = with_copies.copies
    if pairs and all(prints.of(own) == prints.of(copy) for own, copy in pairs):
        del value, with_copies  # a model can be large
        return _Unpickler(pickled, copies_classes=False).load()
    return value


class _Unpickler(pickle.Unpickler):
    """The functions that it wraps are named in pickles already written, so cloudpickle cannot change them."""

    def __init__(self, pickled: bytes | memoryview, copies_classes: bool) -> None:
        super().__init__(io.BytesIO(pickled))
        self._copies_classes = copies_classes
        self.copies: list[tuple[type, type]] = []

    def find_class(self, module: str, name: str) -> Any:
        found = super().find_class(*current_name(module, name))
        if module.startswith("cloudpickle") and name == "_make_skeleton_class" and self._copies_classes:
            return functools.partial(_copy_if_own, self.copies, found)
        if module.startswith("cloudpickle") and name == "_class_setstate":
            return functools.partial(_fill_unless_own, found)
        if module.startswith("cloudpickle") and name == "subimport":
            return _import_module
        return found


def _import_module(name: str) -> ModuleType:
    """A user's function that reads `rg.problems`, or `rg` and any `.data`, names those modules too."""
    home, _ = current_name(name, "")
    return importlib.import_module(home)


def _is_own(kind: type) -> bool:
    return getattr(sys.modules.get(kind.__module__), kind.__name__, None) is kind


def _copy_if_own(copies: list[tuple[type, type]], make: Callable[..., type], *arguments: Any) -> type:
    """cloudpickle finds a class that it knows by the fifth argument, and makes a new one without it."""
    if not _is_own(kind := make(*arguments)):
        return kind
    copies.append((kind, make(*arguments[:4], None, *arguments[5:])))
    return copies[-1][1]


def _fill_unless_own(fill: Callable[[type, Any], Any], kind: type, state: Any) -> None:
    if not _is_own(kind):
        fill(kind, state)
