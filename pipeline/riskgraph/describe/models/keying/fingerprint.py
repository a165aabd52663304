"""Digests of estimators that change when their settings, their code or their libraries do.

A library's classes and functions count by their names and the library's installed files. The user's own
count by the code that is loaded, with all that it refers to, since a notebook has no source file and a file
may have been edited since it was imported. Any other object counts by the state that pickle would save.
"""

import copyreg
import dis
import functools
import importlib
import importlib.machinery
import io
import logging
import random
import sys
import threading
import time
import types
import uuid
import weakref
from collections.abc import Collection, ItemsView, KeysView, ValuesView
from pathlib import Path, PurePath
from typing import Any, cast

import numpy as np
import pandas as pd

from riskgraph.describe.data.digests import RowDigests, digest
from riskgraph.describe.data.rows import Rows
from riskgraph.describe.models.keying.libraries import (
    CORE_LIBRARIES,
    STANDARD_LIBRARY,
    Library,
    files_digest,
    installed_digest,
    library_of,
    version_of,
)
from riskgraph.describe.models.keying.reach import (
    CODE,
    LIBRARY,
    PATH,
    Reach,
    Reference,
    clock_in,
    memoised,
    name_of,
    reach_of,
    references_in,
)
from riskgraph.estimators.inputs.frames import is_arrow, is_polars

_log = logging.getLogger(__name__)

# NumPy's and Python's global generators, whose state is an accident of each process.
NUMPY_GENERATOR, PYTHON_GENERATOR = (each.__self__ for each in cast(Any, (np.random.normal, random.seed)))

_USED_BY_SKLEARN = ("joblib", "threadpoolctl", "narwhals")
# Parts of the standard library that can reach an index, or a file unseen.
_OF_STANDARD_LIBRARY = {"operator": "operator", "ctypes": "ctypes"}
_ATOMS = (type(None), bool, int, float, complex, str, bytes, type(Ellipsis), range)
# What Python, pickle and scikit-learn note on a class without changing what it does.
_BOOKKEEPING = {
    *("__dict__", "__weakref__", "__module__", "__doc__", "__slotnames__", "__firstlineno__"),
    *("__annotations__", "__annotate_func__", "__annotations_cache__", "__dataclass_fields__", "_abc_impl"),
    # pydantic derives these from a class's fields and methods, and puts addresses in them.
    *("__pydantic_core_schema__", "__pydantic_validator__", "__pydantic_serializer__", "__signature__"),
    *("__pydantic_decorators__", "__pydantic_parent_namespace__", "__pydantic_setattr_handlers__"),
}
# No prediction depends on the state of these.
_STATELESS = (
    *(logging.Logger, logging.Handler, types.MemberDescriptorType, types.GetSetDescriptorType),
    *(type(threading.Lock()), type(threading.RLock())),
)


