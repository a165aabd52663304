"""`riskgraph nightly`."""

import json
from typing import Annotated

import typer

from riskgraph.use.cli.options import Json
from riskgraph.use.cli.output import say, tell
from riskgraph.use.workflow.naming import is_workflow

_ALARM = 3


def command(
    file: Annotated[str, typer.Argument(help="A workflow (.yaml).", show_default=False)],
    as_json: Json = False,
) -> None:
    """Check the deployed model, the study and the data. Exits with 3 on an alarm."""
    from riskgraph.conclude.runs.summary import printable
    from riskgraph.errors import RunError, refuse
    from riskgraph.keep.store.location import StoreLocation
    from riskgraph.use.nightly.night import run_night
    from riskgraph.use.nightly.notify import mark_told, notify
    from riskgraph.use.nightly.page import PAGE, write_page
    from riskgraph.use.nightly.retention import prune
    from riskgraph.use.nightly.state import read_records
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
        raise typer.Exit(_ALARM)
    if failure:
        raise failure
