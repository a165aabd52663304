"""The risk of a fit's predictions if they had nothing to do with the truth, for the .632+ estimate."""

from dataclasses import replace

import numpy as np

from riskgraph.describe.data.truth import Truth
from riskgraph.describe.losses.base import Loss, RowLoss
from riskgraph.describe.losses.outputs import Outputs

_MOST_TRUTHS = 1000


def no_information(loss: Loss, truth: Truth, outputs: Outputs) -> np.ndarray:
    """For each candidate, the mean loss over all pairings of a truth with a prediction; NaN if there is none.

    Past 1,000 distinct truths, evenly spaced quantiles stand for them.
    """
    if not isinstance(loss, RowLoss) or not truth.kind.has_target:
        return np.full(len(outputs), np.nan)
    values, codes = np.unique(truth.values, return_inverse=True)
    shares = np.bincount(codes, truth.weights) / truth.total_weight
    if loss.name in ("squared", "rmse"):
        centre = shares @ values
        return truth.mean(np.square(outputs.prediction - centre)) + shares @ np.square(values - centre)
    if len(values) > _MOST_TRUTHS and not truth.class_count:
        levels = (np.arange(_MOST_TRUTHS) + 0.5) / _MOST_TRUTHS
        values = np.quantile(values, levels, weights=shares, method="inverted_cdf")
        shares = np.full(_MOST_TRUTHS, 1 / _MOST_TRUTHS)
    means = [truth.mean(loss.rows(replace(truth, values=np.full(len(truth), v)), outputs)) for v in values]
    return shares @ np.array(means)
