"""How much of the order of some risks one variable explains."""

import numpy as np
from scipy import special


def explained_ranks(values: np.ndarray, risks: np.ndarray, is_ordered: bool) -> tuple[float, float]:
    """The adjusted R² of the risks' ranks, from 0 to 1, and the p-value of its F test.

    They are fitted by a parabola in the rank of ordered `values`, or else by a mean for each value. With
    ranks, neither one very bad risk nor the scale of the values decides the answer.
    """
    ranks, places = _centred_ranks(risks), _centred_ranks(values)
    design = (
        np.vander(places / len(places), 3) if is_ordered else 1.0 * (places[:, None] == np.unique(places))
    )
    coefficients, _, terms, _ = np.linalg.lstsq(design, ranks)
    if terms in (1, len(ranks)) or not ranks.any():
        return 0.0, 1.0
    left = min(1.0, np.sum((ranks - design @ coefficients) ** 2) / np.sum(ranks**2))
    freedom = len(ranks) - terms
    p = special.betainc(freedom / 2, (terms - 1) / 2, left)
    return max(0.0, float(1 - left * (len(ranks) - 1) / freedom)), float(p)


def _centred_ranks(values: np.ndarray) -> np.ndarray:
    ordered = np.sort(values)
    return (ordered.searchsorted(values, "left") + ordered.searchsorted(values, "right") - len(values)) / 2
