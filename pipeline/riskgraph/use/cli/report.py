"""`riskgraph report`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from riskgraph.use.cli.compare import Loss, RunOrName
from riskgraph.use.cli.output import say, tell
from riskgraph.use.cli.stores import store_of


def command(
    stores: Annotated[
        list[str], Argument(help="A store, or one for each of many data sets.", show_default=False)
    ],
    output: Annotated[
        Path, Option("--output", "--out", "-o", metavar="FILE", help="The page to write.")
    ] = Path("report.html"),
    run: RunOrName = None,
    loss: Loss = None,
    title: Annotated[str | None, Option(metavar="TEXT", help="The page's heading.")] = None,
) -> None:
    """Write a stored run as one HTML file."""
    from riskgraph.conclude.runs.batches import missing_data_sets, open_batches
    from riskgraph.conclude.runs.many_data_sets import compare_runs
    from riskgraph.conclude.runs.ranking import missing_words
    from riskgraph.use.report.page import write_report

    runs = open_batches([store_of(each) for each in stores], run)
    if run is None and (missing := missing_data_sets(runs)):
        tell(missing_words(missing))
    if len(runs) == 1:
        say(str(write_report(runs[0], output, loss=loss, title=title)))
    else:
        say(str(write_report(compare_runs(runs, loss=loss), output, title=title)))
