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
from fnmatch import fnmatchcase
from pathlib import PurePosixPath
from typing import IO, Any
from urllib.parse import unquote

import fsspec

from riskgraph.credentials import shown_path
from riskgraph.errors import InputError, listed, refuse

_DECOMPRESSORS: dict[str, Callable[..., Any]] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}
# Left beside data by operating systems, editors, Spark and Excel. `_day=1` is a partition.
_HIDDEN = re.compile(r"^(?:\.|_(?!.*=)|~\$)|(?:~|\.tmp|_\$folder\$)$")
_PATTERN = re.compile(r"[*?\[]")
_NO_VALUE = "__HIVE_DEFAULT_PARTITION__"
# Delta Lake and Hudi keep the files of deleted rows, which only their logs tell apart.
_LOGS = ("_delta_log", ".hoodie")


@dataclass(frozen=True, repr=False)
class Source:
    """One file. `path` may hold credentials, so messages use `name`, which is its path from the folder."""

    filesystem: Any
    path: str
    name: str
    size: int = 0

    def partitions(self, wanted: Callable[[str], bool]) -> dict[str, str | None]:
        """The values that folders such as region=north give. Those above `name` count only if `wanted`."""
        folders = [] if _is_web(self.filesystem) else self.path.split("/")[:-1]
        own = self.name.split("/")[:-1]
        found = {}
        for folder in folders:
            key, sign, value = map(unquote, folder.partition("="))
            if key and sign and (folder in own or wanted(key)):
                found[key] = None if value == _NO_VALUE else value
        return found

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
            if not member.is_dir() and not _HIDDEN.search(PurePosixPath(member.filename).name)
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


def find_sources(path: str) -> tuple[list[Source], bool]:
    """The file at `path`, or the files of a folder or a pattern, in the order of their names and numbers.

    Also whether the pattern reached into hidden folders, which are passed over.
    """
    filesystem, inner = fsspec.url_to_fs(path)
    if _is_web(filesystem):
        return [Source(filesystem, inner, shown_name(path))], False
    filesystem.invalidate_cache()  # fsspec keeps a bucket's listing for the life of the process
    try:
        details = filesystem.info(inner)
    except FileNotFoundError:
        if not _PATTERN.search(inner):
            raise
        entries = list(filesystem.glob(inner, detail=True).values())
        root = _parts(_PATTERN.split(inner)[0].rpartition("/")[0])
    else:
        if details["type"] != "directory":
            return [Source(filesystem, inner, shown_name(path), details["size"] or 0)], False
        entries, root = list(filesystem.ls(inner, detail=True)), _parts(inner)
        if logs := [name for entry in entries if (name := PurePosixPath(entry["name"]).name) in _LOGS]:
            raise InputError(
                f"path must be a folder of plain files; {shown_path(path)!r} has the log {logs[0]!r}, so "
                "some may hold deleted rows. Load the table with its own library, for rg.Data; or, if rows "
                "were only ever added, end path in **/*.parquet."
            )
    asked = [part for part in _parts(inner)[len(root) :] if _HIDDEN.search(part)]
    sources, seen, has_hidden_folders = {}, {root}, False
    while entries:
        entry = entries.pop()
        parts = _parts(entry["name"])
        own = parts[len(root) :]
        hidden = [
            part for part in filter(_HIDDEN.search, own) if not any(fnmatchcase(part, p) for p in asked)
        ]
        has_hidden_folders |= not set(hidden).isdisjoint(own[:-1])
        if hidden or parts in seen:
            continue
        seen.add(parts)
        if entry["type"] == "file" or not filesystem.isdir(entry["name"]):
            sources[_in_natural_order(own)] = Source(
                filesystem, entry["name"], "/".join(own), entry["size"] or 0
            )
        elif "=" in own[-1]:
            entries += filesystem.ls(entry["name"], detail=True)
        else:
            raise InputError(
                f"path must name only files and partitions; {shown_path(path)!r} includes the folder "
                f"{'/'.join(own)!r}. Pick the files with a pattern that ends in *.csv, or in **/*.csv for "
                "folders within."
            )
    if not sources:
        raise InputError(f"path must name at least one file; {shown_path(path)!r} has none. Check the path.")
    return [sources[key] for key in sorted(sources)], has_hidden_folders


def _parts(path: str) -> tuple[str, ...]:
    return PurePosixPath(path.lstrip("/")).parts


def _in_natural_order(parts: tuple[str, ...]) -> tuple[str, str]:
    """A key by which part.2 comes before part.10."""
    name = "/".join(parts)
    return re.sub("[0-9]+", lambda number: number[0].zfill(40), name), name


def _is_web(filesystem: Any) -> bool:
    return filesystem.protocol in ("http", "https", ("http", "https"))
