"""`riskgraph status`."""

import datetime
from typing import Any

from riskgraph.use.cli.options import Json, Store
from riskgraph.use.cli.output import say, say_json
from riskgraph.use.cli.stores import store_of

_ENDINGS = {
    "failed": "Failed",
    "interrupted": "Interrupted",
    "lost": "Lost (killed, or cut off from the store)",
}


def command(store: Store, as_json: Json = False) -> None:
    """Show the progress, time left and failures of a store's unfinished runs."""
    from riskgraph.conclude.runs.summary import printable
    from riskgraph.errors import InputError
    from riskgraph.keep.results.summaries import read_summaries
    from riskgraph.keep.store.heartbeat import read_heartbeats
    from riskgraph.keep.store.location import StoreLocation, time_of
    from riskgraph.keep.store.reader import run_ids

    location = StoreLocation(store_of(store))
    unfinished = [
        {
            **{
                key: status.get(key)
                for key in ("state", "host", "process", "error", "seconds_left", "leader")
            },
            **{key: status.get(key, 0) for key in ("done", "total", "failed")},
            "failures": status.get("failures", []),
            "started": time_of(name).isoformat(timespec="seconds"),
            "updated": time_of(status["updated"]).isoformat(timespec="seconds"),
        }
        for name, status in read_heartbeats(location).items()
    ]
    ids = run_ids(location)
    if not ids and not unfinished:
        raise InputError(
            f"store must hold a run, finished or not; {location.shown!r} has none. Give the workflow's store."
        )
    latest: dict[str, Any] | None = None
    for summary in read_summaries(location, ids[-1:]):
        latest = {"run": summary.run, "created": summary.created, "counts": summary.counts._asdict()}
    if as_json:
        say_json({"unfinished": unfinished, "finished": len(ids), "latest": latest})
        return
    lines = [line for status in unfinished for line in _describe(status)] or ["Nothing is running."]
    if latest is not None:
        failed = (latest["counts"] or {}).get("failed")
        lines.append(
            f"Finished runs: {len(ids):,}. The latest is {latest['run']}, from {_ago(latest['created'])}"
            + (f", with failed fits: {failed:,}." if failed else ".")
        )
    say("\n".join(map(printable, lines)))


def _describe(status: dict[str, Any]) -> list[str]:
    from riskgraph.compute.driver.progress import describe_progress

    progress = describe_progress(status["done"], status["total"], status["failed"], status["seconds_left"])
    where = f"on {status['host']} (process {status['process']})"
    details = [f"  Best so far: {status['leader']}"] if status["leader"] else []
    details += [f"  A fit failed: {error}" for error in status["failures"]]
    if status["state"] == "running":
        return [f"Running {where}, started {_ago(status['started'])}", f"  {progress}", *details]
    return [
        f"{_ENDINGS.get(status['state'], 'Stopped')} {where}, {_ago(status['updated'])}",
        f"  {progress.rpartition(', ')[0]}",
        *details,
        *([f"  {status['error']}"] if status["error"] else []),
        "  The same command resumes it.",
    ]


def _ago(moment: str) -> str:
    passed = datetime.datetime.now(datetime.UTC) - datetime.datetime.fromisoformat(moment)
    return f"{datetime.timedelta(seconds=max(0, round(passed.total_seconds())))} ago"
