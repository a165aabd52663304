"""The row of constants that is best for a loss of several targets."""

from collections.abc import Iterator

import numpy as np

from riskgraph.describe.data.targets import SEVERAL_LABELS, Truth
from riskgraph.describe.losses.base import Loss, Outputs
from riskgraph.describe.losses.best_predictions import best_constant, lowest_places

_TRIED = 17


def best_constants(loss: Loss, truth: Truth) -> np.ndarray:
    """It is the commoner value of each label, or the mean of each number, unless another row does better.

    Of one target, it is the `best_constant`.
    """
    if truth.targets is None:
        return best_constant(loss, truth)
    if truth.kind is not SEVERAL_LABELS and loss.single is not None:
        return np.array([best_constant(loss.single, truth.of_target(j)) for j in range(truth.width)])

    def best_of(*rows: np.ndarray) -> np.ndarray:
        outputs = (Outputs(np.broadcast_to(row, (1, *truth.values.shape))) for row in rows)
        with np.errstate(all="ignore"):
            return rows[lowest_places(np.array([loss.risks(truth, each)[0] for each in outputs]))[0]]

    usual = truth.kind.constant(truth)["prediction"]
    if truth.kind is not SEVERAL_LABELS:
        return best_of(usual, *np.quantile(truth.values, np.linspace(0, 1, _TRIED), axis=0))
    commonest_row = np.bincount(codes := truth.row_codes(), truth.weights).argmax()
    best = best_of(usual, truth.values[np.argmax(codes == commonest_row)])
    # The averages of F1 and its kin are best, or nearly so, at some number of the commonest labels.
    ranks = np.argsort(np.argsort(-truth.mean(truth.values.T), kind="stable"))
    low, high = 0, truth.width
    while True:
        counts = np.unique(np.linspace(low, high, _TRIED).round())
        top = best_of(*((ranks < count).astype(np.int32) for count in counts))
        if len(counts) > high - low:
            break
        place = int(np.searchsorted(counts, top.sum()))
        low, high = counts[max(place - 1, 0)], counts[min(place + 1, len(counts) - 1)]
    best = best_of(best, top)
    while truth.width < _TRIED and (better := best_of(best, *_with_one_changed(best))) is not best:
        best = better
    return best


def _with_one_changed(labels: np.ndarray) -> Iterator[np.ndarray]:
    return iter(labels ^ np.eye(len(labels), dtype=np.int32))
