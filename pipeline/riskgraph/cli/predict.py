"""`riskgraph predict`."""

import sys
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from riskgraph.cli import options
from riskgraph.cli.output import tell
from riskgraph.errors import refuse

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
    output: Annotated[Path | None, Option(metavar="FILE", help="Write the CSV here, not to stdout.")] = None,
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
    from riskgraph.report.export import safe_csv
    from riskgraph.runs.new_rows import predict_file
    from riskgraph.runs.run import open as open_store
    from riskgraph.runs.summary import printable

    if output is not None and output.resolve() == Path(file).resolve():
        raise refuse("--output", "another file than the new rows", str(output), "Name a new one.")
    opened = open_store(store, run=run)
    table = predict_file(opened, file, id, file_format)
    if output is None:
        sys.stdout.write(safe_csv(table))
    else:
        _write(output, safe_csv(table))
    tell(f"Predicted {len(table):,} rows with {printable(opened.best.label)}, unpickled from run {opened.id}")


def _write(output: Path, content: str) -> None:
    try:
        output.write_text(content, "utf-8", newline="")
    except OSError as error:
        raise refuse("--output", "a file that can be written", str(output), f"{error.strerror}.") from None
