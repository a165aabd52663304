"""The variance from the classes' shares, which stratified splits hide."""

import math
from collections.abc import Callable

import numpy as np

from riskgraph.data.truth import Truth
from riskgraph.losses.splits import Tested
from riskgraph.stats import intervals
from riskgraph.stats.spread import ROUNDING, Spread


def hidden_variance(
    effects: np.ndarray,
    truth: Truth,
    groups: np.ndarray | None,
    tested: Tested,
    of_splits: Callable[[np.ndarray], Spread],
) -> float:
    """What the classes' shares in all rows add to a risk's variance, less what `of_splits` sees of that."""
    if not np.isfinite(effects).all() or not np.ptp(effects):
        return 0.0
    # As if each row's loss were its class's mean, so that nothing but the shares varies.
    rows = effects[truth.values]
    if groups is None:
        whole = intervals.row_t(rows, truth.weights)
    else:
        whole = intervals.cluster_t(rows, groups, truth.weights)
    shown = of_splits(tested.class_shares @ effects)
    # Small test sets all round the shares in the same way.
    rounding = shown.centre - whole.centre
    return max(0.0, float(np.nan_to_num(whole.se) ** 2 - np.nan_to_num(shown.se) ** 2)) + rounding**2


def hides_more_than_shown(spread: Spread, hidden: float) -> bool:
    return bool(hidden > np.nan_to_num(spread.se) ** 2 + ROUNDING**2)


def with_hidden(spread: Spread, hidden: float) -> Spread:
    return spread._replace(se=math.sqrt(np.nan_to_num(spread.se) ** 2 + hidden))
