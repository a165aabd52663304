from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from sklearn.datasets import load_iris
from sklearn.neighbors import KNeighborsClassifier, KNeighborsRegressor

import riskgraph as rg
from fitting.paths.oracle import make_problem
from fitting.whole_plan import WholePlan

NESTED = {"select": rg.SameFolds(), "estimate": rg.KFold(4)}
COUNTS = {"n_neighbors": [2, 7]}


def plan_of(estimator, schemes=NESTED, counts=COUNTS, rows=160, shift=0, **options):
    classes = 3 if isinstance(estimator, KNeighborsClassifier) else 0
    problem = make_problem(rows=rows, classes=classes, text=True, **options)
    return WholePlan(rg.Data(problem.X + shift, problem.y), rg.Grid(estimator, counts), **schemes)


def checked(plan, monkeypatch):
    """The training sets that needed rows of their own."""
    results, cut = plan.fit_without_cutting(monkeypatch)
    plan.check({train: results[train] for train in plan.trains[::3]})
    assert all(result.by_path == set(plan.recipes) for result in results.values())
    return cut


@pytest.mark.parametrize("kind", [KNeighborsClassifier, KNeighborsRegressor])
@pytest.mark.parametrize(
    ("settings", "options"),
    [
        ({}, {"columns": 17, "form": "frame"}),
        ({"p": 1}, {"columns": 17}),
        ({}, {"columns": 17, "features": "whole"}),
        ({}, {"features": "levels"}),
        ({"weights": "distance"}, {"features": "copies"}),
    ],
    ids=str,
)
def test_every_k_comes_from_the_wide_query_despite_ties(monkeypatch, kind, settings, options):
    assert not checked(plan_of(kind(**settings), **options), monkeypatch)


def test_ties_at_some_k_in_one_test_set_leave_the_next_set_alone(monkeypatch):
    grid = rg.Grid(KNeighborsClassifier(), {"n_neighbors": range(1, 13)})
    assert not checked(WholePlan(rg.Data(*load_iris(return_X_y=True)), grid, **NESTED), monkeypatch)


@pytest.mark.parametrize("options", [{"features": "levels"}, {"features": "copies"}, {"shift": 1e7}], ids=str)
def test_ties_that_brute_force_breaks_by_rounding_are_left_to_the_training_set(monkeypatch, options):
    assert checked(plan_of(KNeighborsClassifier(), columns=17, **options), monkeypatch)


@pytest.mark.parametrize(
    "schemes",
    [
        {"estimate": rg.LeaveOneOut()},
        {"select": rg.KFold(3), "estimate": rg.KFold(3)},
        {"estimate": rg.KFold(3), "train_risk": True},
    ],
    ids=str,
)
def test_other_schemes_match(monkeypatch, schemes):
    assert not checked(plan_of(KNeighborsRegressor(), schemes, rows=45, columns=17), monkeypatch)


@pytest.mark.parametrize("kind", [np.int64, bool])
def test_ties_among_integers_fall_as_in_a_plain_fit(monkeypatch, kind):
    cells = np.random.default_rng(0).integers(0, 2, (120, 21))
    data = rg.Data(cells[:, 1:].astype(kind), cells[:, 0])
    assert not checked(WholePlan(data, rg.Grid(KNeighborsClassifier(), COUNTS), **NESTED), monkeypatch)


def test_rows_that_run_short_are_queried_again(monkeypatch):
    # All of a row's nearest are in its own group, and so never in its training set.
    groups, problem = np.arange(200) // 40, make_problem(rows=200)
    data = rg.Data(problem.X + 20 * groups[:, None], problem.y, groups=groups)
    plan = WholePlan(
        data, rg.Grid(KNeighborsRegressor(), COUNTS), select=rg.SameFolds(), estimate=rg.KFold(5)
    )
    assert not checked(plan, monkeypatch)


def test_each_row_is_queried_once_by_all_threads_together(monkeypatch):
    rows, query = [], KNeighborsClassifier.kneighbors
    plan = plan_of(KNeighborsClassifier(), rows=600)
    workload = plan.workload()
    monkeypatch.setattr(
        KNeighborsClassifier, "kneighbors", lambda self, X, k: rows.append(len(X)) or query(self, X, k)
    )
    with ThreadPoolExecutor(3) as threads:
        list(threads.map(lambda train: plan.fit([train], workload=workload), plan.trains))
    assert 600 <= sum(rows) < 620


@pytest.mark.parametrize("features", ["normal", "whole", "copies"])
def test_a_fit_has_the_same_bits_whatever_else_is_asked(features):
    plan_of(KNeighborsRegressor(), columns=17, features=features).assert_same_bits_in_any_order()


@pytest.mark.parametrize(
    ("estimator", "schemes", "form"),
    [
        (KNeighborsRegressor(weights="distance"), NESTED, "array"),
        (KNeighborsRegressor(), NESTED, "float32"),
        (KNeighborsRegressor(), {"estimate": rg.KFold(3)}, "array"),
        (KNeighborsRegressor(), {"estimate": rg.Bootstrap(8)}, "array"),
    ],
)
def test_what_would_be_inexact_or_no_quicker_is_declined(monkeypatch, estimator, schemes, form):
    plan = plan_of(estimator, schemes, columns=17, form=form)
    assert len(checked(plan, monkeypatch)) >= len(plan.trains) - 1


def test_an_invalid_k_fails_alone():
    plan = plan_of(KNeighborsRegressor(), counts={"n_neighbors": [0, 3, 150]})
    assert all((result.by_path, set(result.failures)) == ({1}, {0, 2}) for result in plan.fit().values())
