"""The decision threshold that is best for a loss of labels."""

import numpy as np
from scipy.optimize import isotonic_regression

from riskgraph.describe.data.truth import Truth
from riskgraph.describe.losses.base import Loss, RowLoss
from riskgraph.describe.losses.outputs import Outputs

# A score that is no mean over rows is tried at its likely cuts and so many others, then around the best.
_CUTS_A_PASS = 64


def lowest_places(risks: np.ndarray) -> np.ndarray:
    """The places of the lowest risk, and of those that only rounding tells from it."""
    risks = np.where(np.isnan(risks), np.inf, risks)
    return np.flatnonzero(np.isclose(risks, risks.min(), rtol=1e-10, atol=0))


def as_labels(is_positive: np.ndarray, truth: Truth) -> np.ndarray:
    return (is_positive == bool(truth.positive)).astype(np.int32)


def best_threshold(loss: Loss, truth: Truth, values: np.ndarray) -> float:
    """Halfway between two neighbouring values, or beyond them all. Of cuts that tie, the middle one."""
    distinct, ranks = np.unique(values, return_inverse=True)
    cuts = np.concatenate([[-np.inf], (distinct[:-1] + distinct[1:]) / 2, [np.inf]])
    if isinstance(loss, RowLoss):
        always = as_labels(np.repeat([[False], [True]], len(truth), axis=1), truth)
        as_negative, as_positive = loss.rows(truth, Outputs(always))
        extra = (as_negative - as_positive) * (1 if truth.weights is None else truth.weights)
        tied = lowest_places(np.cumulative_sum(np.bincount(ranks, extra), include_initial=True))
        return float(cuts[tied[len(tied) // 2]])
    risks: dict[int, float] = {}
    new, low, high = _corners_of_roc_hull(truth, ranks), 0, len(cuts) - 1
    while new := sorted({*new, *np.linspace(low, high, _CUTS_A_PASS).round().astype(int)} - risks.keys()):
        found = loss.risks(truth, Outputs(as_labels(values >= cuts[new, None], truth)))
        risks = dict(sorted((risks | dict(zip(new, found, strict=True))).items()))
        tried, tied = list(risks), lowest_places(np.array(list(risks.values())))
        best = tied[len(tied) // 2]
        low, high = tried[max(best - 1, 0)], tried[min(best + 1, len(tried) - 1)]
    return float(cuts[tried[best]])


def _corners_of_roc_hull(truth: Truth, ranks: np.ndarray) -> list[int]:
    """As places among the cuts. F1, balanced accuracy and Matthews' correlation are best at one of them."""
    weights = np.ones(len(truth)) if truth.weights is None else truth.weights
    totals, positives = (
        np.bincount(ranks, each) for each in (weights, weights * (truth.values == truth.positive))
    )
    if not len(weighed := np.flatnonzero(totals)):
        return []
    blocks = isotonic_regression(positives[weighed] / totals[weighed], weights=totals[weighed]).blocks
    return weighed[blocks[:-1]].tolist()
