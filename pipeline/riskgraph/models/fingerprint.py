"""Digests of estimators that change when their settings, their code or their libraries do.

A library's classes and functions count by name, source file and version. The user's own count by the code
that is loaded, with all that it refers to, since a notebook has no source file and a file may have been
edited since it was imported.
"""

import copyreg
import dis
import functools
import importlib
import io
import logging
import sys
import types
from typing import Any

import numpy as np
import pandas as pd

from riskgraph.data.digests import RowDigests, digest
from riskgraph.data.rows import Rows
from riskgraph.models.libraries import CORE_LIBRARIES, is_library, source_digest, version_of

_ATOMS = (type(None), bool, int, float, complex, str, bytes, type(Ellipsis), range, slice)
# What Python, pickle and scikit-learn note on a class without changing what it does.
_BOOKKEEPING = {
    *("__dict__", "__weakref__", "__module__", "__doc__", "__slotnames__", "__firstlineno__"),
    *("__annotations__", "__annotate_func__", "__annotations_cache__", "__dataclass_fields__", "_abc_impl"),
}


class Fingerprints:
    """Digests values, and notes the libraries and the user's code that it meets."""

    def __init__(self) -> None:
        self.libraries = {name: version_of(name) for name in CORE_LIBRARIES}
        self.user_code: list[Any] = []
        self.user_modules: set[str] = set()
        self.late_imports: set[str] = set()
        self._known: dict[int, tuple[Any, bytes]] = {}
        self._open: dict[int, int] = {}
        self._shallowest_cycle = sys.maxsize

    def of(self, value: Any) -> bytes:
        if type(value) in _ATOMS:
            return repr(value).encode()
        if (known := self._known.get(id(value))) is not None:
            return known[1]
        depth = len(self._open)
        if id(value) in self._open:
            self._shallowest_cycle = min(self._shallowest_cycle, self._open[id(value)])
            return b"up %d" % (depth - self._open[id(value)])
        self._open[id(value)] = depth
        outer_cycle, self._shallowest_cycle = self._shallowest_cycle, sys.maxsize
        try:
            result = digest(*map(self.of, self._parts(value)))
        finally:
            del self._open[id(value)]
        # A digest that points further out depends on where the value was met, so it cannot be reused.
        if self._shallowest_cycle >= depth:
            self._known[id(value)] = value, result
        self._shallowest_cycle = min(outer_cycle, self._shallowest_cycle)
        return result

    def _parts(self, value: Any) -> list[Any]:
        kind = type(value)
        if kind in (list, tuple):
            return [kind.__name__, *value]
        if kind in (dict, types.MappingProxyType):
            return ["dict", *(part for item in value.items() for part in item)]
        if kind in (set, frozenset):
            return ["set", *sorted(map(self.of, value))]
        if isinstance(value, types.ModuleType):
            return self._module(value)
        if isinstance(value, type):
            return self._class(value)
        if isinstance(value, types.FunctionType):
            return self._function(value)
        if isinstance(value, types.CodeType):
            counts = value.co_argcount, value.co_kwonlyargcount, value.co_varnames, value.co_freevars
            return [value.co_code, value.co_consts, value.co_names, value.co_exceptiontable, counts]
        if isinstance(value, np.ndarray):
            content = value.tolist() if value.dtype.kind in "OT" else digest(value.tobytes())
            return ["array", str(value.dtype), value.shape, content]
        if isinstance(value, pd.DataFrame | pd.Series) and value.size:
            frame = pd.DataFrame(value)
            content = RowDigests(frame, frame.index.to_numpy()).of(Rows.between(0, len(frame)))
            return [kind, content, value.attrs]
        return self._instance(value)

    def _library(self, module: str, name: str) -> list[Any]:
        package = module.partition(".")[0]
        if package in sys.stdlib_module_names:
            return [module, name]
        if package not in self.libraries:
            self.libraries[package] = version_of(package)
        return [module, name, self.libraries[package], source_digest(module)]

    def _module(self, module: types.ModuleType) -> list[Any]:
        if is_library(module.__name__):
            return self._library(module.__name__, "")
        self.user_modules.add(module.__name__)
        return [{name: value for name, value in sorted(vars(module).items()) if not name.startswith("__")}]

    def _class(self, kind: type) -> list[Any]:
        if is_library(kind.__module__) and "<locals>" not in kind.__qualname__:
            return self._library(kind.__module__, kind.__qualname__)
        self._note(kind)
        members = {name: member for name, member in sorted(vars(kind).items()) if name not in _BOOKKEEPING}
        return [kind.__qualname__, type(kind), kind.__bases__, members]

    def _function(self, function: types.FunctionType) -> list[Any]:
        # A decorator lends its wrapper the name and module of what it wraps, so go by its globals.
        home = function.__globals__.get("__name__") or "__main__"
        cells = [cell.cell_contents for cell in function.__closure__ or () if _is_filled(cell)]
        if is_library(home):
            name = function.__code__.co_qualname
            return [*self._library(home, name), function.__code__.co_code, cells if "<locals>" in name else 0]
        self._note(function)
        names, imports = _references(function.__code__)
        used = {name: function.__globals__[name] for name in sorted(names) if name in function.__globals__}
        package = function.__globals__.get("__package__")
        imported = [self._import(name, package, members) for name, members in imports]
        defaults = function.__defaults__, function.__kwdefaults__
        return [function.__code__, defaults, cells, used, imported, vars(function)]

    def _import(self, name: str, package: str | None, members: tuple[str, ...]) -> Any:
        """What an import inside a function will give."""
        try:
            module = importlib.import_module(name, package)
        except (ImportError, TypeError):
            return name
        if is_library(module.__name__):
            return module
        self.late_imports.add(module.__name__)
        if hasattr(module, "__path__"):
            for member in members:
                if not hasattr(module, member):
                    self._import(f"{module.__name__}.{member}", None, ())
        return module

    def _note(self, code: Any) -> None:
        if not is_library(code.__module__ or "__main__"):
            self.user_code.append(code)
            self.user_modules.add(code.__module__ or "__main__")

    def _instance(self, value: Any) -> list[Any]:
        kind = type(value)
        if isinstance(value, staticmethod | classmethod):
            return [kind, value.__func__]
        if isinstance(value, types.MethodType):
            return [value.__func__, value.__self__]
        if isinstance(value, property):
            return [value.fget, value.fset]
        if isinstance(value, functools.cached_property):
            return [value.func]
        if isinstance(value, logging.Logger | io.IOBase | types.MemberDescriptorType):
            return [kind]
        if hasattr(kind, "get_params") and hasattr(value, "__dict__"):
            return [kind, *(part for item in sorted(vars(value).items()) for part in item)]
        try:
            reducer = copyreg.dispatch_table.get(kind)
            recipe = reducer(value) if reducer else value.__reduce_ex__(4)
        except TypeError:  # a lock or a connection has no state that pickle can see
            return [kind, getattr(value, "__dict__", None)]
        if isinstance(recipe, str):
            module = getattr(value, "__module__", None) or kind.__module__
            named = self._library(module, recipe) if is_library(module) else [recipe]
            return [kind, *named, getattr(value, "__wrapped__", None)]
        return [*recipe[:3], *(list(items or ()) for items in recipe[3:5])]


def _is_filled(cell: types.CellType) -> bool:
    return cell != types.CellType()


def _references(code: types.CodeType) -> tuple[set[str], list[tuple[str, tuple[str, ...]]]]:
    """The global names that code reads, and the modules that it imports with the names it takes."""
    names: set[str] = set()
    imports: list[tuple[str, tuple[str, ...]]] = []
    steps = [step for step in dis.get_instructions(code) if step.opname != "EXTENDED_ARG"]
    for place, step in enumerate(steps):
        if step.opname in ("LOAD_GLOBAL", "LOAD_NAME") and not step.argval.startswith("__"):
            names.add(step.argval)
        elif step.opname == "IMPORT_NAME":
            level, members = steps[place - 2].argval, steps[place - 1].argval
            imports.append(("." * level + step.argval, members or ()))
    for constant in code.co_consts:
        if isinstance(constant, types.CodeType):
            inner_names, inner_imports = _references(constant)
            names |= inner_names
            imports += inner_imports
    return names, imports
