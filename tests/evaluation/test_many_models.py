"""Planning and storing a run take work in proportion to its named models."""

import sys

import numpy as np
from sklearn.linear_model import Ridge

import riskgraph as rg

X = np.random.default_rng(0).normal(size=(20, 2))


def lines_run(count, client):
    lines = 0

    def trace(frame, event, argument):
        nonlocal lines
        lines += event == "line"
        return trace if frame.f_globals.get("__name__", "").startswith("riskgraph") else None

    models, before = {f"m{number}": Ridge(number + 1) for number in range(count)}, sys.gettrace()
    sys.settrace(trace)
    try:
        rg.evaluate(rg.Data(X, X[:, 0]), models, estimate=rg.Holdout(), client=client)
    finally:
        sys.settrace(before)
    return lines


def test_four_times_the_models_run_about_four_times_the_lines(client):
    lines_run(2, client)  # what is done only once
    assert lines_run(120, client) < 4.5 * lines_run(30, client)
