"""From a path, folder, pattern or URL to the files it names, under names that are safe to show."""

import bz2
import gzip
import lzma
import os
import re
import zipfile
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import PurePosixPath
from typing import IO, Any

import fsspec

from riskgraph.credentials import shown_path
from riskgraph.errors import InputError, listed, refuse

_DECOMPRESSORS: dict[str, Callable[..., Any]] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}
# Left beside data by operating systems, Spark and Excel.
_HIDDEN = (".", "_", "~$")


@dataclass(frozen=True, repr=False)
class Source:
    """One file. `path` may hold credentials, so messages use `name`."""

    filesystem: Any
    path: str
    name: str
    size: int = 0

    @contextmanager
    def open(self) -> Iterator[tuple[IO[bytes], str]]:
        """The decompressed bytes, and the suffix that tells their format."""
        on_web = _is_web(self.filesystem)
        inner = PurePosixPath(self.path.partition("?")[0] if on_web else self.path)
        with ExitStack() as stack:
            # Not every web server serves ranges, so its files are streamed.
            file = stack.enter_context(self.filesystem.open(self.path, block_size=0 if on_web else None))
            if inner.suffix.lower() == ".zip":
                archive = stack.enter_context(zipfile.ZipFile(file))
                inner = PurePosixPath(self._only_member(archive))
                file = stack.enter_context(archive.open(str(inner)))
            elif decompress := _DECOMPRESSORS.get(inner.suffix.lower()):
                file, inner = stack.enter_context(decompress(file)), inner.with_suffix("")
            yield file, inner.suffix.lower()

    def _only_member(self, archive: zipfile.ZipFile) -> str:
        members = [
            member.filename
            for member in archive.infolist()
            if not member.is_dir() and not PurePosixPath(member.filename).name.startswith(_HIDDEN)
        ]
        if len(members) != 1:
            raise InputError(
                f"The archive {self.name!r} must hold one file; it holds {listed(members) or 'none'}. "
                f"Unpack it, or name the file in path, as in 'zip://table.csv::{self.name}'."
            )
        return members[0]


def as_path(path: Any) -> str:
    if not isinstance(path, str | os.PathLike):
        raise refuse("path", "a file's path", type(path).__name__, "For data in memory, use rg.Data.")
    if not os.fspath(path):
        raise refuse("path", "a file's path", "", "Name a file, a folder or a URL.")
    return os.fsdecode(path)


def is_url(path: str) -> bool:
    return "://" in path


def shown_name(path: str) -> str:
    return PurePosixPath(shown_path(path).partition("::")[0].replace("\\", "/")).name or path[:1]


def find_sources(path: str) -> list[Source]:
    """The file at `path`, or the files of a folder or a pattern, sorted by name."""
    filesystem, inner = fsspec.url_to_fs(path)
    if _is_web(filesystem):
        return [Source(filesystem, inner, shown_name(path))]
    filesystem.invalidate_cache()  # fsspec keeps a bucket's listing for the life of the process
    try:
        details = filesystem.info(inner)
    except FileNotFoundError:
        if not re.search(r"[*?\[]", inner):
            raise
        entries = list(filesystem.glob(inner, detail=True).values())
    else:
        if details["type"] != "directory":
            return [Source(filesystem, inner, shown_name(path), details["size"] or 0)]
        entries = filesystem.ls(inner, detail=True)
    sources = []
    for entry in sorted(entries, key=lambda entry: entry["name"]):
        name = PurePosixPath(entry["name"]).name
        if name.startswith(_HIDDEN) or entry["name"].rstrip("/") == inner.rstrip("/"):
            continue
        if entry["type"] == "directory":
            raise InputError(
                f"path must name only files; {shown_path(path)!r} includes the folder {name!r}. "
                "Pick the files with a pattern that ends in *.csv, or in **/*.csv for folders within."
            )
        sources.append(Source(filesystem, entry["name"], name, entry["size"] or 0))
    if not sources:
        raise InputError(f"path must name at least one file; {shown_path(path)!r} has none. Check the path.")
    return sources


def _is_web(filesystem: Any) -> bool:
    return filesystem.protocol in ("http", "https", ("http", "https"))
