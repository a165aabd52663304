"""The variance from the classes' shares, which stratified splits hide."""

from collections.abc import Callable

import numpy as np

from riskgraph.conclude.stats.spread import Spread, relative_weights, spread_from_variance
from riskgraph.describe.data.truth import Truth
from riskgraph.describe.losses.splits import Tested
from riskgraph.describe.schemes.rules import ROUNDING


@np.errstate(all="ignore")
def hidden_variance(
    effects: np.ndarray,
    truth: Truth,
    groups: np.ndarray | None,
    tested: Tested,
    of_splits: Callable[[np.ndarray], Spread],
) -> np.ndarray:
    """What the classes' shares in all rows add to a risk's variance, less what `of_splits` sees of that.

    `effects` is shaped (contrast, class), and holds each class's mean loss.
    """
    whole, shown = _of_shares(effects, truth, groups), of_splits(effects @ tested.class_shares.T)
    # Small test sets all round the shares in the same way.
    rounding = shown.centre - whole.centre
    hidden = np.maximum(0.0, _variance(whole.se) - _variance(shown.se)) + rounding**2
    return np.where(np.isfinite(effects).all(axis=1) & (np.ptp(effects, axis=1) > 0), hidden, 0.0)


def _of_shares(effects: np.ndarray, truth: Truth, groups: np.ndarray | None) -> Spread:
    """The t over rows or groups if each row's loss were its class's mean, so that only the shares vary.

    The rows are summed by class first, so that the cost of a contrast does not grow with them.
    """
    weights, classes = relative_weights(truth.weights, len(truth)), truth.class_count
    is_counted = weights != 0
    weights, values = weights[is_counted] / weights.sum(), truth.values[is_counted]
    shares = np.bincount(values, weights, classes)
    centres = effects @ shares
    deviations = effects - centres[:, None]
    if groups is None:
        count, squares = len(values), np.square(deviations) @ np.bincount(values, weights**2, classes)
    else:
        distinct, codes = np.unique(groups[is_counted], return_inverse=True)
        count = len(distinct)
        by_group = np.bincount(codes * classes + values, weights, count * classes).reshape(count, classes)
        # The triangle of a QR decomposition gives the same sums of squares as all the groups do.
        squares = np.square(deviations @ np.transpose(np.linalg.qr(by_group, mode="r"))).sum(axis=1)
    return spread_from_variance(centres, squares * count / (count - 1), count - 1, effects[:, shares > 0])


def hides_more_than_shown(se: np.ndarray, hidden: np.ndarray) -> np.ndarray:
    return hidden > _variance(se) + ROUNDING**2


def with_hidden(spread: Spread, hidden: np.ndarray) -> Spread:
    se = np.where(hidden > ROUNDING**2, np.sqrt(_variance(spread.se) + hidden), spread.se)
    return spread._replace(se=se)


def _variance(se: np.ndarray) -> np.ndarray:
    """Zero where nothing varies."""
    return np.fmax(se, 0.0) ** 2
