"""What workers have installed, beside what the driver has."""

import platform
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from distributed import Client


def differences(client: "Client", libraries: dict[str, str], addresses: Iterable[str]) -> dict[str, str]:
    """For each worker that answers, how it differs in words; "" if it does not."""
    python = platform.python_version()

    def run(function: Callable[[], Any], workers: Iterable[str]) -> dict[str, Any]:
        return client.run(function, workers=list(workers), on_error="ignore")

    # Code that travels by value can crash another release of Python, so that is asked first.
    pythons = run(platform.python_version, addresses)
    foreign = {
        address: _describe({"Python": python}, {"Python": version})
        for address, version in pythons.items()
        if version.split(".")[:2] != python.split(".")[:2]
    }
    answers = run(_version_finder(list(libraries)), pythons.keys() - foreign.keys())
    return foreign | {address: _describe(libraries, there) for address, there in answers.items()}


def own_difference(libraries: dict[str, str]) -> str:
    """How this process differs from the driver, whose `libraries` these are."""
    return _describe(libraries, _version_finder(list(libraries))())


def _version_finder(names: list[str]) -> Callable[[], dict[str, str]]:
    # An inner function travels by value, to workers that may lack riskgraph itself.
    def versions() -> dict[str, str]:
        import importlib

        found = {}
        for name in names:
            try:
                version = getattr(importlib.import_module(name), "__version__", None)
                found[name] = version if isinstance(version, str) else "any"
            except Exception:
                found[name] = ""
        return found

    return versions


def _describe(here: dict[str, str], there: dict[str, str]) -> str:
    names = {"sklearn": "scikit-learn"}
    return "; ".join(
        f"{names.get(name, name)} {there[name] or 'missing'}, where this machine has {version or 'it'}"
        for name, version in here.items()
        if there[name] not in (version, "any")
    )
