"""`riskgraph plan`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

from riskgraph.errors import refuse
from riskgraph.use.cli.options import Json, takes_a_study
from riskgraph.use.cli.output import say, say_json, tell

if TYPE_CHECKING:
    from riskgraph.use.workflow.loading import Workflow


@takes_a_study
def command(
    workflow: "Workflow",
    as_json: Json = False,
    graph: Annotated[
        Path | None, Option(metavar="FILE", help="Draw the graph in a .png, .svg or .pdf.")
    ] = None,
) -> None:
    """Check a study and count its fits, without fitting anything."""
    from riskgraph.conclude.runs.summary import printable
    from riskgraph.describe.reading.summary import describe_reading
    from riskgraph.use.evaluation.preview import preview

    plans = [preview(plan, workflow.execution) for plan in workflow.plans()]
    more = workflow.diagnostics.count_fits() if workflow.diagnostics else 0
    if as_json:
        objects = [
            {"counts": plan.counts._asdict(), "size": plan.size, "notices": plan.notices.to_dict("records")}
            for plan in plans
        ]
        say_json((objects[0] if len(plans) == 1 else {"plans": objects}) | {"diagnostic_fits": more})
    for source, plan in () if as_json else zip(workflow.sources, plans, strict=True):
        say("\n".join([*map(printable, describe_reading(source.load())), repr(plan)]))
    if more and not as_json:
        say(f"Diagnostics: at most {more:,} more fits")
    if graph is not None:
        from riskgraph.use.report import plots

        try:
            plots.graph(plans[0]).figure.savefig(graph, bbox_inches="tight")  # type: ignore[union-attr]
        except (OSError, ValueError) as error:
            raise refuse("--graph", "a picture that can be written", str(graph), f"{error}.") from None
        tell(f"Drew the graph in {graph}")
