"""Several targets and survival at the command line."""

import io
import json

import numpy as np
import pandas as pd
import pytest
from typer.testing import CliRunner

import riskgraph as rg
from riskgraph.use.cli.main import app

STUDY = ["--estimate", "kfold: 3", "--select", "holdout", "--store", "results"]


@pytest.fixture
def riskgraph(client, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    random = np.random.default_rng(0)
    x, noise, v = random.normal(size=(3, 60))
    status = random.choice([1, 2, 2], 60)
    table = pd.DataFrame({"x": x, "u": np.exp(x / 4 + noise / 50), "v": v, "status": status})
    table.to_csv("t.csv", index=False)
    table.iloc[:20, ::-1].to_csv("test.csv", index=False)

    def invoke(*arguments):
        with client.as_current():
            result = CliRunner().invoke(app, arguments)
        assert result.exit_code == 0, result.output
        return result

    return invoke


@pytest.mark.slow
def test_several_targets_are_run_broken_down_and_predicted(riskgraph):
    ran = riskgraph("run", "t.csv", "--target", "u", "--target", "v", "--models", "baseline,linear", *STUDY)
    assert "2 targets (u, v)" in ran.stderr
    run = rg.open("results")
    assert "clear gain" in riskgraph("show", "results", "--by", "target").stdout
    shown = json.loads(riskgraph("show", "results", "--by", "target", "--json").stdout)["by_target"]
    expected = run.estimate(by="target")["risk"].to_dict()
    assert {(row["model"], row["target"]): row["risk"] for row in shown} == expected
    compared = json.loads(riskgraph("compare", "results", "--by", "target", "--json").stdout)
    assert [(row["target"], row["better"]) for row in compared["pairs"]] == [("u", "linear"), ("v", None)]
    assert compared["verdict"].endswith("linear is clearly better than baseline on 1 of the 2 targets (u).")

    (new := pd.read_csv("t.csv")[["status", "x"]]).to_csv("new.csv", index=False)
    riskgraph("predict", "results", "new.csv", "-o", "new.parquet")
    printed = pd.read_csv(io.StringIO(riskgraph("predict", "results", "t.csv").stdout))
    for found in (printed, pd.read_parquet("new.parquet")):
        pd.testing.assert_frame_equal(found.drop(columns="row"), run.predict(new))


def test_survival_is_tested_on_a_second_file_and_predicted(riskgraph):
    question = [
        "--target",
        "u",
        "--event",
        "status",
        "--positive",
        "2",
        "--horizon",
        "0.9",
        "--horizon",
        "1.1",
    ]
    holdout = ["--select", "holdout", "--estimate", "holdout: {data: test.csv}", "--store", "results"]
    ran = riskgraph("run", "t.csv", *question, "--models", "baseline", *holdout)
    assert "Horizons: 0.9, 1.1" in riskgraph("plan", "t.csv", *question, "--models", "baseline").stdout
    events = pd.concat(map(pd.read_csv, ["t.csv", "test.csv"]))["status"].eq(2).sum()
    assert f"80 rows with {events} events" in ran.stdout
    assert "2 numeric columns: x, v" in ran.stderr
    printed = riskgraph("predict", "results", "test.csv")
    assert printed.stdout.startswith("row,prediction,survival_0.9,survival_1.1\n")
    assert "Predicted a risk score" in printed.stderr


def test_each_positive_is_a_code_of_the_event(riskgraph):
    table = pd.read_csv("t.csv").assign(status=lambda rows: rows.index % 3)
    table.to_csv("t.csv", index=False)
    question = ["--target", "u", "--event", "status", "--positive", "1", "--positive", "2"]
    ran = riskgraph("run", "t.csv", *question, "--models", "baseline", "--estimate", "holdout")
    assert f"with {(table['status'] > 0).sum()} events" in ran.stdout
