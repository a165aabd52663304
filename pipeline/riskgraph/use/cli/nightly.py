"""`riskgraph nightly`, `promote` and `history`, which follow a model over time."""

import json
from typing import Annotated

from typer import Argument, Exit, Option

from riskgraph.errors import RunError, refuse
from riskgraph.use.cli.common import Json, RunId, Store, say, say_json, store_of, tell
from riskgraph.use.workflow.paths import is_workflow

_ALARM = 3
Force = Annotated[bool, Option("--force", help="Even if the run was trained on rows that look broken.")]


def nightly(
    file: Annotated[str, Argument(help="A workflow (.yaml).", show_default=False)],
    as_json: Json = False,
) -> None:
    """Check the deployed model, the study and the data. Exits with 3 on an alarm."""
    from riskgraph.conclude.runs.summary import printable
    from riskgraph.keep.store.location import StoreLocation
    from riskgraph.use.nightly.job import notify
    from riskgraph.use.nightly.night import prune, run_night
    from riskgraph.use.nightly.page import PAGE, write_page
    from riskgraph.use.nightly.state import mark_told, read_records
    from riskgraph.use.nightly.summary import as_text
    from riskgraph.use.workflow.loading import load_workflow

    if not is_workflow(file):
        raise refuse("The file", "a workflow, ending in .yaml", file, "Write one with `riskgraph init`.")
    workflow = load_workflow(file)
    job = workflow.nightly_job()
    night, location = run_night(job), StoreLocation(job.execution.store)
    summary, failure = night.summary | {"page": location.url(PAGE)}, night.failure
    text = (
        json.dumps(summary, indent=2, allow_nan=False)
        if as_json
        else f"{as_text(summary)}\n{'History':<10}{printable(summary['page'])}"
    )
    # The alarm goes out first: nothing that comes after it may keep it back.
    fault = None
    if (summary["alarms"] or night.untold) and job.settings.on_alarm:
        printed, fault = notify(job, summary, night.untold, text)
        for line in filter(None, (printed, fault)):
            tell(line)
    say(text)
    try:
        if night.untold and not fault:
            mark_told(location, night.number)
        records = read_records(location)
        write_page(location, records, workflow.path.stem)
        prune(location, records, job.settings)
    except RunError as error:
        tell("The night is recorded, but the page was not refreshed or the store not pruned.")
        failure = failure or error
    if summary["alarms"]:
        if failure:
            tell(f"Error: {failure}")
        raise Exit(_ALARM)
    if failure:
        raise failure


def promote(store: Store, run: RunId = None, as_json: Json = False, force: Force = False) -> None:
    """Pin a run's best model as the deployed one for `nightly`, and reset the alarms."""
    from riskgraph.conclude.runs.summary import printable
    from riskgraph.use.nightly.promotion import promote
    from riskgraph.use.workflow.loading import load_workflow

    origin = None
    if is_workflow(store):
        workflow = load_workflow(store)
        store, origin = workflow.execution.store, workflow.data_sets[0].load()._origin
    done = promote(store, run, origin, force)
    if as_json:
        say_json(done)
        return
    for label in ("deployed", "replaced"):
        if done[label]:
            say(f"{label.capitalize()}: {printable(done[label]['model'])} of run {done[label]['run']}")
    if done["cleared"]:
        say(f"Alarms reset: {', '.join(done['cleared'])}")


def history(
    store: Store,
    last: Annotated[int | None, Option(min=1, metavar="N", help="Only the latest runs.")] = None,
    as_json: Json = False,
) -> None:
    """List a store's runs, with each model's risk and what changed since the run before."""
    from riskgraph.keep.store.location import StoreLocation
    from riskgraph.use.nightly.history import as_object, as_text, read_history
    from riskgraph.use.nightly.state import latest_record

    location = StoreLocation(store_of(store))
    steps, record = read_history(location)[-(last or 0) :], latest_record(location)
    pins = {"deployed": record["deployed"]["run"], "baseline": record["baseline"]} if record else {}
    if as_json:
        say_json({"runs": list(map(as_object, steps)), "deployed": None, "baseline": None, **pins})
    else:
        say(as_text(steps, pins))