class Fingerprints:
    """Digests values, and notes the libraries and the user's code that it meets. It never raises.

    A value whose state cannot be read gets a random digest, and `obstacle` says why. With `portable`, the
    digests serve to compare code between machines: they leave out such values and the libraries' files.
    The modules `as_user_code` count by their loaded code, even if they are installed.
    """

    def __init__(self, portable: bool = False, as_user_code: Collection[str] = ()) -> None:
        self.libraries = {name: version_of(Library(name)) for name in CORE_LIBRARIES}
        self.user_code: list[Any] = []
        self.user_modules: set[str] = set()
        # The user's modules that code refers to as a whole, and those of them that a function imports.
        self.whole_modules: dict[str, types.ModuleType] = {}
        self.late_imports: set[str] = set()
        self._portable, self._as_user_code = portable, as_user_code
        self._installed: dict[Library, bytes | None] = {}
        self._obstacles: dict[bytes, str] = {}
        self._known: dict[int, tuple[Any, bytes]] = {}
        self._open: dict[int, int] = {}
        self._shallowest_cycle = sys.maxsize
        # What the value being digested refers to so far, and what those of each digest did.
        self._referred: set[Reference] = set()
        self._references: dict[bytes, frozenset[Reference]] = {}
        self._distinct: dict[frozenset[Reference], frozenset[Reference]] = {}
        self._reaches: dict[frozenset[Reference], Reach | None] = {}
        self._started = time.time()

    @property
    def has_only_core_code(self) -> bool:
        return self.has_only_code_of()

    def has_only_code_of(self, *libraries: str) -> bool:
        """Whether all the code met so far is theirs, riskgraph's, or scikit-learn's and what that uses."""
        has_others = self.user_code or self.user_modules or self._obstacles
        return not has_others and self.libraries.keys() <= {*CORE_LIBRARIES, *_USED_BY_SKLEARN, *libraries}

    def obstacle(self, fingerprint: bytes) -> str | None:
        """What could not be keyed in the value that had this digest, if anything."""
        return self._obstacles.get(fingerprint)

    def has_met(self, value: Any) -> bool:
        """Whether this very object was part of something that has been digested."""
        return id(value) in self._known

    def reach(self, fingerprint: bytes) -> Reach | None:
        """What a fit of the value that had this digest may read besides its rows, if anything."""
        if (references := self._references[fingerprint]) not in self._reaches:
            self._reaches[references] = reach_of(references, self._started)
        return self._reaches[references]

    def of(self, value: Any) -> bytes:
        if type(value) in _ATOMS:
            if type(value) is str:
                self._referred.update(references_in(value))
            return (hex(value) if type(value) is int else repr(value)).encode()
        if (known := self._known.get(id(value))) is not None:
            self._referred |= self._references[known[1]]
            return known[1]
        depth = len(self._open)
        if id(value) in self._open:
            self._shallowest_cycle = min(self._shallowest_cycle, self._open[id(value)])
            return b"up %d" % (depth - self._open[id(value)])
        self._open[id(value)] = depth
        outer_cycle, self._shallowest_cycle = self._shallowest_cycle, sys.maxsize
        outer_referred, self._referred = self._referred, set()
        try:
            result = self._joined(list(map(self.of, self._parts(value))))
        except Exception as error:
            result = self._unkeyable(value, error)
        finally:
            del self._open[id(value)]
            references, self._referred = frozenset(self._referred), outer_referred
        self._references[result] = self._distinct.setdefault(references, references)
        self._referred |= references
        # A digest that points further out depends on where the value was met, so it cannot be reused.
        if self._shallowest_cycle >= depth:
            self._known[id(value)] = value, result
        self._shallowest_cycle = min(outer_cycle, self._shallowest_cycle)
        return result

    def _joined(self, parts: list[bytes]) -> bytes:
        result = digest(*parts)
        if self._obstacles and (obstacle := next(filter(None, map(self.obstacle, parts)), None)):
            self._obstacles[result] = obstacle
        return result

    def _unkeyable(self, value: Any, error: Exception) -> bytes:
        kind = type(value)
        _log.debug("A %s cannot be keyed: %r", kind.__qualname__, error)
        # Its class and attributes may still hold code that the workers need.
        if not isinstance(value, type) and not isinstance(error, RecursionError):
            self.of((kind, vars(value) if kind.__dictoffset__ else None))
        result = b"unkeyable" if self._portable else uuid.uuid4().bytes
        self._obstacles[result] = f"{_module_of(kind)}.{kind.__qualname__}".removeprefix("builtins.")
        return result

    def _parts(self, value: Any) -> list[Any]:
        kind = type(value)
        if kind in (list, tuple):
            return [kind.__name__, *value]
        if kind in (dict, types.MappingProxyType):
            return ["dict", *(part for item in value.items() for part in item)]
        if isinstance(value, set | frozenset):
            return [kind, getattr(value, "__dict__", None), *sorted(value, key=self.of)]
        if isinstance(value, types.ModuleType):
            return self._module(value)
        if isinstance(value, type):
            return self._class(value)
        if isinstance(value, types.FunctionType):
            return self._function(value)
        if isinstance(value, types.CodeType):
            counts = value.co_argcount, value.co_kwonlyargcount, value.co_varnames, value.co_freevars
            return [value.co_code, value.co_consts, value.co_names, value.co_exceptiontable, counts]
        return _table_parts(value) or self._instance(value)

    def _library(self, module: str) -> list[Any] | None:
        """What stands for all the code of a library's module. None for the user's own."""
        library = None if module in self._as_user_code else library_of(module)
        if library and (package := library.name or _OF_STANDARD_LIBRARY.get(module)):
            self._referred.add((LIBRARY, package))
        if library is None or library.path is None:
            return library and [module]  # every key has the core libraries' digest
        if library not in self._installed:
            self.libraries[library.name] = version_of(library)
            self._installed[library] = b"" if self._portable else installed_digest(library.path)
        files = self._installed[library]
        return None if files is None else [module, self.libraries[library.name], files]

    def _module(self, module: types.ModuleType) -> list[Any]:
        if library := self._library(module.__name__):
            return library
        self.user_modules.add(module.__name__)
        self.whole_modules[module.__name__] = module
        members = {name: value for name, value in sorted(vars(module).items()) if not name.startswith("__")}
        return [members, self._compiled(module.__name__)]

    def _class(self, kind: type) -> list[Any]:
        module = _module_of(kind)
        library = self._library(module)
        if library and (named(module, kind.__qualname__) is kind or _is_built_in(kind)):
            # Our own version says nothing of a library, such as CatBoost, that a class of ours extends.
            return [*library, kind.__qualname__, *(kind.__bases__ if module.startswith("riskgraph.") else ())]
        # A class that `type()` makes may claim a module of the standard library, such as `abc`.
        if not library or library_of(module) is STANDARD_LIBRARY:
            self._note(kind, "__main__" if library else module)
        members = {name: member for name, member in sorted(vars(kind).items()) if name not in _BOOKKEEPING}
        return [kind.__qualname__, type(kind), kind.__bases__, members, library or self._compiled(module)]

    def _function(self, function: types.FunctionType) -> list[Any]:
        # A decorator lends its wrapper the name and module of what it wraps, so go by its globals.
        home = function.__globals__.get("__name__") or "__main__"
        cells = [cell.cell_contents for cell in function.__closure__ or () if _is_filled(cell)]
        code, defaults = function.__code__, (function.__defaults__, function.__kwdefaults__)
        if library := self._library(home):
            is_made_on_demand = "<" in code.co_qualname
            return [*library, code.co_qualname, *((code, cells, defaults) if is_made_on_demand else ())]
        module = _module_of(function)
        self._note(function, home if self._library(module) else module)
        names, imports = _references(code)
        used = {name: function.__globals__[name] for name in sorted(names) if name in function.__globals__}
        holders = (name for name, value in used.items() if isinstance(value, dict | list | None))
        self._referred.update((CODE, f"{home}.{name}") for name in holders)
        self._referred.update(clock_in(code))
        if "__file__" in code.co_names and (file := function.__globals__.get("__file__")):
            self._referred.add((PATH, str(Path(file).parent)))
        package = function.__globals__.get("__package__")
        imported = [self._import(name, package, members) for name, members in imports]
        return [code, defaults, cells, used, imported, vars(function)]

    def _import(self, name: str, package: str | None, members: tuple[str, ...]) -> Any:
        """What an import inside a function will give."""
        try:
            module = importlib.import_module(name, package)
        except (ImportError, TypeError):
            return name
        if self._library(module.__name__):
            return module
        self.late_imports.add(module.__name__)
        if hasattr(module, "__path__"):
            for member in members:
                if not hasattr(module, member):
                    self._import(f"{module.__name__}.{member}", None, ())
        return module

    def _note(self, code: Any, module: str) -> None:
        self.user_code.append(code)
        self._referred.add((CODE, name_of(code)))
        self.user_modules.add(module)

    def _compiled(self, module: str) -> bytes | None:
        """The user's compiled code can be read only as a file."""
        file = getattr(sys.modules.get(module), "__file__", None) or ""
        is_compiled = file.endswith(tuple(importlib.machinery.EXTENSION_SUFFIXES))
        return files_digest(Path(file)) if is_compiled and not self._portable else None

    def _instance(self, value: Any) -> list[Any]:
        kind = type(value)
        if value is NUMPY_GENERATOR or value is PYTHON_GENERATOR:
            return ["global generator", kind.__name__]  # every fit seeds it anew
        if isinstance(value, staticmethod | classmethod):
            return [kind, value.__func__]
        if isinstance(value, types.MethodType):
            return [value.__func__, value.__self__]
        if isinstance(value, property):
            return [value.fget, value.fset]
        if isinstance(value, functools.cached_property):
            return [value.func]
        if isinstance(value, weakref.ref):
            return [kind, value()]
        if isinstance(value, KeysView | ValuesView | ItemsView):
            return [kind, *value]
        if isinstance(value, _STATELESS):
            return [kind]
        if _is_output_stream(value):
            return ["stream"]
        if isinstance(value, PurePath):
            self._referred.add((PATH, str(value)))
        reducer = copyreg.dispatch_table.get(kind)
        reduced = reducer(value) if reducer else value.__reduce_ex__(4)
        if isinstance(reduced, str):
            return self._global(value, reduced)
        make, arguments, state, *items = (*reduced, None, None, None)[:5]
        if hasattr(kind, "get_params") and type(state) is dict:
            state = dict(sorted(state.items()))  # set_params may have changed their order
        return [kind, make, arguments, state, *(list(each or ()) for each in items)]

    def _global(self, value: Any, name: str) -> list[Any]:
        """An object that pickle saves by its name alone, such as a compiled or a memoised function."""
        if isinstance(value, np.ufunc) and name.endswith("(vectorized)"):
            raise TypeError("np.frompyfunc hides the function that it calls")
        module = _module_of(value)
        if hasattr(value, "cache_clear"):
            memoised.add(value)
            self._referred.add((CODE, name_of(value)))
        if (library := self._library(module)) is None:
            self._note(value, module)
        return [type(value), name, library or self._compiled(module), getattr(value, "__wrapped__", None)]


