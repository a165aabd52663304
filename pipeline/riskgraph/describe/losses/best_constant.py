"""The best prediction that ignores the features."""

from typing import Any

import numpy as np
from scipy.optimize import minimize_scalar

from riskgraph.describe.data.truth import Truth
from riskgraph.describe.losses.base import Loss
from riskgraph.describe.losses.outputs import Outputs

_QUANTILES_TRIED = 17


def best_constant(loss: Loss, truth: Truth) -> Any:
    """A class's position, or a number. It is the commonest class or the mean unless another does better."""

    def risk(value: Any) -> float:
        with np.errstate(all="ignore"):
            found = loss.risks(truth, Outputs(np.full((1, len(truth)), value)))[0]
        return np.inf if np.isnan(found) else found

    if truth.class_count:
        weights = truth.class_weights()
        usual, *others = np.argsort(-weights, kind="stable")[: np.count_nonzero(weights)].astype(np.int32)
        best = min(others, key=risk, default=usual)
    else:
        usual = truth.mean(truth.values)
        tried = np.unique(np.quantile(truth.values, np.linspace(0, 1, _QUANTILES_TRIED)))
        place = int(np.argmin([risk(each) for each in tried]))
        low, high = tried[max(place - 1, 0)], tried[min(place + 1, len(tried) - 1)]
        between = minimize_scalar(risk, bounds=(low, high), options={"xatol": 1e-6 * (high - low)}).x
        best = min(tried[place], between, key=risk)
    ours, theirs = risk(best), risk(usual)
    return best if ours < theirs and not np.isclose(ours, theirs, rtol=1e-10, atol=0) else usual
