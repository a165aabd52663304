import numpy as np
import pandas as pd
import pytest
from lightgbm import LGBMClassifier, LGBMRegressor
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.compose import TransformedTargetRegressor
from sklearn.ensemble import GradientBoostingRegressor, HistGradientBoostingRegressor
from sklearn.linear_model import Ridge, SGDClassifier, SGDRegressor
from sklearn.metrics import mean_squared_error
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from xgboost import XGBClassifier, XGBRegressor

import riskgraph as rg
from learners import note, noted
from riskgraph.describe.models.stages import Steps, count_to_stop

DATA = rg.problems.Friedman(inputs=5, noise=3).sample(120)
X, y = DATA.X, DATA.y
CLASSES = rg.Data(X, np.where(y > np.median(y), "high", "low"))
TRAIN, TEST = np.arange(80), np.arange(80, 120)


class Scripted(RegressorMixin, BaseEstimator):
    """After each epoch it predicts the next value of `script`, and then stays at the last."""

    def __init__(self, script=(0,), log=None):
        self.script, self.log = script, log

    def partial_fit(self, X, y):
        note(self.log, len(X))
        self.epochs_ = getattr(self, "epochs_", 0) + 1
        return self

    def predict(self, X):
        return np.full(len(X), float(self.script[min(self.epochs_, len(self.script)) - 1]))


class OwnBoosting(GradientBoostingRegressor):
    pass


def boosting(kind=GradientBoostingRegressor, rounds=12):
    return kind(n_estimators=rounds, learning_rate=0.8, random_state=0)


@pytest.mark.parametrize(
    ("estimator", "data", "loss"),
    [
        (boosting(), DATA, "squared"),
        (boosting(OwnBoosting), DATA, "squared"),
        (HistGradientBoostingRegressor(min_samples_leaf=5), DATA, "squared"),
        (LGBMClassifier(verbose=-1, min_child_samples=5), CLASSES, "log"),
        (XGBClassifier(), CLASSES, "log"),
        (SGDClassifier(loss="log_loss"), CLASSES, "log"),
        (MLPClassifier((4,)), CLASSES, "log"),
        (TransformedTargetRegressor(SGDRegressor(), transformer=StandardScaler()), DATA, "squared"),
    ],
)
def test_one_pass_gives_the_numbers_of_plain_fits(client, estimator, data, loss):
    data = rg.Data(data.X, data.y, weights=np.linspace(0.5, 2, 120))
    models = {"model": rg.Stages(make_pipeline(StandardScaler(), estimator), 5, every=2)}
    shared, plain = (
        rg.evaluate(data, models, select=rg.Holdout(), loss=loss, share=share, client=client)
        for share in (True, False)
    )
    np.testing.assert_allclose(shared.selection_risk, plain.selection_risk, rtol=1e-7)
    assert len(np.unique(shared.selection_risk)) == 3
    assert "unweighted_fit" not in shared.notices["code"].tolist()


@pytest.mark.parametrize("kind", [GradientBoostingRegressor, OwnBoosting])
def test_the_curve_is_that_of_staged_predict_and_the_winner_is_refitted(client, kind):
    run = rg.evaluate(DATA, rg.Stages(boosting(kind)), select=[(TRAIN, TEST)], client=client)
    stages = boosting().fit(X[TRAIN], y[TRAIN]).staged_predict(X[TEST])
    curve = [mean_squared_error(y[TEST], stage) for stage in stages]
    np.testing.assert_allclose(run.selection_risk[0], curve)
    assert list(run.best.params.values()) == [np.argmin(curve) + 1]
    refitted = boosting(rounds=np.argmin(curve) + 1).fit(X, y)
    np.testing.assert_allclose(run.load_model().predict(X), refitted.predict(X))


def test_epochs_are_calls_of_partial_fit_behind_the_preprocessing(client):
    stages = rg.Stages(
        make_pipeline(StandardScaler(), SGDRegressor(random_state=0)), 4, grid={"alpha": [1, 9]}
    )
    run = rg.evaluate(DATA, stages, select=[(TRAIN, TEST)], client=client)
    scaled, curve = StandardScaler().fit(X[TRAIN]).transform(X), []
    for learner in (SGDRegressor(alpha=alpha, random_state=0) for alpha in (1, 9)):
        for _ in range(4):
            learner.partial_fit(scaled[TRAIN], y[TRAIN])
            curve.append(mean_squared_error(y[TEST], learner.predict(scaled[TEST])))
    np.testing.assert_allclose(run.selection_risk[0], curve)
    assert run.best.label == "SGDRegressor[alpha=1, epochs=4]"


def test_prepared_stages_take_raw_rows(client):
    frame = pd.DataFrame(X).add_prefix("x").assign(kind=["a", "b", None] * 40)
    stages = rg.prepared(rg.Stages(SGDRegressor(), 3))
    run = rg.evaluate(rg.Data(frame, y), stages, select=rg.Holdout(), client=client)
    assert run.best.params == {"epochs": 3}
    assert np.corrcoef(run.load_model().predict(frame), y)[0, 1] > 0.5


@pytest.mark.parametrize("share", [True, False])
@pytest.mark.parametrize(("patience", "best", "seen"), [(2, 2, 4), (3, 5, 8), (None, 9, 12)])
def test_patience_ends_the_search_at_the_first_long_wait(client, share, patience, best, seen):
    stages = rg.Stages(Scripted((9, 5, 6, 5, 4, 7, 7, 7, 1)), 12, patience=patience)
    run = rg.evaluate(rg.Data(X, 0.0 * y), stages, select=rg.KFold(2), share=share, client=client)
    assert run.best.params == run.select().params == {"epochs": best}
    assert run.selection_risk.notnull().all("split").to_numpy().tolist() == [True] * seen + [False] * (
        12 - seen
    )


