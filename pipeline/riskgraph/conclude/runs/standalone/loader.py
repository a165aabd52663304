"""Turns the source that an exported model carries into modules.

This file's own text goes into the pickle and runs where riskgraph is absent, so it imports only the
standard library.
"""

import copyreg
import functools
import linecache
import sys
import threading
import types
from typing import Any

# A pickle can only call what is installed, so it reaches `find` by way of `eval`.
FIND = "(exec(loader, space := {'__name__': 'loader'}) or space['find'](loader, sources, module, name))"


def reduced(expression: str, loader: str, sources: dict[str, str], module: str, name: str) -> tuple[Any, ...]:
    """As `__reduce__` gives it. A pickle holds `loader` and `sources` once, however often they are named."""
    return eval, (expression, {"loader": loader, "sources": sources, "module": module, "name": name})


def find(loader: str, sources: dict[str, str], module: str, name: str) -> Any:
    """`sources` has each module after those that it imports."""
    registry = sys.modules.setdefault("_exported", types.ModuleType("_exported"))
    with vars(registry).setdefault("lock", threading.RLock()):
        for each in sources:
            if each not in sys.modules:
                _install(loader, sources, each)
    return functools.reduce(getattr, name.split("."), sys.modules[module])


def _install(loader: str, sources: dict[str, str], name: str) -> None:
    source, file = sources[name], f"<{name}>"
    linecache.cache[file] = len(source), None, source.splitlines(keepends=True), file  # for tracebacks
    module = sys.modules[name] = types.ModuleType(name)
    try:
        exec(compile(source, file, "exec"), vars(module))
    except BaseException:
        del sys.modules[name]
        raise
    for value in list(vars(module).values()):
        if isinstance(value, type) and value.__module__ == name:
            copyreg.pickle(value, functools.partial(_with_source, loader, sources))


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
