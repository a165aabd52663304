"""Features that stay where they are answer as the same table in memory does."""

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from sklearn.ensemble import ExtraTreesRegressor

import riskgraph as rg
from riskgraph.describe.data import partitions
from riskgraph.describe.data.partitioned import Partitioned
from riskgraph.describe.data.rows import Rows
from riskgraph.describe.data.source import InMemory

ROWS = 120
RANDOM = np.random.default_rng(0)
VALUES = RANDOM.normal(size=(ROWS, 4))
Y = VALUES.sum(axis=1) + RANDOM.normal(size=ROWS)
NUMBERS = pd.DataFrame(VALUES, columns=list("abcd"))
MIXED = pd.DataFrame(
    {
        "count": RANDOM.integers(0, 3, ROWS),
        "level": pd.Categorical(RANDOM.choice(["low", "high", None], ROWS), ["low", "high"]),
        "code": RANDOM.choice(["007", "120", "x"], ROWS),
        "loose": pd.Series([None] * 60 + ["7", "07"] * 30, dtype=object),
        "amount": pd.Series([None] * 60 + [1.5] * 60, dtype=object),
        "band": pd.cut(np.r_[np.nan, np.arange(1, ROWS)], [0, 60, ROWS]),
        "mixed": pd.Series([True] * 40 + [1.5] * 80, dtype=object),
        "flag": pd.array(RANDOM.choice([True, False, None], ROWS), "boolean"),
    }
).set_axis(pd.date_range("2024-01-01", periods=ROWS, freq="h"))


@pytest.fixture(autouse=True)
def _all_tables_are_large(monkeypatch):
    monkeypatch.setattr(partitions, "LARGE_BYTES", 100)
    monkeypatch.setattr(partitions, "PARTITION_BYTES", 1000)
    with dask.config.set({"scheduler": "sync", "dataframe.convert-string": False}):
        yield


def assert_same(got, expected):
    if isinstance(expected, pd.DataFrame):
        pd.testing.assert_frame_equal(got, expected, check_freq=False, check_index_type=False)
    else:
        np.testing.assert_array_equal(got, expected, strict=True)


VIEWS = {
    "whole": lambda source: source,
    "changed": lambda source: (
        source.only_rows(np.random.default_rng(1).integers(0, ROWS, 90))
        .with_replaced([1, 2], np.arange(90)[::-1])
        .only_columns([2, 0, 3])
    ),
}


@pytest.mark.parametrize("view", VIEWS)
@pytest.mark.parametrize("table", [VALUES, MIXED], ids=["array", "mixed"])
def test_every_answer_is_that_of_the_table_in_memory(table, view):
    lazy = da.from_array(table, (50, 3)) if table is VALUES else dd.from_pandas(table, npartitions=3)
    whole = rg.Data(lazy)._source
    assert isinstance(whole, Partitioned)
    expected = VIEWS[view](InMemory(table))
    rows, y = np.array([80, 3, 3, 41], np.uint32), Y[: expected.shape[0]]
    for source in (VIEWS[view](whole), VIEWS[view](whole).over(InMemory(table))):
        assert (source.shape, source.names, source.kinds()) == (
            expected.shape,
            expected.names,
            expected.kinds(),
        )
        assert (source.layout(), source.number_types()) == (expected.layout(), expected.number_types())
        assert source.digests(y, None).of(Rows.of(rows)) == expected.digests(y, None).of(Rows.of(rows))
        assert_same(source.distinct_rows(), expected.distinct_rows())
        assert_same(source.missing_by_row([1, 2]), expected.missing_by_row([1, 2]))
        assert_same(source.take(rows), expected.take(rows))
        assert_same(
            source.take_replaced(rows, [0], rows[::-1]), expected.take_replaced(rows, [0], rows[::-1])
        )
        assert_same(source.take_all(), expected.take_all())


def in_zarr(folder, **options):
    xr.Dataset({name: ("row", column.to_numpy()) for name, column in NUMBERS.assign(y=Y).items()}).chunk(
        row=25
    ).to_zarr(folder / "table.zarr", consolidated=False)
    dataset = xr.open_zarr(folder / "table.zarr", consolidated=False, **options)
    return dataset[list("abcd")], dataset["y"]


