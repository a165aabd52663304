"""From a plan whose fits are done to a stored run."""

from typing import Any

from riskgraph.checks.after_fits import first_score, run_notices
from riskgraph.checks.before_fits import plan_notices
from riskgraph.checks.holdout_reuse import describe_look, holdout_notices
from riskgraph.driver.driver import Execution
from riskgraph.driver.ledger import Ledger
from riskgraph.driver.rounds import Outcome
from riskgraph.errors import RunError
from riskgraph.evaluation.provenance import describe_study
from riskgraph.evaluation.recording import record
from riskgraph.inference.estimates import estimates
from riskgraph.models.labels import as_json, label
from riskgraph.notices import Notice
from riskgraph.planning.plan import Plan
from riskgraph.results.contents import RunContents
from riskgraph.results.records import as_records
from riskgraph.store.reader import StoredRun
from riskgraph.store.writer import RunWriter


def finish(
    plan: Plan, ledger: Ledger, outcome: Outcome | None, execution: Execution, extra: dict[str, Any]
) -> StoredRun:
    """`extra` is further provenance, such as the workflow."""
    check_some_fit_worked(plan, ledger, outcome)
    study, writer = plan.study, RunWriter(execution.location())
    attrs = {
        "kind": "evaluation",
        **describe_study(plan),
        "counts": ledger.counts._asdict(),
        **_choices(plan, outcome),
        **extra,
    }
    try:
        record(writer, plan, ledger, outcome, execution.keep)
        # The estimates and some notices are read from the run as any user would, before it is made visible.
        draft = RunContents(writer.draft(attrs))
        notices: list[Notice] = [*plan_notices(plan), *run_notices(plan, ledger, draft)]
        if look := describe_look(plan):
            attrs["holdout"] = look
            notices += holdout_notices(look, execution.location()) if plan.outer else []
        attrs["notices"] = [notice._asdict() for notice in notices]
        attrs["risks"] = (
            as_records(estimates(draft.estimate, first_score(plan, draft.estimate))) if plan.outer else []
        )
        summary = {name: attrs[name] for name in SUMMARY_KEYS if name in attrs}
        summary |= {"loss": study.losses[0].name, "target": study.origin.get("target", "")}
        return writer.commit(summary, attrs)
    except BaseException:
        writer.abandon()
        raise


SUMMARY_KEYS = (
    "kind",
    "rows",
    "task",
    "data_digest",
    "best",
    "counts",
    "notices",
    "risks",
    "segments",
    "name",
    "batch",
    "holdout",
)


def check_some_fit_worked(plan: Plan, ledger: Ledger, outcome: Outcome | None) -> None:
    counts = ledger.counts
    if counts.failed < counts.fits and (outcome is None or outcome.best >= 0):
        return
    if not ledger.failures:
        raise RunError(
            "No candidate has a risk to choose by: the loss was NaN for all of them. Check the loss."
        )
    (_, recipe), failure = min(ledger.failures.items(), key=lambda item: item[0][::-1])
    first = next(each.label for each in plan.study.candidates.all if each.recipe == recipe)
    what = (
        f"All {counts.fits:,} fits failed"
        if counts.failed == counts.fits
        else "Every candidate had a fit that failed"
    )
    hint = (
        " For text columns or missing values, use rg.prepared, or in a workflow `prepare: true`."
        if any(sign in failure.error for sign in ("convert string", "contains NaN"))
        else ""
    )
    error = RunError(f"{what}. The first, of {first}: {failure.error}{hint}")
    if failure.traceback:
        error.add_note(f"On the worker:\n{failure.traceback}")
    raise error


def _choices(plan: Plan, outcome: Outcome | None) -> dict[str, Any]:
    if outcome is None:
        return {"best": None}
    candidates = plan.study.candidates
    best = candidates.all[outcome.best]
    winners = [candidates.all[number] for number in outcome.winners[-1, :-1] if number >= 0]
    return {
        "best": {
            "model": best.model,
            "params": as_json(best.params),
            "label": best.label,
            "candidate": outcome.best,
        },
        "chosen": {each.model: label("", each.params)[1:-1] for each in winners},
    }
