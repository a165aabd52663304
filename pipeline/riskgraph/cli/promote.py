"""`riskgraph promote`."""

from typing import Annotated

from typer import Argument

from riskgraph.cli.options import Json, RunId
from riskgraph.cli.output import say, say_json

StoreOrWorkflow = Annotated[str, Argument(help="A store, or its workflow (.yaml).", show_default=False)]


def command(store: StoreOrWorkflow, run: RunId = None, as_json: Json = False) -> None:
    """Pin a run's best model as the deployed one for `nightly`, and reset the alarms."""
    from riskgraph.nightly.promotion import promote
    from riskgraph.runs.summary import printable
    from riskgraph.workflow.nightly import store_of

    done = promote(store_of(store), run)
    if as_json:
        say_json(done)
        return
    for label in ("deployed", "replaced"):
        if done[label]:
            say(f"{label.capitalize()}: {printable(done[label]['model'])} of run {done[label]['run']}")
    if done["cleared"]:
        say(f"Alarms reset: {', '.join(done['cleared'])}")
