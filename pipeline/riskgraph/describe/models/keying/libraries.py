"""Tells installed libraries from the user's own code, and gives their versions and digests."""

import functools
import importlib
import importlib.metadata
import site
import sys
import sysconfig
from pathlib import Path
from typing import NamedTuple

from riskgraph.describe.data.digests import digest
from riskgraph.describe.models.keying.installations import dependencies_digest, files_digest, metadata_folder

# Every fit passes through these, whichever estimator it is of.
CORE_LIBRARIES = ("numpy", "scipy", "sklearn", "pandas", "riskgraph")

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
    metadata = library.path and metadata_folder(library.path)
    return importlib.metadata.Distribution.at(metadata).version if metadata else ""


@functools.cache
def _core_files_digest(name: str) -> bytes:
    """Found once, since these libraries cannot be loaded again within a process."""
    return files_digest(Path(importlib.import_module(name).__path__[0]))


@functools.cache
def core_digest() -> bytes:
    return digest(*map(_core_files_digest, CORE_LIBRARIES))


def installed_digest(package: Path) -> bytes | None:
    """None if files have changed while this process ran, so that they may not be the loaded code."""
    now = digest(files_digest(package), dependencies_digest(package, CORE_LIBRARIES))
    return now if _first_digests.setdefault(package, now) == now else None


def own_digest() -> str:
    """Tells two builds of riskgraph apart, though they may have one version."""
    return _core_files_digest("riskgraph").hex()
