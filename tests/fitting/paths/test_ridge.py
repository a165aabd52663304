import numpy as np
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st
from sklearn.base import clone
from sklearn.linear_model import Ridge, RidgeClassifier

from fitting.paths.oracle import (
    DENSE_FORMS,
    Problem,
    assert_all_taken,
    assert_independent_of_other_values,
    assert_matches,
    examples,
    make_problem,
    path_for,
    problems,
    taken_values,
)

pytestmark = pytest.mark.filterwarnings("ignore::scipy.linalg.LinAlgWarning")

ILL_CONDITIONED = ("units", "collinear", "offset", "copies")
PENALTIES = [0, 1e-10, 1e-4, 1.0, 1e5, 1e12]
ridges = st.builds(
    Ridge, fit_intercept=st.booleans(), copy_X=st.booleans(), solver=st.sampled_from(["auto", "svd"])
)


def awkward(features, rows, columns):
    for seed, weights in enumerate([None, "positive", "zeros"]):
        problem = make_problem(seed=seed, rows=rows, columns=columns, features=features, weights=weights)
        yield Ridge(fit_intercept=seed != 1, solver="svd" if seed == 2 else "auto"), problem


def closed_form(estimator, values, problem):
    return path_for(estimator).leave_one_out(clone(estimator), values, problem.X, problem.y, problem.weights)


def checked_closed_form(estimator, values, problem):
    predictions = closed_form(estimator, values, problem)
    assert predictions.shape == (len(values), len(problem.y))
    X, y = np.asarray(problem.X), problem.y
    for value, by_row in zip(values, predictions, strict=True):
        ridge, plain = clone(estimator).set_params(alpha=value), []
        answered = np.flatnonzero(~np.isnan(by_row))
        for row in answered:
            others = np.arange(len(y)) != row
            weights = None if problem.weights is None else problem.weights[others]
            plain.append(ridge.fit(X[others], y[others], weights).predict(X[[row]])[0])
        if plain:
            assert_matches(by_row[answered], np.array(plain))
    return predictions


@examples(15)
@given(ridges, problems(classify=False, columns=(1, 6, 90), forms=DENSE_FORMS))
def test_ordinary_penalties_are_taken(estimator, problem):
    assert_all_taken(estimator, [10, 0.01, 1e4], problem)


@pytest.mark.parametrize("features", ILL_CONDITIONED)
@pytest.mark.parametrize("columns", [6, 90])
def test_ill_conditioned_rows_match_or_are_declined(features, columns):
    taken = [
        taken_values(estimator, PENALTIES, problem) for estimator, problem in awkward(features, 40, columns)
    ]
    assert any(taken)


@examples(10)
@given(
    st.builds(RidgeClassifier, fit_intercept=st.booleans(), class_weight=st.sampled_from([None, "balanced"])),
    problems(classify=True, columns=(3, 90), features=("normal", "copies"), forms=DENSE_FORMS),
)
def test_classifier_matches(estimator, problem):
    assert 10 in taken_values(estimator, [0.01, 10], problem)


def test_a_label_decided_by_rounding_is_declined():
    X = np.array([[0.1], [0.2], [0.4], [0.5]])
    problem = Problem(X, np.array([0, 0, 1, 1]), [np.array([[0.3], [0.5]])])
    assert taken_values(RidgeClassifier(), [1.0], problem) == []


def test_columns_in_very_different_units_are_taken():
    problem = make_problem(rows=20, features="units")
    assert_all_taken(Ridge(), PENALTIES[:4], problem)
    assert not np.isnan(checked_closed_form(Ridge(), [1e-4], problem)).any()


def test_only_the_penalties_too_small_for_a_singular_problem_are_declined():
    problem = make_problem()
    problem.X[:, 1] = problem.X[:, 0]
    assert taken_values(Ridge(), PENALTIES, problem) == PENALTIES[2:]


@pytest.mark.parametrize("form", ["float16", "float32", "csr"])
def test_rows_with_an_approximate_plain_fit_are_declined(form):
    assert taken_values(Ridge(), [1.0], make_problem(form=form)) == []
    assert closed_form(Ridge(), [1.0], make_problem(form=form)) is None


@pytest.mark.parametrize("weights", [np.zeros(60), np.r_[-1, np.ones(59)], np.full(60, np.nan), np.ones(3)])
def test_senseless_weights_are_declined(weights):
    problem = make_problem()
    problem.weights = weights
    assert taken_values(Ridge(), [1.0], problem) == []


@pytest.mark.parametrize("estimator", [Ridge(solver="sag"), Ridge(solver="lsqr"), Ridge(positive=True)])
def test_iterative_solvers_are_declined(estimator):
    assert path_for(estimator) is None


@pytest.mark.parametrize("columns", [37, 150])
def test_each_penalty_has_the_same_bits_in_any_company(columns):
    problem, values = make_problem(rows=101, columns=columns), list(np.logspace(-1, 3, 9))
    assert_independent_of_other_values(Ridge(), values, problem)
    alone = [closed_form(Ridge(), [value], problem)[0] for value in values]
    np.testing.assert_array_equal(closed_form(Ridge(), values, problem), alone)


@examples(10)
@given(ridges, problems(classify=False, rows=(8, 14), columns=(1, 4, 30), forms=DENSE_FORMS))
def test_leave_one_out_is_taken_for_ordinary_rows(estimator, problem):
    weighted_rows = np.asarray(problem.X)[slice(None) if problem.weights is None else problem.weights > 0]
    assume(weighted_rows.any(axis=1).sum() > 1)
    assert not np.isnan(checked_closed_form(estimator, [0.1, 10], problem)).any()


def test_leave_one_out_declines_predictions_that_are_all_zero():
    # No rounding error is small relative to zero.
    problem = make_problem(rows=10, columns=1)
    problem.X[:, 0] = 2 * (np.arange(10) == 6)
    assert np.isnan(closed_form(Ridge(fit_intercept=False), [0.1], problem)).all()


@pytest.mark.parametrize("features", ILL_CONDITIONED)
@pytest.mark.parametrize("columns", [3, 30])
def test_leave_one_out_of_ill_conditioned_rows_matches_or_is_declined(features, columns):
    found = [
        checked_closed_form(estimator, PENALTIES, each) for estimator, each in awkward(features, 6, columns)
    ]
    assert np.isfinite(found).all(axis=2).any()


def test_leave_one_out_declines_a_row_of_full_leverage_and_an_invalid_penalty():
    problem = make_problem(rows=15)
    problem.X[:, 3] = np.arange(15) == 7
    unpenalised, invalid = np.isnan(checked_closed_form(Ridge(), [0, -1], problem))
    assert np.flatnonzero(unpenalised).tolist() == [7]
    assert invalid.all()


def test_leave_one_out_is_not_offered_for_classes():
    assert closed_form(RidgeClassifier(), [1.0], make_problem(classes=2)) is None
