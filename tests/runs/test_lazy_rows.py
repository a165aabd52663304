"""Predictions for Dask's frames and arrays, and for data whose features are partitions."""

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import Ridge

import riskgraph as rg
from riskgraph.compute.engine.on_dask import sent_function
from riskgraph.compute.fitting.pickling import PickledSharing
from riskgraph.describe.data import partitions
from riskgraph.describe.data.partitioned import Partitioned

SCHEMES = {"select": rg.Holdout(0.3), "estimate": rg.Holdout(0.3)}
RANDOM = np.random.default_rng(0)
X = pd.DataFrame(
    {"size": RANDOM.normal(size=80), "town": RANDOM.choice(["ely", "rye"], 80)}, np.arange(80) * 2
)
MATRIX = RANDOM.normal(size=(80, 3))


@pytest.fixture(scope="module")
def of_frame(client):
    y = np.where(X["size"] + RANDOM.normal(size=80) > 0, "yes", "no")
    return rg.evaluate(rg.Data(X, y), ["linear", "tree"], **SCHEMES, refit="all", client=client)


@pytest.fixture(scope="module")
def of_matrix(client):
    return rg.evaluate(rg.Data(MATRIX, MATRIX @ [1, 2, 3]), Ridge(), **SCHEMES, client=client)


def never(rows):
    raise AssertionError("It was computed.")


@pytest.mark.parametrize("options", [{}, {"interval": 0.8, "model": "tree"}])
def test_a_dask_frame_gets_the_predictions_of_its_rows_in_memory(of_frame, options):
    lazy = dd.from_pandas(X.assign(other=np.arange(80)).iloc[:, ::-1], npartitions=4)
    lazy = lazy[lazy["other"] >= 25]  # which empties a partition
    found, expected = of_frame.predict(lazy, **options), of_frame.predict(X.loc[50:], **options)
    assert (found.divisions, found.dtypes.to_dict()) == (lazy.divisions, expected.dtypes.to_dict())
    pd.testing.assert_frame_equal(computed := found.compute(), expected)
    assert computed.attrs == expected.attrs


def test_a_dask_array_gets_them_too(of_matrix):
    found = of_matrix.predict(da.from_array(MATRIX, (30, 2)), interval=0.8).compute()
    pd.testing.assert_frame_equal(found, of_matrix.predict(MATRIX, interval=0.8))
    np.testing.assert_allclose(found["prediction"], of_matrix.load_model().predict(MATRIX))


def test_nothing_is_computed_and_bad_columns_are_refused_at_once(of_frame, of_matrix):
    lazy = dd.from_pandas(X, npartitions=2).map_partitions(never, meta=X[:0])
    assert of_frame.predict(lazy).columns.tolist() == ["prediction", "probability_no", "probability_yes"]
    with pytest.raises(rg.InputError, match="lacks 'town'"):
        of_frame.predict(lazy[["size"]])
    for run, width in (of_frame, 2), (of_matrix, 3):
        with pytest.raises(rg.InputError, match=f"columns must be {width}, as in training; got 5"):
            run.predict(da.zeros((10, 5)).map_blocks(never, meta=np.empty((0, 0))))


def test_a_new_category_is_warned_of_when_it_is_met(of_frame):
    found = of_frame.predict(dd.from_pandas(X.assign(town="hull"), npartitions=1))
    with pytest.warns(UserWarning, match=r"'town' has a value that training never had.*'hull'"):
        found.compute(scheduler="sync")


def test_the_model_is_loaded_once_for_all_partitions(of_frame, dask_client, monkeypatch):
    loads, load = [], PickledSharing._load
    monkeypatch.setattr(PickledSharing, "_load", lambda self: loads.append(self) or load(self))
    found = of_frame.predict(dd.from_pandas(X, npartitions=8)).compute(scheduler=dask_client)
    pd.testing.assert_frame_equal(found, of_frame.predict(X))
    assert len(loads) == 1


def test_a_worker_with_other_libraries_does_not_predict(of_frame, monkeypatch):
    code = sent_function.Fingerprints(portable=True)
    code.libraries["sklearn"] = "0.1"
    monkeypatch.setattr(sent_function, "Fingerprints", lambda portable: code)
    with pytest.raises(rg.RunError, match=r"scikit-learn .*, where this machine has 0.1"):
        of_frame.predict(dd.from_pandas(X, npartitions=2)).compute()


def test_partitioned_data_is_never_loaded_whole(of_frame, monkeypatch):
    monkeypatch.setattr(partitions, "LARGE_BYTES", 0)
    data, rows = rg.Data(dd.from_pandas(X, npartitions=4)), RANDOM.permutation(80)[:50]
    assert isinstance(data._source, Partitioned)
    monkeypatch.setattr(Partitioned, "take_all", never)
    expected = of_frame.predict(X).reset_index(drop=True)
    pd.testing.assert_frame_equal(of_frame.predict(data), expected)
    pd.testing.assert_frame_equal(
        of_frame.predict(data._take(rows)), expected.take(rows).reset_index(drop=True)
    )


def test_a_large_file_that_was_read_is_typed_as_in_training(client, tmp_path, monkeypatch):
    table = pd.DataFrame(
        {"customer_id": np.arange(80), "code": np.resize(["007", "010"], 80), "y": np.arange(80) / 3}
    )
    table.to_csv(tmp_path / "old.csv", index=False)
    table.astype({"code": int}).to_parquet(tmp_path / "new.parquet", row_group_size=30)
    old = rg.read(tmp_path / "old.csv", target="y", keep=["customer_id"], categorical=["code"])
    run = rg.evaluate(old, "tree", **SCHEMES, client=client)
    monkeypatch.setattr(partitions, "LARGE_BYTES", 0)
    new = rg.read(tmp_path / "new.parquet", target="y")
    assert isinstance(new._source, Partitioned)
    assert new._source.names == ["code"]  # the other was taken for an id
    np.testing.assert_array_equal(run.predict(new)["prediction"], run.load_model().predict(old.X))
