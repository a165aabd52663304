"""Tests of two models scored on the same rows. A difference is a's loss minus b's: negative favours a.

Each test also takes many pairs at once, along axes before those that it names.
"""

import math
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy import special

from riskgraph.conclude.stats.spread import Spread, check_level, spread_from_variance, unboxed
from riskgraph.errors import refuse


def mcnemar(only_a: Any, only_b: Any) -> Any:
    """The exact two-sided p-value, from the counts of rows on which only a errs, and only b.

    It compares two fitted models on independent rows, and says nothing of how they vary with training.
    """
    fewer, more = np.minimum(only_a, only_b), np.maximum(only_a, only_b)
    binomial_tail = special.betainc(more, fewer + 1, 0.5)
    return unboxed(np.where(more - fewer > 1, 2 * binomial_tail, 1.0))


def paired_proportion_limits(only_a: Any, only_b: Any, rows: int, level: float) -> tuple[Any, Any]:
    """Limits for a's error rate minus b's, on the same independent rows (Bonett-Price).

    One imagined disagreement each way keeps the coverage when real ones are rare, where Wald's interval
    collapses. It does not invert `mcnemar`: near the threshold it can exclude zero when that test does not.
    """
    check_level(level)
    if rows == 0:
        return math.nan, math.nan
    padded_rows = rows + 2
    rate_a, rate_b = (only_a + 1) / padded_rows, (only_b + 1) / padded_rows
    se = np.sqrt((rate_a + rate_b - (rate_a - rate_b) ** 2) / padded_rows)
    low, high = Spread(rate_a - rate_b, se, math.inf).limits(level)
    # The padding pulls the centre towards zero, which at a low level could leave the estimate outside.
    observed = (only_a - only_b) / rows
    return unboxed(np.clip(low, -1.0, observed)), unboxed(np.clip(high, observed, 1.0))


@np.errstate(all="ignore")
def five_by_two_t(differences: ArrayLike) -> Spread:
    """Dietterich's test, from differences in risk shaped (5 halvings, 2 folds).

    It compares learners trained on half the rows. The centre is the first fold's difference alone, whose
    sign can oppose that of the mean; `five_by_two_f` uses all ten.
    """
    differences = np.asarray(differences, dtype=float)
    if differences.shape[-2:] != (5, 2):
        raise refuse("differences", "shaped (5, 2)", differences.shape, "Use KFold(2, repeats=5).")
    variance = differences.var(axis=-1, ddof=1).mean(axis=-1)
    return spread_from_variance(differences[..., 0, 0], variance, 5, differences)


def five_by_two_f(differences: ArrayLike) -> Any:
    """The p-value of Alpaydin's combined F test, from differences in risk shaped (5 halvings, 2 folds).

    It compares learners trained on half the rows. Equal risks throughout give 1; otherwise it is NaN when
    the two folds of every halving agree.
    """
    differences, se = np.asarray(differences), np.asarray(five_by_two_t(differences).se)
    statistic = np.square(differences / se[..., None, None]).mean(axis=(-2, -1))
    return unboxed(np.where(differences.any(axis=(-2, -1)), special.fdtrc(10, 5, statistic), 1.0))


def holm(p_values: ArrayLike) -> np.ndarray:
    """P-values shaped (test,), adjusted to bound the chance of any false positive, however they depend.

    A NaN stays NaN and does not count as a test.
    """
    p_values = np.asarray(p_values, dtype=float)
    tests = np.count_nonzero(~np.isnan(p_values))
    ascending = np.argsort(p_values)[:tests]  # NaN sorts last
    adjusted = np.full(len(p_values), math.nan)
    adjusted[ascending] = np.maximum.accumulate(p_values[ascending] * np.arange(tests, 0, -1))
    return np.minimum(adjusted, 1.0)
