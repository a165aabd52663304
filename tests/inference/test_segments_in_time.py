"""Each of a run's models has errors of its own, and so is one trial of a simulation."""

import numpy as np
import pytest
from scipy import signal

import riskgraph as rg

ROWS, TRIALS = 3600, 150
QUARTER = np.arange(ROWS) // 6 % 4


def lasting(random, correlation):
    shocks = random.normal(size=(ROWS + 3000, TRIALS)) * np.sqrt(1 - correlation**2)
    return signal.lfilter([1], [1, -correlation], shocks, axis=0)[3000:]


def covered(table, value, low="low", high="high"):
    return ((table[low] <= value) & (value <= table[high])).mean()


@pytest.mark.slow
@pytest.mark.parametrize(
    ("drift", "correlation", "noise", "least"),
    [(0, 0, 1, 0.9), (0.4, 0.5, [2, 0.5, 0.5, 0.5], 0.85), (0.4, 0.8, 1, 0.82)],
    ids=["independent", "a noisy segment hides the drift", "a short memory hides it"],
)
def test_segments_that_span_a_drifting_series_are_covered(
    evaluate, replayer, drift, correlation, noise, least
):
    random, scales = np.random.default_rng(0), np.resize(noise, 4)[QUARTER, None]
    # Every model's absolute loss has a mean of 20, and that of `steady` is always 20.
    losses = 20 + drift * lasting(random, 0.998) + scales * lasting(random, correlation)
    y = random.normal(size=ROWS) / 1e6
    data = rg.Data(np.column_stack([losses, np.full(ROWS, 20)]), y, time=np.arange(ROWS))
    trials = [f"m{trial}" for trial in range(TRIALS)]
    models = {name: replayer()(column) for column, name in enumerate([*trials, "steady"])}
    run = evaluate(data, models, estimate=rg.Sequential(6), loss="absolute")

    own = run.estimate(by=QUARTER).xs("0", level="segment").loc[trials]
    pairs = run.compare(against="steady", by=QUARTER).query("segment == '0'")
    shares = [covered(run.estimate().loc[trials], 20), covered(own, 20), covered(pairs, 0)]
    shares.append(covered(own, -20, "gain_low", "gain_high"))
    print(np.round(shares, 2))
    assert min(shares) >= least
    if not drift:  # independent rows pay nothing for it
        widths = (own["high"] - own["low"]) * np.sqrt(own["rows"])
        assert widths.median() == pytest.approx(2 * 1.96, rel=0.05)
