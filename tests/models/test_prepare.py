import shutil

import numpy as np
import pandas as pd
import pytest
import sklearn
from scipy import sparse
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import Ridge
from sklearn.preprocessing import OneHotEncoder

import riskgraph as rg
from conftest import ROOT
from fixtures.make_estimators import features
from riskgraph.compute.fitting import unpickling
from riskgraph.estimators.prepare import Prepare, SparseColumns

RANDOM, ROWS = np.random.default_rng(0), 240
FRAME = pd.DataFrame(
    {
        "note": [f"item {row} is a {'fine' if row % 3 else 'poor'} one" for row in range(ROWS)],
        "job": RANDOM.choice(np.array(["cook", "nurse", None]), ROWS),
        "when": pd.date_range("2024-01-01", periods=ROWS, freq="31h"),
        "town": [f"t{row % 60 if row < 180 else 7}" for row in range(ROWS)],
        "age": np.where(np.arange(ROWS) % 5, RANDOM.normal(size=ROWS), np.nan),
    }
)


def named(fitted, X):
    return pd.DataFrame(fitted.transform(X), columns=fitted.get_feature_names_out())


def test_each_name_stands_over_its_own_values():
    out = named(rg.prepared(Ridge()).fit(FRAME, np.arange(ROWS))[:-1], FRAME)
    expected = {
        "age": FRAME["age"],
        "age_missing": FRAME["age"].isna(),
        "when_month": FRAME["when"].dt.month,
        "when_weekday": FRAME["when"].dt.day_of_week,
        "when_hour": FRAME["when"].dt.hour,
        "job_nurse": FRAME["job"] == "nurse",
        "job_missing": FRAME["job"].isna(),
        "town_t7": FRAME["town"] == "t7",
        "town_infrequent": ~("town_" + FRAME["town"]).isin(out.columns),
    }
    assert {name: out[name].corr(values.astype(float)) for name, values in expected.items()} == pytest.approx(
        dict.fromkeys(expected, 1)
    )
    assert ((out["note_poor"] > 0) == FRAME["note"].str.contains("poor")).all()


@pytest.mark.parametrize(
    ("X", "names"),
    [
        (np.array([[1, np.nan], [2, 3]]), ["x0", "x1", "x1_missing"]),
        (pd.DataFrame({"colour": ["red", "blue"]}), ["colour_blue", "colour_red"]),
        (sparse.eye(2, format="csr"), ["x0", "x1"]),
        (["good dog", "bad dog"], ["bad", "dog", "good"]),
        ([{"size": 1, "kind": "a"}, {"size": 2}], ["kind=a", "size"]),
    ],
)
def test_every_kind_of_input_gets_names(X, names):
    assert Prepare().fit(X).get_feature_names_out().tolist() == names


def test_given_names_components_and_mistakes():
    fitted = Prepare().fit(np.eye(2))
    assert fitted.get_feature_names_out(["a", "b"]).tolist() == ["a", "b"]
    assert len(Prepare(dense=True).fit(sparse.eye(120, format="csr")).get_feature_names_out()) == 100
    with pytest.raises(rg.InputError, match="each of the 2 columns"):
        fitted.get_feature_names_out(["a"])
    with pytest.raises(NotFittedError):
        Prepare().get_feature_names_out()


def test_texts_stay_sparse_where_frames_are_the_default_output():
    with sklearn.config_context(transform_output="pandas"):
        assert sparse.issparse(Prepare().fit_transform(["good dog", "bad dog"]))


def test_a_model_stored_by_the_release_has_names(tmp_path):
    shutil.unpack_archive(ROOT / "tests/fixtures/estimators-1.tar.gz", tmp_path, filter="data")
    stored, X = unpickling.loads((tmp_path / "prepare_frame.pickle").read_bytes())[0], features()["frame"]
    assert list(named(stored, X)) == list(named(Prepare().fit(X), X))


@pytest.mark.parametrize("count", [3, 49, 50, 51, 120])
@pytest.mark.parametrize("prepare", [Prepare, SparseColumns])
def test_categories_are_encoded_as_scikit_learn_would(prepare, count):
    values = np.random.default_rng(0).integers(count, size=300).tolist() + list(range(count))
    X = pd.DataFrame({"a": [f"v{each}" for each in values], "b": [f"w{each % 2}" for each in values]})
    new = pd.concat([X[::-2], pd.DataFrame({"a": ["unseen"], "b": ["w1"]})])
    expected = OneHotEncoder(handle_unknown="ignore", max_categories=50).fit(X).transform(new).toarray()
    found = prepare().fit(X.astype("category")).transform(new)
    np.testing.assert_array_equal(sparse.csr_matrix(found).toarray(), expected)


def test_sparse_columns_stay_so_where_frames_were_asked_for():
    with sklearn.config_context(transform_output="pandas"):
        assert sparse.issparse(SparseColumns().fit(FRAME).transform(FRAME))


def test_a_number_whose_square_overflows_counts_as_missing():
    huge, missing = (np.array([[1.0], [2.0], [4.0], [last]]) for last in (np.finfo(float).min, np.nan))
    np.testing.assert_array_equal(Prepare().fit_transform(huge), Prepare().fit_transform(missing))
