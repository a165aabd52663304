"""The sections of the page of one run, and of that of many data sets."""

from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from riskgraph.conclude.runs.frames import with_score
from riskgraph.conclude.runs.ranking import Ranking, measure_words, rank_rows, tests_text, win_rows
from riskgraph.conclude.runs.run import Run, contents_of
from riskgraph.conclude.runs.summary import LossTable, Summary
from riskgraph.conclude.runs.verdict import MOST_RIVALS
from riskgraph.errors import InputError
from riskgraph.use.diagnostics.diagnostic import Diagnostic
from riskgraph.use.diagnostics.stored import diagnostics_of, is_made_with
from riskgraph.use.report import plots
from riskgraph.use.report.export import as_cells
from riskgraph.use.report.interval_section import interval_sections
from riskgraph.use.report.methods import methods_of_ranking, methods_of_run
from riskgraph.use.report.parts import PageSection, TableView, pictures, table
from riskgraph.use.report.plots.intervals import draw_differences
from riskgraph.use.report.plots.landscape import varied
from riskgraph.use.report.plots.tried import Tried
from riskgraph.use.report.segments import segment_sections
from riskgraph.use.report.tables import pair_caption, pair_rows, pair_verdict

_MOST_TUNING_PLOTS = 8
_MOST_PAIRS_IN_WORDS = 10


def run_sections(run: Run, summary: Summary, loss: Any) -> list[PageSection]:
    contents = contents_of(run)
    has_estimate = "estimate" in contents.stored
    results = contents.estimate if has_estimate else contents.selection
    scored = results.score(loss)
    estimates = run.estimate(loss=loss) if has_estimate else None
    first, *further = summary.tables
    tables = [_of_loss(run, first, "risks", estimates)]
    for number, each in enumerate(further, 2):
        frame = run.estimate(loss=each.loss) if has_estimate else None
        tables.append(_of_loss(run, each, f"risks-{number}", frame))
    pairs, differences = _differences(run, loss) if has_estimate else (pd.DataFrame(), [])
    return [
        PageSection(
            "How good is each model?",
            pictures=pictures(partial(plots.risks, run, loss=loss)),
            tables=tables,
        ),
        *differences,
        *segment_sections(contents, loss),
        *_tuning(run, loss),
        *_predictions(run, loss),
        *interval_sections(contents),
        *(_diagnostic(run, each) for each in diagnostics_of(run)),
        _notices(summary.notices),
        _failures(run),
        PageSection(
            "Methods",
            methods_of_run(contents, scored, estimates, pairs),
            pictures(partial(plots.splits, run)),
        ),
    ]


def _of_loss(run: Run, shown: LossTable, name: str, frame: pd.DataFrame | None) -> TableView:
    """A run with no estimates offers its candidates' risks for download."""
    if frame is None:
        results, labels = contents_of(run).selection, pd.Index(contents_of(run).labels, name="candidate")
        scored = results.score(shown.loss)
        frame = with_score(pd.DataFrame({"risk": results.mean(scored)}, labels), scored.facts)
    return table(shown.rows, [1], shown.caption, name, frame)


def _diagnostic(run: Run, made: Diagnostic) -> PageSection:
    apart = f"This was made apart from the run, as {made.id}, so its models may have other settings.\n"
    text = made.reading if is_made_with(run, made) else apart + made.reading
    return PageSection(made.title, text, pictures(made.plot), [_of_frame(made.table(), "", "diagnostic")])


def ranking_sections(ranking: Ranking) -> list[PageSection]:
    wins, facts = win_rows(ranking), ranking._facts
    side = "higher" if facts.flipped else "lower"
    return [
        PageSection(
            "Which model ranks best?",
            pictures=pictures(partial(plots.critical_difference, ranking)),
            tables=[table(rank_rows(ranking), [1], "Rank 1 is the best.", "ranks", ranking.ranks.to_frame())],
        ),
        PageSection(
            "Are the differences real?",
            tests_text(ranking),
            tables=[table(wins, range(2, len(wins[0]) - 1), "Wins count data sets.", "pairs", ranking.pairs)],
        ),
        PageSection(
            "Each data set",
            tables=[
                _of_frame(
                    facts.shown(ranking.risks), f"By {measure_words(ranking)}; {side} is better.", "data-sets"
                )
            ],
        ),
        _notices([(code, f"{name}: {message}") for name, code, message in ranking.notices.to_numpy()]),
        PageSection("Methods", methods_of_ranking(ranking)),
    ]