@pytest.mark.parametrize(("patience", "best", "epochs"), [(None, 10, 100), (2, 10, 12), (1, 10, 11)])
def test_training_is_one_pass_and_patience_shortens_it(client, tmp_path, patience, best, epochs):
    stages = rg.Stages(Scripted((*range(10, 0, -1), 5), tmp_path / "log"), 100, patience=patience)
    run = rg.evaluate(rg.Data(X, 0.0 * y), stages, select=[(TRAIN, TEST)], client=client)
    assert run.best.params == {"epochs": best}
    assert noted(tmp_path / "log").count("80") == epochs


def test_without_a_refit_the_validated_iterate_is_tested_and_returned(client):
    data = rg.Data(X, y, time=np.arange(120))
    models = {"boosting": rg.Stages(boosting(), refit=False), "ridge": Ridge(1e6)}
    run = rg.evaluate(data, models, select=rg.Holdout(20), estimate=rg.Holdout(30), client=client)
    fitted = boosting().fit(X[:70], y[:70])
    best = np.argmin([mean_squared_error(y[70:90], stage) for stage in fitted.staged_predict(X[70:90])])
    iterate = list(fitted.staged_predict(X))[best]
    np.testing.assert_allclose(run.load_model().predict(X), iterate)
    assert run.risk.sel(model="boosting").item() == pytest.approx(mean_squared_error(y[90:], iterate[90:]))
    assert run.splits()[0][0].tolist() == list(range(70))
    assert "not_refitted" in run.notices["code"].tolist()


def test_the_estimator_given_is_left_as_it_was():
    pipeline, trees = make_pipeline(StandardScaler(), SGDRegressor()), HistGradientBoostingRegressor()
    rg.Stages(pipeline)
    assert rg.Stages(trees).estimator.early_stopping is False
    assert (type(pipeline[-1]), trees.early_stopping) == (SGDRegressor, "auto")


@pytest.mark.parametrize(
    ("estimator", "options", "message"),
    [
        (Ridge(), {}, "staged_predict or partial_fit"),
        ("linear", {}, "an estimator or 'boosting'"),
        (SGDRegressor(), {"iterations": 0}, "iterations"),
        (SGDRegressor(), {"patience": 1.5}, "patience"),
        (SGDRegressor(early_stopping=True), {}, "early_stopping"),
        (GradientBoostingRegressor(n_iter_no_change=3), {}, "n_iter_no_change"),
        (LGBMRegressor(num_iterations=5), {}, "num_iterations"),
        (XGBRegressor(early_stopping_rounds=5), {}, "early_stopping_rounds"),
        (boosting(), {"grid": {"n_estimators": [1]}}, "does not end the training"),
    ],
)
def test_bad_stages_are_refused(estimator, options, message):
    with pytest.raises(rg.InputError, match=message):
        rg.Stages(estimator, **options)


@pytest.mark.parametrize(
    ("options", "schemes", "message"),
    [
        ([{"refit": False}], {"select": rg.KFold(3)}, "one split"),
        ([{"refit": False}], {"select": rg.Holdout(), "estimate": rg.Bootstrap(5)}, "no fit on all rows"),
        ([{"refit": False}, {}], {"select": rg.Holdout()}, "the same for all Stages"),
        ([{"patience": 2}], {"estimate": rg.KFold(3)}, "patience"),
    ],
)
def test_senseless_studies_are_refused(options, schemes, message):
    models = {f"m{n}": rg.Stages(boosting(), **each) for n, each in enumerate(options)}
    with pytest.raises(rg.InputError, match=message):
        rg.plan(DATA, models, **schemes)


def test_a_tie_that_rounding_splits_does_not_renew_patience():
    risks = np.array([0.5, 0.1 + 0.2, 0.4, 0.3, 0.4, 0.4, 0.1])
    assert count_to_stop(Steps(1, 7), 3, risks[:, None]) == 5


def test_patience_lasts_while_any_loss_improves():
    flat, smooth = [1, 1, 1, 1, 1, 0.5, 0.6, 0.6, 0.6], [9, 8, 7, 6, 7, 8, 9, 9, 9]
    assert count_to_stop(Steps(1, 20), 2, np.column_stack([flat, smooth])) == 8


class Unpicklable:
    def __call__(self, truth, prediction):
        return (truth != prediction) * 1.0

    def __reduce__(self):
        raise TypeError("it holds a connection")


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"loss": "f1"},
        {"loss": "f1", "average": "rows"},
        {"loss": Unpicklable(), "estimate": rg.Holdout()},
    ],
    ids=["the default", "a score", "pooled", "scored by the driver"],
)
def test_patience_outlasts_the_flat_start_of_a_loss_of_labels(evaluate, options):
    x = np.random.default_rng(0).normal(size=(300, 1))
    slow = rg.Stages(LGBMClassifier(learning_rate=0.02, min_child_samples=3), 90, every=3, patience=6)
    run = evaluate(rg.Data(x, x[:, 0] > 1.2), slow, select=rg.KFold(2), **options)
    # From a share of 0.12, pure leaves need over six such rounds to reach one half.
    assert run.best.params["n_estimators"] > 9
    assert run.selection_risk.mean("split").min() < 0.1
    assert "estimate" not in options or run.risk.max() < 0.05


def test_a_cap_far_beyond_the_stop_costs_nothing(evaluate):
    near, far = (
        evaluate(DATA, rg.Stages(LGBMRegressor(learning_rate=0.5), cap, patience=3), select=rg.Holdout())
        for cap in (100, 10**9)
    )
    assert far.best.params == near.best.params
    assert far.selection_risk.sizes["candidate"] == 1000
