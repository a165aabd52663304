"""Notices that follow from a run's results."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from riskgraph.checks.baselines import baseline_notices
from riskgraph.checks.grid_edges import grid_notices
from riskgraph.driver.ledger import Ledger
from riskgraph.errors import listed
from riskgraph.inference.autocorrelation import few_independent_times
from riskgraph.models.candidates import Candidates
from riskgraph.notices import Notice
from riskgraph.planning.plan import Plan
from riskgraph.results.contents import RunContents
from riskgraph.results.scheme_results import SchemeResults, Scored


def run_notices(plan: Plan, ledger: Ledger, run: RunContents) -> list[Notice]:
    """`run` is written, but not yet visible in its store."""
    notices = [*_of_fits(plan.study.candidates, ledger), *_of_leader(plan, run)]
    if plan.selection_splits:
        notices += grid_notices(run, first_score(plan, run.selection))
    return notices


def first_score(plan: Plan, results: SchemeResults) -> Scored:
    """By the study's first loss, whose function is still at hand even if it is the user's."""
    return replace(results.score(), loss=plan.study.losses[0])


def _of_leader(plan: Plan, run: RunContents) -> Iterator[Notice]:
    results, candidates = run.estimate if plan.outer else run.selection, plan.study.candidates
    scored, by_model = first_score(plan, results), plan.outer and plan.selection_splits
    names = candidates.models if by_model else [each.label for each in candidates.all]
    is_baseline = np.isin(names if by_model else run.candidates.models, candidates.baselines)
    means = results.mean(scored)[: len(names)]
    rivals, baselines = (np.flatnonzero(kind & ~np.isnan(means)) for kind in (~is_baseline, is_baseline))
    if not len(rivals):
        return
    leader = int(rivals[means[rivals].argmin()])
    yield from baseline_notices(plan, results, scored, leader, repr(names[leader]), baselines.tolist())
    if plan.outer and (counts := few_independent_times(results, scored, leader)):
        yield Notice(
            "persistent_losses",
            f"The losses of {names[leader]!r} stay alike from one time to the next, so {counts[0]:,} tested "
            f"times are worth about {counts[1]:,} independent ones, and the interval may be too narrow. "
            "Under Sequential, method='corrected_t' gives a cautious one; or test a longer period.",
        )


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
