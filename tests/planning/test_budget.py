import datetime

import numpy as np
import pytest
from scipy.stats import loguniform
from sklearn.linear_model import Ridge

import riskgraph as rg
from riskgraph.compute.driver import order
from riskgraph.compute.planning import budget
from riskgraph.compute.planning.budget import Allowance, Budget, Costs, start_budget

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


def simulate(seconds, costs, workers=1, start=0.0, overhead=0.0):
    """The time at the end, and the settings tried, where `costs` gives each model's settings' seconds."""
    allowance = Allowance(Budget(seconds, 0.0), {model: len(each) for model, each in costs.items()}, 0.0)
    while True:
        by_model = {model: costs[model][:count].sum() for model, count in allowance.counts.items()}
        now = start + sum(by_model.values()) / workers + overhead * sum(allowance.counts.values())
        if not allowance.admit(now, Costs(by_model, sum(by_model.values()), 0.05 * seconds * workers, 0)):
            return now + 0.05 * seconds, allowance.counts


@pytest.mark.parametrize("options", [{}, {"workers": 16}, {"start": 20}, {"overhead": 1.0}])
@pytest.mark.parametrize("seed", range(5))
def test_it_ends_near_the_budget_when_settings_vary_in_cost(seed, options):
    random = np.random.default_rng(seed)
    costs = {"cheap": random.lognormal(-2, 0.7, 10_000), "dear": random.lognormal(0, 0.7, 10_000)}
    end, counts = simulate(100, costs, **options)
    assert 80 < end < 120
    assert counts["cheap"] > counts["dear"] > 1


def test_every_model_gets_one_setting_and_none_more_than_it_has():
    assert simulate(10, {"few": np.full(3, 0.1), "slow": np.full(9, 6.0)})[1] == {"few": 3, "slow": 1}


class Clock:
    """A second passes for every fit that is computed."""

    def __init__(self, monkeypatch):
        self.now = 0.0
        monkeypatch.setattr(budget, "time", self)
        monkeypatch.setattr(order, "time", self)
        monkeypatch.setattr(order, "_costs", self.costs)

    def monotonic(self):
        return self.now

    def costs(self, plan, pool, ledger):
        self.now = float(ledger.counts.computed)
        return Costs(dict.fromkeys(pool.makers, ledger.counts.fits), self.now, 0, 0)


@pytest.mark.parametrize("kind", [rg.Sample, rg.Tune])
def test_a_spent_budget_gives_the_run_of_a_smaller_search_and_the_next_goes_on(
    client, tmp_path, monkeypatch, kind
):
    def evaluate(n, **options):
        search = kind(Ridge(), {"alpha": loguniform(1e-3, 1e3)}, n=n)
        return rg.evaluate(
            DATA, search, select=rg.SameFolds(), estimate=rg.KFold(3), client=client, **options
        )

    tried = [0]
    for _ in range(2):
        Clock(monkeypatch)
        run = evaluate(10**7, budget=50, store=tmp_path)
        tried.append(run.selection_risk.sizes["candidate"])
        assert tried[-1] >= tried[-2] + 4
        assert (
            f"tried {tried[-1]} of 10,000,000 settings"
            in run.notices.set_index("code")["message"]["budget_spent"]
        )
    smaller = evaluate(tried[-1])
    np.testing.assert_allclose(run.risk, smaller.risk)
    assert run.best.params == pytest.approx(smaller.best.params)


def test_a_budget_limits_a_study_that_selects_nothing(client):
    grid = rg.Grid(Ridge(), {"alpha": [1, 2, 3]})
    run = rg.evaluate(
        DATA, {"ridge": grid, "base": "baseline"}, estimate=rg.KFold(3), budget=1e-6, client=client
    )
    assert run.estimate().index.tolist() == ["ridge[alpha=1]", "base"]
    assert "budget_spent" in run.notices["code"].tolist()