def named(module: str, qualified_name: str) -> Any:
    """What a loaded module holds under that name, or None."""
    found: Any = sys.modules.get(module)
    for name in qualified_name.split("."):
        found = getattr(found, name, None)
    return found


def _module_of(value: Any) -> str:
    """Some compiled objects name none, and the `__module__` of Cython's own types is not text."""
    module = getattr(value, "__module__", None)
    return module if isinstance(module, str) else "builtins"


def _is_built_in(kind: type) -> bool:
    """Whether it was written in C, so that no two share a name, though no module may list it."""
    is_heap_type, is_immutable = kind.__flags__ & 1 << 9, kind.__flags__ & 1 << 8
    return bool(not is_heap_type or is_immutable or not isinstance(kind.__module__, str))


def _is_output_stream(value: Any) -> bool:
    is_standard = value is sys.stdout or value is sys.stderr
    return is_standard or (isinstance(value, io.IOBase) and (value.closed or not value.readable()))


def _table_parts(value: Any) -> list[Any] | None:
    """Arrays and frames by their content, since their pickles depend on how they lie in memory."""
    if isinstance(value, np.ndarray):
        plain = np.asarray(value)
        if plain.dtype.names:  # the padding between fields holds arbitrary bytes
            content: Any = [plain[name] for name in plain.dtype.names]
        else:
            content = plain.tolist() if plain.dtype.kind in "OT" else digest(plain.tobytes())
        extras = None if isinstance(value, np.memmap) else getattr(value, "__dict__", None)
        return [type(value), str(plain.dtype), plain.shape, content, extras]
    if isinstance(value, pd.Index):
        content = value.to_numpy() if isinstance(value.dtype, np.dtype) else value.tolist()
        return [type(value), list(value.names), value.dtype, content, getattr(value, "freqstr", None)]
    if is_polars(value) or is_arrow(value):
        return [type(value), len(value), RowDigests(value).of(Rows.between(0, len(value)))]
    if isinstance(value, pd.DataFrame | pd.Series) and value.size:
        frame = pd.DataFrame(value)
        rows = RowDigests(frame.set_axis(range(frame.shape[1]), axis=1), frame.index.to_numpy())
        return [type(value), frame.columns, rows.of(Rows.between(0, len(frame))), value.attrs]
    return None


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
