"""What a workflow asks of each night: its settings, its study and its alarm command."""

import contextlib
import datetime
import os
import subprocess
import sys
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from riskgraph.compute.driver.forewarning import forewarning
from riskgraph.compute.planning.plan import Plan, make_plan
from riskgraph.compute.planning.study import make_study
from riskgraph.conclude.runs.run import Run
from riskgraph.describe.data.data import Data
from riskgraph.keep.results.metadata import EVALUATION
from riskgraph.keep.results.recording import RunSource
from riskgraph.use.evaluation.evaluate import run_plans
from riskgraph.use.evaluation.running import Execution

_ALARM_COMMAND_SECONDS = 300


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
    """A workflow as a night needs it.

    `load(defaults, **replaced)` reads the data afresh, by options of `read`. `source` goes into each run, and
    `folder` is where the alarm command runs.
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
        # Cron would mail the same warning every night.
        with contextlib.nullcontext() if sys.stderr.isatty() else forewarning(None):
            return run_plans([plan], self.execution, [self.source._replace(kind=kind, is_nightly=True)])[0]


def notify(job: NightlyJob, summary: dict[str, Any], new: list[str], text: str) -> tuple[str, str | None]:
    """Runs the user's alarm command, and returns what it printed and what went wrong.

    No shell reads the command or the text.
    """
    command, codes = job.settings.on_alarm, [alarm["code"] for alarm in summary["alarms"]]
    facts = {"RISKGRAPH_ALARMS": ",".join(dict.fromkeys(codes + new)), "RISKGRAPH_NEW_ALARMS": ",".join(new)}
    try:
        done = subprocess.run(
            command,
            input=f"{text}\n".encode(errors="backslashreplace"),
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            cwd=job.folder,
            env=os.environ | facts,
            timeout=_ALARM_COMMAND_SECONDS,
        )
    except subprocess.TimeoutExpired:
        return "", f"The alarm command {command[0]!r} was stopped after {_ALARM_COMMAND_SECONDS} seconds."
    except OSError as error:
        return "", f"The alarm command {command[0]!r} could not be started ({error.strerror})."
    fault = f"The alarm command {command[0]!r} exited with {done.returncode}." if done.returncode else None
    return done.stdout.decode(errors="replace").rstrip(), fault
