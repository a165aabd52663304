import json

import catboost
import lightgbm
import numpy as np
import pytest
import sklearn.model_selection
import xgboost
from catboost import CatBoostClassifier, CatBoostRegressor
from lightgbm import LGBMClassifier, LGBMRegressor
from scipy.stats import uniform
from sklearn.linear_model import Ridge
from sklearn.pipeline import Pipeline
from sklearn.svm import SVC
from xgboost import XGBClassifier, XGBRegressor

import riskgraph as rg
from riskgraph.describe.models.boosters import aliases

random = np.random.default_rng(0)
X = random.normal(size=(240, 3))
y = X[:, 0] + random.normal(size=240)
DATA, ONE_SPLIT = rg.Data(X, y), [(np.arange(160), np.arange(160, 240))]
QUIET = {"verbose": 0, "allow_writing_files": False}


def risks(evaluate, model):
    return evaluate(DATA, model, select=ONE_SPLIT).selection_risk.to_numpy().ravel()


def message(run, code):
    return " ".join(run.notices.loc[run.notices["code"] == code, "message"])


@pytest.mark.parametrize(
    ("estimator", "alias", "name", "values"),
    [
        (LGBMRegressor(n_estimators=5), "eta", "learning_rate", [0.01, 0.5]),
        (LGBMRegressor(n_estimators=5, lambda_l2=3), "lambda", "lambda_l2", [0, 90]),
        (rg.Stages("lightgbm", 5, every=5), "max_leaves", "num_leaves", [2, 5]),
        (rg.Stages("xgboost", 5, every=5), "lambda", "reg_lambda", [0, 90]),
        (rg.Stages("catboost", 5, every=5), "max_depth", "depth", [1, 4]),
    ],
)
def test_an_alias_gives_what_the_name_does(evaluate, estimator, alias, name, values):
    by_alias, by_name = (risks(evaluate, rg.Grid(estimator, {key: values})) for key in (alias, name))
    assert by_alias.tolist() == by_name.tolist()
    assert by_alias[0] != by_alias[1]


def test_a_name_is_not_overridden_by_the_estimators_own_alias(evaluate):
    searched = risks(evaluate, rg.Grid(LGBMRegressor(n_estimators=5, lambda_l2=3), {"reg_lambda": [90]}))
    made_with_alias = risks(evaluate, LGBMRegressor(n_estimators=5, reg_lambda=90, max_leaves=2))
    for found, leaves in (searched, 31), (made_with_alias, 2):
        alone = LGBMRegressor(n_estimators=5, reg_lambda=90, num_leaves=leaves, verbose=-1).fit(
            X[:160], y[:160]
        )
        assert found == pytest.approx(np.mean((alone.predict(X[160:]) - y[160:]) ** 2))


def test_the_aliases_are_the_libraries_own():
    for name in "eta", "n_estimators", "bagging":
        assert set(aliases("lightgbm", name)) == lightgbm.basic._ConfigAliases.get_by_alias(name)
    for name in CatBoostRegressor.__init__.__code__.co_varnames[1:]:
        settings = {name: 1}
        catboost.core._process_synonyms_groups(settings)
        assert next(iter(settings)) in aliases("catboost", name)
    rows = xgboost.DMatrix(X, y)
    plain = json.loads(xgboost.Booster({}, [rows]).save_config())["learner"]
    for part in plain["generic_param"], plain["gradient_booster"]["tree_train_param"]:
        for name in (
            name for name, value in part.items() if value[:1].isdigit() and len(aliases("xgboost", name)) > 1
        ):
            changed = xgboost.Booster({name: 1 + (part[name] == "1")}, [rows]).save_config()
            for other in aliases("xgboost", name):
                assert f'"{other}":"{1 + (part[name] == "1")}"' in changed


@pytest.mark.parametrize(
    ("model", "words"),
    [
        (rg.Grid("lightgbm", {"num_leafs": [4]}), "'num_leafs'. Did you mean 'num_lea"),
        (rg.prepared(XGBRegressor(max_dept=3)), "Did you mean 'max_depth'"),
        (rg.Sample("catboost", {"l2_leaf_rg": [1]}), "Did you mean 'l2_leaf_reg'"),
        (rg.Grid(Pipeline([("m", Ridge())]), {"m": [LGBMRegressor()], "m__etaa": [1]}), "Did you mean 'eta'"),
        (rg.Grid(XGBRegressor(), {"eta": [0.1], "learning_rate": [0.2]}), "different parameters"),
        (lightgbm.LGBMRanker(), "ranker"),
        (xgboost.XGBRanker(), "ranker"),
        (catboost.CatBoostRanker(), "ranker"),
        (rg.Grid(XGBRegressor(), {"objective": ["rank:pairwise"]}), "ranker"),
    ],
)
def test_refusals_come_before_any_fit(model, words):
    with pytest.raises(rg.InputError, match=words):
        rg.plan(DATA, model)


def frank(truth, prediction):
    return prediction - truth, np.ones(len(truth))


def test_the_libraries_rarer_settings_are_taken():
    models = {
        "no ranker": LGBMRegressor(objective=frank),
        "a": XGBRegressor(tweedie_variance_power=1.2, rate_drop=0.1, huber_slope=2, use_label_encoder=False),
        "b": LGBMRegressor(extra_trees=True, linear_lambda=1, device="cpu", silent=True),
    }
    assert "3 candidates" in str(rg.plan(DATA, models))


