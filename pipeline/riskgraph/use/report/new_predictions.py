"""The report's sections on what to expect of a prediction: the forecasts so far, and the intervals."""

from functools import partial
from typing import Any

import numpy as np

from riskgraph.conclude.figures import digits_of, figure
from riskgraph.conclude.inference.interval_words import interval_cautions, interval_note
from riskgraph.conclude.inference.prediction_intervals import ALL_SPLITS, PredictionIntervals, intervals_of
from riskgraph.conclude.inference.quantile_shares import quantile_of, share_below_text
from riskgraph.conclude.inference.share_words import is_telling
from riskgraph.conclude.runs.run import Run, contents_of
from riskgraph.describe.data.targets import KINDS
from riskgraph.describe.models.labels import SELECTED
from riskgraph.errors import InputError
from riskgraph.keep.results.contents import RunContents
from riskgraph.use.report import plots
from riskgraph.use.report.parts import PageSection, TableView, pictures, table

_LEVEL = 0.9


def prediction_sections(run: Run, loss: Any, targets: list[Any]) -> list[PageSection]:
    """`targets` are those whose forecasts are drawn."""
    if "estimate" not in (contents := contents_of(run)).stored:
        return []
    return [*_forecast_sections(run, targets), *_quantile_sections(run, loss), *_interval_sections(contents)]


def _forecast_sections(run: Run, targets: list[Any]) -> list[PageSection]:
    drawn = pictures(*(partial(plots.forecast, run, interval=_LEVEL, target=each) for each in targets))
    text = "Each prediction, and its interval, was made from what was known before it."
    return [PageSection("How did the forecasts do?", text, drawn)] if drawn else []


def _quantile_sections(run: Run, loss: Any) -> list[PageSection]:
    """One for the loss that was asked for, or else for each of the run's, if it is a quantile's."""
    results, sections = contents_of(run).estimate, []
    for each in [facts.name for facts in results.metadata.losses] if loss is None else [loss]:
        if (quantile := quantile_of(results, (scored := results.score(each)).facts)) is None:
            continue
        estimates = run.estimate(loss=each)
        frame = estimates[["below", "below_low", "below_high", "equal"]].dropna(subset="below")
        if frame.empty:
            continue
        rows = [["model", "below", "95% interval", "equal"]]
        for name, below, low, high, equal in frame.itertuples():
            limits = f"{low:.1%} to {high:.1%}" if is_telling(low, high, quantile) else "cannot tell"
            rows.append([name, f"{below:.1%}", limits, f"{equal:.1%}"])
        quoted = SELECTED if SELECTED in frame.index else estimates["risk"].idxmin()
        text = share_below_text(results, scored, results.names.index(quoted))
        caption = "The share of the test rows whose actual value was below the prediction, or equal to it."
        shown = table(rows, [1, 3], caption, f"below-{quantile:g}", frame)
        sections.append(
            PageSection(f"Are {100 * quantile:g}% of rows below the prediction?", text, tables=[shown])
        )
    return sections


def _interval_sections(run: RunContents) -> list[PageSection]:
    """One section, or none if the run has no model to predict by. Of classes, only a backtest says more."""
    kind = KINDS[run.metadata.task]
    if not (kind.has_target and kind.has_one_value) or "selection" not in run.stored:
        return []
    if not kind.has_residuals and run.estimate.kind != "sequential":
        return []
    title = "How far off will a new prediction be?"
    try:
        (intervals,) = only = intervals_of(run, None, _LEVEL)
    except InputError as error:
        return [PageSection(title, f"No intervals can be given: {error}")]
    tables = [] if intervals.has_classes else [_by_prediction(intervals)]
    if intervals.is_backtest and len(intervals.backtest):
        tables.append(_by_split(intervals))
    text = " ".join([interval_note(run, only), *interval_cautions(run, only)])
    return [PageSection(title, text, tables=tables)]


def _by_prediction(intervals: PredictionIntervals) -> TableView:
    frame = intervals.by_prediction()
    digits = digits_of(frame["prediction"], (frame["high"] - frame["low"]).min())
    rows = [["prediction", f"{_LEVEL:.0%} interval", "covered"]]
    for prediction, low, high, coverage in frame.to_numpy():
        rows.append([digits.figure(prediction), digits.interval(low, high), f"{coverage:.0%}"])
    caption = (
        "The middle of each tenth of the predictions, its interval, and the test rows covered in that tenth."
    )
    return table(rows, [0, 2], caption, "intervals", frame)


def _by_split(intervals: PredictionIntervals) -> TableView:
    backtest = intervals.backtest
    rows = [["split", "rows", "least probability" if intervals.has_classes else "mean half-width", "covered"]]
    bounds = 1 - backtest["bound"] if intervals.has_classes else backtest["bound"]
    for split in np.roll(backtest.index, 1):  # the total first, since a long table is cut short
        count, covered = backtest.loc[split, ["rows", "coverage"]]
        rows.append([str(split), f"{count:,.0f}", figure(bounds[split]), f"{covered:.1%}"])
    caption = (
        f"Each split's {_LEVEL:.0%} intervals use only the errors before it. {ALL_SPLITS} pools the splits."
    )
    return table(rows, [1, 2, 3], caption, "coverage", backtest)
