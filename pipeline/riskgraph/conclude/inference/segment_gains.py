"""Each model's gain over the baseline in each segment, which tells a hard segment from a weak model."""

import math

import numpy as np
import pandas as pd

from riskgraph.conclude.inference.comparison import pair_tests
from riskgraph.conclude.inference.segments import Segments
from riskgraph.describe.losses.resolve import is_built_in
from riskgraph.keep.results.scheme_results import SchemeResults, Scored

GAIN_FIGURES = ("baseline", "gain", "gain_low", "gain_high")
# Each cause with its reason. The first that holds is given.
_CAUSES = (
    ("weak", "it does not clearly beat the baseline there"),
    ("weak", "its predictions there are too high on average"),
    ("weak", "its predictions there are too low on average"),
    ("weak", "its predictions of some targets are too high or too low there on average"),
    ("weak", "another of the run's models does far better there"),
    ("hard and weak", "the baseline does worse there too, and is not clearly beaten"),
    ("hard", "the baseline does worse there too"),
    ("hard", "the model still beats the baseline by far, and by more than in some better segments"),
    ("weak", "it gains less over the baseline there than in the better segments"),
    ("unclear", ""),
)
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
def causes(segments: Segments, baseline: int | None, table: pd.DataFrame, level: float) -> np.ndarray:
    """The cause and its reason for each row of the `table`; both are "" unless it is clearly worse.

    A segment's excess of risk over the better ones is put down to what explains half of it or more. The
    `segments` may be scored by squares, but what a reason says of the baseline or gain holds in the table.
    """
    found, count = np.full((len(table), 2), "", dtype=object), len(segments.labels)
    is_worse = (table["differs"] & (table["risk"] > table["rest"])).to_numpy().reshape(-1, count)
    if baseline is None or not is_worse.any():
        return found
    facts, risks = segments.scored.facts, segments.risks.T
    rest, p = segments.against_the_rest(np.array([[baseline]]), level)
    is_harder = ((p < 1 - level) & (risks[baseline] > rest))[0]
    rest, p = segments.against_the_rest(_pairs(baseline, len(is_worse)), level)
    gains_less = (p < 1 - level) & (risks[baseline] - risks[: len(is_worse)] < rest)
    has_errors = facts.name == "squared" and is_built_in(facts) and "prediction" in segments.results.group
    has_errors &= segments.results.metadata.target_kind.single.has_residuals

    risks = np.square(risks) if facts.rooted else risks
    shown = table[list(GAIN_FIGURES)].to_numpy().reshape(-1, count, len(GAIN_FIGURES))
    for column in np.flatnonzero(is_worse.any(axis=1)).tolist():
        (shown_baseline, gain, low, high), own = shown[column].T, risks[column]
        bias2, side, spread = segments.bias_and_spread(column) if has_errors else np.zeros((3, count))
        figures = np.array([own, risks[baseline], bias2, shown_baseline, gain])
        better = ~is_worse[column] & np.isfinite(figures).all(axis=0)
        means = figures[:, better] @ segments.rows[better] / segments.rows[better].sum()
        excess, of_baseline, of_bias, of_shown_baseline, of_gain = figures - means[:, None]
        half = np.where(excess > 0, excess / 2, math.nan)
        is_hard = is_harder & (of_baseline >= half) & (of_shown_baseline > 0)
        # Where segments differ in level, so do their gains, and one within that range shows no weakness.
        least_gain, least_high, least_spread = np.fmin.reduce(
            np.array([risks[baseline] - own, high, spread])[:, better], axis=1, initial=math.inf
        )
        gains_much = (low > max(least_high, 0)) & (own <= risks[baseline] / 2)
        lacks_gain = (risks[baseline] - own < least_gain) & (of_gain < 0) & (of_baseline < half)
        holds = [
            lacks_gain & (low <= 0) & (gains_less[column] | (of_baseline <= 0)),
            (of_bias >= half) & (side > 0),
            (of_bias >= half) & (side < 0),
            of_bias >= half,
            own - np.fmin.reduce(risks[np.arange(len(risks)) != baseline], initial=math.inf) >= half,
            is_hard & gains_less[column] & (low <= 0),
            is_hard,
            gains_much & (spread >= least_spread / 2),  # flat predictions gain by the level alone
            lacks_gain & gains_less[column],
            np.full(count, True),
        ]
        places = np.flatnonzero(is_worse[column])
        found[column * count + places] = np.array(_CAUSES)[np.argmax(holds, axis=0)[places]]
    return found


def _pairs(baseline: int, columns: int) -> np.ndarray:
    return np.column_stack([np.full(columns, baseline), np.arange(columns)])
