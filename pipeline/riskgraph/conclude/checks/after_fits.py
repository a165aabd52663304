"""Notices that follow from a run's results."""

import logging
from collections.abc import Iterator
from dataclasses import replace
from itertools import filterfalse

import numpy as np

from riskgraph.compute.driver.ledger import Ledger
from riskgraph.compute.fitting.surroundings import is_harmless
from riskgraph.compute.planning.plan import Plan
from riskgraph.conclude.checks.baselines import baseline_notices
from riskgraph.conclude.checks.grid_edges import grid_notices
from riskgraph.conclude.checks.losses import risk_notices
from riskgraph.conclude.checks.no_effect import no_effect_notices
from riskgraph.conclude.inference.autocorrelation import few_independent_times
from riskgraph.conclude.inference.by_unit.concentration import concentration_notices
from riskgraph.credentials import without_credentials
from riskgraph.describe.models.labels import SELECTED
from riskgraph.errors import counted, listed
from riskgraph.keep.results.contents import RunContents
from riskgraph.keep.results.scheme_results import SchemeResults, Scored
from riskgraph.notices import Notice


def result_notices(plan: Plan, run: RunContents) -> list[Notice]:
    """`run` is written, but not yet visible in its store."""
    notices = [*_of_leader(plan, run), *risk_notices(plan, run), *no_effect_notices(plan, run)]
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
            f"times are worth about {counts[1]:,} independent ones. The intervals allow for that, but so "
            "few cannot show whether the losses drift. Test a longer period.",
        )
    if plan.outer:
        quoted = results.names.index(SELECTED) if by_model else leader
        reported = (results.score(facts.name) for facts in results.metadata.losses)
        yield from concentration_notices(results, reported, quoted, plan.study.table.group_names)


def fit_notices(plan: Plan, ledger: Ledger, lists_failures: bool = True) -> Iterator[Notice]:
    """Of fits that failed or warned, and shared paths that raised. A diagnostic has no list of failures."""
    candidates = plan.study.candidates
    recipe_of = candidates.recipe_of
    if ledger.failures:
        failed = [candidates.all[place].label for place in np.flatnonzero(ledger.has_failed[recipe_of])]
        _, first = ledger.failures_in_order(recipe_of)[0]
        effect = "cannot win" if plan.selections else "cannot be scored in full"
        yield Notice(
            "failed_fits",
            f"{counted(len(ledger.failures), 'fit')} failed, so {listed(failed, 5)} {effect}; the first: "
            + first.error[:300]
            + " The run's failures list them all." * lists_failures,
        )
    by_warning: dict[str, list[str]] = {}
    for candidate in candidates.all:
        for warning in sorted(filterfalse(is_harmless, ledger.warnings.get(candidate.recipe, ())))[:1]:
            by_warning.setdefault(warning, []).append(candidate.label)
    if by_warning:
        found = [f"{listed(labels, 3)}: {warning.rstrip('.:')}." for warning, labels in by_warning.items()]
        yield Notice(
            "fit_warnings", f"Fits gave warnings, which may call for other settings. {' '.join(found[:3])}"
        )
    if affected := [each for each in candidates.all if each.recipe in ledger.path_errors]:
        error = without_credentials(ledger.path_errors[affected[0].recipe])
        message = (
            f"A shared path raised an error, so {listed([each.label for each in affected], 3)} had plain "
            f"fits. That is slower, and gives the same numbers. The error: {error[:300]}"
        )
        logging.getLogger("riskgraph").warning("%s", message)
        yield Notice("path_failed", message)
    if ledger.uncached:
        names = dict.fromkeys(each.model for each in candidates.all if each.recipe in ledger.uncached)
        obstacles = without_credentials("; ".join(sorted(set(ledger.uncached.values()))[:3]))
        yield Notice(
            "not_cached",
            f"Fits of {listed(list(names))} were not cached, since they read what cannot be checked "
            f"later: {obstacles}. To cache them, read it beforehand and pass the content as a parameter.",
        )
