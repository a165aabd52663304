"""Turns a method's symmetric interval into one that respects the range and the skew of the loss."""

import math
from collections.abc import Callable

import numpy as np

from riskgraph.conclude.inference.by_unit.units import FEWEST_DF
from riskgraph.conclude.inference.contrast import Contrasts
from riskgraph.conclude.inference.formulas import Inference
from riskgraph.conclude.stats import intervals
from riskgraph.conclude.stats.rescaled import farthest_reach, jeffreys_limits, rescaled_limits
from riskgraph.conclude.stats.spread import Spread
from riskgraph.describe.losses.names import facts_named
from riskgraph.describe.schemes.rules import ROUNDING


def rescaled(
    compute: Callable[[Contrasts, float], Inference], contrasts: Contrasts, level: float
) -> Inference:
    found, facts = compute(contrasts, level), contrasts.design.loss
    lowest, highest = _range(contrasts)
    span, limits = highest - lowest, _of_means(found.spread, contrasts, lowest, highest, level)
    share = np.round((found.centre - lowest) / span, 12)
    is_rate = facts.name in ("zero_one", "accuracy") or np.isin(share, (0, 1))
    if (is_rate := is_rate & np.isfinite(span)).any():
        units = contrasts.units.worth if facts.by_row else min(contrasts.units.worth, contrasts.rarest_class)
        of_rates = jeffreys_limits(Spread(share, found.se / span, found.df), units, level)
        limits = np.where(is_rate, lowest + span * np.array(of_rates), limits)
    reach = farthest_reach(found.spread, level)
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
            spread = spread._replace(df=np.fmin(spread.df, _df_of_tails(contrasts)))
    return np.array(rescaled_limits(spread, skews, lowest, highest, level))


def _df_of_tails(contrasts: Contrasts) -> np.ndarray:
    """Satterthwaite's, from the kurtosis of the units' losses."""
    squares = np.square(contrasts.units.cells(contrasts.rows, merged=False)[:, 0])
    squares /= squares.sum(axis=1, keepdims=True)
    excess = np.square(squares).sum(axis=1) - 1 / contrasts.units.count
    return np.maximum(2 / np.maximum(excess, ROUNDING), FEWEST_DF)


def _range(contrasts: Contrasts) -> tuple[np.ndarray, np.ndarray]:
    """Of each contrast's loss. An error that states none, and is never below 0, is taken to end there."""
    facts, count = contrasts.design.loss, len(contrasts.means)
    if facts.lowest is not None or facts.highest is not None:
        bounds = (-math.inf if facts.lowest is None else facts.lowest, facts.highest)
        return np.full(count, bounds[0], float), np.full(
            count, math.inf if bounds[1] is None else bounds[1], float
        )
    lowest, highest = (-math.inf if facts.flipped or facts.name == "log" else 0.0), math.inf
    # scikit-learn's functions, such as f1_score, are named after the scores that they compute.
    known = facts_named(facts.name.removesuffix("_score")) if facts.name.endswith("_score") else None
    if known is not None and known.flipped and facts.flipped:
        lowest, highest = 0.0, math.inf if known.highest is None else known.highest
    seen = contrasts.rows if contrasts.design.has_rows and facts.by_row else contrasts.risks
    is_within = ((seen >= lowest) & (seen <= highest)).all(axis=1)
    return np.where(is_within, lowest, -math.inf), np.where(is_within, highest, math.inf)
