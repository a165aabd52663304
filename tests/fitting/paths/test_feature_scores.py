import pickle

import numpy as np
import pytest
from sklearn.feature_selection import SelectKBest, SelectPercentile, f_classif, mutual_info_classif
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline

import riskgraph as rg
from fitting.paths.oracle import make_problem
from fitting.whole_plan import WholePlan
from riskgraph.compute.fitting.fitter import Fitter
from riskgraph.compute.fitting.sharing import plan_sharing
from riskgraph.compute.fitting.surroundings import surroundings
from riskgraph.compute.fitting.workload import Extent, make_workload
from riskgraph.describe.models.keying.fingerprint import Fingerprints

SCORED = []


def counted(X, y):
    SCORED.append(len(X))
    return f_classif(X, y)


def plan_of(score_func, form="array", counts=(1, 3, "all")):
    problem = make_problem(classes=2, columns=6, form=form)
    models = {
        "best": rg.Grid(
            make_pipeline(SelectKBest(score_func), GaussianNB()), {"selectkbest__k": list(counts)}
        ),
        "share": make_pipeline(SelectPercentile(score_func, percentile=40), GaussianNB()),
    }
    return WholePlan(rg.Data(problem.X, problem.y), models, estimate=rg.KFold(3))


@pytest.mark.parametrize("form", ["array", "frame"])
def test_all_selectors_of_a_training_set_share_one_scoring(form):
    plan = plan_of(counted, form)
    SCORED.clear()
    results = plan.fit()
    assert SCORED == [40, 40, 40]
    plan.check(results)


def test_a_scoring_by_chance_draws_what_it_would_alone():
    plan = plan_of(mutual_info_classif, counts=[2])
    plain = make_workload(
        plan.index, plan_sharing(dict(enumerate(plan.index.recipes)), Fingerprints(), False)
    )
    shared, alone = plan.fit(), plan.fit(workload=plain)
    assert all(shared[train].outputs[0].pack() == alone[train].outputs[0].pack() for train in shared)


def test_an_invalid_k_fails_alone():
    assert all(list(result.failures) == [0] for result in plan_of(f_classif, counts=[-1, 2]).fit().values())


def test_a_kept_model_is_the_plain_pipeline():
    plan = plan_of(f_classif)
    workload, rows = plan.workload(), plan.index.training_rows(0)
    with surroundings(workload.sharing.sklearn_config):
        selector, _ = pickle.loads(Fitter(workload, rows, {}).fit((1,), True, Extent())[0].model)
    train = rows.train.positions()
    assert selector.score_func is f_classif
    np.testing.assert_array_equal(
        selector.pvalues_, f_classif(workload.table.source.take(train), workload.table.y[train])[1]
    )
