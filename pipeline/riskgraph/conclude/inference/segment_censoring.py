"""Censoring for the losses that weigh rows by it, where segments were followed for different lengths of time.

With one curve for all, a segment that is censored sooner would seem to have the lower Brier score.
"""

from collections.abc import Container
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from scipy import special

from riskgraph.describe.data.targets import Truth
from riskgraph.describe.data.targets.base import Learnt
from riskgraph.describe.losses.base import Facts
from riskgraph.describe.losses.resolve import is_built_in
from riskgraph.describe.losses.survival import CONCORDANCES
from riskgraph.estimators.kaplan_meier import kaplan_meier
from riskgraph.keep.results.scheme_results import SchemeResults

_SIGNIFICANCE = 0.01
_FEWEST_TRAINING_ROWS = 10


def weighs_by_censoring(facts: Facts, tested: Truth) -> bool:
    return tested.learnt is not None and is_built_in(facts) and CONCORDANCES.get(facts.name, True)


def differ_in_censoring(truth: Truth, codes: np.ndarray) -> bool:
    """By a log-rank test of each segment against the rest, up to the last horizon. A code of −1 is none."""
    assert truth.horizons is not None
    counts = (codes >= 0) & (True if truth.weights is None else truth.weights > 0)
    (durations, events), codes, end = truth.values[counts].T, codes[counts], truth.horizons[-1]
    curve = kaplan_meier(durations, events, of_censoring=True)
    before = np.append(1, curve.values[:-1])
    hazards = np.cumsum(1 - np.divide(curve.values, before, out=np.ones(len(before)), where=before > 0))
    # An event leaves before those that are censored at its time.
    places = np.minimum(np.searchsorted(curve.times, durations) + (events == 0), (curve.times <= end).sum())
    expected = np.bincount(codes, np.append(0, hazards)[places])
    excess = np.bincount(codes, (events == 0) & (durations <= end)) - expected
    most = special.chdtri(1, _SIGNIFICANCE / len(expected))
    return bool((excess**2 * expected.sum() > most * expected * (expected.sum() - expected) + 1e-6).any())


def with_own_censoring(results: SchemeResults, codes: np.ndarray) -> tuple[Truth, set[int]]:
    """The tested rows, each with the censoring of its split's training rows in its own segment.

    `codes` has each row's segment. One that has too few such rows, as a stretch of time has, keeps the
    censoring of all the training rows if its own is like theirs. Those whose own is not are also given.
    """
    whole, tested, count = results.data.truth, results.tested.truth, int(codes.max()) + 1
    assert whole.horizons is not None
    counts = np.ones(len(whole), dtype=bool) if whole.weights is None else whole.weights > 0

    def training_rows(pooled: Container[int], part: int) -> np.ndarray:
        split, segment = divmod(part, count)
        (rows,) = results.training_rows(slice(split, split + 1))
        return rows if segment in pooled else rows[(codes[rows] == segment) & counts[rows]]

    def curves(pooled: Container[int]) -> Any:
        return whole.kind.learner(whole, partial(training_rows, pooled))

    rows, main, own = results["sample_row"], results.main_samples, curves(())
    parts = results["sample_split"].astype(np.int64) * count + np.maximum(codes[rows], 0)
    # For each segment that has too few, the last of its parts that does.
    lacking = {
        part % count: part
        for part in np.unique(parts[main][counts[rows[main]]]).tolist()
        if len(training_rows((), part)) < _FEWEST_TRAINING_ROWS or not own(part).at(whole.horizons[-1]) > 0
    }
    unknown = set()
    for segment, part in lacking.items():
        sides = np.full(len(whole), -1)
        sides[training_rows(lacking, part)], sides[codes == segment] = 0, 1
        if differ_in_censoring(whole, sides):
            unknown.add(segment)
    return replace(tested, learnt=Learnt(parts, curves(lacking))), unknown
