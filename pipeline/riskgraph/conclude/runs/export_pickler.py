"""Writes a pickle that loads without riskgraph, since it carries the source of our modules that it needs.

cloudpickle could carry them as bytecode, but then loading would need cloudpickle and the same Python.
"""

import ast
import importlib.util
import re
import sys
import types
from hashlib import sha256
from typing import Any, BinaryIO

import cloudpickle

from riskgraph.conclude.runs import export_loader
from riskgraph.describe.models.keying.fingerprint import named


def dump(value: Any, file: BinaryIO) -> set[str]:
    """Returns the top-level packages that loading it needs, those of the standard library left out."""
    survey = _Survey()
    survey.dump(value)
    sources, packages = carried(survey.modules)
    _SourcePickler(file, sources).dump(value)
    return (survey.packages | packages) - sys.stdlib_module_names - {"__main__"}


def carried(modules: set[str]) -> tuple[dict[str, str], set[str]]:
    """The source of these modules of ours and of all ours that they import, and the packages that they need.

    A package that is imported only inside a function is optional, and does not count.
    """
    sources: dict[str, str] = {}
    packages, pending = set(), list(modules)
    while pending:
        if (module := pending.pop()) in sources:
            continue
        sources[module] = _source_of(module)
        tree = ast.parse(sources[module])
        for node in ast.walk(tree):
            for imported in _imported_by(node):
                if _is_ours(imported):
                    pending.append(imported)
                elif node in tree.body:
                    packages.add(imported.partition(".")[0])
    return dict(sorted(sources.items())), packages


def _imported_by(node: ast.AST) -> list[str]:
    if isinstance(node, ast.Import):
        return [alias.name for alias in node.names]
    if not isinstance(node, ast.ImportFrom) or node.module is None:
        return []
    # What is imported from a package may be a module.
    is_package = _is_ours(node.module) and _spec_of(node.module).submodule_search_locations
    members = [f"{node.module}.{alias.name}" for alias in node.names] if is_package else []
    return [node.module, *filter(_spec_of, members)]


def _spec_of(module: str) -> Any:
    return importlib.util.find_spec(module)


def _source_of(module: str) -> str:
    return _spec_of(module).loader.get_source(module)


def _is_ours(module: str) -> bool:
    return module.partition(".")[0] == "riskgraph"


def _address(value: Any) -> tuple[str, str] | None:
    """The module and name by which a class or function can be imported."""
    if not callable(value):
        return None
    module, name = getattr(value, "__module__", None), getattr(value, "__qualname__", None)
    is_named = isinstance(module, str) and isinstance(name, str) and named(module, name) is value
    return (str(module), str(name)) if is_named else None


class _Survey(cloudpickle.Pickler):
    """Finds the modules of ours, and the other packages, that a pickle would refer to by name."""

    def __init__(self) -> None:
        super().__init__(types.SimpleNamespace(write=lambda content: None))  # a model can be large
        self.modules: set[str] = set()
        self.packages: set[str] = set()

    def reducer_override(self, value: Any) -> Any:
        address = _address(value)
        if address and _is_ours(address[0]):
            self.modules.add(address[0])
            return str, ()
        reduction = super().reducer_override(value)
        if isinstance(value, types.ModuleType):
            self.packages.add(value.__name__.partition(".")[0])
        elif address and reduction is NotImplemented:
            # LightGBM's estimators derive from scikit-learn's, though it does not ask for that library.
            lineage = value.__mro__ if isinstance(value, type) else [value]
            self.packages |= {each.__module__.partition(".")[0] for each in lineage}
        return reduction


class _SourcePickler(cloudpickle.Pickler):
    """Refers to each class and function of ours by where it is in the `sources`, which it writes too."""

    def __init__(self, file: BinaryIO, sources: dict[str, str]) -> None:
        super().__init__(file)
        # Under a name of its own, the copy loads beside riskgraph and beside the models of other releases.
        self._package = "_exported_" + sha256(repr(sources).encode()).hexdigest()[:12]
        self._loader = _source_of(export_loader.__name__)
        self._sources = {
            self._renamed(module): re.sub(r"(?m)^( *from )riskgraph\b", rf"\g<1>{self._package}", source)
            for module, source in sources.items()
        }

    def _renamed(self, module: str) -> str:
        return self._package + module.removeprefix("riskgraph")

    def reducer_override(self, value: Any) -> Any:
        address = _address(value)
        if not address or not _is_ours(address[0]):
            return super().reducer_override(value)
        module, name = self._renamed(address[0]), address[1]
        return export_loader.reduced(export_loader.FIND, self._loader, self._sources, module, name)
