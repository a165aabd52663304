"""The interval of the whole procedure is that of the kept model, which has more rows than the tested fits."""

import numpy as np
import pytest
from sklearn.linear_model import LinearRegression
from sklearn.neighbors import KNeighborsRegressor

import riskgraph as rg


def lows(run, **options):
    """By default, and for the tested fits."""
    found = run.estimate(**options).loc["(selected)"]
    return found["low"], run.estimate(method=found["method"], **options).loc["(selected)", "low"]


def test_it_covers_the_kept_model_where_the_learning_curve_is_steep(client):
    schemes, covered = {"select": rg.Holdout(), "estimate": rg.Holdout(0.3, refit=True)}, []
    for seed in range(15):
        X = np.random.default_rng(seed).random((9_000, 3))
        data = rg.Data(X[:3_000], X[:3_000].sum(axis=1))
        run = rg.evaluate(data, KNeighborsRegressor(1), client=client, **schemes)
        truth = np.mean((run.load_model().predict(X[3_000:]) - X[3_000:].sum(axis=1)) ** 2)
        covered.append(np.less_equal(lows(run), truth) & (truth <= run.estimate()["high"].iloc[-1]))
    allowed, plain = np.mean(covered, axis=0)
    assert allowed >= 0.93
    assert plain < 0.5


@pytest.mark.parametrize(("signal", "refit", "share"), [(0, True, 1), (9, False, 1), (9, True, 0.8)])
def test_the_allowance_is_at_most_the_share_of_the_rows(client, signal, refit, share):
    X = np.random.default_rng(0).normal(size=(200, 30))
    data = rg.Data(X[:, 1:], X[:, 0] + signal * X[:, 1])
    run = rg.evaluate(
        data, LinearRegression(), select=rg.Holdout(), estimate=rg.Holdout(refit=refit), client=client
    )
    for options in {}, {"level": 0.8}:
        low, of_tested = lows(run, **options)
        assert low == pytest.approx(share * of_tested, rel=0.02)
