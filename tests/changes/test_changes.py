"""Whatever moves a figure is named, in the history's line and in full, and nothing else is."""

import json
import shutil
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.linear_model import LogisticRegression, Ridge
from typer.testing import CliRunner

import riskgraph as rg
from conftest import ROOT
from riskgraph.conclude.changes.differences import all_changes, in_a_line
from riskgraph.keep.results import recording
from riskgraph.use.cli.main import app

RANDOM = np.random.default_rng(0)
X = pd.DataFrame(RANDOM.normal(size=(60, 3)), columns=list("abc"))
Y, ROWS = X["a"].to_numpy() + RANDOM.normal(size=60), np.arange(60)
WEIGHTS, GROUPS, SHUFFLED = RANDOM.uniform(1, 2, 60), ROWS // 5, RANDOM.permutation(60)
CURRENT = {"models": {"ridge": Ridge()}, "estimate": rg.KFold(2)}


@pytest.fixture(autouse=True)
def _in_this_process(client):
    with client.as_current():
        yield


def study(X=X, y=Y, weights=None, groups=None, time=None, ids=None, **options):
    return rg.evaluate(rg.Data(X, y, weights=weights, groups=groups, time=time, ids=ids), **CURRENT | options)


def edited(values, *rows):
    return np.where(np.isin(ROWS, rows), np.asarray(values) + 1, values)


def some(rows):
    return {"X": X.iloc[rows].reset_index(drop=True), "y": Y[rows]}


def constant(value):
    class Constant(RegressorMixin, BaseEstimator):
        def fit(self, X, y):
            return self

        def predict(self, X):
            return np.full(len(X), value)

    return {"models": {"own": Constant()}}


def power(exponent):
    return {"loss": lambda truth, predicted: np.abs(truth - predicted) ** exponent}


def grid(*alphas, **settings):
    return {"models": {"ridge": rg.Grid(Ridge(**settings), {"alpha": alphas})}, "select": rg.KFold(2)}


def cut(**rate):
    return {"y": np.median(Y) < Y, "models": {"cut": rg.Threshold("linear", **rate)}, "select": rg.KFold(2)}


def line(old, new):
    return in_a_line(all_changes(old._contents.metadata, new._contents.metadata))


def halves(cut):
    return {"estimate": [(ROWS[ROWS % cut == 0], ROWS[ROWS % cut > 0])]}


