"""A study that a file describes: planned and run on each of its data sets, a few at a time."""

import gc
import math
import secrets
import time
import traceback
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from riskgraph.compute.driver.forewarning import A_BUDGET, forewarning
from riskgraph.compute.engine.cluster import ClusterSettings, connect, kept_connection
from riskgraph.compute.engine.connection import connected
from riskgraph.compute.engine.placement import check_demanded_models
from riskgraph.compute.planning.budget import Budget
from riskgraph.compute.planning.plan import Plan, make_plan
from riskgraph.compute.planning.study import make_study
from riskgraph.conclude.runs.run import Run
from riskgraph.conclude.runs.run import open as open_run
from riskgraph.credentials import hiding_in_errors
from riskgraph.describe.data.data import Data
from riskgraph.errors import InputError, RunError, explained, listed, refuse
from riskgraph.keep.results.metadata import GitState
from riskgraph.keep.results.recording import RunSource
from riskgraph.outages import Patience
from riskgraph.use.evaluation.evaluate import result_bytes, run_plans
from riskgraph.use.evaluation.running import Execution, under_way
from riskgraph.use.nightly.job import NightlyJob, Settings
from riskgraph.use.workflow.data_sets import DataSet
from riskgraph.users import current_user

if TYPE_CHECKING:  # the diagnostics are slow to import, and most workflows have none
    from riskgraph.use.diagnostics.diagnostic import Diagnostic
    from riskgraph.use.diagnostics.running import PlannedDiagnostic
    from riskgraph.use.workflow.diagnostics import DiagnosticRequest

# Data sets of about this size in all run together. A larger one runs alone.
_HELD_BYTES = 256 * 2**20
# Beside its features, a row has its target, its digest and its places in the splits.
_BYTES_A_CELL, _BYTES_A_ROW = 8, 200


class _Planned(NamedTuple):
    """A data set's study and diagnostics, which hold its table."""

    plan: Plan
    diagnostics: "list[PlannedDiagnostic]"


class _Costs(NamedTuple):
    """What is remembered of a data set's plans once its table has been let go."""

    fits: int
    diagnostic_fits: int
    held_bytes: int
    result_bytes: int


