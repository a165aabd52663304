"""Tells installed libraries from the user's own code, and gives their versions and digests.

A digest tells a reinstall or an edit under the same version. The installer's RECORD lists a hash for each
file, which stands in for those that have not been touched since. So a large library costs one `stat` a file,
and the same wheel has the same digest on any machine.
"""

import base64
import csv
import functools
import hashlib
import importlib
import os
import re
import site
import sys
import sysconfig
from collections.abc import Iterator
from importlib.metadata import Distribution, distributions
from pathlib import Path
from typing import NamedTuple

from riskgraph.describe.data.digests import digest

# Every fit passes through these, whichever estimator it is of.
CORE_LIBRARIES = ("numpy", "scipy", "sklearn", "pandas", "riskgraph")

_CODE = (".py", ".so", ".pyd", ".dll", ".dylib")
# A larger file that RECORD does not vouch for counts by its size and time, to spare reading it.
_MOST_BYTES_READ = 2**20
_IMPORT = re.compile(rb"^[ \t]*(?:from|import)[ \t]+(\w+)", re.MULTILINE)

_first_digests: dict[Path, bytes] = {}


class Library(NamedTuple):
    """A top-level package. The standard library and the core libraries need no `path`."""

    name: str
    path: Path | None = None


STANDARD_LIBRARY = Library("")


def library_of(module: str) -> Library | None:
    """None for the user's own code."""
    package = module.partition(".")[0]
    if package in CORE_LIBRARIES:
        return Library(package)
    file = getattr(sys.modules.get(module), "__file__", None)
    if module in ("__main__", "__mp_main__"):
        return None
    if file is not None:
        return library_at(file)
    if package in sys.stdlib_module_names:
        return STANDARD_LIBRARY
    return library_of(package) if package != module else None


@functools.cache
def library_at(file: str) -> Library | None:
    """Goes by the file, since a compiled module may call itself by a name outside its package."""
    path, sites = Path(file), {*site.getsitepackages(), site.getusersitepackages()}
    for package in (path, *path.parents):
        if package.parent.name in ("site-packages", "dist-packages") or str(package.parent) in sites:
            name = package.name.partition(".")[0]
            return Library(name, None if name in CORE_LIBRARIES else package)
    return STANDARD_LIBRARY if path.is_relative_to(sysconfig.get_path("stdlib")) else None


def version_of(library: Library) -> str:
    version = getattr(importlib.import_module(library.name), "__version__", None)
    if isinstance(version, str):
        return version
    distribution = library.path and _distribution_of(library.path, _last_installation(library.path))
    return distribution.version if distribution else ""


@functools.cache
def core_digest() -> bytes:
    return digest(*map(_core_files_digest, CORE_LIBRARIES))


def own_digest() -> str:
    """Tells two builds of riskgraph apart, though they may have one version."""
    return _core_files_digest("riskgraph").hex()


@functools.cache
def _core_files_digest(name: str) -> bytes:
    """Found once, since these libraries cannot be loaded again within a process."""
    return files_digest(Path(importlib.import_module(name).__path__[0]))


def installed_digest(package: Path) -> bytes | None:
    """Of a package and of all that was installed for it to use.

    None if files have changed while this process ran, so that they may not be the loaded code.
    """
    if distribution := _distribution_of(package, _last_installation(package)):
        used = [_requirements_digest(distribution, package.parent)]
    else:
        used = list(map(files_digest, _imported_neighbours(package)))
    now = digest(files_digest(package), *used)
    return now if _first_digests.setdefault(package, now) == now else None


def files_digest(package: Path) -> bytes:
    """Of a package's folder, or of a module's single file, as it is on disk now."""
    return _listing_digest(package, tuple(sorted(_files(package))))


def _files(package: Path) -> Iterator[tuple[str, int, int]]:
    """Each file's path from the folder that holds the package, its size, and when it was last written."""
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
def _listing_digest(package: Path, listing: tuple[tuple[str, int, int], ...]) -> bytes:
    distribution = _distribution_of(package, _last_installation(package))
    recorded = _recorded(distribution) if distribution else {}
    record = next((name for name in recorded if re.fullmatch(r"[^/]*\.dist-info/RECORD", name)), None)
    installed_at = (package.parent / record).stat().st_mtime_ns if record else 0
    lines = []
    for name, size, written_at in listing:
        mark, recorded_size = recorded.get(name, ("", ""))
        if distribution and not mark and not name.endswith(_CODE):
            continue  # something that the package saved while it ran
        if recorded_size != str(size) or written_at > installed_at:
            mark = f"{size} {written_at}" if size > _MOST_BYTES_READ else _hash(package.parent / name)
        lines.append(f"{name} {mark}")
    return digest(os.fsencode("\n".join(lines)))


def _hash(file: Path) -> str:
    """As RECORD writes it."""
    hashed = hashlib.sha256(file.read_bytes()).digest()
    return "sha256=" + base64.urlsafe_b64encode(hashed).decode().rstrip("=")


def _recorded(distribution: Distribution) -> dict[str, tuple[str, str]]:
    """Each file's hash and size. `Distribution.files` has them too, at several times the cost."""
    rows = csv.reader((distribution.read_text("RECORD") or "").splitlines())
    return {row[0]: (row[1], row[2]) for row in rows if len(row) == 3}


def _last_installation(package: Path) -> int:
    """When anything was last installed beside it, or removed."""
    return package.parent.stat().st_mtime_ns


@functools.lru_cache(256)
def _distribution_of(package: Path, last_installation: int) -> Distribution | None:
    """The one whose RECORD lists the package. All are read only if none that has its name does."""
    line_start = f"\n{package.name}{'/' if package.is_dir() else ','}"
    for name in ("scikit-learn" if package.name == "sklearn" else package.name.partition(".")[0], None):
        candidates = distributions(name=name, path=[str(package.parent)])
        owners = [each for each in candidates if line_start in f"\n{each.read_text('RECORD')}"]
        if owners:
            return owners[0] if len(owners) == 1 else min(owners, key=lambda each: each.name)
    return None


@functools.lru_cache(256)
def _requirements_digest(distribution: Distribution, folder: Path) -> bytes:
    """Of what was recorded of a distribution, and of all in the folder that it requires, in turn.

    After any installation `_distribution_of` gives a new object, so this is found anew.
    """
    needed, marks = [distribution], {}
    for each in needed:
        if each.name in marks:
            continue
        # Scripts and the installer's own notes hold paths of this machine.
        files = [
            (name, mark)
            for name, (mark, _) in _recorded(each).items()
            if mark and not re.match(r"\.\.|bin/|[^/]*\.dist-info/", name)
        ]
        marks[each.name] = each.version, sorted(files)
        for requirement in each.requires or ():
            if not re.search(r"extra\s*==", requirement):
                needed += distributions(name=re.split(r"[^\w.-]", requirement)[0], path=[str(folder)])
    return digest(repr(sorted(marks.items())).encode())


def _imported_neighbours(package: Path) -> list[Path]:
    """A package without metadata declares nothing, so its import statements are read."""
    folder, names = package.parent, set()
    for file, _, _ in _files(package):
        if file.endswith(".py"):
            names |= {name.decode() for name in _IMPORT.findall((folder / file).read_bytes())}
    paths = [
        folder / f"{name}{suffix}" for name in sorted(names - {*CORE_LIBRARIES}) for suffix in ("", ".py")
    ]
    return [path for path in paths if path.exists()]
