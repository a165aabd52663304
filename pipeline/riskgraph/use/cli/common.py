"""What the commands share: their options, the stores that they are given, and where they print."""

import functools
import inspect
import json
import sys
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from riskgraph.errors import refuse
from riskgraph.use.workflow.paths import add_to_import_path, is_workflow, store_named

if TYPE_CHECKING:
    from riskgraph.conclude.runs.run import Run
    from riskgraph.use.workflow.workflow import Workflow

Store = Annotated[str, Argument(help="A store's folder or URL, or its workflow.", show_default=False)]
RunId = Annotated[
    str | None, Option("--run", metavar="ID", help="A run's id or name; by default the latest.")
]
Json = Annotated[bool, Option("--json", help="Print one JSON object.")]


def _text(metavar: str, help: str) -> Any:
    return Option(metavar=metavar, help=help)


Header = Annotated[bool | None, Option("--header/--no-header", help="Whether the first row holds names.")]
Skip = Annotated[int | None, _text("N", "Lines above the table.")]
Separator = Annotated[str | None, _text("CHAR", "Between cells; ' ' for runs of spaces.")]
Decimal = Annotated[str | None, _text("CHAR", "'.' or ','.")]
Thousands = Annotated[str | None, _text("CHAR", "The mark between thousands.")]
Encoding = Annotated[str | None, _text("NAME", "Such as cp1252; by default utf-8.")]
DateFormat = Annotated[str | None, _text("FORMAT", "Such as %d/%m/%Y.")]
Sheet = Annotated[str | None, _text("NAME", "The sheet of a workbook.")]
Missing = Annotated[list[str] | None, _text("[COL=]VALUE", "Stands for a missing value; may be repeated.")]
MaxGb = Annotated[float | None, _text("GB", "The most data to read.")]


def _study(
    file: Annotated[str, Argument(help="A workflow (.yaml), or a data file.", show_default=False)],
    target: Annotated[list[str] | None, _text("COL", "The column to predict; may be repeated.")] = None,
    event: Annotated[str | None, _text("COL", "For survival: whether the target's time ended in it.")] = None,
    horizon: Annotated[
        list[float] | None, _text("TIME", "Survival is scored up to it; repeated, at just those times.")
    ] = None,
    group: Annotated[str | None, _text("COL", "Rows of one group are never split.")] = None,
    time: Annotated[str | None, _text("COL", "The past always precedes the future.")] = None,
    weight: Annotated[str | None, _text("COL", "Counts in fitting and scoring.")] = None,
    id: Annotated[str | None, _text("COL", "Names the rows.")] = None,
    drop: Annotated[list[str] | None, _text("COL", "Not a feature; may be repeated.")] = None,
    keep: Annotated[list[str] | None, _text("COL", "A feature, though like an id; may be repeated.")] = None,
    categorical: Annotated[list[str] | None, _text("COL", "Numbers that are codes; may be repeated.")] = None,
    segments: Annotated[
        list[str] | None, Option("--segment", metavar="COL", help="Breaks the report down; may be repeated.")
    ] = None,
    positive: Annotated[
        list[str] | None, _text("LABEL", "The class that scores are about, or each code of an event.")
    ] = None,
    task: Annotated[str | None, _text("KIND", "classification, regression, density or survival.")] = None,
    copies: Annotated[str | None, _text("HOW", "together or independent, for copies of a row.")] = None,
    models: Annotated[list[str] | None, _text("NAME,...", "Presets; by default the portfolio.")] = None,
    recall: Annotated[float | None, _text("SHARE", "Cut each model to catch this share, as in 0.7.")] = None,
    precision: Annotated[float | None, _text("SHARE", "Or so that this share of its flags is right.")] = None,
    top: Annotated[float | None, _text("SHARE", "Or to flag this share of the rows.")] = None,
    calibrate: Annotated[
        bool | None, Option("--calibrate", help="Calibrate each model's probabilities.")
    ] = None,
    select: Annotated[str | None, _text("SCHEME", "As in a workflow; by default it is chosen.")] = None,
    estimate: Annotated[str | None, _text("SCHEME", "Likewise, as in 'holdout: {refit: true}'.")] = None,
    loss: Annotated[list[str] | None, _text("NAME", "May be repeated; the first selects.")] = None,
    seed: Annotated[int | None, _text("N", "For the splits and the fits.")] = None,
    store: Annotated[str | None, _text("DIR", "By default results/<the file's name>.")] = None,
    name: Annotated[str | None, _text("TEXT", "For the run; --run accepts it later.")] = None,
    tags: Annotated[
        list[str] | None, Option("--tag", metavar="NAME=VALUE", help="Labels the run; may be repeated.")
    ] = None,
    scheduler: Annotated[str | None, _text("ADDRESS", "A Dask scheduler; by default it runs here.")] = None,
    timeout: Annotated[float | None, _text("SECONDS", "The longest that a fit may take.")] = None,
    budget: Annotated[str | None, _text("TIME", "For the whole study, such as 90 or 10min.")] = None,
    max_fits: Annotated[int | None, _text("N", "A larger plan is refused.")] = None,
    refit: Annotated[str | None, _text("WHICH", "best, or all to keep each model's winner.")] = None,
    header: Header = None,
    skip: Skip = None,
    separator: Separator = None,
    decimal: Decimal = None,
    thousands: Thousands = None,
    encoding: Encoding = None,
    date_format: DateFormat = None,
    sheet: Sheet = None,
    missing: Missing = None,
    max_gb: MaxGb = None,
) -> "Workflow":
    """The workflow that the options describe. Beside a workflow file, they amend its keys."""
    given = {name: value for name, value in locals().items() if value is not None and name != "file"}
    from riskgraph.use.workflow.overrides import workflow_from

    return workflow_from(file, given | ({"models": ",".join(models)} if models else {}), Path.cwd())


