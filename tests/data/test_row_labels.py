"""A run's predictions join back to the user's frame."""

import datetime

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from sklearn.dummy import DummyRegressor

import riskgraph as rg

ROWS = 24
SHUFFLED = np.random.default_rng(0).permutation(ROWS)
HOURS = pd.date_range("2024-10-27", periods=ROWS, freq="h", tz="Europe/Paris")[SHUFFLED]
NAMES = [f"{n:03}" for n in SHUFFLED]
INDEXES = {
    "default": pd.RangeIndex(ROWS),
    "sliced": pd.RangeIndex(100, 28, -3, name="n"),
    "shuffled": pd.Index(SHUFFLED * 7),
    "text": pd.Index([None, *NAMES[1:]], name="a/b"),
    "zoned": HOURS.rename(3),
    "offset": HOURS.tz_convert(datetime.timezone(datetime.timedelta(minutes=330))),
    "periods": pd.period_range("2024-01", periods=ROWS, freq="M"),
    "durations": pd.to_timedelta(SHUFFLED, "D"),
    "intervals": pd.interval_range(0, ROWS),
    "dates": pd.Index(HOURS.date),
    "repeated": pd.CategoricalIndex(list("cab") * 8, list("cba"), ordered=True),
    "nullable": pd.Index([None, *(2**60 + SHUFFLED[1:])], dtype="Int64"),
    "mixed": pd.Index([1, "1", (1, "a"), 2.5, 2**70, None] * 4, tupleize_cols=False),
    "levels": pd.MultiIndex.from_arrays([SHUFFLED % 3, HOURS, NAMES], names=["shop", None, ("a", 1)]),
}


def frame_with(index):
    return pd.DataFrame({"x": np.arange(ROWS) / 2, "y": np.arange(ROWS) ** 1.5}, index)


@pytest.mark.parametrize("index", INDEXES.values(), ids=INDEXES)
def test_any_index_comes_back_from_a_store(evaluate, tmp_path, index):
    frame = frame_with(index)
    evaluate(rg.Data(frame[["x"]], frame["y"]), DummyRegressor(), estimate=rg.KFold(2), store=tmp_path)
    found = rg.open(tmp_path).predictions()
    if index is INDEXES["offset"]:  # under pandas 2, Arrow gives pytz's class for the same offset
        assert list(map(str, found.index)) == list(map(str, index[found["row"]]))
    else:
        pd.testing.assert_index_equal(found.index, index[found["row"]], exact="equiv")
    assert found["truth"].tolist() == frame["y"].iloc[found["row"]].tolist()


@pytest.mark.parametrize(
    "time",
    [
        HOURS,
        HOURS.tz_localize(None).as_unit("s"),
        HOURS.strftime("%Y-%m-%d %H:%M"),
        SHUFFLED,
        INDEXES["periods"],
    ],
    ids=["zoned", "seconds", "text", "numbers", "periods"],
)
def test_ids_groups_and_times_are_as_they_were_given(evaluate, tmp_path, time):
    frame = frame_with(pd.Index(SHUFFLED + 50, name="id"))
    frame = frame.assign(id=SHUFFLED * 10, group=["007", "7", "b"] * 8, time=time)
    data = rg.Data(frame[["x"]], frame["y"], ids=frame["id"], groups=frame["group"], time=frame["time"])
    run = evaluate(data, DummyRegressor(), estimate=rg.Sequential(3), store=tmp_path)
    found, known = rg.open(tmp_path).predictions(), ["id", "group", "time"]
    pd.testing.assert_frame_equal(found[known], frame.loc[found.index, known], check_names=False)
    assert found.groupby("id").size().eq(1).all()
    assert "labels" in xr.open_datatree(run.path).children


def test_the_index_is_that_of_the_test_set_the_target_or_the_file(evaluate, tmp_path):
    def check(data, frame, **options):
        found = evaluate(data, DummyRegressor(), **{"estimate": rg.KFold(2), **options}).predictions()
        assert found.join(frame).eval("truth == y").tolist() == [True] * len(found)

    frame = frame_with(INDEXES["shuffled"])
    check(rg.Data(frame[["x"]].to_numpy(), frame["y"]), frame)
    lazy = dd.from_pandas(frame, 2)
    check(rg.Data(lazy[["x"]], lazy["y"]), frame)
    test = frame[16:].reset_index(drop=True)
    held_out = rg.Holdout(data=rg.Data(test[["x"]], test["y"]))
    check(rg.Data(frame[["x"]][:16], frame["y"][:16]), test, estimate=held_out)
    frame.round(1).assign(y=lambda own: own["y"].mask(own["x"] == 2)).to_csv(tmp_path / "t.csv", index=False)
    check(rg.read(tmp_path / "t.csv", target="y"), pd.read_csv(tmp_path / "t.csv"))


def test_a_default_index_and_ids_of_text_take_no_room(evaluate, tmp_path):
    frame = frame_with(INDEXES["default"])
    data = rg.Data(frame[["x"]], frame["y"], ids=NAMES)
    run = evaluate(data, DummyRegressor(), estimate=rg.KFold(2), store=tmp_path)
    assert "labels" not in xr.open_datatree(run.path).children
    assert run.predictions().sort_index()["id"].tolist() == NAMES
