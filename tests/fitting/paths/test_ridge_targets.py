"""Ridge's paths on several targets, each of which is held to the plain fit on its own scale."""

from dataclasses import replace

import numpy as np
import pytest
from sklearn.base import clone
from sklearn.linear_model import LinearRegression, Ridge, RidgeClassifier
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import riskgraph as rg
from fitting.paths.oracle import assert_matches, make_problem, path_for, plain_answers, shared_answers
from fitting.whole_plan import WholePlan
from riskgraph.describe.data.targets import SEVERAL_NUMBERS, Truth

pytestmark = pytest.mark.filterwarnings("ignore::scipy.linalg.LinAlgWarning")

PENALTIES = {"alpha": [0.01, 30]}


def several(labels=False, **options):
    """Targets of very different scales, the last of which is always 0."""
    problem = make_problem(**options)
    noisy = problem.y[:, None] + np.random.default_rng(1).normal(size=(len(problem.y), 4))
    y = noisy * [1, 1e-9, 1e6, 0] + [5, 0, -1e7, 0]
    return replace(problem, y=(noisy > [0, 1, -1, np.inf]) * 1 if labels else y)


def taken(estimator, values, problem):
    found = []
    for value, by_test in zip(values, shared_answers(estimator, values, problem), strict=True):
        if by_test is None:
            continue
        found.append(value)
        for shared, plain in zip(by_test, plain_answers(estimator, value, problem), strict=True):
            assert shared.keys() == plain.keys()
            for method, theirs in plain.items():
                for target, ours in enumerate(shared[method].T):
                    size = np.abs(theirs[:, target]).max() or 1
                    assert_matches(ours / size, theirs[:, target] / size)
    return found


@pytest.mark.parametrize("weights", [None, "zeros"])
@pytest.mark.parametrize("columns", [6, 90])
@pytest.mark.parametrize("estimator", [Ridge(), Ridge(fit_intercept=False), RidgeClassifier()], ids=str)
def test_ordinary_penalties_are_taken(estimator, columns, weights):
    problem = several(isinstance(estimator, RidgeClassifier), columns=columns, weights=weights)
    assert taken(estimator, [0.01, 10, 1e3], problem) == [0.01, 10, 1e3]


@pytest.mark.parametrize("features", ["units", "collinear", "offset", "copies"])
@pytest.mark.parametrize("columns", [6, 90])
def test_ill_conditioned_rows_match_or_are_declined(features, columns):
    assert taken(Ridge(), [0, 1e-10, 1e-4, 1.0, 1e5, 1e14], several(columns=columns, features=features))


def test_what_needs_a_plain_fit_is_declined():
    labels = several(True)
    assert taken(Ridge(), [np.arange(1.0, 5), 2], several()) == [2]
    assert taken(RidgeClassifier(class_weight="balanced"), [1], labels) == []
    assert shared_answers(RidgeClassifier(), [1], replace(labels, y=labels.y * [1, 2, 1, 1])) == [None]


@pytest.mark.parametrize("columns", [6, 90])
def test_each_penalty_has_the_same_bits_in_any_company(columns):
    problem, values = several(columns=columns), [0.1, 3, 100]
    for value, together in zip(values, shared_answers(Ridge(), values, problem), strict=True):
        (alone,) = shared_answers(Ridge(), [value], problem)
        np.testing.assert_equal(list(map(dict, alone)), list(map(dict, together)))


@pytest.mark.parametrize("weights", [None, np.arange(15.0)])
def test_the_squared_risk_is_that_of_the_predictions_unless_rounding_would_show(weights):
    problem = make_problem(columns=6)
    problem.y = problem.X[:, :3] + 100
    rows, close, far = problem.tests[0][:15], *shared_answers(Ridge(), [1e-6, 10], problem)
    truth = Truth(SEVERAL_NUMBERS.name, rows[:, :3] + 100, weights, targets=[0, 1, 2])
    errors = Ridge(10).fit(problem.X, problem.y).predict(rows) - truth.values
    expected = np.average(np.square(errors).mean(axis=1), weights=weights)
    assert far[0].squared_risk(truth) == pytest.approx(expected, rel=1e-10)
    np.testing.assert_allclose(far[0].squared_losses(truth), np.square(errors).mean(axis=1), rtol=1e-10)
    assert np.isnan([close[0].squared_risk(truth), *close[0].squared_losses(truth)]).all()


@pytest.mark.parametrize(("columns", "weights"), [(3, "zeros"), (30, "positive")])
def test_leave_one_out_is_that_of_each_target(columns, weights):
    problem = several(rows=10, columns=columns, weights=weights)
    X, y, weights = problem.X, problem.y, problem.weights
    (found,) = path_for(Ridge()).leave_one_out(Ridge(), [2], X, y, weights)
    others = ~np.eye(10, dtype=bool)
    plain = np.vstack([Ridge(2).fit(X[each], y[each], weights[each]).predict(X[~each]) for each in others])
    assert (np.abs(found - plain) <= 1e-7 * np.abs(plain).max(axis=0)).all()


def data_of(labels=False, rows=300, **options):
    problem = several(labels, rows=rows, **options)
    return rg.Data(problem.X, problem.y if labels else problem.y / [1, 1e-9, 1e6, 1], weights=problem.weights)


@pytest.mark.parametrize(("estimator", "weights"), [(Ridge(), "zeros"), (RidgeClassifier(), None)], ids=str)
def test_the_sums_of_folds_serve_every_target(monkeypatch, estimator, weights):
    models = {
        "bare": rg.Grid(estimator, PENALTIES),
        "through the origin": clone(estimator).set_params(fit_intercept=False),
        "scaled": rg.Grid(make_pipeline(StandardScaler(), estimator), PENALTIES),
        "prepared": rg.prepared(estimator),
        **(
            {}
            if (labels := isinstance(estimator, RidgeClassifier))
            else {"least squares": LinearRegression()}
        ),
    }
    plan = WholePlan(data_of(labels, weights=weights), models, estimate=rg.KFold(3))
    results, cut = plan.fit_without_cutting(monkeypatch)
    plan.check(results)
    assert not cut
    plan.assert_same_bits_in_any_order()


@pytest.mark.parametrize(
    ("options", "model", "scheme"),
    [
        ({"rows": 12}, Ridge(), rg.LeaveOneOut()),
        ({"rows": 40, "columns": 90}, "linear", rg.KFold(2)),
        ({"rows": 900}, "linear", rg.Sequential(3)),
    ],
)
def test_other_shapes_and_schemes_take_a_path(options, model, scheme):
    plan = WholePlan(data_of(**options), model, estimate=scheme)
    plan.check(results := plan.fit())
    assert all(each.by_path == set(plan.recipes) for each in results.values())


def test_a_penalty_for_each_target_and_neighbours_are_fitted_plainly():
    models = {"r": rg.Grid(Ridge(), {"alpha": [np.array([1, 1e3, 1e5, 1]), 2.0]}), "k": KNeighborsRegressor()}
    plan = WholePlan(data_of(), models, estimate=rg.KFold(2, repeats=2))
    plan.check(results := plan.fit())
    assert all(each.by_path == {1} for each in results.values())