@dataclass(frozen=True, eq=False, kw_only=True)
class Workflow:
    """A study that a file describes, to be planned and run on each of its data sets.

    `options` are those of `make_study`. `text` is the file as JSON, less the cluster, tags and any secret.

    Of several data sets, one that fails costs only itself. Its error is kept in `failures`, by its name, and
    later steps leave it out. So a caller ends with `raise_failures`.
    """

    path: Path
    text: str
    run_name: str | None
    tags: dict[str, str] | None
    git: GitState | None
    data_sets: list[DataSet]
    models: dict[str, Any] | None
    options: dict[str, Any]
    execution: Execution
    diagnostics: "list[DiagnosticRequest]"
    nightly: Settings
    failures: dict[str, Exception] = field(default_factory=dict)
    _user: str | None = field(default_factory=current_user)
    _batch: str = field(default_factory=lambda: secrets.token_hex(8))
    _planned: dict[str, _Planned] = field(default_factory=dict)
    _costs: dict[str, _Costs] = field(default_factory=dict)
    _runs: dict[str, Run] = field(default_factory=dict)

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

    def connected(self) -> AbstractContextManager[None]:
        """Inside, the workers read its large tables, and its planning and its fits share one cluster."""
        return connected(self.execution.client)

    def check(
        self,
        on_read: Callable[[Data], None] | None = None,
        on_plan: Callable[[DataSet, Plan], None] | None = None,
    ) -> None:
        """Reads and plans each data set in turn, so as to refuse it before any fit.

        Only the first few are kept, and the rest are read again when their turn comes.
        """
        held = 0
        for data_set in self.remaining:
            with self.noting_failure(data_set):
                if on_read is not None:
                    on_read(data_set.load())
                self._plan(data_set)
            if data_set.name not in self.failures:
                held += self._costs[data_set.name].held_bytes
                if on_plan is not None:
                    on_plan(data_set, self._planned[data_set.name].plan)
            if data_set.name in self.failures or (held > _HELD_BYTES and len(self.data_sets) > 1):
                self._release([data_set])
        if not self.remaining:
            self.raise_failures()

    def count_fits(self) -> tuple[int, int]:
        """At most, of the runs and of the diagnostics. Call `check` first."""
        costs = [self._costs[each.name] for each in self.remaining]
        return sum(each.fits for each in costs), sum(each.diagnostic_fits for each in costs)

    @contextmanager
    def in_groups(self) -> Iterator[Iterator[list[DataSet]]]:
        """The data sets that `check` passed, as many at a time as may be held, for the caller to run."""
        groups: list[list[DataSet]] = []
        held = math.inf
        for data_set in self.remaining:
            size = self._costs[data_set.name].held_bytes
            if (held := held + size) > _HELD_BYTES:
                groups.append([])
                held = size
            groups[-1].append(data_set)

        def in_turn() -> Iterator[list[DataSet]]:
            for group in groups:
                yield group
                if group is not groups[-1]:
                    self._release(group)
                    gc.collect()  # a finished study's objects refer to each other

        if len(groups) > 1:
            self.execution.check_room(sum(self._costs[each.name].result_bytes for each in self.remaining))
        with under_way(self.execution) as heartbeat, self.connected(), ExitStack() as stack:
            if heartbeat is not None:
                heartbeat.expected = sum(self.count_fits())
            if self.options["budget"] is None:
                stack.enter_context(forewarning(A_BUDGET, sum(self.count_fits())))
            client, kept = self.execution.client, kept_connection.get()
            # Or each group would start a cluster of its own, and wait in the queue for it.
            if len(groups) > 1 and isinstance(client, ClusterSettings) and client.make and kept is not None:
                kept[id(client)] = connect(client, 1, stack)
            yield in_turn()

    def plans(self, data_sets: list[DataSet] | None = None) -> list[Plan]:
        """One for each of these data sets that then remains, by default of all."""
        chosen = self.remaining if data_sets is None else data_sets
        for data_set in chosen:
            with self.noting_failure(data_set):
                self._plan(data_set)
        return [self._planned[each.name].plan for each in chosen if each.name not in self.failures]

    def run(self, data_sets: list[DataSet] | None = None) -> list[Run]:
        """Runs these data sets together, by default all, and returns a run for each that then remains."""
        plans, is_batch = self.plans(data_sets), len(self.data_sets) > 1
        chosen = [each for each in self.remaining if data_sets is None or each in data_sets]
        if not plans:
            return []
        if (budget := plans[0].study.budget) is not None and len(chosen) < len(self.remaining):
            share = Budget(budget.seconds * len(chosen) / len(self.remaining), time.monotonic())
            plans = [replace(plan, study=replace(plan.study, budget=share)) for plan in plans]
        sources = [self._run_source(each, self._batch if is_batch else None) for each in chosen]
        errors: dict[Plan, Exception] = {}
        runs = run_plans(plans, self.execution, sources, errors if is_batch else None)
        self.failures.update({chosen[plans.index(plan)].name: error for plan, error in errors.items()})
        for place, each in enumerate(own for own in chosen if own.name not in self.failures):
            if self.diagnostics:
                self._runs[each.name] = runs[place]
        return runs

    def run_diagnostics(self, data_set: DataSet, first: int = 0) -> "list[Diagnostic]":
        """The workflow's, from the `first` on."""
        if not self.diagnostics[first:]:
            return []
        from riskgraph.use.diagnostics.running import carry_out

        self._plan(data_set)
        plan, planned = self._planned[data_set.name]

        def run() -> Run:
            """A job that was taken up again finds it in the store."""
            return self._runs.get(data_set.name) or open_run(self.execution.store, run=data_set.name)

        planned = [
            request.plan_of_run(data_set, plan.study, self.options, run) or each
            for request, each in zip(self.diagnostics[first:], planned[first:], strict=True)
        ]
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

    def _plan(self, data_set: DataSet) -> None:
        """With its diagnostics, so as to refuse them early."""
        if data_set.name in self._planned:
            return
        # When it is read again the study is under way, and its bucket may have dropped out.
        is_again = data_set.name in self._costs and "://" in data_set.options.get("path", "")
        with hiding_in_errors([self.models, self.options["fit_params"]]):
            data = (
                Patience(f"The data {data_set.name!r}").call(data_set.load) if is_again else data_set.load()
            )
            study = make_study(data, self.models, **self.options, budget_share=1 / len(self.data_sets))
            check_demanded_models(self.execution.threads, self.execution.resources, study)
            plan = make_plan(study)
            diagnostics = [each.plan(data_set, study, self.models, self.options) for each in self.diagnostics]
        self._planned[data_set.name] = _Planned(plan, diagnostics)
        self._costs[data_set.name] = _Costs(
            fits=plan.count_fits()[1],
            diagnostic_fits=sum(each.count_fits() for each in diagnostics),
            held_bytes=_BYTES_A_CELL * study.table.source.cells + _BYTES_A_ROW * len(study.table),
            result_bytes=result_bytes(plan, self.execution.keep),
        )

    def _release(self, data_sets: list[DataSet]) -> None:
        for data_set in data_sets:
            data_set.release()
            self._planned.pop(data_set.name, None)
            self._runs.pop(data_set.name, None)
            # The frames of a traceback would hold on to the tables, so only its text is kept.
            error: BaseException | None = self.failures.get(data_set.name)
            while error is not None:
                error.add_note("".join(traceback.format_tb(error.__traceback__)))
                error.__traceback__ = None
                error = error.__cause__ or error.__context__

    def _run_source(self, data_set: DataSet, batch: str | None = None) -> RunSource:
        return RunSource(
            data_name=data_set.name,
            batch=batch,
            workflow=self.text,
            run_name=self.run_name,
            user=self._user,
            tags=self.tags,
            git=self.git,
        )