BY_TIME, FOUR = {"estimate": rg.Sequential(2), "time": ROWS}, pd.DataFrame(RANDOM.normal(size=(60, 400)))
# The study before, what is then changed, the line, and the full list where that says more.
CASES = {
    "nothing": ({}, {}, "nothing", []),
    "appended": (some(ROWS[:50]), some(ROWS), "10 more rows", ["10 rows added"]),
    "window": (
        some(ROWS[:50]) | BY_TIME | {"time": ROWS[:50]},
        some(ROWS[10:]) | {"time": ROWS[10:]},
        "as many rows, of other times",
        ["10 rows added", "10 rows removed"],
    ),
    "removed and edited": (
        {},
        {"X": X.assign(b=edited(X["b"], 30))[5:], "y": Y[5:]},
        "5 fewer rows",
        ["5 rows removed", "1 row altered (features in 1)"],
    ),
    "edited by id": (
        {"ids": ROWS},
        {"X": X.assign(b=edited(X["b"], 3, 4)).iloc[SHUFFLED], "y": Y[SHUFFLED], "ids": SHUFFLED},
        "the target's values, or which rows there are",
        ["2 rows altered (features in 2)", "the order of the rows"],
    ),
    "features": (
        {},
        {"X": X.assign(c=X["c"] * 2)},
        "the values of 'c'",
        ["60 rows altered (features in 60)", "the values of 'c'"],
    ),
    "features and weights": (
        {},
        {"X": X.assign(c=X["c"] * 2), "weights": WEIGHTS},
        "the values of 'c'; weights added",
        None,
    ),
    "target": (
        {},
        {"y": edited(Y, 1, 2)},
        "the target's values, or which rows there are",
        ["2 rows altered (target in 2)"],
    ),
    "shuffled": ({}, some(SHUFFLED), "the order of the rows", None),
    "weights added": ({}, {"weights": WEIGHTS}, "weights added", None),
    "weights": (
        {"weights": WEIGHTS},
        {"weights": edited(WEIGHTS, 0)},
        "the weights",
        ["1 row altered (weight in 1)"],
    ),
    "groups added": ({}, {"groups": GROUPS}, "groups added", None),
    "groups": (
        {"groups": GROUPS},
        {"groups": edited(GROUPS, 0)},
        "the groups",
        ["1 row altered (group in 1)"],
    ),
    "groups renamed": ({"groups": GROUPS}, {"groups": 99 - GROUPS}, "nothing", []),
    "times": (BY_TIME, {"time": edited(ROWS, 59)}, "the times", ["1 row altered (time in 1)"]),
    "column": ({}, {"X": X[["a", "b"]]}, "feature 'c' removed", None),
    "column order": ({}, {"X": X[["c", "b", "a"]]}, "the order of the columns", None),
    "types": ({}, {"X": X.astype("float32")}, "the columns' types", None),
    "array": ({"X": X.to_numpy()}, {"X": X.to_numpy()[:, :2]}, "columns 3 -> 2", None),
    "wide": ({"X": FOUR}, {"X": FOUR.drop(columns=7)}, "columns 400 -> 399", ["feature '7' removed"]),
    "operating point": (
        cut(recall=0.7),
        cut(top=0.2),
        "Threshold(recall=0.7) -> Threshold(top=0.2) around 'cut'",
        None,
    ),
    "scheme": ({}, {"estimate": rg.KFold(3)}, "estimate KFold(2) -> KFold(3)", None),
    "own splits": (halves(2), halves(3), "the splits", None),
    "seed": ({}, {"seed": 1}, "seed 0 -> 1", None),
    "loss": ({}, {"loss": "absolute"}, "loss squared -> absolute", None),
    "own loss": (power(1), power(3), "the code or settings of the loss", None),
    "same own loss": (power(1), power(1), "nothing", []),
    "setting": ({}, {"models": {"ridge": Ridge(5)}}, "the settings of 'ridge'", None),
    "grid": (grid(1, 2), grid(1, 3), "the grid of 'ridge'", None),
    "code": (constant(0), constant(1), "the code or settings of 'own'", None),
    "same code": (constant(0), constant(0), "nothing", []),
    "code and weights": (
        constant(0),
        constant(1) | {"weights": WEIGHTS},
        "weights added; the code or settings of 'own'",
        None,
    ),
    "fit_params": (
        {"fit_params": {"ridge": {"sample_weight": WEIGHTS}}},
        {"fit_params": {"ridge": {"sample_weight": WEIGHTS**2}}},
        "the values of fit_params",
        None,
    ),
    "budget": (grid(1, 2) | {"budget": 500}, {"budget": 600}, "budget 500 s -> 600 s", None),
    "tags": ({"tags": {"v": 1}}, {"tags": {"v": "2"}}, "only the tags", ["tag v 1 -> 2"]),
}


@pytest.mark.parametrize("case", CASES)
def test_each_change_is_named_and_no_other(case):
    before, change, short, full = CASES[case]
    old, new = study(**before), study(**before | change)
    assert line(old, new) == short
    assert new.changes(old).table["change"].tolist() == (short.split("; ") if full is None else full)


def test_the_figures_and_the_search_are_given_in_full():
    old, new = study(**grid(1, 2), loss="absolute"), study(**grid(300, 400, fit_intercept=False))
    changes = new.changes(old)
    assert changes.table["detail"].tolist()[-1] == (
        "alpha [1, 2] -> [300, 400]; Ridge() -> Ridge(fit_intercept=False)"
    )
    expected = new.estimate()["risk"] - old.estimate(loss="squared")["risk"]
    pd.testing.assert_series_equal(changes.risks["difference"], expected, check_names=False)
    assert "scored again by squared" in " ".join(repr(changes).split())


def test_runs_that_only_select_are_set_side_by_side():
    old, new = (study(**grid(*alphas), estimate=None) for alphas in ((1, 2), (300, 400)))
    assert new.changes(old).risks.loc["ridge", ["before", "now"]].tolist() == pytest.approx(
        [float(run.selection_risk.mean("split").min()) for run in (old, new)]
    )


def test_a_learnt_threshold_is_no_change_to_the_search_but_its_loss_is():
    def cut(seed, loss):
        model = rg.Threshold(rg.Grid(LogisticRegression(), {"C": [1]}), loss=loss)
        return study(y=Y > 0, models={"cut": model}, select=rg.KFold(2), seed=seed)

    first = cut(0, "f1")
    assert line(first, cut(1, "f1")) == "seed 0 -> 1"
    assert line(first, cut(0, "zero_one")) == "Threshold(loss=f1) -> Threshold(loss=zero_one) around 'cut'"


