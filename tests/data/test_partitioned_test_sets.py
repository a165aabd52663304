"""A separate test set gives what it gives in memory, whichever of the two tables stays where it is."""

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest

import riskgraph as rg
from riskgraph.describe.data import partitions
from riskgraph.describe.data.held_out import matched_test_set, unlike_categories, with_test_set
from riskgraph.describe.data.partitioned import Partitioned
from riskgraph.describe.data.rows import Rows

RANDOM = np.random.default_rng(0)
TRAINING = pd.DataFrame(
    {
        "count": RANDOM.integers(0, 9, 60),
        "whole": RANDOM.integers(0, 9, 60),
        "level": pd.Categorical(RANDOM.choice(["low", "high"], 60), ["low", "high"]),
        "town": RANDOM.choice(["Ayr", "Ely"], 60),
        "shop": RANDOM.choice(["a", "b"], 60),
        "note": [f"Note {n}" for n in range(60)],
    }
)
# Its columns are in another order, and none is quite like the training rows'.
TESTED = pd.DataFrame(
    {
        "note": [f"note {n}" for n in range(30)],
        "shop": ["e"] * 10 + ["d", "c"] * 10,
        "town": ["ayr"] * 15 + ["ELY", None, "Rye"] * 5,
        "level": pd.Categorical(["high"] * 15 + ["top", "low", "mid"] * 5),
        "whole": pd.Series([None] * 30, dtype=object),
        "count": RANDOM.normal(size=30),
    }
)
DATED = TESTED.set_axis(pd.date_range("2024-01-01", periods=30, name="day"))
TABLES = {
    "frames": (TRAINING, TESTED),
    "unlike indexes": (TRAINING, DATED),
    "arrays": (RANDOM.integers(0, 9, (60, 3)), RANDOM.normal(size=(30, 3))),
}


@pytest.fixture(autouse=True)
def _all_tables_are_large(monkeypatch):
    monkeypatch.setattr(partitions, "LARGE_BYTES", 100)
    monkeypatch.setattr(partitions, "PARTITION_BYTES", 1000)
    with dask.config.set({"scheduler": "sync", "dataframe.convert-string": False}):
        yield


def as_data(table, is_lazy, **known):
    if is_lazy:
        table = dd.from_pandas(table, npartitions=2) if hasattr(table, "iloc") else da.from_array(table, 20)
    return rg.Data(table, np.arange(len(table)) / 7, **known)


def joined(tables, lazy, rows):
    training = as_data(tables[0], lazy[0], segments=["town"] if hasattr(tables[0], "iloc") else None)
    test_set, notices = matched_test_set(training, as_data(tables[1], lazy[1])._take(rows))
    assert isinstance(training._source, Partitioned) == lazy[0]
    return with_test_set(training, test_set), notices


@pytest.mark.parametrize(
    ("kind", "lazy"),
    [
        ("frames", (True, True)),
        ("frames", (False, True)),
        ("unlike indexes", (True, False)),
        ("arrays", (True, False)),
    ],
)
def test_the_joined_table_its_key_and_its_notices_are_those_in_memory(kind, lazy):
    order = np.arange(30)[::-1]
    (data, notices), (expected, expected_notices) = (
        joined(TABLES[kind], each, order) for each in (lazy, (False, False))
    )
    source, rows = data._source, Rows.between(0, 90)
    assert isinstance(source, Partitioned)
    assert source.digests(data.y).of(rows) == expected._source.digests(data.y).of(rows)
    assert (notices, source.layout()) == (expected_notices, expected._source.layout())
    pd.testing.assert_frame_equal(pd.DataFrame(source.take_all()), pd.DataFrame(expected.X))
    if kind != "arrays":
        pd.testing.assert_frame_equal(data.segments, expected.segments)
        assert "'ELY' as 'Ely', 'ayr' as 'Ayr'." in notices[0].message
        assert unlike_categories(source, np.arange(90) >= 60) == [
            f"'shop' has 'c', 'd', 'e', and the training rows {', '.join(map(repr, TRAINING.shop.unique()))}"
        ]


def test_a_test_set_with_other_features_is_refused():
    with pytest.raises(rg.InputError, match="'count' is numeric there and categorical here"):
        with_test_set(as_data(TRAINING, True), as_data(TRAINING.assign(count="many"), True))
