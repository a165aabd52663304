"""Intervals and tests for losses that stay alike for a long time."""

import numpy as np
import pytest
from scipy import signal

import riskgraph as rg
from riskgraph.conclude.inference.estimates import estimate_arrays
from riskgraph.conclude.stats.intervals import long_run_t, persistent_t


def series(memory, *shape, seed=0):
    """With a variance of 1."""
    shocks = np.random.default_rng(seed).normal(size=(*shape[:-1], shape[-1] + 200))
    return signal.lfilter([np.sqrt(1 - memory**2)], [1, -memory], shocks)[..., 200:]


@pytest.mark.parametrize("noise", [0, 1])
def test_a_persistent_mean_is_rejected_about_one_time_in_twenty(noise):
    values = series(0.97, 1000, 400) + noise * series(0, 1000, 400, seed=1)
    usual, ours = (
        (each(values, np.arange(400)).p_value() < 0.05).mean() for each in (long_run_t, persistent_t)
    )
    assert ours < 0.07 < 0.2 < usual


def test_independent_losses_keep_the_usual_estimate():
    values = series(0, 1000, 400)
    usual, ours = (each(values, np.arange(400)) for each in (long_run_t, persistent_t))
    assert np.isclose(ours.se, usual.se).mean() > 0.98


def test_the_default_changes_by_itself_but_a_named_method_and_a_nightly_limit_do_not(replay):
    y, errors = series(0, 400, seed=1), np.column_stack([series(0.97, 400), series(0, 400, seed=2)])
    run = replay(y[:, None] + errors, y, time=np.arange(400), estimate=rg.Sequential(4))
    assert run.estimate()["method"].tolist() == ["persistent_t+", "long_run+"]
    assert run.compare()["method"].item() == "persistent_t"
    results, plain = run._contents.estimate, run.estimate(method="long_run")
    assert estimate_arrays(results, results.score(), textbook=True).high.tolist() == plain["high"].tolist()
    assert plain["se"]["a"] < run.estimate()["se"]["a"]


def test_a_score_goes_by_its_rows_unless_its_splits_differ_more(replay):
    y, errors = series(0, 400, seed=1), np.column_stack([series(0.97, 400), series(0, 400, seed=2)])
    run = replay(y[:, None] + errors, y, time=np.arange(400), estimate=rg.Sequential(10), loss="r2")
    ours, of_rows, of_splits = (
        run.estimate(method=name)["se"] for name in (None, "persistent_t", "corrected_t")
    )
    assert ours["a"] == pytest.approx(max(of_rows["a"], of_splits["a"]))
    assert ours["b"] == of_rows["b"] < of_splits["b"]


@pytest.mark.slow
def test_the_default_covers_the_squares_of_a_persistent_error(replay):
    y, covered = np.random.default_rng(1).normal(size=400), []
    for errors in series(0.97, 40, 6, 400):
        run = replay(y[:, None] + errors.T, y, time=np.arange(400), estimate=rg.Sequential(4))
        covered.append([run.estimate(method=name).eval("low < 1 < high") for name in (None, "long_run")])
    default, plain = np.mean(covered, axis=(0, 2))
    assert plain < 0.8 < 0.9 <= default
