"""Turns a method's symmetric interval into one that respects the range and the skew of the loss.

A symmetric interval misses more often on the optimistic side.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import special

from riskgraph.conclude.inference.contrast import Contrasts
from riskgraph.conclude.inference.formulas import Inference
from riskgraph.conclude.inference.variance import FEWEST_DF
from riskgraph.conclude.stats import intervals
from riskgraph.conclude.stats.spread import Spread, check_level
from riskgraph.describe.losses.resolve import facts_named
from riskgraph.describe.schemes.selection import ROUNDING

COUNTED_LOSSES = ("zero_one", "accuracy", "share_flagged")


def rescaled(
    compute: Callable[[Contrasts, float], Inference], contrasts: Contrasts, level: float
) -> Inference:
    """What the method `compute` finds, with rescaled limits: the method with a + after its name."""
    found, facts = compute(contrasts, level), contrasts.design.loss
    lowest, highest = _range(contrasts)
    span, limits = highest - lowest, _of_means(found.spread, contrasts, lowest, highest, level)
    share = np.round((found.centre - lowest) / span, 12)
    is_rate = facts.name in COUNTED_LOSSES or np.isin(share, (0, 1))
    if (is_rate := is_rate & np.isfinite(span)).any():
        units = (
            contrasts.units.worth if facts.by_row else np.fmin(contrasts.units.worth, contrasts.rarest_class)
        )
        of_rates = jeffreys_limits(Spread(share, found.se / span, found.df), units, level)
        limits = np.where(is_rate, lowest + span * np.array(of_rates), limits)
    # On one outlier the corrections would compound, so a limit's distance from the estimate is bounded.
    tail = (1 - level) / 2
    reach = found.se * np.maximum(-4 * special.ndtri(tail), -1.5 * special.stdtrit(found.df, tail))
    low, high = np.fmax(limits[0], found.centre - reach), np.fmin(limits[1], found.centre + reach)
    return found._replace(low=low, high=high)


def _of_means(
    spread: Spread, contrasts: Contrasts, lowest: np.ndarray, highest: np.ndarray, level: float
) -> np.ndarray:
    design, skews = contrasts.design, np.zeros(1)
    # Outside a series, the logit or log scale is enough for a score.
    if design.has_rows and (design.loss.by_row or design.is_series):
        skews = contrasts.units.skews(contrasts.rows)
        if design.is_series:  # it is worth fewer independent rows, whose mean is more skewed
            of_rows = intervals.row_t(contrasts.rows, contrasts.units.weights).se
            skews = np.nan_to_num(np.clip(skews * spread.se / of_rows, -1, 1))
        elif design.kind == "holdout":
            # Nothing widens a hold-out's interval, and with heavy tails its error rests on a few rows.
            # These are Satterthwaite's degrees of freedom, from the kurtosis of the units' losses.
            squares = np.square(contrasts.units.cells(contrasts.rows, merged=False)[:, 0])
            squares /= squares.sum(axis=1, keepdims=True)
            excess = np.square(squares).sum(axis=1) - 1 / contrasts.units.count
            df = np.maximum(2 / np.maximum(excess, ROUNDING), FEWEST_DF)
            spread = spread._replace(df=np.fmin(spread.df, df))
    return np.array(rescaled_limits(spread, skews, lowest, highest, level))


def _range(contrasts: Contrasts) -> tuple[np.ndarray, np.ndarray]:
    """Of each contrast's loss. An error that states none, and is never below 0, is taken to end there."""
    facts, count = contrasts.design.loss, len(contrasts.means)
    if facts.lowest is not None or facts.highest is not None:
        lowest = -math.inf if facts.lowest is None else facts.lowest
        highest = math.inf if facts.highest is None else facts.highest
        return np.full(count, lowest, float), np.full(count, highest, float)
    lowest, highest = (-math.inf if facts.flipped or facts.name == "log" else 0.0), math.inf
    # scikit-learn's functions, such as f1_score, are named after the scores that they compute.
    known = facts_named(facts.name.removesuffix("_score")) if facts.name.endswith("_score") else None
    if known is not None and known.flipped and facts.flipped:
        lowest, highest = 0.0, math.inf if known.highest is None else known.highest
    seen = contrasts.rows if contrasts.design.has_rows and facts.by_row else contrasts.risks
    is_within = ((seen >= lowest) & (seen <= highest)).all(axis=1)
    return np.where(is_within, lowest, -math.inf), np.where(is_within, highest, math.inf)


@np.errstate(all="ignore")
def rescaled_limits(spread: Spread, skew: Any, lowest: Any, highest: Any, level: float) -> tuple[Any, Any]:
    """Limits that stay within the loss's range and allow for its skew.

    They are on the logit scale between two finite bounds, the log scale above one, and otherwise the loss's
    own. The limit on the side of the estimate's `skew` is moved out by Hall's (1992) transformation.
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


def _hall(quantile: Any, skew: np.ndarray) -> np.ndarray:
    """How many standard errors the truth may lie from the estimate, in the direction of the skew."""
    root = np.cbrt(1 - skew * (quantile + skew / 6))
    return 3 * (quantile + skew / 6) / (1 + root + root**2)


@np.errstate(all="ignore")
def jeffreys_limits(spread: Spread, units: Any, level: float) -> tuple[Any, Any]:
    """Limits for a rate, on as many independent rows as would give its error (Korn and Graubard, 1998).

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
