"""One bad data set of many costs only itself."""

import json
import weakref

import numpy as np
import pytest
from typer.testing import CliRunner

import riskgraph as rg
from faults.rig import table
from riskgraph.use.cli.main import app
from riskgraph.use.workflow import data_sets, loading
from riskgraph.use.workflow import workflow as workflow_module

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


def test_only_so_many_data_sets_are_held_and_all_are_checked_first(workflow, client, monkeypatch, tmp_path):
    names = ["first", "gaps", "last", "large", "short"]
    with client.as_current():
        together = json.loads(riskgraph("run", workflow(*names, store="together"), "--json").stdout)

    tables, held, fitted, read = weakref.WeakValueDictionary(), [], [], data_sets.read

    def watched(**options):
        data = read(**options)
        tables[len(held)] = data.X
        held.append(len(tables))
        fitted.append((tmp_path / "store/cache").exists())
        return data

    monkeypatch.setattr(data_sets, "read", watched)
    monkeypatch.setattr(workflow_module, "_HELD_BYTES", 2 * 80 * (3 * 8 + 200))
    with client.as_current():
        in_turn = json.loads(riskgraph("run", workflow(*names), "--json").stdout)
    assert max(held) == 3  # a group of two, and the one that is being checked
    assert not any(fitted[: len(names)])
    assert in_turn["failed"] == together["failed"]
    assert [each["estimate"] for each in in_turn["runs"]] == [each["estimate"] for each in together["runs"]]
    assert rg.compare_runs("store").risks.index.tolist() == ["first", "last", "large"]


def test_data_sets_that_run_in_turn_share_the_budget(workflow, monkeypatch):
    budgets = []
    monkeypatch.setattr(workflow_module, "_HELD_BYTES", 2 * 80 * (3 * 8 + 200))
    monkeypatch.setattr(
        workflow_module, "run_plans", lambda plans, *_: budgets.append(plans[0].study.budget.seconds)
    )
    made = loading.load_workflow(workflow("first", "last", "large", budget=90, select="same_folds"))
    made.check()
    with made.in_groups() as groups:
        for group in groups:
            made.run(group)
    assert budgets == [60, 30]
