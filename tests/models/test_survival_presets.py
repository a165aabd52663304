"""riskgraph's own models of survival, against closed forms, simulations and scikit-survival's Cox."""

import pickle
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.base import clone
from sklearn.pipeline import Pipeline

import riskgraph as rg
from riskgraph.describe.models.survival_presets import survival_presets
from riskgraph.estimators.kaplan_meier import as_records
from riskgraph.estimators.survival import Cox

TIMES = np.array([0.2, 0.5, 1.0])
WITHOUT_EITHER = """
import pickle, sys
sys.modules["riskgraph"] = sys.modules["sksurv"] = None
X, names = pickle.load(open("asked", "rb"))
models = [pickle.load(open(f"{name}.pkl", "rb")) for name in names]
pickle.dump([(each.predict(X), each.survival_at(X, [0.2, 0.5, 1])) for each in models], open("answers", "wb"))
"""


def simulated(rows=200, digits=1):
    """The hazard is exp(x0). Rounding ties the durations, and makes some of them 0."""
    rng = np.random.default_rng(0)
    X = rng.normal(size=(rows, 3))
    ends, leaves = rng.exponential(np.exp(-X[:, 0])), rng.exponential(2, rows)
    return X, as_records(np.minimum(ends, leaves).round(digits), ends <= leaves)


def raw(X):
    frame = pd.DataFrame(X, columns=["age", "dose", "ward"])
    return frame.assign(dose=frame.dose.where(frame.dose < 1), ward=np.where(frame.ward > 0, "east", "west"))


def built(name, rows):
    estimator = survival_presets(rows, 3)[name][0]
    small = {"tree": {"max_leaf_nodes": 16}, "forest": {"n_estimators": 25, "min_samples_leaf": 15}}
    small |= {"boosting": {"max_iter": 40, "max_leaf_nodes": 4}, "mlp": {"alpha": 1, "tol": 0.01}}
    if name in small:
        estimator.regressor.set_params(random_state=0, **small[name])
    return estimator


@pytest.mark.parametrize("alpha", [0, 30])
def test_cox_equals_scikit_survivals(alpha):
    pytest.importorskip("sksurv")
    from sksurv.datasets import load_gbsg2
    from sksurv.linear_model import CoxPHSurvivalAnalysis

    X, y = load_gbsg2()
    X = pd.get_dummies(X, drop_first=True).astype(float)
    X = ((X - X.mean()) / X.std()).to_numpy() + 1
    theirs = CoxPHSurvivalAnalysis(alpha).fit(X, y)
    curves = theirs.predict_survival_function(X, return_array=True)
    for form in (X, sparse.csr_array(X)):
        ours = Cox(alpha).fit(form, y)
        np.testing.assert_allclose(ours.coef_, theirs.coef_, atol=1e-5)
        np.testing.assert_allclose(ours.survival_at(form, theirs.unique_times_), curves, atol=1e-4)


@pytest.mark.parametrize("name", ["baseline", "linear", "tree"])
def test_a_whole_weight_counts_as_so_many_rows(name):
    (X, y), weights = simulated(), np.arange(200) % 3
    model = built(name, 200)
    if name == "tree":
        model.regressor.set_params(min_samples_leaf=1, max_depth=2)
    weighted = clone(model).fit(X, y, sample_weight=weights)
    repeated, counted = model.fit(X.repeat(weights, axis=0), y.repeat(weights)), X[weights > 0]
    np.testing.assert_allclose(
        weighted.survival_at(counted, TIMES), repeated.survival_at(counted, TIMES), atol=1e-5
    )


@pytest.mark.parametrize("name", ["linear", "tree", "forest", "boosting", "mlp"])
def test_curves_come_near_the_true_ones_and_weightless_rows_have_no_say(name):
    X, y = simulated(1500, digits=3)
    true = np.exp(-np.outer(np.exp(X[:, 0]), TIMES))
    weights = np.repeat([1.0, 0.0], 1500)
    model = built(name, 1500).fit(np.vstack([X, -X]), np.tile(y, 2), sample_weight=weights)
    assert np.abs(true - true.mean(axis=0)).mean() > 0.18
    assert np.abs(model.survival_at(X, TIMES) - true).mean() < 0.08


@pytest.mark.parametrize("name", ["baseline", "linear", "tree", "forest", "boosting"])
@pytest.mark.parametrize("events", [0, 1])
def test_one_event_or_none_is_enough(name, events):
    X, y = simulated(40)
    y["event"] = np.arange(40) < events
    model = built(name, 40).fit(X, y)
    curves = model.survival_at(X, [0, 1, 100])
    assert np.isfinite(model.predict(X)).all()
    assert (np.diff(curves) <= 0).all()
    assert 0.8 < curves[:, -1].mean() <= 1
    assert (curves == 1).all() == (events == 0)


def test_boosting_does_not_diverge_on_a_small_group_whose_events_come_at_once():
    X, y = simulated(20_000, digits=6)
    X[:, 1] = np.arange(20_000) < 60
    y[:60] = True, 0
    scores = built("boosting", 20_000).fit(X, y).predict(X)
    assert scores[60:].max() < scores[:60].min() <= scores.max() < 8
    assert np.corrcoef(scores[60:], X[60:, 0])[0, 1] > 0.95