def takes_a_study(command: Callable[..., None]) -> Callable[..., None]:
    """Replaces a command's first parameter, a workflow, by the options that describe one."""
    shared = list(inspect.signature(_study).parameters.values())
    own = list(inspect.signature(command).parameters.values())[1:]

    def with_options(**arguments: Any) -> None:
        command(_study(**{each.name: arguments.pop(each.name) for each in shared}), **arguments)

    functools.update_wrapper(with_options, command, assigned=("__name__", "__doc__"))
    with_options.__signature__ = inspect.Signature([*shared, *own])  # type: ignore[attr-defined]
    with_options.__annotations__ = {each.name: each.annotation for each in (*shared, *own)}
    del with_options.__wrapped__  # type: ignore[attr-defined]
    return with_options


def store_of(given: str) -> Any:
    """The store that a workflow names, or else `given` itself."""
    if not is_workflow(given):
        return given
    from riskgraph.use.workflow.document import read_document

    path = Path(given)
    # A stored model may be of a class in a module beside the workflow.
    add_to_import_path(path.parent)
    return store_named(read_document(path), path)


def check_not_data(option: str, output: Path, runs: "list[Run]") -> None:
    """Refuses to write over a run's data. A run knows only the file's name, so any so named is spared."""
    from riskgraph.conclude.runs.run import contents_of

    if output.exists() and any(contents_of(run).metadata.origin.get("file") == output.name for run in runs):
        raise refuse(option, "another file than the run's data", str(output), "Name a new one.")


def say(text: str) -> None:
    """Prints a result, on stdout."""
    print(text, flush=True)


def tell(text: str) -> None:
    """Prints what is no result, such as progress or an error, on stderr."""
    print(text, file=sys.stderr, flush=True)


def say_json(value: Any) -> None:
    say(json.dumps(value, indent=2, allow_nan=False, default=str))  # targets may be named by dates
