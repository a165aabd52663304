"""New rows reach a model as the training rows did, in `predict` and in an exported model alike."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from sklearn.base import BaseEstimator, RegressorMixin, is_regressor
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder
from typer.testing import CliRunner

import riskgraph as rg
from riskgraph.describe.data.held_out import read_as_trained
from riskgraph.use.cli.main import app

ROWS = np.arange(40)
A, B = ROWS % 7 + 0.5, ROWS % 5 * 2.0
LIBRARIES = {"pandas": pd.DataFrame, "polars": pl.DataFrame, "arrow": pa.table}


class ByPosition(RegressorMixin, BaseEstimator):
    """Predicts its first column, or that column's codes, and wants the kind of frame that it first had."""

    def fit(self, X, y):
        self.kind_ = type(X)
        return self

    def predict(self, X):
        assert type(X) is self.kind_
        first = (X if isinstance(X, pd.DataFrame) else X.to_pandas()).iloc[:, 0]
        return np.asarray(first.cat.codes if first.dtype == "category" else first, float)


def predictors(run, folder):
    exported = pickle.loads(run.export_model(folder / "model.pkl").read_bytes())
    return lambda X: run.predict(X)["prediction"], exported.predict


@pytest.mark.filterwarnings("ignore:The model needs your own")
@pytest.mark.parametrize("library", LIBRARIES)
def test_a_frame_of_any_library_is_matched_by_name(evaluate, tmp_path, library):
    run = evaluate(rg.Data(LIBRARIES[library]({"a": A, "b": B}), A), ByPosition(), select=rg.Holdout())
    for predict in predictors(run, tmp_path):
        for frame in LIBRARIES.values():
            np.testing.assert_array_equal(predict(frame({"other": B, "b": B, "a": A})), A)
        with pytest.raises(ValueError, match="lacks 'a'"):
            predict(pl.DataFrame({"b": B, "c": A}))


@pytest.mark.parametrize(
    "names", [[2021, 2022], [0, 1], [("a", 1), ("a", 2)], list(pd.date_range("2024", periods=2))], ids=str
)
def test_names_need_not_be_text(evaluate, tmp_path, names):
    X = pd.DataFrame(dict(zip(names, (A, B), strict=True)))
    run = evaluate(rg.Data(X, A - B), rg.prepared(LinearRegression()), select=rg.Holdout())
    for predict in predictors(run, tmp_path):
        np.testing.assert_allclose(predict(X.iloc[:, ::-1]), A - B)
        np.testing.assert_allclose(predict(X.to_numpy()), A - B)
        if isinstance(names[0], int):
            np.testing.assert_allclose(predict(pl.DataFrame({str(names[1]): B, str(names[0]): A})), A - B)


@pytest.mark.filterwarnings("ignore:The model needs your own")
def test_categories_keep_the_codes_that_they_had(evaluate, tmp_path):
    X = pd.DataFrame({"size": pd.Categorical.from_codes(ROWS % 3, [30, 10, 20])})
    for predict in predictors(evaluate(rg.Data(X, A), ByPosition(), select=rg.Holdout()), tmp_path):
        for sizes in (pd.Categorical([20, 10]), ["20", "10.0"], [20.0, 10.0]):
            assert list(predict(pd.DataFrame({"size": sizes}))) == [2, 1]


def test_a_frame_is_read_as_the_training_file_was(evaluate, tmp_path):
    table = pd.DataFrame(
        {"x": np.where(ROWS % 4, A, -999), "town": np.resize(["a", "b", "?"], 40), "y": A + B}
    )
    table.to_csv(tmp_path / "t.csv", index=False)
    data = rg.read(tmp_path / "t.csv", target="y", missing=-999)
    run = evaluate(data, rg.prepared(LinearRegression()), select=rg.Holdout())
    kept = run.load_model().predict(data.X)
    for predict in predictors(run, tmp_path):
        for new in (
            table,
            pl.from_pandas(table),
            table.astype(str),
            table[["x", "town"]].to_numpy().tolist(),
        ):
            np.testing.assert_allclose(predict(new), kept)
    assert table["x"].min() == -999
    exported = pickle.loads((tmp_path / "model.pkl").read_bytes())
    assert is_regressor(exported)
    np.testing.assert_array_equal(exported[-1].coef_, run.load_model()[-1].coef_)


