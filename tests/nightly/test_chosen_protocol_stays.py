"""A job that names no schemes, or no models, is not taken for changed as its table grows."""

from dataclasses import replace

import pytest
from sklearn.linear_model import Ridge

import riskgraph as rg
from riskgraph.compute.planning import protocol, study
from riskgraph.describe.models.portfolio import Member
from riskgraph.describe.models.presets import prepared
from riskgraph.use.evaluation import evaluate
from riskgraph.use.nightly.baseline import changes

pytestmark = pytest.mark.usefixtures("no_chart")


@pytest.fixture
def unnamed(site, monkeypatch):
    """With no time and no schemes. Over 250 rows is a large table, which gets hold-outs."""
    monkeypatch.setattr(protocol, "_SMALL_TABLE", 250)
    monkeypatch.setattr(protocol, "_SHARES", {0.1: protocol._Evidence(1, 1, 1)})
    monkeypatch.setattr(protocol, "nominal_seconds", lambda table: 1e6)
    del site.workflow["select"], site.workflow["estimate"]
    site.workflow["data"] = {"path": "rows.csv", "target": "y", "drop": ["day"]}
    return site


def estimate_of(site, night):
    return rg.open(site.store, run=night["run"])._contents.metadata.estimate


@pytest.mark.parametrize("is_old", [False, True])
def test_the_baselines_schemes_stay_as_the_table_grows(unnamed, monkeypatch, is_old):
    with monkeypatch.context() as patch:
        if is_old:
            write = evaluate.write_evaluation
            unknown = {"chosen_for": None, "trained_rows": None}
            patch.setattr(evaluate, "write_evaluation", lambda *given: replace(write(*given), **unknown))
        unnamed.night(unnamed.table(20))
    second = unnamed.night(unnamed.table(30))
    assert (estimate_of(unnamed, second), second["study"]["verdict"]) == ("KFold(5, repeats=2)", "unchanged")
    assert "Holdout" in unnamed.invoke("plan").output


def test_a_change_is_tested_on_the_baselines_holdout(unnamed):
    unnamed.night(unnamed.table(30))
    found = unnamed.night(seed=1)["study"]
    assert (found["verdict"], found.get("difference")) == ("not_worse", pytest.approx(0, abs=0.02)), found
    # The hold-outs of the baseline have no spread for this rule.
    third = unnamed.night(rule="one_se")
    assert "study_failed" not in third["noted"]
    assert "rule best -> one_se" in third["study"]["changes"]


def test_default_models_that_shift_with_the_rows_are_no_change(unnamed, monkeypatch):
    def shifting(table, *_):
        search = rg.Grid(prepared(Ridge(len(table))), {})
        return {"linear": Member("linear", search), f"on_{len(table)}": Member("boosting", search)}

    monkeypatch.setattr(study, "portfolio", shifting)
    unnamed.night(unnamed.table(30), models=None, loss="squared")
    # With a row gone, the baseline's study cannot be run again to see.
    assert unnamed.night(unnamed.table(31)[1:])["study"]["verdict"] == "unchanged"


def test_a_model_that_a_budget_left_out_is_no_change(unnamed):
    runs = []
    for models in ["baseline", "linear"], ["linear"]:
        unnamed.write(unnamed.table(30), models=models)
        runs.append(rg.open(unnamed.store, run=unnamed.json("run")["run"])._contents)
    assert changes(*runs) == ["model 'baseline' removed"]
    runs[1].metadata.inputs.asked.update(runs[0].metadata.inputs.asked)
    assert changes(*runs) == changes(*runs[::-1]) == []


def test_a_change_is_not_blamed_alone_for_what_the_budget_left_out(site):
    poor = {"class": "sklearn.linear_model.Lasso", "params": {"alpha": 100}}
    site.night(site.table(20), models={"poor": poor} | site.workflow["models"], budget=1000)
    found = site.night(seed=1, budget=1e-3)["study"]
    assert found["difference"] > 1
    assert found["changes"] == ["seed 0 -> 1", "what the budget had time for"]
