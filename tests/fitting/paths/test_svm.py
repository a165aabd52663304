import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.svm import SVC, SVR, NuSVC

from fitting.paths.oracle import (
    DENSE_FORMS,
    assert_all_taken,
    examples,
    grid_of,
    make_problem,
    path_for,
    problems,
    taken_settings,
    taken_values,
)
from riskgraph.compute.fitting.paths import svm
from riskgraph.compute.fitting.paths.svm import Distances, RBFKernel

GAMMAS = st.sampled_from(["scale", "auto", 0.05])
classifiers = st.builds(
    SVC,
    gamma=GAMMAS,
    class_weight=st.sampled_from([None, "balanced"]),
    decision_function_shape=st.sampled_from(["ovr", "ovo"]),
)


def svm_problems(classify):
    return problems(
        classify=classify,
        rows=(400, 420),
        columns=(6, 40),
        forms=(*DENSE_FORMS, "float32"),
        weights=(None, "positive"),
    )


@examples(6)
@given(classifiers, svm_problems(classify=True))
def test_every_cost_of_a_classifier_matches(estimator, problem):
    assert_all_taken(estimator, [0.5, 20], problem)


@examples(6)
@given(st.builds(SVR, gamma=GAMMAS), svm_problems(classify=False))
def test_every_cost_of_a_regressor_matches(estimator, problem):
    assert_all_taken(estimator, [0.1, 10], problem)


@pytest.mark.parametrize("features", ["units", "collinear"])
@pytest.mark.parametrize("classes", [2, 3])
def test_ill_conditioned_rows_are_taken(features, classes):
    assert_all_taken(SVC(), [0.5, 30], make_problem(rows=400, columns=6, classes=classes, features=features))


def test_an_offset_is_taken_until_it_costs_too_many_digits():
    problems = [make_problem(rows=400, classes=2) for _ in range(4)]
    for problem, offset in zip(problems, [10, 300, 1e4, 1e6], strict=True):
        problem.X, problem.tests = problem.X + offset, [test + offset for test in problem.tests]
    nearest, *_, farthest = (taken_values(SVC(), [0.01, 30], problem) for problem in problems)
    assert (nearest, farthest) == ([0.01, 30], [])


def test_the_kernel_rounds_to_single_precision_as_libsvm_does():
    # Far from the origin, a matrix product alone rounds several of these entries the other way.
    X = np.random.default_rng(0).normal(size=(700, 8)) + 50
    squares = np.array([row @ row for row in X])
    products = np.array([[first @ second for second in X] for first in X])
    expected = np.exp(-0.125 * (squares[:, None] + squares - 2 * products)).astype(np.float32)
    kernel = RBFKernel(Distances(X), 0.125)
    assert (next(kernel.for_prediction(X)).astype(np.float32) != expected).any()
    np.testing.assert_array_equal(kernel.for_training().astype(np.float32), expected)


@pytest.mark.parametrize(("estimator", "classes", "seed"), [(SVC(), 2, 3), (SVR(), 0, 1)])
def test_a_kernel_entry_next_to_a_rounding_boundary_does_not_move_the_fit(estimator, classes, seed):
    # With a matrix product alone, these predictions are off by 1e-4.
    problem = make_problem(seed=seed, rows=700, columns=8, classes=classes)
    problem.X, problem.tests = problem.X + 50, [test + 50 for test in problem.tests]
    assert_all_taken(estimator, [30], problem)


@pytest.mark.parametrize(("estimator", "classes"), [(SVC(class_weight={1: 3}), 4), (SVR(), 0)])
@pytest.mark.parametrize("room", [150_000, svm.KEPT_ENTRIES])
def test_distances_serve_every_gamma_as_far_as_they_are_kept(estimator, classes, room, monkeypatch):
    monkeypatch.setattr(svm, "KEPT_ENTRIES", room)
    settings = grid_of(C=[3], gamma=["scale", "auto", 0.02, 2])
    assert taken_settings(estimator, settings, make_problem(rows=400, classes=classes)) == settings


def test_distances_are_computed_once():
    X = np.eye(3)
    distances = Distances(X, room=6)
    assert distances.block(X, 0, 2, 3) is distances.block(X, 0, 2, 3)
    assert distances.block(X, 2, 3, 3) is not distances.block(X, 2, 3, 3)


def test_test_rows_are_predicted_in_blocks(monkeypatch):
    monkeypatch.setattr(svm, "TEST_BLOCK_ENTRIES", 400 * 7)
    assert_all_taken(SVC(), [1], make_problem(rows=400, classes=3))


@pytest.mark.parametrize(
    "options",
    [{"rows": svm.MIN_ROWS - 1}, {"rows": svm.MAX_ROWS + 1}, {"form": "csr"}, {"weights": "zeros"}],
)
def test_rows_where_a_kernel_would_not_pay_or_match_are_declined(options):
    assert taken_values(SVC(), [1], make_problem(**{"rows": 400, "classes": 2, **options})) == []


def test_classes_with_few_support_vectors_are_declined():
    problem = make_problem(rows=400, classes=2)
    problem.X += 5 * problem.y[:, None]
    assert taken_values(SVC(), [1], problem) == []


def test_rows_far_from_the_origin_are_declined():
    problem = make_problem(rows=400)
    problem.X += 1e4
    assert taken_values(SVR(), [1], problem) == []


def test_rows_that_overflow_the_trial_fit_are_declined():
    problem = make_problem(seed=2, rows=400, columns=6, classes=2, features="offset")
    assert taken_values(SVC(), [0.01, 30], problem) == []


@pytest.mark.parametrize(
    "estimator",
    [SVC(kernel="linear"), SVR(kernel="poly"), SVC(probability=True), SVC(break_ties=True), NuSVC()],
)
def test_other_machines_are_declined(estimator):
    assert path_for(estimator) is None
