import math

import numpy as np
import pytest
from scipy import signal, stats

from riskgraph.conclude.stats import among_many
from riskgraph.conclude.stats.among_many import bias_corrected_risk, confidence_set

pytestmark = pytest.mark.filterwarnings("error")

ROWS = np.arange(100)
LOSSES = np.random.default_rng(0).normal([[2.0], [2.1], [2.3], [2.4], [4.0]], size=(5, 100))


def corrected(losses, units=ROWS, weights=None):
    return bias_corrected_risk(losses, units, weights, 0.95, seed=0, draws=300)


def p_values(losses, units=ROWS, weights=None):
    return confidence_set(losses, units, weights, seed=0, draws=300)


both_methods = pytest.mark.parametrize("method", [corrected, p_values])


def test_the_best_of_fifty_coins_is_still_a_coin():
    studies = np.random.default_rng(1).integers(2, size=(40, 50, 100))
    risk, low, high = np.transpose([corrected(losses) for losses in studies])
    assert studies.mean(axis=2).min(axis=1).mean() < 0.41
    assert risk.mean() == pytest.approx(0.5, abs=0.015)
    assert np.mean((low < 0.5) & (high > 0.5)) >= 0.9


def test_a_clear_winner_keeps_its_weighted_risk():
    losses, weights = np.array([ROWS + 500, ROWS]), ROWS + 1
    assert corrected(losses, weights=weights)[0] == pytest.approx(np.average(ROWS, weights=weights), rel=0.01)


@both_methods
def test_repeats_of_a_row_add_no_information(method):
    assert method(np.tile(LOSSES, 3), np.tile(ROWS, 3)) == pytest.approx(method(LOSSES))


@both_methods
def test_weightless_rows_do_not_count(method):
    assert method(LOSSES, weights=ROWS < 60) == pytest.approx(method(LOSSES[:, :60], ROWS[:60]))


@both_methods
def test_batches_do_not_change_the_result(method, monkeypatch):
    at_once = method(LOSSES)
    monkeypatch.setattr(among_many, "CELLS_IN_BATCH", 700)
    assert method(LOSSES) == pytest.approx(at_once)


@pytest.mark.parametrize("failure", [math.nan, math.inf])
def test_a_failed_candidate_takes_no_part(failure):
    losses = np.vstack([np.where(ROWS == 3, failure, 0), LOSSES])
    assert corrected(losses) == pytest.approx(corrected(LOSSES))
    assert p_values(losses) == pytest.approx([math.nan, *p_values(LOSSES)], nan_ok=True)


def test_too_little_to_resample():
    assert np.isnan(corrected(LOSSES, np.zeros(100, dtype=int))).all()
    assert corrected(np.full((2, 100), 0.1)) == pytest.approx((0.1, math.nan, math.nan), nan_ok=True)
    assert (p_values(LOSSES, np.zeros(100, dtype=int)) == 1).all()


def test_a_set_of_two_is_the_paired_test():
    losses = np.random.default_rng(2).normal([[0.0], [0.15]], size=(2, 200))
    found = confidence_set(losses, np.arange(200), None, seed=0, draws=5000)
    assert sorted(found) == pytest.approx([stats.ttest_rel(*losses).pvalue, 1], abs=0.02)


@pytest.mark.parametrize("own_noise", [1, 1e-4])
def test_the_set_equals_plain_stepwise_elimination(own_noise, monkeypatch):
    monkeypatch.setattr(among_many, "_CANDIDATES_IN_BLOCK", 5)
    losses = np.random.default_rng(3).normal(np.linspace(0, 0.5, 12)[:, None], size=(12, 100))
    # Two families, whose members are nearly the same if their own noise is small.
    losses = own_noise * losses + (LOSSES - LOSSES.mean(axis=1, keepdims=True))[np.arange(12) % 2]
    risks = losses.mean(axis=1)
    errors = next(among_many.times_drawn(100, 300, seed=0)) @ losses.T / 100 - risks
    expected, remaining, running = np.ones(12), list(range(12)), 0
    while len(remaining) > 1:
        null = errors[:, remaining, None] - errors[:, None, remaining]
        se = np.sqrt(np.mean(null**2, axis=0)) + np.eye(len(remaining))
        gaps = np.subtract.outer(risks[remaining], risks[remaining]) / se
        observed = stats.norm.isf(stats.t.sf(gaps.max() * math.sqrt(99 / 100), 99))
        running = max(running, (1 + np.sum((null / se).max(axis=(1, 2)) >= observed)) / 301)
        expected[remaining.pop(gaps.max(axis=1).argmax())] = running
    assert p_values(losses) == pytest.approx(expected)


def test_copies_and_order_change_no_p_value():
    order = [2, 4, 0, 2, 1, 3, 0]
    assert (p_values(LOSSES[order]) == p_values(LOSSES)[order]).all()


def test_rounding_is_no_gap_but_a_constant_one_is():
    found = p_values([LOSSES[0], LOSSES[0] * (1 + 1e-15), LOSSES[0] + 0.01, LOSSES[0] * 1e200])
    assert found == pytest.approx([1, 1, 1 / 301, 1 / 301])
    assert p_values([np.zeros(100), np.ones(100)]) == pytest.approx([1, 1 / 301])


def test_blocks_keep_equal_candidates_in_the_set_under_autocorrelation():
    studies = signal.lfilter([1], [1, -0.6], np.random.default_rng(4).normal(size=(100, 3, 400)))

    def false_exclusions(block):
        return np.mean([p_values(losses, np.arange(400) // block).min() < 0.05 for losses in studies])

    assert false_exclusions(block=20) < 0.15
    assert false_exclusions(block=1) > 0.4


def test_few_units_do_not_shrink_the_set():
    studies = np.random.default_rng(6).normal(size=(200, 5, 10))
    assert np.mean([p_values(losses, ROWS[:10]).min() < 0.05 for losses in studies]) < 0.09


def test_three_hundred_candidates_are_sorted_out():
    is_poor = np.arange(300) >= 10
    found = p_values(np.random.default_rng(5).normal(2.0 * is_poor[:, None], size=(300, 100)))
    assert found[is_poor].max() == 1 / 301 < found[~is_poor].min()
