"""One HTML file that a colleague can read offline: the sections of a run, or of many data sets."""

from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import jinja2
import numpy as np
import pandas as pd

from riskgraph.conclude.changes.differences import provenance_words
from riskgraph.conclude.inference.operating_points import points_asked
from riskgraph.conclude.runs.loss_table import Detail
from riskgraph.conclude.runs.many_data_sets import data_set_name
from riskgraph.conclude.runs.operating_points import gains_table
from riskgraph.conclude.runs.ranking import (
    Ranking,
    absences,
    ranking_verdict,
    tests_text,
    win_rows,
)
from riskgraph.conclude.runs.rivals import MOST_RIVALS
from riskgraph.conclude.runs.run import Run, contents_of
from riskgraph.conclude.runs.score_table import score_table
from riskgraph.conclude.runs.segments import NUMERIC_COLUMNS, segment_view
from riskgraph.conclude.runs.summary import Summary, summarise
from riskgraph.conclude.runs.verdict import with_score
from riskgraph.conclude.runs.winners import winners_view
from riskgraph.errors import InputError, refuse
from riskgraph.keep.results.contents import RunContents, segment_names
from riskgraph.keep.results.holding import holding
from riskgraph.use.diagnostics.diagnostic import Diagnostic
from riskgraph.use.diagnostics.stored import diagnostics_of, is_made_with
from riskgraph.use.report import plots
from riskgraph.use.report.export import checked_path, plain_cells, write_text
from riskgraph.use.report.methods import methods_paragraph
from riskgraph.use.report.new_predictions import prediction_sections
from riskgraph.use.report.pairs import pair_caption, pair_rows, pair_verdict
from riskgraph.use.report.parts import PageSection, TableView, downloads, pictures, table
from riskgraph.use.report.plots.common import checked_contents
from riskgraph.use.report.plots.intervals import draw_differences, draw_segments
from riskgraph.use.report.plots.search_history import SearchHistory
from riskgraph.use.report.target_sections import TargetSections, survival_sections, target_sections
from riskgraph.use.report.trials import trial_tables

_MOST_TUNING_PLOTS = 8
# These notices say what riskgraph did, and cast no doubt on the figures.
_ONLY_TELL = {"aimed_at_loss", "copies_together", "positive_weight", "pooled_score", "path_failed"}
_ONLY_TELL |= {"id_left_out", "unnamed_column", "not_cached"}


@holding()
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
        sections, codes, failed = _ranking_sections(run), run.notices["code"].tolist(), 0
    else:
        summary = summarise(checked_contents(run), loss, by_target=None)
        subject = data_set_name(run, f"{checked_contents(run).metadata.rows:,} rows")
        verdict, facts = summary.verdict, summary.heading
        if words := provenance_words(checked_contents(run).metadata):
            facts = [*facts, f"Recorded with it: {', '.join(words)}"]
        codes = [notice.code for notice in summary.notices]
        sections, failed = _run_sections(run, summary, loss), run.counts.failed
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
        notices=0 if _ONLY_TELL.issuperset(codes) else len(codes),
        failed=failed,
    )
    return write_text(target, page)


def _run_sections(run: Run, summary: Summary, loss: Any) -> list[PageSection]:
    contents = contents_of(run)
    has_estimate = "estimate" in contents.stored
    names = ["risks", *(f"risks-{each.scored.facts.name}" for each in summary.measured[1:])]
    frames = {name: _risks(run, each.loss) for name, each in zip(names, summary.measured, strict=True)}
    rows, numeric, caption, _ = summary.table
    tables = [TableView(rows, numeric, caption, downloads(frames)), *map(_of_detail, summary.details)]
    differences = _differences(run, loss) if has_estimate else []
    targets = target_sections(run, loss)
    return [
        PageSection(
            "How good is each model?",
            pictures=pictures(partial(plots.risks, run, loss=loss)),
            tables=tables,
        ),
        *differences,
        *targets.sections,
        *_speed_and_size(contents, loss),
        *_segment_sections(contents, loss),
        *_tuning(run, loss),
        *_predictions(run, loss, targets),
        *survival_sections(run),
        *_gains(run),
        *prediction_sections(run, loss, targets.drawn),
        *(_diagnostic(run, each) for each in diagnostics_of(run)),
        _notices(summary.notices),
        _failures(run),
        PageSection(
            "Methods",
            methods_paragraph(run, loss=loss),
            pictures(partial(plots.splits, run)),
        ),
    ]


