"""The commands, as a user types them."""

import io
import json
import os
import pty
import runpy
import shutil
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from typer.testing import CliRunner

import riskgraph as rg
from conftest import ROOT
from riskgraph.use.cli.main import app

LOANS = ["loans.csv", "--target", "outcome", "--id", "loan", "--models", "baseline,tree"]
DEMO = "classification.yaml"


@pytest.fixture
def riskgraph(client, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    random = np.random.default_rng(0)
    income = random.normal(50, 10, 80).round(1)
    outcome = np.where(income + random.normal(0, 4, 80) < 45, "=default", "paid")
    columns = {"income": income, "home": random.choice(["own", "rent"], 80), "outcome": outcome}
    pd.DataFrame({"loan": [f"{n:03}" for n in range(80)], **columns}).to_csv("loans.csv", index=False)

    def invoke(*arguments, status=0):
        with client.as_current():
            result = CliRunner().invoke(app, arguments)
        assert result.exit_code == status, result.output
        return result

    return invoke


def test_a_data_file_runs_shows_and_predicts(riskgraph):
    assert "at most 271 distinct, 0 cached" in riskgraph("plan", *LOANS).stdout
    first = riskgraph("run", *LOANS)
    assert "Read 80 rows" in first.stderr
    assert f"Run {rg.open('results/loans').id}" in first.stderr
    assert "The best model is tree." in first.stdout
    assert riskgraph("show", "results/loans").stdout == first.stdout

    again, run = json.loads(riskgraph("run", *LOANS, "--json").stdout), rg.open("results/loans")
    assert again["counts"] == {"fits": 271, "computed": 0, "reused": 271, "failed": 0}
    assert (again["run"], again["rows"], again["task"]) == (run.id, 80, "classification")
    assert [row["risk"] for row in again["estimate"]] == run.estimate()["risk"].tolist()
    shown = riskgraph("show", "results/loans", "--loss", "accuracy").stdout
    assert (
        f"{1 - run.estimate().loc['tree', 'risk']:.2f}"[:3] in shown.splitlines()[-2] + shown.splitlines()[-1]
    )

    new = pd.DataFrame({"home": ["boat", None], "extra": 1, "income": [20, 90], "loan": ["007", "8"]})
    new.to_csv("new.csv", index=False)
    predicted = pd.read_csv(
        io.StringIO(riskgraph("predict", "results/loans", "new.csv").stdout), dtype={"loan": str}
    )
    assert predicted[["loan", "prediction"]].to_numpy().tolist() == [["007", "'=default"], ["8", "paid"]]
    np.testing.assert_allclose(predicted.iloc[:, 2:], run.load_model().predict_proba(new))
    new.assign(income=None).to_csv("new.csv", index=False)
    notes = riskgraph("predict", "results/loans", "new.csv", "-o", "out.csv").stderr
    assert "Every row lacks 'income'" in notes
    assert "In 1 row, 'home' has a value that training never had, and that is ignored: 'boat'" in notes
    for arguments, message in [
        (("predict", "results/loans", "new.csv", "-o", "loans.csv"), "another file than the run's data"),
        (("compare", "results/loans", "--export", "loans.csv"), "another file than the run's data"),
        (("predict", "results/loans", "new.csv", "-o", "out.xlsx"), "ends in one of '.csv'"),
        (("show", "results/loan"), "These have runs: 'results/loans'"),
    ]:
        assert message in riskgraph(*arguments, status=2).stderr
    assert len(pd.read_csv("loans.csv")) == 80
    new.drop(columns="income").to_csv("new.csv", index=False)
    assert "lacks 'income'" in riskgraph("predict", "results/loans", "new.csv", status=2).stderr

    assert json.loads(riskgraph("cache", "results/loans", "--older-than", "1", "--json").stdout)["bytes"] > 0
    assert "0.00 MB in 0 files" in riskgraph("cache", "results/loans", "--clear").stdout
    assert rg.open("results/loans").risk.equals(run.risk)
    assert "0 cached" in riskgraph("plan", *LOANS).stdout


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["run", "loans.csv"], "--target"),
        (["run", "lost.csv", "--target", "a"], "lost.csv"),
        (["run", "lost.yaml"], "lost.yaml"),
        (["run", "loans.csv", "--target", "outcom"], "Did you mean 'outcome'"),
        (["run", *LOANS[:3], "--models", "forrest"], "Did you mean 'forest'"),
        (["run", *LOANS, "--loss", "rmse"], "one for classification"),
        (["run", *LOANS, "--store", "loans.csv"], "could not be written"),
        (["show", "nowhere"], "has none"),
    ],
)
def test_bad_input_exits_with_2_and_one_plain_message(riskgraph, arguments, message):
    result = riskgraph(*arguments, status=2)
    assert message in result.stderr.splitlines()[-1]
    assert not result.stdout


