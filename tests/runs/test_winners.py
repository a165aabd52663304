"""Each model's winner, with its time to predict and its size."""

import json
import pickle
import tarfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.ensemble import GradientBoostingRegressor, RandomForestRegressor
from sklearn.linear_model import Ridge
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import PolynomialFeatures
from typer.testing import CliRunner

import riskgraph as rg
from riskgraph.compute.driver import measuring
from riskgraph.compute.fitting import fitter, footprint, prepared_rows
from riskgraph.compute.fitting.curves import curve
from riskgraph.use.cli.main import app

random = np.random.default_rng(0)
X = random.normal(size=(150, 4))
Y = X @ [3, 2, 1, 0] + random.normal(size=150)
FIGURES = ["predict_seconds", "bytes", "fit_seconds", "fitted_rows"]
NESTED = {"select": rg.SameFolds(), "estimate": rg.KFold(3), "loss": "absolute"}
MODELS = {
    "baseline": "baseline",
    "ridge": rg.Grid(Ridge(), {"alpha": [0.1, 1000]}),
    "forest": rg.Grid(RandomForestRegressor(random_state=0), {"n_estimators": [1, 4]}),
    "rounds": rg.Stages(GradientBoostingRegressor(random_state=0), 6, patience=2),
}


class Clocked(RegressorMixin, BaseEstimator):
    """On a clock of its own, it takes 7 s to fit, and `a_row` for each row that it predicts."""

    now = 0.0

    def __init__(self, a_row):
        self.a_row = a_row

    def fit(self, X, y):
        Clocked.now += 7
        self.mean_ = y.mean()
        return self

    def predict(self, X):
        Clocked.now += self.a_row * len(X)
        return np.full(len(X), self.mean_)


@pytest.fixture
def plain_fits(monkeypatch):
    made, fit = [], fitter.fit_plainly
    monkeypatch.setattr(fitter, "fit_plainly", lambda *given: made.append(given[3]) or fit(*given))
    return made


def test_each_size_is_that_of_the_single_model_and_a_rerun_fits_nothing(evaluate, tmp_path, plain_fits):
    run = evaluate(rg.Data(X, Y), MODELS, store=tmp_path, **NESTED)
    table, (train, _) = run.winners(), run.splits()[0]
    assert table[FIGURES].gt(0).all(axis=None)
    assert table["fitted_rows"].tolist() == [100, 150, 100, 100]
    pd.testing.assert_frame_equal(table[["risk", "low"]], run.estimate()[["risk", "low"]][:-1])
    for name, kind in ("forest", RandomForestRegressor), ("rounds", GradientBoostingRegressor):
        alone = kind(random_state=0, **table["params"][name]).fit(X[train], Y[train])
        assert table["bytes"][name] == pytest.approx(len(pickle.dumps(alone)), rel=0.03)
    assert table["bytes"]["ridge"] == len(run._contents.pickled_model())

    plain_fits.clear()
    evaluate(rg.Data(X, Y), MODELS, store=tmp_path, **NESTED)
    assert not plain_fits
    pd.testing.assert_frame_equal(rg.open(tmp_path).winners(), table)


@pytest.mark.parametrize("is_large", [False, True])
def test_lightgbms_winning_round_is_measured_with_no_further_fit(evaluate, monkeypatch, plain_fits, is_large):
    lightgbm = pytest.importorskip("lightgbm")
    if is_large:  # whose paused fits leave only their models
        for module in fitter, prepared_rows:
            monkeypatch.setattr(module, "is_large", lambda cells: True)
        monkeypatch.setattr(curve.Curve, "size", 2**60)
    options = {"learning_rate": 0.9, "min_child_samples": 3, "verbose": -1}
    models = {"ridge": Ridge(), "trees": rg.Stages(lightgbm.LGBMRegressor(**options), 200, patience=50)}
    run = evaluate(rg.Data(X, Y), models, select=rg.Holdout(refit=False), estimate=rg.Holdout())
    found, ((train, _),) = run.winners().loc["trees"], run.splits()
    alone = lightgbm.LGBMRegressor(**options, **found["params"]).fit(X[train], Y[train])
    assert found["bytes"] == pytest.approx(len(pickle.dumps(alone)), abs=3000)  # the wrapper differs
    assert found[FIGURES].gt(0).all()
    assert set(plain_fits) <= {0}


