"""Every public name is in the reference, with a real signature, a full docstring and an example that runs."""

import doctest
import inspect
import pkgutil
import re
from functools import cached_property

import griffe
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest

import riskgraph as rg
from conftest import ROOT
from riskgraph.describe.models import shared_path

ENTRY = re.compile(r"^::: (\S+)(\n    options:\n      members: false)?", re.MULTILINE)
SHOWS_MEMBERS = {
    name: not hidden
    for page in sorted((ROOT / "docs" / "reference").glob("*.md"))
    for name, hidden in ENTRY.findall(page.read_text())
}
PUBLIC = [name for name in SHOWS_MEMBERS if name.startswith("rg.")]


def resolve(name):
    return pkgutil.resolve_name(re.sub(r"^rg\.", "riskgraph:", name))


def shown(name):
    """An entry and the methods and properties that the reference shows under it, by name."""
    entry = resolve(name)
    found = {name: entry}
    if inspect.isclass(entry) and SHOWS_MEMBERS[name]:
        for key, member in vars(entry).items():
            is_code = inspect.isroutine(member) or isinstance(member, property | cached_property)
            if is_code and not key.startswith("_"):
                found[f"{name}.{key}"] = getattr(entry, key)
    return found


def arguments(thing):
    """Those that a user passes. Nobody calls a property, an error or an abstract class."""
    is_error = inspect.isclass(thing) and issubclass(thing, Exception)
    if not callable(thing) or is_error or inspect.isabstract(thing):
        return []
    return [each for each in inspect.signature(thing).parameters.values() if each.name != "self"]


def gaps(name, thing):
    text = inspect.cleandoc(thing.__doc__ or "") if inspect.isclass(thing) else inspect.getdoc(thing)
    if not text:
        yield "a docstring"
    sections = {part.kind.value: part.value for part in griffe.Docstring(text or "").parse("numpy")}
    if name in PUBLIC and ">>>" not in str(sections.get("examples")):
        yield "Examples"
    if inspect.isclass(thing) and name not in PUBLIC:
        return  # it is only ever returned
    taken = arguments(thing)
    yield from (f"real arguments for **{each.name}" for each in taken if each.kind is each.VAR_KEYWORD)
    described = {each.name.lstrip("*") for each in sections.get("parameters", []) if each.description}
    if wrong := described ^ {each.name for each in taken}:
        yield f"Parameters that match the signature ({', '.join(sorted(wrong))})"
    returns = inspect.isroutine(thing) and inspect.signature(thing).return_annotation not in (None, "None")
    if returns and "returns" not in sections:
        yield "Returns"


def test_the_reference_lists_every_public_name():
    modules = {"rg": rg, "rg.plots": rg.plots, "rg.problems": rg.problems}
    exported = {f"{prefix}.{name}" for prefix, module in modules.items() for name in module.__all__}
    assert set(PUBLIC) == exported - set(modules)


def test_the_reference_lists_the_classes_that_are_returned():
    listed = {resolve(name) for name in SHOWS_MEMBERS}
    functions = [
        thing for name in SHOWS_MEMBERS for thing in shown(name).values() if inspect.isroutine(thing)
    ]
    returned = {inspect.signature(function).return_annotation for function in functions}
    ours = {kind for kind in returned if inspect.isclass(kind) and kind.__module__.startswith("riskgraph")}
    assert rg.Run in ours
    assert ours <= listed


@pytest.mark.parametrize("name", SHOWS_MEMBERS)
def test_the_docstring_is_complete(name):
    lacking = [f"{key} lacks {gap}" for key, thing in shown(name).items() for gap in gaps(key, thing)]
    assert not lacking, "\n".join(lacking)


@pytest.mark.parametrize(
    "name", [name for name in SHOWS_MEMBERS if any(">>>" in (t.__doc__ or "") for t in shown(name).values())]
)
def test_the_examples_run(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    plt.switch_backend("Agg")
    runner = doctest.DocTestRunner(verbose=False, optionflags=doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE)
    try:
        for key, thing in shown(name).items():
            names = {"rg": rg, "np": np, "pd": pd, "__name__": "__main__"}
            runner.run(doctest.DocTestParser().get_doctest(thing.__doc__ or "", names, key, None, 0))
    finally:
        shared_path.registered_paths.clear()
        plt.close("all")
    assert runner.tries > 0
    assert runner.failures == 0
