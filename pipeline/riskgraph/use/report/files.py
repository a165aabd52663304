"""Writes a finished page or table where the user asked for it."""

import os
from collections.abc import Collection
from pathlib import Path
from typing import Any

from riskgraph.errors import listed, refuse


def checked_path(path: Any, suffixes: Collection[str]) -> Path:
    """The ending is checked so that a slip cannot overwrite a file of another kind, such as the data."""
    if not isinstance(path, str | os.PathLike) or Path(path).suffix.lower() not in suffixes:
        shown = os.fspath(path) if isinstance(path, os.PathLike) else path
        way_out = f"Try 'results{next(iter(suffixes))}'."
        raise refuse("path", f"a file name that ends in one of {listed(suffixes)}", shown, way_out)
    return Path(path).expanduser()


def write_text(path: Path, text: str) -> Path:
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text, encoding="utf-8", errors="backslashreplace", newline="")
    except OSError as error:
        way_out = f"{error.strerror}; choose another place."
        raise refuse("path", "a file that can be written", str(path), way_out) from None
    return path
