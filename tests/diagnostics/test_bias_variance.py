import numpy as np
import pytest
from sklearn.dummy import DummyClassifier, DummyRegressor
from sklearn.linear_model import LinearRegression
from sklearn.neighbors import KNeighborsRegressor
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

import riskgraph as rg
from learners import Shrunk

LINEAR, CUBIC = rg.problems.Linear([1, -2, 0, 3], noise=2), rg.problems.Polynomial(noise=0.5)


def assert_near(found, term, expected, model=0):
    figures = found.dataset.isel(model=model).sel(term=term)
    assert abs(figures["corrected"].fillna(figures["value"]) - expected) < 3.5 * np.hypot(
        figures["se"], figures["se_rows"]
    )


@pytest.mark.slow
def test_least_squares_on_a_fixed_design_has_no_bias_and_variance_of_sigma2_d_over_n(client):
    model, design = LinearRegression(fit_intercept=False), LINEAR.sample(40).X
    found = rg.bias_variance(LINEAR, model, design=design, samples=100, client=client)
    assert_near(found, "bias2", 0)
    assert_near(found, "variance", 4 * 4 / 40)
    assert found.table()["variance_se"][0] < 0.04
    assert found.table()["residual_error"][0] == pytest.approx(4)


@pytest.mark.slow
def test_nearest_neighbours_have_variance_of_sigma2_over_k(client):
    grid = rg.Grid(KNeighborsRegressor(), {"n_neighbors": [1, 4, 10]})
    found = rg.bias_variance(CUBIC, grid, design=CUBIC.sample(100).X, samples=40, client=client)
    for model, k in enumerate([1, 4, 10]):
        assert_near(found, "variance", 0.25 / k, model)


@pytest.mark.parametrize(
    ("problem", "model", "method"),
    [
        (CUBIC, DecisionTreeRegressor(max_depth=3), None),
        (rg.problems.LogisticThreshold(), DecisionTreeClassifier(), "domingos"),
        (rg.problems.LogisticThreshold(), DecisionTreeClassifier(), "kohavi_wolpert"),
    ],
)
def test_the_three_terms_add_up_to_the_measured_risk(client, problem, model, method):
    found = rg.bias_variance(problem, model, rows=100, samples=40, method=method, client=client)
    test, measured = problem.sample(5000, seed=99), []
    for sample in (problem.sample(100, seed=seed) for seed in range(60)):
        measured.append(np.square(model.fit(sample.X, sample.y).predict(test.X) - test.y).mean())
    rows = found.rows()
    np.testing.assert_allclose(rows.iloc[:, 2:5].sum(axis=1), rows["risk"], atol=1e-12)
    assert found.table()["risk"][0] == pytest.approx(rows["risk"].mean())
    assert found.table()["risk"][0] == pytest.approx(np.mean(measured), rel=0.06)


@pytest.mark.slow
def test_capacity_trades_bias_for_variance_and_rows_lower_variance_alone(client):
    grid = rg.Grid(DecisionTreeRegressor(), {"max_depth": [1, 3, 8]})
    few, many = (
        rg.bias_variance(CUBIC, grid, rows=rows, samples=30, test_rows=300, client=client)
        for rows in (100, 800)
    )
    assert few.table()["bias2"][0] > 5 * few.table()["bias2"][1:].max()
    assert few.table()["variance"][2] > 2 * few.table()["variance"][:2].max()
    assert (many.table()["variance"] < few.table()["variance"]).all()
    np.testing.assert_allclose([few.table()["residual_error"], many.table()["residual_error"]], 0.25)
    stump, _, deep, _ = few.reading.splitlines()
    assert "Bias is the larger" in stump
    assert "Variance is the larger" in deep


@pytest.mark.slow
def test_unlimited_trees_stay_above_the_residual_error_and_small_ones_approach_it(client):
    grid = rg.Grid(DecisionTreeClassifier(), {"max_leaf_nodes": [2, None]})
    found = rg.bias_variance(rg.problems.LogisticThreshold(), grid, rows=2000, samples=8, client=client)
    assert_near(found, "residual_error", 0.32514)
    small, unlimited = found.table()["risk"] - found.table()["residual_error"]
    assert 0 <= small < 0.015
    assert unlimited > 0.07


