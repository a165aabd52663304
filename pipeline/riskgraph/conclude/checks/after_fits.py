"""Notices that follow from a run's results."""

import logging
from collections.abc import Iterator
from dataclasses import replace
from itertools import filterfalse

import numpy as np

from riskgraph.compute.driver.fitted_plan import FittedPlan
from riskgraph.compute.driver.ledger import Ledger
from riskgraph.compute.driver.outcome import Outcome, recipes_of_model
from riskgraph.compute.fitting.surroundings import is_harmless
from riskgraph.compute.planning.plan import Plan
from riskgraph.conclude.checks.baselines import baseline_notices
from riskgraph.conclude.checks.few_units import concentration_notices, few_independent_times
from riskgraph.conclude.checks.operating_points import operating_point_notices
from riskgraph.conclude.checks.searches import grid_notices, no_effect_notices
from riskgraph.conclude.checks.targets import scale_notices
from riskgraph.credentials import secrets_of, without_credentials
from riskgraph.describe.data.digests import digest
from riskgraph.describe.losses.row_losses import HIGHEST_LOG_LOSS
from riskgraph.describe.models.labels import SELECTED, as_text
from riskgraph.errors import Notice, counted, listed
from riskgraph.keep.results.contents import RunContents
from riskgraph.keep.results.metadata import HoldoutUse
from riskgraph.keep.results.scheme_results import SchemeResults, Scored
from riskgraph.keep.results.summaries import studies_of_holdout
from riskgraph.keep.store.location import StoreLocation

# The share of a risk that clipped rows may make up without a notice.
_NEGLIGIBLE = 0.01
_OUT_OF_RANGE = (
    "The loss {loss!r} is not defined for some predictions of {names}, as when a loss of counts meets a "
    "negative number, so their risk is infinite. Keep the predictions in the loss's range, or use another "
    "loss."
)
_NO_DENSITY = (
    "Some test rows got a density of 0 from {names}, whose risk is therefore infinite. Use a wider "
    "bandwidth, or a kernel with tails, such as the Gaussian."
)


def risk_notices(plan: Plan, run: RunContents) -> Iterator[Notice]:
    study, candidates = plan.study, plan.study.candidates
    is_density = not study.table.kind.has_target
    labels = [each.label for each in candidates.all]
    for loss in study.losses:
        by_candidate = run.selection if plan.selection_splits else run.estimate
        is_infinite = np.isinf(by_candidate.score(loss.name).risks).any(axis=0)
        if undefined := [label for label, found in zip(labels, is_infinite, strict=True) if found]:
            message = _NO_DENSITY if is_density else _OUT_OF_RANGE
            yield Notice("undefined_loss", message.format(loss=loss.name, names=listed(undefined, 5)))
        if loss.name == "log" and not is_density:
            names = list(candidates.models) if plan.outer and plan.selection_splits else labels
            yield from _of_clipping(run.estimate if plan.outer else run.selection, names)


def _of_clipping(results: SchemeResults, names: list[str]) -> Iterator[Notice]:
    """`names` are those of the first columns of `results`."""
    if "is_clipped" not in results.group or not results.has_rows(scored := results.score("log")):
        return
    weights, shares = results.row_shares(), np.zeros(len(results.names))
    for slab in results.slabs():
        losses = results.row_losses(scored, slab)[:, results.main_samples]
        shares[slab] = np.where(losses >= HIGHEST_LOG_LOSS, losses, 0) @ weights / (losses @ weights)
    share = np.nan_to_num(shares[: len(names)])
    if len(moved := np.flatnonzero(share > _NEGLIGIBLE)):
        yield Notice(
            "clipped_log_loss",
            f"{listed([names[place] for place in moved], 5)} gave the true class a probability of 0, or "
            f"nearly. Each such row's log loss is clipped to {HIGHEST_LOG_LOSS:.0f}, and they make up as "
            f"much as {share.max():.0%} of the risk, which so depends on the clip. Use the loss 'brier', "
            "or calibrate the probabilities with rg.Calibrate.",
        )


def result_notices(plan: Plan, run: RunContents) -> list[Notice]:
    """`run` is written, but not yet visible in its store."""
    notices = [*_of_leader(plan, run), *risk_notices(plan, run), *no_effect_notices(plan, run)]
    notices += operating_point_notices(run)
    if plan.selection_splits and not plan.study.candidates.is_portfolio:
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
    yield from scale_notices(results, scored, leader)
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
        failed = [
            each.label
            for each in candidates.all
            if each.recipe is not None and ledger.has_failed[each.recipe]
        ]
        _, first = ledger.failures_in_order(recipe_of)[0]
        effect = "cannot win" if plan.selections else "cannot be scored in full"
        yield Notice(
            "failed_fits",
            f"{counted(len(ledger.failures), 'fit')} failed, so {listed(failed, 5)} {effect}; the first: "
            + first.error[:300]
            + " The run's failures list them all." * lists_failures,
        )
    by_warning: dict[str, list[str]] = {}
    for candidate, recipe in zip(candidates.all, recipe_of.tolist(), strict=True):
        for warning in sorted(filterfalse(is_harmless, ledger.warnings.get(recipe, ())))[:1]:
            by_warning.setdefault(warning, []).append(candidate.label)
    if by_warning:
        found = [f"{listed(labels, 3)}: {warning.rstrip('.:')}." for warning, labels in by_warning.items()]
        yield Notice(
            "fit_warnings", f"Fits gave warnings, which may call for other settings. {' '.join(found[:3])}"
        )
    if affected := [each for each in candidates.all if each.recipe in ledger.path_errors]:
        error = without_credentials(
            ledger.path_errors[next(n for n in recipe_of.tolist() if n in ledger.path_errors)]
        )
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


