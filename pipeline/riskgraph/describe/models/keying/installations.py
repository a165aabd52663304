"""Digests of what an installed package holds, which tell a reinstall or an edit under the same version.

The installer's RECORD lists a hash for each file. It stands in for the files that have not been touched
since, so a large library costs one `stat` a file, and the same wheel has the same digest on any machine.
"""

import base64
import csv
import functools
import hashlib
import importlib.metadata
import os
import re
from collections.abc import Iterator
from pathlib import Path

from riskgraph.describe.data.digests import digest

_CODE = (".py", ".so", ".pyd", ".dll", ".dylib")
# A larger file that RECORD does not vouch for counts by its size and time, to spare reading it.
_MOST_BYTES_READ = 2**20
_IMPORT = re.compile(rb"^[ \t]*(?:from|import)[ \t]+(\w+)", re.MULTILINE)

# Each file's path from the folder that holds the package, its size, and when it was last written.
Listing = tuple[tuple[str, int, int], ...]


def files_digest(package: Path) -> bytes:
    """Of a package's folder, or of a module's single file, as it is on disk now."""
    return _digest_of(package, tuple(sorted(_files(package))))


def _files(package: Path) -> Iterator[tuple[str, int, int]]:
    if package.is_file():
        status = package.stat()
        yield package.name, status.st_size, status.st_mtime_ns
    folders = [(str(package), package.name)] if package.is_dir() else []
    for folder, shown in folders:
        for entry in os.scandir(folder):
            if entry.is_file():
                status = entry.stat()
                yield f"{shown}/{entry.name}", status.st_size, status.st_mtime_ns
            elif entry.is_dir() and entry.name not in ("__pycache__", "tests"):
                folders.append((entry.path, f"{shown}/{entry.name}"))


@functools.lru_cache(256)
def _digest_of(package: Path, listing: Listing) -> bytes:
    metadata = metadata_folder(package)
    recorded = _recorded(metadata) if metadata else {}
    installed_at = (metadata / "RECORD").stat().st_mtime_ns if metadata else 0
    lines = []
    for name, size, written_at in listing:
        mark, recorded_size = recorded.get(name, ("", ""))
        if metadata and not mark and not name.endswith(_CODE):
            continue  # something that the package saved while it ran
        if recorded_size != str(size) or written_at > installed_at:
            mark = f"{size} {written_at}" if size > _MOST_BYTES_READ else _hash(package.parent / name)
        lines.append(f"{name} {mark}")
    return digest(os.fsencode("\n".join(lines)))


def _hash(file: Path) -> str:
    """As RECORD writes it."""
    hashed = hashlib.sha256(file.read_bytes()).digest()
    return "sha256=" + base64.urlsafe_b64encode(hashed).decode().rstrip("=")


def _recorded(metadata: Path) -> dict[str, tuple[str, str]]:
    rows = csv.reader((metadata / "RECORD").read_text("utf-8").splitlines())
    return {row[0]: (row[1], row[2]) for row in rows if len(row) == 3 and row[1]}


def _metadata_folders(site: Path) -> dict[str, Path]:
    """By their distributions' names."""
    return _by_name(site, tuple(os.listdir(site)))  # noqa: PTH208 (quicker)


@functools.lru_cache(8)
def _by_name(site: Path, entries: tuple[str, ...]) -> dict[str, Path]:
    names = sorted(name for name in entries if name.endswith(".dist-info"))
    return {_normalised(name.partition("-")[0]): site / name for name in names}


def _normalised(name: str) -> str:
    return re.sub(r"[-_.]+", "_", name).lower()


def metadata_folder(package: Path) -> Path | None:
    """The `.dist-info` folder whose RECORD lists the package."""
    folders, stem = _metadata_folders(package.parent), _normalised(package.name.partition(".")[0])
    line_start = b"\n" + os.fsencode(package.name) + (b"/" if package.is_dir() else b",")
    # Most distributions are named much like their package, as scikit-learn is like sklearn.
    for name in sorted(folders, key=lambda name: (name != stem, stem[-5:] not in name)):
        record = folders[name] / "RECORD"
        if record.is_file() and line_start in b"\n" + record.read_bytes():
            return folders[name]
    return None


def dependencies_digest(package: Path, known: tuple[str, ...]) -> bytes:
    """Of all that was installed for the package to use, but for the packages that are `known` already."""
    site = package.parent
    if (metadata := metadata_folder(package)) is None:
        return digest(*map(files_digest, _imported_neighbours(package, known)))
    folders, needed = _metadata_folders(site), [metadata]
    marks = []
    for folder in needed:
        record = folder / "RECORD"
        mark, names = _summary(folder, record.stat().st_mtime_ns if record.is_file() else 0)
        marks.append(mark)
        needed += [folders[name] for name in names if name in folders and folders[name] not in needed]
    return digest(*marks)


@functools.lru_cache(1024)
def _summary(metadata: Path, installed_at: int) -> tuple[bytes, list[str]]:
    """A distribution's digest, and the names of those that it requires."""
    recorded = _recorded(metadata) if installed_at else {}
    # Scripts and the installer's own notes hold paths of this machine.
    files = sorted(item for item in recorded.items() if not re.match(r"\.\.|bin/|[^/]*\.dist-info/", item[0]))
    required = importlib.metadata.Distribution.at(metadata).requires or []
    names = {re.split(r"[^\w.-]", each)[0] for each in required if not re.search(r"extra\s*==", each)}
    return digest(repr((metadata.name, files)).encode()), sorted(map(_normalised, names))


def _imported_neighbours(package: Path, known: tuple[str, ...]) -> list[Path]:
    """A package without metadata declares nothing, so its import statements are read."""
    site, names = package.parent, set()
    for file, _, _ in _files(package):
        if file.endswith(".py"):
            names |= {name.decode() for name in _IMPORT.findall((site / file).read_bytes())}
    paths = [site / f"{name}{suffix}" for name in sorted(names - set(known)) for suffix in ("", ".py")]
    return [path for path in paths if path.exists()]
