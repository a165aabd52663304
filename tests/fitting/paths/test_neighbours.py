import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.neighbors import KNeighborsClassifier, KNeighborsRegressor

from fitting.paths.oracle import (
    assert_all_taken,
    assert_independent_of_other_values,
    examples,
    grid_of,
    make_problem,
    path_for,
    problems,
    shared_answers,
    sizes,
    taken_settings,
    taken_values,
)

# Trees only warn that sparse rows are searched by brute force.
pytestmark = pytest.mark.filterwarnings("ignore:cannot use tree with sparse input")

SEARCHES = [
    {},
    {"p": 1},
    {"algorithm": "brute"},
    {"algorithm": "brute", "metric": "manhattan"},
    {"algorithm": "kd_tree", "leaf_size": 2},
    {"algorithm": "ball_tree", "leaf_size": 2},
    {"metric": "cosine"},
]


@pytest.mark.parametrize("kind", [KNeighborsClassifier, KNeighborsRegressor])
@pytest.mark.parametrize("weights", ["uniform", "distance"])
@examples(15)
@given(data=st.data(), search=st.sampled_from(SEARCHES), counts=sizes(30))
def test_every_k_matches_despite_ties(kind, weights, data, search, counts):
    classify = kind is KNeighborsClassifier
    problem = data.draw(problems(classify=classify, columns=(1, 3, 17), weights=[None]))
    taken = taken_values(kind(weights=weights, **search), counts, problem)
    may_decline = weights == "distance" and getattr(problem.X, "dtype", None) == np.float32
    assert taken == counts or may_decline


@pytest.mark.parametrize(("kind", "classes"), [(KNeighborsClassifier, 3), (KNeighborsRegressor, 0)])
@pytest.mark.parametrize("features", ["whole", "copies"])
def test_one_query_serves_both_weights(kind, classes, features):
    settings = grid_of(n_neighbors=[1, 40, 4], weights=["distance", "uniform"])
    assert taken_settings(kind(), settings, make_problem(classes=classes, features=features)) == settings


@pytest.mark.parametrize(("kind", "classes"), [(KNeighborsClassifier, 3), (KNeighborsRegressor, 0)])
def test_weights_from_single_precision_distances_are_declined(kind, classes):
    problem = make_problem(rows=30, columns=3, classes=classes, form="float32")
    assert taken_values(kind(weights="distance", metric="cosine"), [8], problem) == []
    assert_all_taken(kind(metric="cosine"), [8], problem)
    assert_all_taken(kind(weights="distance"), [8], problem)


@pytest.mark.parametrize("features", ["whole", "levels", "copies"])
@pytest.mark.parametrize("search", [{}, {"p": 1}, {"p": 3}, {"metric": "chebyshev"}])
def test_ties_match_over_many_blocks_of_rows(features, search):
    problem = make_problem(rows=900, columns=17, classes=3, features=features)
    problem.X, problem.y, problem.tests = problem.X[:600], problem.y[:600], [problem.X[600:]]
    assert_all_taken(KNeighborsClassifier(**search), [1, 6], problem)


def test_k_may_cross_the_switch_to_brute_force_and_reach_the_rows_but_not_pass_them():
    problem = make_problem(rows=40, features="whole")
    assert taken_values(KNeighborsRegressor(), [1, 19, 20, 40, 41, 2.0], problem) == [1, 19, 20, 40]


@pytest.mark.parametrize("weights", ["uniform", "distance"])
def test_means_of_tied_neighbours_have_the_same_bits_in_any_company(weights):
    problem = make_problem(features="whole", columns=17)
    assert_independent_of_other_values(KNeighborsRegressor(weights=weights), [3, 8, 14, 40], problem)


def test_rows_without_ties_are_queried_once(monkeypatch):
    queries, query = [], KNeighborsClassifier.kneighbors

    def counted(*arguments, **options):
        queries.append(arguments)
        return query(*arguments, **options)

    monkeypatch.setattr(KNeighborsClassifier, "kneighbors", counted)
    problem = make_problem(classes=3)
    shared_answers(KNeighborsClassifier(), range(1, 26), problem)
    assert len(queries) == len(problem.tests)


def test_single_precision_targets_are_declined():
    problem = make_problem()
    problem.y = problem.y.astype(np.float32)
    assert taken_values(KNeighborsRegressor(), [3], problem) == []


@pytest.mark.parametrize(
    "settings",
    [{"weights": np.exp}, {"metric": "precomputed"}, {"metric": "dice"}, {"p": 0.5}, {"metric_params": {}}],
)
def test_unusual_weights_and_metrics_are_declined(settings):
    assert path_for(KNeighborsClassifier(**settings)) is None
