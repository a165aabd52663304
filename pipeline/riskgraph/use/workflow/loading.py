"""A study in a YAML file, checked whole before any fit."""

import json
import os
from pathlib import Path
from typing import Any

from riskgraph.compute.planning.study import MAX_FITS
from riskgraph.credentials import hiding_in_errors
from riskgraph.describe.data.data import Data
from riskgraph.describe.models.labels import as_json
from riskgraph.keep.results.provenance import checked_tags, git_state
from riskgraph.keep.results.recording import checked_run_name
from riskgraph.keep.store.location import without_credentials
from riskgraph.use.evaluation.running import Execution
from riskgraph.use.nightly.job import Settings
from riskgraph.use.workflow.cluster import build_cluster
from riskgraph.use.workflow.data_sets import DataSet, build_data_sets
from riskgraph.use.workflow.document import read_document
from riskgraph.use.workflow.models import build_models
from riskgraph.use.workflow.nightly import parse_nightly
from riskgraph.use.workflow.paths import add_to_import_path, resolve, store_named
from riskgraph.use.workflow.schemes import build_losses, build_rule, build_scheme
from riskgraph.use.workflow.sections import Section, parse
from riskgraph.use.workflow.workflow import Workflow


class _WorkflowSection(Section):
    data: Any
    name: str | None = None
    tags: Any = None
    models: Any = None
    select: Any = None
    estimate: Any = None
    loss: Any = None
    rule: Any = "best"
    seed: int = 0
    average: str = "splits"
    train_risk: bool = False
    max_fits: int = MAX_FITS
    budget: Any = None
    refit: str = "best"
    store: str | None = None
    cluster: Any = None
    timeout: float | None = None
    threads: Any = None
    resources: Any = None
    share: bool = True
    cache: bool = True
    keep: str = "predictions"
    diagnostics: Any = None
    nightly: Any = None


def load_workflow(path: str | os.PathLike[str]) -> Workflow:
    return build_workflow(read_document(Path(path)), Path(path))


def build_workflow(raw: Any, path: Path) -> Workflow:
    """The workflow whose content is `raw`. Paths are relative to `path`, which names the default store."""
    top, folder = parse(_WorkflowSection, raw, ""), path.parent
    add_to_import_path(folder)
    data_sets = build_data_sets(top.data, folder)
    first = data_sets[0]

    def read_test_set(given: Any, key_path: str) -> Data:
        options = {**first.options, "path": resolve(given, folder, key_path)}
        return DataSet(first.name, key_path, options).load()

    reader = read_test_set if len(data_sets) == 1 and first.problem is None else None
    with hiding_in_errors(top.models):
        models, fit_params = build_models(top.models, "models", folder, first.options)
    options = {
        "select": build_scheme(top.select, "select", reader),
        "estimate": build_scheme(top.estimate, "estimate", reader),
        "loss": build_losses(top.loss, "loss"),
        "rule": build_rule(top.rule, "rule"),
        "fit_params": fit_params,
        **top.model_dump(include={"seed", "average", "train_risk", "max_fits", "budget", "refit"}),
    }
    execution = Execution(
        store=store_named(raw, path),
        client=build_cluster(top.cluster, folder, "cluster"),
        progress=True,
        **top.model_dump(include={"timeout", "threads", "resources", "share", "cache", "keep"}),
    )
    diagnostics = []
    if top.diagnostics is not None:
        from riskgraph.use.workflow.diagnostics import parse_diagnostics

        diagnostics = parse_diagnostics(top.diagnostics, "diagnostics")
    nightly = Settings() if top.nightly is None else parse_nightly(top.nightly, "nightly")
    recorded = {key: value for key, value in raw.items() if key not in ("cluster", "nightly", "tags")}
    text = without_credentials(json.dumps(as_json(recorded), ensure_ascii=False))
    return Workflow(
        path=path,
        text=text,
        run_name=checked_run_name(top.name),
        tags=checked_tags(top.tags),
        git=git_state(folder),
        data_sets=data_sets,
        models=models,
        options=options,
        execution=execution,
        diagnostics=diagnostics,
        nightly=nightly,
    )
