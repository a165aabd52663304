import shutil
from pathlib import Path

import nbformat
import pytest
from nbclient import NotebookClient

WORKFLOWS = Path(__file__).parents[2] / "workflows"


@pytest.mark.slow
@pytest.mark.parametrize("name", sorted(path.name for path in WORKFLOWS.glob("*.ipynb")))
def test_a_notebook_runs_from_a_fresh_copy(name, tmp_path, monkeypatch):
    monkeypatch.delenv("MPLBACKEND", raising=False)
    folder = shutil.copytree(WORKFLOWS, tmp_path / "workflows")
    notebook = nbformat.read(folder / name, as_version=4)
    NotebookClient(notebook, timeout=600, resources={"metadata": {"path": folder}}).execute()
    outputs = [output for cell in notebook.cells for output in cell.get("outputs", [])]
    assert any("image/png" in output.get("data", {}) for output in outputs)
