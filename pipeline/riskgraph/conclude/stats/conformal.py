"""The bound that a new row's error stays within, from errors that were made out of sample."""

import math

import numpy as np

# Keeps a product such as 0.9 × 20 from rounding up past a whole rank.
_SLACK = 1 - 1e-12


def fewest_rows(level: float) -> int:
    """With fewer, even the largest error is exceeded too often."""
    return math.ceil(_SLACK * level / (1 - level))


def conformal_bound(errors: np.ndarray, weights: np.ndarray, units: np.ndarray, level: float) -> float:
    """Of n independent rows of equal weight, the ⌈level (n + 1)⌉-th smallest error, or else the largest.

    `errors` ascend, and `units` numbers their rows or groups. In general n is the effective number of rows:
    Kish's for the weights, or less if the rows of a unit tend to miss together.
    """
    shares = weights / weights.sum()
    below = np.cumsum(shares)

    def quantile(share: float) -> float:
        return float(errors[min(int(np.searchsorted(below, _SLACK * share)), len(errors) - 1)])

    is_within = errors <= quantile(level)
    within, inverse_count = shares @ is_within, shares @ shares
    if not is_within.all() and np.bincount(units).max() > 1:
        variance = np.square(np.bincount(units, shares * (is_within - within))).sum()
        inverse_count = max(inverse_count, variance / (within * (1 - within)))
    return quantile(level * (1 + inverse_count))
