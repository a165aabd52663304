"""`riskgraph init`, `plan` and `run`, which write, check and carry out a study."""

import shlex
import socket
import subprocess
import sys
import time
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from riskgraph.errors import InputError, RunError, explained, refuse
from riskgraph.use.cli.common import Json, say, say_json, takes_a_study, tell
from riskgraph.use.workflow.paths import SUFFIXES
from riskgraph.use.workflow.words import check_aloud, describe_fits, describe_reading

if TYPE_CHECKING:
    from riskgraph.compute.planning.plan import Plan
    from riskgraph.conclude.runs.run import Run
    from riskgraph.use.workflow.data_sets import DataSet
    from riskgraph.use.workflow.workflow import Workflow

_EXAMPLE_DATA = "example.csv"
_EXAMPLE_WORKFLOW = f"""\
# Check this study with `riskgraph plan`, and run it with `riskgraph run`. Paths are relative to this file.
data:
  path: {_EXAMPLE_DATA}   # the UCI wine data (Aeberhard and Forina, CC BY 4.0), as scikit-learn ships it
  target: cultivar
  # group: customer   # rows of one group are never split
  # time: date        # the past always precedes the future
  # drop: [notes]

models:
  baseline: baseline                 # a preset: the task's estimator, a grid and preprocessing
  linear: linear
  neighbours: {{preset: neighbours, grid: {{n_neighbors: [45, 15, 5, 1]}}}}
  svm:
    class: sklearn.svm.SVC           # any scikit-learn-compatible class
    prepare: true                    # impute, encode and scale inside each split
    sample: {{C: {{loguniform: [0.1, 100]}}}}
    n: 5

select: same_folds                   # choose the best candidate...
estimate: {{kfold: {{k: 5, repeats: 2}}}}  # ...and measure how good that choice is
loss: zero_one
store: results/example
"""
_START_SECONDS = 120
_PROGRAM = "from riskgraph.use.cli.main import main; main()"


def init(
    path: Annotated[Path, Argument(help="The workflow to write, or a folder for it.")] = Path(
        "workflow.yaml"
    ),
) -> None:
    """Write an example workflow and its data, ready to run and to edit."""
    from sklearn.datasets import load_wine

    workflow = path if path.suffix.lower() in SUFFIXES else path / "workflow.yaml"
    data = workflow.parent / _EXAMPLE_DATA
    wine = load_wine(as_frame=True)
    table = wine.data.assign(cultivar=wine.target_names[wine.target])
    files = {workflow: _EXAMPLE_WORKFLOW, data: table.to_csv(index=False)}
    for file in files:
        if file.exists():
            raise InputError(f"init never overwrites, and {str(file)!r} exists. Give another folder.")
    try:
        workflow.parent.mkdir(parents=True, exist_ok=True)
        for file, content in files.items():
            file.write_text(content, encoding="utf-8")
    except OSError as error:
        raise refuse(
            "path", "one that can be written", str(path), f"{error.strerror}; give another."
        ) from None
    say(f"Wrote {workflow} and {data}. Next: riskgraph run {shlex.quote(str(workflow))}")


@takes_a_study
def plan(
    workflow: "Workflow",
    as_json: Json = False,
    graph: Annotated[
        Path | None, Option(metavar="FILE", help="Draw the graph in a .png, .svg or .pdf.")
    ] = None,
) -> None:
    """Check a study and count its fits, without fitting anything."""
    from riskgraph.conclude.runs.summary import printable
    from riskgraph.use.evaluation.preview import PlanPreview, preview

    texts: list[str] = []
    objects: list[dict[str, Any]] = []
    drawn: list[PlanPreview] = []

    def describe(data_set: "DataSet", planned: "Plan") -> None:
        shown = preview(planned, workflow.execution)
        texts.append("\n".join([*map(printable, describe_reading(data_set.load())), repr(shown)]))
        notices = shown.notices.to_dict("records")
        objects.append({"counts": shown.counts._asdict(), "size": shown.size, "notices": notices})
        if graph is not None and not drawn:
            drawn.append(shown)

    with workflow.connected():
        workflow.check(on_plan=describe)
    workflow.raise_failures()
    _, more = workflow.count_fits()
    if as_json:
        say_json((objects[0] if len(objects) == 1 else {"plans": objects}) | {"diagnostic_fits": more})
    else:
        say("\n".join([*texts, *[f"Diagnostics: at most {more:,} more fits"] * bool(more)]))
    if graph is not None:
        from riskgraph.use.report import plots

        try:
            plots.graph(drawn[0]).figure.savefig(graph, bbox_inches="tight")  # type: ignore[union-attr]
        except (OSError, ValueError) as error:
            raise refuse("--graph", "a picture that can be written", str(graph), f"{error}.") from None
        tell(f"Drew the graph in {graph}")


