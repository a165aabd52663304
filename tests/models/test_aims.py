import pickle

import numpy as np
import pytest
from scipy import sparse
from sklearn.dummy import DummyRegressor
from sklearn.linear_model import LogisticRegression, QuantileRegressor
from sklearn.metrics import make_scorer, mean_pinball_loss, mean_poisson_deviance

import riskgraph as rg
from riskgraph.describe.data.targets import Truth
from riskgraph.describe.losses.resolve import as_loss
from riskgraph.describe.models.aims import aim_of
from riskgraph.estimators.linear_quantile import LinearQuantile

random = np.random.default_rng(0)
X = random.normal(size=(400, 2))
NOISY = X[:, 0] + random.exponential(size=400)
MEANS = 5000 * np.exp(X[:, 0])
COUNTS = random.gamma(20, MEANS / 20)
LABELS = np.where(X[:, 0] + random.normal(size=400) > 1.4, "fraud", "ok")
COSTS = [[0, 9], [1, 0]]
ONE_SETTING = {
    "linear": {"alpha": [0.01]},
    "boosting": {"max_iter": [60], "max_leaf_nodes": [4]},
    "lightgbm": {"n_estimators": [60]},
    # Otherwise each tree draws one of the two columns, and the fit's quality follows the seed.
    "xgboost": {"n_estimators": [60], "colsample_bytree": [1.0]},
    "catboost": {"iterations": [60]},
}


def preset(name):
    if name.endswith(("gbm", "boost")):
        pytest.importorskip(name)
    return rg.Grid(name, ONE_SETTING.get(name, {}))


def stock_out(truth, prediction):
    return np.where(prediction < truth, 3 * (truth - prediction), prediction - truth)


@pytest.mark.parametrize(
    ("loss", "expected"),
    [
        ("squared", None),
        ("r2", None),
        ("mae", ("quantile", 0.5)),
        ("d2_absolute_error_score", ("quantile", 0.5)),
        ("pinball_0.05", ("quantile", 0.05)),
        (make_scorer(mean_pinball_loss, alpha=0.8, greater_is_better=False), ("quantile", 0.8)),
        (stock_out, ("quantile", 0.75)),
        ("mape", ("other", 0.5)),
        ("neg_max_error", ("other", 0.5)),
    ],
)
def test_a_loss_is_known_by_what_it_rewards(loss, expected):
    truth = Truth("regression", COUNTS)
    aim = aim_of(as_loss(loss, truth), truth)
    assert (aim and aim[:2]) == expected


@pytest.mark.parametrize("name", ["baseline", *ONE_SETTING])
def test_presets_predict_the_quantile_that_is_scored(evaluate, name):
    run = evaluate(rg.Data(X, NOISY), preset(name), select=rg.Holdout(), loss="pinball_0.2")
    assert np.mean(run.load_model().predict(X) >= NOISY) == pytest.approx(0.2, abs=0.05)
    assert "0.2 quantile" in run.notices.set_index("code").loc["aimed_at_loss", "message"]


@pytest.mark.parametrize("loss", ["poisson", "gamma"])
@pytest.mark.parametrize("name", ONE_SETTING)
def test_presets_find_means_that_multiply(evaluate, name, loss):
    run = evaluate(rg.Data(X, COUNTS), preset(name), select=rg.Holdout(), loss=loss)
    assert mean_poisson_deviance(MEANS, run.load_model().predict(X)) < 0.05 * MEANS.mean()
    assert loss in run.notices.set_index("code").loc["aimed_at_loss", "message"].lower()


@pytest.mark.parametrize("loss", ["poisson", "gamma", "absolute"])
@pytest.mark.parametrize("name", ["lightgbm", "xgboost", "catboost"])
def test_the_curve_of_an_aim_is_that_of_plain_fits(evaluate, name, loss):
    pytest.importorskip(name)
    stages, options = (
        rg.Stages(name, 9, every=4, patience=8),
        {"select": rg.Holdout(), "loss": loss},
    )
    shared, plain = (evaluate(rg.Data(X, COUNTS), stages, share=each, **options) for each in (True, False))
    np.testing.assert_allclose(shared.selection_risk, plain.selection_risk, rtol=1e-7)
    assert "path_failed" not in set(shared.notices["code"])
    assert shared.fits["by_path"].any()