STUDY = """
data: {path: loans.csv, target: outcome, drop: [loan]}
models: {m: %s}
select: holdout
estimate: holdout
"""


def test_runs_of_another_target_in_one_store_are_told_apart(riskgraph, tmp_path):
    (tmp_path / "study.yaml").write_text(STUDY % "linear")
    assert "Left out: loan, home" in riskgraph("run", "study.yaml", "--drop", "home").stderr
    deployed = json.loads(riskgraph("promote", "study.yaml", "--json").stdout)["deployed"]["run"]
    assert "Regression of 'income'" in riskgraph("run", "study.yaml", "--target", "income").stdout
    assert "workflow, 'outcome'; got 'income'" in riskgraph("promote", "study.yaml", status=2).stderr
    listed = riskgraph("history", "study.yaml").stdout
    assert ("target outcome, " in listed, "target income, " in listed) == (True, True)
    assert "changed: task classification -> regression; target outcome -> income" in listed
    assert deployed in riskgraph("predict", "study.yaml", "loans.csv").stderr


def test_diagnostics_are_counted_shown_and_kept_to_their_models(riskgraph, tmp_path):
    (tmp_path / "study.yaml").write_text(
        STUDY % "baseline" + "diagnostics: {learning_curve: {sizes: [30, 60]}}"
    )
    planned = json.loads(riskgraph("plan", "study.yaml", "--json").stdout)["diagnostic_fits"]
    (made,) = json.loads(riskgraph("run", "study.yaml", "--json").stdout)["diagnostics"]
    assert [row["n_train"] for row in made["table"]] == [30, 60]
    assert rg.open_diagnostic("results/study").counts.fits == planned
    for model, is_reported in (("baseline", True), ("linear", False)):
        assert (made["title"] in riskgraph("show", "study.yaml").stdout) == is_reported
        (tmp_path / "study.yaml").write_text(STUDY % model)
        riskgraph("run", "study.yaml")
        riskgraph("report", "study.yaml")
        assert (
            f"apart from the run, as {made['run']}" in (tmp_path / "report.html").read_text()
        ) == is_reported


def test_a_run_whose_fits_all_fail_exits_with_1(riskgraph, tmp_path):
    (tmp_path / "w.yaml").write_text("data: {path: loans.csv, target: outcome}\nmodels: [sklearn.svm.SVC]")
    assert "could not convert string" in riskgraph("run", "w.yaml", status=1).stderr


def test_init_writes_a_sound_workflow_and_never_overwrites(riskgraph):
    riskgraph("init")
    assert "178 rows" in riskgraph("plan", "workflow.yaml").stdout
    assert "never overwrites" in riskgraph("init", status=2).stderr


@pytest.mark.slow
def test_help_loads_no_heavy_library():
    heavy = {"numpy", "pandas", "dask", "pydantic"}
    code = f"import sys, riskgraph.use.cli.main; print({heavy} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"


def test_every_public_name_exists():
    assert all(getattr(rg, name).__doc__ for name in rg.__all__)


@pytest.fixture
def examples(tmp_path):
    folder = shutil.copytree(ROOT / "workflows", tmp_path / "workflows")
    runpy.run_path(str(folder / "make_data.py"), run_name="__main__")
    return folder


