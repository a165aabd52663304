"""The package stays easy to find one's way in."""

import ast
import graphlib
from collections import Counter, defaultdict

import grimp
import pytest

from conftest import ROOT

FILES = sorted((ROOT / "pipeline" / "riskgraph").rglob("*.py"))


def test_no_modules_import_each_other_in_a_circle():
    """Imports inside functions, and those for type checking, count too."""
    graph = grimp.build_graph("riskgraph", cache_dir=None)
    imports = {module: graph.find_modules_directly_imported_by(module) for module in graph.modules}
    try:
        graphlib.TopologicalSorter(imports).prepare()
    except graphlib.CycleError as error:
        pytest.fail(" <- ".join(error.args[1]))


def test_no_folder_has_over_18_modules():
    modules = Counter(file.parent.name for file in FILES if file.name != "__init__.py")
    assert {folder: count for folder, count in modules.items() if count > 18} == {}


def test_no_two_classes_share_a_name():
    homes = defaultdict(list)
    for file in FILES:
        for node in ast.parse(file.read_text()).body:
            if isinstance(node, ast.ClassDef):
                homes[node.name.lstrip("_")].append(f"{file.parent.name}/{file.name}")
    assert {name: files for name, files in homes.items() if len(files) > 1} == {}
