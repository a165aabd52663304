"""`riskgraph predict` and `riskgraph export`, which use a run's model."""

import sys
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from riskgraph.errors import counted, refuse
from riskgraph.use.cli.common import (
    DateFormat,
    Decimal,
    Encoding,
    Header,
    MaxGb,
    RunId,
    Separator,
    Sheet,
    Skip,
    Store,
    Thousands,
    check_not_data,
    say,
    store_of,
    tell,
)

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
Model = Annotated[
    str | None, Option(metavar="NAME", help="Another model than the best, of a run with refit: all.")
]


def predict(
    store: Store,
    file: Annotated[
        str, Argument(help="New rows, with the columns of the training data.", show_default=False)
    ],
    output: Annotated[
        Path | None, Option("--output", "-o", metavar="FILE", help="Write a .csv, not stdout.")
    ] = None,
    id: Annotated[
        str | None, Option(metavar="COL", help="Names the rows; by default as in training.")
    ] = None,
    run: RunId = None,
    model: Model = None,
    interval: Annotated[
        float | None, Option(metavar="P", help="Add limits, or sets of classes, that cover this share.")
    ] = None,
    header: Header = None,
    skip: Skip = None,
    separator: Separator = None,
    decimal: Decimal = None,
    thousands: Thousands = None,
    encoding: Encoding = None,
    date_format: DateFormat = None,
    sheet: Sheet = None,
    max_gb: MaxGb = None,
) -> None:
    """Predict new rows with a run's best model. This unpickles it, so use only a store that you trust."""
    file_format = {name: value for name, value in locals().items() if name in _FORMAT and value is not None}
    from riskgraph.conclude.runs.final_models import final_choice
    from riskgraph.conclude.runs.new_rows import predict_file
    from riskgraph.conclude.runs.run import contents_of
    from riskgraph.conclude.runs.run import open as open_run
    from riskgraph.conclude.runs.summary import printable, wrapped
    from riskgraph.use.report.export import checked_path, safe_csv, write_text

    store = store_of(store)
    opened = open_run(store, run=run)
    if output is not None:
        check_not_data("--output", checked_path(output, [".csv"]), [opened])
        if output.resolve() == Path(file).resolve():
            raise refuse("--output", "another file than the new rows", str(output), "Name a new one.")
    choice = final_choice(contents_of(opened), model)
    table, note, cautions = predict_file(contents_of(opened), choice, file, id, file_format, interval)
    if output is None:
        sys.stdout.write(safe_csv(table))
    else:
        write_text(output, safe_csv(table))
    target = contents_of(opened).metadata.origin.get("target")
    what = f"{'' if target is None else f'{target!r} for '}{counted(len(table), 'row')}"
    tell(printable(f"Predicted {what} with {choice.label}, unpickled from run {opened.id}"))
    if note:
        tell(wrapped(note))
    for caution in [*cautions, *_deployment_cautions(store, run, opened.id)]:
        tell(wrapped(f"Note: {caution}", "  "))


def export(
    store: Store,
    output: Annotated[Path, Option("--output", "-o", metavar="FILE", help="The pickle to write.")] = Path(
        "model.pkl"
    ),
    run: RunId = None,
    model: Model = None,
) -> None:
    """Write a run's model so that it loads without riskgraph. Use only a store that you trust."""
    from riskgraph.conclude.runs.final_models import final_choice
    from riskgraph.conclude.runs.model_export import export_model
    from riskgraph.conclude.runs.run import contents_of
    from riskgraph.conclude.runs.run import open as open_run
    from riskgraph.conclude.runs.summary import printable, wrapped

    store = store_of(store)
    opened = open_run(store, run=run)
    choice = final_choice(contents_of(opened), model)
    made = export_model(contents_of(opened), choice, output)
    tell(printable(f"Exported {choice.label} of run {opened.id}, and the versions that it needs:"))
    say(f"{made.path}\n{made.requirements}")
    for caution in [*made.cautions, *_deployment_cautions(store, run, opened.id)]:
        tell(wrapped(f"Note: {caution}", "  "))


def _deployment_cautions(store: Any, asked: str | None, opened: str) -> list[str]:
    from riskgraph.keep.store.location import StoreLocation
    from riskgraph.use.nightly.state import latest_record

    deployed = latest_record(StoreLocation(store)).get("deployed") if asked is None else None
    if deployed and deployed["run"] != opened:
        return [f"That is the latest run. For the deployed model, add --run {deployed['run']}"]
    return []
