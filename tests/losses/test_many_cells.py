"""Losses of many targets are summed a few rows at a time, and are still scikit-learn's."""

import numpy as np
import pandas as pd
import pytest
from sklearn import metrics

from riskgraph.describe.data.targets import SEVERAL_NUMBERS, Truth
from riskgraph.describe.losses.base import Outputs
from riskgraph.describe.losses.resolve import as_loss

METRICS = {
    "squared": metrics.mean_squared_error,
    "rmse": metrics.root_mean_squared_error,
    "absolute": metrics.mean_absolute_error,
    "r2": lambda *given, **options: 1 - metrics.r2_score(*given, **options),
}


@pytest.mark.parametrize("weights", [None, np.arange(101.0) % 3])
@pytest.mark.parametrize("name", METRICS)
def test_risks_are_scikit_learns_and_the_same_in_any_company(name, weights):
    values, *predictions = np.random.default_rng(0).normal(size=(3, 101, 900))
    truth = Truth(SEVERAL_NUMBERS.name, values, weights, targets=pd.RangeIndex(900))
    loss, outputs = as_loss(name, truth), Outputs(np.array(predictions))
    wanted = [METRICS[name](values, p, sample_weight=weights, multioutput="raw_values") for p in predictions]
    np.testing.assert_allclose(loss.target_risks(truth, outputs), wanted, rtol=1e-12)
    np.testing.assert_allclose(risks := loss.risks(truth, outputs), np.mean(wanted, axis=1), rtol=1e-12)
    assert loss.risks(truth, outputs[1:]) == risks[1]