@pytest.mark.slow
def test_the_demo_runs_in_a_process_of_its_own(examples):
    command = [sys.executable, "-m", "riskgraph", "run", examples / DEMO, "--json"]
    result = subprocess.run(command, cwd=examples.parent, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    counts = json.loads(result.stdout)["counts"]
    assert counts["computed"] == counts["fits"] > 0


@pytest.mark.slow
@pytest.mark.parametrize("name", sorted({path.name for path in (ROOT / "workflows").glob("*.yaml")} - {DEMO}))
def test_every_other_example_workflow_runs(riskgraph, examples, name):
    result = json.loads(riskgraph("run", str(examples / name), "--json").stdout)
    for run in result.get("runs", [result]):
        assert run["counts"]["computed"] == run["counts"]["fits"] > 0


@pytest.mark.slow
@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        (
            "bank.csv --target y --drop duration --loss roc_auc",
            {"linear": (0.24, 0.3), "baseline": (0.49, 0.51)},
        ),
        (
            "parkinsons_updrs.data --target total_UPDRS --drop motor_UPDRS --group subject#",
            {"(selected)": (100, 200)},
        ),
        (
            "day.csv --target cnt --time dteday --drop casual --drop registered --drop instant "
            "--loss absolute",
            {"linear": (700, 1200), "baseline": (1700, 2000)},
        ),
        ("hour.csv --target cnt --time dteday --drop casual --drop registered", {"linear": (1e4, 4e4)}),
        ("penguins.csv --target species", {"(selected)": (0, 0.03)}),
        ("penguins_raw.csv --target Species", {"(selected)": (0, 0.03)}),
        ("crx.data --no-header --target -1", {"linear": (0.1, 0.18)}),
        ("winequality-white.csv --target quality --task regression", {"linear": (0.54, 0.6)}),
        (
            "faithful.csv --task density --models gaussian,mixture",
            {"gaussian": (4.7, 4.8), "mixture": (4.1, 4.3)},
        ),
    ],
)
def test_real_tables_give_the_known_risks(riskgraph, shared, arguments, expected):
    file, *options = arguments.split()
    models = [] if "--models" in options else ["--models", "baseline,linear"]
    result = json.loads(riskgraph("run", str(shared / "data" / file), *options, *models, "--json").stdout)
    risks = {row["model"]: row["risk"] for row in result["estimate"]}
    assert all(low <= risks[model] <= high for model, (low, high) in expected.items()), risks


SCRIPT = """
import os, time
import numpy as np
import riskgraph as rg
from sklearn.base import BaseEstimator, RegressorMixin

print("top")
class Mean(RegressorMixin, BaseEstimator):
    def fit(self, X, y):
        assert "MALLOC_TRIM_THRESHOLD_" not in os.environ
        time.sleep(0.3 * (len(y) == 20))  # a study that is over at once shows no bar
        self.mean_ = y.mean()
        return self
    def predict(self, X):
        return np.full(len(X), self.mean_)

before = dict(os.environ)
run = rg.evaluate(rg.Data(np.ones((20, 1)), np.arange(20.0)), Mean(), store="store")
print(run.counts.computed, run.load_model().mean_, dict(os.environ) == before)
"""


@pytest.mark.slow
def test_a_script_without_a_main_guard_runs_once_and_quietly(tmp_path):
    (tmp_path / "script.py").write_text(SCRIPT)
    for computed in (31, 0):
        result = subprocess.run([sys.executable, "script.py"], cwd=tmp_path, capture_output=True, text=True)
        assert (result.stdout, result.stderr) == (f"top\n{computed} 9.5 True\n", "")


@pytest.mark.slow
def test_a_terminal_shows_a_bar_with_the_time_left(tmp_path):
    (tmp_path / "script.py").write_text(SCRIPT)
    screen, terminal = pty.openpty()
    shown = b""
    with subprocess.Popen(
        [sys.executable, "script.py"], cwd=tmp_path, stderr=terminal, env=os.environ | {"TERM": "xterm"}
    ):
        os.close(terminal)
        try:
            while piece := os.read(screen, 4096):
                shown += piece
        except OSError:  # how Linux says that the terminal has closed
            os.close(screen)
    assert b"31 of 31 fits, 0:00:00 left" in shown


@pytest.mark.slow
def test_a_notebook_shows_a_bar_and_fits_its_own_classes(tmp_path):
    import nbclient
    import nbformat

    notebook = nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell(SCRIPT + "run")])
    nbclient.execute(notebook, cwd=tmp_path)
    pages = [output["data"]["text/html"] for output in notebook.cells[0].outputs if "data" in output]
    assert '<progress value="31" max="31">' in pages[0]
    assert "The only model is Mean" in pages[1]
