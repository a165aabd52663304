"""`riskgraph show`."""

from typing import Annotated

from typer import Option

from riskgraph.cli.options import Json, RunId, Store
from riskgraph.cli.output import say, say_json


def command(
    store: Store,
    run: RunId = None,
    loss: Annotated[
        str | None, Option(metavar="NAME", help="Score the same winners by another loss.")
    ] = None,
    failures: Annotated[bool, Option("--failures", help="List the fits that failed.")] = False,
    as_json: Json = False,
) -> None:
    """Show a stored run."""
    from riskgraph.runs.run import open as open_store
    from riskgraph.runs.summary import as_object, as_text, wrapped

    contents = open_store(store, run=run)._contents
    if as_json:
        say_json(as_object(contents, loss))
        return
    say(as_text(contents, loss))
    if failures:
        counts = contents.failures().groupby(["candidate", "status", "error"]).size()
        lines = [
            wrapped(f"{contents.labels[candidate]}: {count} {status}. {error}", "  ")
            for (candidate, status, error), count in counts.items()
        ]
        say("\n" + ("\n".join(lines) or "No fit failed."))
