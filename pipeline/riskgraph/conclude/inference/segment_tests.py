"""The test of each segment against the rest, from its risks without each block of rows."""

from collections.abc import Callable

import numpy as np
from scipy import special

from riskgraph.conclude.stats.paired import holm
from riskgraph.describe.schemes.selection import ROUNDING


@np.errstate(all="ignore")
def mean_of_others(values: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """For each segment along the first axis, the weighted mean of the others' values."""
    others = (1 - np.eye(len(weights))) * weights
    means = [np.tensordot(each[each > 0], values[each > 0], 1) / each.sum() for each in others]
    return np.array(means).reshape(values.shape)


def less_bias(risks: np.ndarray, without: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The `risks` and `without` of `p_against_the_rest`, less the jackknife's estimate of their bias.

    A score such as R² is lower on fewer rows. A mean over many targets has all that bias and little of the
    noise, so a small segment would be flagged for its size alone.
    """
    parts = weights / weights.sum(axis=1, keepdims=True)
    bias = np.nansum((without - risks[:, None]) * (1 - parts), axis=1)
    return risks - bias, without - bias[:, None]


@np.errstate(all="ignore")
def p_against_the_rest(
    risks: np.ndarray, without: np.ndarray, weights: np.ndarray, rows: np.ndarray, inflation: float = 1.0
) -> np.ndarray:
    """Two-sided p-values shaped (segment,), by a jackknife over independent blocks of rows.

    `without` and `weights` are shaped (segment, block): the segment's risk when a block is left out, or NaN,
    and the weight of its rows in that block. `rows` is how many equally weighted rows each segment is worth.

    A small segment that happens to miss the rare large losses has a low risk and a low variance too, and
    would be flagged far too often. So each side's variance is at least what it would be if all were alike.
    """
    totals = weights.sum(axis=1)
    shares, parts = totals / totals.sum(), weights / totals[:, None]
    # This scaling leaves the variance of a mean unbiased, however uneven the blocks are.
    changes = np.where(np.isnan(without), 0, risks[:, None] - without)
    own = changes * np.sqrt(np.maximum(1 - parts, 0))
    rest = (shares @ own - shares[:, None] * own) / (1 - shares[:, None])
    own_variance, rest_variance = np.square(own).sum(axis=1), np.square(rest).sum(axis=1)

    blocks = 1 / np.square(parts).sum(axis=1)
    has_variance = (weights > 0).sum(axis=1) > 1
    of_one_row = (shares * own_variance * rows)[has_variance].sum() / shares[has_variance].sum()
    over_rows = shares**2 / rows
    own_least, rest_least = of_one_row / rows, of_one_row * (over_rows.sum() - over_rows) / (1 - shares) ** 2
    own_se, rest_se = np.sqrt(np.fmax(own_variance, own_least)), np.sqrt(np.fmax(rest_variance, rest_least))
    correlation = np.nan_to_num((own * rest).sum(axis=1) / np.sqrt(own_variance * rest_variance))
    variance = np.fmax(
        own_se**2 + rest_se**2 - 2 * correlation * own_se * rest_se, np.square(own - rest).sum(axis=1)
    )

    df = min((blocks - 1).sum(), totals.sum() ** 2 / np.square(weights.sum(axis=0)).sum() - 1)
    se, gaps = np.sqrt(inflation * variance), risks - mean_of_others(risks, totals)
    is_testable = np.isfinite(se) & (se > ROUNDING * np.abs(risks).max())
    return np.where(is_testable, 2 * special.stdtr(df, -np.abs(gaps) / se), np.nan)


def step_down(
    test: Callable[[np.ndarray], tuple[np.ndarray, np.ndarray]], count: int, level: float
) -> tuple[np.ndarray, np.ndarray]:
    """The rest's risk, and a p-value that allows for the number of segments, each shaped (segment,).

    `test` gives the rest's risk and the plain p-value of some segments, among themselves. The clearest
    segment is set aside and the others are tested again, or one poor segment would make them all look good.
    """
    (rest, adjusted), left, least = np.full((2, count), np.nan), np.arange(count), 0.0
    while len(left) > 1:
        rest[left], p = test(left)
        # Of two segments, each one's test is the other's.
        adjusted[left] = np.maximum(holm(p) if len(left) > 2 else p, least)
        if not (adjusted[left] < 1 - level).any():
            break
        clearest = np.nanargmin(p)
        least, left = adjusted[left[clearest]], np.delete(left, clearest)
    return rest, adjusted
