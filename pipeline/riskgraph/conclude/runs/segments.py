"""A run by segment, as frames and in words."""

import math
import warnings
from typing import Any, NamedTuple

import pandas as pd

from riskgraph.conclude.inference.by_segment import segment_comparisons, segment_estimates
from riskgraph.conclude.inference.segments import Segments
from riskgraph.conclude.runs.figures import digits_of
from riskgraph.conclude.runs.frames import with_measure
from riskgraph.conclude.runs.ranking import p_text
from riskgraph.conclude.runs.summary import text_table, wrapped
from riskgraph.conclude.runs.verdict import as_shown, in_words, loss_words, table_leader
from riskgraph.describe.losses.base import Facts
from riskgraph.describe.models.labels import SELECTED
from riskgraph.keep.results.contents import RunContents
from riskgraph.keep.results.scheme_results import SchemeResults, Scored


class SegmentView(NamedTuple):
    """One model by one column's segments. `rows` begins with the headings; `frame` has every model."""

    model: str
    rows: list[list[str]]
    caption: str
    finding: str
    frame: pd.DataFrame


NUMERIC_COLUMNS = (1, 2, 4, 5)


def estimates_by(
    run: RunContents, by: Any, loss: Any, level: float = 0.95, method: str | None = None
) -> pd.DataFrame:
    segments = Segments(run.estimate, run.estimate.score(loss), by)
    frame = _with_notes(segment_estimates(segments, level, method), segments)
    return with_measure(frame, run, segments.scored.facts, level)


def comparisons_by(by: Any, results: SchemeResults, scored: Scored, *options: Any) -> pd.DataFrame:
    """After `by`, it takes what `comparisons` does."""
    segments = Segments(results, scored, by)
    return _with_notes(segment_comparisons(segments, *options), segments)


def _with_notes(frame: pd.DataFrame, segments: Segments) -> pd.DataFrame:
    frame.attrs |= {"by": segments.name, "notes": segments.notes, "warnings": segments.warnings}
    return frame


def warned(frame: pd.DataFrame) -> pd.DataFrame:
    """Tells the caller of a Run's method what was merged or left untested."""
    for message in frame.attrs.pop("warnings", ()):
        warnings.warn(message, stacklevel=3)
    return frame


def quoted_model(run: RunContents, loss: Any) -> str:
    """The model whose figure the verdict quotes."""
    names = run.estimate.names
    if SELECTED in names:
        return SELECTED
    return str(names[table_leader(names, run.estimate.mean(run.estimate.score(loss))) or 0])


def segment_view(run: RunContents, by: Any, loss: Any) -> SegmentView:
    frame, model = estimates_by(run, by, loss), quoted_model(run, loss)
    facts, own = run.estimate.score(loss).facts, frame.loc[model]
    shown, digits = as_shown(own, facts), digits_of(facts.shown(own["risk"]), own["se"])
    rows = [[frame.attrs["by"], "rows", loss_words(run, facts), "95% interval", "the rest", "adjusted p", ""]]
    for (label, row), side in zip(shown.iterrows(), sides(own), strict=True):
        figures = [digits.figure(row["risk"]), digits.interval(row["low"], row["high"])]
        rows.append(
            [
                str(label),
                f"{row['rows']:,}",
                *figures,
                digits.figure(facts.shown(row["rest"])),
                p_text(row["p_rest"]),
                side,
            ]
        )
    caption = (
        f"Of {model}. {'Higher' if facts.flipped else 'Lower'} is better. Adjusted p is for a difference "
        "from the rest, and allows for the number of segments; the intervals do not."
    )
    if own["differs"].any() and len(own) > 2:
        caption += " A segment that clearly differs is left out of the rest for the less clear ones."
    return SegmentView(
        model, rows, " ".join([caption, *frame.attrs["notes"]]), _finding(run, own, facts), frame
    )


def segment_text(view: SegmentView) -> str:
    return "\n".join(
        [*text_table(view.rows, NUMERIC_COLUMNS), wrapped(view.caption), "", wrapped(view.finding)]
    )


def sides(own: pd.DataFrame) -> list[str]:
    """For each segment, "worse" or "better" if it clearly differs from the rest, and else ""."""
    return [("worse" if row.risk > row.rest else "better") * row.differs for row in own.itertuples()]


def _finding(run: RunContents, own: pd.DataFrame, facts: Facts) -> str:
    name, measure = own.attrs["by"], loss_words(run, facts)
    if all(map(math.isnan, own["p_rest"])):
        return f"No segment of {name} could be tested against the rest."
    parts = [
        f"clearly {side} than in the rest where {name} is {in_words(labels)}"
        for side in ("worse", "better")
        if (labels := [label for label, each in zip(own.index, sides(own), strict=True) if each == side])
    ]
    if not parts:
        return f"No segment of {name} clearly differs from the rest, which does not show that all are alike."
    return f"The {measure} is {', and '.join(parts)}."
