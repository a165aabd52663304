"""`riskgraph export`."""

from pathlib import Path
from typing import Annotated

from typer import Option

from riskgraph.cli import options
from riskgraph.cli.output import say, tell
from riskgraph.cli.predict import Model, deployment_cautions
from riskgraph.cli.stores import store_of


def command(
    store: options.Store,
    output: Annotated[Path, Option("--output", "-o", metavar="FILE", help="The pickle to write.")] = Path(
        "model.pkl"
    ),
    run: options.RunId = None,
    model: Model = None,
) -> None:
    """Write a run's model so that it loads without riskgraph. Use only a store that you trust."""
    from riskgraph.runs.final_models import final_choice
    from riskgraph.runs.model_export import export_model
    from riskgraph.runs.run import contents_of
    from riskgraph.runs.run import open as open_store
    from riskgraph.runs.summary import printable, wrapped

    store = store_of(store)
    opened = open_store(store, run=run)
    choice = final_choice(contents_of(opened), model)
    made = export_model(contents_of(opened), choice, output)
    tell(printable(f"Exported {choice.label} of run {opened.id}, and the versions that it needs:"))
    say(f"{made.path}\n{made.requirements}")
    for caution in [*made.cautions, *deployment_cautions(store, run, opened.id)]:
        tell(wrapped(f"Note: {caution}", "  "))
