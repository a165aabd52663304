"""An estimate with its uncertainty, and the checks of arguments that all the statistics share."""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy import special

from riskgraph.describe.schemes.selection import ROUNDING
from riskgraph.errors import is_number, refuse


class Spread(NamedTuple):
    """A Student distribution about an estimate; a normal one when `df` is infinite.

    `centre` and `se` are floats, or arrays of one shape that hold many estimates. `se` is NaN when it cannot
    be estimated, and then so is everything derived from it.
    """

    centre: Any
    se: Any
    df: Any

    def limits(self, level: float) -> tuple[Any, Any]:
        """The symmetric interval. It knows nothing of the loss's range, and may leave it."""
        check_level(level)
        reach = unboxed(-special.stdtrit(self.df, (1 - level) / 2)) * self.se
        return self.centre - reach, self.centre + reach

    def p_value(self) -> Any:
        """Two-sided, for a true centre of zero."""
        return 2 * self._mass_below(-abs(self.centre))

    def masses(self, margin: float) -> tuple[Any, Any, Any]:
        """The posterior mass below -margin, within the margin, and above it, under a flat prior."""
        check_margin(margin)
        # Mirrored into the lower tail, where a tiny mass is not lost to cancellation.
        distance = abs(self.centre)
        within = self._mass_below(margin - distance) - self._mass_below(-margin - distance)
        return self._mass_below(-margin - self.centre), within, self._mass_below(self.centre - margin)

    def _mass_below(self, offset: Any) -> Any:
        return unboxed(special.stdtr(self.df, offset / self.se))


def unboxed(values: ArrayLike) -> Any:
    """One number as a float, and several as an array."""
    values = np.asarray(values, dtype=float)
    return values if values.ndim else float(values)


@np.errstate(invalid="ignore")
def spread_from_variance(centre: ArrayLike, variance: ArrayLike, df: Any, values: ArrayLike) -> Spread:
    """A Spread whose `se` is NaN unless `variance` is finite and more than the rounding in `values`.

    `values` has the shape of `centre`, and any further axes after those.
    """
    sizes = np.abs(values)
    size = sizes.max(axis=tuple(range(np.ndim(centre), sizes.ndim)), initial=0.0)
    se = np.sqrt(variance)
    is_estimable = (df > 0) & np.isfinite(centre) & (ROUNDING * size < se) & (se < math.inf)
    return Spread(unboxed(centre), unboxed(np.where(is_estimable, se, math.nan)), unboxed(np.maximum(df, 0)))


def check_level(level: float) -> None:
    if not is_number(level) or not 0 < level < 1:
        raise refuse("level", "a number between 0 and 1", level, "Try level=0.95.")


def check_margin(margin: float) -> None:
    if not is_number(margin) or not margin >= 0:
        raise refuse("margin", "a number of at least 0", margin, "Give it in the units of the loss.")


def relative_weights(weights: ArrayLike | None, rows: int) -> np.ndarray:
    """Checks the rows' weights, and scales the largest to 1 so that equal weights sum without rounding.

    The result is shaped (rows,). None means equal weights. Weights that are all zero stay so.
    """
    if weights is None:
        return np.ones(rows)
    weights = np.asarray(weights, dtype=float)
    if weights.shape != (rows,):
        raise refuse("weights", f"shaped ({rows},)", weights.shape, "Give one weight for each loss.")
    if (weights < 0).any():
        raise refuse("weights", "at least 0", float(np.nanmin(weights)), "Give 0 to leave a row out.")
    largest = weights.max(initial=0.0)
    with np.errstate(invalid="ignore"):
        return weights if largest == 0 else weights / largest
