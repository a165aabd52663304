"""Several targets, and durations with their event, from files."""

import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import dump_svmlight_file

import riskgraph as rg
from riskgraph.describe.data import partitions
from riskgraph.describe.data.partitioned import Partitioned

ROW = np.arange(24)
TABLE = pd.DataFrame(
    {
        "x": np.sin(ROW),
        "u": np.where(ROW == 3, np.nan, ROW / 4),
        "v": np.where(ROW == 5, np.nan, -ROW),
        "flag": ROW % 2 == 0,
        "word": np.where(ROW % 3 == 0, "Yes", "no"),
        "status": np.array(["Dead", "alive", "dead", "moved", "alive", None], object)[ROW % 6],
        "site": ROW // 4,
        "day": pd.date_range("2024-01-01", periods=24),
        "w": 1 + ROW % 2,
        "name": [f"n{row}" for row in ROW],
    }
)
ROLES = {"group": "site", "time": "day", "weight": "w", "id": "name", "segments": "site"}
WRITERS = {
    "t.csv": lambda path: TABLE.to_csv(path, index=False),
    "commas.csv": lambda path: TABLE.to_csv(path, index=False, sep=";", decimal=","),
    "t.jsonl": lambda path: TABLE.to_json(path, orient="records", lines=True, date_format="iso"),
    "t.feather": TABLE.to_feather,
    "t.parquet": TABLE.to_parquet,
    "large.parquet": lambda path: TABLE.to_parquet(path, row_group_size=7),
}


def said(data):
    return " ".join(each.message for each in data._notices)


@pytest.mark.parametrize("name", WRITERS)
def test_every_format_gives_the_same_targets(name, tmp_path, monkeypatch):
    WRITERS[name](path := tmp_path / name)
    if is_large := name.startswith("large"):
        monkeypatch.setattr(partitions, "LARGE_BYTES", 0)

    data, whole = rg.read(path, target=["V", 2], **ROLES), TABLE.drop([3, 5])
    assert isinstance(data._source, Partitioned) == is_large
    assert data.targets.tolist() == ["v", "u"]
    assert data.y.tolist() == whole[["v", "u"]].to_numpy().tolist()
    assert (data.ids.tolist(), data.weights.tolist()) == (whole["name"].tolist(), whole["w"].tolist())
    assert data.X.columns.tolist() == ["x", "flag", "word", "status"]
    assert data.X["x"].tolist() == pytest.approx(whole["x"].tolist())
    assert "2 of 24 rows lack some of 'v', 'u'" in said(data)

    assert rg.read(path, target=["flag", "word"]).y.tolist() == np.c_[ROW % 2 == 0, ROW % 3 == 0].tolist()

    data, whole = (
        rg.read(path, target="u", event="status", positive="dead", **ROLES),
        TABLE.dropna(subset=["u", "status"]),
    )
    assert data.y.tolist() == list(zip(whole["status"].str.lower() == "dead", whole["u"], strict=True))
    assert data.X.columns.tolist() == ["x", "v", "flag", "word"]
    assert data._labels.index.tolist() == whole.index.tolist()
    assert "is one of 'alive', 'moved' count as censored" in said(data)


def test_a_list_of_one_target_is_one_target(save):
    path = save("x,y\n1,a\n2,b\n3,\n")
    one, listed = rg.read(path, target="y"), rg.read(path, target=["y"])
    assert (listed.y.tolist(), listed.targets, listed._origin) == (["a", "b"], None, one._origin)


@pytest.mark.parametrize(
    ("cells", "positive"),
    [
        ("1 0 1", None),
        ("TRUE FALSE true", None),
        ("yes No Y", None),
        ("1.0 0.0 1.0", True),
        ("0 1 0", 0),
        ("no yes no", False),
        ("FALSE TRUE FALSE", "false"),
        ("2 1 2", "2"),
        ("2 0 2.0", 2.0),
        ("1 0 2", [1, 2]),
        ("Death None death", "DEATH"),
    ],
)
def test_the_ways_to_write_an_event(save, cells, positive):
    path = save("x,t,e\n" + "".join(f"{n},{n},{cell}\n" for n, cell in enumerate([*cells.split(), "NA"])))
    data = rg.read(path, target="t", event="e", positive=positive, horizon=1.5)
    assert (data.y["event"].tolist(), data.horizon) == ([True, False, True], 1.5)


@pytest.mark.parametrize("limit", [0, 2**30])
def test_time_spans_are_days_as_they_are_for_data(tmp_path, monkeypatch, limit):
    monkeypatch.setattr(partitions, "LARGE_BYTES", limit)
    TABLE[["x", "flag"]].assign(t=pd.to_timedelta(12 * ROW, "h")).to_parquet(path := tmp_path / "t.parquet")
    assert rg.read(path, target="t", event="flag").y["time"].tolist() == (ROW / 2).tolist()


def test_svmlight_may_have_several_labels(tmp_path):
    X, Y = np.array([[1, 0], [2, 0.5], [0, 3]]), np.array([[0, 0, 0], [1, 0, 1], [0, 1, 0]])
    dump_svmlight_file(X, Y, str(tmp_path / "t.svm"), multilabel=True)
    data = rg.read(tmp_path / "t.svm")
    assert (data.X.to_numpy().tolist(), data.y.tolist()) == (X.tolist(), Y.tolist())


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"target": ["t", "T"]}, "each named once; got 't'"),
        ({"target": []}, "one column or more"),
        ({"target": "t,e"}, "give a list, or repeat the flag"),
        ({"target": ["t", "e"], "drop": "e"}, "no other role; got 'e'"),
        ({"target": ["t", "kind"]}, "'kind' has 'a' in row 2"),
        ({"target": ["t", "e"], "categorical": "t"}, "'t' has '5' in row 2"),
        ({"target": ["e", "tick"]}, "either no or unknown"),
        ({"target": ["early", "late"]}, "none has"),
        ({"event": "e", "time": "t"}, "one column of durations"),
        ({"target": ["t", "x"], "event": "e"}, "one column of durations"),
        ({"target": "t", "event": "t"}, "no other role"),
        ({"target": "t", "event": "e", "keep": "e"}, "have no role"),
        ({"target": "t", "event": "kind"}, "Set positive"),
        ({"target": "t", "event": "kind", "positive": "z"}, "one of the event's values"),
        ({"target": "t", "event": "tick"}, "Write 0 where the row was censored"),
        ({"target": "t", "event": "censored"}, "may mark the rows that had no event"),
        ({"target": "t", "event": "end"}, "It holds dates"),
        ({"target": "end", "event": "e"}, "It holds dates"),
        ({"target": "kind", "event": "e"}, "a column of durations"),
        ({"target": "x", "event": "e"}, "0 or more; got '-2' in row 3"),
        ({"target": "t", "event": "e", "horizon": [[1], [2, 3]]}, "a duration above 0"),
        ({"target": "t", "horizon": 3}, "Give the event too"),
    ],
)
def test_what_would_be_a_guess_is_refused(save, options, words):
    rows = "1,5,1,a,1,0,2024-01-05,2,\n-2,6,0,b,,1,2024-01-06,,3\n"
    with pytest.raises(rg.InputError, match=words):
        rg.read(save(f"x,t,e,kind,tick,censored,end,early,late\n{rows}"), **options)
