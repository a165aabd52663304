"""The constant prediction, and the decision threshold, that are best for a loss."""

from typing import Any

import numpy as np
from scipy.optimize import isotonic_regression, minimize_scalar

from riskgraph.describe.data.targets import Truth
from riskgraph.describe.losses.base import Loss, Outputs, RowLoss
from riskgraph.estimators.labels import cheapest

_QUANTILES_TRIED = 17
# A score that is no mean over rows is tried at its likely cuts and so many others, then around the best.
_CUTS_A_PASS = 64


def best_constant(loss: Loss, truth: Truth) -> Any:
    """A class's position, or a number. It is the commonest class or the mean unless another does better."""

    def risk(value: Any) -> float:
        with np.errstate(all="ignore"):
            found = loss.risks(truth, Outputs(np.full((1, len(truth)), value)))[0]
        return np.inf if np.isnan(found) else found

    if truth.class_count:
        weights = truth.class_weights()
        usual, *others = np.argsort(-weights, kind="stable")[: np.count_nonzero(weights)].astype(np.int32)
        best = min(others, key=risk, default=usual)
    else:
        usual = truth.mean(truth.values)
        tried = np.unique(np.quantile(truth.values, np.linspace(0, 1, _QUANTILES_TRIED)))
        place = int(np.argmin([risk(each) for each in tried]))
        low, high = tried[max(place - 1, 0)], tried[min(place + 1, len(tried) - 1)]
        between = minimize_scalar(risk, bounds=(low, high), options={"xatol": 1e-6 * (high - low)}).x
        best = min(tried[place], between, key=risk)
    ours, theirs = risk(best), risk(usual)
    return best if ours < theirs and not np.isclose(ours, theirs, rtol=1e-10, atol=0) else usual


def lowest_places(risks: np.ndarray) -> np.ndarray:
    """The places of the lowest risk, and of those that only rounding tells from it."""
    risks = np.where(np.isnan(risks), np.inf, risks)
    return np.flatnonzero(np.isclose(risks, risks.min(), rtol=1e-10, atol=0))


def from_probabilities(probability: np.ndarray, costs: np.ndarray | None = None) -> Outputs:
    """Shaped (candidate, row, class). Each label is the likeliest class, or with `costs` the cheapest."""
    labels = probability.argmax(axis=-1).astype(np.int32) if costs is None else cheapest(probability, costs)
    return Outputs(labels, probability)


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
