"""LightGBM and XGBoost."""

import lightgbm
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from lightgbm import LGBMClassifier, LGBMRegressor
from sklearn.base import clone, is_classifier
from xgboost import XGBClassifier, XGBRegressor, XGBRFRegressor
from xgboost.callback import LearningRateScheduler

from fitting.paths.oracle import (
    assert_all_taken,
    examples,
    grid_answers,
    grid_of,
    make_problem,
    path_for,
    problems,
    sizes,
    taken_settings,
)

pytestmark = pytest.mark.filterwarnings("ignore:Converting data to scipy sparse matrix")

LIGHTGBM = {"random_state": 1, "n_jobs": 1, "verbose": -1, "min_child_samples": 3}
XGBOOST = {"random_state": 1, "n_jobs": 1}
SAMPLING = [{}, {"colsample_bytree": 0.5}, {"subsample": 0.7}]


def with_codes(problem):
    problem.y = np.unique(problem.y, return_inverse=True)[1]
    return problem


@pytest.mark.parametrize("kind", [LGBMClassifier, LGBMRegressor])
@examples(12)
@given(
    data=st.data(),
    values=sizes(8),
    settings=st.sampled_from(
        [*SAMPLING, {"boosting_type": "goss", "learning_rate": 0.4}, {"linear_tree": True}, {"sigmoid": 2}]
    ),
)
def test_every_size_of_lightgbm_matches(kind, data, values, settings):
    estimator = kind(**LIGHTGBM, **settings, subsample_freq=int("subsample" in settings))
    assert_all_taken(estimator, values, data.draw(problems(classify=is_classifier(estimator))))


@pytest.mark.parametrize("kind", [XGBClassifier, XGBRegressor])
@examples(12)
@given(
    data=st.data(),
    values=sizes(8),
    settings=st.sampled_from(
        [*SAMPLING, {"num_parallel_tree": 2, "subsample": 0.7}, {"tree_method": "exact"}]
    ),
)
def test_every_size_of_xgboost_matches(kind, data, values, settings):
    classify = kind is XGBClassifier
    problem = data.draw(problems(classify=classify))
    assert_all_taken(kind(**XGBOOST, **settings), values, with_codes(problem) if classify else problem)


@pytest.mark.parametrize(
    ("estimator", "classes"),
    [
        (LGBMClassifier(**LIGHTGBM, objective="multiclassova"), 3),
        (LGBMClassifier(**LIGHTGBM, sigmoid=2), 2),
        (XGBClassifier(**XGBOOST, objective="multi:softmax"), 3),
        (XGBClassifier(**XGBOOST, objective="binary:hinge"), 2),
    ],
)
def test_other_objectives_match(estimator, classes):
    assert_all_taken(estimator, [1, 5], with_codes(make_problem(classes=classes)))


LIGHTGBM_GRID = grid_of(n_estimators=[2, 4], num_leaves=[3, 8], min_child_samples=[2, 15])


@pytest.mark.parametrize(
    ("estimator", "options"),
    [
        (LGBMClassifier(class_weight={"pear": 4}), {"classes": 3, "text": True, "weights": "zeros"}),
        (LGBMClassifier(class_weight="balanced", random_state=3), {"classes": 2, "form": "csr"}),
        (LGBMRegressor(objective="quantile", subsample=0.6, subsample_freq=1), {"form": "float32"}),
        (LGBMRegressor(random_state=np.random.RandomState(0), colsample_bytree=0.5), {}),
    ],
)
def test_a_grid_of_lightgbm_matches(estimator, options):
    estimator.set_params(n_jobs=1, verbose=-1)
    assert taken_settings(estimator, LIGHTGBM_GRID, make_problem(**options)) == LIGHTGBM_GRID


def test_lightgbm_bins_categories_gaps_and_rare_values_as_each_plain_fit_does():
    problem = make_problem(rows=200, form="frame")
    for X in (problem.X, *problem.tests):
        X["x0"] = pd.Categorical(X["x0"].round().astype(str))
        X["x1"] = X["x1"].where(X["x1"] > -1)
        X["x2"] = X["x2"] > 1.7  # only small leaves can split on it, so large ones have a column less to draw
    estimator = LGBMRegressor(**LIGHTGBM, colsample_bytree=0.5, min_data_per_group=5)
    assert taken_settings(estimator, LIGHTGBM_GRID, problem) == LIGHTGBM_GRID


def test_lightgbm_bins_once_for_each_size_of_leaf(monkeypatch):
    made, dataset = [], lightgbm.Dataset
    monkeypatch.setattr(
        lightgbm, "Dataset", lambda *given, **named: made.append(1) or dataset(*given, **named)
    )
    grid_answers(LGBMRegressor(**LIGHTGBM), LIGHTGBM_GRID, make_problem())
    assert len(made) == 2


def test_lightgbm_rounds_that_add_no_tree_still_count():
    estimator = LGBMRegressor(**LIGHTGBM, n_estimators=12, colsample_bytree=0.25, min_split_gain=8)
    problem = make_problem()
    assert 1 < clone(estimator).fit(problem.X, problem.y).booster_.current_iteration() < 12
    assert_all_taken(estimator, range(1, 13), problem)


@pytest.mark.parametrize(
    "estimator",
    [
        LGBMRegressor(boosting_type="dart"),
        LGBMRegressor(boosting_type="rf"),
        LGBMRegressor(boosting="dart"),
        LGBMRegressor(num_boost_round=5),
        LGBMRegressor(early_stopping_round=2),
        LGBMRegressor(objective=np.subtract),
        XGBRegressor(booster="dart"),
        XGBRegressor(booster="gblinear"),
        XGBRegressor(rate_drop=0.1),
        XGBRegressor(early_stopping_rounds=2),
        XGBRegressor(callbacks=[LearningRateScheduler([0.1])]),
        XGBRegressor(objective=np.subtract),
        XGBRFRegressor(),
    ],
)
def test_inexact_settings_are_declined(estimator):
    assert path_for(estimator) is None
