"""New rows of several targets and of survival: their headings, intervals and cautions."""

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from sklearn.linear_model import LinearRegression, LogisticRegression, RidgeClassifier
from sklearn.multioutput import MultiOutputClassifier

import riskgraph as rg
from riskgraph.describe.data import partitions

FOLDS = {"select": rg.SameFolds(), "estimate": rg.KFold(3)}


def sample(rows, seed=0):
    """The targets' noise differs in size and in shape."""
    random = np.random.default_rng(seed)
    X = pd.DataFrame(random.normal(size=(rows, 2)), columns=["p", "q"])
    noise = np.column_stack([random.normal(size=rows), 30 * random.exponential(size=rows) - 30])
    return X, pd.DataFrame(X.to_numpy() * [1, 20] + noise, columns=["u", "v"])


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["numbers", "labels", "no chances", "survival"])
def test_every_form_of_rows_gets_the_same_answer(evaluate, kind, monkeypatch):
    X, Y = sample(60)
    data, model, interval = {
        "numbers": (rg.Data(X, Y), LinearRegression(), 0.8),
        "labels": (rg.Data(X, Y > 0), MultiOutputClassifier(LogisticRegression()), 0.8),
        "no chances": (rg.Data(X, Y > 0), RidgeClassifier(), None),
        "survival": (rg.Data(X, np.exp(Y.u), event=Y.v > -20), "baseline", None),
    }[kind]
    run = evaluate(data, model, **FOLDS)
    expected, lazy = run.predict(X, interval=interval), dd.from_pandas(X, npartitions=3)
    np.testing.assert_allclose(
        expected.filter(like="prediction").squeeze(axis=1), run.load_model().predict(X)
    )
    monkeypatch.setattr(partitions, "LARGE_BYTES", 0)
    for rows in (X.to_numpy(), X[["q", "p"]], data, rg.Data(lazy), lazy, da.from_array(X.to_numpy(), 25)):
        found = run.predict(rows, interval=interval)
        if hasattr(found, "compute"):
            assert found.dtypes.equals(expected.dtypes)
            found = found.compute(scheduler="sync")
        pd.testing.assert_frame_equal(found, expected, check_index_type=False)


def test_each_targets_intervals_and_backtest_are_those_of_a_run_on_it_alone(evaluate):
    X, Y = sample(200)
    schemes = {"select": rg.Sequential(2), "estimate": rg.Sequential(4)}
    run, alone = (
        evaluate(rg.Data(X, y, time=np.arange(200)), LinearRegression(), **schemes) for y in (Y, Y.v)
    )
    found = run.predict(X, interval=0.8)
    np.testing.assert_allclose(found[["prediction_v", "low_v", "high_v"]], alone.predict(X, interval=0.8))
    pd.testing.assert_frame_equal(run.coverage().loc["v"], alone.coverage())
    assert "each target by itself" in found.attrs["note"]


def test_a_backtest_that_falls_short_names_the_target(evaluate):
    X, Y = sample(400)
    Y["v"] *= np.exp(np.arange(400) / 40)
    data = rg.Data(X, Y, time=np.arange(400))
    run = evaluate(data, LinearRegression(), select=rg.Sequential(2), estimate=rg.Sequential(6))
    with pytest.warns(UserWarning, match=r"covered only \S+ of 'v'\. "):
        run.predict(X, interval=0.9)


@pytest.mark.slow
def test_intervals_and_sets_cover_each_target_of_new_rows(evaluate):
    (X, Y), (new, truth) = sample(3000), sample(20_000, seed=1)
    found = evaluate(rg.Data(X, Y), LinearRegression(), **FOLDS).predict(new, interval=0.9)
    run = evaluate(rg.Data(X, Y > 0), MultiOutputClassifier(LogisticRegression()), **FOLDS)
    sets = run.predict(new, interval=0.9)
    for name, own in truth.items():
        assert own.between(found[f"low_{name}"], found[f"high_{name}"]).mean() == pytest.approx(
            0.9, abs=0.015
        )
        held = np.where(own > 0, sets[f"in_set_1_{name}"], sets[f"in_set_0_{name}"])
        assert held.mean() == pytest.approx(0.9, abs=0.015)


def test_only_the_target_that_leaves_its_range_is_warned_of(evaluate):
    X, Y = sample(60)
    Y["u"] = Y.u.clip(0)
    run = evaluate(rg.Data(X, Y), LinearRegression(), select=rg.KFold(2))
    below = (LinearRegression().fit(X, Y.u).predict(X) < 0).sum()
    with pytest.warns(UserWarning, match=rf"\({below} of 60\) for 'u' are below 0"):
        run.predict(X)


@pytest.mark.parametrize(
    ("coordinates", "headings"),
    [
        ({"day": pd.date_range("2024-01-01", periods=2)}, ["2024-01-01", "2024-01-02"]),
        ({"depth": [0.5, 10.0]}, ["0.5", "10.0"]),
        ({"site": ["north"], "depth": [1, 2]}, ["north, 1", "north, 2"]),
    ],
)
def test_labels_of_any_type_give_headings(evaluate, coordinates, headings):
    X, Y = sample(30)
    y = xr.DataArray(
        Y.to_numpy().reshape(30, *map(len, coordinates.values())), coordinates, ("row", *coordinates)
    )
    run = evaluate(rg.Data(X, y), LinearRegression(), **FOLDS)
    found = run.predict(X, interval=0.8)
    assert set(found) == {f"{part}_{each}" for part in ("prediction", "low", "high") for each in headings}
    again = evaluate(rg.Data(X, y), {"p": rg.Predictions(found), "b": "baseline"}, estimate=rg.KFold(3))
    assert again.estimate().risk["p"] == pytest.approx(
        np.square(found.iloc[:, :2].to_numpy() - Y.to_numpy()).mean()
    )


def test_survival_has_no_intervals_and_no_operating_point(evaluate):
    X, Y = sample(30)
    run = evaluate(rg.Data(X, np.exp(Y.u), event=Y.v > -20), "baseline", **FOLDS)
    for ask in (lambda: run.predict(X, interval=0.9), run.coverage, run.operating_point, run.gains):
        with pytest.raises(
            rg.InputError, match=r"censored row|for gains and operating points; got 'survival'"
        ):
            ask()
