"""Takes a diagnostic's plan through the engine and the cache, and into the store."""

from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

from riskgraph.checks.before_fits import plan_notices
from riskgraph.data.rows import Rows
from riskgraph.data.table import Table
from riskgraph.diagnostics.diagnostic import GROUP, Diagnostic
from riskgraph.driver.driver import Execution, conduct
from riskgraph.driver.ledger import Ledger
from riskgraph.driver.rounds import Outcome
from riskgraph.driver.supervision import supervised
from riskgraph.errors import InputError, check_choice, listed
from riskgraph.evaluation.evaluate import start
from riskgraph.evaluation.finishing import SUMMARY_KEYS, check_some_fit_worked
from riskgraph.evaluation.preview import split_options
from riskgraph.evaluation.provenance import describe_study
from riskgraph.models.candidates import named_models
from riskgraph.models.stages import Stages
from riskgraph.notices import Notice
from riskgraph.planning.limits import MAX_FITS
from riskgraph.planning.plan import Plan, make_plan
from riskgraph.planning.study import Study
from riskgraph.schemes.base import Scheme, Split
from riskgraph.store.writer import RunWriter, Variables

_OPTIONS = ("store", "client", "timeout", "share", "cache", "progress", "fit_params", "max_fits")


class Findings(NamedTuple):
    variables: Variables
    coordinates: Variables
    reading: list[str]


@dataclass(frozen=True, eq=False)
class Pending:
    """A diagnostic that is checked and planned. `conclude` reads its finished fits.

    A plan's notices are about held-out rows of the user's data, so they are given only if it `holds_out`.
    """

    made: type[Diagnostic]
    title: str
    plan: Plan
    conclude: Callable[[Ledger, Outcome | None], Findings]
    attrs: dict[str, Any] = field(default_factory=dict)
    holds_out: bool = True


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
    return {
        name: replace(search, patience=None, refit=True) if isinstance(search, Stages) else search
        for name, search in named_models(models).items()
    }


def separate(options: dict[str, Any]) -> tuple[Execution, dict[str, Any]]:
    """A diagnostic's further options, as those of how it runs and those of its study."""
    for name in options:
        check_choice("each further option", name, _OPTIONS, "one that a diagnostic takes")
    return split_options(options)


def carry_out(pendings: Sequence[Pending], execution: Execution) -> list[Any]:
    """Runs them all in one graph, and returns their diagnostics."""
    with supervised(execution.location()), ExitStack() as stack:
        procedures = [start(pending.plan, execution, stack) for pending in pendings]
        segments = conduct(procedures, execution)
        return [
            _store(pending, each.ledger, each.result, execution, segments)
            for pending, each in zip(pendings, procedures, strict=True)
        ]


def _store(
    pending: Pending, ledger: Ledger, outcome: Outcome | None, execution: Execution, segments: list[str]
) -> Diagnostic:
    plan = pending.plan
    check_some_fit_worked(plan, ledger, outcome)
    findings = pending.conclude(ledger, outcome)
    notices = [
        *(plan_notices(plan) if pending.holds_out else plan.study.notices),
        *_fit_notices(plan, ledger),
    ]
    attrs = {
        "kind": pending.made.kind,
        **describe_study(plan),
        "title": pending.title,
        "reading": "\n".join(findings.reading),
        "counts": ledger.counts._asdict(),
        "notices": [notice._asdict() for notice in notices],
        "segments": segments,
        **pending.attrs,
    }
    writer = RunWriter(execution.location())
    try:
        writer.group(GROUP, findings.variables, findings.coordinates)
        summary = {name: attrs[name] for name in (*SUMMARY_KEYS, "title") if name in attrs}
        return pending.made(writer.commit({**summary, "loss": plan.study.losses[0].name}, attrs))
    except BaseException:
        writer.abandon()
        raise


def _fit_notices(plan: Plan, ledger: Ledger) -> list[Notice]:
    candidates, notices = plan.study.candidates, []
    if ledger.failures:
        failed = [candidates.all[n].label for n in np.flatnonzero(ledger.has_failed[candidates.recipe_of])]
        effect = "they were chosen nowhere" if plan.selections else "what depends on those fits is missing"
        first = ledger.failures[min(ledger.failures)].error[:300]
        message = (
            f"{len(ledger.failures):,} fits of {listed(failed, 5)} failed, so {effect}. The first: {first}"
        )
        notices.append(Notice("failed_fits", message))
    if warned := [each for each in candidates.all if each.recipe in ledger.warnings]:
        first = min(ledger.warnings[warned[0].recipe])
        message = f"Fits of {listed([each.label for each in warned], 3)} gave warnings. The first: {first}"
        notices.append(Notice("fit_warnings", message))
    return notices