@pytest.mark.parametrize(
    ("model", "idle"),
    [
        (
            rg.Sample(LGBMRegressor(n_estimators=3), {"subsample": uniform(), "eta": uniform()}, n=3),
            "subsample",
        ),
        (
            rg.Grid(rg.Stages("xgboost", 9, patience=3), {"huber_slope": [1, 2], "eta": [0.1, 0.9]}),
            "huber_slope",
        ),
        (rg.Grid(SVC(kernel="linear"), {"gamma": [0.1, 1], "C": [1, 1.001]}), "gamma"),
        (rg.Grid(SVC(), {"kernel": ["linear", "rbf"], "gamma": [0.1, 1]}), None),
        (rg.Grid("lightgbm", {"subsample": [0.5, 1], "n_estimators": [3]}), None),
    ],
)
def test_a_parameter_that_changes_no_prediction_is_named(evaluate, model, idle):
    data = rg.Data(X, y > 0) if isinstance(model.learner, SVC) else DATA
    said = message(evaluate(data, {"m": model}, select=rg.KFold(2)), "no_effect")
    assert said.startswith(f"No prediction changes with {idle} of 'm', so") if idle else not said


@pytest.mark.parametrize(
    "estimator",
    [
        LGBMClassifier(n_estimators=8, scale_pos_weight=6, reg_lambda=4, min_split_gain=1),
        LGBMClassifier(n_estimators=8, mc=[1, 0, -1]),
        XGBClassifier(n_estimators=8, scale_pos_weight=6, reg_alpha=1),
        XGBClassifier(n_estimators=8, base_score=0.2, monotone_constraints="(1, 0,-1)"),
        XGBClassifier(n_estimators=8, scale_pos_weight=6, booster="gblinear", reg_lambda=0.1),
        CatBoostClassifier(
            iterations=8, learning_rate=0.2, scale_pos_weight=6, random_strength=0, bootstrap_type="No"
        ),
    ],
)
def test_the_positive_weight_does_not_depend_on_the_labels_spelling(evaluate, estimator):
    last, first = (
        evaluate(rg.Data(X, np.where(y > 1.2, rare, "ok")), estimator, select=ONE_SPLIT)
        for rare in ("yes", "fraud")
    )
    chances = first.load_model().predict_proba(X)[:, 0], last.load_model().predict_proba(X)[:, 1]
    np.testing.assert_allclose(*chances, atol=1e-4)
    assert "'fraud'" in message(first, "positive_weight")
    assert not message(last, "positive_weight")


@pytest.mark.parametrize(
    ("size", "asked"), [({"iterations": 3}, 8), ({"n_estimators": 3}, 8), ({"num_trees": 8}, None)]
)
def test_stages_of_catboost_go_as_far_as_asked(evaluate, size, asked):
    alone = CatBoostRegressor(iterations=8, learning_rate=0.1, random_seed=0, **QUIET).fit(X[:160], y[:160])
    found = risks(evaluate, rg.Stages(CatBoostRegressor(learning_rate=0.1, random_seed=0, **size), asked))
    assert found == pytest.approx([np.mean((each - y[160:]) ** 2) for each in alone.staged_predict(X[160:])])


@pytest.mark.parametrize(
    "estimator",
    [
        LGBMRegressor(n_estimators=4, subsample=0.5, subsample_freq=1, verbose=-1, n_jobs=1),
        XGBRegressor(n_estimators=4, subsample=0.5, n_jobs=1),
        CatBoostRegressor(iterations=4, thread_count=1, **QUIET),
    ],
)
def test_a_drop_in_search_leaves_an_unseeded_booster_as_it_is(estimator):
    ours, theirs = (
        kind(estimator, {"learning_rate": [0.1, 0.3]}, cv=2, scoring="r2", n_jobs=1).fit(X, y)
        for kind in (rg.GridSearchCV, sklearn.model_selection.GridSearchCV)
    )
    assert ours.run_ is not None
    np.testing.assert_allclose(ours.cv_results_["mean_test_score"], theirs.cv_results_["mean_test_score"])
    np.testing.assert_allclose(ours.predict(X), theirs.predict(X))


def test_a_drop_in_search_warns_of_an_alias_that_the_library_overrides():
    with pytest.warns(UserWarning, match="No prediction changes with eta"):
        rg.GridSearchCV(LGBMRegressor(n_estimators=2), {"eta": [0.1, 0.3]}, cv=2, n_jobs=1).fit(X, y)


def test_patience_stops_ones_own_catboost(evaluate):
    own = CatBoostRegressor(iterations=150, depth=2, learning_rate=0.03, random_seed=0, **QUIET)
    curve = [
        np.mean((each - y[160:]) ** 2) for each in own.copy().fit(X[:160], y[:160]).staged_predict(X[160:])
    ]
    run = evaluate(DATA, rg.Stages(own, 150, patience=15), select=ONE_SPLIT)
    found = run.selection_risk.dropna("candidate").to_numpy().ravel()
    assert len(found) > 64  # so it began again
    assert found == pytest.approx(curve[: len(found)])
    assert run.load_model().estimator_.tree_count_ == run.best.params["stage"]
