"""`riskgraph show`."""

from typing import Annotated

from typer import Option

from riskgraph.cli.options import Json, RunId, Store
from riskgraph.cli.output import say, say_json
from riskgraph.cli.stores import store_of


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
    from riskgraph.diagnostics.stored import diagnostics_made_with
    from riskgraph.runs.run import contents_of
    from riskgraph.runs.run import open as open_store
    from riskgraph.runs.summary import as_object, as_text, wrapped

    opened = open_store(store_of(store), run=run)
    contents, diagnostics = contents_of(opened), diagnostics_made_with(opened)
    if as_json:
        say_json({**as_object(contents, loss), "diagnostics": [each._as_object() for each in diagnostics]})
        return
    say(as_text(contents, loss))
    for diagnostic in diagnostics:
        say(f"\n{diagnostic!r}")
    if failures:
        counts = contents.failures().groupby(["candidate", "status", "error"]).size()
        lines = [
            wrapped(f"{contents.labels[candidate]}: {count} {status}. {error}", "  ")
            for (candidate, status, error), count in counts.items()
        ]
        say("\n" + ("\n".join(lines) or "No fit failed."))
