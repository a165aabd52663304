"""A preset offers only the settings that the study's smallest training set can fit."""

import numpy as np
import pytest

import riskgraph as rg

X = np.random.default_rng(0).normal(size=(320, 2))


@pytest.mark.parametrize(
    ("protocol", "most"),
    [
        ({"select": rg.SameFolds(), "estimate": rg.Sequential(5)}, 51),
        ({"select": rg.KFold(2), "estimate": rg.KFold(2)}, 51),
        ({"select": rg.Holdout(0.9)}, 25),
        ({"estimate": rg.Holdout(219)}, 101),
        ({"estimate": rg.Holdout(220)}, 51),
        ({"select": rg.SameFolds(), "estimate": rg.KFold(3)}, 101),
        ({"select": rg.Halving(rg.Holdout())}, 101),
    ],
)
def test_neighbours(client, protocol, most):
    run = rg.evaluate(rg.Data(X, X[:, 0]), "neighbours", client=client, **protocol)
    assert (run.counts.failed, run.trials()["n_neighbors"].max()) == (0, most)


def test_mixture(client):
    run = rg.evaluate(rg.Data(X[:10]), "mixture", select=rg.KFold(2), client=client)
    assert (run.counts.failed, run.trials()["n_components"].max()) == (0, 4)
