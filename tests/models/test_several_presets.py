"""The presets and the portfolio, on several targets."""

import itertools
import pickle

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import get_scorer, make_scorer, mean_pinball_loss, r2_score
from sklearn.svm import SVC
from sklearn.tree import DecisionTreeRegressor

import riskgraph as rg
from riskgraph.compute.fitting.surroundings import Template
from riskgraph.compute.planning.protocol import choose_protocol, count_full_fits
from riskgraph.describe.data.table import make_table
from riskgraph.describe.data.targets import SEVERAL_LABELS, SEVERAL_NUMBERS
from riskgraph.describe.models.expansion import named_models
from riskgraph.describe.models.portfolio import portfolio
from riskgraph.describe.models.presets import SUPERVISED, preset
from riskgraph.estimators.encodings import TargetMeans
from riskgraph.estimators.logistic_labels import LogisticLabels
from riskgraph.estimators.per_target import ConstantLabels, PerTarget
from riskgraph.estimators.top_columns import TopColumns

RANDOM, ROWS = np.random.default_rng(0), 120
X = RANDOM.normal(size=(ROWS, 3))
NUMBERS = X + 0.2 * RANDOM.normal(size=X.shape)
# The last label has a single 1.
LABELS = np.column_stack([NUMBERS[:, :2] > [-0.5, 0.6], np.arange(ROWS) == 100]).astype(int)
WEIGHTS = 1 + np.arange(ROWS) % 3
SLOW_PRESETS = ("forest", "mlp", "catboost", "boosting")


def table_of(y, X=X):
    return make_table(
        rg.Data(X, y), (SEVERAL_LABELS if y.dtype == int else SEVERAL_NUMBERS).name, None, False
    )


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize(
    "name", [pytest.param(n, marks=[pytest.mark.slow] * (n in SLOW_PRESETS)) for n in SUPERVISED[1:]]
)
def test_a_preset_learns_targets_of_any_scale_and_takes_a_constant_label(name):
    def fitted(y):
        learner = preset("models", name, table_of(y)).learner
        return Template(learner).copy(0).fit(X[:90], y[:90])

    y = NUMBERS * [1e-5, 1, 1e5]
    assert r2_score(y[90:], fitted(y).predict(X[90:]), multioutput="raw_values").min() > 0.35
    labels = fitted(LABELS).predict(X[90:])
    assert (labels == LABELS[90:])[:, :2].mean() > 0.8
    assert not labels[:, 2].any()


def test_a_label_whose_ones_have_no_weight_is_constant():
    weights = 1 - LABELS[:, 2]
    fitted = PerTarget(SVC()).fit(X, LABELS, sample_weight=weights)
    alone = SVC().fit(X, LABELS[:, 1], sample_weight=weights)
    np.testing.assert_array_equal(fitted.decision_function(X)[:, 1], alone.decision_function(X))
    assert (fitted.decision_function(X)[:, 2] < 0).all()


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_matrix])
def test_labels_solved_together_match_a_logistic_regression_of_each(form):
    y = np.column_stack([LABELS, np.ones(ROWS, int)])
    together = LogisticLabels(3, tol=1e-7).fit(form(X), y, WEIGHTS)
    each = PerTarget(LogisticRegression(C=3, tol=1e-10)).fit(X, y, WEIGHTS)
    np.testing.assert_allclose(together.predict_proba(form(X)), each.predict_proba(X), atol=1e-4)


def test_a_preset_takes_bare_names_and_weights(client):
    grid, data = rg.Grid("linear", {"C": [0.01]}), rg.Data(X, LABELS, weights=WEIGHTS)
    model = rg.evaluate(data, grid, select=rg.Holdout(), client=client).load_model()
    scaled = model[0].transform(X)
    alone = LogisticRegression(C=0.01).fit(scaled, LABELS[:, 0], WEIGHTS)
    np.testing.assert_allclose(model.predict_proba(X)[:, 0], alone.predict_proba(scaled)[:, 1])


@pytest.mark.parametrize(
    "name",
    ["lightgbm", *(pytest.param(n, marks=pytest.mark.slow) for n in ("xgboost", "catboost", "boosting"))],
)
def test_a_boosting_preset_stops_early_as_plain_fits_would(name, client):
    stages = rg.Stages(name, 6, every=3, patience=6)
    for y, loss in (NUMBERS * [1e-5, 1, 1e5], "r2"), (LABELS, "log"):
        shared, plain = (
            rg.evaluate(rg.Data(X, y, weights=WEIGHTS), stages, select=rg.Holdout(0.5), loss=loss, **options)
            for options in ({"client": client}, {"client": client, "share": False})
        )
        np.testing.assert_allclose(shared.selection_risk, plain.selection_risk, rtol=1e-6)
        assert shared.fits["by_path"].any()


