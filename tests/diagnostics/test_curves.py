import numpy as np
import pytest
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.datasets import load_iris, make_classification
from sklearn.dummy import DummyRegressor
from sklearn.linear_model import LinearRegression, LogisticRegression, Ridge
from sklearn.model_selection import KFold, cross_validate, validation_curve
from sklearn.neighbors import KNeighborsRegressor
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

import riskgraph as rg
from learners import Shrunk

DATA = rg.problems.Linear([3, 2, 1] + [0] * 27).sample(100)
X, y = DATA.X, DATA.y
SQUARED = "neg_mean_squared_error"


class Witness(RegressorMixin, BaseEstimator):
    """Logs the first column of its training rows, and of the rows that it is asked about."""

    def __init__(self, log=None):
        self.log = log

    def fit(self, X, y):
        self.seen_ = X[:, 0].astype(int).tolist()
        return self

    def predict(self, X):
        if (asked := X[:, 0].astype(int).tolist()) != self.seen_:
            np.savez(self.log / f"{min(asked)}-{len(self.seen_)}", train=self.seen_, test=asked)
        return np.zeros(len(X))


def witnessed(folder):
    return sorted(
        ((set(each["train"]), set(each["test"])) for each in map(np.load, folder.iterdir())),
        key=lambda pair: (min(pair[1]), len(pair[0])),
    )


@pytest.mark.slow
def test_least_squares_follows_its_closed_form_learning_curve(client):
    data = rg.problems.Linear([1] * 5).sample(3000)
    scheme = rg.Subsample(60, test=200)
    model = LinearRegression(fit_intercept=False)
    table = rg.learning_curve(data, model, sizes=[20, 40, 200], estimate=scheme, client=client).table()
    n = np.array([20, 40, 200])
    np.testing.assert_allclose(table["risk"], 1 + 5 / (n - 5 - 1), rtol=0.08)
    np.testing.assert_allclose(table["train_risk"], 1 - 5 / n, rtol=0.12)
    assert (table["gap"] > 0).all()


