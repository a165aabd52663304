"""Limits that respect a loss's range and skew, where a symmetric interval misses on the optimistic side."""

import math
from typing import Any

import numpy as np
from scipy import special

from riskgraph.conclude.stats.spread import Spread, check_level


@np.errstate(all="ignore")
def rescaled_limits(spread: Spread, skew: Any, lowest: Any, highest: Any, level: float) -> tuple[Any, Any]:
    """On the logit scale between two finite bounds, the log scale above one, and otherwise the loss's own.

    The limit on the side of the estimate's `skew` is moved out by Hall's (1992) transformation.
    """
    check_level(level)
    quantile = -special.stdtrit(spread.df, (1 - level) / 2)
    down, up = (np.maximum(quantile, _hall(quantile, np.maximum(side * skew, 0))) for side in (-1, 1))
    centre, se = np.asarray(spread.centre), spread.se
    above, below = centre - lowest, highest - centre

    def limit(steps: np.ndarray) -> np.ndarray:
        span = above + below
        on_logit = lowest + span * special.expit(np.log(above / below) + steps * se * span / (above * below))
        on_log = lowest + above * np.exp(steps * se / above)
        scales = [np.isfinite(span) & (above > 0) & (below > 0), np.isfinite(above) & (above > 0)]
        return np.select(scales, [on_logit, on_log], centre + steps * se)

    return limit(-down), limit(up)


def farthest_reach(spread: Spread, level: float) -> Any:
    """A bound on a limit's distance from the estimate. On one outlier, the corrections would compound."""
    tail = (1 - level) / 2
    return spread.se * np.maximum(-4 * special.ndtri(tail), -1.5 * special.stdtrit(spread.df, tail))


def _hall(quantile: Any, skew: np.ndarray) -> np.ndarray:
    """How many standard errors the truth may lie from the estimate, in the direction of the skew."""
    root = np.cbrt(1 - skew * (quantile + skew / 6))
    return 3 * (quantile + skew / 6) / (1 + root + root**2)


@np.errstate(all="ignore")
def jeffreys_limits(spread: Spread, units: float, level: float) -> tuple[Any, Any]:
    """For a rate, on the number of independent rows that would give its error (Korn and Graubard, 1998).

    That number is at most `units`, which also stands for it at a rate of 0 or 1, where no error is known.
    """
    check_level(level)
    tail, rate = (1 - level) / 2, np.clip(spread.centre, 0, 1)
    caution = (special.ndtri(tail) / special.stdtrit(spread.df, tail)) ** 2
    rows = np.fmin(rate * (1 - rate) / np.square(spread.se) * caution, units)
    rows = np.where((rate == 0) | (rate == 1), units, np.where(np.isnan(spread.se), math.nan, rows))
    errors, others = rows * rate + 0.5, rows * (1 - rate) + 0.5
    low, high = special.betaincinv(errors, others, tail), special.betaincinv(errors, others, 1 - tail)
    return np.minimum(low, rate), np.maximum(high, rate)
