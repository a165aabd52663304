"""Each way of training step by step gives the risks and the predictions of plain fits."""

import numpy as np
import pandas as pd
import pytest
from lightgbm import LGBMClassifier, LGBMRegressor
from sklearn.base import clone
from sklearn.compose import TransformedTargetRegressor
from sklearn.ensemble import (
    AdaBoostClassifier,
    GradientBoostingRegressor,
    HistGradientBoostingClassifier,
)
from sklearn.metrics import log_loss, mean_squared_error
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from xgboost import XGBClassifier, XGBRegressor

import riskgraph as rg
from riskgraph.compute.fitting import paused
from riskgraph.compute.fitting.curves import catboost_snapshots, lightgbm_booster, xgboost_booster
from riskgraph.compute.fitting.curves import learners as ensembles
from riskgraph.estimators.catboost_estimators import CatBoostClassifier, CatBoostRegressor

RANDOM = np.random.default_rng(0)
X = RANDOM.normal(size=(240, 4))
VALUES = X[:, 0] + X[:, 1] * X[:, 2] + RANDOM.normal(size=240)
TWO, THREE = np.where(VALUES > 0, "up", "down"), np.digitize(VALUES, [-0.7, 0.7]) * 5
WEIGHTS = RANDOM.uniform(0.5, 2, 240)
# The test rows have a category, and a column with gaps, that the training rows lack.
FRAME = pd.DataFrame(X).add_prefix("x").mask(RANDOM.random(X.shape) < [0.1, 0, 0, 0])
FRAME.loc[230:, "x1"] = np.nan
FRAME["kind"] = pd.Categorical(np.where(np.arange(240) > 220, "new", np.where(VALUES > 0.5, "a", "b")))
FRAME["size"] = pd.cut(X[:, 2], [-9, -1, 0, 1, 9], labels=["s", "m", "l", "xl"])
FRAME["count"] = np.digitize(X[:, 1], [-1, 0, 1]).astype("int8")
SPLITS = [(np.arange(160), np.arange(160, 240)), (np.arange(80, 220), np.arange(80))]
RANDOMLY = {"subsample": 0.7, "subsample_freq": 1, "colsample_bytree": 0.6, "random_state": 0, "verbose": -1}
XGBOOST = {
    "subsample": 0.7,
    "colsample_bynode": 0.6,
    "enable_categorical": True,
    "random_state": 0,
    "n_jobs": 1,
}
CATBOOST = {
    "iterations": 9,
    "learning_rate": 0.3,
    "depth": 3,
    "rsm": 0.7,
    "random_seed": 0,
    "thread_count": 1,
}
CATBOOST |= {
    "boosting_type": "Plain",
    "leaf_estimation_iterations": 2,
    "verbose": 0,
    "allow_writing_files": False,
}
CODES = FRAME.assign(other=pd.Categorical(np.arange(240) % 7))


def plain_curve(estimator, name, steps, features, y, train, test):
    rows, risks = getattr(features, "iloc", features), []
    for step in steps:
        last = estimator.steps[-1][0] + "__" if hasattr(estimator, "steps") else ""
        fitted = clone(estimator).set_params(**{name: step})
        fitted.fit(rows[train], y[train], **{f"{last}sample_weight": WEIGHTS[train]})
        if y is VALUES:
            risks.append(mean_squared_error(y[test], fitted.predict(rows[test]), sample_weight=WEIGHTS[test]))
        else:
            probabilities = fitted.predict_proba(rows[test]).astype(float)
            risks.append(log_loss(y[test], probabilities, sample_weight=WEIGHTS[test]))
    return risks


