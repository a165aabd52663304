"""The error of a risk from its rows or groups, of which there are many more than splits."""

from typing import Any, NamedTuple

import numpy as np
from scipy import special

from riskgraph.conclude.inference.contrast import Contrasts
from riskgraph.conclude.inference.formulas import Inference, corrected_t
from riskgraph.conclude.stats.spread import Spread, spread_from_variance

# The least multiple of the jackknife's variance that cross-validation gets, for what rows cannot show of how
# the fits vary. These and the next are set by benchmarks/calibration.py.
_LEAST_FOR_TESTS, _LEAST_OTHERWISE = 1.15, 1.5
# The share of the variance between a row's repeats that counts, once scaled up to all the training rows.
_INSTABILITY = 0.6


class _Variances(NamedTuple):
    used: Any
    # Nadeau and Bengio's, if the splits' risks vary only as their rows explain.
    corrected: Any


def _variances(contrasts: Contrasts) -> _Variances:
    of_units, of_cells, repeats = contrasts.jackknife
    if contrasts.design.kind == "holdout":
        return _Variances(of_units, of_units)
    ratio = contrasts.test_over_train
    corrected = (1 + contrasts.risks.shape[1] * ratio) * of_cells
    if repeats == 1:
        return _Variances(corrected, corrected)
    between_repeats = (repeats * of_cells - of_units) * repeats / (repeats - 1)
    least = _LEAST_FOR_TESTS if contrasts.is_paired and not contrasts.design.has_groups else _LEAST_OTHERWISE
    widened = np.maximum(least * of_units, of_units + _INSTABILITY * (1 + 1 / ratio) * between_repeats)
    return _Variances(np.minimum(widened, corrected), corrected)


def jackknife_t(contrasts: Contrasts) -> Spread:
    """Only a learner whose losses change from one repeat to the next pays the corrected t's full price."""
    centres, units = contrasts.centres, contrasts.units
    df = units.worth - 1 if contrasts.is_paired else units.cautious_df
    return spread_from_variance(centres, _variances(contrasts).used, df, contrasts.risks)


def splits_differ_more(contrasts: Contrasts, found: Inference) -> np.ndarray:
    """Whether the splits' risks vary more than their rows explain, as when fits or whole folds differ."""
    of_splits = corrected_t(contrasts)
    level = 0.05
    if contrasts.jackknife.repeats == 1 and contrasts.design.kind == "folds":
        # No repeats show how the fits vary, so a milder excess counts. A score's pseudo-values overstate its
        # variance on small folds, which covers that.
        level = 0.2 if contrasts.design.loss.by_row else 0.01
    chance = special.chdtri(of_splits.df, level) / of_splits.df
    return np.square(of_splits.se) > chance * np.where(np.isnan(found.se), 0, _variances(contrasts).corrected)