def test_times_are_for_a_thousand_rows_and_cost_no_further_fit(evaluate, monkeypatch, plain_fits):
    monkeypatch.setattr(footprint.time, "perf_counter", lambda: Clocked.now)
    monkeypatch.setattr(Clocked, "now", 0.0)
    models = {"quick": Clocked(1e-5), "slow": Clocked(0.5)}
    table = evaluate(rg.Data(X, Y), models, estimate=rg.KFold(2), share=False).winners()
    assert table["predict_seconds"].tolist() == pytest.approx([0.01, 500])
    assert table["fit_seconds"].tolist() == pytest.approx([7, 7])
    assert len(plain_fits) == 4


def test_a_shared_step_counts_in_full_and_a_blend_is_its_members(evaluate):
    learners = {"ridge": Ridge(), "near": KNeighborsRegressor()}
    models = {name: make_pipeline(PolynomialFeatures(4), each) for name, each in learners.items()}
    table = evaluate(rg.Data(X, Y), models | {"blend": rg.Blend()}, **NESTED).winners()
    members = list(table["params"]["blend"])
    assert table["predict_seconds"]["blend"] == pytest.approx(table["predict_seconds"][members].sum())
    alone = models["near"].fit(X[: int(table["fitted_rows"]["near"])], Y[: int(table["fitted_rows"]["near"])])
    assert table["bytes"]["near"] == pytest.approx(len(pickle.dumps(alone)), rel=0.03)


def test_steps_that_workers_share_are_measured_too(client, dask_client):
    models = {"near": rg.Grid(make_pipeline(PolynomialFeatures(4), Clocked(0)), {"a_row": [0, 1, 2, 3]})}
    here, there = (
        rg.evaluate(rg.Data(X, Y), models, estimate=rg.KFold(2), client=each).winners()["bytes"]
        for each in (client, dask_client)
    )
    assert there.tolist() == pytest.approx(here.tolist(), rel=0.05)


def test_what_is_too_dear_failed_or_old_is_blank(evaluate, monkeypatch, tmp_path):
    monkeypatch.setattr(measuring, "_SECONDS", 0)
    monkeypatch.setattr(measuring, "_SHARE", 0)
    table = evaluate(rg.Data(X, Y), MODELS | {"broken": KNeighborsRegressor(-1)}, **NESTED).winners(margin=1)
    assert table["bytes"].isna().tolist() == [False, False, True, True, True]
    assert table["params"]["broken"] is None
    assert table["within_margin"]["broken"] is pd.NA
    with tarfile.open(Path(__file__).parents[1] / "fixtures" / "format-2.tar.gz") as archive:
        archive.extractall(tmp_path, filter="data")
    old = rg.open(next(tmp_path.rglob("runs")).parent)
    assert old.winners()[FIGURES].isna().all(axis=None)
    assert old.winners()["params"][old.best.model] == old.best.params


def test_the_margin_agrees_with_compare_here_and_at_the_command_line(evaluate, tmp_path):
    models = {"ridge": Ridge(), "shrunk": Ridge(3), "near": KNeighborsRegressor(), "baseline": "baseline"}
    run = evaluate(rg.Data(X, Y), models, store=tmp_path, **NESTED)
    table = run.winners(margin=0.5)
    pairs = run.compare(against=run.best.model, margin=0.5).set_index("a")
    assert table["difference"][pairs.index].tolist() == pairs["difference"].tolist()
    assert table["p_within"][pairs.index].tolist() == pytest.approx(1 - pairs["p_b_better"])
    assert table["within_margin"].tolist() == [True, True, pd.NA, False]
    shown = CliRunner().invoke(app, ["show", str(tmp_path), "--margin", "0.5"]).stdout
    assert "Within 0.5 of ridge, with a probability of 95% or more: shrunk." in shown
    rows = json.loads(CliRunner().invoke(app, ["show", str(tmp_path), "--margin", "0.5", "--json"]).stdout)[
        "winners"
    ]
    assert [row["bytes"] for row in rows] == table["bytes"].tolist()
    assert [row["within_margin"] for row in rows] == [True, True, None, False]
    assert "How fast and how large" in rg.write_report(run, tmp_path / "report.html").read_text()


def test_a_run_that_only_selects_has_costs_and_no_estimate(evaluate):
    run = evaluate(rg.Data(X, Y), MODELS, select=rg.KFold(3))
    assert run.winners()["risk"].isna().all()
    assert run.winners()["bytes"].notna().all()
    with pytest.raises(rg.InputError, match="no estimate"):
        run.winners(margin=1)
