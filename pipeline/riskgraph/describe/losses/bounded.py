"""A loss of the user's own, with the range that its values have."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from riskgraph.describe.data.truth import Truth
from riskgraph.describe.losses.base import Facts, RowLoss, SetScore
from riskgraph.describe.losses.custom import Score
from riskgraph.describe.losses.names import losses_named
from riskgraph.describe.losses.outputs import Outputs
from riskgraph.errors import InputError, is_number, refuse

_ROUNDING = 1e-9


@dataclass(frozen=True)
class Bounded:
    """A loss or score of your own, with the range of its values, which its intervals then keep to.

    With both ends, a model that never errs also gets a limit. A value outside the range is an error.

    Parameters
    ----------
    loss : function, Score or scorer
        As for `evaluate`.
    lowest, highest : float, optional
        The ends of the range of what the function returns. Leave out an end that it does not have.

    Examples
    --------
    >>> def missed(truth, prediction):
    ...     return (truth != prediction) * 1.0
    >>> data = rg.problems.GaussianClasses().sample(100)
    >>> run = rg.evaluate(data, "baseline", estimate=rg.KFold(3), loss=rg.Bounded(missed, 0, 1))
    >>> bool(run.estimate()["low"].item() > 0)
    True
    """

    loss: Any
    lowest: float | None = None
    highest: float | None = None

    def __post_init__(self) -> None:
        if not (callable(self.loss) or isinstance(self.loss, Score)):
            way_out = "A loss that has a name, and a cost matrix, know their range already."
            raise refuse("Bounded's loss", "a function, an rg.Score or a scorer", self.loss, way_out)
        ends = [
            math.inf * side if end is None else end for side, end in ((-1, self.lowest), (1, self.highest))
        ]
        if not (all(map(is_number, ends)) and ends[0] < ends[1] and np.isfinite(ends).any()):
            rule, given = "numbers in ascending order, of which one may be None", (self.lowest, self.highest)
            raise refuse("Bounded's lowest and highest", rule, given, "Try 0 and 1, or just 0.")


def with_range(loss: RowLoss | SetScore, given: Bounded) -> RowLoss | SetScore:
    facts = loss.facts
    ends = [
        None if end is None or math.isinf(end) else float(facts.shown(end))
        for end in (given.lowest, given.highest)
    ]
    lowest, highest = ends[::-1] if facts.flipped else ends
    # A known name and a range together mark a stored loss as one of ours.
    name = f"own_{facts.name}" if losses_named(facts.name) else facts.name
    facts = replace(facts, name=name, lowest=lowest, highest=highest)
    return replace(
        loss, facts=facts, function=partial(_checked, loss.function, facts, given.lowest, given.highest)
    )


def _checked(
    function: Callable[[Truth, Outputs], np.ndarray],
    facts: Facts,
    lowest: float | None,
    highest: float | None,
    truth: Truth,
    outputs: Outputs,
) -> np.ndarray:
    values = function(truth, outputs)
    low, high = -math.inf if lowest is None else lowest, math.inf if highest is None else highest
    if (is_outside := (values < low - _ROUNDING) | (values > high + _ROUNDING)).any():
        raise InputError(
            f"The loss {facts.name!r} must stay within its stated range, {low:g} to {high:g}; it gave "
            f"{values[is_outside][0]:g}. Widen the range, or mend the function."
        )
    return values
