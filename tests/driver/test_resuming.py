"""A search that is killed, or watched, while it runs."""

import signal
import subprocess
import sys
from pathlib import Path

import pytest
from scipy.stats import loguniform
from sklearn.linear_model import Ridge, SGDRegressor
from typer.testing import CliRunner

import riskgraph as rg
from riskgraph.compute.driver import driver, progress
from riskgraph.keep.store.heartbeat import Heartbeat
from riskgraph.use.cli.main import app
from riskgraph.use.nightly.baseline import changes

SCRIPT = """
import os, sys, time
from lightgbm import LGBMRegressor
from scipy.stats import randint, uniform
import riskgraph as rg
from riskgraph.compute.driver.driver import PendingPlan
from riskgraph.compute.engine.cluster import ThisProcess

def evaluate(store):
    lgbm = LGBMRegressor(learning_rate=0.3, min_child_samples=5, subsample_freq=1)
    stages, data = rg.Stages(lgbm, 60, patience=3), rg.problems.Friedman(noise=3).sample(120)
    tune = rg.Tune(stages, {"num_leaves": randint(2, 9), "subsample": uniform(0.5, 0.5)}, n=15)
    schemes = {"select": rg.Halving(rg.SameFolds()), "estimate": rg.KFold(3)}
    return rg.evaluate(data, tune, **schemes, store=store, client=ThisProcess())

if sys.argv[1] == "killed":
    enter = PendingPlan.enter

    def enter_or_die(self, results):
        while self.ledger.counts.fits > 45:
            if os.path.isdir("store/cache/1") and os.listdir("store/cache/1"):
                time.sleep(0.5)
                os.kill(os.getpid(), 9)
            time.sleep(0.1)
        return enter(self, results)

    PendingPlan.enter = enter_or_die
resumed, whole = evaluate("store"), evaluate(None)
assert resumed.counts.reused and resumed.counts.computed and resumed.counts.fits == whole.counts.fits
assert resumed.risk.equals(whole.risk) and resumed.selection_risk.equals(whole.selection_risk)
assert resumed.best == whole.best and resumed.predictions().equals(whole.predictions())
"""


@pytest.mark.slow
def test_a_killed_search_resumes_to_the_same_numbers(tmp_path):
    for mode, status in (("killed", -signal.SIGKILL), ("resumed", 0)):
        ended = subprocess.run(
            [sys.executable, "-c", SCRIPT, mode], cwd=tmp_path, capture_output=True, text=True
        )
        assert ended.returncode == status, ended.stderr


def test_the_leader_so_far_is_shown_in_the_log_and_the_status(client, tmp_path, monkeypatch, capsys):
    for module, name in (
        (driver, "_LEADER_SECONDS"),
        (progress, "_LOG_SECONDS"),
        (progress, "_REDRAW_SECONDS"),
    ):
        monkeypatch.setattr(module, name, 0)
    monkeypatch.setattr(Heartbeat, "end", lambda self, error: (self._has_ended.set(), self._beat("running")))
    data, ridge = rg.problems.Friedman().sample(60), rg.Grid(Ridge(), {"alpha": [1000, 0.1]})
    run = rg.evaluate(data, {"[b]r": ridge}, select=rg.KFold(3), store=tmp_path, client=client, progress=True)
    leader = f"squared {run.selection_risk[:, 1].mean().item():.4g} by [b]r[alpha=0.1]"
    assert f"best so far: {leader}" in capsys.readouterr().err
    assert f"Best so far: {leader}" in CliRunner().invoke(app, ["status", str(tmp_path)]).stdout


def test_the_manuals_workflow_is_the_search_that_it_reads_as(tmp_path):
    from riskgraph.use.workflow.overrides import workflow_from

    page = (Path(__file__).parents[2] / "docs/tuning.md").read_text()
    (tmp_path / "study.yaml").write_text(page.split("```yaml")[1].split("```")[0])
    (plan,) = workflow_from(str(tmp_path / "study.yaml"), {"budget": "90"}, tmp_path).plans()
    search = plan.study.candidates.searches["lgbm"]
    assert (type(search), search.n, search.stages.patience, search.stages.iterations) == (
        rg.Tune,
        40,
        10,
        300,
    )
    assert (plan.study.pruning, plan.study.budget.seconds) == (rg.Halving(rg.SameFolds()), 90)


def test_a_night_sees_a_changed_search_but_not_its_changing_candidates(client):
    def run(rows, high):
        stages = rg.Stages(SGDRegressor(), 30, patience=2)
        tune = rg.Tune(stages, {"alpha": loguniform(1e-4, high)}, n=11)
        data = rg.problems.Friedman().sample(rows)
        return rg.evaluate(data, {"sgd": tune}, select=rg.Holdout(), client=client)._contents

    baseline, later = run(40, 10), run(90, 10)
    assert set(baseline.labels) != set(later.labels)
    assert changes(baseline, later) == []
    assert changes(baseline, run(40, 1)) == ["the search of 'sgd'"]
