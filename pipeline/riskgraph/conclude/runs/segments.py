"""A run's estimates and comparisons for each segment, made by the methods that serve a whole run."""

import math
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from riskgraph.conclude.figures import digits_of
from riskgraph.conclude.inference.baseline import with_baseline
from riskgraph.conclude.inference.comparison import (
    PairTests,
    check_pair_count,
    decide,
    pair_frame,
    pair_tests,
)
from riskgraph.conclude.inference.estimates import (
    Estimates,
    estimate_arrays,
    estimate_frame,
    method_for_part,
    score_column,
)
from riskgraph.conclude.inference.operating_points import RATES
from riskgraph.conclude.inference.segment_gains import GAIN_FIGURES, JUDGED_BY_SQUARES, causes, gain_figures
from riskgraph.conclude.inference.segments import Segments
from riskgraph.conclude.runs.summary import text_table, wrapped
from riskgraph.conclude.runs.verdict import as_shown, in_words, loss_words, table_leader, with_measure
from riskgraph.conclude.stats.spread import check_level
from riskgraph.describe.losses.base import Facts
from riskgraph.describe.losses.resolve import is_built_in
from riskgraph.describe.models.labels import SELECTED
from riskgraph.keep.results.contents import RunContents
from riskgraph.keep.results.holding import holding
from riskgraph.keep.results.scheme_results import SchemeResults, Scored

_NO_METHOD = "none"
NUMERIC_COLUMNS = (1, 2, 4, 5)
_CAUSES = {
    "hard": "the rows are hard: ",
    "weak": "the model is weak: ",
    "hard and weak": "the rows are hard and the model is weak: ",
    "unclear": "it is unclear whether the rows are hard or the model weak",
}


class SegmentView(NamedTuple):
    """One model's results by segment, ready to print or to put in a report.

    `rows` begins with the headings, and `frame` has every model.
    """

    model: str
    rows: list[list[str]]
    caption: str
    finding: str
    frame: pd.DataFrame


@holding()
def estimates_by(
    run: RunContents, by: Any, loss: Any, level: float = 0.95, method: str | None = None
) -> pd.DataFrame:
    """The table of `Run.estimate(by=)`, indexed by (model, segment)."""
    results, scored, baseline = with_baseline(run, run.estimate.score(loss))
    segments, names, facts = Segments(results, scored, by), run.estimate.names, scored.facts
    baseline = None if facts.name in RATES else baseline  # flagging all rows or none is best by one alone
    check_level(level)
    method = method_for_part(results, method)
    nothing, frames = np.full(len(results.names), math.nan), []
    for place, risks in enumerate(segments.risks):
        found = Estimates(risks, nothing, nothing, nothing, [_NO_METHOD] * len(risks))
        if part := segments.part(place) if segments.is_judged[place] else None:
            found = estimate_arrays(*part, level, method)
        gains = dict(zip(GAIN_FIGURES, gain_figures(part, found.risk, baseline, level), strict=True))
        frames.append(estimate_frame(found, results.names, facts).assign(**gains)[: len(names)])
    terms = np.arange(len(names))[:, None]
    table = _beside_the_rest(segments, pd.concat(frames), terms, level).drop(columns="segment")
    if facts.name in JUDGED_BY_SQUARES and is_built_in(facts) and "prediction" in results.group:
        results, squares, baseline = with_baseline(run, run.estimate.score("squared"))
        segments = Segments(results, squares, by)
    table["cause"], table["reason"] = causes(segments, baseline, table, level).T
    if facts.flipped:
        table = table.assign(**{f"{score_column(facts)}_{n}": 1 - table[n] for n in ("rest", "baseline")})
    codes = np.divmod(np.arange(len(table)), len(segments.labels))
    table.index = pd.MultiIndex([names, segments.labels], codes, names=["model", "segment"])
    return with_measure(table, run, facts, level)


@np.errstate(invalid="ignore")
def comparisons_by(
    by: Any,
    results: SchemeResults,
    scored: Scored,
    pairs: ArrayLike,
    margin: float | None,
    method: str | None,
    level: float,
) -> pd.DataFrame:
    """The table of `Run.compare(by=)`: a row for each pair and segment, with Holm's adjustment over all."""
    segments, facts = Segments(results, scored, by), scored.facts
    check_level(level)
    terms = np.asarray(pairs, dtype=np.intp).reshape(-1, 2)
    check_pair_count(len(terms) * len(segments.labels))
    (a, b), nothing = terms.T, np.full(len(terms), math.nan)
    untested = PairTests(
        a,
        b,
        difference=nothing,
        low=nothing,
        high=nothing,
        p=nothing,
        p_adjusted=nothing,
        better=-np.ones_like(a),
        method=np.full(len(terms), _NO_METHOD, dtype=object),
        masses=np.tile(nothing, (3 if margin is not None or method == "bayes" else 0, 1)),
    )
    parts = [
        pair_tests(*segments.part(place), terms, margin, method, level)
        if segments.is_judged[place]
        else untested._replace(difference=risks[a] - risks[b])
        for place, risks in enumerate(segments.risks)
    ]
    tests = PairTests(*(np.concatenate(field, axis=-1) for field in zip(*parts, strict=True)))
    masses = None if margin is None else tests.masses
    adjusted, better = decide(tests.a, tests.b, tests.difference, tests.p, masses, level)
    frame = pair_frame(tests._replace(p_adjusted=adjusted, better=better), results.names, facts)
    table = _beside_the_rest(segments, frame, terms, level)
    if facts.flipped:
        table[f"{score_column(facts)}_rest"] = 0 - table["rest"]
    return table[list(dict.fromkeys(["a", "b", *table]))]


