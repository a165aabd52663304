"""Bootstrap estimates of risk (Efron-Tibshirani). They are point estimates, with no interval."""

import math

import numpy as np
from numpy.typing import ArrayLike

from riskgraph.conclude.stats.spread import relative_weights

# The share of distinct rows in a large replicate, 1 − 1/e, to the digits that name the method.
IN_BAG = 0.632


@np.errstate(all="ignore")
def out_of_bag(losses: ArrayLike, rows: ArrayLike, weights: ArrayLike | None = None) -> float:
    """The mean over rows of each row's mean loss in the replicates that left it out.

    Arrays are shaped (loss,), and `rows` gives the data row of each. A row that was never left out does
    not count. The estimate is pessimistic, as each fit saw only about 63% of the rows.
    """
    losses = np.asarray(losses, dtype=float)
    _, codes, times_left_out = np.unique(rows, return_inverse=True, return_counts=True)
    shares = relative_weights(weights, len(losses)) / times_left_out[codes]
    return float((shares * losses).sum() / shares.sum())


def point_632(apparent: float, oob: float) -> float:
    """A blend of the full fit's training risk and the out-of-bag risk. It flatters a model that memorises."""
    return float((1 - IN_BAG) * apparent + IN_BAG * oob)


def point_632_plus(apparent: float, oob: float, no_information: float) -> float:
    """The .632 estimate, moved towards the out-of-bag risk as far as the model overfits.

    `no_information` is the full fit's mean loss over all pairings of a truth with a prediction.
    """
    if math.isnan(no_information):
        return math.nan
    blend = point_632(apparent, oob)
    excess = min(oob, no_information) - apparent
    if not excess > 0 or math.isinf(blend):
        return blend
    overfitting = excess / (no_information - apparent)
    return float(blend + excess * IN_BAG * (1 - IN_BAG) * overfitting / (1 - (1 - IN_BAG) * overfitting))
