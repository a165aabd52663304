"""The one table of a run's summary: each model's figures by every loss, and apart from it their settings."""

import re
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from riskgraph.conclude.figures import digits_of
from riskgraph.conclude.inference.estimates import Estimates, estimate_arrays
from riskgraph.conclude.runs.table_notes import notes, remarks, row_names
from riskgraph.conclude.runs.verdict import (
    Verdict,
    estimate_digits,
    headline,
    in_words,
    loss_words,
    row_models,
    scope_notes,
    selection_risks,
    spelled_out,
)
from riskgraph.describe.losses.base import Facts
from riskgraph.describe.models.labels import SELECTED
from riskgraph.keep.results.contents import RunContents
from riskgraph.keep.results.scheme_results import Scored

WIDTH = 100
_MOST_ROWS = 20
_DECIMAL = re.compile(r"(?<![\w.])\d+\.\d+(?![\w.])")


class Measured(NamedTuple):
    """A run's risks by one `loss`, which is as `score` takes it, and their estimates if the run has any."""

    loss: Any
    scored: Scored
    found: Estimates | None


class LossTable(NamedTuple):
    """The models' figures as text.

    `rows` begins with the headings, and a row with no name holds the intervals of that above it. `numeric`
    are the columns of figures. `settings` are by row name, for the rows that have any that it does not show.
    """

    rows: list[list[str]]
    numeric: tuple[int, ...]
    caption: str
    settings: dict[str, str]


class Detail(NamedTuple):
    """A line under the summary's table, and any small table that follows it.

    `rows` begins with the headings, and `numeric` are the columns of figures. A report offers `frame` for
    download, in files called `name`.
    """

    text: str
    rows: Sequence[list[str]] = ()
    numeric: tuple[int, ...] = ()
    name: str = ""
    frame: pd.DataFrame | None = None


def measure(run: RunContents, loss: Any) -> list[Measured]:
    """By `loss`, or else by each of the run's own."""
    losses = [loss, *(facts.name for facts in run.metadata.losses[1:] if loss is None)]
    if "estimate" not in run.stored:
        return [Measured(each, run.selection.score(each), None) for each in losses]
    scores = [(each, run.estimate.score(each)) for each in losses]
    return [Measured(each, scored, estimate_arrays(run.estimate, scored)) for each, scored in scores]


def loss_table(run: RunContents, measured: list[Measured], verdict: Verdict) -> LossTable:
    _, scored, found = measured[0]
    if found is None:
        labels, models = run.labels[run.entered].tolist(), run.of_candidates("model")[run.entered].tolist()
        risks, named = selection_risks(run, scored), [run.best.candidate]
    else:
        labels, models, risks = run.estimate.names, row_models(run), found.risk
        named = [row for row, name in enumerate(labels) if name == SELECTED or row == headline(run, found)]
        named += [labels.index(run.best.model)] if "selection" in run.stored else []
    # The rows that the verdict speaks of stay, even if they are not among the best.
    shown = sorted({*np.argsort(risks, kind="stable")[:_MOST_ROWS].tolist(), *named})
    names = row_names(labels, models)
    if is_nested := found is not None and "selection" in run.stored:
        settings = {names[row]: (run.metadata.chosen or {}).get(names[row], "") for row in shown}
    else:
        numbered = [row for row in shown if names[row] != labels[row]]
        settings = {
            names[row]: labels[row].removeprefix(f"{models[row]}[").removesuffix("]") for row in numbered
        }

    marks = remarks(run, scored.facts, found, verdict)
    first = ["candidate" if found is None else "model", *(names[row] for row in shown)]
    last = [f"by {spelled_out(scored.facts.name)}" * (len(measured) > 1 and bool(marks))]
    last += [marks.get(row, "") for row in shown]
    losses = [each.scored.facts for each in measured]
    # The headings of several losses have no room for the class, so the caption names it.
    headings = [loss_words(run, each) if len(losses) == 1 else spelled_out(each.name) for each in losses]
    columns = [_columns(run, *each, shown) for each in zip(measured, headings, strict=True)]
    rows, numeric = _arranged(first, columns, last)
    positive = run.metadata.positive if len(losses) > 1 and any(f.about_positive for f in losses) else None
    caption = [
        _direction(losses),
        *scope_notes(run, losses),
        *[f"The positive class is {positive!r}."] * (positive is not None),
        *["Under each figure is its 95% interval."] * (len(rows) > len(first)),
        *[f"The best {_MOST_ROWS} of {len(risks):,} are shown."] * (len(shown) < len(risks)),
        *[f"{SELECTED} is the whole procedure, the choice of model included."] * is_nested,
        *notes(run, scored.facts, found, verdict),
    ]
    rounded = {name: _DECIMAL.sub(_rounded, text) for name, text in settings.items() if text}
    return LossTable(rows, numeric, " ".join(caption), rounded)


def _columns(run: RunContents, measured: Measured, heading: str, shown: list[int]) -> list[list[str]]:
    """The column of figures by one loss and, if they are estimates, that of their intervals."""
    _, scored, found = measured
    if found is None:
        values, can_win = scored.facts.shown(selection_risks(run, scored)), run.selection["can_win"]
        digits = digits_of(values, lead=run.best.candidate)
        blanks = np.where(run.of_candidates("failed"), "failed", np.where(can_win, "–", "stopped")).tolist()
        return [[heading, *(blanks[r] if np.isnan(values[r]) else digits.figure(values[r]) for r in shown)]]
    has_failed = np.isnan(run.estimate["risk"][0]).any(axis=0)
    own, digits = found.shown(scored.facts), estimate_digits(run, scored.facts, found)
    return [
        [heading, *("failed" if has_failed[row] else digits.figure(own.risk[row]) for row in shown)],
        ["95% interval", *(digits.interval(own.low[row], own.high[row]) for row in shown)],
    ]


def _arranged(
    names: list[str], losses: list[list[list[str]]], marks: list[str]
) -> tuple[list[list[str]], tuple[int, ...]]:
    """The rows, and which columns hold figures. Intervals go under their figures if they must."""
    last = [marks] * any(marks)
    columns, step = [names, *(column for loss in losses for column in loss), *last], len(losses[0])
    if step == 1 or len(losses) == 1 or sum(max(map(len, each)) + 2 for each in columns) - 2 <= WIDTH:
        return list(map(list, zip(*columns, strict=True))), tuple(range(1, 1 + step * len(losses), step))
    figures, intervals = zip(*losses, strict=True)
    rows = []
    for place, row in enumerate(zip(names, *figures, *last, strict=True)):
        rows += [list(row)] + [["", *(each[place] for each in intervals), *[""] * len(last)]] * (place > 0)
    return rows, tuple(range(1, 1 + len(losses)))


def _direction(losses: list[Facts]) -> str:
    higher = [spelled_out(facts.name) for facts in losses if facts.flipped]
    if 0 < len(higher) < len(losses):
        return f"Higher is better for {in_words(higher, len(higher))}, and otherwise lower."
    return f"{'Higher' if higher else 'Lower'} is better."


def _rounded(number: re.Match[str]) -> str:
    """To three digits, but a threshold of 0.9996 must not read as 1."""
    value = float(number[0])
    short = round(value) if value >= 100 else float(f"{value:.3g}")
    return number[0] if short == 1 != value or value.is_integer() else str(short)
