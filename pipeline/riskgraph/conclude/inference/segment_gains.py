"""Each model's gain over the baseline in each segment, which tells a hard segment from a weak model."""

import math

import numpy as np

from riskgraph.conclude.inference.comparison import pair_tests
from riskgraph.conclude.inference.segments import Segments
from riskgraph.keep.results.scheme_results import SchemeResults, Scored

GAIN_FIGURES = ("baseline", "gain", "gain_low", "gain_high")
HARD, WEAK, BOTH = "hard", "weak", "hard and weak"
# By these, noise alone shrinks the gain. It adds as much to the model's squared error as to the baseline's.
JUDGED_BY_SQUARES = ("rmse", "absolute", "median_absolute_error", "r2", "explained_variance")


@np.errstate(invalid="ignore")
def gain_figures(
    part: tuple[SchemeResults, Scored] | None, risks: np.ndarray, baseline: int | None, level: float
) -> np.ndarray:
    """Shaped (figure, column), in a segment with these `risks`. One that is not judged has no `part`."""
    nothing = np.full(len(risks), math.nan)
    if baseline is None:
        return np.tile(nothing, (len(GAIN_FIGURES), 1))
    if part is None or part[0].kind == "out_of_bag":  # which has no paired test
        return np.array([np.full(len(risks), risks[baseline]), risks[baseline] - risks, nothing, nothing])
    tests = pair_tests(*part, _pairs(baseline, len(risks)), level=level)
    return np.array([np.full(len(risks), risks[baseline]), tests.difference, tests.low, tests.high])


@np.errstate(all="ignore")
def causes(
    segments: Segments, baseline: int | None, is_worse: np.ndarray, gain_low: np.ndarray, level: float
) -> np.ndarray:
    """Shaped (column, segment) like the arguments: `HARD`, `WEAK`, `BOTH`, or "" if neither is shown.

    A segment's excess of risk over the others is the baseline's excess, plus the gain that is lacking there.
    It is hard if the first is clear and the larger part. The model is weak there if the second is clear, and
    the segment is not hard or leaves no clear gain.
    """
    if baseline is None:
        return np.full(is_worse.shape, "", dtype=object)
    risks = segments.risks.T
    rest, p = segments.against_the_rest(np.array([[baseline]]), level)
    is_harder = (p < 1 - level) & (risks[baseline] > rest)
    rest, p = segments.against_the_rest(_pairs(baseline, len(is_worse)), level)
    gains_less = (p < 1 - level) & (risks[baseline] - risks[: len(is_worse)] < rest)

    risks = np.square(risks) if segments.scored.facts.rooted else risks
    is_hard = np.zeros_like(is_worse)
    for column in np.flatnonzero(is_worse.any(axis=1)).tolist():
        both = risks[[column, baseline]]
        if (others := ~is_worse[column] & np.isfinite(both).all(axis=0)).any():
            own, of_baseline = both - np.average(both[:, others], 1, segments.rows[others], keepdims=True)
            is_hard[column] = is_worse[column] & is_harder[0] & (of_baseline >= own / 2)
    is_weak = gains_less & ((is_worse & ~is_hard) | (gain_low <= 0))
    return np.array(["", HARD, WEAK, BOTH], dtype=object)[is_hard + 2 * is_weak]


def _pairs(baseline: int, columns: int) -> np.ndarray:
    return np.column_stack([np.full(columns, baseline), np.arange(columns)])
