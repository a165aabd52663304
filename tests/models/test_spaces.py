import tracemalloc
from itertools import islice

import numpy as np
import pytest
from scipy import stats
from sklearn.linear_model import Ridge
from sklearn.model_selection import ParameterGrid

import riskgraph as rg


def test_a_grid_has_scikit_learns_order():
    grid = [{"b": [1, 2, 3], "a": range(2), "c": np.array([0.5, 1.5])}, {}, {"a": (7, 8)}]
    assert rg.Grid(Ridge(), grid).settings(0) == list(ParameterGrid(grid))


@pytest.mark.parametrize("kind", [rg.Grid, rg.Sample, rg.Tune])
def test_a_long_range_is_never_listed(kind):
    values = range(5, 10**7, 3)
    list(kind(Ridge(), {"max_iter": range(3)}).draw(0))  # for its imports
    tracemalloc.start()
    drawn = [each["max_iter"] for each in islice(kind(Ridge(), {"max_iter": values}).draw(0), 5)]
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 2e6
    assert len({each for each in drawn if each in values}) == 5


@pytest.mark.parametrize(
    ("distribution", "kind"),
    [
        (stats.rv_discrete(values=([0.25, 0.5, 1.0], [0.3, 0.3, 0.4])), float),
        (stats.rv_discrete(values=([2, 4, 8], [0.3, 0.3, 0.4])), int),
        (stats.poisson(3, loc=0.5), float),
        (stats.poisson(3), int),
    ],
)
def test_tune_draws_a_discrete_distributions_own_values(distribution, kind):
    drawn = [each["alpha"] for each in rg.Tune(Ridge(), {"alpha": distribution}).draw(0)]
    assert all(type(each) is kind and distribution.pmf(each) > 0 for each in drawn)
    assert len(set(drawn)) > 1


def test_tune_learns_to_avoid_what_fails(evaluate):
    noise = np.random.default_rng(0).normal(size=(40, 9))
    data, tune = rg.Data(noise[:, 1:], noise[:, 0]), rg.Tune(Ridge(), {"alpha": stats.uniform(-7, 10)}, n=50)
    failed = evaluate(data, tune, select=rg.Holdout()).failures
    assert 3 < len(failed) < 20  # drawn at random, 35 would