def _beside_the_rest(
    segments: Segments, frame: pd.DataFrame, terms: np.ndarray, level: float
) -> pd.DataFrame:
    """Adds each segment's label and its test against the rest, and notes on the segments in `attrs`.

    `frame` runs through the contrasts within each segment, and the result does the reverse.
    """
    rest, p = segments.against_the_rest(terms, level)
    contrasts, count = p.shape
    table = frame.iloc[np.arange(p.size).reshape(count, contrasts).T.ravel()].reset_index(drop=True)
    table.insert(0, "segment", segments.labels * contrasts)
    table.insert(1, "rows", np.tile(segments.rows, contrasts))
    after = table.columns.tolist().index("method") + 1
    for name, values in {"differs": p < 1 - level, "p_rest": p, "rest": rest}.items():
        table.insert(after, name, values.ravel())
    table.attrs |= {"by": segments.name, "notes": segments.notes, "warnings": segments.warnings}
    return table


def quoted_model(run: RunContents, loss: Any) -> str:
    """The model whose figure the verdict quotes."""
    names = run.estimate.names
    if SELECTED in names:
        return SELECTED
    return str(names[table_leader(names, run.estimate.mean(run.estimate.score(loss))) or 0])


@holding()
def segment_view(run: RunContents, by: Any, loss: Any) -> SegmentView:
    frame, model = estimates_by(run, by, loss), quoted_model(run, loss)
    facts, own = run.estimate.score(loss).facts, frame.loc[model]
    shown, digits = as_shown(own, facts), digits_of(facts.shown(own["risk"]), own["se"])
    rows = [[frame.attrs["by"], "rows", loss_words(run, facts), "95% interval", "baseline", "gain"]]
    rows[0] += ["95% interval", ""]
    for (label, row), words in zip(shown.iterrows(), remarks(own), strict=True):
        rows.append(
            [
                *(str(label), f"{row['rows']:,}"),
                *(digits.figure(row["risk"]), digits.interval(row["low"], row["high"])),
                *(digits.figure(facts.shown(row["baseline"])), digits.figure(row["gain"])),
                *(digits.interval(row["gain_low"], row["gain_high"]), words),
            ]
        )
    caption = (
        f"Of {model}. {'Higher' if facts.flipped else 'Lower'} is better. The gain is over a baseline that "
        "ignores the features. Worse and better are against the other segments, and allow for their number; "
        "the intervals do not."
    )
    if own["baseline"].isna().all() and own["risk"].notna().any() and facts.name not in RATES:
        caption += " By this loss the gain needs a baseline among the run's models."
    if facts.name in JUDGED_BY_SQUARES and own["cause"].ne("").any():
        caption += " Hard and weak go by the squared error."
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


def remarks(own: pd.DataFrame) -> list[str]:
    """For each segment, its side and any cause, as in "worse: hard"."""
    return [": ".join(filter(None, each)) for each in zip(sides(own), own["cause"], strict=True)]


def _finding(run: RunContents, own: pd.DataFrame, facts: Facts) -> str:
    name, measure, by_side = own.attrs["by"], loss_words(run, facts), np.array(sides(own))
    if all(map(math.isnan, own["p_rest"])):
        return f"No segment of {name} could be tested against the rest."

    def where(is_meant: Any) -> str:
        return f"{name} is {in_words(own.index[is_meant].tolist())}"

    parts = [
        f"clearly {side} than in the rest where {where(by_side == side)}"
        for side in ("worse", "better")
        if side in by_side
    ]
    sentences = [
        f"The {measure} is {', and '.join(parts)}."
        if parts
        else f"No segment of {name} clearly differs from the rest, which does not show that all are alike."
    ]
    for (cause, reason), meant in own[own["cause"] != ""].groupby(["cause", "reason"]):
        sentences.append(f"Where {where(own.index.isin(meant.index))}, {_CAUSES[cause]}{reason}.")
    return " ".join(sentences)
