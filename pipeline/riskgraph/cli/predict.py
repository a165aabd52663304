"""`riskgraph predict`."""

import sys
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from riskgraph.cli import options
from riskgraph.cli.output import tell
from riskgraph.cli.stores import check_not_data, store_of
from riskgraph.errors import counted, refuse

_FORMAT = (
    "header",
    "skip",
    "separator",
    "decimal",
    "thousands",
    "encoding",
    "date_format",
    "sheet",
    "max_gb",
)


def command(
    store: options.Store,
    file: Annotated[
        str, Argument(help="New rows, with the columns of the training data.", show_default=False)
    ],
    output: Annotated[
        Path | None, Option("--output", "-o", metavar="FILE", help="Write a .csv, not stdout.")
    ] = None,
    id: Annotated[
        str | None, Option(metavar="COL", help="Names the rows; by default as in training.")
    ] = None,
    run: options.RunId = None,
    header: options.Header = None,
    skip: options.Skip = None,
    separator: options.Separator = None,
    decimal: options.Decimal = None,
    thousands: options.Thousands = None,
    encoding: options.Encoding = None,
    date_format: options.DateFormat = None,
    sheet: options.Sheet = None,
    max_gb: options.MaxGb = None,
) -> None:
    """Predict new rows with a run's best model. This unpickles it, so use only a store that you trust."""
    file_format = {name: value for name, value in locals().items() if name in _FORMAT and value is not None}
    from riskgraph.nightly.state import latest_record
    from riskgraph.report.export import safe_csv
    from riskgraph.report.files import checked_path, write_text
    from riskgraph.runs.new_rows import predict_file
    from riskgraph.runs.run import contents_of
    from riskgraph.runs.run import open as open_store
    from riskgraph.runs.summary import printable, wrapped
    from riskgraph.store.location import StoreLocation

    store = store_of(store)
    opened = open_store(store, run=run)
    if output is not None:
        check_not_data("--output", checked_path(output, [".csv"]), [opened])
        if output.resolve() == Path(file).resolve():
            raise refuse("--output", "another file than the new rows", str(output), "Name a new one.")
    table, cautions = predict_file(opened, file, id, file_format)
    if output is None:
        sys.stdout.write(safe_csv(table))
    else:
        write_text(output, safe_csv(table))
    target = contents_of(opened).metadata.origin.get("target")
    what = f"{'' if target is None else f'{target!r} for '}{counted(len(table), 'row')}"
    tell(printable(f"Predicted {what} with {opened.best.label}, unpickled from run {opened.id}"))
    deployed = latest_record(StoreLocation(store)).get("deployed") if run is None else None
    if deployed and deployed["run"] != opened.id:
        cautions.append(f"That is the latest run. For the deployed model, add --run {deployed['run']}")
    for caution in cautions:
        tell(wrapped(f"Note: {caution}", "  "))
