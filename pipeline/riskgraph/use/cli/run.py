"""`riskgraph run`."""

import sys
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from riskgraph.errors import explained, kept_in
from riskgraph.use.cli.options import Json, takes_a_study
from riskgraph.use.cli.output import say, say_json, tell

if TYPE_CHECKING:
    from riskgraph.use.workflow.loading import Failures, Workflow


@takes_a_study
def command(
    workflow: "Workflow",
    as_json: Json = False,
    detach: Annotated[bool, Option("--detach", help="Go on in the background; see `status`.")] = False,
) -> None:
    """Find the best model and its honest risk, for a workflow or a data file."""
    from riskgraph.conclude.runs.run import contents_of
    from riskgraph.conclude.runs.summary import as_object, printable
    from riskgraph.describe.reading.summary import describe_reading
    from riskgraph.keep.store.location import without_credentials

    # One data set of many costs only itself.
    failures: Failures = {} if len(workflow.sources) > 1 else None
    for source in workflow.sources:
        with kept_in(failures, source):
            tell("\n".join(map(printable, describe_reading(source.load()))))
    plans = workflow.plans(failures)
    for source, error in (failures or {}).items():
        tell(f"Going on without {source.name!r}: {explained(error)}")
    if detach:
        from riskgraph.use.cli.detach import detach as start_detached

        start_detached([each for each in sys.argv[1:] if each != "--detach"], workflow.execution.store)
        return
    fits = sum(plan.count_fits()[1] for plan in plans)
    more = f", and then {workflow.diagnostics.count_fits():,} for diagnostics" if workflow.diagnostics else ""
    tell(f"Running up to {fits:,} fits{more}\n")
    runs, objects = workflow.run(plans, failures), []
    for source, run in zip(workflow.sound(failures), runs, strict=True):
        if not as_json:
            say(repr(run) if failures is None else f"{printable(source.name)}\n{run!r}\n")
        diagnostics: list[Any] = []
        with kept_in(failures, source):
            diagnostics = workflow.diagnostics.run(workflow, source) if workflow.diagnostics else []
        if as_json:
            objects.append(
                {**as_object(contents_of(run)), "diagnostics": [d._as_object() for d in diagnostics]}
            )
        for diagnostic in () if as_json else diagnostics:
            say(f"\n{diagnostic!r}")
    if as_json:
        failed = [
            {"data_set": each.name, "error": explained(error)} for each, error in (failures or {}).items()
        ]
        say_json(objects[0] if failures is None else {"runs": objects, "failed": failed})
    if runs:
        tell(f"\nStored in {printable(without_credentials(workflow.execution.store))}")
    workflow.raise_for(failures)
