"""`riskgraph submit`, `status` and `cancel`, which start, follow and stop studies that run by themselves."""

import shlex
from dataclasses import asdict
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from riskgraph.errors import InputError, listed
from riskgraph.use.cli.common import Json, Store, say, say_json, store_of, takes_a_study, tell

if TYPE_CHECKING:
    from riskgraph.use.workflow.workflow import Workflow

JobId = Annotated[str | None, Option("--job", metavar="ID", help="A submitted job's id, or its start.")]


@takes_a_study
def submit(workflow: "Workflow", as_json: Json = False) -> None:
    """Start a study on a cluster, where it goes on after this command has ended."""
    from riskgraph.conclude.runs.summary import printable
    from riskgraph.keep.store.location import StoreLocation
    from riskgraph.use.submitting.submit import hand_over
    from riskgraph.use.submitting.work import WorkflowWork

    job, lines = hand_over(WorkflowWork.of(workflow))
    tell("\n".join(lines))
    store = StoreLocation(workflow.execution.store).shown
    if as_json:
        say_json({"job": job.id, "store": store})
        return
    shown = printable(shlex.quote(store))
    say(f"Job {job.id} runs on the cluster, and no longer needs this machine.")
    say(f"Progress: riskgraph status {shown}\nStop:     riskgraph cancel {shown} --job {job.id}")
    say(f"Result:   riskgraph show {shown}")


def status(store: Store, job: JobId = None, as_json: Json = False) -> None:
    """Show the progress, time left and failures of a store's unfinished runs, or of one job."""
    from riskgraph.conclude.runs.summary import printable
    from riskgraph.keep.results.summaries import read_summaries
    from riskgraph.keep.store.job_status import ago, unfinished
    from riskgraph.keep.store.location import StoreLocation
    from riskgraph.keep.store.reader import run_ids
    from riskgraph.use.submitting.job import open_job

    store = store_of(store)
    if job is not None:
        found = open_job(store, job=job).status()
        if as_json:
            say_json(asdict(found))
        else:
            say("\n".join(map(printable, repr(found).splitlines())))
        return
    location = StoreLocation(store)
    statuses, ids = unfinished(location), run_ids(location)
    if not ids and not statuses:
        raise InputError(
            f"store must hold a run, finished or not; {location.shown!r} has none. Give the workflow's store."
        )
    latest: dict[str, Any] | None = None
    for summary in read_summaries(location, ids[-1:]):
        latest = {key: getattr(summary, key) for key in ("run", "created", "user")}
        latest["counts"] = summary.counts._asdict()
    if as_json:
        say_json({"unfinished": list(map(asdict, statuses)), "finished": len(ids), "latest": latest})
        return
    lines = [line for each in statuses for line in repr(each).splitlines()] or ["Nothing is running."]
    if latest is not None:
        by, failed = f" by {latest['user']}" if latest["user"] else "", latest["counts"]["failed"]
        lines.append(
            f"Finished runs: {len(ids):,}. The latest is {latest['run']}{by}, from {ago(latest['created'])}"
            + (f", with failed fits: {failed:,}." if failed else ".")
        )
    say("\n".join(map(printable, lines)))


def cancel(store: Store, job: JobId = None, as_json: Json = False) -> None:
    """Stop a submitted study for good. Its finished fits stay in the cache."""
    from riskgraph.conclude.runs.summary import printable
    from riskgraph.keep.store.job_status import unfinished
    from riskgraph.keep.store.location import StoreLocation
    from riskgraph.use.submitting.job import open_job

    store = store_of(store)
    if job is None:
        location = StoreLocation(store)
        going = [each for each in unfinished(location) if each.state in ("running", "waiting")]
        if len(jobs := [each.job for each in going if each.job]) > 1:
            raise InputError(
                f"--job must be given, as {len(jobs)} jobs are running. Choose from {listed(jobs)}."
            )
        if not jobs:
            others = [f"kill {each.process} on {each.host}" for each in going]
            way_out = f"To stop what `run` started, {' or '.join(others)}." if others else "Check the path."
            raise InputError(
                f"store must have a submitted study that is running; {location.shown!r} has none. "
                + printable(way_out)
            )
        (job,) = jobs
    found = open_job(store, job=job)
    is_cancelled, state = found.cancel(), found.status().state
    if as_json:
        say_json({"job": found.id, "cancelled": is_cancelled, "state": state})
    elif is_cancelled:
        say(f"Cancelled job {found.id}. Submitting the study again resumes from its finished fits.")
    else:
        say(f"Job {found.id} had ended already: {printable(state)}.")
