"""The least of riskgraph's source that defines some of its classes and functions."""

import ast
import functools
import graphlib
import importlib.util
from collections import defaultdict
from collections.abc import Iterable, Iterator
from hashlib import sha256
from typing import Any, NamedTuple


class Excerpts(NamedTuple):
    """`sources` is by module, each after those that it imports. `packages` are what they import at once.

    The modules' names begin with `prefix`, a digest, so that models of two releases load side by side.
    """

    prefix: str
    sources: dict[str, str]
    packages: set[str]


def is_ours(module: Any) -> bool:
    return isinstance(module, str) and module.partition(".")[0] == "riskgraph"


def renamed(module: str, prefix: str) -> str:
    return prefix + module.removeprefix("riskgraph").replace(".", "_")


def excerpts(wanted: Iterable[tuple[str, str]]) -> Excerpts:
    """`wanted` has pairs of a module and a name that is defined in it."""
    kept, imports = _needed(wanted)
    order = graphlib.TopologicalSorter({module: sorted(imports[module]) for module in sorted(kept)})
    parts = {
        module: [_statements(module)[i] for i in sorted(kept[module])] for module in order.static_order()
    }
    texts = {module: "\n".join(map(ast.unparse, statements)) for module, statements in parts.items()}
    prefix = "_exported_" + sha256(repr(texts).encode()).hexdigest()[:12]
    sources = {
        renamed(module, prefix): ast.unparse(_ImportRenamer(prefix).visit(ast.parse(text)))
        for module, text in texts.items()
    }
    modules = [
        each.names[0].name if isinstance(each, ast.Import) else str(each.module)
        for statements in parts.values()
        for each in statements
        if isinstance(each, ast.Import | ast.ImportFrom)
    ]
    return Excerpts(prefix, sources, {each.partition(".")[0] for each in modules if not is_ours(each)})


def _needed(wanted: Iterable[tuple[str, str]]) -> tuple[dict[str, set[int]], dict[str, set[str]]]:
    """By module: the places of the statements to keep, and our modules that they import."""
    kept: dict[str, set[int]] = defaultdict(set)
    imports: dict[str, set[str]] = defaultdict(set)
    pending: list[tuple[str, str | None]] = list(wanted)  # None stands for every name
    seen = set()
    while pending:
        module, name = item = pending.pop()
        if item in seen:
            continue
        seen.add(item)
        places = _places(module)
        for place in range(len(_statements(module))) if name is None else places.get(name, ()):
            kept[module].add(place)
            for node in ast.walk(_statements(module)[place]):
                if isinstance(node, ast.Name):
                    pending.append((module, node.id))
                for other, imported in _imported(node):
                    pending.append((other, imported))
                    imports[module].add(other)
    return kept, imports


def _imported(node: ast.AST) -> Iterator[tuple[str, str | None]]:
    if isinstance(node, ast.ImportFrom) and is_ours(node.module):
        for alias in node.names:
            whole = f"{node.module}.{alias.name}"
            yield (whole, None) if _is_module(whole) else (str(node.module), alias.name)


def _is_module(name: str) -> bool:
    parent = importlib.util.find_spec(name.rpartition(".")[0])
    return bool(parent and parent.submodule_search_locations and importlib.util.find_spec(name))


def source_of(module: str) -> str:
    spec: Any = importlib.util.find_spec(module)
    return spec.loader.get_source(module)


@functools.cache
def _statements(module: str) -> list[ast.stmt]:
    """Those at its top level, with an import for each name, so that the unused can be left out."""
    found: list[ast.stmt] = []
    for statement in ast.parse(source_of(module)).body:
        if isinstance(statement, ast.ImportFrom):
            found += [ast.ImportFrom(statement.module, [alias], 0) for alias in statement.names]
        elif not (isinstance(statement, ast.If) and ast.unparse(statement.test) == "TYPE_CHECKING"):
            found.append(statement)
    return found


@functools.cache
def _places(module: str) -> dict[str, list[int]]:
    """By name, the statements that define it, or that define nothing and may change it."""
    places = defaultdict(list)
    for place, statement in enumerate(_statements(module)):
        mentioned = {node.id for node in ast.walk(statement) if isinstance(node, ast.Name)}
        for name in set(_defined(statement)) or mentioned:
            places[name].append(place)
    return places


def _defined(node: ast.AST) -> Iterator[str]:
    if isinstance(node, ast.FunctionDef | ast.ClassDef):
        yield node.name
    elif isinstance(node, ast.alias):
        yield node.asname or node.name.partition(".")[0]
    elif isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store):
        yield node.id
    elif not isinstance(node, ast.comprehension):
        for child in ast.iter_child_nodes(node):
            yield from _defined(child)


class _ImportRenamer(ast.NodeTransformer):
    def __init__(self, prefix: str) -> None:
        self._prefix = prefix

    def visit_ImportFrom(self, node: ast.ImportFrom) -> Any:
        if not is_ours(node.module):
            return node
        return [
            ast.Import([ast.alias(renamed(module, self._prefix), alias.asname or alias.name)])
            if name is None
            else ast.ImportFrom(renamed(module, self._prefix), [alias], 0)
            for alias, (module, name) in zip(node.names, _imported(node), strict=True)
        ]
