"""Censoring for the losses that weigh rows by it, where segments were followed for different lengths of time.

With one curve for all, a segment that is censored sooner would seem to have the lower Brier score.
"""

from dataclasses import replace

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

    `codes` has each row's segment. Also gives the segments of which some split has too few to learn that.
    """
    whole, tested, count = results.data.truth, results.tested.truth, int(codes.max()) + 1
    assert whole.horizons is not None
    counts = np.ones(len(whole), dtype=bool) if whole.weights is None else whole.weights > 0

    def training_rows(part: int) -> np.ndarray:
        split, segment = divmod(part, count)
        (rows,) = results.training_rows(slice(split, split + 1))
        return rows[(codes[rows] == segment) & counts[rows]]

    rows, main = results["sample_row"], results.main_samples
    parts = results["sample_split"].astype(np.int64) * count + np.maximum(codes[rows], 0)
    of_part = whole.kind.learner(whole, training_rows)
    assert of_part is not None
    unknown = {
        part % count
        for part in np.unique(parts[main][counts[rows[main]]]).tolist()
        if len(training_rows(part)) < _FEWEST_TRAINING_ROWS or not of_part(part).at(whole.horizons[-1]) > 0
    }
    return replace(tested, learnt=Learnt(parts, of_part)), unknown
