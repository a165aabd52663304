"""Notices that follow from a run's results."""

from collections.abc import Iterator

import numpy as np

from riskgraph.errors import listed
from riskgraph.models.candidates import Candidates
from riskgraph.notices import Notice
from riskgraph.planning.ledger import Ledger
from riskgraph.planning.plan import Plan
from riskgraph.planning.rounds import Outcome
from riskgraph.runs.contents import Contents


def run_notices(plan: Plan, ledger: Ledger, outcome: Outcome | None, run: Contents) -> list[Notice]:
    """`run` is written, but not yet visible in its store."""
    return [*_of_fits(plan.study.candidates, ledger)]


def _of_fits(candidates: Candidates, ledger: Ledger) -> Iterator[Notice]:
    recipe_of = candidates.recipe_of
    if ledger.failures:
        failed = [candidates.all[place].label for place in np.flatnonzero(ledger.has_failed[recipe_of])]
        first = ledger.failures[min(ledger.failures, key=lambda pair: pair[::-1])]
        yield Notice(
            "failed_fits",
            f"{len(ledger.failures):,} fits failed, so {listed(failed, 5)} cannot win; the first: "
            f"{first.error[:300]} The run's failures list them all.",
        )
    by_warning: dict[str, list[str]] = {}
    for candidate in candidates.all:
        for warning in sorted(ledger.warnings.get(candidate.recipe, ()))[:1]:
            by_warning.setdefault(warning, []).append(candidate.label)
    if by_warning:
        found = [f"{listed(labels, 3)}: {warning.rstrip('.:')}." for warning, labels in by_warning.items()]
        yield Notice(
            "fit_warnings", f"Fits gave warnings, which may call for other settings. {' '.join(found[:3])}"
        )
