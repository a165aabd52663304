"""The presets lightgbm, xgboost and catboost."""

import sys

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.base import clone

import riskgraph as rg
from riskgraph.describe.models import booster_presets
from riskgraph.describe.models.keying.fingerprint import Fingerprints

NAMES = ["lightgbm", "xgboost", "catboost"]
RANDOM = np.random.default_rng(0)
KINDS = RANDOM.integers(8, size=200)
FRAME = pd.DataFrame(
    {
        'kind, "é" [x]': np.array([*"abcdéfg", None])[KINDS],
        "a<b": np.where(RANDOM.random(200) < 0.2, np.nan, RANDOM.normal(size=200)),
        "when": pd.date_range("2024-01-01", periods=200),
        "id": [f"row{number}" for number in range(200)],
        "empty": None,
    }
)
SPLIT = [(np.arange(150), np.arange(150, 200))]
every_preset = pytest.mark.parametrize("name", NAMES)
pytestmark = pytest.mark.filterwarnings("error")


@pytest.fixture(autouse=True)
def _short_searches(monkeypatch):
    monkeypatch.setattr(booster_presets, "_SETTINGS", 2)
    monkeypatch.setattr("riskgraph.describe.models.stages._MOST_BOOSTER_ROUNDS", 40)


@every_preset
@pytest.mark.parametrize("y", [KINDS % 2 == 0, np.array(["x", "y", "z"])[KINDS % 3], KINDS % 2 + 0.5 * KINDS])
def test_a_preset_learns_from_the_categories_of_a_raw_table(client, name, y):
    run = rg.evaluate(rg.Data(FRAME, y), ["baseline", name], select=SPLIT, client=client)
    baseline, *tried = run.selection_risk.to_numpy()[0]
    assert len(tried) == 2
    assert min(tried) < baseline / 5
    assert run.fits.query("n_train == 150 and model == @name")["by_path"].all()
    assert "path_failed" not in run.notices["code"].tolist()
    assert run.load_model().predict(FRAME[:3].assign(id="new")).shape == (3,)


@every_preset
@pytest.mark.parametrize(
    "X", [np.eye(3)[KINDS % 3], sparse.csr_array(np.eye(3)[KINDS % 3]), [f"kind{k}" for k in KINDS % 3]]
)
def test_arrays_sparse_rows_and_texts_are_taken(client, name, X):
    stages = rg.Stages(name, 30, every=10, patience=30)
    run = rg.evaluate(rg.Data(X, KINDS % 3 == 2), stages, select=SPLIT, client=client)
    assert run.selection_risk.min() == 0
    assert "path_failed" not in run.notices["code"].tolist()


@every_preset
def test_the_risk_of_a_tuned_preset_is_that_of_a_plain_fit(client, name):
    seed = "random_seed" if name == "catboost" else "random_state"
    tune, y = rg.Tune(name, {"learning_rate": [0.2, 0.5], seed: [3]}, n=3), KINDS % 2
    run = rg.evaluate(rg.Data(FRAME, y), tune, select=SPLIT, loss="log", client=client)
    assert run.best.params.keys() & {"n_estimators", "iterations"}
    plain = clone(run.load_model()).fit(FRAME[:150], y[:150]).predict_proba(FRAME[150:])
    expected = -np.log(plain.astype(float)[np.arange(50), y[150:]]).mean()
    assert run.selection_risk[0, run.best.candidate] == pytest.approx(expected, rel=1e-6)


@every_preset
def test_the_defaults_come_first_and_a_budget_has_many_more_settings(name):
    search = booster_presets.booster_search("models", name, True, 5000, has_budget=True)
    settings = list(zip(range(3), search.draw(0), strict=False))
    assert search.count() == 1000 <= rg.Grid(name, search.distributions).count()
    assert settings[0][1] == next(search.draw(1)) != settings[1][1]
    assert all(value in search.distributions[key] for key, value in settings[0][1].items())


@every_preset
def test_a_missing_library_names_its_extra(monkeypatch, name):
    monkeypatch.setitem(sys.modules, name, None)
    with pytest.raises(rg.InputError, match=rf"pip install 'riskgraph\[{name}\]'"):
        rg.plan(rg.Data(FRAME, KINDS % 2), name, select=SPLIT)


def test_the_key_of_the_catboost_preset_covers_catboost():
    prints = Fingerprints()
    prints.of(booster_presets.booster_search("models", "catboost", True, 100, has_budget=False).learner)
    assert "catboost" in prints.libraries


@every_preset
def test_the_diagnostics_take_a_preset(client, name):
    data, options = rg.Data(FRAME, KINDS % 2), {"estimate": rg.Holdout(), "loss": "log", "client": client}
    by_size = rg.learning_curve(data, name, sizes=[0.5, 1.0], select=rg.Holdout(), **options)
    by_rate = rg.capacity_curve(data, name, "learning_rate", [0.001, 0.1], **options)
    assert by_size.counts.failed == 0
    slow, quick = by_rate.table()["risk"]
    assert quick < slow < np.log(2) * 1.05
