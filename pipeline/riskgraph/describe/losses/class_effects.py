"""How a risk depends on the classes' shares, whose chance variation stratified splits hide."""

from dataclasses import replace

import numpy as np

from riskgraph.describe.losses.base import Loss, RowLoss, SetScore
from riskgraph.describe.losses.outputs import Outputs
from riskgraph.describe.losses.splits import Tested

_NUDGE = 1e-4


def class_effects(tested: Tested, loss: Loss, outputs: Outputs) -> np.ndarray:
    """Shaped (column, class): each class's mean loss or, for a score, what stands for it to first order."""
    truth = tested.truth
    if isinstance(loss, RowLoss):
        return mean_by_class(tested, tested.row_losses(loss, outputs))
    effects = np.zeros((len(outputs), truth.class_count))
    if isinstance(loss, SetScore) and loss.follows_shares and truth.positive is not None:
        is_positive = truth.values == truth.positive
        weights = (1.0 if truth.weights is None else truth.weights) * (1 + _NUDGE * is_positive)
        nudged, pooled = replace(tested, truth=replace(truth, weights=weights)), tested.needs_pooling(loss)
        change = (nudged.risks(loss, outputs, pooled) - tested.risks(loss, outputs, pooled)).mean(axis=0)
        effects[:, truth.positive] = change / (nudged.truth.mean(is_positive) - truth.mean(is_positive))
    return effects


def mean_by_class(tested: Tested, row_losses: np.ndarray) -> np.ndarray:
    """A class that is never tested gets the mean of all."""
    truth = tested.truth
    weights = np.ones(len(truth)) if truth.weights is None else truth.weights
    totals = truth.class_weights()
    sums = np.array(
        [
            np.bincount(truth.values, np.where(weights > 0, losses, 0) * weights, truth.class_count)
            for losses in row_losses
        ]
    )
    overall = np.repeat(sums.sum(axis=1, keepdims=True) / totals.sum(), len(totals), axis=1)
    return np.divide(sums, totals, out=overall, where=totals > 0)
