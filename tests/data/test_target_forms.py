"""Several targets and survival, in the containers that people have them in."""

import pickle

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import xarray as xr
from sklearn.linear_model import Ridge

import riskgraph as rg
from riskgraph.compute.engine.cluster import ThisProcess
from riskgraph.describe.data import partitions

RANDOM = np.random.default_rng(0)
FRAME = pd.DataFrame(RANDOM.exponential(size=(12, 4)), columns=list("abuv")).assign(e=np.arange(12) % 3 > 0)
TIME = pd.date_range("2024-01-01", periods=12)
X = xr.DataArray(FRAME[["a", "b"]].to_numpy(), {"time": TIME, "feature": ["a", "b"]})
GRID = {"time": TIME, "lat": np.float32([10.1, -3]), "lon": [3, 1, 2]}
MAPS = xr.DataArray(RANDOM.normal(size=(12, 2, 3)) * np.arange(1, 7).reshape(2, 3), GRID)


def _polars(names):
    return pytest.importorskip("polars").from_pandas(FRAME)[names]


def _arrow(names):
    table = pa.Table.from_pandas(FRAME)
    return table[names] if isinstance(names, str) else table.select(names).to_batches()[0]


def _xarray(names):
    return FRAME.to_xarray().chunk(5)[names]


def _dask_array(names):
    return da.from_array(FRAME[names].to_numpy(), 5)


@pytest.mark.parametrize(
    "take", [dd.from_pandas(FRAME, 3).__getitem__, _dask_array, _polars, _arrow, _xarray]
)
def test_each_container_gives_the_same_targets(take, monkeypatch):
    monkeypatch.setattr(partitions, "LARGE_BYTES", 0)
    several = rg.Data(take(["a", "b"]), take(["u", "v"]))
    assert several.y.tolist() == FRAME[["u", "v"]].to_numpy().tolist()
    survival = rg.Data(take(["a", "b"]), take("u"), event=take("e"))
    assert survival.y.tolist() == list(zip(FRAME["e"], FRAME["u"], strict=True))


@pytest.mark.parametrize(
    ("features", "y"),
    [
        (X.T, MAPS.transpose("lat", "time", "lon")),
        (X.T.chunk(time=5), MAPS.stack(cell=["lat", "lon"]).T.chunk(time=7)),
        (X.to_dataset("feature"), MAPS.to_dataset(name="heat")),
    ],
)
def test_the_rows_are_the_dimension_that_x_and_y_share(features, y):
    data = pickle.loads(pickle.dumps(rg.Data(features, y)))
    assert np.asarray(data.X).tolist() == X.to_numpy().tolist()
    assert data.y.tolist() == MAPS.to_numpy().reshape(12, 6).tolist()
    assert (data.targets.names, data._labels.index.tolist()) == (["lat", "lon"], TIME.tolist())


def _stored(y, store, **options):
    rg.evaluate(
        rg.Data(X, y), "baseline", estimate=rg.LeaveOneOut(), client=ThisProcess(), store=store, **options
    )
    run = rg.open(store)
    return run, xr.open_datatree(run.path, engine="zarr")["estimate"]


@pytest.mark.parametrize("keep", ["predictions", "risks"])
def test_the_risks_of_a_masked_grid_are_a_map(tmp_path, keep):
    sea = MAPS.where((MAPS.lat > 0) | (MAPS.lon > 1))
    run, stored = _stored(sea, tmp_path, keep=keep)
    # A row's distance from the mean of the others is n / (n - 1) times that from the mean of all.
    expected = (sea.var("time") * (12 / 11) ** 2).sortby(["lat", "lon"])
    plain = stored["target_risk"].set_index(target=["target_lat", "target_lon"]).isel(loss=0)
    for risks in (run.target_risk, plain.rename(target_lat="lat", target_lon="lon")):
        found = risks.isel(model=0).mean("split").unstack("target").sortby(["lat", "lon"])
        xr.testing.assert_allclose(found.reset_coords(drop=True), expected)
    assert stored["target"].to_numpy()[0] == "10.1, 3"
    assert "1 of 6 targets have no value in any row" in " ".join(run.notices["message"])


