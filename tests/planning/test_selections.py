import numpy as np
import pytest
from sklearn.linear_model import Ridge

import riskgraph as rg
from riskgraph.compute.planning.plan import make_plan
from riskgraph.compute.planning.split_index import SplitIndex
from riskgraph.compute.planning.study import make_study


def sequential_plan(rows, scheme, **options):
    X = np.random.default_rng(0).normal(size=(rows, 2))
    data = rg.Data(X, X.sum(axis=1), time=np.arange(rows))
    return make_plan(make_study(data, Ridge(), select=rg.SameFolds(), estimate=scheme, **options))


@pytest.mark.parametrize("gap", [0, 3, 15])
@pytest.mark.parametrize("loss", ["squared", "r2"])
def test_a_selection_in_time_has_every_earlier_test_row_that_is_known_and_no_other(gap, loss):
    plan = sequential_plan(120, rg.Sequential(5, gap=gap), loss=loss)
    every = np.concatenate([split.test.positions() for split in plan.selection_splits.splits])
    for split, selection in zip(plan.outer.splits, plan.inner, strict=True):
        used = [plan.index.splits[number].rows.positions() for number in selection.split_numbers]
        assert np.concatenate(used).tolist() == every[every <= split.train.positions().max()].tolist()


def test_planning_adds_each_block_a_fixed_number_of_times(monkeypatch):
    added, add = [], SplitIndex.add
    monkeypatch.setattr(SplitIndex, "add", lambda *given, **named: added.append(1) or add(*given, **named))
    sequential_plan(1000, rg.Sequential(200))
    assert len(added) <= 4 * 200
