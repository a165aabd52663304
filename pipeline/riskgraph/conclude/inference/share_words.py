"""Words for a share of rows that has an aim: a coverage, or the share below a quantile's predictions."""

import math

import numpy as np

from riskgraph.errors import counted

_WIDEST = 0.4
# In standard deviations of one row. That is 6 points from an aim of 90%, and 2 from one of 99%.
_FAR = 0.2


def is_telling(low: float, high: float, aim: float) -> bool:
    """Whether there is an interval, and it is narrow enough to be of use, or else rules out the aim."""
    return bool(high - low <= _WIDEST or high < aim or low > aim)


def distance_words(share: float, aim: float) -> str:
    """Empty if the share is near its aim."""
    if abs(share - aim) <= _FAR * math.sqrt(aim * (1 - aim)):
        return ""
    return "well below" if share < aim else "well above"


def doubt_words(by_split: np.ndarray, with_range: bool = True) -> str:
    """A sentence, less its full stop, in place of an interval that would tell nothing."""
    if len(by_split) == 1:
        return "One split is too little to tell what to expect"
    span = f" ({by_split.min():.1%} to {by_split.max():.1%})" * with_range
    cause = "differ too much" if len(by_split) > 2 and np.ptp(by_split) > _WIDEST / 2 else "are too few"
    return f"The {counted(len(by_split), 'split')}{span} {cause} to tell what to expect"