def test_boosters_too_many_to_hold_together_are_fitted_in_turn(client, monkeypatch):
    data, stages = rg.Data(X, np.tile(LABELS, 2)), rg.Stages("lightgbm", 6, every=3, patience=6)
    in_step = rg.evaluate(data, stages, select=rg.Holdout(0.5), loss="log", client=client)
    monkeypatch.setattr("riskgraph.compute.fitting.curves.per_target.most_bytes", lambda: 0)
    in_turn = rg.evaluate(data, stages, select=rg.Holdout(0.5), loss="log", client=client)
    np.testing.assert_allclose(in_turn.selection_risk, in_step.selection_risk)
    assert in_turn.fits["by_path"].any()


@pytest.mark.parametrize("loss", ["f1_micro", "f1_macro", "f1_samples", "jaccard_weighted", "accuracy"])
@pytest.mark.filterwarnings("ignore::sklearn.exceptions.UndefinedMetricWarning")
def test_the_baseline_has_the_best_constant_labels(loss, client):
    run = rg.evaluate(rg.Data(X, LABELS), "baseline", select=rg.Holdout(), loss=loss, client=client)
    rivals = (ConstantLabels(np.array(row)).fit(X, LABELS) for row in itertools.product([0, 1], repeat=3))
    best = max(get_scorer(loss)(each, X, LABELS) for each in rivals)
    assert get_scorer(loss)(run.load_model(), X, LABELS) == pytest.approx(best)


def test_guessing_labels_does_not_beat_the_best_constant(client):
    noise = (np.random.default_rng(1).random((ROWS, 3)) < 0.3).astype(int)
    guess = LogisticRegression(class_weight="balanced")
    run = rg.evaluate(
        rg.Data(X, noise), PerTarget(guess), estimate=rg.KFold(3), loss="f1_macro", client=client
    )
    assert "no_better_than_baseline" in run.notices.code.tolist()


@pytest.mark.parametrize(
    "loss", ["pinball_0.9", make_scorer(mean_pinball_loss, alpha=0.9, greater_is_better=False)]
)
def test_presets_aim_at_each_targets_quantile(loss, client):
    y, models = NUMBERS * [1, 10, 100], {"baseline": "baseline", "linear": rg.Grid("linear", {"alpha": [1]})}
    run = rg.evaluate(rg.Data(X, y), models, select=rg.Holdout(), loss=loss, refit="all", client=client)
    for name in models:
        np.testing.assert_allclose((y <= run.load_model(name).predict(X)).mean(axis=0), 0.9, atol=0.02)


@pytest.mark.slow
@pytest.mark.parametrize("are_labels", [False, True])
def test_the_portfolio_and_its_blend_can_be_exported(are_labels, client, tmp_path):
    frame = pd.DataFrame(X, columns=list("abc")).assign(town=[f"t{row % 40}" for row in range(ROWS)])
    y = np.tile(LABELS if are_labels else NUMBERS, 2)
    run = rg.evaluate(rg.Data(frame, y), select=rg.Holdout(refit=False), refit="all", client=client)
    assert (run.fits["status"] == "computed").all()
    exported = pickle.loads(run.export_model(tmp_path / "model.pkl", model="blend").read_bytes())
    np.testing.assert_allclose(exported.predict(frame), run.load_model("blend").predict(frame))
    assert np.abs(exported.predict(frame) - y).mean() < (0.1 if are_labels else 0.25)


def test_the_default_models_and_schemes_follow_the_targets():
    rows = np.random.default_rng(0).normal(size=(2000, 1003))
    few, many = table_of(rows[:, 3:6], rows[:, :3]), table_of(rows[:, 3:], rows[:, :3])
    assert "lightgbm" in portfolio(few, 10, False)
    assert list(portfolio(many, 10, False)) == ["baseline", "linear", "network"]
    fits = [count_full_fits(t, choose_protocol(t, named_models("boosting"), None)) for t in (few, many)]
    assert fits[0] > 3 * fits[1]


def test_steps_that_read_the_target_serve_every_one():
    random = np.random.default_rng(0)
    wide = pd.DataFrame(random.normal(size=(200, 30)))
    y = np.column_stack([1e6 * wide[3], wide[17], np.zeros(200)])
    assert TopColumns(DecisionTreeRegressor(max_depth=3), 2).fit(wide, y).places_.tolist() == [3, 17]
    codes, effects = random.integers(40, size=2000), random.normal(size=(40, 2))
    y = effects[codes] * [1e6, 1] + random.normal(size=(2000, 2))
    found = TargetMeans().fit_transform(pd.DataFrame({"town": pd.Categorical(codes)}), y)
    assert np.corrcoef(found["x2"], effects[codes, 1])[0, 1] > 0.95
