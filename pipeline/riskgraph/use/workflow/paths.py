"""The paths that a workflow names. A command that only reads its store needs none of its models."""

import sys
from pathlib import Path
from typing import Any

from riskgraph.errors import refuse


def resolve(path: Any, folder: Path, key_path: str) -> str:
    if not isinstance(path, str) or not path.strip() or "\0" in path:
        raise refuse(key_path, "a path or a URL", path, "Write it relative to the workflow file.")
    return (
        path if "://" in path else str(folder / (Path(path).expanduser() if path.startswith("~/") else path))
    )


def add_to_import_path(folder: Path) -> None:
    """For the user's own modules."""
    if str(folder.resolve()) not in sys.path:
        sys.path.append(str(folder.resolve()))


def store_named(raw: Any, path: Path) -> str:
    """`raw` is the content of the workflow file at `path`."""
    if not isinstance(raw, dict):
        raise refuse("The workflow", "a mapping of keys to values", raw, "Write one with `riskgraph init`.")
    store = raw.get("store")
    return resolve(f"results/{path.stem}" if store is None else store, path.parent, "store")