def search_notices(plan: Plan, outcome: Outcome | None) -> Iterator[Notice]:
    """Of searches that ended before they had found all they could."""
    study, candidates = plan.study, plan.study.candidates
    if study.budget is not None and candidates.shortfall is not None and any(candidates.shortfall):
        left_out, stopped, tried = candidates.shortfall
        parts = [f"left out {listed(left_out, len(left_out))}"] * bool(left_out)
        if stopped:
            parts.append("stopped " + ", ".join(f"{m!r} at iteration {n:,}" for m, n in stopped.items()))
        if tried:
            counts = (f"{m!r} tried {n:,} of {candidates.makers[m].count:,}" for m, n in tried.items())
            parts.append(f"ended the search: {', '.join(counts)} settings")
        yield Notice(
            "budget_spent",
            f"The budget of {study.budget.seconds:g} s {'; '.join(parts)}. The results hold for what was "
            "done. With a store, running the study again goes on from there.",
        )
    at_cap = []
    for winner in () if outcome is None else outcome.winners[-1, :-1]:
        candidate = candidates.all[winner]
        stages = candidate.stages if winner >= 0 else None
        if stages and len(stages.steps) > 1 and candidate.params[stages.parameter] == stages.iterations:
            at_cap.append(candidate.label)
    if at_cap and not candidates.is_portfolio:
        yield Notice(
            "at_iteration_cap",
            f"{listed(at_cap, 3)} did best at the last iteration allowed, so more may do better. Raise "
            "Stages' iterations, or the learning rate.",
        )


def model_notices(done: FittedPlan, is_stored: bool) -> Iterator[Notice]:
    """Of the fitted models that a run keeps."""
    candidates = done.plan.study.candidates
    for number, source in done.outcome.kept.items() if done.outcome else ():
        candidate = candidates.all[number]
        if isinstance(reason := done.final_models[number], str):
            yield Notice(
                "model_not_kept",
                f"{candidate.label} could not be pickled once fitted, so the run does not keep it: "
                f"{reason[:300].rstrip('.')}. Its risks stand. To keep it, leave open files, locks and "
                "connections out of its attributes.",
            )
            continue
        # Whether a model needs its secret to predict cannot be known, so its pickle is left whole.
        recipes = recipes_of_model(source)
        if is_stored and any(secrets_of(candidates.recipes[recipe].estimator) for recipe in recipes):
            yield Notice(
                "secret_in_model",
                f"A setting of {candidate.model!r} looks like a secret. It is hidden everywhere but in the "
                "fitted model, whose pickle anyone who reads the store can open. To keep it out, have the "
                "estimator read it from an environment variable when it needs it.",
            )


def holdout_use(plan: Plan) -> HoldoutUse | None:
    """Identifies a study's hold-out, if it has one, and what was tried on it, for later runs to look up."""
    study, table, series = plan.study, plan.study.table, plan.outer or plan.selection_splits
    if series is None or series.kind != "holdout":
        return None
    (split,), digests = series.splits, plan.index.digests
    rows = split.test.positions()
    # Content survives another order of the rows, and places with their targets survive other features.
    marks = [digest(digests.hashes[rows].sum(axis=0).tobytes())]
    if table.kind.has_target:
        places = table.order[rows] - (len(table) - table.held_out if table.held_out else 0)
        marks.append(digest(places.astype(np.int64).tobytes(), table.truth.values[rows].tobytes()))
    settings = repr((study.pruning or study.select, study.seed, study.losses[0].name))
    rule = getattr(study.rule, "__qualname__", None) or as_text(study.rule)
    recipes = sorted(recipe.key for recipe in study.candidates.recipes)
    recipes += [each.key for each in study.candidates.all if each.recipe is None]
    tried = digest(digests.of(split.train), marks[0], settings.encode(), rule.encode(), *recipes)
    return HoldoutUse([mark.hex() for mark in marks], tried.hex())


def holdout_notices(use: HoldoutUse, location: StoreLocation) -> Iterator[Notice]:
    if count := len(studies_of_holdout(location, use) - {use.study}):
        yield Notice(
            "holdout_reused",
            f"This hold-out was already used by {count} other {'study' if count == 1 else 'studies'} in this "
            "store. Whatever was changed after seeing it makes its risk optimistic. Explore with select= on "
            "the training rows, and test the final choice on fresh rows.",
        )
