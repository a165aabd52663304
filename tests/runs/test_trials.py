"""`run.trials()` and its other forms, against scikit-learn's own search."""

import base64
import io
import json
import re
import shutil
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy.optimize import minimize_scalar
from scipy.special import expit
from sklearn.ensemble import GradientBoostingRegressor
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.metrics import log_loss
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.neural_network import MLPRegressor
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor
from typer.testing import CliRunner

import riskgraph as rg
from conftest import ROOT
from riskgraph.compute.driver.time_left import TimeLeft
from riskgraph.use.cli.main import app

DATA = rg.problems.Friedman(inputs=5, noise=3).sample(200)
X, y = DATA.X, DATA.y
CLASSES = rg.Data(X, (y > np.median(y)).astype(int))
BOOSTING = GradientBoostingRegressor(learning_rate=0.8, random_state=0)
LEAVES = rg.Grid(DecisionTreeRegressor(random_state=0), {"min_samples_leaf": [*range(1, 90, 10)]})


def of_an_earlier_release(run):
    stored = run._contents.stored
    return rg.Run(
        replace(stored, groups={name: each for name, each in stored.groups.items() if name != "trials"})
    )


@pytest.mark.parametrize("role", ["select", "estimate"])
def test_a_grid_is_scikit_learns(client, role):
    tree = DecisionTreeClassifier(random_state=0)
    grid = {"max_depth": [1, None], "ccp_alpha": [0, 0.01], "criterion": ["gini", "entropy"]}
    models = {"tree": rg.Grid(tree, grid), "linear": rg.Grid(LogisticRegression(), {"fit_intercept": [True]})}
    run = rg.evaluate(CLASSES, models, loss="roc_auc", client=client, **{role: rg.KFold(3)})
    trials, splits = run.trials(), (run._contents.selection if role == "select" else run).splits()
    theirs = GridSearchCV(tree, grid, cv=splits, scoring="roc_auc").fit(X, CLASSES.y).cv_results_
    assert trials[sorted(grid)][:8].to_dict("records") == theirs["params"]
    assert trials["roc_auc"][:8].tolist() == pytest.approx(theirs["mean_test_score"])
    assert (1 - trials["risk"]).tolist() == pytest.approx(trials["roc_auc"])
    assert trials.dtypes[1:5].astype(str).tolist() == ["float64", "string", "object", "boolean"]
    assert trials.iloc[8, 1:4].isna().all()
    assert set(zip(trials["splits"], trials["status"], strict=True)) == {(3, "finished")}
    refit = run.fits["n_train"] == len(X)
    assert trials["seconds"].sum() == pytest.approx(run.fits["seconds"][~refit].sum())


@pytest.mark.parametrize(
    "options", [{"estimate": rg.KFold(2)}, {"select": rg.KFold(2)}, {"select": rg.KFold(2), "budget": 600}]
)
def test_stages_have_a_row_for_each_setting(client, options):
    models = {
        "stages": rg.Stages(BOOSTING, 6, grid={"max_depth": [1, 4]}),
        "grid": rg.Grid(BOOSTING, {"n_estimators": [1, 2]}),
    }
    run = rg.evaluate(DATA, models, client=client, **options)
    trials, splits = run.trials(), (run._contents.selection if "select" in options else run).splits()
    assert trials["model"].tolist() == ["stages", "stages", "grid", "grid"]
    assert (
        trials["stop"].isna().tolist()
        == trials["n_estimators"].notna().tolist()
        == [False, False, True, True]
    )
    grid = {"max_depth": [1, 4], "n_estimators": range(1, 7)}
    search = GridSearchCV(BOOSTING, grid, cv=splits, scoring="neg_mean_squared_error", refit=False).fit(X, y)
    risks = -search.cv_results_["mean_test_score"].reshape(2, 6)
    assert trials["risk"][:2].tolist() == pytest.approx(risks.min(axis=1))
    assert trials["stop"][:2].tolist() == (1 + risks.argmin(axis=1)).tolist()


def test_a_dropped_setting_is_placed_by_its_gap(client):
    run = rg.evaluate(DATA, LEAVES, select=rg.Halving(rg.KFold(3)), client=client)
    trials, risks, best = run.trials(), run.selection_risk.to_numpy(), run.best.candidate
    assert trials["splits"].tolist() == np.isfinite(risks).sum(axis=0).tolist()
    assert trials["status"].tolist() == ["finished" if n == 3 else "dropped" for n in trials["splits"]]
    assert trials["risk"].tolist() == pytest.approx(
        risks[:, best].mean() + np.nanmean(risks - risks[:, [best]], axis=0)
    )
    pd.testing.assert_frame_equal(
        *(each.trials().drop(columns="seconds") for each in (run, of_an_earlier_release(run)))
    )


def test_a_setting_dropped_on_a_share_of_the_rows_took_time(client):
    dropped = (
        rg.evaluate(DATA, LEAVES, select=rg.Halving(rg.Holdout()), client=client)
        .trials()
        .query("splits == 0")
    )
    assert set(dropped["status"]) == {"dropped"}
    assert (dropped["seconds"] > 0).all()


def test_a_curve_that_a_budget_stops_is_out_of_time(client, monkeypatch):
    monkeypatch.setattr(TimeLeft, "longest", lambda *arguments: 0.0)
    run = rg.evaluate(DATA, rg.Stages(BOOSTING, 1_000_000), select=rg.Holdout(), budget=0.5, client=client)
    assert run.trials()[["status", "stop"]].to_numpy().tolist() == [
        ["out of time", run.best.params["n_estimators"]]
    ]


