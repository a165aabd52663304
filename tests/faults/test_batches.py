"""One bad data set of many costs only itself."""

import json

import numpy as np
import pytest
from typer.testing import CliRunner

import riskgraph as rg
from faults.rig import table
from riskgraph.use.cli.main import app

LOSSES = """
def fussy(y_true, y_pred):
    if max(y_true) > 1e5 and len(set(y_pred.round(6))) > 2:
        raise ArithmeticError("too large")
    return abs(y_true - y_pred)
"""


def riskgraph(*words):
    return CliRunner().invoke(app, words)


@pytest.fixture
def workflow(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    rows = table()
    tables = {
        "first": rows,
        "last": rows.assign(y=rows.y + rows.c),
        "short": rows[:2],
        "gaps": rows.assign(a=np.resize([1, 2, np.nan], len(rows))),
        "large": rows.assign(y=rows.y + 1e6),
    }
    for name, each in tables.items():
        each.to_csv(f"{name}.csv", index=False)
    (tmp_path / "batch_losses.py").write_text(LOSSES)

    def write(*names, **keys):
        study = {
            "data": [{"path": f"{name}.csv", "target": "y", "task": "regression"} for name in names],
            "models": {"ridge": "sklearn.linear_model.Ridge", "lasso": "sklearn.linear_model.Lasso"},
            "estimate": {"kfold": 3},
            "store": "store",
        }
        (tmp_path / "study.yaml").write_text(json.dumps(study | keys))
        return "study.yaml"

    return write


def test_those_that_fail_in_reading_planning_fitting_and_scoring_are_named(workflow):
    bad = ["absent", "short", "gaps", "large"]
    ended = riskgraph(
        "run", workflow("first", *bad, "last", loss={"function": "batch_losses.fussy"}), "--json"
    )
    assert ended.exit_code == 1, ended.output
    printed = json.loads(ended.stdout)
    errors = {each["data_set"]: each["error"] for each in printed["failed"]}
    assert (len(printed["runs"]), set(errors)) == (2, set(bad))
    assert "fits failed" in errors["gaps"]
    assert "too large" in errors["large"]
    assert all(f"'{name}': " in ended.stderr.partition("4 of 6 data sets failed")[2] for name in bad)
    ranking = rg.compare_runs("store")
    assert (ranking.risks.index.tolist(), ranking.missing) == (["first", "last"], bad)
    assert "'absent', 'short'" in " ".join(riskgraph("compare", "store").stdout.split())


def test_bad_input_alone_is_not_worth_a_retry_and_a_lone_run_says_what_is_missing(workflow):
    assert riskgraph("run", workflow("short", "last")).exit_code == 2
    assert json.loads(riskgraph("compare", "store", "--json").stdout)["missing"] == ["short"]
    assert "'short'" not in riskgraph("compare", "store", "--run", "last").stdout
    assert "'short': " in riskgraph("plan", "study.yaml").stderr
