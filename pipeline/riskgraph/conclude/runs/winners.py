"""Each model's winner with what it costs, to tell whether a small model is good enough."""

import math
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from riskgraph.conclude.figures import digits_of
from riskgraph.conclude.inference.comparison import pair_tests
from riskgraph.conclude.inference.estimates import Estimates, estimate_arrays, estimate_frame
from riskgraph.conclude.runs.summary import text_table, wrapped
from riskgraph.conclude.runs.verdict import as_shown, in_words, loss_words, table_leader, with_measure
from riskgraph.conclude.stats.spread import check_level
from riskgraph.describe.models.labels import SELECTED
from riskgraph.keep.results.contents import RunContents
from riskgraph.keep.results.holding import holding
from riskgraph.keep.results.scheme_results import Scored

_UNITS = ("B", "kB", "MB", "GB")


class WinnersView(NamedTuple):
    """The table of `Run.winners`, ready to print or to put in a report. `rows` begins with the headings."""

    rows: list[list[str]]
    numeric: tuple[int, ...]
    caption: str
    finding: str
    frame: pd.DataFrame


@holding()
def winners_frame(run: RunContents, loss: Any, margin: float | None, level: float) -> pd.DataFrame:
    """The table of `Run.winners`."""
    check_level(level)
    winners, has_estimate = run.winners(), "estimate" in run.stored or margin is not None
    scored = (run.estimate if has_estimate else run.selection).score(loss)
    if has_estimate:
        table = estimate_frame(estimate_arrays(run.estimate, scored, level), run.estimate.names, scored.facts)
    else:  # a winner's risk in selection is optimistic, and no estimate
        nothing = np.full(len(winners), math.nan)
        found = Estimates(nothing, nothing, nothing, nothing, [""] * len(winners))
        table = estimate_frame(found, winners.index.tolist(), scored.facts)
    table = table.drop(index=SELECTED, errors="ignore").drop(columns=["se", "method"])
    table = pd.concat([winners[["params"]], table, winners.drop(columns="params")], axis=1)
    if margin is not None:
        table = _with_margin(table, run, scored, margin, level)
    return with_measure(table, run, scored.facts, level)


def _with_margin(
    table: pd.DataFrame, run: RunContents, scored: Scored, margin: float, level: float
) -> pd.DataFrame:
    """Adds how far each is behind the best: the model that the run keeps, or else that of the lowest risk."""
    names, kept = table.index.tolist(), run.metadata.best
    best = names.index(kept.model) if kept else table_leader(names, table["risk"].to_numpy()) or 0
    tests = pair_tests(
        run.estimate, scored, [(each, best) for each in range(len(names))], margin, None, level
    )
    is_behind = tests.masses[2]
    table = table.assign(
        difference=tests.difference,
        difference_low=tests.low,
        difference_high=tests.high,
        p_within=1 - is_behind,
        within_margin=pd.Series(is_behind < level, table.index, dtype="boolean").where(
            np.maximum(is_behind, 1 - is_behind) >= level
        ),
    )
    table.attrs["against"] = names[best]
    return table


def winners_view(
    run: RunContents, loss: Any, margin: float | None = None, level: float = 0.95
) -> WinnersView:
    frame, has_estimate = winners_frame(run, loss, margin, level), "estimate" in run.stored
    columns: list[list[str]] = [["model", *frame.index]]
    if has_estimate:
        facts = run.estimate.score(loss).facts
        shown = as_shown(frame, facts)
        digits = digits_of(shown["risk"], (frame["high"] - frame["low"]) / 4)
        columns.append([loss_words(run, facts), *map(digits.figure, shown["risk"])])
        columns.append([f"{100 * level:g}% interval", *map(digits.interval, shown["low"], shown["high"])])
    columns.append(["to predict", *map(_duration, frame["predict_seconds"])])
    columns.append(["size", *map(_size, frame["bytes"])])
    columns.append(["to fit", *map(_duration, frame["fit_seconds"])])
    numeric = tuple(place for place in range(1, len(columns)) if not (has_estimate and place == 2))
    caption, finding = "The time to predict is for 1,000 rows at once, with any preprocessing.", ""
    if len(rows := frame["fitted_rows"].dropna()):
        counts = " to ".join(f"{each:,.0f}" for each in dict.fromkeys([rows.min(), rows.max()]))
        caption += f" Each model was measured once, on a fit to {counts} rows, so take the times as rough."
    if len(rows) < len(frame):
        caption += " A dash was not measured."
    if margin is not None:
        numeric += (len(columns),)
        words = frame["within_margin"].map({True: "yes", False: "no"}).fillna("unclear")
        columns.append(["behind by", *map(digits.figure, frame["difference"])])
        columns.append([f"within {margin:g}", *words])
        finding = _finding(frame, margin, level)
    return WinnersView([list(row) for row in zip(*columns, strict=True)], numeric, caption, finding, frame)


def winners_text(view: WinnersView) -> str:
    finding = ["", wrapped(view.finding)] if view.finding else []
    return "\n".join([*text_table(view.rows, view.numeric), wrapped(view.caption), *finding])


def _finding(frame: pd.DataFrame, margin: float, level: float) -> str:
    best = frame.attrs["against"]
    within = frame[frame["within_margin"].fillna(False)]
    if not (others := [name for name in within.index if name != best]):
        return f"No other model is clearly within {margin:g} of {best}."
    finding = (
        f"Within {margin:g} of {best}, with a probability of {100 * level:g}% or more: {in_words(others)}."
    )
    if within[["predict_seconds", "bytes"]].notna().all(axis=None):
        quickest, smallest = within["predict_seconds"].idxmin(), within["bytes"].idxmin()
        finding += f" Within that margin, {quickest} is the quickest to predict and "
        finding += f"{f'{smallest} ' * (smallest != quickest)}the smallest."
    return finding


def _duration(seconds: float) -> str:
    if math.isnan(seconds):
        return "–"
    return f"{_two_digits(1000 * seconds)} ms" if seconds < 0.995 else f"{_two_digits(seconds)} s"


def _size(size: float) -> str:
    if math.isnan(size):
        return "–"
    power = min(int(math.log10(float(f"{size:.2g}")) // 3), len(_UNITS) - 1)
    return f"{_two_digits(size / 1000**power)} {_UNITS[power]}"


def _two_digits(value: float) -> str:
    return f"{float(f'{value:.2g}'):,g}"
