"""What a release stored opens whole: its runs, its own estimators, its diagnostics and its nightly state."""

import importlib.util
import json
import pickle
import pkgutil
import re
import shutil
import sys
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LogisticRegression
from typer.testing import CliRunner

import riskgraph as rg
from conftest import ROOT
from fixtures.make_estimators import BOOSTERS, features
from fixtures.make_store import facts_of_kind, facts_of_tuned
from riskgraph.compute.fitting import unpickling
from riskgraph.compute.fitting.old_names import OLD_NAMES, OldRun, Unused
from riskgraph.keep.store.stored_run import FORMAT_VERSION
from riskgraph.use.cli.main import app

# These hold a function's bytecode, which only the Python that wrote it can load.
WITH_BYTECODE = {"staged", "threshold_costs"}
WRITTEN_BY = (3, 11)
# These hold scikit-learn's trees, which its later versions cannot load.
WITH_TREES = {"forest_survival"}


@pytest.fixture(params=range(1, FORMAT_VERSION + 1))
def unpack(request, tmp_path):
    def unpacked(name):
        archive = ROOT / "tests" / "fixtures" / f"{name}-{request.param}.tar.gz"
        shutil.unpack_archive(archive, tmp_path, filter="data")
        return json.loads((tmp_path / "expected.json").read_text())

    return unpacked


def night(folder, client):
    with client.as_current():
        return json.loads(CliRunner().invoke(app, ["nightly", str(folder / "nightly.yaml"), "--json"]).stdout)


def test_a_store_opens_whole(unpack, tmp_path, client):
    expected = unpack("format")
    run = rg.open(tmp_path / "store")
    np.testing.assert_allclose(run.risk, expected["risk"])
    np.testing.assert_allclose(run.estimate(loss="brier")["risk"], expected["brier"])
    assert [run.best.label, len(run.failures), len(run.predictions())] == expected["facts"]
    assert [test.tolist() for _, test in run.splits()] == expected["tests"]
    assert run.select().label == expected["facts"][0]
    assert run.load_model().predict(pd.DataFrame(expected["rows"])).tolist() == expected["predicted"]
    if "tuned" in expected:  # from version 2 on
        np.testing.assert_allclose(run.estimate(by="colour")["risk"], expected["by_colour"])
        for name, found in facts_of_tuned(
            rg.open(tmp_path / "tuned"), pd.DataFrame(expected["rows"])
        ).items():
            np.testing.assert_allclose(found, expected["tuned"][name], err_msg=name)
    curve = rg.open_diagnostic(tmp_path / "store").table().select_dtypes("number")
    np.testing.assert_allclose(curve, expected["curve"])

    with (tmp_path / "table.csv").open("a") as table:
        table.write("0.5,red,yes\n")
    found = night(tmp_path, client)
    assert (found["deployed"]["run"], found["alarms"]) == (expected["deployed"], [])


@pytest.mark.parametrize("unpack", range(3, FORMAT_VERSION + 1), indirect=True)
def test_runs_of_several_targets_and_of_survival_open_whole(unpack, tmp_path):
    pytest.importorskip("sklearn", "1.9")  # which pickled their models
    expected = unpack("format")
    assert len(expected["kinds"]) == 3
    for kind, facts in expected["kinds"].items():
        opened = rg.open(tmp_path / "kinds", run=kind)
        for name, found in facts_of_kind(opened, pd.DataFrame(expected["rows"]).head(4)).items():
            np.testing.assert_allclose(found, facts[name], err_msg=f"{kind}, {name}")


def test_each_of_our_estimators_answers_as_it_did(unpack, tmp_path):
    sklearn = pytest.importorskip("sklearn", "1.9")  # which pickled them; they do not work in older versions
    estimators, X = unpack("estimators")["estimators"], features()
    assert len(estimators) >= 14
    absent = tuple(library for library in BOOSTERS if not importlib.util.find_spec(library))
    loadable = {name for name in estimators if not name.startswith(absent)}
    loadable -= set() if sklearn.__version__.startswith("1.9.") else WITH_TREES
    for name in loadable - (set() if sys.version_info[:2] == WRITTEN_BY else WITH_BYTECODE):
        model = unpickling.loads((tmp_path / f"{name}.pickle").read_bytes())
        for method, expected in estimators[name]["answers"].items():
            answers = np.asarray(getattr(model, method)(X[estimators[name]["features"]]))
            if answers.dtype.kind == "f":
                np.testing.assert_allclose(answers, expected, rtol=1e-6, err_msg=name)
            else:
                assert answers.tolist() == expected, name


def test_each_new_home_of_an_old_name_exists():
    for home in set(OLD_NAMES.values()):
        if "catboost" not in home or importlib.util.find_spec("catboost"):
            assert pkgutil.resolve_name(home)


def test_all_that_a_release_could_pickle_is_found():
    """Each line has a module, and its estimators, public names and parts of a run or of a scorer."""
    for line in (ROOT / "tests" / "fixtures" / "pickled_names.txt").read_text().splitlines():
        module, *names = line.split()
        for name in names if "catboost" not in module or importlib.util.find_spec("catboost") else ():
            found = unpickling.loads(f"c{module}\n{name}\n.".encode())
            is_replaced = found in (Unused, OldRun, SimpleNamespace)
            assert found.__name__ == name or (is_replaced and name not in {*rg.__all__} - {"Run"}), line


@pytest.mark.parametrize("module", ["riskgraph.problems", "riskgraph.data", "riskgraph.losses"])
def test_a_users_function_may_name_a_package_that_has_moved(module):
    found = unpickling.loads(f"ccloudpickle.cloudpickle\nsubimport\n(V{module}\ntR.".encode())
    assert (found is rg.problems) == (module == "riskgraph.problems")


def test_a_pickled_drop_in_search_still_has_its_run(tmp_path):
    pytest.importorskip("sklearn", "1.9")
    shutil.unpack_archive(ROOT / "tests" / "fixtures" / "estimators-2.tar.gz", tmp_path, filter="data")
    search = unpickling.loads((tmp_path / "GridSearchCV.pickle").read_bytes())
    assert type(search.run_) is rg.Run
    assert search.run_.best.params == search.best_params_
    scores = 1 - search.run_.selection_risk.mean("split")
    np.testing.assert_allclose(scores, search.cv_results_["mean_test_score"])


def test_each_kind_of_diagnostic_opens(unpack, tmp_path):
    diagnostics = unpack("estimators")["diagnostics"]
    assert len(diagnostics) >= 4
    for kind, expected in diagnostics.items():
        opened = rg.open_diagnostic(tmp_path / "diagnostics", kind=kind)
        assert opened.reading == expected["reading"]
        table = pd.DataFrame(expected["table"])
        pd.testing.assert_frame_equal(opened.table()[table.columns], table, check_dtype=False)


def test_the_nightly_job_goes_on_as_it_would_have(unpack, tmp_path, client):
    expected = unpack("estimators")["fourth_night"]
    deployed = night(tmp_path, client)["deployed"]
    assert {name: deployed[name] for name in expected} == pytest.approx(expected)


@pytest.mark.parametrize("loss", ["f1", [[0, 1], [5, 0]]])
def test_a_new_threshold_names_one_module_of_ours(loss):
    X = features()["numbers"]
    pickled = pickle.dumps(rg.Threshold(LogisticRegression(), loss=loss).fit(X, X[:, 0] > X[:, 1]))
    assert set(re.findall(rb"riskgraph[a-z_.]*", pickled)) == {b"riskgraph.estimators.threshold"}
