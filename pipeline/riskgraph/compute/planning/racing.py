"""Which candidates stay in a race."""

import math

import numpy as np
from scipy import special

from riskgraph.describe.schemes.rules import ROUNDING


def survivors(risks: np.ndarray, alpha: float) -> np.ndarray:
    """Marks the columns of `risks`, shaped (split, candidate), that are not clearly worse than the leader.

    A risk is taken for a candidate's effect plus a split's, and the noise is pooled over candidates. Looks
    are not corrected for, so this saves fits and proves nothing.
    """
    alive = np.isfinite(risks).all(axis=0)
    if not alive.any():
        return ~alive
    # Hopeless candidates swell the pooled noise, so it is estimated again once they are gone.
    while (count := int(alive.sum())) > 1:
        running = risks[:, alive]
        means = running.mean(axis=0)
        residuals = running - means - running.mean(axis=1, keepdims=True) + running.mean()
        df = (len(running) - 1) * (count - 1)
        se = math.sqrt(2 * np.square(residuals).sum() / df / len(running))
        stays = means - means.min() <= -special.stdtrit(df, alpha / 2) * se + ROUNDING * np.abs(means).max()
        if stays.all():
            break
        alive[alive] = stays
    return alive
