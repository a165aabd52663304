"""A job goes on without a false alarm when a default would decide otherwise tonight."""

import json
import tarfile
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import riskgraph as rg
from conftest import ROOT
from fixtures import make_nights
from fixtures.make_nights import JOBS, NEIGHBOUR, night
from riskgraph.keep.results import recording

pytestmark = pytest.mark.usefixtures("no_chart")


@pytest.fixture
def begun(tmp_path, monkeypatch):
    """The folder of a job that the first release ran for two nights."""

    def unpacked(name):
        pytest.importorskip("sklearn", "1.9")  # which pickled the deployed models
        with tarfile.open(ROOT / "tests/fixtures/nights-2.tar.gz") as archive:
            own = [each for each in archive if each.name.startswith(f"{name}/")]
            archive.extractall(tmp_path, own, filter="data")
        then = rg.open(tmp_path / name / "store")._contents.metadata.versions
        described = recording.describe

        def with_their_versions(*arguments):  # so that riskgraph alone differs, whatever is installed
            return replace(described(*arguments), versions=then)

        monkeypatch.setattr("riskgraph.keep.results.recording.describe", with_their_versions)
        return tmp_path / name

    return unpacked


def codes(findings):
    return [each["code"] for each in findings]


@pytest.mark.slow
@pytest.mark.parametrize("name", JOBS)
def test_a_job_of_the_release_goes_on(begun, name):
    folder = begun(name)
    third, expected = night(folder, name, 170), json.loads((folder / "third.json").read_text())
    assert third["alarms"] == []
    assert third["study"]["verdict"] == "upgraded"
    assert name != "patience" or third["study"]["changes"] == ["riskgraph's own code"]
    same = expected if name != "merged" else {each: expected[each] for each in ("limit", "rows")}
    assert {each: third["deployed"][each] for each in same} == pytest.approx(same)
    fourth = night(folder, name, 180)
    assert (fourth["alarms"], fourth["study"]["verdict"]) == ([], "unchanged")
    if name == "positive":
        assert "positive_kept" in codes(fourth["notes"])
        assert rg.open(folder / "store")._contents.metadata.positive == 0


@pytest.mark.slow
def test_a_change_that_hurts_is_still_seen_on_the_night_of_the_upgrade(begun):
    folder, worse = begun("copies"), {"nearest": NEIGHBOUR | {"params": {"n_neighbors": 40}}}
    assert codes(night(folder, "copies", 170, models=worse)["alarms"]) == ["study_worse"]
    assert night(folder, "copies", 170)["cleared"] == ["study_worse"]


@pytest.mark.slow
def test_a_row_that_the_release_scored_can_be_revised(begun, monkeypatch):
    folder, table = begun("ids"), make_nights.TABLE.copy()
    table.loc[155, "y"] += 5
    monkeypatch.setattr(make_nights, "TABLE", table)
    deployed = night(folder, "ids", 170)["deployed"]
    rows = pd.read_csv(folder / "rows.csv")[150:]
    predicted = rg.open(folder / "store", run=deployed["run"]).load_model().predict(rows[["id", "x"]])
    assert (deployed["rows"], deployed["risk"]) == (20, pytest.approx(np.mean((predicted - rows["y"]) ** 2)))


def test_the_positive_class_and_the_ids_stay_as_they_were_promoted(site):
    table = pd.DataFrame({"id": [*range(99), 0], "x": np.random.default_rng(0).normal(size=100)})
    table["y"] = ["a", "a", "b"] * 10 + ["b", "b", "a"] * 23 + ["b"]
    keys = {"data": {"path": "rows.csv", "target": "y"}, "estimate": {"kfold": 3}, "loss": "recall"}
    site.night(table[:30], models={"prior": {"class": "sklearn.naive_bayes.GaussianNB"}}, **keys)
    summary = site.night(table, nightly={"margin": 1})
    tonight = rg.open(site.store)._contents.metadata
    assert (tonight.positive, list(tonight.columns)) == ("b", ["x"])
    assert (summary["codes"], summary["study"]["verdict"]) == ([], "unchanged")
