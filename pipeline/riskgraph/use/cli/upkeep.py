"""`riskgraph delete`, `cache` and `doctor`, which look after a store and a cluster."""

import datetime
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Exit, Option

from riskgraph.credentials import safe_url
from riskgraph.errors import InputError, RunError, refuse
from riskgraph.use.cli.common import Json, Store, say, say_json, store_of, tell
from riskgraph.use.workflow.paths import is_workflow

if TYPE_CHECKING:
    from riskgraph.compute.engine.checkup import CheckResult

_LITTLE_ROOM = 1e9


def delete(
    store: Store,
    runs: Annotated[
        list[str],
        Option("--run", metavar="ID", help="A run's id, or a name that only it has; may be repeated."),
    ],
    as_json: Json = False,
) -> None:
    """Delete runs for good. Those that the nightly job needs are spared, and the cache stays."""
    from riskgraph.conclude.runs.summary import printable, wrapped
    from riskgraph.keep.results.summaries import described
    from riskgraph.keep.store.location import StoreLocation
    from riskgraph.use.nightly.deletion import deletable, delete_run

    location = StoreLocation(store_of(store))
    chosen = deletable(location, runs)
    for run, summary in chosen.items():
        delete_run(location, run)
        (tell if as_json else say)(f"Deleted {printable(described(summary)) if summary else run}")
    if any(summary and summary.holdout for summary in chosen.values()):
        message = (
            "A deleted run no longer counts for the notice holdout_reused, but its hold-out has been seen."
        )
        tell(wrapped(message))
    if as_json:
        say_json({"deleted": list(chosen)})


def cache(
    store: Store,
    older_than: Annotated[
        float | None, Option(min=0, max=1e6, metavar="DAYS", help="Remove what no run has used for so long.")
    ] = None,
    max_mb: Annotated[
        int | None, Option(min=0, metavar="MB", help="Remove the least recently used, down to this size.")
    ] = None,
    clear: Annotated[bool, Option("--clear", help="Remove it all.")] = False,
    as_json: Json = False,
) -> None:
    """Show the size of a store's fit cache, or prune it. Runs are never touched."""
    from riskgraph.keep.cache.files import cache_files, prune_cache
    from riskgraph.keep.store.location import StoreLocation
    from riskgraph.keep.store.reader import run_ids

    location = StoreLocation(store_of(store))
    if not cache_files(location) and not run_ids(location):
        raise refuse("store", "one with a run or a cache", location.shown, "Check the path.")
    removed = prune_cache(
        location,
        older_than=None if older_than is None else datetime.timedelta(days=older_than),
        max_bytes=0 if clear else None if max_mb is None else max_mb * 10**6,
    )
    left = cache_files(location)
    size, freed = (sum(file.size for file in files) for files in (left, removed))
    if as_json:
        say_json({"bytes": size, "files": len(left), "removed_bytes": freed})
        return
    pruned = f"; removed {freed / 1e6:,.2f} MB" if removed else ""
    say(f"The cache holds {size / 1e6:,.2f} MB in {len(left):,} files{pruned}.")


def doctor(
    workflow: Annotated[str | None, Argument(help="A workflow, for its cluster and store.")] = None,
    scheduler: Annotated[str | None, Option(metavar="ADDRESS", help="A Dask scheduler.")] = None,
    store: Annotated[str | None, Option(metavar="DIR", help="A store's folder or URL.")] = None,
    as_json: Json = False,
) -> None:
    """Check a cluster and a store, and warn of what slows fits or leaves a port open."""
    from riskgraph.compute.engine.checkup import examine_cluster
    from riskgraph.conclude.runs.summary import printable
    from riskgraph.describe.models.keying.fingerprint import Fingerprints

    prints = Fingerprints()
    client: Any = scheduler
    if workflow is not None:
        from riskgraph.use.workflow.overrides import workflow_from

        if not is_workflow(workflow):
            way_out = "Give a store with --store, and an address with --scheduler."
            raise refuse("WORKFLOW", "a .yaml file", safe_url(workflow), way_out)
        options = {name: value for name, value in (("scheduler", scheduler), ("store", store)) if value}
        loaded = workflow_from(workflow, options, Path.cwd())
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
        raise Exit(1)


def _examine_store(store: str | None) -> Iterator["CheckResult"]:
    from riskgraph.compute.engine.checkup import CheckResult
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
