"""Scikit-learn's boosting and forests."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse
from sklearn import ensemble
from sklearn.base import clone, is_classifier
from sklearn.linear_model import RidgeClassifier
from sklearn.tree import DecisionTreeClassifier

from fitting.paths.oracle import (
    ALL_FORMS,
    DENSE_FORMS,
    Problem,
    assert_all_taken,
    examples,
    make_problem,
    path_for,
    problems,
    sizes,
    taken_values,
)

# AdaBoost takes the logarithm of weights of zero.
pytestmark = pytest.mark.filterwarnings("ignore:divide by zero encountered in log")

ESTIMATORS = [
    ensemble.GradientBoostingClassifier(subsample=0.8, max_features=0.5),
    ensemble.GradientBoostingRegressor(loss="huber", subsample=0.7),
    ensemble.HistGradientBoostingClassifier(min_samples_leaf=3, max_features=0.5, max_depth=3, max_bins=16),
    ensemble.HistGradientBoostingRegressor(
        min_samples_leaf=3, loss="absolute_error", max_depth=3, max_bins=16
    ),
    ensemble.AdaBoostClassifier(DecisionTreeClassifier(max_depth=2, max_features=1)),
    ensemble.AdaBoostRegressor(),
    ensemble.RandomForestClassifier(class_weight="balanced_subsample"),
    ensemble.RandomForestRegressor(max_samples=0.6),
    ensemble.ExtraTreesClassifier(min_samples_leaf=2),
    ensemble.ExtraTreesRegressor(),
]


@pytest.mark.parametrize("estimator", ESTIMATORS, ids=lambda estimator: type(estimator).__name__)
@examples(5)
@given(data=st.data(), values=sizes(6))
def test_every_size_matches(estimator, data, values):
    forms = (*DENSE_FORMS, "float32") if "Hist" in type(estimator).__name__ else ALL_FORMS
    problem = data.draw(problems(classify=is_classifier(estimator), forms=forms))
    assert_all_taken(clone(estimator).set_params(random_state=3), values, problem)


@pytest.mark.parametrize(
    ("estimator", "rows", "length"),
    [
        (ensemble.GradientBoostingClassifier(n_iter_no_change=2), 100, "n_estimators_"),
        (ensemble.HistGradientBoostingClassifier(early_stopping=True, n_iter_no_change=2), 100, "n_iter_"),
        (ensemble.HistGradientBoostingClassifier(n_iter_no_change=2), 10_001, "n_iter_"),
    ],
)
def test_sizes_on_both_sides_of_an_early_stop_match(estimator, rows, length):
    problem = make_problem(rows=rows, columns=2, classes=2)
    estimator = clone(estimator).set_params(learning_rate=0.8, random_state=0)
    stop = getattr(clone(estimator).fit(problem.X, problem.y), length)
    assert 1 < stop < 50
    assert_all_taken(estimator, [stop - 1, stop, stop + 1, 60], problem)


def test_ada_boost_stays_at_a_perfect_fit():
    problem = make_problem()
    problem.y = problem.X[:, 0] > 0
    assert_all_taken(ensemble.AdaBoostClassifier(random_state=0), [1, 2, 9], problem)


def test_exponential_loss_has_its_own_probabilities():
    estimator = ensemble.GradientBoostingClassifier(loss="exponential", random_state=0)
    assert_all_taken(estimator, [1, 4], make_problem(classes=2))


@pytest.mark.parametrize(
    "kind", [ensemble.GradientBoostingClassifier, ensemble.HistGradientBoostingClassifier]
)
def test_a_score_of_zero_gets_the_plain_label(kind):
    X = np.zeros((4, 1))
    assert_all_taken(kind(random_state=0), [1, 2], Problem(X, np.array([0, 1, 0, 1]), [X]))


def test_categories_in_a_frame_match():
    problem = make_problem(features="whole", form="frame")
    problem.X, *problem.tests = (part.astype({"x0": "category"}) for part in (problem.X, *problem.tests))
    assert_all_taken(ensemble.HistGradientBoostingRegressor(min_samples_leaf=3), [1, 4], problem)


def test_unsorted_sparse_rows_are_left_unsorted():
    problem = make_problem()
    flipped = sparse.csc_array(problem.X.astype(np.float32))
    problem.X = sparse.csc_array((flipped.data, 59 - flipped.indices, flipped.indptr))
    assert_all_taken(ensemble.RandomForestRegressor(random_state=0), [2], problem)


def test_an_inner_estimator_that_works_in_place_gets_a_copy():
    estimator = ensemble.AdaBoostClassifier(RidgeClassifier(alpha=0.01, copy_X=False), random_state=0)
    assert_all_taken(estimator, [1, 3], make_problem(classes=2))


def test_a_single_class_is_declined():
    assert taken_values(ensemble.AdaBoostClassifier(), [1, 2], make_problem(classes=1)) == []


def test_a_forest_that_encodes_categories_is_declined():
    pytest.importorskip("sklearn", "1.10")
    assert path_for(ensemble.RandomForestRegressor(categorical_features=[0])) is None


def test_a_custom_out_of_bag_score_is_declined():
    assert path_for(ensemble.RandomForestRegressor(oob_score=np.dot)) is None
