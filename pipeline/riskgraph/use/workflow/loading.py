"""A study in a YAML file, checked whole before any fit."""

import json
import os
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from riskgraph.compute.planning.plan import Plan, make_plan
from riskgraph.compute.planning.study import MAX_FITS, make_study
from riskgraph.conclude.runs.run import Run
from riskgraph.credentials import hiding_in_errors
from riskgraph.describe.data.data import Data
from riskgraph.describe.models.labels import as_json
from riskgraph.errors import InputError, RunError, explained, listed, refuse
from riskgraph.keep.results.recording import RunSource, checked_run_name
from riskgraph.keep.store.location import without_credentials
from riskgraph.use.evaluation.evaluate import run_plans
from riskgraph.use.evaluation.running import Execution
from riskgraph.use.nightly.job import NightlyJob, Settings
from riskgraph.use.workflow.cluster import build_cluster
from riskgraph.use.workflow.data_sets import DataSet, build_data_sets
from riskgraph.use.workflow.document import read_document
from riskgraph.use.workflow.models import build_models
from riskgraph.use.workflow.nightly import parse_nightly
from riskgraph.use.workflow.paths import add_to_import_path, resolve, store_named
from riskgraph.use.workflow.schemes import build_losses, build_rule, build_scheme
from riskgraph.use.workflow.sections import Section, parse

if TYPE_CHECKING:  # the diagnostics are slow to import, and most workflows have none
    from riskgraph.use.diagnostics.diagnostic import Diagnostic
    from riskgraph.use.diagnostics.running import PlannedDiagnostic
    from riskgraph.use.workflow.diagnostics import DiagnosticRequest


class _WorkflowSection(Section):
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
    threads: Any = None
    resources: Any = None
    share: bool = True
    cache: bool = True
    keep: str = "predictions"
    diagnostics: Any = None
    nightly: Any = None


@dataclass(frozen=True, eq=False, kw_only=True)
class Workflow:
    """A study that a file describes, to be planned and run on each of its data sets.

    `options` are those of `make_study`. `text` is the file as JSON, less the cluster and any secret.

    Of several data sets, one that fails costs only itself. Its error is kept in `failures`, by its name, and
    later steps leave it out. So a caller ends with `raise_failures`.
    """

    path: Path
    text: str
    run_name: str | None
    data_sets: list[DataSet]
    models: dict[str, Any] | None
    options: dict[str, Any]
    execution: Execution
    diagnostics: "list[DiagnosticRequest]"
    nightly: Settings
    failures: dict[str, Exception] = field(default_factory=dict)
    _planned_diagnostics: "dict[str, list[PlannedDiagnostic]]" = field(default_factory=dict)

    @property
    def remaining(self) -> list[DataSet]:
        """The data sets that have not failed."""
        return [each for each in self.data_sets if each.name not in self.failures]

    @contextmanager
    def noting_failure(self, data_set: DataSet) -> Iterator[None]:
        """For a step on one data set. If there is no other, its error is raised as usual."""
        try:
            yield
        except Exception as error:
            if len(self.data_sets) == 1:
                raise
            self.failures[data_set.name] = error

    def raise_failures(self) -> None:
        """Raises one error for all that failed. It is bad input only if none could go well on a retry."""
        if not self.failures:
            return
        by_reason: dict[str, list[str]] = {}
        for data_set in self.data_sets:
            if data_set.name in self.failures:
                by_reason.setdefault(explained(self.failures[data_set.name]), []).append(data_set.name)
        lines = [f"  {listed(names, len(names))}: {reason}" for reason, names in by_reason.items()]
        errors = list(self.failures.values())
        kind = InputError if all(isinstance(each, InputError) for each in errors) else RunError
        heading = f"{len(errors)} of {len(self.data_sets)} data sets failed."
        raise kind("\n".join([heading, *lines])) from errors[0]

    def plans(self) -> list[Plan]:
        """One for each remaining data set. Its diagnostics are planned too, so as to refuse them early."""
        plans = []
        for data_set in self.remaining:
            with self.noting_failure(data_set), hiding_in_errors([self.models, self.options["fit_params"]]):
                study = make_study(data_set.load(), self.models, **self.options)
                plan = make_plan(study)
                self._planned_diagnostics[data_set.name] = [
                    request.plan(data_set, study, self.models, self.options) for request in self.diagnostics
                ]
                plans.append(plan)
        if not plans:
            self.raise_failures()
        return plans

    def run(self, plans: list[Plan] | None = None) -> list[Run]:
        """Runs the plans together, and returns a run for each data set that then remains."""
        plans = plans or self.plans()
        data_sets, is_batch = self.remaining, len(self.data_sets) > 1
        batch = secrets.token_hex(8) if is_batch else None
        sources = [self._run_source(each, batch) for each in data_sets]
        errors: dict[Plan, Exception] = {}
        runs = run_plans(plans, self.execution, sources, errors if is_batch else None)
        self.failures.update({data_sets[plans.index(plan)].name: error for plan, error in errors.items()})
        return runs

    def count_diagnostic_fits(self) -> int:
        """At most, of the diagnostics that are planned and have not run."""
        return sum(each.count_fits() for planned in self._planned_diagnostics.values() for each in planned)

    def run_diagnostics(self, data_set: DataSet) -> "list[Diagnostic]":
        """Those that `plans` planned for it."""
        if not self.diagnostics:
            return []
        from riskgraph.use.diagnostics.running import carry_out

        planned = self._planned_diagnostics.pop(data_set.name)
        return carry_out(planned, self.execution, self._run_source(data_set))

    def nightly_job(self) -> NightlyJob:
        if len(self.data_sets) > 1:
            names = [data_set.name for data_set in self.data_sets]
            raise refuse("data", "one data set for a nightly job", names, "Write a workflow for each.")
        if (self.options["select"] is None) != (self.options["estimate"] is None):
            raise InputError(
                "A nightly workflow must both select a model and estimate its risk; this has only one of "
                "`select` and `estimate`. Give both, or neither."
            )
        (data_set,) = self.data_sets

        def load(defaults: dict[str, Any], **options: Any) -> Data:
            return replace(data_set, options=defaults | data_set.options | options, _data=None).load()

        return NightlyJob(
            load=load,
            models=self.models,
            options=self.options,
            # Cron mails whatever is printed, so progress is shown only in a terminal.
            execution=replace(self.execution, progress=None),
            settings=self.nightly,
            source=self._run_source(data_set),
            folder=self.path.parent,
        )

    def _run_source(self, data_set: DataSet, batch: str | None = None) -> RunSource:
        return RunSource(data_name=data_set.name, batch=batch, workflow=self.text, run_name=self.run_name)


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
    recorded = {key: value for key, value in raw.items() if key not in ("cluster", "nightly")}
    text = without_credentials(json.dumps(as_json(recorded), ensure_ascii=False))
    return Workflow(
        path=path,
        text=text,
        run_name=checked_run_name(top.name),
        data_sets=data_sets,
        models=models,
        options=options,
        execution=execution,
        diagnostics=diagnostics,
        nightly=nightly,
    )
