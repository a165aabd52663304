"""Writes a pickle in which each class and function of riskgraph's is found in source that it carries.

cloudpickle could carry them as bytecode, but then loading would need cloudpickle and the same Python.
"""

import functools
import sys
import types
from typing import Any, BinaryIO

import cloudpickle

from riskgraph.conclude.runs.standalone import loader
from riskgraph.conclude.runs.standalone.excerpts import Excerpts, excerpts, is_ours, renamed, source_of


def dump(value: Any, file: BinaryIO) -> set[str]:
    """Returns the top-level packages that loading it needs, those of the standard library left out."""
    survey = _Survey()
    survey.dump(value)
    carried = excerpts((module, name.partition(".")[0]) for module, name in survey.ours)
    _SourcePickler(file, carried).dump(value)
    return (survey.packages | carried.packages) - sys.stdlib_module_names - {"__main__"}


def _address(value: Any) -> tuple[str, str] | None:
    """The module and name by which a class or function can be imported."""
    if not callable(value):
        return None
    module, name = getattr(value, "__module__", None), getattr(value, "__qualname__", None)
    if not isinstance(module, str) or not isinstance(name, str):
        return None
    found = functools.reduce(
        lambda at, part: getattr(at, part, None), name.split("."), sys.modules.get(module)
    )
    return (module, name) if found is value else None


class _Discard:
    def write(self, content: Any) -> None:
        """A model can be large, and the survey wants none of its bytes."""


class _Survey(cloudpickle.Pickler):
    """Finds what a pickle would refer to by name."""

    def __init__(self) -> None:
        super().__init__(_Discard())
        self.ours: set[tuple[str, str]] = set()
        self.packages: set[str] = set()

    def reducer_override(self, value: Any) -> Any:
        address = _address(value)
        if address and is_ours(address[0]):
            self.ours.add(address)
            return str, ()
        reduction = super().reducer_override(value)
        if isinstance(value, types.ModuleType):
            self.packages.add(value.__name__.partition(".")[0])
        elif address and reduction is NotImplemented:
            # LightGBM's estimators derive from scikit-learn's, though it does not ask for that library.
            named = value.__mro__ if isinstance(value, type) else [value]
            self.packages |= {each.__module__.partition(".")[0] for each in named}
        return reduction


class _SourcePickler(cloudpickle.Pickler):
    def __init__(self, file: BinaryIO, carried: Excerpts) -> None:
        super().__init__(file)
        self._carried, self._loader = carried, source_of(loader.__name__)

    def reducer_override(self, value: Any) -> Any:
        address = _address(value)
        if not address or not is_ours(address[0]):
            return super().reducer_override(value)
        module = renamed(address[0], self._carried.prefix)
        return loader.reduced(loader.FIND, self._loader, self._carried.sources, module, address[1])
