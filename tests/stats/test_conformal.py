"""Conformal limits on simulated predictions. With -s, it prints the figures of docs/methods.md."""

import math

import numpy as np
import pytest
from scipy import signal, special

from riskgraph.conclude.stats.conformal import conformal_limits, target_range
from riskgraph.conclude.stats.error_band import Errors


def draw(case, random, rows):
    x, noise = random.normal(size=(2, rows))
    predicted, weights, units = np.exp(x), np.ones(rows), np.arange(rows)
    y = predicted * np.exp(0.7 * noise - 0.245)
    if case == "gamma":
        y = predicted * random.gamma(2, 0.5, rows)
    elif case == "counts":
        y = random.poisson(predicted := 2 * predicted)
    elif case == "zeros":
        chance = special.expit(x - 1)
        y, predicted = y * (random.random(rows) < chance), predicted * chance
    elif case == "shares":
        predicted = special.expit(1.5 * x)
        y = random.beta(8 * predicted, 8 * (1 - predicted))
    elif case in ("signed", "even"):
        predicted, y = 3 * x, 3 * x + noise * (0.2 + abs(x) if case == "signed" else 1)
    elif case == "linear":
        predicted = 1.65 + 1.65 * x
    elif case == "constant":
        predicted = np.full(rows, 1.65)
    elif case == "tree":
        predicted = np.exp(x.round().clip(-2, 2))
    elif case == "groups":
        units = units // 10
        y = predicted * np.exp(0.5 * random.normal(size=rows)[units] + 0.4 * noise)
    elif case == "weights":
        weights = np.where(random.random(rows) < 0.3, 5.0, 1)
        y = predicted * np.exp(0.3 * noise * np.sqrt(weights))
    elif case == "time":
        y = predicted * np.exp(signal.lfilter([0.3], [1, -0.8], noise))
    return Errors(predicted, y.astype(float), weights, units)


def limits_of(errors, has_time=False, level=0.9):
    rows = len(errors.truth)
    ends = target_range(errors.truth, has_time)
    return conformal_limits(errors, level, ends, rows, np.arange(rows) if has_time else None)[0]


CASES = ["log-normal", "gamma", "counts", "zeros", "shares", "signed", "even", "linear", "constant", "tree"]


@pytest.mark.parametrize("case", [*CASES, "groups", "weights", "time"])
@pytest.mark.parametrize(
    ("rows", "studies"),
    [
        pytest.param(300, 10, marks=pytest.mark.slow),
        (3000, 1),
        pytest.param(30_000, 1, marks=pytest.mark.slow),
    ],
)
def test_90_percent_limits_cover_88_to_93_and_80_in_each_tenth(case, rows, studies):
    random, overall, worst = np.random.default_rng(0), [], []
    new = draw(case, random, 30_000)
    new = new.take(np.argsort(new.predicted, kind="stable"))
    for _ in range(studies):
        low, high = limits_of(draw(case, random, rows), case == "time")(new.predicted)
        is_covered = (low <= new.truth) & (new.truth <= high)
        overall.append(np.average(is_covered, weights=new.weights))
        worst.append(np.average(is_covered.reshape(10, -1), 1, new.weights.reshape(10, -1)).min())
        assert low.min() >= 0 or case in ("signed", "even")
        assert high.max() <= 1 or case != "shares"
    print(f"\n{case} {rows}: {np.mean(overall):.1%} {np.mean(worst):.1%}")
    assert 0.88 <= np.mean(overall) <= 0.93
    assert (np.mean(worst) if rows < 1000 else min(worst)) >= 0.8


def test_even_noise_costs_little_width():
    random, predicted = np.random.default_rng(0), np.linspace(-6, 6, 50)
    widths = [np.ptp(limits_of(draw("even", random, 300))(predicted), axis=0).mean() for _ in range(10)]
    assert np.mean(widths) == pytest.approx(2 * 1.645, rel=0.05)


@pytest.mark.slow
def test_the_band_is_not_judged_on_the_errors_that_it_was_learnt_from():
    """Each group has one prediction and one error, which a band could learn by heart."""
    random, coverages = np.random.default_rng(0), []
    new = random.normal(size=(2, 5000))
    for _ in range(20):
        predicted, noise = random.normal(size=(2, 40)).repeat(25, axis=1)
        errors = Errors(predicted, predicted + noise, np.ones(1000), np.arange(1000) // 25)
        low, high = limits_of(errors)(new[0])
        coverages.append(np.mean((low <= new.sum(axis=0)) & (new.sum(axis=0) <= high)))
    assert 0.88 <= np.mean(coverages) <= 0.95


def test_the_zeros_of_rare_claims_are_covered_at_any_prediction():
    claims = np.where(np.arange(100) % 9, 0, np.arange(100.0) * 50)
    low, _ = limits_of(Errors(np.linspace(50, 400, 100), claims, np.ones(100), np.arange(100)))([10, 5000])
    assert low.tolist() == [0, 0]


RANDOM = np.random.default_rng(0)


@pytest.mark.parametrize(
    ("values", "in_time_order", "expected"),
    [
        (RANDOM.normal(size=500), False, (-math.inf, math.inf)),
        (RANDOM.poisson(0.4, 500), False, (0, math.inf)),
        (-RANDOM.exponential(size=500), False, (-math.inf, 0)),
        (RANDOM.beta(2, 5, 500), False, (0, 1)),
        (RANDOM.uniform(0, 100, 2000), False, (0, 100)),
        (RANDOM.uniform(0, 90, 500), False, (0, math.inf)),
        (RANDOM.integers(1, 6, 500), True, (1, 5)),
        (np.arange(5, 10).repeat(100), True, (0, math.inf)),
        (np.linspace(0, 100, 500), True, (0, math.inf)),
    ],
)
def test_a_range_ends_only_where_the_values_show_it(values, in_time_order, expected):
    assert target_range(values, in_time_order) == expected