@pytest.mark.parametrize(
    "labels",
    [
        {"day": TIME[:6]},
        {"lead": pd.to_timedelta([2, 10], "D"), "a/b": TIME[:3]},
        {"lead": TIME[:6] - TIME[2]},
    ],
)
def test_dates_and_time_spans_come_back_from_a_store(tmp_path, labels):
    shape = [len(each) for each in labels.values()]
    run, _ = _stored(xr.DataArray(MAPS.to_numpy().reshape(12, *shape), {"time": TIME, **labels}), tmp_path)
    expected = pd.MultiIndex.from_product(labels.values()) if len(labels) > 1 else next(iter(labels.values()))
    assert run.target_risk.indexes["target"].tolist() == expected.tolist()


@pytest.mark.parametrize(
    ("y", "words"),
    [
        (MAPS[::-1], "in the order of X's"),
        (MAPS[1:], "'time' has the 12 rows"),
        (xr.Dataset({"u": MAPS, "v": MAPS.mean("lat")}), "of the same dimensions"),
        (MAPS.to_numpy(), "reshape"),
        ([[1, 2], [1]] * 6, "MultiLabelBinarizer"),
    ],
)
def test_targets_that_cannot_be_matched_to_the_rows_are_refused(y, words):
    with pytest.raises(rg.InputError, match=words):
        rg.Data(X, y)


FIELD = MAPS.shift(time=1, fill_value=0)


@pytest.mark.parametrize(
    ("trained", "new"),
    [
        (X, X.sel(feature=["b", "a"])),
        (X, X.to_dataset("feature").chunk(time=5)),
        (X, X.to_pandas()),
        (X.to_pandas(), X.T.chunk(time=5)),
        (X.to_pandas(), X.drop_vars("feature")),
        (X.T.drop_vars("feature"), X.T.drop_vars("feature")),
        (FIELD, FIELD.sortby("lon").transpose("lon", "time", "lat")),
        (FIELD, FIELD.stack(cell=["lon", "lat"])),
        (xr.Dataset({"u": FIELD, "v": X[:, 0]}), xr.Dataset({"v": X[:, 0], "u": FIELD.T})),
    ],
)
def test_new_rows_in_xarray_are_matched_by_their_labels(trained, new, tmp_path):
    data = rg.Data(trained, MAPS)
    run = rg.evaluate(data, Ridge(), select=rg.KFold(2), client=ThisProcess())
    expected = Ridge().fit(data.X.to_numpy(), data.y).predict(data.X.to_numpy())
    found = run.predict(new)
    np.testing.assert_allclose(found, expected)
    assert found.index.equals(TIME) or ("feature" in new.dims and "feature" not in new.coords)
    run.export_model(tmp_path / "model.pkl")
    np.testing.assert_allclose(pickle.loads((tmp_path / "model.pkl").read_bytes()).predict(new), expected)
    with pytest.raises(rg.InputError, match="it lacks"):
        run.predict(X.assign_coords(feature=["c", "d"]))


def test_a_test_set_and_outside_predictions_in_xarray_are_matched_by_their_labels():
    turned = MAPS.transpose("time", "lon", "lat")
    test = rg.Holdout(data=rg.Data(X[8:, ::-1], turned[8:]))
    run = rg.evaluate(rg.Data(X[:8], MAPS[:8]), Ridge(), estimate=test, client=ThisProcess())
    flat = MAPS.to_numpy().reshape(12, 6)
    errors = Ridge().fit(X[:8].to_numpy(), flat[:8]).predict(X[8:].to_numpy()) - flat[8:]
    assert run.risk.item() == pytest.approx(np.square(errors).mean())
    for y, theirs in [(MAPS, turned), (MAPS[:, 0, 0], MAPS[:, 0, 0])]:
        models = {"theirs": rg.Predictions(theirs[::-1] + 2), "ours": Ridge()}
        run = rg.evaluate(rg.Data(X, y), models, estimate=rg.KFold(2), client=ThisProcess())
        assert run.estimate().risk["theirs"] == pytest.approx(4)


@pytest.mark.parametrize("role", ["weights", "groups", "time", "ids"])
def test_a_column_in_another_order_than_the_features_is_refused(role):
    with pytest.raises(rg.InputError, match=f"'time' of {role} must be in the order of X's"):
        rg.Data(X, MAPS, **{role: X[::-1, 0]})


def test_fields_that_disagree_on_their_rows_are_refused():
    with pytest.raises(rg.InputError, match="in the order of y's"):
        rg.Data(FIELD.transpose("lon", "lat", "time"), MAPS)
    assert len(rg.Data(FIELD.transpose("lon", "lat", "time"), MAPS, time=MAPS.time)) == 12