def test_new_files_are_read_as_the_training_file_was(evaluate, tmp_path):
    table = pd.DataFrame({"code": [f"00{row % 3}" for row in ROWS], "rate": [f"{a}%" for a in A]})
    table.assign(y=10 * (ROWS % 3) + A).to_csv(tmp_path / "t.csv", index=False)
    encoder = make_column_transformer((OneHotEncoder(), ["code"]), remainder="passthrough")
    data = rg.read(tmp_path / "t.csv", target="y", categorical="code")
    run = evaluate(
        data, make_pipeline(encoder, LinearRegression()), select=rg.Holdout(), store=tmp_path / "s"
    )
    new = pd.DataFrame({"code": [2.0, 1.0] * 3, "rate": ["1%", "2%"] * 3})
    np.testing.assert_allclose(run.predict(new)["prediction"], [21, 12] * 3)

    def predict(text):
        (tmp_path / "new.csv").write_text(text)
        return CliRunner().invoke(app, ["predict", *(str(tmp_path / each) for each in ("s", "new.csv"))])

    done = predict("March\n" + new.to_csv(index=False) + "Total,9%\n")
    assert [round(float(line.split(",")[1])) for line in done.stdout.splitlines()[1:]] == [21, 12] * 3
    said = " ".join(done.stderr.split())
    assert "1 line above the table" in said
    assert "the last row holds totals" in said
    assert "0.05 is taken for 5%" in " ".join(predict("code,rate\n2,5\n").stderr.split())
    with pytest.raises(rg.InputError, match=r"which is %; it is in \$"):
        run.predict(new.assign(rate="$1"))


def test_a_threshold_or_blend_warns_once_of_new_categories(evaluate):
    X = pd.DataFrame({"kind": np.resize(["a", "b"], 40), "x": A})
    linear = rg.prepared(LogisticRegression())
    models = {"linear": linear, "cut": rg.Threshold(linear, folds=2), "blend": rg.Blend()}
    models["other"] = rg.prepared(LogisticRegression(C=0.1))
    run = evaluate(rg.Data(X, A + B > 7), models, select=rg.Holdout(), refit="all")
    for name in ("cut", "blend"):
        with pytest.warns(UserWarning, match="'kind' has a value that training never had") as given:
            run.predict(pl.from_pandas(X.assign(kind="c")), model=name)
        assert len(given) == 1


@pytest.mark.parametrize("is_repeated_in_training", [True, False])
def test_other_rows_are_read_as_the_training_rows_were(evaluate, tmp_path, is_repeated_in_training):
    """Each file by itself gives another answer on the id, the children and the label."""

    def read(name, is_repeated, levels):
        table = {"shop_id": ROWS // (1 + is_repeated), "children": np.resize(levels, 40), "x": A}
        pd.DataFrame(table | {"y": np.resize(levels, 40)}).to_csv(tmp_path / name, index=False)
        return rg.read(tmp_path / name, target="y")

    train = read("train.csv", is_repeated_in_training, ["0", "1", "2", "3+"])
    test = read("test.csv", not is_repeated_in_training, [0.0, 1.0, 2.0])
    run = evaluate(
        train, rg.prepared(LogisticRegression()), select=rg.Holdout(), estimate=rg.Holdout(data=test)
    )
    assert run.estimate(loss="zero_one").loc["(selected)", "risk"] == 0
    assert run.predict(test)["prediction"].tolist()[:3] == ["0", "1", "2"]
    assert set(read_as_trained(test, run._contents.metadata).X) == set(train.X)
    assert ("shop_id" in train.X, "shop_id" in test.X) == (
        is_repeated_in_training,
        not is_repeated_in_training,
    )
