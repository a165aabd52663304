"""What workers have installed, beside what this machine has."""

import platform
from collections.abc import Iterable

from distributed import Client


def differences(client: Client, libraries: dict[str, str], addresses: Iterable[str]) -> dict[str, str]:
    """For each worker that answers, how it differs in words; "" if it does not."""
    names, python = list(libraries), platform.python_version()

    # Defined here so that it travels by value, to workers that may lack riskgraph itself.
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

    # Code that travels by value can crash another release of Python, so that is asked first.
    pythons = client.run(platform.python_version, workers=list(addresses), on_error="ignore")
    foreign = {
        address: _describe({"Python": python}, {"Python": version})
        for address, version in pythons.items()
        if version.split(".")[:2] != python.split(".")[:2]
    }
    answers = client.run(versions, workers=list(pythons.keys() - foreign.keys()), on_error="ignore")
    return foreign | {address: _describe(libraries, there) for address, there in answers.items()}


def _describe(here: dict[str, str], there: dict[str, str]) -> str:
    names = {"sklearn": "scikit-learn"}
    return "; ".join(
        f"{names.get(name, name)} {there[name] or 'missing'}, where this machine has {version or 'it'}"
        for name, version in here.items()
        if there[name] not in (version, "any")
    )
