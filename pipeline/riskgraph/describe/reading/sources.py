"""From a path, folder, pattern or URL to its files' bytes and text, within the limit on memory."""

import bz2
import gzip
import io
import lzma
import os
import re
import zipfile
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import Path, PurePosixPath
from typing import IO, Any
from urllib.parse import unquote

import fsspec
import psutil

from riskgraph.credentials import shown_path
from riskgraph.errors import InputError, RunError, is_number, listed, refuse
from riskgraph.outages import outage

_DECOMPRESSORS: dict[str, Callable[..., Any]] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}
# Left beside data by operating systems, editors, Spark and Excel. `_day=1` is a partition.
_HIDDEN = re.compile(r"^(?:\.|_(?!.*=)|~\$)|(?:~|\.tmp|_\$folder\$)$")
_PATTERN = re.compile(r"[*?\[]")
_NO_VALUE = "__HIVE_DEFAULT_PARTITION__"
# Delta Lake and Hudi keep the files of deleted rows, which only their logs tell apart.
_LOGS = ("_delta_log", ".hoodie")
# Typing a table copies it, and so does every worker.
_SHARE_OF_MEMORY = 0.25
BYTES_A_CELL = 8
_GIGABYTE = 1e9
_CONTAINER_LIMIT = Path("/sys/fs/cgroup/memory.max")


@dataclass(frozen=True, repr=False)
class Source:
    """One file to read. `path` may hold credentials, so messages use `name`, its path from the folder."""

    filesystem: Any
    path: str
    name: str
    size: int = 0

    def partitions(self, wanted: Callable[[str], bool]) -> dict[str, str | None]:
        """The values that folders such as region=north give. Those above `name` count only if `wanted`."""
        folders = [] if self.is_on_web else self.path.split("/")[:-1]
        own = self.name.split("/")[:-1]
        found = {}
        for folder in folders:
            key, sign, value = map(unquote, folder.partition("="))
            if key and sign and (folder in own or wanted(key)):
                found[key] = None if value == _NO_VALUE else value
        return found

    @property
    def is_on_web(self) -> bool:
        return _is_web(self.filesystem)

    @contextmanager
    def open(self) -> Iterator[tuple[IO[bytes], str]]:
        """The decompressed bytes, and the suffix that tells their format."""
        inner = PurePosixPath(self.path.partition("?")[0] if self.is_on_web else self.path)
        with ExitStack() as stack:
            # Not every web server serves ranges, so its files are streamed.
            file = stack.enter_context(
                self.filesystem.open(self.path, block_size=0 if self.is_on_web else None)
            )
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


def shown_name(path: str) -> str:
    """The last part of a path, without a URL's credentials."""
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
    sources, seen, has_hidden_folders = [], {root}, False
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
            sources.append(Source(filesystem, entry["name"], "/".join(own), entry["size"] or 0))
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
    # Padded with zeros, part.2 comes before part.10.
    sources.sort(key=lambda each: (re.sub("[0-9]+", lambda found: found[0].zfill(40), each.name), each.name))
    return sources, has_hidden_folders


def _parts(path: str) -> tuple[str, ...]:
    return PurePosixPath(path.lstrip("/")).parts


def _is_web(filesystem: Any) -> bool:
    return filesystem.protocol in ("http", "https", ("http", "https"))


class MemoryLimit:
    """Counts the decompressed bytes of a table as they arrive, so that a refusal comes before memory ends."""

    def __init__(self, max_gb: float | None, name: str) -> None:
        if max_gb is not None and not (is_number(max_gb) and 0 < max_gb < float("inf")):
            raise refuse("max_gb", "a positive number of gigabytes", max_gb, "Try 8.")
        if max_gb is None:
            memory = psutil.virtual_memory().total
            with suppress(OSError, ValueError):  # no container, or one with no limit
                memory = min(memory, int(_CONTAINER_LIMIT.read_text()))
            max_gb = _SHARE_OF_MEMORY * memory / _GIGABYTE
        self.max_gb, self.left = max_gb, int(max_gb * _GIGABYTE)
        self.name = name

    def expect(self, size: int) -> None:
        if size > self.left:
            needed = self.max_gb + (size - self.left) / _GIGABYTE
            raise InputError(
                f"The data must fit in max_gb, which is {self.max_gb:.3g} GB (by default a quarter of the "
                f"memory); {self.name!r} takes at least {needed:.3g} GB. Raise max_gb if there is room, "
                "or read fewer rows or columns."
            )

    def spend(self, size: int) -> None:
        self.expect(size)
        self.left -= size


class TextFile(io.TextIOWrapper):
    """A file's text, counted against the limit as it is read."""

    def __init__(self, file: Any, name: str, encoding: str, limit: MemoryLimit) -> None:
        super().__init__(file, encoding=encoding)
        self._name, self._limit, self._is_at_start = name, limit, True

    def next_lines(self, size: int = 0) -> str:
        """So many characters and the rest of their line, so by default one line. It is empty at the end."""
        try:
            self._limit.spend(len(text := self.read(min(size, self._limit.left + 1))))
            self._limit.spend(len(line := self.readline(self._limit.left + 1)))
            # UTF-16 decodes as other encodings too, and so does the byte-order mark of UTF-8.
            if self._is_at_start and ("\0" in line.rstrip("\0\n")[:4] or line.startswith("ï»¿")):
                raise UnicodeError
        except UnicodeError:
            way_out = "Give the right one, such as cp1252 (Windows) or utf-16, or save the file as UTF-8."
            raise refuse("encoding", f"that of {self._name!r}", self.encoding, way_out) from None
        if self._is_at_start:
            self._is_at_start, line = False, line.removeprefix("\ufeff")
        return text + line


@contextmanager
def explained_errors(path: str, shown: str) -> Iterator[None]:
    """Turns what a file system or a format's library raises into a message that quotes no credentials."""
    is_url = "://" in path
    try:
        yield
    except (InputError, RunError, MemoryError):
        raise
    except ImportError as error:
        raise InputError(f"Reading {shown!r} needs a package that is not installed: {error}") from None
    except Exception as error:  # each file system and each format has errors of its own
        if fault := outage(error):  # first, since fsspec gives a web server's 503 as a missing file
            raise RunError(
                f"The data file {shown!r} could not be read. This may pass ({fault}): try again, and check "
                "the address if it does not."
            ) from None
        if isinstance(error, FileNotFoundError):
            way_out = "Check the address and your access to it." if is_url else "Check the path."
            raise InputError(f"The data file {shown!r} does not exist. {way_out}") from None
        # Those about a URL tend to quote it, credentials and all.
        cause = type(error).__name__ if is_url else f"{type(error).__name__}: {error}".splitlines()[0]
        raise InputError(
            f"path must be a readable table in the format of its suffix; reading {shown!r} failed ({cause}). "
            "Check that it is complete and that you may read it, or save it again as CSV."
        ) from None