def _ranking_sections(ranking: Ranking) -> list[PageSection]:
    wins, frame = win_rows(ranking), ranking.table()
    cells = score_table(frame)
    scores = TableView(
        cells.marked(str, "{}", "{}†", "{}‡"),
        range(1, len(cells.rows[0])),
        " ".join([*cells.notes, *absences(ranking)]),
        downloads({"data-sets": frame, "ranks": ranking.ranks.to_frame()}),
        cells.best,
    )
    return [
        PageSection(
            "Which model ranks best?",
            pictures=pictures(partial(plots.critical_difference, ranking)),
            tables=[scores],
        ),
        PageSection(
            "Are the differences real?",
            tests_text(ranking),
            tables=[table(wins, range(2, len(wins[0]) - 1), "", "pairs", ranking.pairs)],
        ),
        _notices([(code, f"{name}: {message}") for name, code, message in ranking.notices.to_numpy()]),
        PageSection("Methods", methods_paragraph(ranking)),
    ]


def _risks(run: Run, loss: Any) -> pd.DataFrame:
    """For download. A run with no estimates offers its candidates' risks."""
    contents = contents_of(run)
    if "estimate" in contents.stored:
        return run.estimate(loss=loss)
    scored, labels = contents.selection.score(loss), pd.Index(contents.labels, name="candidate")
    return with_score(pd.DataFrame({"risk": contents.selection.mean(scored)}, labels), scored.facts)


def _of_detail(detail: Detail) -> TableView:
    files = {} if detail.frame is None else downloads({detail.name: detail.frame})
    return TableView(list(detail.rows), detail.numeric, "", files, introduction=detail.text)


def _diagnostic(run: Run, made: Diagnostic) -> PageSection:
    apart = f"This was made apart from the run, as {made.id}, so its models may have other settings.\n"
    text = made.reading if is_made_with(run, made) else apart + made.reading
    frame, rows = made.table(), plain_cells(made._printed()).rows
    numbers = frame.select_dtypes("number").columns
    numeric = [place for place, name in enumerate(rows[0]) if name.replace(" ", "_") in numbers]
    shown = table(rows, numeric, f"{made._measured()}.", "diagnostic", frame)
    return PageSection(made.title, text, pictures(made.plot), [shown], made.notices.to_numpy().tolist())


def _differences(run: Run, loss: Any) -> list[PageSection]:
    contents, title = contents_of(run), "Are the differences real?"
    if (count := len(contents.estimate.names)) > MOST_RIVALS:
        text = f"{count:,} models make too many pairs to list. Use riskgraph compare with --against."
        return [PageSection(title, text)]
    try:
        pairs = run.compare(loss=loss)
    except InputError as error:
        return [PageSection(title, f"They were not tested: {error}")]
    if pairs.empty:
        return []
    facts, clearest = contents.estimate.score(loss).facts, pairs.sort_values("p", kind="stable")
    rows = pair_rows(clearest, facts, 0.95)
    caption = pair_caption(contents, pairs, facts)
    text = pair_verdict(pairs, 0.95)
    drawn = pictures(partial(draw_differences, contents, clearest, loss, None, 0.95))
    return [PageSection(title, text, drawn, [table(rows, [2, 4, 5], caption, "pairs", pairs)])]


def _speed_and_size(run: RunContents, loss: Any) -> list[PageSection]:
    if "winners" not in run.stored:
        return []
    view = winners_view(run, loss)
    shown = table(view.rows, view.numeric, view.caption, "winners", view.frame)
    return [PageSection("How fast and how large is each model?", tables=[shown])]


