"""What a night is asked to do, and what it finds."""

import datetime
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from riskgraph.compute.driver.driver import Execution
from riskgraph.compute.planning.plan import Plan, make_plan
from riskgraph.compute.planning.study import make_study
from riskgraph.conclude.runs.run import Run
from riskgraph.describe.data.data import Data
from riskgraph.keep.results.metadata import EVALUATION
from riskgraph.use.evaluation.evaluate import run_plans
from riskgraph.use.evaluation.provenance import RunSource


@dataclass(frozen=True, kw_only=True)
class Settings:
    """The workflow's `nightly` section, which docs/nightly.md describes."""

    margin: float | None = None
    false_alarms: float = 0.05
    loss: str | None = None
    independent: str | None = None
    stale_after: datetime.timedelta | None = datetime.timedelta(days=3)
    data_tolerance: float = 0.05
    may_shift: tuple[str, ...] = ()
    on_alarm: tuple[str, ...] = ()
    keep_runs: int | None = 365
    keep_cache: datetime.timedelta | None = datetime.timedelta(days=30)
    cache_gb: float | None = None


@dataclass(frozen=True, kw_only=True)
class NightlyJob:
    """`load(defaults, **replaced)` reads the data afresh, by options of `read`.

    `source` goes into each run.
    """

    load: Callable[..., Data]
    models: Any
    options: dict[str, Any]
    execution: Execution
    settings: Settings
    source: RunSource
    folder: Path

    def plan(self, data: Data, **replaced: Any) -> Plan:
        return make_plan(make_study(data, self.models, **{**self.options, **replaced}))

    def run(self, plan: Plan, kind: str = EVALUATION) -> Run:
        return run_plans([plan], self.execution, [self.source._replace(kind=kind, is_nightly=True)])[0]


class Finding(NamedTuple):
    """`level` is "alarm", "advice" or "note"."""

    level: str
    code: str
    message: str
