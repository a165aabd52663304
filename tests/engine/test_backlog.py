"""How a group of several fits is divided. The times are made up."""

import pytest
from sklearn.datasets import make_regression
from sklearn.ensemble import RandomForestRegressor

import riskgraph as rg
from riskgraph.compute.engine.backlog import Backlog
from riskgraph.compute.engine.placement import ORDINARY, Placement
from riskgraph.compute.fitting.result import FitResult
from riskgraph.compute.fitting.scoring import Withheld
from riskgraph.compute.fitting.sharing import plan_sharing
from riskgraph.compute.fitting.workload import Extent, make_workload
from riskgraph.compute.planning.plan import make_plan
from riskgraph.compute.planning.study import make_study
from riskgraph.describe.models.keying.fingerprint import Fingerprints


def backlog_of(placement, folds=1):
    """A forest of two sizes and nine depths, on some training sets."""
    grid = rg.Grid(RandomForestRegressor(), {"n_estimators": [5, 10], "max_depth": range(1, 10)})
    index = make_plan(make_study(rg.Data(*make_regression(40, 2)), grid, estimate=rg.KFold(20))).index
    workload = make_workload(index, plan_sharing(dict(enumerate(index.recipes)), Fingerprints(), True))
    backlog, rest = Backlog(placement), (list(range(18)), frozenset(), Extent(), Withheld())
    backlog.add(workload, [workload.job(train, *rest) for train in range(folds)])
    return backlog


@pytest.mark.parametrize(
    ("placement", "threads", "seconds", "depths"),
    [
        (Placement(), 1, 0.1, [1, 8]),
        (Placement(), 1, 5, [1, 3, 3, 2]),
        (Placement(), 2, 0.1, [1, 4, 2, 1, 1]),
        (Placement(), 64, 0.1, [1] * 9),
        (Placement(), 64, 1e-4, [1, 8]),
        (Placement(timeout=60), 1, 1, [1] * 9),
        (Placement(deadline=60), 1, 1, [1] * 9),
    ],
)
def test_depths_stay_together_unless_that_costs_time(placement, threads, seconds, depths):
    backlog, taken = backlog_of(placement), []
    while backlog.groups:
        task = backlog.take(threads, 1.0, ORDINARY)
        backlog.settle(task, [[FitResult(0, recipe, seconds) for recipe in task.recipes]])
        taken += task.jobs[0].groups
    assert [len(group) for group in taken] == [2 * count for count in depths]
    assert sorted(sum(taken, ())) == list(range(18))
    assert backlog.fits == 0


def test_a_first_task_has_one_depth_however_many_groups_wait():
    assert len(backlog_of(Placement(), folds=20).take(1, 1.0, ORDINARY).recipes) == 2
