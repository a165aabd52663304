import numpy as np
import pandas as pd
import pytest

import riskgraph as rg
from riskgraph.describe.data.digests import RowDigests
from riskgraph.use.nightly.rows import match, rows_of_data

TABLE = pd.DataFrame(
    {"id": range(30), "day": np.arange(30) // 5, "x": range(100, 130), "y": np.arange(30) % 2}
)
ROLES = pytest.mark.parametrize(
    "roles", [{}, {"id": "id"}, {"time": "day"}, {"id": "id", "time": "day"}], ids=str
)


def rows(table, roles):
    data = rg.Data(table[["x"]], table["y"], ids=table["id"], time=table["day"])
    data._origin = roles
    return rows_of_data(data, data._source)


def after(first, second, roles):
    known = rows(first, roles).assign(
        promoted=True, baseline=np.arange(len(first)), baseline_content=np.uint64(0)
    )
    return match(known, rows(second, roles))


def test_rows_that_are_hashed_in_parts_have_the_digests_of_the_whole(monkeypatch):
    X = TABLE.assign(text=list("abc") * 10, date=pd.date_range("2024", periods=30, freq="5h"))
    data = rg.Data(X.drop(columns="y"), X["y"], weights=X["x"])
    whole = rows_of_data(data, data._source)
    monkeypatch.setattr("riskgraph.use.nightly.rows._ROWS_AT_ONCE", 7)
    pd.testing.assert_frame_equal(rows_of_data(data, data._source), whole)
    assert (whole["digest"] == RowDigests(data.X, data.y, data.weights).hashes[:, 0]).all()


@ROLES
def test_order_and_type_do_not_make_rows_new(roles):
    matched = after(TABLE[:20], TABLE[::-1].astype({"x": float, "y": float}), roles)
    assert matched.new.tolist() == list(range(10))
    assert not matched.is_revised.any()
    assert matched.baseline_rows().tolist() == list(range(29, 9, -1))


@ROLES
@pytest.mark.parametrize("column", ["x", "y"])
def test_a_revised_row_is_not_new_until_it_is_restored(roles, column):
    revised = TABLE.copy()
    revised.loc[3, column] = 7
    matched = after(TABLE[:20], revised, roles)
    assert np.flatnonzero(matched.is_revised).tolist() == [3]
    assert matched.new.tolist() == list(range(20, 30))
    assert matched.baseline_rows() is None
    assert match(matched.remembered(False), rows(revised, roles)).is_revised.sum() == 1
    restored = match(matched.remembered(False), rows(TABLE, roles))
    assert (restored.is_revised.sum(), len(restored.new)) == (0, 0)


@ROLES
def test_rows_that_leave_and_return_are_not_new(roles):
    matched = after(TABLE[:20], TABLE[5:25], roles)
    assert (matched.gone, matched.new.tolist()) == (5, list(range(15, 20)))
    assert match(matched.remembered(False), rows(TABLE, roles)).new.tolist() == list(range(25, 30))


def test_a_further_copy_of_a_row_is_new():
    assert after(TABLE, pd.concat([TABLE, TABLE[:2]]), {}).new.tolist() == [30, 31]


def test_naming_an_id_later_makes_nothing_new():
    known = after(TABLE, TABLE, {}).remembered(False)
    assert not len(match(known, rows(TABLE, {"id": "id"})).new)
