"""Limits of trees and forests. The sizes of forests are tested with the other ensembles."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.base import is_classifier
from sklearn.ensemble import (
    ExtraTreesClassifier,
    ExtraTreesRegressor,
    RandomForestClassifier,
    RandomForestRegressor,
)
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

from fitting.paths.oracle import examples, grid_answers, grid_of, make_problem, problems, taken_settings

LIMITS = {"max_depth": [4, 7, None], "min_samples_split": [2, 5]}
COMMON = [
    {},
    {"min_samples_leaf": 2},
    {"min_samples_leaf": 0.05},
    {"max_features": 1},
    {"ccp_alpha": 0.02},
    {"max_leaf_nodes": 9},
    {"min_impurity_decrease": 0.02},
    {"min_weight_fraction_leaf": 0.05},
]


@pytest.mark.parametrize("kind", [DecisionTreeClassifier, DecisionTreeRegressor])
@examples(12)
@given(data=st.data(), options=st.sampled_from([*COMMON, {"splitter": "random"}]))
def test_every_limit_of_a_tree_matches(kind, data, options):
    tree, settings = kind(random_state=0, **options), grid_of(**LIMITS)
    assert taken_settings(tree, settings, data.draw(problems(classify=is_classifier(tree)))) == settings


@pytest.mark.parametrize(
    ("forest", "options"),
    [
        (RandomForestClassifier(), {"classes": 3, "text": True, "features": "levels", "form": "frame"}),
        (RandomForestClassifier(class_weight="balanced_subsample"), {"classes": 2}),
        (RandomForestClassifier(max_samples=0.2), {"classes": 4, "form": "csr"}),
        (RandomForestRegressor(min_weight_fraction_leaf=0.03), {"form": "float32"}),
        (RandomForestRegressor(monotonic_cst=[1, 0, 0, 0]), {"weights": "zeros"}),
        (ExtraTreesClassifier(ccp_alpha=0.01), {"classes": 2, "features": "copies"}),
        (ExtraTreesRegressor(min_samples_leaf=2), {"form": "csc"}),
    ],
)
def test_every_limit_and_size_of_a_forest_matches(forest, options):
    settings = grid_of(n_estimators=[3], **LIMITS) + grid_of(n_estimators=[1, 5], max_depth=[7])
    forest.set_params(random_state=np.random.RandomState(0))
    assert taken_settings(forest, settings, make_problem(**options)) == settings


@pytest.mark.parametrize("kind", [RandomForestClassifier, ExtraTreesRegressor])
def test_trees_that_are_grown_again_know_of_missing_values(kind):
    problem = make_problem(classes=2)
    problem.X[::3, :2], problem.tests[0][::2, 0] = np.nan, np.nan
    settings = grid_of(n_estimators=[3], max_depth=[2, 4, None])
    assert taken_settings(kind(random_state=0), settings, problem) == settings


def test_a_search_that_finds_no_split_still_counts_as_a_draw():
    # Rows that differ only in their label make such nodes, which a limit then keeps from being searched.
    problem = make_problem(rows=200, classes=2, features="whole", columns=3)
    problem.tests = [np.random.default_rng(0).uniform(0, 2, (200, 3))]
    settings = grid_of(max_depth=range(4, 9), min_samples_split=[2, 3, 4])
    assert (
        taken_settings(DecisionTreeClassifier(max_features=1, random_state=0), settings, problem) == settings
    )


def test_shares_of_the_rows_are_fitted_plainly():
    settings = grid_of(n_estimators=[2, 3], min_samples_split=[2, 0.3, 1.0])
    assert taken_settings(RandomForestRegressor(random_state=0), settings, make_problem()) == settings
    settings = grid_of(max_depth=[3], min_samples_split=[0.3, 1, 2])
    assert taken_settings(DecisionTreeRegressor(random_state=0), settings, make_problem()) == settings[-1:]


def calls_of(monkeypatch, kind):
    calls, fit = [], kind.fit
    monkeypatch.setattr(kind, "fit", lambda *given, **named: calls.append(1) or fit(*given, **named))
    return calls


def test_limits_that_do_not_bind_take_no_fit(monkeypatch):
    fits = calls_of(monkeypatch, DecisionTreeClassifier)
    settings = grid_of(max_depth=[1, 30, None], min_samples_split=[2, 5, 6])
    grid_answers(DecisionTreeClassifier(min_samples_leaf=3), settings, make_problem(classes=2))
    assert len(fits) == 2


def test_a_forest_grows_only_the_trees_that_a_limit_changes(monkeypatch):
    problem, forest = make_problem(classes=2), RandomForestClassifier(10, random_state=0)
    deeper = sum(tree.get_depth() > 6 for tree in forest.fit(problem.X, problem.y).estimators_)
    forests, trees = (
        calls_of(monkeypatch, kind) for kind in (RandomForestClassifier, DecisionTreeClassifier)
    )
    grid_answers(forest, grid_of(n_estimators=[10], max_depth=[None, 40, 6]), problem)
    assert 0 < deeper < 10
    assert (len(forests), len(trees)) == (1, deeper)
