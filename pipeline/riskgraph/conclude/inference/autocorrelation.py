"""Whether losses stay alike for so long that the tested period cannot show how they vary."""

import numpy as np

from riskgraph.conclude.inference.contrast import RunContrasts
from riskgraph.conclude.inference.design import design_of
from riskgraph.describe.losses.influences import influence_of
from riskgraph.keep.results.scheme_results import SchemeResults, Scored

_ENOUGH_POINTS = 40
_LEAST_CORRELATION = 0.35


def few_independent_times(results: SchemeResults, scored: Scored, column: int) -> tuple[int, int] | None:
    """The tested time points and how many independent ones they are worth, if that is too few."""
    design = design_of(results, scored)
    # Other scores have one pseudo-value for each block of time, which would look like persistence.
    if not design.is_series or not (scored.facts.by_row or influence_of(scored.facts)):
        return None
    points = np.unique(results.sample_times, return_inverse=True)[1]
    (rows,), shares = RunContrasts(results, scored, design, np.array([[column]])).rows, results.row_shares()
    with np.errstate(all="ignore"):
        deviations = np.bincount(points, shares * (rows - np.average(rows, weights=shares)))
        correlation = deviations[1:] @ deviations[:-1] / (deviations @ deviations)
    count = len(deviations)
    if not correlation > max(_LEAST_CORRELATION, 3 / np.sqrt(count)):
        return None
    worth = max(1, round(count * (1 - correlation) / (1 + correlation)))
    return (count, worth) if worth < _ENOUGH_POINTS else None
