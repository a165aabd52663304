"""The part of a workflow that its `diagnostics` and `nightly` sections build on."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from riskgraph.compute.driver.driver import Execution
from riskgraph.compute.planning.study import Study, make_study
from riskgraph.use.evaluation.provenance import RunSource
from riskgraph.use.workflow.sources import DataSource


@dataclass(frozen=True, eq=False)
class WorkflowStudy:
    """`options` are those of `make_study`. `text` is the file as JSON, less the cluster and any secret."""

    path: Path
    text: str
    sources: list[DataSource]
    models: dict[str, Any] | None
    options: dict[str, Any]
    execution: Execution
    name: str | None

    def study_of(self, source: DataSource) -> Study:
        return make_study(source.load(), self.models, **self.options)

    def run_source(self, source: DataSource, batch: str | None = None) -> RunSource:
        return RunSource(name=source.name, batch=batch, workflow=self.text, run_name=self.name)
