"""An exported model answers as the stored one does, where riskgraph cannot be imported."""

import copy
import importlib.metadata
import json
import pickle
import shutil
import subprocess
import sys

import numpy as np
import pytest
from sklearn.base import clone
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

import riskgraph as rg
from conftest import ROOT
from fixtures.make_estimators import METHODS, features
from promises.test_stored import WITH_BYTECODE, WRITTEN_BY
from riskgraph.compute.fitting import unpickling
from riskgraph.conclude.runs.export_pickler import carried, dump

PACKAGE = ROOT / "pipeline" / "riskgraph"
WITHOUT_RISKGRAPH = """
import pickle, sys
from pathlib import Path
sys.modules["riskgraph"] = None
import joblib, numpy as np
answers = {}
for name, (X, methods) in pickle.loads(Path("asked").read_bytes()).items():
    model = joblib.load(f"{name}.pkl")
    answers[name] = {method: np.asarray(getattr(model, method)(X)) for method in methods}
    if b"cloudpickle" not in Path(f"{name}.pkl").read_bytes():
        joblib.dump(joblib.load(f"{name}.pkl"), f"{name}.pkl")
Path("answers").write_bytes(pickle.dumps(answers))
"""


def pins(path):
    lines = path.with_suffix(".requirements.txt").read_text().splitlines()
    return dict(line.split("==") for line in lines if not line.startswith("#"))


def test_the_file_holds_the_model_and_its_libraries_are_pinned(evaluate, tmp_path):
    X = features()["frame"].rename(columns={"colour": "colour\nevil==1"})
    y = X["size"] > 0
    run = evaluate(
        rg.Data(X, y), rg.Threshold(rg.prepared(LogisticRegression()), folds=2), select=rg.Holdout()
    )
    path = run.export_model(tmp_path / "new" / "model.pkl")
    names = ("numpy", "pandas", "scikit-learn", "scipy")
    assert {name: importlib.metadata.version(name) for name in names}.items() <= pins(path).items()
    assert pins(path).keys() <= {*names, "pyarrow", "pytz"}  # pandas 2 holds its zones in pytz
    assert sorted(each.name for each in path.parent.iterdir()) == ["model.pkl", "model.requirements.txt"]
    model, stored = pickle.loads(path.read_bytes()), run.load_model()
    assert not isinstance(model, rg.Threshold)
    for same in (model, copy.copy(model), copy.deepcopy(model), pickle.loads(pickle.dumps(model))):
        np.testing.assert_array_equal(same.predict_proba(X), stored.predict_proba(X))
    assert clone(model).fit(X, y).threshold_ == clone(stored).fit(X, y).threshold_
    other_threshold = clone(stored).fit(X[:50], y[:50]).threshold_
    assert clone(model).fit(X[:50], y[:50]).threshold_ == other_threshold != stored.threshold_
    with pytest.raises(rg.InputError, match="ends in one of"):
        run.export_model(tmp_path / "data.csv")
    with pytest.raises(rg.InputError, match="can be written"):
        run.export_model(path / "below.pkl")


def test_code_of_the_users_own_is_warned_of(evaluate, replayer, quantities, tmp_path):
    data, path = rg.Data(*quantities), tmp_path / "model.pkl"
    with pytest.warns(UserWarning, match="your own 'replay'"):
        evaluate(data, replayer()(), select=rg.Holdout()).export_model(path)
    halved = make_pipeline(FunctionTransformer(lambda X: X / 2), Ridge())
    with pytest.warns(UserWarning, match="only under Python"):
        evaluate(data, halved, select=rg.Holdout()).export_model(path)
    assert "cloudpickle" in pins(path)


def test_no_estimator_of_ours_brings_a_library_that_only_riskgraph_needs():
    modules = {f"riskgraph.estimators.{file.stem}" for file in (PACKAGE / "estimators").glob("[a-z]*.py")}
    modules.remove("riskgraph.estimators.catboost_estimators")
    assert len(modules) >= 6
    modules |= {each.__module__ for each in (rg.Score, rg.Bounded)}
    _, packages = carried(modules)
    assert packages - sys.stdlib_module_names == {"numpy", "pandas", "scipy", "sklearn"}


def check_without_riskgraph(python, folder, models):
    """`models` gives each exported file's model and rows. The second process loads what the first saved."""
    asked = {name: (X, [m for m in METHODS if hasattr(model, m)]) for name, (model, X) in models.items()}
    (folder / "asked").write_bytes(pickle.dumps(asked))
    for _ in range(2):
        done = subprocess.run(
            [python, "-I", "-c", WITHOUT_RISKGRAPH], cwd=folder, capture_output=True, text=True
        )
        assert done.returncode == 0, done.stderr
        answers = pickle.loads((folder / "answers").read_bytes())
        for name, (model, X) in models.items():
            assert answers[name]
            for method, found in answers[name].items():
                np.testing.assert_array_equal(found, getattr(model, method)(X), err_msg=name)


@pytest.mark.slow
def test_each_estimator_loads_where_riskgraph_cannot_be_imported(tmp_path):
    shutil.unpack_archive(ROOT / "tests/fixtures/estimators-1.tar.gz", tmp_path, filter="data")
    estimators, X = json.loads((tmp_path / "expected.json").read_text())["estimators"], features()
    models = {
        name: (unpickling.loads((tmp_path / f"{name}.pickle").read_bytes()), X[each["features"]])
        for name, each in estimators.items()
        if name not in WITH_BYTECODE or sys.version_info[:2] == WRITTEN_BY
    }
    for name, (model, _) in models.items():
        with (tmp_path / f"{name}.pkl").open("wb") as file:
            assert "riskgraph" not in dump(model, file)
    check_without_riskgraph(sys.executable, tmp_path, models)


@pytest.mark.slow
def test_each_kind_of_winner_loads_where_riskgraph_cannot_be_imported(evaluate, tmp_path):
    X = features()["frame"]
    y = np.where(X["size"] + np.random.default_rng(0).normal(size=len(X)) > 0, "yes", "no")
    linear = rg.prepared(rg.Grid(LogisticRegression(), {"C": [0.1, 1]}))
    models = {name: name for name in ("lightgbm", "xgboost", "catboost")}
    models |= {"linear": linear, "cut": rg.Threshold(linear, loss="f1"), "blend": rg.Blend()}
    run = evaluate(rg.Data(X, y), models, select=rg.Holdout(), refit="all")
    for name in models:
        needed = pins(run.export_model(tmp_path / f"{name}.pkl", model=name))
        assert not needed.keys() & {"riskgraph", "cloudpickle", "dask"}
        assert name in ("linear", "cut", "blend") or any(each.startswith(name) for each in needed)
    check_without_riskgraph(sys.executable, tmp_path, {name: (run.load_model(name), X) for name in models})
