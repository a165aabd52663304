"""Seeded simulations of the intervals of importance."""

import numpy as np
import pytest
from sklearn.linear_model import LinearRegression
from sklearn.tree import DecisionTreeRegressor

import riskgraph as rg

pytestmark = pytest.mark.slow
MODELS = {"linear": LinearRegression(), "tree": DecisionTreeRegressor(min_samples_leaf=3)}
ROWS, IRRELEVANT = 120, 5


def sample(seed, related):
    """Only the first column has to do with the target."""
    random, known = np.random.default_rng(seed), {}
    values = random.normal(size=(ROWS, 2 + IRRELEVANT))
    if related == "groups":
        known["groups"] = np.arange(ROWS) // 4
        values += random.normal(size=values.shape)[known["groups"]]
    if related == "time":
        known["time"] = np.arange(ROWS)
        for row in range(1, ROWS):
            values[row] += 0.5 * values[row - 1]
    return rg.Data(values[:, :-1], 3 * values[:, 0] + values[:, -1], **known)


@pytest.mark.parametrize("method", ["permute", "drop"])
@pytest.mark.parametrize(
    ("related", "estimate"),
    [(None, None), (None, rg.Holdout(0.4)), ("groups", rg.KFold(5)), ("time", rg.Sequential(4))],
    ids=["default", "holdout", "groups", "time"],
)
def test_an_irrelevant_column_is_flagged_at_most_7_percent_of_the_time(client, method, related, estimate):
    """Flagged by its interval alone, which is more often than `matters` says so."""
    options = {
        "method": method,
        "estimate": estimate,
        "client": client,
        "shuffles": {"permute": 2}.get(method),
    }
    lows = np.array(
        [rg.importance(sample(seed, related), MODELS, **options).dataset["low"] for seed in range(20)]
    )
    assert ((lows[:, :, 1:] > 0).mean(axis=(0, 2)) <= 0.07).all()
    assert (lows[:, 0, 0] > 0).mean() >= 0.7


def test_a_holdouts_interval_covers_the_closed_form(client):
    """Without noise the fit is exact, and half of the variation comes from the values that rows give."""
    options, covered = {"estimate": rg.Holdout(0.9), "shuffles": 10, "client": client}, []
    for seed in range(40):
        X = np.random.default_rng(seed).normal(size=(200, 4))
        table = rg.importance(rg.Data(X, X.sum(axis=1)), LinearRegression(), **options).table()
        covered += ((table["low"] < 2) & (table["high"] > 2)).tolist()
    assert 0.91 <= np.mean(covered) <= 0.99
