"""A store of many runs: one that is damaged stops nothing, and their number slows no new run."""

import json
import shutil

import numpy as np
import pytest
from sklearn.linear_model import Ridge
from typer.testing import CliRunner

import riskgraph as rg
from riskgraph.keep.store.location import StoreLocation
from riskgraph.use.cli.main import app

X = np.random.default_rng(0).normal(size=(40, 2))
DATA = rg.Data(X, X[:, 0] + np.sin(9 * X[:, 1]))
DAMAGE = {
    "cut": lambda text: text[:50],
    "a list": lambda text: "[]",
    "newer": lambda text: json.dumps(json.loads(text) | {"format_version": 99}),
    "bad risks": lambda text: json.dumps(json.loads(text) | {"risks": [{"model": "ridge"}]}),
    "bad counts": lambda text: json.dumps(json.loads(text) | {"counts": 5}),
}


def study(store, alpha):
    return rg.evaluate(DATA, {"ridge": Ridge(alpha)}, estimate=rg.Holdout(), store=store)


@pytest.fixture(scope="module")
def made(tmp_path_factory):
    folder = tmp_path_factory.mktemp("store")
    rg.learning_curve(DATA, Ridge(), sizes=[0.5, 1.0], estimate=rg.KFold(2), store=folder)
    return folder, [study(folder, alpha).id for alpha in (1, 2, 3)]


@pytest.fixture
def store(made, tmp_path):
    return shutil.copytree(made[0], tmp_path / "store")


def damage(store, run, how="cut"):
    marker = store / f"runs/{run}.json"
    marker.write_text(DAMAGE[how](marker.read_text()))


@pytest.mark.parametrize("how", DAMAGE)
def test_history_leaves_out_a_damaged_run_and_says_so(store, made, caplog, how):
    first, second, third = made[1]
    damage(store, second, how)
    assert rg.history(store)["run"].values.tolist() == [first, third]
    assert f"Left out 1 run that cannot be read: '{second}'" in caplog.text


def test_every_reader_of_many_runs_goes_on(store, made):
    damage(store, made[1][1])
    for command in (["history"], ["cache", "--max-mb", "9"], ["status"], ["show"]):
        assert CliRunner().invoke(app, [*command, str(store)]).exit_code == 0, command
    assert rg.open_diagnostic(store).kind == "learning_curve"
    assert "used by 2 other studies" in repr(study(store, 4)).replace("\n ", "")


def test_an_earlier_run_is_never_taken_for_a_damaged_latest_one(store, made):
    damage(store, made[1][2])
    with pytest.raises(rg.RunError, match=r"is damaged.*To open an earlier run"):
        rg.open(store)
    assert rg.open(store, run=made[1][1]).id == made[1][1]


def test_markers_are_read_once_to_find_a_reused_holdout(store, made, monkeypatch):
    def other_studies():
        notices = study(store, 1).notices.set_index("code")["message"]
        return notices["holdout_reused"].split(" by ")[1].split()[0]

    def markers_read():
        return len([name for name in names if name.startswith("runs/") and name.endswith(".json")])

    for number in range(30):
        shutil.copy(store / f"runs/{made[1][0]}.json", store / f"runs/20200101-000000-{number:06}-aaaa.json")
    names, read = [], StoreLocation.read
    monkeypatch.setattr(StoreLocation, "read", lambda self, name: names.append(name) or read(self, name))
    assert (other_studies(), markers_read()) == ("2", 34)
    (store / f"runs/{made[1][1]}.json").unlink()
    assert (other_studies(), markers_read()) == ("1", 35)
    (store / "index/holdouts.json").write_text("[")
    assert other_studies() == "1"