@pytest.mark.parametrize(
    "name",
    ["boosting", "lightgbm", *(pytest.param(n, marks=pytest.mark.slow) for n in ("xgboost", "catboost"))],
)
def test_shared_rounds_give_what_plain_fits_do(client, name):
    X, y = simulated(120)
    data = rg.Data(raw(X), y, weights=1.0 + np.arange(120) % 2)
    models = {"stopped": rg.Stages(name, 6, every=2, patience=2), "all": rg.Stages(name, 4, every=2)}
    options = {"select": rg.Holdout(), "loss": "integrated_brier", "client": client}
    shared, plain = (rg.evaluate(data, models, share=share, **options) for share in (True, False))
    np.testing.assert_allclose(shared.selection_risk, plain.selection_risk, rtol=1e-6)
    assert len(np.unique(shared.selection_risk)) > 2
    assert shared.fits.groupby("model").by_path.any().all()


@pytest.mark.slow
def test_many_events_calibrate_the_curves_on_every_path(client):
    """Uncalibrated, the curves of so strong an effect are wrong by 0.06."""
    rng = np.random.default_rng(0)
    X = rng.integers(-2, 3, (8000, 1)).astype(float)
    data = rg.Data(X, rng.exponential(np.exp(-X[:, 0])), event=np.ones(8000, bool))
    models = {
        "stopped": rg.Stages("lightgbm", 20, every=10, patience=20),
        "all": rg.Stages("boosting", 30, every=15),
    }
    options = {"select": rg.Holdout(), "loss": "integrated_brier", "client": client}
    shared, plain = (rg.evaluate(data, models, share=share, **options) for share in (True, False))
    np.testing.assert_allclose(shared.selection_risk, plain.selection_risk, rtol=1e-6)
    assert shared.fits.groupby("model").by_path.any().all()
    true = np.exp(-np.outer(np.exp(X), TIMES))
    assert np.abs(shared.load_model().survival_at(X, TIMES) - true).mean() < 0.03


def test_patience_outlasts_a_flat_concordance_while_the_hazards_improve(client):
    """With one column of two values, the first round ranks as well as any."""
    X, y = simulated()
    stages = rg.Stages("lightgbm", 8, patience=2)
    run = rg.evaluate(rg.Data((X[:, :1] > 0) * 1.0, y), stages, select=rg.Holdout(0.4), client=client)
    assert np.isfinite(run.selection_risk).sum() == 8
    assert len(np.unique(run.selection_risk)) == 1


def test_grids_take_bare_names_and_a_preset_that_cannot_learn_is_refused(client):
    data = rg.Data(*simulated(60))
    grid = {"max_depth": [1], "n_estimators": [20]}
    models = {"linear": rg.Grid("linear", {"alpha": [3]}), "forest": rg.Grid("forest", grid)}
    run = rg.evaluate(data, models, select=rg.Holdout(), refit="all", client=client)
    assert run.load_model("linear")[-1].alpha == 3
    assert {tree.get_depth() for tree in run.load_model("forest")[-1].regressor} == {1}
    again = rg.evaluate(data, clone(run.load_model("forest")), estimate=rg.Holdout(), client=client)
    assert again.counts.failed == 0
    with pytest.raises(rg.InputError, match=r"censored durations; got 'svm'.*riskgraph\[survival\]"):
        rg.evaluate(data, "svm", client=client)


def test_the_cache_serves_a_rerun_but_not_another_horizon(client, tmp_path):
    X, y = simulated(100)
    models = {"linear": rg.Grid("linear", {"alpha": [1]}), "rounds": rg.Stages("lightgbm", 4, patience=2)}

    def run(horizon, **store):
        options = {"select": rg.Holdout(), "loss": "integrated_brier", "client": client}
        return rg.evaluate(rg.Data(X, y, horizon=horizon), models, **options, **store)

    first, again, moved = (run(horizon, store=tmp_path) for horizon in (1, 1, 0.5))
    assert again.counts.computed == 0
    np.testing.assert_array_equal(again.selection_risk, first.selection_risk)
    np.testing.assert_array_equal(moved.selection_risk, run(0.5).selection_risk)
    assert moved.selection_risk[0, 0] != first.selection_risk[0, 0]


@pytest.mark.slow
def test_the_default_models_give_curves_when_loaded_and_without_riskgraph(client, tmp_path, monkeypatch):
    monkeypatch.delattr(Pipeline, "predict_survival_function", raising=False)  # scikit-survival adds it
    X, y = simulated()
    data, X = rg.Data(raw(X), y, horizon=TIMES), raw(X)
    run = rg.evaluate(data, select=rg.KFold(2), loss="integrated_brier", refit="all", client=client)
    names = ["baseline", "linear", "lightgbm", "lightgbm_shallow", "forest", "blend"]
    risks = run.selection_risk.mean("split").groupby("model").min()
    assert (risks.sel(model=names[1:]) < 0.95 * risks.sel(model="baseline")).all()
    for name in names:
        run.export_model(tmp_path / f"{name}.pkl", model=name)
    (tmp_path / "asked").write_bytes(pickle.dumps((X.iloc[:, ::-1], names)))
    subprocess.run([sys.executable, "-c", WITHOUT_EITHER], cwd=tmp_path, check=True)
    for name, (scores, curves) in zip(names, pickle.loads((tmp_path / "answers").read_bytes()), strict=True):
        np.testing.assert_allclose(np.column_stack([scores, curves]), run.predict(X, model=name))
        np.testing.assert_array_equal(curves, run.load_model(name).survival_at(X, TIMES))
