"""`riskgraph doctor`."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Annotated, Any

import typer

from riskgraph.use.cli.options import Json
from riskgraph.use.cli.output import say, say_json
from riskgraph.use.workflow.naming import is_workflow

if TYPE_CHECKING:
    from riskgraph.compute.engine.checkup import CheckResult

_LITTLE_ROOM = 1e9


def command(
    workflow: Annotated[str | None, typer.Argument(help="A workflow, for its cluster and store.")] = None,
    scheduler: Annotated[str | None, typer.Option(metavar="ADDRESS", help="A Dask scheduler.")] = None,
    store: Annotated[str | None, typer.Option(metavar="DIR", help="A store's folder or URL.")] = None,
    as_json: Json = False,
) -> None:
    """Check a cluster and a store, and warn of what slows fits or leaves a port open."""
    from riskgraph.compute.engine.checkup import examine_cluster
    from riskgraph.conclude.runs.summary import printable
    from riskgraph.describe.models.keying.fingerprint import Fingerprints

    prints = Fingerprints()
    client: Any = scheduler
    if workflow is not None:
        loaded = _load(workflow, {"scheduler": scheduler, "store": store})
        client, store = loaded.execution.client, loaded.execution.store
        prints.of(loaded.models)  # which notes their libraries
    findings = []
    for examination in (_examine_store(store), examine_cluster(client, prints.libraries)):
        for finding in examination:
            findings.append(finding)
            if not as_json:
                say(f"{finding.level:<8} {printable(finding.message)}")
    if as_json:
        say_json({"findings": [finding._asdict() for finding in findings]})
    if any(finding.level == "problem" for finding in findings):
        raise typer.Exit(1)


def _load(workflow: str, options: dict[str, str | None]) -> Any:
    from pathlib import Path

    from riskgraph.credentials import safe_url
    from riskgraph.errors import refuse
    from riskgraph.use.workflow.overrides import workflow_from

    if not is_workflow(workflow):
        way_out = "Give a store with --store, and an address with --scheduler."
        raise refuse("WORKFLOW", "a .yaml file", safe_url(workflow), way_out)
    return workflow_from(workflow, {name: value for name, value in options.items() if value}, Path.cwd())


def _examine_store(store: str | None) -> Iterator["CheckResult"]:
    from riskgraph.compute.engine.checkup import CheckResult
    from riskgraph.errors import InputError, RunError
    from riskgraph.keep.store.location import StoreLocation
    from riskgraph.keep.store.reader import open_run, run_ids

    if store is None:
        return
    try:
        location = StoreLocation(store)
        location.check_writable()
        ids = run_ids(location)
    except (InputError, RunError) as error:
        yield CheckResult("problem", "store", str(error).removesuffix(" Nothing was fitted."))
        return
    yield CheckResult("ok", "store", f"The store {location.shown!r} can be written. Runs: {len(ids):,}.")
    if (free := location.free_bytes()) is not None and free < _LITTLE_ROOM:
        yield CheckResult("warning", "room", f"Its disk has only {free / 1e6:,.0f} MB free.")
    for run in ids:
        try:
            open_run(location, run)
        except RunError as error:
            yield CheckResult("problem", "run", str(error))
