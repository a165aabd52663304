"""A workflow's `cluster` section."""

from pathlib import Path
from typing import Any

from pydantic import Field

from riskgraph.compute.engine.cluster import ClusterSettings
from riskgraph.credentials import safe_url
from riskgraph.errors import InputError, refuse
from riskgraph.use.workflow.paths import resolve
from riskgraph.use.workflow.sections import Section, below, build_value, find, parse


class _TlsSection(Section):
    ca: str
    cert: str
    key: str


class _AdaptSection(Section):
    minimum: int = Field(1, ge=0)
    maximum: int = Field(ge=1)


class _ClusterSection(Section):
    address: str | None = None
    scheduler_file: str | None = None
    kind: str | None = Field(None, alias="class")
    params: dict[str, Any] = Field(default_factory=dict)
    tls: Any = None
    workers: int | None = Field(None, ge=1)
    adapt: Any = None
    wait: float | None = Field(None, gt=0)


def build_cluster(raw: Any, folder: Path, key_path: str) -> ClusterSettings | None:
    if raw is None:
        return None
    section = parse(_ClusterSection, {"address": raw} if isinstance(raw, str) else raw, key_path)
    _check_together(section, key_path)
    scheduler_file = tls = make = adapt = None
    if section.scheduler_file is not None:
        scheduler_file = resolve(section.scheduler_file, folder, below(key_path, "scheduler_file"))

    if not isinstance(section.tls, bool | None):
        path = below(key_path, "tls")
        files = parse(_TlsSection, section.tls, path).model_dump()
        for name, file in files.items():
            if "-----BEGIN" in file:  # and must not be repeated in a message
                raise InputError(
                    f"{below(path, name)} must be a file's path, not its content. Give the path."
                )
        tls = {name: resolve(file, folder, below(path, name)) for name, file in files.items()}

    if section.kind is not None:
        path = below(key_path, "class")
        make = find(section.kind, path)
        if not callable(make) or (isinstance(make, type) and not hasattr(make, "scheduler_address")):
            raise refuse(path, "a Dask cluster class", section.kind, "Try dask_jobqueue.SLURMCluster.")
    arguments = build_value(section.params, below(key_path, "params"))

    if section.adapt is not None:
        path = below(key_path, "adapt")
        bounds = parse(_AdaptSection, section.adapt, path)
        if bounds.maximum < bounds.minimum:
            rule = f"at least the minimum, {bounds.minimum}"
            raise refuse(below(path, "maximum"), rule, bounds.maximum, "Raise it.")
        adapt = bounds.minimum, bounds.maximum

    return ClusterSettings(
        address=section.address,
        scheduler_file=scheduler_file,
        tls=tls,
        may_be_open=section.tls is False,
        make=make,
        arguments=arguments,
        workers=section.workers,
        adapt=adapt,
        wait=section.wait,
    )


def _check_together(section: _ClusterSection, key_path: str) -> None:
    """A key that would be ignored is refused."""
    given = {key for key, value in section.model_dump(by_alias=True).items() if value not in (None, {})}
    reached = given & {"address", "scheduler_file"}
    if len(given & {"address", "scheduler_file", "class"}) > 1:
        raise InputError(f"{key_path} must have at most one of address, scheduler_file and class. Keep one.")
    if {"workers", "adapt"} <= given:
        raise InputError(f"{key_path} must have at most one of workers and adapt. Keep one.")
    needs = {
        "params": ("class" in given, "class"),
        "adapt": ("class" in given, "class"),
        "workers": (not reached, "class, or alone for this machine"),
        "tls": (bool(reached) or "class" in given, "address, scheduler_file or class"),
    }
    if section.tls is True:
        needs["tls"] = ("class" in given, "class, unless it names files")
    for key, (is_met, partner) in needs.items():
        if key in given and not is_met:
            raise InputError(f"{below(key_path, key)} must go with {partner}. Add that, or remove {key}.")
    if (address := section.address) is not None:
        if not address.strip():
            raise refuse(below(key_path, "address"), "a scheduler's address", address, "Try tls://host:8786.")
        if section.tls and address.startswith(("tcp://", "ws://")):
            rule = "a tls:// address, as tls is given"
            raise refuse(below(key_path, "address"), rule, safe_url(address), "Begin it with tls://.")
