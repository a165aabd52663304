"""Tells installed libraries from the user's own code, and gives their versions."""

import functools
import importlib
import importlib.metadata
import site
import sys
import sysconfig
from pathlib import Path

from riskgraph.data.digests import digest

# Every fit passes through these, whichever estimator it is of.
CORE_LIBRARIES = ("numpy", "scipy", "sklearn", "pandas", "riskgraph")


def is_library(module: str) -> bool:
    if module.partition(".")[0] == "riskgraph":
        return True
    loaded = sys.modules.get(module)
    file = getattr(loaded, "__file__", None)
    if module in ("__main__", "__mp_main__") or file is None:
        package = module.partition(".")[0]
        return package in sys.stdlib_module_names or (package != module and is_library(package))
    return _is_installed(file)


@functools.cache
def _is_installed(file: str) -> bool:
    folders = [sysconfig.get_path("stdlib"), *site.getsitepackages(), site.getusersitepackages()]
    return any(Path(file).is_relative_to(folder) for folder in folders) or "site-packages" in Path(file).parts


def version_of(package: str) -> str:
    version = getattr(importlib.import_module(package), "__version__", None)
    if isinstance(version, str):
        return version
    return ", ".join(map(importlib.metadata.version, _distributions().get(package, [])))


@functools.cache
def _distributions() -> dict[str, list[str]]:
    return dict(importlib.metadata.packages_distributions())


@functools.cache
def source_digest(module: str) -> bytes:
    """Catches a package that was installed again with edits but under the same version."""
    file = Path(getattr(sys.modules.get(module), "__file__", None) or "")
    return digest(file.read_bytes()) if file.suffix == ".py" and file.is_file() else b""
