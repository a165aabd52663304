"""`riskgraph promote`."""

from typing import Annotated

from typer import Option

from riskgraph.use.cli.options import Json, RunId, Store
from riskgraph.use.cli.output import say, say_json
from riskgraph.use.workflow.naming import is_workflow

Force = Annotated[bool, Option("--force", help="Even if the run was trained on rows that look broken.")]


def command(store: Store, run: RunId = None, as_json: Json = False, force: Force = False) -> None:
    """Pin a run's best model as the deployed one for `nightly`, and reset the alarms."""
    from riskgraph.conclude.runs.summary import printable
    from riskgraph.use.nightly.promotion import promote
    from riskgraph.use.workflow.loading import load_workflow

    target = None
    if is_workflow(store):
        workflow = load_workflow(store)
        store, target = workflow.execution.store, workflow.sources[0].load()._origin.get("target")
    done = promote(store, run, target, force)
    if as_json:
        say_json(done)
        return
    for label in ("deployed", "replaced"):
        if done[label]:
            say(f"{label.capitalize()}: {printable(done[label]['model'])} of run {done[label]['run']}")
    if done["cleared"]:
        say(f"Alarms reset: {', '.join(done['cleared'])}")
