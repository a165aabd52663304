"""Estimates and comparisons for each segment, made by the methods that serve a whole run."""

import math

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from riskgraph.conclude.inference.comparison import (
    PairTests,
    check_pair_count,
    decide,
    pair_frame,
    pair_tests,
)
from riskgraph.conclude.inference.estimates import Estimates, estimate_arrays, estimate_frame, score_column
from riskgraph.conclude.inference.segments import Segments
from riskgraph.conclude.stats.spread import check_level

_NO_METHOD = "none"


def segment_estimates(segments: Segments, level: float = 0.95, method: str | None = None) -> pd.DataFrame:
    """Indexed by (model, segment)."""
    check_level(level)
    names, facts = segments.results.names, segments.scored.facts
    if segments.results.kind == "out_of_bag":
        method = method or "out_of_bag"  # the .632 estimates blend in figures that are kept only for all rows
    nothing, frames = np.full(len(names), math.nan), []
    for place, risks in enumerate(segments.risks):
        found = Estimates(risks, nothing, nothing, nothing, [_NO_METHOD] * len(names))
        if segments.is_judged[place]:
            found = estimate_arrays(*segments.part(place), level, method)
        frames.append(estimate_frame(found, names, facts))
    rest, p = segments.against_the_rest(np.arange(len(names))[:, None], level)
    table = _joined(segments, frames, rest, p, level).drop(columns="segment")
    if facts.flipped:
        table[f"{score_column(facts)}_rest"] = 1 - table["rest"]
    codes = np.divmod(np.arange(len(table)), len(segments.labels))
    return table.set_axis(pd.MultiIndex([names, segments.labels], codes, names=["model", "segment"]))


def segment_comparisons(
    segments: Segments, pairs: ArrayLike, margin: float | None, method: str | None, level: float
) -> pd.DataFrame:
    """A row for each pair and segment. Holm's adjustment is over them all."""
    check_level(level)
    terms, facts = np.asarray(pairs, dtype=np.intp).reshape(-1, 2), segments.scored.facts
    check_pair_count(len(terms) * len(segments.labels))
    mass_count = 3 if margin is not None or method == "bayes" else 0
    parts = [
        pair_tests(*segments.part(place), terms, margin, method, level)
        if segments.is_judged[place]
        else _untested(risks, terms, mass_count)
        for place, risks in enumerate(segments.risks)
    ]
    tests = PairTests(*(np.concatenate(field, axis=-1) for field in zip(*parts, strict=True)))
    masses = None if margin is None else tests.masses
    adjusted, better = decide(tests.a, tests.b, tests.difference, tests.p, masses, level)
    frame = pair_frame(tests._replace(p_adjusted=adjusted, better=better), segments.results.names, facts)
    table = _joined(segments, [frame], *segments.against_the_rest(terms, level), level)
    if facts.flipped:
        table[f"{score_column(facts)}_rest"] = 0 - table["rest"]
    return table[list(dict.fromkeys(["a", "b", *table]))]


@np.errstate(invalid="ignore")
def _untested(risks: np.ndarray, terms: np.ndarray, mass_count: int) -> PairTests:
    (a, b), nothing = terms.T, np.full(len(terms), math.nan)
    methods, masses = np.full(len(terms), _NO_METHOD, dtype=object), np.tile(nothing, (mass_count, 1))
    return PairTests(
        a, b, risks[a] - risks[b], nothing, nothing, nothing, nothing, -np.ones_like(a), methods, masses
    )


def _joined(
    segments: Segments, frames: list[pd.DataFrame], rest: np.ndarray, p: np.ndarray, level: float
) -> pd.DataFrame:
    """`frames` run through the contrasts within each segment, and the result does the reverse."""
    contrasts, count = p.shape
    table = (
        pd.concat(frames).iloc[np.arange(p.size).reshape(count, contrasts).T.ravel()].reset_index(drop=True)
    )
    table.insert(0, "segment", segments.labels * contrasts)
    table.insert(1, "rows", np.tile(segments.rows, contrasts))
    after = table.columns.tolist().index("method") + 1
    for name, values in {"differs": p < 1 - level, "p_rest": p, "rest": rest}.items():
        table.insert(after, name, values.ravel())
    return table
