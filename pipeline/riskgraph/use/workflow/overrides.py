"""A workflow from the command line: a workflow file with some keys replaced, or a data file and options."""

import re
from pathlib import Path, PurePosixPath
from typing import Any

from riskgraph.describe.derived.operating_point import POINT_ARGUMENTS
from riskgraph.describe.models.presets import PRESET_NAMES
from riskgraph.errors import InputError, check_choice, refuse
from riskgraph.keep.results.provenance import checked_tags
from riskgraph.keep.store.location import without_credentials
from riskgraph.use.workflow.document import parse_document, read_document
from riskgraph.use.workflow.loading import build_workflow
from riskgraph.use.workflow.models import model_entries
from riskgraph.use.workflow.paths import is_workflow, resolve
from riskgraph.use.workflow.workflow import Workflow

_TOP_KEYS = ("name", "loss", "seed", "timeout", "max_fits", "budget", "refit")


def workflow_from(file: str, options: dict[str, Any], folder: Path) -> Workflow:
    """The workflow of a file and the command line's `options`, whose paths are relative to `folder`."""
    options = dict(options)
    if is_workflow(file):
        path, raw = Path(file), read_document(Path(file))
    else:
        name = re.sub(r"[^\w\- ]", "", PurePosixPath(without_credentials(file)).name.partition(".")[0])
        path, raw = Path(f"{name or 'study'}.yaml"), {"data": {"path": file}}
    if not isinstance(raw, dict):
        return build_workflow(raw, path)
    raw |= {key: options.pop(key) for key in _TOP_KEYS if key in options}
    for key in options.keys() & {"select", "estimate"}:
        raw[key] = parse_document(options.pop(key).encode(), f"--{key}")
    if "tags" in options:
        raw["tags"] = (checked_tags(raw.get("tags")) or {}) | _tags(options.pop("tags"))
    if "store" in options:
        raw["store"] = resolve(options.pop("store"), folder, "--store")
    if "scheduler" in options:
        kept = raw["cluster"] if isinstance(raw.get("cluster"), dict) else {}
        raw["cluster"] = {key: kept[key] for key in ("tls", "wait") if key in kept}
        raw["cluster"]["address"] = options.pop("scheduler")
    if "models" in options:
        raw["models"] = _chosen(
            [name.strip() for name in options.pop("models").split(",")], raw.get("models")
        )
    rates = {rate: options.pop(rate) for rate in POINT_ARGUMENTS if rate in options}
    if wrappers := {
        key: value
        for key, value in (("threshold", rates), ("calibrate", options.pop("calibrate", None)))
        if value
    }:
        raw["models"] = _each_with(wrappers, raw.get("models"))
    for key in options.keys() & {"target", "horizon", "positive"}:
        if isinstance(options[key], list) and len(options[key]) == 1:
            (options[key],) = options[key]
    if "missing" in options:
        options["missing"] = _missing_codes(options["missing"])
    if options:
        if not isinstance(raw.get("data"), dict):
            flag = "--" + next(iter(options)).replace("_", "-").replace("segments", "segment")
            raise InputError(
                f"{flag} must go with one data file, and the workflow has not just one. Leave it out."
            )
        # Replacing these lists would let a column that leaks back in.
        for key in options.keys() & raw["data"].keys() & {"drop", "keep", "categorical", "segments"}:
            before = raw["data"][key]
            before = [] if before is None else before if isinstance(before, list) else [before]
            options[key] = [*before, *options[key]]
        raw["data"] |= options
    return build_workflow(raw, path)


def _each_with(wrappers: dict[str, Any], models: Any) -> dict[Any, Any]:
    """The models, or the default ones, with these keys added to all that can take them."""
    entries = {"default": {}} if models is None else model_entries(models, "models")
    return {
        name: each | wrappers if isinstance(each, dict) and each.get("preset") != "baseline" else each
        for name, each in entries.items()
    }


def _tags(given: list[str]) -> dict[str, str]:
    for each in given:
        if "=" not in each:
            raise refuse("--tag", "NAME=VALUE", each, "Try --tag features=v2.")
    return dict(each.split("=", 1) for each in given)


def _missing_codes(given: list[str]) -> Any:
    """From --missing: values for every column, or each as COL=VALUE."""
    if not any("=" in each for each in given):
        return given
    by_column: dict[str, list[str]] = {}
    for each in given:
        name, sign, code = each.rpartition("=")
        if not sign:
            raise refuse("--missing", "COL=VALUE every time, or never", each, "Name its column too.")
        by_column.setdefault(name, []).append(code)
    return by_column


def _chosen(names: list[str], defined: Any) -> Any:
    """Those of the workflow's own models that are named, and presets."""
    defined = defined if isinstance(defined, dict) else {}
    for name in names:
        check_choice("--models", name, [*defined, *PRESET_NAMES], "names of presets, between commas")
    return {name: defined.get(name, name) for name in names}
