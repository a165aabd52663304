"""Reads a YAML 1.2 file, within limits that aliases cannot get round."""

import os
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML, YAMLError, events

from riskgraph.errors import InputError, refuse

_LIMITS = {"BYTES": 1_000_000, "DEPTH": 40, "VALUES": 200_000}


def read_document(path: Path) -> Any:
    try:
        with path.open("rb") as file:
            content = file.read(_limit("BYTES") + 1)
    except OSError as error:
        raise InputError(
            f"The workflow {str(path)!r} cannot be read ({error.strerror}). Check the path."
        ) from None
    return parse_document(content, path.name)


def parse_document(content: bytes, name: str) -> Any:
    _check(name, "BYTES", len(content))
    try:
        _check_expansion(content, name)
        return YAML(typ="safe", pure=True).load(content)
    except InputError:
        raise
    except (
        YAMLError,
        ValueError,
        TypeError,
        KeyError,
        AssertionError,
        OverflowError,
        RecursionError,
    ) as error:
        mark = getattr(error, "problem_mark", None)
        where = "" if mark is None else f" at line {mark.line + 1}, column {mark.column + 1}"
        problem = getattr(error, "problem", None) or str(error).partition("\n")[0]
        raise InputError(
            f"{name!r} must be valid YAML in UTF-8; it fails{where}: {problem[:200]}. Indent with spaces, "
            "give each key once, and quote text that has a colon or starts with a sign."
        ) from None


def _check_expansion(content: bytes, name: str) -> None:
    """Counts values and depth as they would be with every alias written out."""
    anchors: dict[str, tuple[int, int]] = {}
    # For each open collection: its anchor, the count before it, and the deepest level inside it.
    open_ones: list[list[Any]] = [[None, 0, 0]]
    count = 0
    for event in YAML(typ="safe", pure=True).parse(content):
        depth = len(open_ones) - 1
        if isinstance(event, events.AliasEvent):
            if event.anchor not in anchors:
                raise InputError(
                    f"In {name!r}, the alias *{event.anchor} must follow its anchor's end. Move it."
                )
            count, depth = count + anchors[event.anchor][0], depth + anchors[event.anchor][1]
        elif isinstance(event, events.ScalarEvent):
            count += 1
            anchors[event.anchor] = 1, 0
        elif isinstance(event, events.CollectionStartEvent):
            anchors.pop(event.anchor, None)
            open_ones.append([event.anchor, count, depth + 1])
            count, depth = count + 1, depth + 1
        elif isinstance(event, events.CollectionEndEvent):
            anchor, before, deepest = open_ones.pop()
            anchors[anchor], depth = (count - before, deepest - depth + 1), deepest
        open_ones[-1][2] = max(open_ones[-1][2], depth)
        _check(name, "DEPTH", depth)
        _check(name, "VALUES", count)


def _limit(kind: str) -> int:
    variable = f"RISKGRAPH_MAX_WORKFLOW_{kind}"
    text = os.environ.get(variable, str(_LIMITS[kind]))
    if not text.isdecimal():
        raise refuse(variable, "a whole number", text, f"The default is {_LIMITS[kind]}.")
    return int(text)


def _check(name: str, kind: str, found: int) -> None:
    if found > _limit(kind):
        unit = "levels of nesting" if kind == "DEPTH" else kind.lower()
        raise InputError(
            f"{name!r} must have at most {_limit(kind):,} {unit}, with aliases written out; it has more. "
            f"Simplify it, or raise RISKGRAPH_MAX_WORKFLOW_{kind}."
        )
