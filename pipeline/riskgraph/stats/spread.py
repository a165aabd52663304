"""An estimate with its uncertainty, from which intervals, p-values and posterior masses follow."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy import stats

from riskgraph.errors import is_number, refuse

# Variation below this share of the values' size is taken for floating-point noise.
ROUNDING = 1e-12


class Spread(NamedTuple):
    """A Student distribution about an estimate; a normal one when `df` is infinite.

    `se` is NaN when it cannot be estimated, and then so is everything derived from it.
    """

    centre: float
    se: float
    df: float

    def limits(self, level: float) -> tuple[float, float]:
        """The symmetric interval. It knows nothing of the loss's range, and may leave it."""
        check_level(level)
        reach = float(stats.t.isf((1 - level) / 2, self.df)) * self.se
        return self.centre - reach, self.centre + reach

    def p_value(self) -> float:
        """Two-sided, for a true centre of zero."""
        return 2 * float(stats.t.sf(abs(self.centre) / self.se, self.df))

    def masses(self, margin: float) -> tuple[float, float, float]:
        """The posterior mass below -margin, within the margin, and above it, under a flat prior."""
        check_margin(margin)
        below = float(stats.t.cdf((-margin - self.centre) / self.se, self.df))
        above = float(stats.t.sf((margin - self.centre) / self.se, self.df))
        # Mirrored into the lower tail, where a tiny mass is not lost to cancellation.
        distance = abs(self.centre)
        inner, outer = stats.t.cdf([(margin - distance) / self.se, (-margin - distance) / self.se], self.df)
        return below, float(inner - outer), above


def spread_from_variance(centre: float, variance: float, df: float, values: ArrayLike) -> Spread:
    """A Spread whose `se` is NaN unless `variance` is finite and more than the rounding in `values`."""
    size = float(np.max(np.abs(values), initial=0.0))
    se = math.sqrt(variance) if variance > 0 else math.nan
    is_estimable = df > 0 and math.isfinite(centre) and ROUNDING * size < se < math.inf
    return Spread(float(centre), se if is_estimable else math.nan, float(max(df, 0)))


def check_level(level: float) -> None:
    if not is_number(level) or not 0 < level < 1:
        raise refuse("level", "a number between 0 and 1", level, "Try level=0.95.")


def check_margin(margin: float) -> None:
    if not is_number(margin) or not margin >= 0:
        raise refuse("margin", "a number of at least 0", margin, "Give it in the units of the loss.")
