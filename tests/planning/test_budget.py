import datetime

import numpy as np
import pytest
from sklearn.linear_model import Ridge

import riskgraph as rg
from riskgraph.compute.planning.budget import Cost, start_budget

DATA = rg.problems.Friedman(inputs=5).sample(60)


@pytest.mark.parametrize(
    "given", [600, 600.0, "600", "10min", "10 minutes", "600s", datetime.timedelta(minutes=10)]
)
def test_a_budget_is_seconds_or_a_length_of_time(given):
    assert start_budget(given).seconds == 600


@pytest.mark.parametrize("given", [0, -1, "soon", "", True, np.inf, np.nan, "-5min", [60], "1.2.3"])
def test_other_budgets_are_refused(given):
    with pytest.raises(rg.InputError, match="budget must be a positive number of seconds"):
        rg.plan(DATA, Ridge(), budget=given)


@pytest.mark.parametrize("cores", [1, 2, 5, 40])
def test_a_duration_lies_between_those_of_the_best_and_worst_orders_of_the_fits(cores):
    random = np.random.default_rng(cores)
    sizes = random.integers(1, 100, 30)
    ends = []
    for order in (np.sort(sizes), np.sort(sizes)[::-1], *(random.permutation(sizes) for _ in range(50))):
        busy = np.zeros(cores)
        for size in order:
            busy[busy.argmin()] += size**2
        ends.append(busy.max())
    assert 0.75 * max(ends) <= Cost(1, 1, 2).of(sizes).duration(cores) <= 1.5 * min(ends)