def _tuning(run: Run, loss: Any) -> list[PageSection]:
    contents = contents_of(run)
    searches = (SearchHistory(contents, model.name) for model in contents.metadata.models)
    tuned = [each for each in searches if each.names or each.has_stages]
    views: list[Callable[..., Any]] = []
    for search in tuned[:_MOST_TUNING_PLOTS]:
        model = search.model
        if search.is_scattered:
            for view in (plots.each_parameter, plots.parameter_ranking, plots.progress):
                views.append(partial(view, run, model=model))
        elif not search.has_stages:
            views.append(partial(plots.parameters, run, model=model, loss=loss))
        elif search.names:
            views.append(partial(plots.parameters, run, *search.names, model=model, loss=loss))
        if search.has_stages:
            views.append(partial(plots.validation_curves, run, model=model))
    drawn, tables = pictures(*views), trial_tables(contents)

    if "selection" in contents.stored and "estimate" in contents.stored and contents.estimate.main.stop > 1:
        shares = run.stability().drop(columns="model")
        rows = [["candidate", "within its model", "among all"]]
        rows += [[label, f"{own:.0%}", f"{among:.0%}"] for label, own, among in shares.to_numpy()]
        caption = "The share of the splits on which each candidate was chosen."
        tables.append(table(rows, [1, 2], caption, "stability", shares))
    title = "Which settings matter?" if tuned else "How often was each chosen?"
    return [PageSection(title, "", drawn, tables)] if drawn or tables else []


def _predictions(run: Run, loss: Any, targets: TargetSections) -> list[PageSection]:
    rankings = (plots.roc, plots.precision_recall, plots.lift)
    # The cheapest cut is beside the point where another was asked for.
    views: tuple[Callable[..., Any], ...] = (
        *rankings,
        plots.calibration,
        *[plots.cost] * (not points_asked(contents_of(run))),
        plots.confusion,
        plots.residuals,
    )
    if len(targets.drawn) > 1:
        views = (plots.precision_recall, plots.calibration, plots.residuals)
    drawn = pictures(*(partial(view, run, target=target) for target in targets.drawn for view in views))
    text = "Every prediction here is of a row that its model was not trained on."
    text += f" {targets.which}" * bool(drawn and targets.which)
    drawn[:0] = pictures(partial(plots.over_time, run, loss=loss))
    return [PageSection("Where do the predictions go wrong?", text, drawn)] if drawn else []


def _gains(run: Run) -> list[PageSection]:
    try:
        frame = run.gains()
    except InputError:  # like a plot, it is left out if the run does not allow it
        return []
    text, rows = gains_table(frame)
    return [
        PageSection(
            "How many rows must be flagged?", text, tables=[table(rows, range(5), "", "gains", frame)]
        )
    ]


def _notices(notices: Sequence[tuple[str, str]]) -> PageSection:
    return PageSection(
        "Notices", "" if notices else "None of the checks of the method found anything.", notes=notices
    )


def _failures(run: Run) -> PageSection:
    failures = run.failures
    if failures.empty:
        return PageSection("Failures", "No fit failed.")
    failures["candidate"] = contents_of(run).labels[failures["candidate"]]
    counts = failures.groupby(["candidate", "status", "error"], sort=False).size().reset_index(name="fits")
    text = "A candidate with a failed fit cannot win, and no mean skips a failure."
    return PageSection("Failures", text, tables=[_of_frame(counts, "", "failures")])


def _of_frame(frame: pd.DataFrame, caption: str, name: str) -> TableView:
    cells = plain_cells(frame)
    return table(cells.rows, np.flatnonzero(cells.is_numeric).tolist(), caption, name, frame)


def _segment_sections(run: RunContents, loss: Any) -> list[PageSection]:
    sections = []
    for number, name in enumerate(segment_names(run.stored), 1):
        title = f"Does it do worse in some segments of {name}?"
        try:
            view = segment_view(run, name, loss)
        except InputError as error:
            sections.append(PageSection(title, f"They were not scored: {error}"))
            continue
        drawn = pictures(partial(draw_segments, run, view.frame, view.model, loss))
        caption = f"{view.caption} The downloads hold every model."
        shown = table(view.rows, NUMERIC_COLUMNS, caption, f"segments-{number}", view.frame)
        sections.append(PageSection(title, view.finding, drawn, [shown]))
    return sections