def test_a_class_that_no_sample_holds_keeps_its_place(client):
    problem = rg.problems.Finite([[1e-12, 0.1, 0.4], [1e-12, 0.1, 0.4]], targets=["a", "b", "c"])
    table = rg.bias_variance(problem, DummyClassifier(), rows=100, samples=3, client=client).table()
    assert table[["residual_error", "bias", "variance"]].iloc[0].tolist() == pytest.approx([0.2, 0, 0])


@pytest.mark.slow
@pytest.mark.parametrize("size", [1, 10])
def test_on_data_the_variance_of_a_mean_is_that_of_its_independent_units(client, size):
    y = np.repeat(np.random.default_rng(0).normal(size=400 // size), size)
    data = rg.Data(np.arange(400.0)[:, None], y, groups=np.arange(400) // size)
    split = [(np.arange(300), np.arange(300, 400))]
    found = rg.bias_variance(data, DummyRegressor(), estimate=split, samples=100, client=client)
    assert_near(found, "variance", y[:300].var() * size / 300)
    assert found.rows()["row"].tolist() == list(range(300, 400))
    np.testing.assert_allclose(
        found.rows()["bias2_plus_noise"] ** 0.5, abs(y[300:] - y[:300].mean()), atol=0.05
    )
    assert "bias² + noise" in found.reading
    assert "bias2" not in found.table()


def test_with_a_time_only_the_past_is_resampled_and_rows_keep_their_positions(client):
    time = np.random.default_rng(0).permutation(100)
    data = rg.Data(time[:, None] * 1.0, time * 1.0, time=time)
    rows = rg.bias_variance(data, KNeighborsRegressor(1), samples=5, client=client).rows()
    assert sorted(time[rows["row"]]) == list(range(70, 100))
    assert (rows["bias2_plus_noise"] >= (time[rows["row"]] - 69) ** 2).all()


def test_folds_decompose_every_row_and_a_failure_is_not_averaged_away(client):
    data = rg.problems.Linear(noise=0).sample(60)
    models = {"exact": Shrunk(), "none": Shrunk(0.0), "broken": Shrunk(mischief="raise")}
    found = rg.bias_variance(data, models, estimate=rg.KFold(3), samples=3, client=client)
    by_row = found.dataset["by_row"].sel(term="risk").sortby("row")
    np.testing.assert_allclose(by_row, [0 * data.y, data.y**2, np.nan * data.y], atol=1e-12)
    assert "failed_fits" in found.notices["code"].tolist()


def test_further_samples_cost_only_their_own_fits(client, tmp_path):
    options = {"rows": 20, "test_rows": 20, "store": tmp_path, "client": client}
    rg.bias_variance(LINEAR, Shrunk(), samples=4, **options)
    assert rg.bias_variance(LINEAR, Shrunk(), samples=6, **options).counts == (6, 2, 4, 0)


@pytest.mark.parametrize(
    ("data", "options", "message"),
    [
        (LINEAR, {}, "either rows"),
        (LINEAR, {"rows": 20, "estimate": rg.KFold(3)}, "left out on a problem"),
        (LINEAR, {"rows": 10**9}, "at most"),
        (LINEAR, {"rows": 20, "loss": "absolute"}, "can be decomposed"),
        (LINEAR, {"rows": 20, "method": "domingos"}, "left out for the squared loss"),
        (LINEAR.sample(30), {"rows": 20}, "left out on data"),
        (LINEAR.sample(30), {"samples": 2}, "at least 3"),
        (LINEAR.sample(30), {"estimate": rg.KFold(3, repeats=2)}, "no row twice"),
    ],
)
def test_bad_input_is_refused(data, options, message):
    with pytest.raises(rg.InputError, match=message):
        rg.bias_variance(data, LinearRegression(), **options)
