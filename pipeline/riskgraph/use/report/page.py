"""One HTML file that a colleague can read offline."""

from pathlib import Path
from typing import Any

import jinja2

from riskgraph.conclude.runs.many_data_sets import data_set_name
from riskgraph.conclude.runs.ranking import Ranking, ranking_verdict
from riskgraph.conclude.runs.run import Run
from riskgraph.conclude.runs.summary import summarise
from riskgraph.errors import refuse
from riskgraph.use.report.files import checked_path, write_text
from riskgraph.use.report.plots.subjects import checked_contents
from riskgraph.use.report.sections import ranking_sections, run_sections


def write_report(run: Run | Ranking, path: Any, *, loss: Any = None, title: str | None = None) -> Path:
    """Write one HTML file with a run's verdict, tables, plots, notices, failures and methods.

    The page has no scripts and loads nothing, so it can be mailed or printed.

    Parameters
    ----------
    run : Run or Ranking
        What `rg.evaluate`, `rg.open` or `rg.compare_runs` returns.
    path : str or path
        The file to write, ending in `.html` or `.htm`. Its folder is made if needed.
    loss : str, callable, Score or cost matrix, optional
        Another loss by which to score the run's winners. For a ranking, pass it to `rg.compare_runs` instead.
    title : str, optional
        The page's heading. By default it names the data.

    Returns
    -------
    pathlib.Path
        The file that was written.

    Examples
    --------
    >>> run = rg.evaluate(rg.problems.Linear().sample(60), "baseline", estimate=rg.KFold(3))
    >>> rg.write_report(run, "report.html", title="A first look").name
    'report.html'
    """
    target = checked_path(path, (".html", ".htm"))
    if isinstance(run, Ranking):
        if loss is not None:
            raise refuse("loss", "left out for many data sets", loss, "Pass it to compare_runs.")
        subject, verdict, facts = f"{len(run.risks)} data sets", ranking_verdict(run), []
        sections, notices, failed = ranking_sections(run), len(run.notices), 0
    else:
        summary = summarise(checked_contents(run), loss)
        subject = data_set_name(run).replace(run.id, f"{checked_contents(run).metadata.rows:,} rows")
        verdict, facts = summary.verdict, summary.heading
        sections, notices, failed = run_sections(run, summary, loss), len(summary.notices), run.counts.failed
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader("riskgraph.use.report", "."),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    page = templates.get_template("page.html").render(
        title=title or f"Models compared on {subject}",
        verdict=verdict,
        facts=facts,
        sections=sections,
        notices=notices,
        failed=failed,
    )
    return write_text(target, page)
