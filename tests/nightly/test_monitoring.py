import importlib.util
from pathlib import Path

import numpy as np
import pytest

from riskgraph.conclude.stats import monitoring

_spec = importlib.util.spec_from_file_location(
    "nightly_simulation", Path(__file__).parents[2] / "benchmarks" / "nightly_simulation.py"
)
simulation = importlib.util.module_from_spec(_spec)
_spec.loader.exec_module(simulation)


def test_evidence_is_the_sum_over_accounts_of_their_products():
    excess = np.random.default_rng(0).uniform(-1, 2, (4, 3))
    wealth = monitoring.no_wealth()
    for step, night in enumerate(excess):
        wealth = monitoring.advance(wealth, step, night)
    shares = [365 / (365 + step) - 365 / (366 + step) for step in range(4)]
    expected = np.mean(
        [sum(s * np.prod(1 + bet * excess[i:]) for i, s in enumerate(shares)) for bet in monitoring.BETS]
    )
    assert np.exp(monitoring.log_evidence(wealth)) == pytest.approx(expected)


def alarm_share(observations, years=400, nights=100):
    wealth, alarmed = monitoring.no_wealth(years), np.zeros(years, bool)
    for step in range(nights):
        wealth = monitoring.advance(wealth, step, observations(years))
        alarmed |= monitoring.log_evidence(wealth) >= np.log(20)
    return alarmed.mean()


def test_a_risk_exactly_at_the_limit_keeps_villes_bound():
    random, scale = np.random.default_rng(0), monitoring.Scale(0, 0.1, 1)
    assert alarm_share(lambda years: monitoring.excesses(random.random((years, 20)) < 0.1, scale)) <= 0.05


def test_rows_that_move_together_must_be_one_observation():
    random, scale = np.random.default_rng(0), monitoring.Scale(0, 0.1, 1)

    def rows(years):
        return monitoring.excesses(random.random((years, 20)) < random.beta(0.2, 1.8, (years, 1)), scale)

    def pooled(years):
        return monitoring.by_unit(rows(years).ravel(), np.ones(years * 20), np.arange(years).repeat(20), 1)[
            :, None
        ]

    assert alarm_share(rows) > 0.5
    assert alarm_share(pooled) <= 0.05
    assert monitoring.move_together(rows(30).ravel(), np.arange(30).repeat(20))
    assert not monitoring.move_together(random.random(600), np.arange(30).repeat(20))


def test_healthy_years_rarely_alarm_though_the_promoted_risk_is_an_estimate():
    assert simulation.false_alarm_share(simulation.errors(0.1), years=200, promoted_on=500, margin=0) <= 0.05


@pytest.mark.parametrize("night", [1, 200])
def test_a_doubled_error_rate_is_caught_within_15_nights(night):
    assert simulation.median_delay(simulation.errors(0.1), simulation.errors(0.2), night, years=60) <= 15


def test_one_wild_loss_is_no_alarm():
    scale = monitoring.make_scale(np.array([0.5, 1.5, 4]), 1, 1.2, None, 0, None)
    wealth = monitoring.advance(monitoring.no_wealth(), 0, monitoring.excesses([1, np.inf], scale))
    assert monitoring.log_evidence(wealth) < 0
