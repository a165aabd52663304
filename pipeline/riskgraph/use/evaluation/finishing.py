"""From a plan whose fits are done to a stored run."""

from collections.abc import Callable, Iterator
from dataclasses import replace

from riskgraph.compute.driver.driver import Execution
from riskgraph.compute.driver.judging import Outcome
from riskgraph.compute.planning.plan import Plan
from riskgraph.conclude.checks.after_fits import first_score, fit_notices, result_notices
from riskgraph.conclude.checks.before_fits import plan_notices
from riskgraph.conclude.checks.holdout_reuse import holdout_notices, holdout_use
from riskgraph.conclude.checks.searches import search_notices
from riskgraph.conclude.inference.estimates import estimate_records
from riskgraph.credentials import secrets_of
from riskgraph.describe.models.labels import as_json, label
from riskgraph.errors import RunError
from riskgraph.keep.results.contents import RunContents
from riskgraph.keep.results.metadata import SUMMARY_KEYS, Choice, RunMetadata
from riskgraph.keep.store.location import StoreLocation
from riskgraph.keep.store.stored_run import StoredRun
from riskgraph.keep.store.writer import RunWriter
from riskgraph.notices import Notice
from riskgraph.use.evaluation.provenance import RunSource, describe
from riskgraph.use.evaluation.recording import record, shown_params
from riskgraph.use.evaluation.running import FittedPlan


def finish(done: FittedPlan, execution: Execution, source: RunSource) -> StoredRun:
    plan, location = done.plan, execution.location()

    def write(writer: RunWriter, metadata: RunMetadata) -> RunMetadata:
        record(writer, plan, done.ledger, done.outcome, execution.keep)
        metadata = _with_choices(metadata, plan, done.outcome)
        # The estimates and some notices are read from the run as any user would, before it is made visible.
        draft = RunContents(writer.draft(metadata.as_json()))
        notices = [*plan_notices(plan), *fit_notices(plan, done.ledger), *result_notices(plan, draft)]
        notices += search_notices(plan, done.outcome)
        notices += _secret_notices(plan, done.outcome) if location and done.outcome else []
        holdout, risks = holdout_use(plan), []
        if plan.outer:
            notices += holdout_notices(holdout, location) if holdout and location else []
            risks = estimate_records(draft.estimate, first_score(plan, draft.estimate))
        return replace(metadata, notices=notices, holdout=holdout, risks=risks)

    return store_run(done, location, source, write)


def store_run(
    done: FittedPlan,
    location: StoreLocation | None,
    source: RunSource,
    write: Callable[[RunWriter, RunMetadata], RunMetadata],
) -> StoredRun:
    """`write` writes the arrays and completes the metadata. If it raises, nothing is left in the store."""
    check_some_fit_worked(done)
    writer = RunWriter(location)
    try:
        return writer.commit(write(writer, describe(done, source)).as_json(), SUMMARY_KEYS)
    except BaseException:
        writer.abandon()
        raise


def check_some_fit_worked(done: FittedPlan) -> None:
    plan, ledger, outcome, counts = done.plan, done.ledger, done.outcome, done.ledger.counts
    if counts.failed < counts.fits and (outcome is None or outcome.best >= 0):
        return
    if not ledger.failures:
        raise RunError(
            "No candidate has a risk to choose by: the loss was NaN for all of them. Check the loss."
        )
    (_, recipe), failure = ledger.failures_in_order(plan.study.candidates.recipe_of)[0]
    first = next(
        each.label for each in plan.study.candidates.all if each.recipe == ledger.setting_recipes[recipe]
    )
    what = (
        f"All {counts.fits:,} fits failed"
        if counts.failed == counts.fits
        else "Every candidate had a fit that failed"
    )
    error = RunError(f"{what}. The first, of {first}: {failure.error}")
    if failure.traceback:
        error.add_note(f"On the worker:\n{failure.traceback}")
    raise error


def _with_choices(metadata: RunMetadata, plan: Plan, outcome: Outcome | None) -> RunMetadata:
    if outcome is None:
        return metadata
    candidates = plan.study.candidates
    best, params = candidates.all[outcome.best], shown_params(candidates)
    winners = [number for number in outcome.winners[-1, :-1] if number >= 0]
    return replace(
        metadata,
        best=Choice(best.model, as_json(params[outcome.best]), best.label, outcome.best),
        chosen={candidates.all[number].model: label("", params[number])[1:-1] for number in winners},
    )


def _secret_notices(plan: Plan, outcome: Outcome) -> Iterator[Notice]:
    """Whether a model needs its secret to predict cannot be known, so its pickle is left whole."""
    candidates = plan.study.candidates
    kept = [outcome.best, *(outcome.other_winners(candidates) if plan.study.refit == "all" else ())]
    for each in (candidates.all[number] for number in dict.fromkeys(kept)):
        if secrets_of(candidates.recipes[each.recipe].estimator):
            yield Notice(
                "secret_in_model",
                f"A setting of {each.model!r} looks like a secret. It is hidden everywhere but in the fitted "
                "model, whose pickle anyone who reads the store can open. To keep it out, have the estimator "
                "read it from an environment variable when it needs it.",
            )
