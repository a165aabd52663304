"""Takes a diagnostic's plan through the engine and the cache, and into the store."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

from riskgraph.checks.after_fits import fit_notices
from riskgraph.checks.before_fits import plan_notices
from riskgraph.data.rows import Rows
from riskgraph.data.table import Table
from riskgraph.diagnostics.diagnostic import GROUP, Diagnostic
from riskgraph.driver.driver import Execution
from riskgraph.driver.judging import Outcome
from riskgraph.driver.ledger import Ledger
from riskgraph.errors import InputError
from riskgraph.evaluation.finishing import store_run
from riskgraph.evaluation.provenance import RunSource
from riskgraph.evaluation.running import FittedPlan, fitted
from riskgraph.models.expansion import named_models
from riskgraph.models.stages import Stages
from riskgraph.planning.limits import MAX_FITS
from riskgraph.planning.plan import Plan, make_plan
from riskgraph.planning.study import Study
from riskgraph.results.metadata import DiagnosticDetails, RunMetadata
from riskgraph.schemes.base import Scheme, Split
from riskgraph.store.writer import RunWriter, Variables


class Findings(NamedTuple):
    variables: Variables
    coordinates: Variables
    reading: list[str]


@dataclass(frozen=True, eq=False)
class Pending:
    """A diagnostic that is checked and planned. `conclude` reads its finished fits.

    A plan's notices are about held-out rows of the user's data, so they are given only if it `holds_out`.
    `data_digest` files it under other data than the rows that it was fitted on.
    """

    made: type[Diagnostic]
    details: DiagnosticDetails
    plan: Plan
    conclude: Callable[[Ledger, Outcome | None], Findings]
    holds_out: bool = True
    source: RunSource = RunSource()  # noqa: RUF009
    data_digest: str | None = None


@dataclass(frozen=True, repr=False, eq=False)
class Drawn(Scheme):
    """Splits that a diagnostic has drawn for itself."""

    splits: list[Split]
    name: str
    kind = "subsample"

    def split(self, table: Table, rows: Rows, seed: int) -> list[Split]:
        return self.splits

    def __repr__(self) -> str:
        return self.name


def check_fits(study: Study, splits: int, options: dict[str, Any]) -> None:
    if (fits := splits * len(study.candidates)) > (most := options.get("max_fits", MAX_FITS)):
        raise InputError(
            f"A plan must have at most max_fits={most:,} fits; this has {fits:,}. Use fewer candidates, "
            "sizes or samples, or raise max_fits."
        )


def plan_on(study: Study, splits: list[Split], name: str) -> Plan:
    return make_plan(replace(study, estimate=Drawn(splits, name)))


def unselected(models: Any) -> Any:
    """The models for a study that selects nothing, where every iteration of Stages is a candidate."""
    if models is None:
        return None
    return {name: _impatient(search) for name, search in named_models(models).items()}


def _impatient(search: Any) -> Any:
    if isinstance(search, Stages):
        return replace(search, patience=None, refit=True)
    return replace(search, estimator=_impatient(search.estimator)) if search.stages else search


def carry_out(pendings: Sequence[Pending], execution: Execution) -> list[Any]:
    """Runs them all together, and returns their diagnostics."""
    with fitted([pending.plan for pending in pendings], execution) as done:
        return [
            pending.made(
                store_run(each, execution.location(), pending.source, partial(_write, pending, each))
            )
            for pending, each in zip(pendings, done, strict=True)
        ]


def _write(pending: Pending, done: FittedPlan, writer: RunWriter, metadata: RunMetadata) -> RunMetadata:
    plan, findings = done.plan, pending.conclude(done.ledger, done.outcome)
    writer.group(GROUP, findings.variables, findings.coordinates)
    before_fits = plan_notices(plan) if pending.holds_out else plan.study.notices
    return replace(
        metadata,
        kind=pending.made.kind,
        data_digest=pending.data_digest or metadata.data_digest,
        diagnostic=replace(pending.details, reading="\n".join(findings.reading)),
        notices=[*before_fits, *fit_notices(plan, done.ledger, lists_failures=False)],
    )