def _differences(run: Run, loss: Any) -> tuple[pd.DataFrame, list[PageSection]]:
    contents, title = contents_of(run), "Are the differences real?"
    if (count := len(contents.estimate.names)) > MOST_RIVALS:
        text = f"{count:,} models make too many pairs to list. Use riskgraph compare with --against."
        return pd.DataFrame(), [PageSection(title, text)]
    try:
        pairs = run.compare(loss=loss)
    except InputError as error:
        return pd.DataFrame(), [PageSection(title, f"They were not tested: {error}")]
    if pairs.empty:
        return pairs, []
    facts, clearest = contents.estimate.score(loss).facts, pairs.sort_values("p", kind="stable")
    rows = pair_rows(clearest, facts, 0.95)
    caption = pair_caption(contents, pairs, facts)
    text = pair_verdict(pairs, 0.95)
    if len(pairs) > _MOST_PAIRS_IN_WORDS:
        text = f"{pairs['better'].notna().sum()} of the {len(pairs)} pairs have a clear winner."
    drawn = pictures(partial(draw_differences, contents, clearest, loss, None, 0.95))
    return pairs, [PageSection(title, text, drawn, [table(rows, [2, 4, 5], caption, "pairs", pairs)])]


def _tuning(run: Run, loss: Any) -> list[PageSection]:
    contents = contents_of(run)
    names, varying = [each.name for each in contents.metadata.models], varied(contents)
    models = [name for name in names if name in varying or Tried(contents, name).has_stages][
        :_MOST_TUNING_PLOTS
    ]
    drawn = pictures(*(plot for model in models for plot in _tuning_plots(run, model, loss)))
    tables = []
    if all(name in contents_of(run).stored for name in ("estimate", "selection")):
        shares = run.stability().drop(columns="model")
        rows = [["candidate", "within its model", "among all"]]
        rows += [[label, f"{own:.0%}", f"{among:.0%}"] for label, own, among in shares.to_numpy()]
        caption = "The share of the splits on which each candidate was chosen."
        tables = (
            [table(rows, [1, 2], caption, "stability", shares)]
            if contents_of(run).estimate.main.stop > 1
            else []
        )
    return [PageSection("Which settings matter?", "", drawn, tables)] if drawn or tables else []


def _tuning_plots(run: Run, model: str, loss: Any) -> list[partial]:
    tried = Tried(contents_of(run), model)
    if tried.is_scattered:
        views = [plots.each_parameter, plots.parameter_ranking, plots.progress]
        drawn = [partial(view, run, model=model) for view in views]
    elif tried.has_stages:
        drawn = [partial(plots.parameters, run, *tried.names, model=model, loss=loss)] * bool(tried.names)
    else:
        drawn = [partial(plots.parameters, run, model=model, loss=loss)]
    return drawn + [partial(plots.validation_curves, run, model=model)] * tried.has_stages


def _predictions(run: Run, loss: Any) -> list[PageSection]:
    rankings = (plots.roc, plots.precision_recall, plots.lift)
    views = (*rankings, plots.calibration, plots.cost, plots.confusion, plots.residuals)
    drawn = pictures(partial(plots.over_time, run, loss=loss), *(partial(view, run) for view in views))
    text = "Every prediction here is of a row that its model was not trained on."
    return [PageSection("Where do the predictions go wrong?", text, drawn)] if drawn else []


def _notices(notices: list[tuple[str, str]]) -> PageSection:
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
    rows, is_numeric = as_cells(frame)
    return table(rows, np.flatnonzero(is_numeric).tolist(), caption, name, frame)
