"""`riskgraph predict` and `riskgraph export`, which use a run's model."""

from contextlib import ExitStack
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from riskgraph.errors import counted, listed, refuse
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
from riskgraph.use.workflow.paths import is_workflow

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
        str | None, Option("--output", "-o", metavar="FILE", help="Write a .csv or .parquet, not stdout.")
    ] = None,
    id: Annotated[
        str | None, Option(metavar="COL", help="Names the rows; by default as in training.")
    ] = None,
    run: RunId = None,
    model: Model = None,
    interval: Annotated[
        float | None, Option(metavar="P", help="Add limits, or sets of classes, that cover this share.")
    ] = None,
    scheduler: Annotated[
        str | None, Option(metavar="ADDRESS", help="A Dask scheduler; by default it runs here.")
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
    from riskgraph.conclude.runs.new_rows import NewPredictions
    from riskgraph.conclude.runs.run import contents_of
    from riskgraph.conclude.runs.run import open as open_run
    from riskgraph.conclude.runs.summary import printable, wrapped
    from riskgraph.describe.data.targets import SURVIVAL
    from riskgraph.use.cli.prediction_files import write_predictions

    client = None if scheduler is None else _cluster(scheduler, store)
    store = store_of(store)
    opened = open_run(store, run=run)
    if output is not None:
        _check_output(output, file, opened)
    choice = final_choice(contents_of(opened), model)
    predictions = NewPredictions(contents_of(opened), choice, interval)
    with ExitStack() as stack:
        rows = write_predictions(predictions.of_file(file, id, file_format, client, stack), output)
    origin = contents_of(opened).metadata.origin
    names = origin.get("targets") or ([origin["target"]] if "target" in origin else [])
    what = f"{listed(names, 5)} for " * bool(names) + counted(rows, "row")
    if contents_of(opened).metadata.target_kind is SURVIVAL:
        what = f"a risk score, which is higher for an earlier event, for {counted(rows, 'row')}"
    tell(printable(f"Predicted {what} with {choice.label}, unpickled from run {opened.id}"))
    if predictions.note:
        tell(wrapped(predictions.note))
    for caution in [*predictions.cautions(), *_deployment_cautions(store, run, opened.id)]:
        tell(wrapped(f"Note: {caution}", "  "))


def _cluster(scheduler: str, store: str) -> Any:
    """The cluster at that address. If `store` is a workflow, it is reached with that one's keys."""
    from riskgraph.use.workflow.cluster import build_cluster
    from riskgraph.use.workflow.document import read_document

    raw = read_document(Path(store)) if is_workflow(store) else None
    section = raw["cluster"] if isinstance(raw, dict) and isinstance(raw.get("cluster"), dict) else {}
    kept = {key: section[key] for key in ("tls", "wait") if key in section}
    return build_cluster(kept | {"address": scheduler}, Path(store).parent, "cluster")


def _check_output(output: str, file: str, run: Any) -> None:
    """Refuses to write over the run's data, or over any file of the new rows."""
    from riskgraph.conclude.runs.run import contents_of
    from riskgraph.credentials import shown_path
    from riskgraph.describe.reading.sources import as_path, explained_errors, find_sources
    from riskgraph.use.cli.prediction_files import SUFFIXES
    from riskgraph.use.report.export import checked_path

    is_url = "://" in output
    target = checked_path(shown_path(output) if is_url else output, SUFFIXES)
    check_not_data("--output", target, [run])
    with explained_errors(as_path(file), shown_path(file)):
        inputs = [Path(source.path) for source in find_sources(file)[0]]
    if not is_url:
        is_input = target.resolve() in {each.resolve() for each in inputs}
    else:  # a file has many addresses, so its name must do
        is_input = target.name in {
            contents_of(run).metadata.origin.get("file"),
            *(each.name for each in inputs),
        }
    if is_input:
        rule = "named otherwise than the run's data and" if is_url else "another file than"
        raise refuse("--output", f"{rule} the new rows", shown_path(output), "Name a new one.")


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