def test_a_figure_that_moves_for_no_recorded_reason_is_still_told(tmp_path):
    path = tmp_path / "value"

    class FromFile(RegressorMixin, BaseEstimator):
        def fit(self, X, y):
            return self

        def predict(self, X):
            return np.full(len(X), float(path.read_text()))

    runs = []
    for text in "01":
        path.write_text(text)
        runs.append(study(models={"own": FromFile()}))
    assert line(*runs).startswith("the figures differ")
    assert runs[1].changes(runs[0]).table["part"].tolist() == ["unknown"]


def test_a_new_library_hides_no_edit(monkeypatch):
    old, describe = study(**constant(0)), recording.describe

    def upgraded(*arguments):
        metadata = describe(*arguments)
        return replace(metadata, versions=metadata.versions | {"numpy": "99"})

    monkeypatch.setattr(recording, "describe", upgraded)
    assert line(old, study(**constant(1))) == f"the code or settings of 'own'; numpy {np.__version__} -> 99"


def test_the_run_before_is_on_the_same_data_set(tmp_path):
    other = pd.DataFrame(RANDOM.normal(size=(30, 3)), columns=list("uvw"))
    tables = [{}, {"X": other, "y": Y[:30]}, {"X": X[["a"]]}, {"X": other[:20], "y": Y[:20]}]
    ids = [study(**each, store=tmp_path).id for each in tables]
    history = rg.history(tmp_path)
    assert history["before"].values.tolist() == ["", "", ids[0], ids[1]]
    assert history["changed"].values.tolist() == ["", "", "features 'b', 'c' removed", "10 fewer rows"]
    assert history["columns"].values.tolist() == [3, 3, 1, 3]
    assert rg.open(tmp_path).changes().before == ids[1]
    with pytest.raises(rg.InputError, match="it is the first"):
        rg.open(tmp_path, run=ids[1]).changes()
    printed = CliRunner().invoke(app, ["changes", str(tmp_path), "--run", ids[2], "--json"]).stdout
    assert json.loads(printed)["changes"] == [
        {"part": "columns", "change": "features 'b', 'c' removed", "detail": ""}
    ]


def test_a_history_opens_no_run(tmp_path):
    for seed in 0, 1:
        shutil.rmtree(study(seed=seed, store=tmp_path).path)
    assert rg.history(tmp_path)["changed"].values.tolist() == ["", "seed 0 -> 1"]


def test_runs_of_an_earlier_release_are_told_apart(tmp_path):
    shutil.unpack_archive(ROOT / "tests/fixtures/nights-2.tar.gz", tmp_path, filter="data")
    store = tmp_path / "merged/store"
    last = rg.history(store).isel(run=-1)
    facts = [last[name].item() for name in ("changed", "columns", "estimate", "seed", "commit")]
    assert facts == ["10 more rows", 2, "KFold(3)", 0, ""]
    assert np.isnan(last["edited"])
    assert len(last.to_dataframe()) == last.sizes["model"]
    old = rg.open(store)
    assert (old.changes().rows, old.tags) == ((10, 0, 0), {})
    assert "riskgraph's own code" in study().changes(old).table["change"].tolist()


def test_another_run_is_found_by_its_name_or_id(tmp_path):
    first, second, run = (
        study(models={"ridge": Ridge(alpha)}, name=name, store=tmp_path)
        for alpha, name in ((1, "ridge"), (50, "wide"), (99, "wide"))
    )
    for name, other in ("wide", second), (first.id, first), (first.id[:-2], first):
        pd.testing.assert_frame_equal(run.compare(against=name), run.compare(against=other))
        assert run.changes(name).before == other.id
    with pytest.warns(UserWarning, match=f"both a model and another run.*{first.id}"):
        assert run.compare(against="ridge").empty
    assert run.changes("ridge").before == first.id
    for name, words in (
        ("wdie", "Did you mean 'wide'"),
        (run.id, "another run than"),
        (run.id[:9], "not of 2"),
    ):
        with pytest.raises(rg.InputError, match=words):
            run.compare(against=name)
    with pytest.raises(rg.InputError, match="in no store"):
        study().changes("wide")
    printed = CliRunner().invoke(app, ["compare", str(tmp_path), "--against", "wide", "--json"]).stdout
    assert json.loads(printed)["with_run"] == second.id