@pytest.mark.parametrize("matrix", [np.asarray, sparse.csr_matrix])
def test_linear_quantiles_are_as_good_as_the_linear_programmes(matrix):
    weights = 1 + np.arange(400) % 3
    y = 1e6 * X[:, 1] + 10 * NOISY
    ours = LinearQuantile(0.9, alpha=0).fit(matrix(X), y, weights).predict(matrix(X))
    exact = QuantileRegressor(quantile=0.9, alpha=0).fit(X, y, weights).predict(X)
    found, best = (mean_pinball_loss(y, each, alpha=0.9, sample_weight=weights) for each in (ours, exact))
    assert found < 1.01 * best


@pytest.mark.parametrize(
    ("loss", "expected"),
    [
        ("squared_log", np.expm1(np.log1p(COUNTS).mean())),
        ("mape", np.quantile(COUNTS, 0.5, weights=1 / COUNTS, method="inverted_cdf")),
        ("neg_max_error", (COUNTS.min() + COUNTS.max()) / 2),
        (lambda truth, prediction: (truth - prediction) ** 2, COUNTS.mean()),
    ],
)
def test_the_baseline_is_the_best_constant(evaluate, loss, expected):
    model = evaluate(rg.Data(X, COUNTS), "baseline", select=rg.Holdout(), loss=loss).load_model()
    assert model.predict(X[:1]).item() == pytest.approx(float(expected), rel=1e-4)
    assert b"riskgraph" not in pickle.dumps(model)


@pytest.mark.parametrize(("loss", "label"), [("f1", "fraud"), (COSTS, "fraud"), ("balanced_accuracy", "ok")])
def test_the_baseline_is_the_best_class_and_keeps_the_shares(evaluate, loss, label):
    model = evaluate(rg.Data(X, LABELS), "baseline", select=rg.Holdout(), loss=loss).load_model()
    assert model.predict(X[:1]) == [label]
    assert model.predict_proba(X[:1])[0, 0] == pytest.approx(np.mean(LABELS == "fraud"))


@pytest.mark.parametrize("others", [{}, {"mean": DummyRegressor()}])
def test_a_quantile_of_noise_does_not_beat_the_baseline(evaluate, others):
    models = {"model": QuantileRegressor(quantile=0.9, alpha=0), **others}
    run = evaluate(rg.Data(X[:, 1:], NOISY), models, estimate=rg.KFold(3), loss="pinball_0.9")
    assert "no_better_than_baseline" in set(run.notices["code"])


@pytest.mark.parametrize("name", ["linear", "neighbours", "xgboost"])
def test_under_costs_presets_cut_where_bayes_does(evaluate, name):
    model = name if name == "linear" else preset(name)
    run = evaluate(rg.Data(X, LABELS), model, select=rg.KFold(2), estimate=rg.Holdout(), loss=COSTS)
    fitted, tested = run.load_model(), run.predictions(output="probability")
    is_cut = np.abs((chances := fitted.predict_proba(X)[:, 0]) - 0.1) > 1e-9
    assert ((fitted.predict(X) == "fraud") == (chances > 0.1))[is_cut].all()
    assert ((tested["prediction"] == "fraud") == (tested["probability_fraud"] > 0.1)).all()
    assert "cut_at_half" not in set(run.notices["code"])


def test_under_costs_a_blend_does_too_and_ones_own_estimator_does_not(evaluate):
    models = {
        "own": rg.prepared(LogisticRegression(max_iter=1000)),
        "linear": rg.Grid("linear", {"C": [1.0, 2.0]}),
        "blend": rg.Blend(),
    }
    run = evaluate(rg.Data(X, LABELS), models, select=rg.KFold(3), loss=COSTS, refit="all")
    for name, cut in {"own": 0.5, "linear": 0.1, "blend": 0.1}.items():
        fitted = run.load_model(name)
        assert ((fitted.predict(X) == "fraud") == (fitted.predict_proba(X)[:, 0] > cut)).all()
    assert sum(run.load_model("blend").weights_.values()) == pytest.approx(1)


@pytest.mark.parametrize(
    ("name", "grid"), [("boosting", {"loss": ["squared_error"]}), ("linear", {"solver": ["svd"]})]
)
def test_a_grid_can_keep_a_preset_at_the_mean(evaluate, name, grid):
    run = evaluate(rg.Data(X, NOISY), rg.Grid(name, grid), select=rg.Holdout(), loss="pinball_0.9")
    assert run.load_model().predict(X).mean() == pytest.approx(NOISY.mean())
