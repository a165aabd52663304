"""Rules that choose one candidate from their risks on the same splits."""

import math
from dataclasses import KW_ONLY, dataclass
from typing import Any

import numpy as np

from riskgraph.errors import check_choice, is_number, refuse

# Variation below this share of the values' size is taken for floating-point noise.
ROUNDING = 1e-12


@dataclass(frozen=True)
class Tolerance:
    """A `rule` of selection: the simplest candidate whose risk is close enough to the lowest.

    Parameters
    ----------
    amount : float
        How far above the lowest risk a candidate's risk may be.
    relative : bool, default True
        Whether `amount` is a share of the lowest risk. If not, it is in the units of the loss.

    Examples
    --------
    >>> from sklearn.linear_model import Ridge
    >>> X = np.random.default_rng(0).normal(size=(100, 2))
    >>> ridge = rg.Grid(Ridge(), {"alpha": [0.1, 10, 1000]}, simplest={"alpha": "high"})
    >>> run = rg.evaluate(rg.Data(X, X.sum(axis=1)), {"ridge": ridge}, select=rg.KFold(3))
    >>> run.best.params, run.select(rule=rg.Tolerance(0.1, relative=False)).params
    ({'alpha': 0.1}, {'alpha': 10})
    """

    amount: float
    _: KW_ONLY
    relative: bool = True

    def __post_init__(self) -> None:
        if not (is_number(self.amount) and 0 <= self.amount < math.inf):
            raise refuse("Tolerance's amount", "a number of at least 0", self.amount, "For 2%, try 0.02.")


def check_rule(rule: Any) -> None:
    if not isinstance(rule, Tolerance) and (isinstance(rule, type) or not callable(rule)):
        check_choice("rule", rule, ("best", "one_se"), "'best', 'one_se', an rg.Tolerance or a function")


def prefers_simple(rule: Any) -> bool:
    return isinstance(rule, Tolerance) or rule == "one_se"


def choose(
    rule: str | Tolerance, risks: np.ndarray, shares: np.ndarray | None, simplicity: np.ndarray, folds: float
) -> int:
    """The column of `risks`, shaped (split, candidate), that wins. Ties go to the first.

    `folds` is the number of disjoint test sets of this size that the rows hold. One standard error divides
    by no more than that, since repeats add no data.
    """
    means = np.average(risks, axis=0, weights=shares)
    lowest = means.min()
    rounding = ROUNDING * abs(lowest) if math.isfinite(lowest) else 0.0
    best = int(np.argmax(means <= lowest + rounding))
    if rule == "best" or not math.isfinite(lowest):
        return best
    if isinstance(rule, Tolerance):
        allowed = rule.amount * (abs(lowest) if rule.relative else 1)
    else:
        allowed = risks[:, best].std(ddof=1) / math.sqrt(min(folds, len(risks))) if len(risks) > 1 else 0.0
    close = np.flatnonzero(means <= lowest + allowed + rounding)
    return int(close[simplicity[close].argmin()])
