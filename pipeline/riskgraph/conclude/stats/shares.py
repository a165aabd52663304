"""Row weights, checked and brought to a common scale."""

import numpy as np
from numpy.typing import ArrayLike

from riskgraph.errors import refuse


def relative_weights(weights: ArrayLike | None, rows: int) -> np.ndarray:
    """Weights shaped (rows,) whose largest is 1, so that equal weights sum without rounding.

    None means equal weights. Weights that are all zero stay so.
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
