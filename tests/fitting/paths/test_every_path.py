"""What all built-in paths promise."""

import re
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from lightgbm import LGBMClassifier, LGBMRegressor
from lightgbm.basic import LightGBMError
from sklearn import ensemble, linear_model, naive_bayes, neighbors, svm, tree
from sklearn.base import clone, is_classifier
from xgboost import XGBClassifier, XGBRegressor

from fitting.paths.oracle import (
    assert_independent_of_other_values,
    make_problem,
    path_for,
    plain_answers,
    shared_answers,
    taken_values,
)

# Each estimator, with a setting that its fit refuses.
CASES = [
    (linear_model.Ridge(copy_X=False), {"tol": -1}),
    (linear_model.RidgeClassifier(copy_X=False), {"class_weight": "even"}),
    (linear_model.ElasticNet(copy_X=False), {"warm_start": "yes"}),
    (linear_model.Lasso(copy_X=False), {"random_state": -1}),
    (tree.DecisionTreeClassifier(random_state=0), {"min_samples_leaf": 0}),
    (neighbors.KNeighborsClassifier(), {"leaf_size": 0}),
    (neighbors.KNeighborsRegressor(), {"algorithm": "guess"}),
    (ensemble.GradientBoostingClassifier(random_state=0), {"learning_rate": -1}),
    (ensemble.GradientBoostingRegressor(random_state=0), {"loss": "guess"}),
    (ensemble.HistGradientBoostingClassifier(max_bins=8, random_state=0), {"max_bins": 1}),
    (ensemble.HistGradientBoostingRegressor(max_bins=8, random_state=0), {"max_depth": 0}),
    (ensemble.AdaBoostClassifier(random_state=0), {"learning_rate": 0}),
    (ensemble.AdaBoostRegressor(random_state=0), {"loss": "guess"}),
    (ensemble.RandomForestClassifier(random_state=0), {"max_depth": 0}),
    (ensemble.RandomForestRegressor(random_state=0), {"max_features": 0}),
    (ensemble.ExtraTreesClassifier(random_state=0), {"oob_score": True}),
    (ensemble.ExtraTreesRegressor(random_state=0), {"max_samples": 5}),
    (LGBMClassifier(random_state=0, n_jobs=1, verbose=-1), {"num_leaves": 1}),
    (LGBMRegressor(random_state=0, n_jobs=1, verbose=-1), {"learning_rate": -1}),
    (XGBClassifier(random_state=0, n_jobs=1), {"max_depth": -2}),
    (XGBRegressor(random_state=0, n_jobs=1), {"subsample": 2}),
    (naive_bayes.GaussianNB(), {"priors": [1, 1, 1]}),
    (svm.SVC(), {"decision_function_shape": "guess"}),
    (svm.SVR(), {"epsilon": -1}),
]
NAMES = [type(estimator).__name__ for estimator, _ in CASES]
every_estimator = pytest.mark.parametrize("estimator", [estimator for estimator, _ in CASES], ids=NAMES)


def problem_for(estimator, **options):
    problem = make_problem(rows=400, columns=6, classes=3 if is_classifier(estimator) else 0, **options)
    if is_classifier(estimator):
        problem.y //= 3
    return problem


def refusal_of_plain_fit(estimator, problem):
    try:
        plain_answers(estimator, 2, problem)
    except (ValueError, LightGBMError) as error:
        return error
    return None


def assert_declines_or_raises(refusal, estimator, problem):
    """Any other error would be the path's own fault, though plain fits follow it too."""
    try:
        answers = shared_answers(estimator, [2], problem)
    except type(refusal) as error:
        assert gist(error) == gist(refusal)  # noqa: PT017
    else:
        assert answers == [None]


def gist(error):
    """Its first line, without the time, and in no order, since a set of choices is listed in any."""
    return sorted(re.findall(r"[A-Za-z]+", str(error).partition("\n")[0]))


@every_estimator
def test_valid_values_are_taken_and_invalid_ones_declined(estimator):
    values = [3, -1, "many", None, np.int64(2), np.nan, True, [1], 3]
    valid = [3, None, 2, 3] if path_for(estimator).parameter == "max_depth" else [3, 2, 3]
    assert taken_values(estimator, values, problem_for(estimator)) == valid
    assert shared_answers(estimator, [-1], problem_for(estimator)) == [None]


@every_estimator
def test_a_value_does_not_depend_on_the_others(estimator):
    assert_independent_of_other_values(estimator, [1, 6, 3], problem_for(estimator, features="levels"))


@every_estimator
def test_a_subclass_is_declined_even_under_the_same_name(estimator):
    parent = type(estimator)
    subclass = type(parent.__name__, (parent,), {"__module__": parent.__module__})
    assert path_for(subclass()) is None


@pytest.mark.parametrize(("estimator", "invalid"), CASES, ids=NAMES)
def test_another_invalid_setting_never_succeeds(estimator, invalid):
    broken, problem = clone(estimator).set_params(**invalid), problem_for(estimator)
    refusal = refusal_of_plain_fit(broken, problem)
    assert refusal is not None
    assert_declines_or_raises(refusal, broken, problem)


@every_estimator
@pytest.mark.parametrize("flaw", ["nan in training", "nan in test", "inf in test", "renamed column"])
def test_flawed_rows_succeed_only_as_the_plain_fit_does(estimator, flaw):
    problem = problem_for(estimator, form="frame")
    if flaw == "renamed column":
        problem.tests[0] = problem.tests[0].rename(columns={"x0": "other"})
    else:
        flawed = problem.X if "training" in flaw else problem.tests[0]
        flawed.iloc[0, 0] = float(flaw[:3])
    if refusal := refusal_of_plain_fit(estimator, problem):
        assert_declines_or_raises(refusal, estimator, problem)
    else:
        assert taken_values(estimator, [2], problem) == [2]


def narrowed(values, kind):
    if kind == "mixed":
        return pd.DataFrame(values).astype("float32").astype({0: "int16"})
    return (np.abs(values) * 30).astype(kind) if kind == "uint8" else values.astype(kind)


@every_estimator
def test_odd_types_match_or_are_declined_and_whole_numbers_are_taken(estimator):
    weights = None if "Neighbors" in type(estimator).__name__ else "positive"
    taken = []
    for kind in ("float16", "mixed", "longdouble", "uint8"):
        problem = problem_for(estimator, weights=weights)
        problem.X, problem.tests = narrowed(problem.X, kind), [narrowed(problem.tests[0], kind)]
        taken += [kind] * len(taken_values(estimator, [2], problem))
    assert "uint8" in taken
    problem = problem_for(estimator, weights=weights)
    problem.y, problem.weights = problem.y.astype("float16"), weights and problem.weights.astype("float16")
    is_taken = taken_values(estimator, [2], problem) == [2]
    assert is_taken == (type(estimator) is not neighbors.KNeighborsRegressor)


@every_estimator
def test_several_targets_are_served_only_by_a_path_that_takes_them(estimator):
    problem = problem_for(estimator)
    problem.y = np.column_stack([problem.y > 0, problem.y > 1]).astype(int)
    is_served = shared_answers(estimator, [2], problem) != [None]
    assert is_served == path_for(estimator).takes_several_targets


@pytest.mark.slow
def test_importing_the_paths_loads_no_estimators():
    heavy = {"lightgbm", "xgboost", "sklearn.ensemble", "sklearn.svm", "sklearn.neighbors"}
    script = f"import sys, riskgraph.compute.fitting.paths; print(sorted({heavy} & set(sys.modules)))"
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == "[]"
