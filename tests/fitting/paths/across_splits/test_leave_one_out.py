import numpy as np
from sklearn.linear_model import Ridge

import riskgraph as rg
from fitting.paths.oracle import make_problem
from fitting.whole_plan import WholePlan
from riskgraph.compute.fitting.paths.ridge import RidgePath


def wide_plan():
    """With more columns than rows, which cross-products do not serve."""
    problem = make_problem(rows=12, columns=20, weights="positive")
    data = rg.Data(problem.X, problem.y, weights=problem.weights)
    return WholePlan(data, rg.Grid(Ridge(), {"alpha": [0.1, 10]}), estimate=rg.LeaveOneOut())


def test_ridge_leaves_one_out_without_refitting(monkeypatch):
    plan = wide_plan()
    results, cut = plan.fit_without_cutting(monkeypatch)
    plan.check(results)
    assert not cut
    plan.assert_same_bits_in_any_order()


def test_a_closed_form_that_raises_is_tried_once_and_reported_for_every_fit(monkeypatch):
    calls = []
    monkeypatch.setattr(RidgePath, "leave_one_out", lambda *_: calls.append(1) or np.zeros(3))
    for result in wide_plan().fit().values():
        assert result.recipes == [0, 1]
        assert result.path_errors[1].startswith("LeaveOneOutPath raised ValueError: leave_one_out must")
    assert calls == [1]
