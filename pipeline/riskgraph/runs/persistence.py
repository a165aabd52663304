"""Whether losses stay alike for so long that the long-run interval is too narrow."""

import numpy as np

from riskgraph.runs.evidence import Evidence, valid_spreads
from riskgraph.runs.sheet import Scored, Sheet

# Below this, simulated intervals for squared losses covered less than 92%.
_ENOUGH_POINTS = 150
_LEAST_CORRELATION = 0.35


def few_independent_times(sheet: Sheet, scored: Scored, column: int) -> tuple[int, int] | None:
    """The tested time points and how many independent ones they are worth, if that is too few."""
    if valid_spreads(sheet, scored)[:1] != ["long_run"]:
        return None
    points = np.unique(sheet.sample_times, return_inverse=True)[1]
    rows, shares = Evidence(sheet, scored, column).rows, sheet.row_shares()
    with np.errstate(all="ignore"):
        deviations = np.bincount(points, shares * (rows - np.average(rows, weights=shares)))
        correlation = deviations[1:] @ deviations[:-1] / (deviations @ deviations)
    count = len(deviations)
    if not correlation > max(_LEAST_CORRELATION, 3 / np.sqrt(count)):
        return None
    worth = max(1, round(count * (1 - correlation) / (1 + correlation)))
    return (count, worth) if worth < _ENOUGH_POINTS else None
