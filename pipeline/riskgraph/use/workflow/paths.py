"""A workflow's file and the paths that it names. The command line imports this at start-up."""

import sys
from pathlib import Path
from typing import Any

from riskgraph.errors import refuse

SUFFIXES = (".yaml", ".yml")


def is_workflow(file: str) -> bool:
    return file.lower().endswith(SUFFIXES)


def resolve(path: Any, folder: Path, key_path: str) -> str:
    if not isinstance(path, str) or not path.strip() or "\0" in path:
        raise refuse(key_path, "a path or a URL", path, "Write it relative to the workflow file.")
    return (
        path if "://" in path else str(folder / (Path(path).expanduser() if path.startswith("~/") else path))
    )


def add_to_import_path(folder: Path) -> None:
    """Lets the user's own modules in `folder` be imported."""
    if str(folder.resolve()) not in sys.path:
        sys.path.append(str(folder.resolve()))


def store_named(raw: Any, path: Path) -> str:
    """The store of the workflow file at `path`, whose content is `raw`."""
    if not isinstance(raw, dict):
        raise refuse("The workflow", "a mapping of keys to values", raw, "Write one with `riskgraph init`.")
    store = raw.get("store")
    return resolve(f"results/{path.stem}" if store is None else store, path.parent, "store")
