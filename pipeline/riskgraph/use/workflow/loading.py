"""A study in a YAML file, checked whole before any fit."""

import json
import os
import secrets
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from riskgraph.compute.driver.driver import Execution
from riskgraph.compute.planning.limits import MAX_FITS
from riskgraph.compute.planning.plan import Plan, make_plan
from riskgraph.conclude.runs.run import Run
from riskgraph.credentials import hiding_in_errors
from riskgraph.describe.data.data import Data
from riskgraph.describe.models.labels import as_json
from riskgraph.errors import InputError, RunError, explained, kept_in, listed
from riskgraph.keep.store.location import without_credentials
from riskgraph.use.evaluation.evaluate import run_plans
from riskgraph.use.evaluation.provenance import checked_run_name
from riskgraph.use.nightly.job import NightlyJob, Settings
from riskgraph.use.workflow.cluster import build_cluster
from riskgraph.use.workflow.document import read_document
from riskgraph.use.workflow.models import build_models
from riskgraph.use.workflow.nightly import nightly_job, parse_nightly
from riskgraph.use.workflow.paths import add_to_import_path, resolve, store_named
from riskgraph.use.workflow.schemes import build_losses, build_rule, build_scheme
from riskgraph.use.workflow.sections import Section, parse
from riskgraph.use.workflow.sources import DataSource, build_sources
from riskgraph.use.workflow.study import WorkflowStudy

Failures = dict[DataSource, Exception] | None


class _Top(Section):
    data: Any
    name: str | None = None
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
    share: bool = True
    cache: bool = True
    keep: str = "predictions"
    diagnostics: Any = None
    nightly: Any = None


@dataclass(frozen=True, eq=False)
class Workflow(WorkflowStudy):
    diagnostics: Any
    nightly: Settings | None

    def plans(self, failures: Failures = None) -> list[Plan]:
        """Of the data sets that are not among `failures`, where those that cannot be planned are entered."""
        errors = {} if failures is None and len(self.sources) > 1 else failures
        plans = []
        for source in self.sound(errors):
            with kept_in(errors, source), hiding_in_errors([self.models, self.options["fit_params"]]):
                plan = make_plan(self.study_of(source))
                if self.diagnostics:
                    self.diagnostics.check(self, source)
                plans.append(plan)
        if failures is None or not plans:
            self.raise_for(errors)
        return plans

    def run(self, plans: list[Plan] | None = None, failures: Failures = None) -> list[Run]:
        """With `failures`, a data set that fails is entered there, and the others have their runs."""
        plans = plans or self.plans(failures)
        batch = secrets.token_hex(8) if len(self.sources) > 1 else None
        sources = self.sound(failures)
        errors: dict[int, Exception] = {}
        named = [self.run_source(source, batch) for source in sources]
        runs = run_plans(plans, self.execution, named, None if failures is None else errors)
        if failures is not None:
            failures |= {sources[place]: error for place, error in errors.items()}
        return runs

    def sound(self, failures: Failures) -> list[DataSource]:
        return [source for source in self.sources if source not in (failures or ())]

    def raise_for(self, failures: Failures) -> None:
        """It is bad input only if none of them could go well on a retry."""
        if not failures:
            return
        by_reason: dict[str, list[str]] = {}
        for source in filter(failures.__contains__, self.sources):
            by_reason.setdefault(explained(failures[source]), []).append(source.name)
        lines = [f"  {listed(names, len(names))}: {reason}" for reason, names in by_reason.items()]
        kind = InputError if all(isinstance(each, InputError) for each in failures.values()) else RunError
        heading = f"{len(failures)} of {len(self.sources)} data sets failed."
        raise kind("\n".join([heading, *lines])) from next(iter(failures.values()))

    def nightly_job(self) -> NightlyJob:
        return nightly_job(self, self.nightly or Settings())


def load_workflow(path: str | os.PathLike[str]) -> Workflow:
    return build_workflow(read_document(Path(path)), Path(path))


def build_workflow(raw: Any, path: Path) -> Workflow:
    """Paths are relative to `path`, whose name is also that of the default store."""
    top, folder = parse(_Top, raw, ""), path.parent
    add_to_import_path(folder)
    sources = build_sources(top.data, folder)

    def read_test_set(given: Any, key_path: str) -> Data:
        options = {**sources[0].options, "path": resolve(given, folder, key_path)}
        return replace(sources[0], key_path=key_path, options=options, _data=None).load()

    reader = read_test_set if len(sources) == 1 and sources[0].problem is None else None
    with hiding_in_errors(top.models):
        models, fit_params = build_models(top.models, "models", folder, sources[0].options)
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
        **top.model_dump(include={"timeout", "share", "cache", "keep"}),
    )
    diagnostics = nightly = None
    if top.diagnostics is not None:
        from riskgraph.use.workflow.diagnostics import parse_diagnostics  # slow to import

        diagnostics = parse_diagnostics(top.diagnostics, "diagnostics")
    if top.nightly is not None:
        nightly = parse_nightly(top.nightly, "nightly")
    recorded = {key: value for key, value in raw.items() if key not in ("cluster", "nightly")}
    text = without_credentials(json.dumps(as_json(recorded), ensure_ascii=False))
    return Workflow(
        path, text, sources, models, options, execution, checked_run_name(top.name), diagnostics, nightly
    )
