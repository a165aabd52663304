"""Living with a store: runs by name, and comparisons between them."""

import io
import json
import pickle

import numpy as np
import pandas as pd
import pytest
from sklearn.dummy import DummyRegressor
from sklearn.linear_model import Ridge
from typer.testing import CliRunner

import riskgraph as rg
from riskgraph.keep.results.metadata import RunMetadata
from riskgraph.use.cli.main import app

FOLDS = {"select": rg.SameFolds(), "estimate": rg.KFold(3)}
WORKFLOW = """
name: first try
data: [{path: a.csv, target: y}, {path: b.csv, target: y}]
models: {mean: baseline, ridge: sklearn.linear_model.Ridge}
select: same_folds
estimate: {kfold: 3}
store: store
"""


@pytest.fixture
def riskgraph(client, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def invoke(*arguments, status=0):
        with client.as_current():
            result = CliRunner().invoke(app, arguments)
        assert result.exit_code == status, result.output
        return result

    return invoke


def test_a_name_finds_its_latest_run_and_is_shown(replay, quantities, riskgraph):
    names = ["all", "2", "all", None]
    runs = [replay(*quantities, estimate=rg.KFold(3), store="store", name=name) for name in names]
    assert [rg.open("store", run=each).id for each in ("all", "2", runs[0].id[:-2])] == [
        runs[place].id for place in (2, 1, 0)
    ]
    assert [rg.open("store", run=run.id).name for run in runs] == names
    assert rg.history("store")["name"].values.tolist() == ["all", "2", "all", ""]
    assert " all " in riskgraph("history", "store").stdout.splitlines()[1]
    assert f"{runs[2].id} ('all')" in riskgraph("show", "store", "--run", "all").stderr
    assert "a (all)" in riskgraph("compare", "store", "--run", "2", "--with-run", "all").stdout
    with pytest.raises(rg.InputError, match="Did you mean 'all'"):
        rg.open("store", run="alll")


@pytest.mark.parametrize("name", ["", " ", 3, "two\nlines"])
def test_a_bad_name_is_refused(quantities, name):
    for function in (rg.evaluate, rg.plan):
        with pytest.raises(rg.InputError, match="name must be"):
            function(rg.Data(*quantities), "baseline", name=name)


def test_a_workflow_names_its_runs_and_its_models_are_handed_over(riskgraph, tmp_path):
    for seed, name in enumerate("ab"):
        x, noise = np.random.default_rng(seed).normal(size=(2, 30))
        pd.DataFrame({"x": x, "y": 3 * x + noise}).to_csv(f"{name}.csv", index=False)
    (tmp_path / "study.yaml").write_text(WORKFLOW)
    riskgraph("run", "study.yaml")
    first = rg.open("store", run="a")
    riskgraph("run", "study.yaml", "--name", "second", "--refit", "all")
    assert (first.name, rg.open("store", run="a").name) == ("first try", "second")
    assert rg.open("store", run="first try/a").id == first.id
    with pytest.raises(rg.InputError, match="'second/a', 'second/b'"):
        rg.open("store", run="second")
    ranked = json.loads(riskgraph("compare", "store", "--run", "first try", "--json").stdout)
    assert (ranked["runs"]["a"], len(ranked["runs"])) == (first.id, 2)
    assert rg.compare_runs(tmp_path / "store").risks.index.tolist() == ["a", "b"]

    simpler = riskgraph("predict", "store", "a.csv", "--run", "b", "--model", "mean").stdout
    np.testing.assert_allclose(
        pd.read_csv(io.StringIO(simpler))["prediction"], pd.read_csv("b.csv")["y"].mean()
    )
    predicted = riskgraph("predict", "store", "b.csv", "--run", "a", "--interval", "0.9")
    expected = first.predict(pd.read_csv("b.csv"), interval=0.9)
    np.testing.assert_allclose(pd.read_csv(io.StringIO(predicted.stdout), index_col="row"), expected)
    assert "new rows are drawn as the study's were" in " ".join(predicted.stderr.split())
    assert riskgraph("export", "study.yaml", "--run", "a").stdout.split() == [
        "model.pkl",
        "model.requirements.txt",
    ]
    model = pickle.loads((tmp_path / "model.pkl").read_bytes())
    np.testing.assert_allclose(model.predict(pd.read_csv("b.csv")[["x"]]), expected["prediction"])


def test_a_store_gives_its_latest_run_on_each_data_set(evaluate, tmp_path):
    def run(data, name):
        models = {"mean": DummyRegressor(), "ridge": Ridge()}
        return evaluate(data, models, estimate=rg.KFold(2), store=tmp_path, name=name)

    sample = rg.problems.Linear().sample
    run(sample(20, seed=0), "one")
    with pytest.raises(rg.InputError, match="two or more data sets"):
        rg.compare_runs(tmp_path)
    latest = {"two": run(sample(20, seed=1), "two"), "one": run(sample(30, seed=0), "one")}
    pd.testing.assert_frame_equal(rg.compare_runs(str(tmp_path)).risks, rg.compare_runs(latest).risks)
    data = sample(20, seed=1)
    run(rg.Data(data.X * 2, data.y), "two, rescaled")
    with pytest.raises(rg.InputError, match="the same targets"):
        rg.compare_runs(tmp_path)


@pytest.mark.parametrize("select", [None, rg.SameFolds()])
def test_a_model_that_one_run_lacks_meets_that_runs_winner(evaluate, replayer, quantities, select):
    def run(name=None, **columns):
        models = {model: replayer()(column) for model, column in columns.items()}
        return evaluate(data, models, select=select, estimate=rg.KFold(3), name=name)

    columns, y = quantities
    data = rg.Data(np.column_stack([columns, y + 3, y - 2]), y)
    pairs = run(poor=2, new=1, worse=3).compare(against=run("before", poor=2, old=0)).set_index(["a", "b"])
    unlike = pairs.drop([("poor", "poor (before)"), ("(selected)", "(selected) (before)")], errors="ignore")
    assert unlike.index.tolist() == [("new", "old (before)"), ("worse", "old (before)")]
    together = run(new=1, worse=3, old=0).compare(against="old")
    assert unlike["p"].tolist() == pytest.approx(together["p"].tolist())
    assert unlike["difference"].tolist() == pytest.approx(together["difference"].tolist())
    mirrored = run(poor=2, old=0).compare(against=run(poor=2, new=1, worse=3))
    assert mirrored["difference"].tolist()[-2:] == pytest.approx((-together["difference"]).tolist())


def test_a_run_with_no_model_names_the_latest_that_has_one(replay, quantities, riskgraph):
    replay(*quantities, **FOLDS, store="store")
    fitted = replay(*quantities, **FOLDS, store="store", name="tuned")
    with pytest.raises(rg.InputError, match=rf"{fitted.id} \('tuned'\)"):
        replay(*quantities, estimate=rg.KFold(3), store="store").load_model()
    for command in (["predict", "store", "new.csv"], ["export", "store"], ["promote", "store"]):
        assert f"--run {fitted.id}" in riskgraph(*command, status=2).stderr


def test_a_store_keeps_its_keys_for_the_data_set_and_the_cache():
    old = {"task": "regression", "seed": 0, "average": "splits", "losses": [], "name": "a", "segments": ["b"]}
    metadata = RunMetadata.from_json(old)
    assert (metadata.data_name, metadata.cache_files) == ("a", ["b"])
    assert metadata.as_json().items() >= old.items()