@pytest.mark.parametrize("role", ["select", "estimate"])
def test_a_failed_setting_has_no_risk(client, role):
    trials = rg.evaluate(
        DATA, rg.Grid(Ridge(), {"alpha": [-1, 1]}), client=client, **{role: rg.KFold(2)}
    ).trials()
    assert trials[["status", "splits"]].to_numpy().tolist() == [["failed", 0], ["finished", 2]]
    assert trials["risk"].isna().tolist() == [True, False]


def test_derived_models_list_what_was_set_and_not_what_was_learnt(client):
    cut = rg.Threshold(rg.Grid(LogisticRegression(), {"C": [0.01, 1]}))
    models = {"cut": cut, "tree": DecisionTreeClassifier(max_depth=2), "blend": rg.Blend()}
    run = rg.evaluate(CLASSES, models, select=rg.KFold(2), estimate=rg.Holdout(), loss="f1", client=client)
    trials, splits = run.trials(), run._contents.selection.splits()
    assert list(trials) == ["model", "C", "risk", "f1", "tuned_by", "splits", "stop", "status", "seconds"]
    assert trials["tuned_by"].tolist() == ["centred_log", "centred_log", "f1", "f1"]

    def centred(model, X, y):
        return minimize_scalar(lambda shift: log_loss(y, expit(model.decision_function(X) + shift))).fun

    scores = cross_val_score(LogisticRegression(C=0.01), X, CLASSES.y, cv=splits, scoring=centred)
    assert trials["risk"][0] == pytest.approx(scores.mean())
    assert trials["risk"][2:].tolist() == pytest.approx(run.selection_risk[:, 1:].mean("split").to_numpy())
    assert of_an_earlier_release(run).trials()["C"][0] == trials["C"][trials["risk"][:2].argmin()]


@pytest.mark.parametrize("patience", [None, 2])
def test_an_earlier_run_of_stages_has_a_row_for_each_setting(client, patience):
    stages = rg.Stages(BOOSTING, 20, patience=patience, grid={"max_depth": [1, 4]})
    run = rg.evaluate(DATA, stages, select=rg.Holdout(), client=client)
    pd.testing.assert_frame_equal(
        *(each.trials().drop(columns="seconds") for each in (run, of_an_earlier_release(run)))
    )


@pytest.mark.parametrize(("version", "name"), [(1, "store"), (2, "store"), (2, "tuned")])
def test_released_stores_have_trials(tmp_path, version, name):
    shutil.unpack_archive(ROOT / "tests" / "fixtures" / f"format-{version}.tar.gz", tmp_path, filter="data")
    run = rg.open(tmp_path / name)
    trials = run.trials()
    assert trials["model"][trials["risk"].argmin()] == run.best.model
    assert trials["risk"].min() == pytest.approx(run.selection_risk[:, run.best.candidate].mean().item())
    assert ("failed" in trials["status"].tolist()) == bool(len(run.failures))


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_the_command_and_the_report_give_the_same_table(client, tmp_path):
    models = {
        "=gbm": rg.Grid(BOOSTING, {"loss": ["huber"], "max_depth": [1, None], "n_estimators": [2]}),
        "net": rg.Grid(MLPRegressor(max_iter=1), {"hidden_layer_sizes": [(2, 2)]}),
    }
    run = rg.evaluate(DATA, models, select=rg.Holdout(), store=tmp_path / "s", client=client)
    trials = rg.open(tmp_path / "s").trials()
    assert (trials["hidden_layer_sizes"][2], trials["max_depth"][1]) == ((2, 2), None)

    def riskgraph(*options):
        return CliRunner().invoke(app, ["trials", str(tmp_path / "s"), *options]).stdout

    assert "loss=huber, max_depth=None, n_estimators=2" in riskgraph("--export", str(tmp_path / "t.csv"))
    listed = json.loads(riskgraph("--json"))["trials"]
    assert [each["risk"] for each in listed] == trials["risk"].tolist()
    assert listed[2]["params"] == {"hidden_layer_sizes": [2, 2]}
    page = rg.write_report(run, tmp_path / "r.html").read_text()
    (link,) = (each for each in re.findall("<a [^>]+>", page) if "trials.csv" in each)
    download = base64.b64decode(re.search('base64,([^"]+)', link)[1]).decode()
    assert download == (tmp_path / "t.csv").read_text()
    saved = pd.read_csv(io.StringIO(download), keep_default_na=False)
    assert saved[["model", "max_depth"]].to_numpy().tolist() == [
        ["'=gbm", "1"],
        ["'=gbm", "None"],
        ["net", ""],
    ]


def test_a_parameter_cannot_take_the_name_of_a_column(client):
    def model(trial):
        return Ridge(
            sum(trial.suggest_int(name, n, n) for n, name in enumerate(["model", "risk", "param_risk"]))
        )

    trials = rg.evaluate(DATA, {"m": rg.Tune(model, n=1)}, select=rg.Holdout(), client=client).trials()
    assert trials.iloc[0, :4].to_dict() == {
        "model": "m",
        "param_model": 0,
        "param_param_risk": 1,
        "param_risk": 2,
    }
