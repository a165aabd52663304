"""polars frames and Arrow tables stay what they are, and give the numbers that pandas gives."""

import subprocess
import sys

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from sklearn.compose import make_column_transformer
from sklearn.linear_model import Ridge
from sklearn.model_selection import KFold, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder, StandardScaler

import riskgraph as rg
from riskgraph.describe.data.digests import RowDigests
from riskgraph.describe.data.rows import Rows
from riskgraph.estimators.inputs.frames import column_kinds
from riskgraph.estimators.prepare import Prepare

random = np.random.default_rng(0)
FRAME = pd.DataFrame(
    {
        "size": random.normal(size=60),
        "count": pd.array([None, *random.integers(5, size=59)], "Int64"),
        "flag": pd.array([None, *(random.random(59) < 0.5)], "boolean"),
        "colour": random.choice(["red", "blue"], 60),
        "shape": pd.Categorical(random.choice(["round", "flat"], 60)),
        "when": pd.date_range("2024-01-01", periods=60, freq="3D", tz="Europe/Berlin"),
    }
)
y = FRAME["size"].to_numpy() + (FRAME["colour"] == "red").to_numpy() + random.normal(size=60)


@pytest.fixture(params=[pl.from_pandas, pa.Table.from_pandas], ids=["polars", "arrow"])
def convert(request):
    return request.param


def only(X, kind):
    assert isinstance(X, kind)
    return X


def test_estimators_and_the_fitted_model_get_the_frame(convert, client):
    X = convert(FRAME)
    columns = make_column_transformer((StandardScaler(), ["size"]), (OneHotEncoder(), ["colour"]))
    model = make_pipeline(FunctionTransformer(only, kw_args={"kind": type(X)}), columns, Ridge())
    run = rg.evaluate(rg.Data(X, X["size"]), model, select=KFold(3), estimate=KFold(3), client=client)
    target = FRAME["size"].to_numpy()
    expected = cross_val_score(model, X, target, cv=KFold(3), scoring="neg_mean_squared_error")
    np.testing.assert_allclose(run.risk.values[:, 0], -expected)
    np.testing.assert_allclose(run.load_model().predict(X), model.fit(X, target).predict(X))


def test_presets_and_a_separate_test_set_agree_with_pandas(convert, client):
    def risks(as_frame):
        train, test = (
            as_frame(part.reset_index(drop=True)) for part in (FRAME[:40], FRAME[40:].iloc[:, ::-1])
        )
        scheme = rg.Holdout(data=rg.Data(test, y[40:]))
        models = {"baseline": "baseline", "ridge": rg.prepared(Ridge())}
        return rg.evaluate(rg.Data(train, y[:40]), models, estimate=scheme, client=client).risk.values

    np.testing.assert_allclose(risks(convert), risks(pd.DataFrame))


def test_notices_and_kinds_agree_with_pandas(convert):
    frame = FRAME.assign(leak=2 * y, row_id=np.arange(60))
    frame, target = pd.concat([frame] * 2, ignore_index=True).assign(row_id=np.arange(120)), np.tile(y, 2)
    for each, code in (frame, "id_column"), (frame.drop(columns="row_id"), "copies_together"):
        ours, theirs = (rg.plan(rg.Data(X, target), "linear").notices for X in (convert(each), each))
        pd.testing.assert_frame_equal(ours, theirs)
        assert code in ours.to_string()
    assert column_kinds(convert(FRAME)) == column_kinds(FRAME)


def test_roles_may_be_columns_of_the_frame(convert):
    X = convert(FRAME)
    data = rg.Data(X, X["colour"], groups=X["shape"], time=X["when"], ids=X.select(["count"]))
    assert data.y.tolist() == FRAME["colour"].tolist()
    assert (data.time == FRAME["when"].dt.tz_convert(None)).all()
    assert (str(data._zone), repr(data)[:28]) == ("Europe/Berlin", "<Data: 60 rows × 6 features;")
    assert FRAME["colour"].tolist() == rg.Data(X["colour"], y).X


@pytest.mark.parametrize("make", [pl.DataFrame, pa.table])
def test_keys_follow_content_names_and_types(make):
    def key(columns, rows=2):
        return RowDigests(make(columns)).of(Rows.between(0, rows))

    cells = [[1, 2], [2, 1], [1.0, 2.0], [1.0, None], [1.0, np.nan], [1.0, 0.0], ["1", "2"], ["1", None]]
    cells += [[2**60, None], [2**60 + 1, None], [[1], [2]], [[1, 2], []], [True, None], [True, False]]
    assert len({key({"a": each}) for each in cells} | {key({"b": [1, 2]})}) == len(cells) + 1
    assert key({"a": [1, 2, None], "b": ["x", "y", "z"]}) == key({"a": [1, 2], "b": ["x", "y"]})


def test_an_arrow_boolean_is_a_boolean():
    flags = pd.DataFrame({"flag": y > 0})
    backed = flags.astype("bool[pyarrow]")
    assert column_kinds(backed) == column_kinds(flags) == {"flag": "numeric"}
    np.testing.assert_allclose(
        rg.prepared(Ridge()).fit(backed, y).predict(flags), Ridge(0).fit(flags, y).predict(flags), atol=0.05
    )
    assert rg.Data(flags, backed["flag"]).y.dtype == bool


def test_a_lazy_frame_is_refused_with_the_way_out():
    with pytest.raises(rg.InputError, match=r"collect\(\)"):
        rg.Data(pl.from_pandas(FRAME).lazy(), y)


@pytest.mark.slow
def test_polars_is_not_imported_for_other_data():
    code = "import sys, riskgraph as rg; rg.Data([[1], [2]], [1, 2]); assert 'polars' not in sys.modules"
    subprocess.run([sys.executable, "-c", code], check=True)


def test_a_model_trained_on_a_frames_array_reads_the_frame_as_that_array():
    """Stored models were trained so. In an array of numbers, a date is a count of days."""
    frame = pl.DataFrame({"day": np.arange(5).astype("datetime64[D]"), "size": np.arange(5.0) ** 2})
    fitted = Prepare().fit(np.asarray(frame))
    np.testing.assert_allclose(fitted.transform(frame), fitted.transform(np.asarray(frame)))
