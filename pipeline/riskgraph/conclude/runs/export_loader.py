"""Makes the source that an exported model carries importable.

This file's own text goes into the pickle and runs where riskgraph is absent, so it imports only the
standard library.
"""

import copyreg
import functools
import importlib
import linecache
import sys
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

# A pickle can only call what is installed, so it reaches `find` by way of `eval`.
FIND = "(exec(loader, space := {'__name__': 'loader'}) or space['find'](loader, sources, module, name))"


def reduced(expression: str, loader: str, sources: dict[str, str], module: str, name: str) -> tuple[Any, ...]:
    """As `__reduce__` gives it. A pickle holds `loader` and `sources` once, however often they are named."""
    return eval, (expression, {"loader": loader, "sources": sources, "module": module, "name": name})


def find(loader: str, sources: dict[str, str], module: str, name: str) -> Any:
    """A class or function of one of the `sources`, which are the modules of one package, by their names."""
    if module.partition(".")[0] not in sys.modules:
        sys.meta_path.append(_Importer(loader, sources))
    return functools.reduce(getattr, name.split("."), importlib.import_module(module))


class _Importer:
    """Python's finder and loader of the carried modules, each of which runs only once it is imported."""

    def __init__(self, loader: str, sources: dict[str, str]) -> None:
        self._loader, self._sources = loader, sources

    def find_spec(self: Any, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        is_package = any(other.startswith(f"{name}.") for other in self._sources)
        return ModuleSpec(name, self, is_package=is_package) if is_package or name in self._sources else None

    def create_module(self, spec: ModuleSpec) -> None:
        """Python then makes an ordinary one."""

    def exec_module(self, module: ModuleType) -> None:
        source, file = self._sources.get(module.__name__, ""), f"<{module.__name__}>"
        linecache.cache[file] = len(source), None, source.splitlines(keepends=True), file  # for tracebacks
        exec(compile(source, file, "exec"), vars(module))
        for value in list(vars(module).values()):
            if isinstance(value, type) and value.__module__ == module.__name__:
                copyreg.pickle(value, functools.partial(_with_source, self._loader, self._sources))


def _with_source(loader: str, sources: dict[str, str], value: Any) -> Any:
    """Lets a loaded model be saved again, or sent to another process."""
    make, arguments, *state = value.__reduce_ex__(2)
    kind = type(value)
    where = loader, sources, kind.__module__, kind.__qualname__
    if make.__name__ == "__newobj__":
        expression, arguments = f"(kind := {FIND}).__new__(kind, *arguments)", arguments[1:]
    elif make is kind:
        expression = f"{FIND}(*arguments)"
    else:
        return make, arguments, *state
    call, (_, names) = reduced(expression, *where)
    return call, (expression, names | {"arguments": arguments}), *state
