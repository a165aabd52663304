"""Wrappers and other libraries' estimators get their weights, labels and seeds."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
import sklearn
from catboost import CatBoostClassifier
from lightgbm import LGBMClassifier
from sklearn.base import BaseEstimator, RegressorMixin, clone
from sklearn.ensemble import StackingClassifier, VotingClassifier
from sklearn.feature_selection import RFE
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression
from sklearn.mixture import GaussianMixture
from sklearn.model_selection import KFold, cross_val_score
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MaxAbsScaler, MinMaxScaler, RobustScaler, StandardScaler, TargetEncoder
from xgboost import XGBClassifier

import riskgraph as rg
from riskgraph.compute.fitting.surroundings import Template
from riskgraph.describe.models.anatomy import weight_argument
from riskgraph.estimators.labels import with_coded_labels

RANDOM = np.random.default_rng(0)
X = RANDOM.normal(size=(80, 3))
y = (X[:, 0] + RANDOM.normal(size=80) > 0.3).astype(int)
TABLE = pd.DataFrame({"size": X[:, 0], "colour": RANDOM.choice(["red", "green", "blue"], 80)})
LINEAR, FOLDS = LogisticRegression(), KFold(2)


def risks(data, model, client, **options):
    return rg.evaluate(data, {"m": model}, estimate=FOLDS, client=client, **options).risk.values.ravel()


class PassesUp(LogisticRegression):
    def fit(self, X, y, **fit_params):
        return super().fit(X, y, **fit_params)


class PassesOn(BaseEstimator):
    def __init__(self, estimator):
        self.estimator = estimator

    def fit(self, X, y, **fit_params):
        self.estimator.fit(X, y, **fit_params)
        return self


class Ignores(PassesOn):
    def fit(self, X, y, **fit_params):
        self.estimator.fit(X, y)
        return self


@pytest.mark.parametrize(
    ("estimator", "argument"),
    [
        (VotingClassifier([("a", LINEAR), ("b", "drop")]), "sample_weight"),
        (VotingClassifier([("a", LINEAR), ("b", KNeighborsClassifier())]), None),
        (StackingClassifier([("a", LINEAR)]), "sample_weight"),
        (make_pipeline(StandardScaler(), RFE(LINEAR)), "rfe__sample_weight"),
        (PassesUp(), "sample_weight"),
        (PassesOn(LINEAR), "sample_weight"),
        (PassesOn(KNeighborsClassifier()), None),
        (Ignores(LINEAR), None),
    ],
)
def test_weights_go_only_where_they_are_used(estimator, argument):
    assert weight_argument(estimator) == argument


def test_routed_weights_reach_the_members_that_ask_for_them(client):
    weights = 1 + 8.0 * y
    with sklearn.config_context(enable_metadata_routing=True):
        members = [("a", clone(LINEAR).set_fit_request(sample_weight=True)), ("b", KNeighborsClassifier())]
        vote = VotingClassifier(members, voting="soft")
        got = risks(rg.Data(X, y, weights=weights), vote, client)
        for risk, (a, b) in zip(got, FOLDS.split(X), strict=True):
            wrong = clone(vote).fit(X[a], y[a], sample_weight=weights[a]).predict(X[b]) != y[b]
            assert risk == pytest.approx(np.average(wrong, weights=weights[b]))


def test_a_polars_column_among_the_fit_parameters_follows_its_rows(client):
    got = risks(rg.Data(X, y), LINEAR, client, fit_params={"m": {"sample_weight": pl.Series(1 + 8.0 * y)}})
    expected = cross_val_score(LINEAR, X, y, cv=FOLDS, params={"sample_weight": 1 + 8.0 * y})
    np.testing.assert_allclose(got, 1 - expected)


def test_a_stack_with_its_default_final_estimator_gives_probabilities(client):
    stack = StackingClassifier([("a", LINEAR)], cv=2)
    expected = -cross_val_score(stack, X, y, cv=FOLDS, scoring="neg_log_loss")
    np.testing.assert_allclose(risks(rg.Data(X, y), stack, client, loss="log"), expected)


@pytest.mark.parametrize("labels", [np.array([1, 2]), np.array(["no", "yes"])], ids=str)
def test_labels_in_an_eval_set_are_coded_like_the_target(client, labels):
    booster = XGBClassifier(n_estimators=30, max_depth=2, early_stopping_rounds=2, random_state=0, n_jobs=1)

    def arguments(target):
        return {"eval_set": [(X[60:], target[60:])], "verbose": False}

    data = rg.Data(X[:60], labels[y[:60]])
    got = risks(data, booster, client, loss="log", fit_params={"m": arguments(labels[y])})
    expected = cross_val_score(booster, X[:60], y[:60], cv=FOLDS, scoring="neg_log_loss", params=arguments(y))
    np.testing.assert_allclose(got, -expected, rtol=1e-5)


def test_an_eval_set_may_hold_codes_but_no_other_labels():
    classes = np.array(["a", "b", "c"], dtype=object)

    def coded(labels, seen=classes):
        return list(
            with_coded_labels({"step__eval_set": [(X, labels)]}, seen, classes)["step__eval_set"][0][1]
        )

    assert coded([0, 2]) == coded(pd.Series(["a", "c"])) == [0, 2]
    assert coded(["a", "c"], classes[::2]) == [0, 1]
    with pytest.raises(ValueError, match="'b', which the training rows lack"):
        coded(["a", "b"], classes[::2])
    with pytest.raises(ValueError, match="classes of the target; got 'd'"):
        coded(["a", "d"])


def test_catboost_is_seeded_and_leaves_no_folder(client, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    grid = rg.Grid(CatBoostClassifier(iterations=3, cat_features=["colour"]), {"depth": [2]})
    run = rg.evaluate(rg.Data(TABLE, y), grid, select=rg.Holdout(), client=client)
    settings = run.load_model().get_params()
    assert run.failures.empty
    assert (settings["thread_count"], *settings["cat_features"]) == (1, "colour")
    assert settings["random_seed"] != 0
    assert not list(tmp_path.iterdir())


def test_a_librarys_defaults_yield_to_the_users_settings():
    def settings(estimator):
        return Template(estimator).copy(7).get_params()

    assert settings(make_pipeline(LGBMClassifier()))["lgbmclassifier__force_col_wise"]
    assert "force_col_wise" not in settings(LGBMClassifier(force_row_wise=True))
    own = {"random_state": 1, "thread_count": 3, "train_dir": "logs", "silent": False}
    assert settings(CatBoostClassifier(**own)) == own


def test_a_target_encoder_follows_the_seed(client):
    model, data = make_pipeline(TargetEncoder(), LINEAR), rg.Data(TABLE[["colour"]], y)
    first, again, other = (risks(data, model, client, loss="log", seed=seed) for seed in (0, 0, 1))
    assert first.tolist() == again.tolist() != other.tolist()


def test_a_frozen_estimator_is_used_as_it_is_with_a_notice(client):
    frozen = FrozenEstimator(clone(LINEAR).fit(X, 1 - y))
    run = rg.evaluate(rg.Data(X, y), frozen, estimate=FOLDS, client=client)
    assert run.risk.mean() == pytest.approx(1 - frozen.score(X, y))
    assert "frozen_estimator" in run.notices["code"].tolist()


def test_numpy_keys_in_a_parameter_come_back_plain(client):
    weights = dict(zip(np.unique(y), np.array([1.0, 2.0]), strict=True))
    run = rg.evaluate(
        rg.Data(X, y), rg.Grid(LINEAR, {"class_weight": [weights]}), select=FOLDS, client=client
    )
    assert repr(run.best.params) == "{'class_weight': {0: 1.0, 1: 2.0}}"


def test_the_baseline_takes_column_names_of_mixed_types(client):
    got = risks(rg.Data(pd.DataFrame(X, columns=["a", 1, 2]), y), "baseline", client)
    np.testing.assert_array_equal(got, risks(rg.Data(X, y), "baseline", client))


def test_a_bare_estimator_that_fails_on_text_names_the_way_out(client):
    scaled = make_pipeline(StandardScaler(), LINEAR)
    bare = [LINEAR, LGBMClassifier(), XGBClassifier(enable_categorical=False), CatBoostClassifier(1)]
    models = {str(n): each for n, each in enumerate([*bare, rg.Grid(scaled, {"C": [1, 2]}), "baseline"])}
    run = rg.evaluate(rg.Data(TABLE, y), models, select=rg.Holdout(), client=client)
    assert ["rg.prepared" in error for error in run.failures["error"]] == [True] * 6
    assert "rg.prepared" in run.notices.set_index("code")["message"]["failed_fits"]


def test_a_wrapper_can_clone_catboost_with_a_list_of_columns(client):
    model = rg.Threshold(CatBoostClassifier(iterations=2, cat_features=["colour"]), folds=2)
    assert np.isfinite(risks(rg.Data(TABLE, y), model, client)).all()


def test_a_threshold_gives_xgboost_codes_for_text_labels():
    labels = np.array(["no", "yes"])
    model = rg.Threshold(XGBClassifier(n_estimators=2, n_jobs=1), folds=2)
    by_text, by_code = (clone(model).fit(X, target).predict(X) for target in (labels[y], y))
    assert by_text.tolist() == labels[by_code].tolist()


def test_models_may_be_pairs_of_a_name_and_a_model(client):
    run = rg.evaluate(rg.Data(X, y), [("a", LINEAR), ("b", "baseline")], estimate=FOLDS, client=client)
    assert run.risk["model"].values.tolist() == ["a", "b"]
    with pytest.raises(rg.InputError, match="named differently"):
        rg.plan(rg.Data(X, y), [("a", LINEAR), ("a", "baseline")])


@pytest.mark.parametrize("scaler", [StandardScaler(), MinMaxScaler(), RobustScaler(), MaxAbsScaler()])
def test_a_scaler_does_not_change_the_units_of_a_density(evaluate, scaler):
    data = rg.Data(np.random.default_rng(0).normal(50, [20, 3], size=(60, 2)))
    gaussian = GaussianMixture(reg_covar=0)
    run = evaluate(data, {"plain": gaussian, "scaled": make_pipeline(scaler, gaussian)}, estimate=rg.KFold(2))
    np.testing.assert_allclose(*run.risk.transpose("model", ...))
    assert "transformed_density" not in set(run.notices["code"])


def test_pytorch_is_seeded_and_left_as_it_was(evaluate):
    torch = pytest.importorskip("torch")

    class Draws(RegressorMixin, BaseEstimator):
        def fit(self, X, y):
            self.value_ = float(torch.randn(1))
            return self

        def predict(self, X):
            return np.full(len(X), self.value_)

    def risks(seed):
        return evaluate(
            rg.problems.Linear().sample(20), Draws(), estimate=rg.KFold(2), seed=seed
        ).risk.to_numpy()

    first, state = risks(0), (torch.randn(1), torch.get_rng_state())[1]
    assert (risks(0) == first).all()
    assert (torch.get_rng_state() == state).all()
