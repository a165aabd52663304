"""The shortcut by which many rows spare a notice's test gives that test's answer."""

import numpy as np
import pytest
from sklearn.linear_model import LinearRegression

import riskgraph as rg
from riskgraph.conclude.checks import baselines


@pytest.mark.parametrize(("slope", "is_doubtful"), [(0.0, True), (0.9, False)])
def test_only_a_gain_that_the_folds_leave_open_is_tested_on_the_rows(slope, is_doubtful, client, monkeypatch):
    x, noise = np.random.default_rng(0).normal(size=(2, 100_000))
    tested, pair_tests = [], baselines.pair_tests
    monkeypatch.setattr(baselines, "pair_tests", lambda *given: tested.append(given) or pair_tests(*given))
    data = rg.Data(x[:, None], slope * x + noise)
    run = rg.evaluate(data, LinearRegression(), estimate=rg.KFold(5), client=client)
    assert ("no_better_than_baseline" in run.notices.code.tolist()) == is_doubtful
    assert is_doubtful or not tested
