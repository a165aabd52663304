"""A workflow's `cluster` section."""

from pathlib import Path
from typing import Any

from pydantic import Field

from riskgraph.engine.cluster import ClusterSettings
from riskgraph.errors import InputError
from riskgraph.workflow.objects import build_value, find
from riskgraph.workflow.sections import Section, below, parse
from riskgraph.workflow.sources import resolve


class _Tls(Section):
    ca: str
    cert: str
    key: str


class _Adapt(Section):
    minimum: int = Field(1, ge=1)
    maximum: int = Field(ge=1)


class _Cluster(Section):
    address: str | None = None
    scheduler_file: str | None = None
    kind: str | None = Field(None, alias="class")
    params: dict[str, Any] = {}
    tls: Any = None
    workers: int | None = Field(None, ge=1)
    adapt: Any = None
    wait: float | None = Field(None, gt=0)


def build_cluster(raw: Any, folder: Path, key_path: str) -> ClusterSettings | None:
    if raw is None:
        return None
    section = parse(_Cluster, {"address": raw} if isinstance(raw, str) else raw, key_path)
    if sum(each is not None for each in (section.address, section.scheduler_file, section.kind)) > 1:
        raise InputError(f"{key_path} must have at most one of address, scheduler_file and class. Keep one.")
    tls = adapt = file = None
    if section.tls is not None:
        files = parse(_Tls, section.tls, below(key_path, "tls")).model_dump()
        tls = {name: resolve(path, folder, f"{key_path}.tls.{name}") for name, path in files.items()}
    if section.adapt is not None:
        bounds = parse(_Adapt, section.adapt, below(key_path, "adapt"))
        adapt = bounds.minimum, bounds.maximum
    if section.scheduler_file is not None:
        file = resolve(section.scheduler_file, folder, below(key_path, "scheduler_file"))
    return ClusterSettings(
        address=section.address,
        scheduler_file=file,
        tls=tls,
        make=None if section.kind is None else find(section.kind, below(key_path, "class")),
        arguments=build_value(section.params, below(key_path, "params")),
        workers=section.workers,
        adapt=adapt,
        wait=section.wait,
    )
