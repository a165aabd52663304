"""The manual's examples run, and its links lead somewhere."""

import re
import sys
import types

import matplotlib
import pytest

from conftest import ROOT
from riskgraph.models import shared_path
from riskgraph.workflow.loading import load_workflow

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE)


@pytest.mark.slow
@pytest.mark.parametrize(
    "page", [page for page in PAGES if blocks(page, "python")], ids=lambda page: page.name
)
def test_examples_run(page, client, tmp_path, monkeypatch, capsys):
    matplotlib.use("Agg")
    monkeypatch.chdir(tmp_path)
    module = types.ModuleType("example")
    monkeypatch.setitem(sys.modules, "example", module)
    try:
        with client.as_current():
            for block in blocks(page, "python"):
                exec(compile(block, page.name, "exec"), vars(module))
    finally:
        shared_path.registered_paths.clear()
    if page.name == "README.md":
        (shown,) = blocks(page, "text")
        # What comes before the first colon is the run's id.
        assert capsys.readouterr().out.partition(":")[2] == shown.partition(":")[2]


def test_the_workflow_pages_examples_are_valid(tmp_path):
    for block in blocks(ROOT / "docs" / "workflow.md", "yaml"):
        data = "" if block.startswith("data:") else "data: {path: table.csv, target: y}\n"
        (tmp_path / "study.yaml").write_text(data + block)
        assert load_workflow(tmp_path / "study.yaml").sources


def test_links_resolve_and_the_readme_lists_every_page():
    for page in [*PAGES, *ROOT.glob("deploy/**/*.md"), ROOT / "results" / "README.md"]:
        for target in re.findall(r"\]\((?!https?:|#)([^)#]+)", page.read_text()):
            assert (page.parent / target).exists(), f"{page.name} links to {target}"
    assert [page.name for page in PAGES[1:] if f"docs/{page.name}" not in PAGES[0].read_text()] == []
