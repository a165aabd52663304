"""One night: read the data, run the study, answer the four questions, record the answers, and prune."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from riskgraph.compute.engine.connection import connected
from riskgraph.conclude.runs.run import Run, contents_of
from riskgraph.conclude.runs.run import open as open_run
from riskgraph.describe.data.data import Data
from riskgraph.errors import InputError, RunError, counted, listed, refuse
from riskgraph.keep.cache.files import prune_cache
from riskgraph.keep.results.contents import RunContents
from riskgraph.keep.results.summaries import read_summaries
from riskgraph.keep.store.location import StoreLocation, time_of
from riskgraph.keep.store.reader import remove_run, run_ids
from riskgraph.use.nightly import baseline, follow_up, soundness, watch
from riskgraph.use.nightly.advice import advise
from riskgraph.use.nightly.continuity import (
    as_deployed,
    as_read_now,
    deployed_features,
    load_tonight,
    other_target,
    plan_tonight,
    target_difference,
)
from riskgraph.use.nightly.job import NightlyJob, Settings
from riskgraph.use.nightly.promotion import pinned
from riskgraph.use.nightly.reference import (
    UnusableModelError,
    check_settings,
    deployed_losses,
    deployed_losses_so_far,
    make_reference,
)
from riskgraph.use.nightly.rows import match, rows_of_data
from riskgraph.use.nightly.state import (
    ABANDONED_AFTER,
    State,
    attempts,
    commit,
    latest_record,
    now,
    untold_alarms,
)
from riskgraph.use.nightly.summary import Finding


@dataclass(frozen=True)
class Night:
    """A night that is recorded, with the `summary` that is printed.

    `failure` is why the study could not be run, if the other questions were answered without it. `number` is
    that of its record, and `untold` has the codes that `on_alarm` has yet to hear of.
    """

    summary: dict[str, Any]
    failure: Exception | None
    number: int
    untold: list[str]


def run_night(job: NightlyJob) -> Night:
    """Runs and records one night. If another job records one first, it starts again from that."""
    with connected(job.execution.client):
        return _recorded_night(job)


def _recorded_night(job: NightlyJob) -> Night:
    location = StoreLocation(job.execution.store)
    location.check_writable()
    for state in attempts(location):
        # The data is read after the state, so it is never older than what an overlapping job recorded.
        deployed = _open_pinned(job, state.record["deployed"]["run"]) if state.record else None
        data, found = (job.load({}), []) if deployed is None else load_tonight(job, contents_of(deployed))
        if deployed is not None:
            origin = contents_of(deployed).metadata.origin
            if other := other_target(origin, data._origin):
                raise _other_question(*other, target_difference(origin, data._origin))

        old = deployed
        if deployed is not None and state.record["baseline"] != deployed.id:
            old = _open_pinned(job, state.record["baseline"])
        run, failure = None, None
        try:
            plan = plan_tonight(job, data, None if old is None else contents_of(old))
            check_settings(job, plan.study)
            task = plan.study.table.kind.name
            if deployed is not None and task != (before := contents_of(deployed).metadata.task):
                raise _other_question("task", before, task)
            run = job.run(plan)
        except (InputError, RunError) as error:
            if deployed is None:
                raise
            failure = error  # the deployed model and the data can still be checked

        record, rows = _answers(job, state, data, run, deployed, old, found)
        if failure:
            record["summary"]["notes"].append({"code": "study_failed", "message": f"No study: {failure}"})
        data._source.check_unchanged()
        if commit(location, state, record, rows):
            break
    return Night(record["summary"], failure, state.number + 1, [each["code"] for each in record["untold"]])


def _open_pinned(job: NightlyJob, run: str) -> Run:
    if run not in run_ids(StoreLocation(job.execution.store)):
        raise RunError(f"The pinned run {run} is no longer in the store. Restore it, or promote another.")
    return open_run(job.execution.store, run=run)


def _other_question(what: str, before: Any, now: Any, why: str = "") -> InputError:
    way_out = f"{why}Give this workflow a store of its own, or `riskgraph run` it and promote that run."
    return refuse(f"The {what}", f"that of the deployed model, {before!r}", now, way_out)


def _answers(
    job: NightlyJob,
    state: State,
    data: Data,
    run: Run | None,
    deployed: Run | None,
    old: Run | None,
    found: list[Finding],
) -> tuple[dict[str, Any], pd.DataFrame]:
    """Tonight's record, and the rows that are now known.

    `old` is the baseline run, and `found` has what reading the data found.
    """
    record, known, settings, time = dict(state.record), state.rows, job.settings, now()
    location = StoreLocation(job.execution.store)
    if deployed is None:
        assert run is not None
        deployed, (record, known) = run, pinned(run)
        message = f"Nothing was deployed, so tonight's winner, {run.best.label}, is pinned as deployed."
        found.append(Finding("note", "pinned", f"{message} To pin another, use `riskgraph promote`."))
    pinned_run = contents_of(deployed)
    reference, seen = make_reference(pinned_run, settings), as_deployed(job, data, pinned_run)
    features = deployed_features(seen, pinned_run)

    # Is the data sound?
    matched = as_read = match(known, rows_of_data(seen, features))
    if "data_shifted" in record["alarms"] and features is not None:
        # To mend or remove rows is what that alarm asks for, and so raises no other.
        matched = matched.accepting(matched.is_revised & ~matched.recalled("promoted", False))
        record["most_rows"] -= matched.withdrawn
    if pinned_run.metadata.build is None and "untold" not in record:  # the first release saw them last
        matched, record["most_rows"], said = as_read_now(data, matched, record["most_rows"])
        found += said
    counts = soundness.count_rows(data, matched)
    found += soundness.column_findings(data, seen, pinned_run)
    found += soundness.row_findings(counts, record, settings, time)
    broken = soundness.check_shifts(location, pinned_run, seen, matched, settings)
    found += broken.findings
    record["flagged"] = soundness.with_flagged(record.get("flagged"), broken, data, run.id if run else None)

    losses, is_scored = np.full(len(data), np.nan), False
    censoring = follow_up.censoring_tonight(matched.known, pinned_run) if reference.held_out else None
    if features is not None:
        is_promoted = matched.recalled("promoted", False)
        try:
            if censoring is None:
                unseen = np.flatnonzero(~is_promoted)
                losses = deployed_losses(job, deployed, reference.facts, data, features, unseen)
            else:
                losses, record["score_quantiles"] = deployed_losses_so_far(
                    deployed, reference, data, features, is_promoted, censoring, record.get("score_quantiles")
                )
            is_scored = True
        except UnusableModelError as error:
            message = f"{error} New rows wait until that is mended, or another run is promoted."
            found.append(Finding("alarm", "deployed_unusable", message))

    # Has the study got worse?
    moves_on = False
    if run is not None:
        old = old or deployed
        rows = matched.baseline_rows()
        record["study"] = baseline.check_study(job, run, old, data, rows, record)
        # A baseline of other rows or defaults cannot be paired again, so a study as good takes its place.
        moves_on = (
            (rows is None or baseline.is_upgraded(contents_of(old), contents_of(run)))
            and is_scored
            and not broken.columns
            and record["study"]["verdict"] in ("unchanged", "not_worse", "upgraded")
        )
        record["baseline"] = run.id if moves_on else old.id

    # Has the deployed model got worse?
    record["watch"] = watch.resumed(record["watch"], reference)
    if is_scored:
        record["watch"], known = watch.observe(
            record["watch"],
            reference,
            settings,
            data,
            losses,
            matched.remembered(moves_on),
            as_read,
            broken.rows,
        )
    found += watch.findings(record["watch"], reference)

    # Is there a better model?
    if run is not None and broken.columns:
        # A refit on broken rows beats the deployed model on them, which shows nothing.
        message = (
            f"Mend {listed(broken.columns)} first, and promote nothing until then: on broken rows, "
            "neither the deployed model nor tonight's refits can be judged."
        )
        found.append(Finding("advice", "mend_data", message))
    elif run is not None and is_scored:
        losses[watch.unsettled(record["watch"], known)] = np.nan
        found += advise(contents_of(run), pinned_run, reference, data, losses, censoring)
    if run is not None and (failed := run.counts.failed):
        message = f"The study had {counted(failed, 'failed fit')}; the first: {run.failures['error'][0]}"
        found.append(Finding("note", "fits_failed", message))
    found += baseline.findings(record["study"]) if record["study"] else []

    stamp = time.isoformat()
    untold = untold_alarms(location, state) if settings.on_alarm else []
    standing, untold, reported = _alarms(found, record["alarms"], untold, stamp)
    record |= {"event": "night", "time": stamp, "alarms": standing}
    record["untold"] = untold if settings.on_alarm else []
    record["most_rows"] = max(record["most_rows"], len(data))
    record["last_new_rows"] = stamp if counts["new"] else record["last_new_rows"]
    record["summary"] = {
        "time": stamp,
        **_of_run(run),
        **reported,
        "deployed": record["deployed"]
        | _scope(pinned_run)
        | watch.describe(record["watch"], reference, settings),
        "study": record["study"],
        "data": counts,
    }
    return record, known


def _alarms(
    found: list[Finding], before: dict[str, str], earlier_untold: list[dict[str, Any]], stamp: str
) -> tuple[dict[str, str], list[dict[str, Any]], dict[str, Any]]:
    """Sets tonight's findings against the alarms that stood `before`.

    Returns since when each alarm has stood, those that `on_alarm` has yet to hear of, and the findings as the
    summary has them.
    """
    by_level: dict[str, list[dict[str, Any]]] = {"alarm": [], "advice": [], "note": []}
    for each in found:
        by_level[each.level].append({"code": each.code, "message": each.message})
    raised = [each | {"since": before.get(each["code"], stamp)} for each in by_level["alarm"]]
    standing = {each["code"]: each["since"] for each in raised}
    # An alarm is new until the command that is to tell of it has done so, even if it has ended meanwhile.
    untold = {each["code"]: each for each in earlier_untold}
    for code in untold.keys() - standing.keys():
        message = f"An alarm of {untold[code]['since'][:10]} has ended untold: {untold[code]['message']}"
        by_level["note"].append({"code": "missed_alarm", "message": message})
    untold |= {each["code"]: each for each in raised if each["code"] not in before}
    reported = {
        "alarms": [each | {"new": each["code"] in untold} for each in raised],
        "cleared": [code for code in before if code not in standing],
        "advice": by_level["advice"],
        "notes": by_level["note"],
    }
    return standing, list(untold.values()), reported


def _scope(run: RunContents) -> dict[str, Any]:
    """What its risks are a mean over, besides the rows."""
    truth = run.data.truth
    if truth.horizons is not None:
        return {"horizons": truth.horizons.tolist()}
    return {} if truth.targets is None else {"targets": sorted(truth.target_names)}


def _of_run(run: Run | None) -> dict[str, Any]:
    if run is None:
        return {"run": None, "best": None, "counts": None, "estimate": [], "loss": None, "notices": []}
    metadata = contents_of(run).metadata
    return {
        **_scope(contents_of(run)),
        "run": run.id,
        **metadata.as_json("best", "counts", "notices"),
        "estimate": metadata.risks,
        "loss": metadata.losses[0].name,
    }


def prune(location: StoreLocation, records: list[dict[str, Any]], settings: Settings) -> None:
    """Removes the runs of old nights, and old fits. A run that no night made is the user's, and stays."""
    recorded = {run for record in records if (run := record.get("summary", {}).get("run"))}
    present = set(run_ids(location))
    # A night that was killed or overtaken leaves a run that no record names. A later one may be in use.
    others = read_summaries(location, sorted(present - recorded))
    latest = max(recorded, default="")
    checks = {each.run for each in others if each.kind == baseline.CHECK_KIND}
    left = {each.run for each in others if each.is_nightly and each.run < latest} - checks
    nightly = sorted(recorded | left)
    unwanted = present.intersection(nightly[: -settings.keep_runs] if settings.keep_runs else ())
    # A night that is killed while it compares leaves its check behind.
    unwanted |= {run for run in checks if now() - time_of(run) > ABANDONED_AFTER}
    for run in sorted(unwanted):
        record = latest_record(location)  # afresh, since a promotion may come at any time
        if run not in (record["deployed"]["run"], record["baseline"]):
            remove_run(location, run)
    max_bytes = None if settings.cache_gb is None else int(settings.cache_gb * 1e9)
    prune_cache(location, older_than=settings.keep_cache, max_bytes=max_bytes)
