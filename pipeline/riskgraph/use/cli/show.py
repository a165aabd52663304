"""`riskgraph show`."""

from typing import TYPE_CHECKING, Annotated

from typer import Option

from riskgraph.use.cli.options import By, Json, RunId, Store
from riskgraph.use.cli.output import say, say_json
from riskgraph.use.cli.stores import store_of

if TYPE_CHECKING:
    import pandas as pd


def command(
    store: Store,
    run: RunId = None,
    loss: Annotated[
        str | None, Option(metavar="NAME", help="Score the same winners by another loss.")
    ] = None,
    by: By = None,
    failures: Annotated[bool, Option("--failures", help="List the fits that failed.")] = False,
    fits: Annotated[bool, Option("--fits", help="Count each model's fits, and how they were made.")] = False,
    as_json: Json = False,
) -> None:
    """Show a stored run."""
    from riskgraph.conclude.runs.run import contents_of
    from riskgraph.conclude.runs.run import open as open_store
    from riskgraph.conclude.runs.segments import segment_text, segment_view
    from riskgraph.conclude.runs.summary import as_object, as_text, text_table, wrapped
    from riskgraph.keep.results.records import as_records
    from riskgraph.use.diagnostics.stored import diagnostics_made_with

    opened = open_store(store_of(store), run=run)
    contents, diagnostics = contents_of(opened), diagnostics_made_with(opened)
    view = None if by is None else segment_view(contents, by, loss)
    if as_json:
        segments = {}
        if view is not None:
            rows, notes = as_records(view.frame.reset_index()), view.frame.attrs["notes"]
            segments["segments"] = {"by": by, "estimate": rows, "notes": notes, "verdict": view.finding}
        say_json(
            {
                **as_object(contents, loss),
                **segments,
                "diagnostics": [each._as_object() for each in diagnostics],
            }
        )
        return
    say(as_text(contents, loss))
    if view is not None:
        say(f"\n{segment_text(view)}")
    for diagnostic in diagnostics:
        say(f"\n{diagnostic!r}")
    if fits:
        say("\n" + "\n".join(text_table(_fit_rows(opened.fits), right=(1, 2, 3, 4, 5))))
    if failures:
        counts = contents.failures().groupby(["candidate", "status", "error"]).size()
        lines = [
            wrapped(f"{contents.labels[candidate]}: {count} {status}. {error}", "  ")
            for (candidate, status, error), count in counts.items()
        ]
        say("\n" + ("\n".join(lines) or "No fit failed."))


def _fit_rows(fits: "pd.DataFrame") -> list[list[str]]:
    rows = [["model", "fits", "computed", "by shared path", "reused", "seconds"]]
    for model, own in fits.groupby("model", sort=False):
        computed, reused = (f"{own['status'].eq(status).sum():,}" for status in ("computed", "reused"))
        by_path = f"{own['by_path'].sum():,}" if "by_path" in own else "–"
        rows.append([str(model), f"{len(own):,}", computed, by_path, reused, f"{own['seconds'].sum():,.2f}"])
    return rows