LAZY = {
    "frame": lambda _: (dd.from_pandas(NUMBERS, npartitions=4), dd.from_pandas(pd.Series(Y), npartitions=3)),
    "zarr": in_zarr,
    "zarr without Dask": lambda folder: in_zarr(folder, chunks=None),
    "matrix": lambda _: (
        xr.Dataset({"x": (("row", "feature"), VALUES)}, {"feature": list("abcd")}).chunk(row=50),
        Y,
    ),
}


@pytest.mark.parametrize("kind", LAZY)
def test_a_study_finds_the_fits_of_the_same_table_in_memory_in_the_cache(kind, client, tmp_path):
    study = {"models": ExtraTreesRegressor(2), "estimate": rg.Sequential(2), "client": client}
    time = np.random.default_rng(2).permutation(ROWS)
    expected = rg.evaluate(rg.Data(NUMBERS, Y, time=time), **study, store=tmp_path / "store")
    data = rg.Data(*LAZY[kind](tmp_path), time=time, segments=["a"])
    assert rg.evaluate(data, **study, store=tmp_path / "store").counts.computed == 0
    assert rg.evaluate(data, **study).risk.equals(expected.risk)
    assert isinstance(data._source, Partitioned)


def test_partitions_with_types_of_their_own_get_those_that_dask_would_compute():
    parts = [
        pd.DataFrame({"n": [1, 2] * 9, "kind": pd.Categorical(["b", "a"] * 9, ["b", "a"])}),
        pd.DataFrame({"n": [0.5, np.nan] * 9, "kind": pd.Categorical(["a", "c"] * 9, ["c", "a", "b"])}),
    ]
    lazy = dd.from_delayed(list(map(dask.delayed, parts)), meta=parts[0][:0], verify_meta=False)
    source = rg.Data(lazy)._source
    assert_same(source.take(np.array([20, 21])), lazy.compute().iloc[[20, 21]])
    assert_same(source.take(np.array([0, 1])), lazy.compute().iloc[[0, 1]])


def test_rows_in_no_fixed_order_never_lose_their_targets(client, monkeypatch):
    table = dd.from_pandas(NUMBERS.assign(y=NUMBERS["a"]), npartitions=2)
    shuffled = table.map_partitions(lambda part: part.sample(frac=1, random_state=np.random.default_rng()))
    with pytest.raises(rg.RunError, match=r"partition \d no longer has the rows.*persist"):
        rg.plan(rg.Data(shuffled[list("abcd")], shuffled["y"]), "linear", client=client)
    monkeypatch.setattr(partitions, "LARGE_BYTES", 10**6)
    small = rg.Data(shuffled[list("abcd")], shuffled["y"])
    assert_same(small.X["a"].to_numpy(), small.y)
    texts = rg.Data(shuffled["a"].map(repr, meta=("a", object)), shuffled["y"], segments={"a": shuffled["a"]})
    assert list(map(float, texts.X)) == texts.y.tolist() == texts.segments["a"].tolist()
    with pytest.raises(rg.RunError, match="no longer has the rows"):
        rg.Data(shuffled[list("abcd")], shuffled["y"].compute())


def test_partitions_whose_columns_come_in_another_order_are_joined_by_name():
    parts = [NUMBERS[:60], NUMBERS[60:][list("dcba")]]
    lazy = dd.from_delayed(list(map(dask.delayed, parts)), meta=NUMBERS[:0], verify_meta=False)
    assert_same(rg.Data(lazy)._source.take(np.array([70])), NUMBERS.iloc[[70]])


def test_features_that_the_user_has_asked_for_and_changed_count_as_changed():
    data = rg.Data(dd.from_pandas(NUMBERS, npartitions=2), Y)
    data.X["e"] = 1.0
    assert data._source.names == list("abcde")


def test_a_dataset_with_no_dimension_of_rows_is_refused():
    with pytest.raises(rg.InputError, match=r"one dimension of rows.*'a': \('x',\)"):
        rg.Data(xr.Dataset({"a": ("x", [1, 2]), "b": ("y", [1, 2])}))
