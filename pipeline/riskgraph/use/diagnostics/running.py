"""Takes a diagnostic's plan through the engine and the cache, and into the store."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

from riskgraph.compute.driver.driver import Execution
from riskgraph.compute.engine.process_state import warning_filters_kept
from riskgraph.compute.planning.limits import MAX_FITS
from riskgraph.compute.planning.plan import Plan, make_plan
from riskgraph.compute.planning.status import Counts
from riskgraph.compute.planning.study import Study, make_study
from riskgraph.conclude.checks.after_fits import fit_notices
from riskgraph.conclude.checks.before_fits import plan_notices
from riskgraph.credentials import hiding_in_errors
from riskgraph.describe.data.data import Data
from riskgraph.describe.data.rows import Rows
from riskgraph.describe.data.table import Table
from riskgraph.describe.models.expansion import named_models
from riskgraph.describe.models.stages import Stages
from riskgraph.describe.schemes.base import Scheme, Split
from riskgraph.describe.schemes.folds import KFold
from riskgraph.describe.schemes.holdout import Holdout
from riskgraph.describe.schemes.same_folds import SameFolds
from riskgraph.describe.schemes.sequential import Sequential
from riskgraph.errors import InputError
from riskgraph.keep.results.metadata import DiagnosticDetails, RunMetadata
from riskgraph.keep.store.writer import RunWriter, Variables
from riskgraph.notices import Notice
from riskgraph.use.diagnostics.curves import default_scheme
from riskgraph.use.diagnostics.diagnostic import GROUP, Diagnostic
from riskgraph.use.evaluation.arguments import split_arguments
from riskgraph.use.evaluation.finishing import check_some_fit_worked, store_run
from riskgraph.use.evaluation.provenance import RunSource
from riskgraph.use.evaluation.running import FittedPlan, fitted

# Each variant has its own copy of the data, so only so many run together.
_CELLS_TOGETHER = 20_000_000


class Findings(NamedTuple):
    variables: Variables
    coordinates: Variables
    reading: list[str]
    notices: Sequence[Notice] = ()


class Variants(NamedTuple):
    """A diagnostic's plan again, on other features. Each is made in turn; only its measure is kept."""

    plans: list[Callable[[], Plan]]
    measure: Callable[[FittedPlan], Any]


@dataclass(frozen=True, eq=False)
class Pending:
    """A diagnostic that is checked and planned.

    `conclude` takes its ledger and its outcome. With `variants`, its own measure and then theirs follow.
    A plan's notices are about held-out rows of the user's data, so they are given only if it `holds_out`.
    `data_digest` files it under other data than the rows that it was fitted on.
    """

    made: type[Diagnostic]
    details: DiagnosticDetails
    plan: Plan
    conclude: Callable[..., Findings]
    holds_out: bool = True
    data_digest: str | None = None
    variants: Variants | None = None

    def count_fits(self) -> int:
        """At most."""
        return self.plan.count_fits()[1] * (1 + (len(self.variants.plans) if self.variants else 0))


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


def tuned_study(
    data: Data, models: Any, *, select: Any, estimate: Any, on_same_folds: bool = False, **options: Any
) -> Study:
    """With default schemes. Unless `select` is given, nothing is selected where nothing is to be tuned."""
    estimate = default_scheme(data) if estimate is None else estimate
    searches = [] if models is None else named_models(models).values()
    has_time = getattr(data, "time", None) is not None or isinstance(estimate, Sequential)
    default: Scheme = SameFolds() if on_same_folds else Holdout() if has_time else KFold(3)
    if not all(search.stages.refit for search in searches if search.stages):
        default = Holdout()
    study = make_study(
        data, models, select=default if select is None else select, estimate=estimate, **options
    )
    if select is None and all(
        each.count == 1 and not each.curve for each in study.candidates.makers.values()
    ):
        return replace(study, select=None)
    return study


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


def diagnose(plan: Callable[..., Pending], given: dict[str, Any]) -> Any:
    """Plans and runs one diagnostic. Pass `locals()`, in its public function's first statement."""
    execution, arguments = split_arguments(given)
    with (
        warning_filters_kept,
        hiding_in_errors([given.get(name) for name in ("model", "models", "fit_params")]),
    ):
        return carry_out([plan(**arguments)], execution, RunSource())[0]


def carry_out(pendings: Sequence[Pending], execution: Execution, source: RunSource) -> list[Any]:
    """Runs them all together, and returns their diagnostics."""
    with fitted([pending.plan for pending in pendings], execution) as done:
        made = []
        for pending, each in zip(pendings, done, strict=True):
            check_some_fit_worked(each)
            write = partial(_write, pending, each, list(_run_variants(pending, execution)))
            made.append(pending.made(store_run(each, execution.location(), source, write)))
        return made


class _FinishedVariant(NamedTuple):
    measured: Any
    counts: Counts
    segments: list[str]
    notices: list[Notice]


def _run_variants(pending: Pending, execution: Execution) -> Iterator[_FinishedVariant]:
    if (variants := pending.variants) is None:
        return
    together = max(1, _CELLS_TOGETHER // math.prod(pending.plan.study.table.X.shape))
    for start in range(0, len(variants.plans), together):
        with fitted([make() for make in variants.plans[start : start + together]], execution) as done:
            for each in done:
                notices = list(fit_notices(each.plan, each.ledger, lists_failures=False))
                yield _FinishedVariant(variants.measure(each), each.ledger.counts, each.segments, notices)


def _write(
    pending: Pending,
    done: FittedPlan,
    variants: list[_FinishedVariant],
    writer: RunWriter,
    metadata: RunMetadata,
) -> RunMetadata:
    own = [pending.variants.measure(done)] if pending.variants else []
    measures = [*own, *(each.measured for each in variants)]
    plan, findings = done.plan, pending.conclude(done.ledger, done.outcome, *measures)
    writer.group(GROUP, findings.variables, findings.coordinates)
    before_fits = plan_notices(plan) if pending.holds_out else plan.study.notices
    of_fits = {notice.code: notice for notice in fit_notices(plan, done.ledger, lists_failures=False)}
    for notice in (notice for each in variants for notice in each.notices):
        of_fits.setdefault(notice.code, notice)
    return replace(
        metadata,
        kind=pending.made.kind,
        data_digest=pending.data_digest or metadata.data_digest,
        diagnostic=replace(pending.details, reading="\n".join(findings.reading)),
        counts=Counts(*map(sum, zip(metadata.counts, *(each.counts for each in variants), strict=True))),
        segments=sorted({*metadata.segments, *(name for each in variants for name in each.segments)}),
        notices=[*before_fits, *findings.notices, *of_fits.values()],
    )