@pytest.mark.parametrize(
    ("extra", "scheme"),
    [
        ({}, rg.KFold(4)),
        ({"weights": np.linspace(0, 1, 100)}, rg.Holdout()),
        ({"groups": np.arange(100) // 2}, rg.Holdout()),
        ({"time": np.arange(100)[::-1] // 2}, rg.Sequential(3)),
    ],
)
def test_the_last_point_is_the_estimate_and_reuses_its_fits(client, tmp_path, extra, scheme):
    data, options = rg.Data(X, y, **extra), {"estimate": scheme, "store": tmp_path, "client": client}
    run = rg.evaluate(data, Ridge(), train_risk=True, **options)
    curve = rg.learning_curve(data, Ridge(), sizes=[0.5, 1.0], **options)
    last, estimate = curve.table().iloc[-1], run.estimate().iloc[0]
    for name in ("risk", "se", "low", "high"):
        assert last[name] == pytest.approx(estimate[name])
    assert last["train_risk"] == pytest.approx(run.train_risk.mean().item())
    assert curve.counts.reused == curve.counts.computed == run.counts.fits


def test_sizes_are_nested_and_keep_groups_whole(client, tmp_path):
    data = rg.Data(np.arange(120.0)[:, None], np.arange(120.0), groups=np.arange(120) // 4)
    rg.learning_curve(data, Witness(tmp_path), sizes=[0.3, 0.6, 1.0], estimate=rg.KFold(2), client=client)
    seen = witnessed(tmp_path)
    assert len(seen) == 6
    for (small, _), (middle, _), (large, test) in (seen[:3], seen[3:]):
        assert small < middle < large
        assert not large & test
        assert all(len(rows) == 4 * len({row // 4 for row in rows}) for rows in (small, middle))


def test_with_a_time_the_latest_training_rows_are_kept(client, tmp_path):
    time = np.random.default_rng(0).permutation(100)
    data = rg.Data(time[:, None] * 1.0, y, time=time)
    rg.learning_curve(data, Witness(tmp_path), sizes=[10, 80], estimate=rg.Holdout(20), client=client)
    assert witnessed(tmp_path) == [(set(range(start, 80)), set(range(80, 100))) for start in (70, 0)]


def test_a_grid_is_tuned_at_each_size(client):
    grid, schemes = rg.Grid(Ridge(), {"alpha": [1e6, 1]}), {"estimate": rg.KFold(2), "client": client}
    tuned = rg.learning_curve(DATA, {"m": grid}, sizes=[0.8, 1.0], **schemes).table()
    plain = rg.learning_curve(DATA, Ridge(1), sizes=[0.8, 1.0], **schemes).table()
    np.testing.assert_allclose(tuned[["train_risk", "risk"]], plain[["train_risk", "risk"]])


def test_the_reading_tells_a_falling_curve_from_a_flat_one(client):
    data = rg.problems.Linear([1] * 150).sample(500)
    models = {"linear": LinearRegression(), "mean": DummyRegressor()}
    linear, mean, _ = rg.learning_curve(data, models, sizes=[0.5, 1.0], client=client).reading.splitlines()
    assert linear.startswith("linear: still improving")
    assert mean.startswith("mean: levelled off")


def test_a_failed_fit_leaves_a_gap_and_no_reading(client):
    curve = rg.learning_curve(DATA, Shrunk(mischief=40), sizes=[40, 80], estimate=rg.KFold(5), client=client)
    assert curve.table()["risk"].isna().tolist() == [True, False]
    assert "no reading" in curve.reading
    assert "failed_fits" in curve.notices["code"].tolist()


def test_a_capacity_curve_is_scikit_learns_validation_curve(client):
    data, values = rg.problems.Polynomial(noise=0.5).sample(300), [1, 15, 200]
    model, folds = KNeighborsRegressor(), KFold(5, shuffle=True, random_state=0)
    curve = rg.capacity_curve(data, model, "n_neighbors", values, estimate=folds, client=client)
    train, test = validation_curve(
        model, data.X, data.y, param_name="n_neighbors", param_range=values, cv=folds, scoring=SQUARED
    )
    np.testing.assert_allclose(curve.dataset["split_risk"], -test)
    np.testing.assert_allclose(curve.table()["gap"], (train - test).mean(axis=1))
    assert curve.table()["verdict"].tolist() == ["overfits", "best", "underfits"]
    assert "underfits at 200" in curve.reading


def test_inputs_are_the_first_columns(client):
    curve = rg.capacity_curve(DATA, LinearRegression(), inputs=[1, 3, 30], estimate=KFold(5), client=client)
    for row in curve.table().itertuples():
        scores = cross_validate(LinearRegression(), X[:, : row.inputs], y, cv=KFold(5), scoring=SQUARED)
        assert row.risk == pytest.approx(-scores["test_score"].mean())
    assert curve.table()["verdict"].tolist()[:2] == ["underfits", "best"]


@pytest.mark.parametrize("varied", [{"inputs": [1, 30]}, {"parameter": "tol", "values": [0.1, 0.2]}])
def test_what_a_grid_sets_without_varying_is_kept(client, varied):
    options = {"estimate": rg.Holdout(), "client": client, **varied}
    grid = rg.Grid(Ridge(), {"alpha": [500], "fit_intercept": [False, True]})
    risks = [rg.capacity_curve(DATA, model, **options).table()["risk"] for model in (grid, Ridge(500))]
    np.testing.assert_allclose(*risks)


def test_values_need_not_be_numbers_and_a_score_is_shown_as_asked(client):
    data = rg.problems.LogisticThreshold().sample(200)
    options = {"estimate": rg.KFold(3), "loss": "accuracy", "client": client}
    table = rg.capacity_curve(data, DecisionTreeClassifier(), "max_depth", [1, None, -1], **options).table()
    assert table["max_depth"].tolist() == ["1", "None", "-1"]
    assert table["train_risk"][1] == 0
    assert table["verdict"][2] == "failed"
    assert table["accuracy"][0] == 1 - table["risk"][0]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"sizes": [10, 81]}, "from 2 to 80"),
        ({"sizes": 5}, "a list"),
        ({"sizes": [1.0]}, "two or more"),
        ({"estimate": rg.Bootstrap(5)}, "a hold-out, folds"),
        ({"select": rg.SameFolds()}, "any part of the rows"),
        ({"loss": ["squared", "absolute"]}, "a single loss"),
        ({"max_fits": 20}, "max_fits"),
    ],
)
def test_bad_learning_curves_are_refused(options, message):
    with pytest.raises(rg.InputError, match=message):
        rg.learning_curve(DATA, Ridge(), **options)


@pytest.mark.parametrize(
    ("arguments", "options", "message"),
    [
        ((Ridge(),), {}, "one parameter"),
        ((Ridge(), "alpha"), {}, "with its values"),
        ((Ridge(), "alfa", [1, 2]), {}, "Did you mean 'alpha'"),
        ((Ridge(), "alpha", [1, 2, 2]), {}, "distinct"),
        ((Ridge(),), {"inputs": [1, 31]}, "from 1 to 30"),
        (([Ridge(), DecisionTreeRegressor()],), {}, "one model"),
    ],
)
def test_bad_capacity_curves_are_refused(arguments, options, message):
    with pytest.raises(rg.InputError, match=message):
        rg.capacity_curve(DATA, *arguments, **options)


@pytest.mark.parametrize("scheme", [rg.KFold(3), rg.Holdout(20)])
def test_a_band_is_the_interval_that_a_run_gives(client, scheme):
    data, options = rg.Data(*load_iris(return_X_y=True)), {"estimate": scheme, "client": client}
    grid = rg.Grid(DecisionTreeClassifier(random_state=0), {"max_depth": [1, 4]})
    curve, run = rg.capacity_curve(data, grid, **options), rg.evaluate(data, grid, **options)
    np.testing.assert_allclose(curve.table()[["low", "high"]], run.estimate()[["low", "high"]])


def test_a_learning_curve_takes_a_blend_and_refuses_predictions(client):
    models = {"blend": rg.Blend(), "ridge": Ridge(), "same": Ridge()}
    options = {"sizes": [0.5, 1.0], "estimate": rg.KFold(3), "client": client}
    risks = rg.learning_curve(DATA, models, **options).table().set_index("model")["risk"]
    np.testing.assert_allclose(risks["blend"], risks["ridge"])
    with pytest.raises(rg.InputError, match="can be fitted on fewer rows"):
        rg.learning_curve(DATA, {"ridge": Ridge(), "theirs": rg.Predictions(y)}, **options)


def test_a_learning_curve_applies_the_threshold_of_a_search_of_one_setting(client):
    data = rg.Data(*make_classification(150, 5, weights=[0.85], flip_y=0.1, random_state=0))
    model = rg.Threshold(rg.Grid(LogisticRegression(), {}), loss="f1")
    options = {"estimate": rg.KFold(3), "loss": "balanced_accuracy", "client": client}
    curve = rg.learning_curve(data, model, sizes=[0.5, 1.0], **options)
    run = rg.evaluate(data, model, select=rg.KFold(3), **options)
    assert curve.table()["risk"].iloc[-1] == pytest.approx(run.estimate()["risk"].iloc[0])
