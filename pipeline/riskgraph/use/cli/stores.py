"""What commands share about the stores that they are given."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

from riskgraph.errors import refuse
from riskgraph.use.workflow.naming import is_workflow
from riskgraph.use.workflow.paths import add_to_import_path, store_named

if TYPE_CHECKING:
    from riskgraph.conclude.runs.run import Run


def store_of(given: str) -> Any:
    """The store that a workflow names, or else `given` itself."""
    if not is_workflow(given):
        return given
    from riskgraph.use.workflow.document import read_document

    path = Path(given)
    # A stored model may be of a class in a module beside the workflow.
    add_to_import_path(path.parent)
    return store_named(read_document(path), path)


def check_not_data(option: str, output: Path, runs: "list[Run]") -> None:
    """A run knows only the name of its data file, so any file of that name is spared."""
    from riskgraph.conclude.runs.run import contents_of

    if output.exists() and any(contents_of(run).metadata.origin.get("file") == output.name for run in runs):
        raise refuse(option, "another file than the run's data", str(output), "Name a new one.")