@takes_a_study
def run(
    workflow: "Workflow",
    as_json: Json = False,
    detach: Annotated[bool, Option("--detach", help="Go on in the background; see `status`.")] = False,
) -> None:
    """Find the best model and its honest risk, for a workflow or a data file."""
    from riskgraph.conclude.runs.summary import printable
    from riskgraph.keep.store.location import without_credentials

    if detach:
        with workflow.connected():
            check_aloud(workflow, tell)
        _run_detached([each for each in sys.argv[1:] if each != "--detach"], workflow.execution.store)
        return

    objects, has_many = [], len(workflow.data_sets) > 1
    with workflow.connected():
        check_aloud(workflow, tell)
        tell(f"Running {describe_fits(workflow)}\n")
        with workflow.in_groups() as groups:
            for group in groups:
                runs = workflow.run(group)
                sound = [each for each in group if each.name not in workflow.failures]
                objects += [_conclude(workflow, *each, as_json) for each in zip(sound, runs, strict=True)]
    if as_json:
        failed = [{"data_set": name, "error": explained(error)} for name, error in workflow.failures.items()]
        say_json({"runs": objects, "failed": failed} if has_many else objects[0])
    if objects:
        tell(f"\nStored in {printable(without_credentials(workflow.execution.store))}")
    workflow.raise_failures()


def _conclude(workflow: "Workflow", data_set: "DataSet", run: "Run", as_json: bool) -> dict[str, Any]:
    """Makes a run's diagnostics. It prints them and the run, or else returns them for JSON."""
    from riskgraph.conclude.changes.differences import provenance_object
    from riskgraph.conclude.runs.run import contents_of
    from riskgraph.conclude.runs.summary import as_object, printable

    if not as_json:
        say(f"{printable(data_set.name)}\n{run!r}\n" if len(workflow.data_sets) > 1 else repr(run))
    tell(f"\nRun {run.id}")
    diagnostics = []
    with workflow.noting_failure(data_set):
        diagnostics = workflow.run_diagnostics(data_set)
    if as_json:
        contents, described = contents_of(run), [each._as_object() for each in diagnostics]
        return {**as_object(contents), **provenance_object(contents.metadata), "diagnostics": described}
    for diagnostic in diagnostics:
        say(f"\n{diagnostic!r}")
    return {}


def _run_detached(arguments: list[str], store: str) -> None:
    """Starts the command in a process that outlives the terminal, and waits until `status` shows it."""
    from riskgraph.keep.store.heartbeat import read_heartbeats
    from riskgraph.keep.store.location import StoreLocation, stamp

    location = StoreLocation(store)
    location.check_writable()
    log = Path(
        location.path(f"logs/{stamp()}.log") if location.is_local else f"riskgraph-{stamp()}.log"
    ).resolve()
    try:
        log.parent.mkdir(exist_ok=True)
        with log.open("xb") as output:
            process = subprocess.Popen(
                [sys.executable, "-P", "-c", _PROGRAM, *arguments],
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                start_new_session=True,
            )
    except OSError as error:
        raise RunError(
            f"The run could not be started with its log in {str(log)!r} ({error.strerror}). Start it from a "
            "folder that can be written."
        ) from None

    deadline, host = time.monotonic() + _START_SECONDS, socket.gethostname()
    while process.poll() is None and time.monotonic() < deadline:
        beating = {(each["host"], each["process"]) for each in read_heartbeats(location).values()}
        if (host, process.pid) in beating:
            break
        time.sleep(0.2)
    if process.poll():
        last = log.read_text(errors="replace").strip().rpartition("\n")[2].removeprefix("Error: ")
        raise RunError(f"The run stopped at once. {last} Its log is {log}.")

    if "--json" in arguments:
        say_json({"process": process.pid, "store": location.shown, "log": str(log)})
        return
    shown = shlex.quote(location.shown)
    running = [
        f"Running in the background, as process {process.pid}.",
        f"Progress: riskgraph status {shown}",
        f"Stop:     kill {process.pid}",
    ]
    lines = running if process.poll() is None else ["Finished already."]
    say("\n".join([*lines, f"Result:   riskgraph show {shown}", f"Log:      {log}"]))
