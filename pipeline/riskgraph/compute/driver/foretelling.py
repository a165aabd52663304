"""Foretells how long fits will take, from the same fits on growing shares of the rows."""

import math
from collections.abc import Callable, Sequence

import numpy as np

from riskgraph.compute.driver.ledger import Ledger
from riskgraph.compute.driver.requests import Request, Routine
from riskgraph.compute.planning.budget import Cost

# How the time of a fit grows with its rows: until that shows, and at most, as for kernel machines.
_UNKNOWN_POWER, _HIGHEST_POWER = 0.5, 2.5
# A power that was measured on fewer rows may be too low by so much.
_DOUBT = 0.6
# Of the time that is left, no pilot is begun that would take more than the first share. Fits that take
# under the second, even at the worst, need no closer look.
_LONGEST_PILOT, _AFFORDABLE = 0.15, 0.25
# Below this, a fit's time is mostly overhead and noise, and shows nothing of its growth.
_SHORTEST_TIMED = 0.02
# A fit whose time is in proportion to the rows needs no smaller pilot than this.
_ROWS_IF_PROPORTIONAL = 10_000


def foretell(
    recipes: Sequence[int],
    ledger: Ledger,
    duration: Callable[[Cost], float],
    time_left: Callable[[], float],
    is_proportional: bool = False,
) -> Routine[list[Cost | None]]:
    """The cost of each recipe, or None if no pilot shows it. `duration` is that of all its real fits.

    Recipes that follow one which clearly costs too much are left out.
    """
    pilots = {train: len(ledger.index.training_sets[train].rows) for train in ledger.index.pilots}
    if is_proportional:
        least = max((rows for rows in pilots.values() if rows <= _ROWS_IF_PROPORTIONAL), default=0)
        pilots = {train: rows for train, rows in pilots.items() if rows >= least}
    last: list[Cost | None] = [None] * len(recipes)
    for train, rows in pilots.items():
        left, doubtful = time_left(), []
        for place, cost in enumerate(last):
            if cost is not None and duration(_at_worst(cost, is_proportional)) <= _AFFORDABLE * left:
                continue
            if left <= 0 or (cost is not None and cost.on(rows) > _LONGEST_PILOT * left):
                del last[place + 1 :]
                break
            doubtful.append(place)
        if not doubtful:
            break
        yield Request(np.array([train]), np.array([recipes[place] for place in doubtful]))
        for place in doubtful:
            # One that failed may only lack rows.
            if not math.isnan(seconds := float(ledger.seconds[train, recipes[place]])):
                last[place] = Cost(seconds, rows, _power(last[place], seconds, rows))
    highest = 1 if is_proportional else _HIGHEST_POWER
    return [each and each._replace(power=min(max(1, each.power), highest)) for each in last]


def _power(before: Cost | None, seconds: float, rows: int) -> float:
    """How the time has grown. While it is mostly overhead, that is far slower than it will."""
    if before is None or seconds < _SHORTEST_TIMED:
        return _UNKNOWN_POWER
    power = math.log(seconds / max(before.seconds, 1e-6)) / math.log(rows / before.rows)
    return min(max(power, _UNKNOWN_POWER), _HIGHEST_POWER)


def _at_worst(cost: Cost, is_proportional: bool) -> Cost:
    return cost._replace(power=1 if is_proportional else 2 if cost.power < 0.8 else cost.power + _DOUBT)
