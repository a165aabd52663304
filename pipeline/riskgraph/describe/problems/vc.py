"""Vapnik's bound on the gap between training risk and risk, and the sample size that it demands."""

import math
from typing import Any, Self

from riskgraph.describe.losses.resolve import check_name, facts_named
from riskgraph.errors import check_count, is_number, refuse


class Bound(float):
    """A number that is `vacuous` if it is no less than the loss's range, which bounds the gap anyway."""

    vacuous: bool

    def __new__(cls, width: float, vacuous: bool = False) -> Self:
        bound = super().__new__(cls, width)
        bound.vacuous = vacuous
        return bound

    def __repr__(self) -> str:
        return f"{float(self):.4g}{' (vacuous: no less than the range of the loss)' if self.vacuous else ''}"


def vc_bound(h: int, n: int, *, eta: float = 0.05, loss: Any = "zero_one") -> Bound:
    """How far the risk of any model of a family can be from its training risk.

    This is a worst case over all distributions, and far too loose to serve as an interval.

    Parameters
    ----------
    h : int
        The family's VC dimension, or an upper bound on it. Never pass a lower bound.
    n : int
        The number of independent training rows. It must exceed `h`.
    eta : float, default 0.05
        The bound holds with probability at least 1 − `eta`.
    loss : str or pair of floats, default "zero_one"
        The error rate for two classes, or the `(lowest, highest)` of another bounded loss. For another loss,
        `h` is the capacity of the family's losses.

    Returns
    -------
    Bound
        A float. Its `vacuous` is true if it is so large that it says nothing.

    Examples
    --------
    >>> rg.vc_bound(h=10, n=1000)
    0.5222
    >>> rg.vc_bound(h=10, n=100).vacuous
    True
    """
    span = _checked_span(h, eta, loss)
    check_count("n", n, 1, "the number of training rows")
    if n <= h:
        raise refuse("n", f"greater than h, which is {h}", n, "Use more rows, or a smaller family.")
    width = span * _unit_width(int(h), int(n), eta)
    return Bound(width, width >= span)


def vc_sample_size(h: int, width: float, *, eta: float = 0.05, loss: Any = "zero_one") -> int:
    """The fewest rows at which `vc_bound` is at most `width`.

    Parameters
    ----------
    h : int
        The family's VC dimension, or an upper bound on it. Never pass a lower bound.
    width : float
        The largest gap between training risk and risk that you accept.
    eta : float, default 0.05
        The bound holds with probability at least 1 − `eta`.
    loss : str or pair of floats, default "zero_one"
        The error rate for two classes, or the `(lowest, highest)` of another bounded loss. For another loss,
        `h` is the capacity of the family's losses.

    Returns
    -------
    int
        A number of rows that is sure to be enough. Far fewer usually do.

    Examples
    --------
    >>> rows = rg.problems.vc_sample_size(h=10, width=0.1)
    >>> rg.vc_bound(10, rows) <= 0.1 < rg.vc_bound(10, rows - 1)
    True
    """
    span = _checked_span(h, eta, loss)
    if not is_number(width) or not 1e-100 * span < width < span:
        rule = f"above 0 and below {span:g}, the range of the loss"
        raise refuse("width", rule, width, f"Try {span / 10:g}.")

    def suffices(n: int) -> bool:
        return span * _unit_width(int(h), n, eta) <= width

    too_few, enough = int(h), 2 * int(h)
    while not suffices(enough):
        too_few, enough = enough, 2 * enough
    while enough - too_few > 1:
        middle = (too_few + enough) // 2
        too_few, enough = (too_few, middle) if suffices(middle) else (middle, enough)
    return enough


def _unit_width(h: int, n: int, eta: float) -> float:
    return 2 * math.sqrt((h * (math.log(2 * n / h) + 1) - math.log(eta / 9)) / n)


def _checked_span(h: Any, eta: Any, loss: Any) -> float:
    if is_number(h) and h == math.inf:
        way_out = "No bound holds for this family: limit it, or estimate its risk on held-out rows."
        raise refuse("h", "finite", h, way_out)
    check_count("h", h, 1, "inputs + 1 for a linear classifier")
    if not is_number(eta) or not 0 < eta < 1:
        raise refuse("eta", "a number between 0 and 1", eta, "Try eta=0.05.")
    return _span(loss)


def _span(loss: Any) -> float:
    unbounded = "Estimate the risk on held-out rows, or clip the loss and pass loss=(lowest, highest)."
    if isinstance(loss, str):
        check_name("loss", loss)
        if loss in ("zero_one", "accuracy"):
            return 1.0
        if (facts := facts_named(loss)) and None in (facts.lowest, facts.highest):
            raise refuse("loss", "bounded", loss, unbounded)
    elif isinstance(loss, list | tuple) and len(loss) == 2 and all(map(is_number, loss)):
        if math.isinf(loss[0]) or math.isinf(loss[1]):
            raise refuse("loss", "bounded", loss, unbounded)
        if loss[0] < loss[1]:
            return float(loss[1] - loss[0])
    way_out = "For another mean of bounded row losses, pass its range, and as h the capacity of those losses."
    raise refuse("loss", "'zero_one' or a pair (lowest, highest)", loss, way_out)