@pytest.mark.filterwarnings("ignore:The y_prob values do not sum to one")
@pytest.mark.parametrize(
    ("estimator", "name", "features", "y", "is_one_pass"),
    [
        (LGBMClassifier(**RANDOMLY, class_weight={"up": 2, "down": 1}), "n_estimators", FRAME, TWO, True),
        (LGBMClassifier(**RANDOMLY), "n_estimators", X, THREE, True),
        (LGBMRegressor(**RANDOMLY, objective="huber"), "n_estimators", FRAME, VALUES, True),
        (LGBMRegressor(**RANDOMLY, min_child_samples=200), "n_estimators", X, VALUES, True),
        (LGBMRegressor(**RANDOMLY, boosting_type="dart"), "n_estimators", X, VALUES, False),
        (XGBClassifier(subsample=0.7, random_state=0, n_jobs=1), "n_estimators", X, (VALUES > 0) * 1, True),
        (XGBClassifier(**XGBOOST, seed_per_iteration=True), "n_estimators", FRAME, THREE // 5, True),
        (
            XGBRegressor(**XGBOOST, objective="reg:absoluteerror", max_bin=8),
            "n_estimators",
            FRAME,
            VALUES,
            True,
        ),
        (XGBRegressor(**XGBOOST, tree_method="approx"), "n_estimators", X, VALUES, True),
        (CatBoostClassifier(**CATBOOST, max_ctr_complexity=2), "iterations", CODES, TWO, True),
        (CatBoostClassifier(**CATBOOST, max_ctr_complexity=1), "iterations", CODES, THREE, True),
        (CatBoostRegressor(**CATBOOST, max_ctr_complexity=1), "iterations", CODES, VALUES, True),
        (CatBoostRegressor(**CATBOOST), "iterations", X, VALUES, False),
        (GradientBoostingRegressor(subsample=0.7, random_state=0), "n_estimators", X, VALUES, True),
        (HistGradientBoostingClassifier(max_features=0.6, random_state=0), "max_iter", FRAME, TWO, True),
        (AdaBoostClassifier(random_state=0), "n_estimators", X, THREE, True),
        (
            make_pipeline(StandardScaler(), LGBMRegressor(**RANDOMLY)),
            *("lgbmregressor__n_estimators", X, VALUES, True),
        ),
        (
            TransformedTargetRegressor(LGBMRegressor(**RANDOMLY), transformer=StandardScaler()),
            *("regressor__n_estimators", X, VALUES, False),
        ),
    ],
)
def test_the_curve_and_the_winner_are_those_of_plain_fits(
    client, monkeypatch, estimator, name, features, y, is_one_pass
):
    monkeypatch.setattr(ensembles, "_FIRST_SIZE", 3)
    monkeypatch.setattr(catboost_snapshots, "_FIRST_SIZE", 3)
    run = rg.evaluate(
        rg.Data(features, y, weights=WEIGHTS),
        rg.Stages(estimator, 9, every=3, patience=9),
        select=SPLITS,
        loss="squared" if y is VALUES else "log",
        client=client,
    )
    expected = [plain_curve(estimator, name, [3, 6, 9], features, y, *split) for split in SPLITS]
    np.testing.assert_allclose(run.selection_risk, expected, rtol=1e-7)
    assert run.fits.query("n_train < 240")["by_path"].tolist() == [is_one_pass] * 2
    assert "path_failed" not in run.notices["code"].tolist()
    kept = run._contents.selection
    rescored = kept.tested.risks(kept.score().loss, kept.outputs([run.best.candidate]), pooled=False)
    np.testing.assert_allclose(rescored[:, 0], np.array(expected)[:, run.best.candidate], rtol=1e-7)


@pytest.mark.parametrize(("pre_filter", "binnings"), [(True, 2), (False, 1)])
def test_lightgbm_bins_once_for_the_settings_that_bin_alike(client, monkeypatch, pre_filter, binnings):
    made, binned = [], lightgbm_booster.LightGBMTraining._binned
    monkeypatch.setattr(
        lightgbm_booster.LightGBMTraining, "_binned", lambda *arguments: made.append(1) or binned(*arguments)
    )
    rare = np.column_stack([X, np.arange(240) % 20 == 0])  # too rare for leaves of 30 rows
    stages = rg.Stages(LGBMRegressor(**RANDOMLY, feature_pre_filter=pre_filter), 4, every=2, patience=4)
    grid = rg.Grid(stages, {"num_leaves": [3, 8], "min_child_samples": [2, 30]})
    shared, plain = (
        rg.evaluate(rg.Data(rare, VALUES), grid, select=SPLITS[:1], share=share, client=client)
        for share in (True, False)
    )
    np.testing.assert_allclose(shared.selection_risk, plain.selection_risk, rtol=1e-7)
    assert len(made) == binnings


@pytest.mark.parametrize(
    "settings", [{}, {"seed_per_iteration": True}, {"subsample": 1, "colsample_bynode": 1}]
)
def test_paused_fits_of_xgboost_share_their_binning_and_do_not_disturb_each_other(
    client, monkeypatch, settings
):
    made, matrices = [], xgboost_booster.XGBoostTraining._matrices
    monkeypatch.setattr(
        xgboost_booster.XGBoostTraining, "_matrices", lambda *given: made.append(1) or matrices(*given)
    )
    estimator = XGBRegressor(**XGBOOST | settings, learning_rate=0.4)
    grid = rg.Grid(rg.Stages(estimator, 30, patience=3), {"max_depth": [2, 3]})
    run = rg.evaluate(rg.Data(X, VALUES), grid, select=rg.KFold(4), client=client)
    assert len(made) == 4
    curves = run._contents.stored.groups["curves"].load("risk")
    for depth, curve in zip([2, 3], curves, strict=True):
        last, risks = np.isfinite(curve).sum(), []
        for train, test in run._contents.selection.splits():
            fitted = (
                clone(estimator).set_params(max_depth=depth, n_estimators=last).fit(X[train], VALUES[train])
            )
            risks.append(mean_squared_error(VALUES[test], fitted.predict(X[test]).astype(float)))
        assert curve[last - 1] == pytest.approx(np.mean(risks), rel=1e-7)


def test_catboost_trains_little_past_its_stop_and_its_rounds_ignore_the_cap(client, monkeypatch):
    sizes, train_to = [], catboost_snapshots.CatBoostTraining._train_to
    monkeypatch.setattr(
        catboost_snapshots.CatBoostTraining, "_train_to", lambda self, n: sizes.append(n) or train_to(self, n)
    )
    estimator = CatBoostClassifier(**CATBOOST, max_ctr_complexity=1)
    rg.evaluate(rg.Data(CODES, TWO), rg.Stages(estimator, 1000, patience=5), select=SPLITS, client=client)
    assert sizes == [64, 64]
    # CatBoost changes its defaults at 200 and 500 iterations.
    short, long = (clone(estimator).set_params(iterations=n).fit(CODES, TWO) for n in (9, 500))
    np.testing.assert_array_equal(long.predict_proba(CODES, ntree_end=9), short.predict_proba(CODES))


def test_a_fit_that_was_dropped_from_memory_is_made_again_with_the_same_risks(client, monkeypatch):
    def risks():
        stages = rg.Stages(LGBMRegressor(**RANDOMLY, learning_rate=0.3), 80, patience=3)
        return rg.evaluate(rg.Data(X, VALUES), stages, select=rg.KFold(4), client=client).selection_risk

    kept = risks()
    monkeypatch.setattr(paused, "most_bytes", lambda: 0)
    assert risks().equals(kept)


def test_a_training_that_raises_gives_way_to_plain_fits(client, monkeypatch):
    def run():
        stages = rg.Stages(LGBMRegressor(**RANDOMLY), 3, patience=3)
        return rg.evaluate(rg.Data(X, VALUES), stages, select=SPLITS, client=client)

    sound = run()
    monkeypatch.setattr(lightgbm_booster.LightGBMTraining, "passes", lambda self: (1 / 0 for _ in "x"))
    broken = run()
    np.testing.assert_allclose(broken.selection_risk, sound.selection_risk, rtol=1e-7)
    assert "path_failed" in broken.notices["code"].tolist()


def test_lightgbm_takes_its_categories_as_a_fit_argument_in_one_pass(client):
    stages = rg.Stages(LGBMRegressor(**RANDOMLY, min_data_per_group=5, cat_smooth=1), 4, every=2, patience=4)
    options = {"fit_params": {"m": {"categorical_feature": ["count", "kind"]}}, "select": SPLITS[:1]}
    shared, plain = (
        rg.evaluate(rg.Data(FRAME, VALUES), {"m": stages}, **options, share=share, client=client)
        for share in (True, False)
    )
    np.testing.assert_allclose(shared.selection_risk, plain.selection_risk, rtol=1e-7)
    assert shared.fits["by_path"].any()
