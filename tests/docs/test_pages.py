"""The manual's examples run and print what the pages show, and its links lead somewhere."""

import re
import runpy

import pytest

from conftest import ROOT
from riskgraph.use.workflow.loading import load_workflow

examples = runpy.run_path(str(ROOT / "docs" / "tools" / "examples.py"))
PAGES = examples["PAGES"]


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE)


@pytest.mark.slow
@pytest.mark.parametrize(
    "page", [page for page in PAGES if blocks(page, "python")], ids=lambda page: page.name
)
def test_examples_print_what_the_page_shows(page, tmp_path):
    real = examples["with_real_output"](page, tmp_path)
    assert real == page.read_text(), "If the new output is right, run `make docs-examples`."
    # A plot that is borrowed from another page's study would disagree with this page's numbers.
    plots = [picture for picture in examples["pictures"](page) if picture.suffix == ".png"]
    assert [plot.name for plot in plots if not examples["source_of"](plot, tmp_path)] == []


def test_the_workflow_pages_examples_are_valid(tmp_path):
    for block in blocks(ROOT / "docs" / "workflow.md", "yaml"):
        data = "" if block.startswith("data:") else "data: {path: table.csv, target: y}\n"
        (tmp_path / "study.yaml").write_text(data + block)
        assert load_workflow(tmp_path / "study.yaml").data_sets


def test_links_resolve_and_the_readme_lists_every_page():
    for page in [*PAGES, *ROOT.glob("deploy/**/*.md"), ROOT / "results" / "README.md"]:
        for target in re.findall(r"\]\((?!https?:|#)([^)#]+)", page.read_text()):
            assert (page.parent / target).exists(), f"{page.name} links to {target}"
    topics = [f"docs/{page.name}" for page in (ROOT / "docs").glob("*.md")]
    assert [topic for topic in topics if topic not in (ROOT / "README.md").read_text()] == []
