import numpy as np
import pytest
from hypothesis import given
from sklearn.naive_bayes import GaussianNB

from fitting.paths.oracle import (
    DENSE_FORMS,
    Problem,
    assert_all_taken,
    examples,
    make_problem,
    problems,
    taken_values,
)


@examples(12)
@given(problems(classify=True, features=("normal", "units", "collinear", "offset"), forms=DENSE_FORMS))
def test_every_smoothing_matches(problem):
    assert_all_taken(GaussianNB(), [0, 1e-9, 0.3], problem)


def test_given_priors_are_used():
    assert_all_taken(GaussianNB(priors=[0.9, 0.1]), [1e-9, 1], make_problem(classes=2))


def test_a_column_that_is_constant_in_training_needs_enough_smoothing():
    problem = make_problem(classes=2)
    problem.X[:, 2] = 1
    assert taken_values(GaussianNB(), [0, 1e-12, 0.01], problem) == [0.01]


def test_a_label_decided_by_rounding_is_declined():
    problem = Problem(np.array([[0.1], [0.2], [0.4], [0.5]]), np.array([0, 0, 1, 1]), [np.array([[0.3]])])
    assert taken_values(GaussianNB(), [1.0], problem) == []


@pytest.mark.parametrize("form", ["float16", "float32"])
def test_narrow_numbers_are_declined(form):
    assert taken_values(GaussianNB(), [1e-9], make_problem(classes=2, form=form)) == []
