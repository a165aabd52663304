"""Each protocol against a plain scikit-learn loop on the same splits."""

import json

import numpy as np
import pandas as pd
import pytest
from distributed import Client
from sklearn import model_selection
from sklearn.base import clone
from sklearn.datasets import make_classification, make_regression
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LinearRegression, Ridge
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import PolynomialFeatures, StandardScaler

import riskgraph as rg
from learners import Guesser, Shrunk, noted
from riskgraph.describe.data.rows import Rows
from riskgraph.describe.data.table import make_table

X, y = make_regression(60, 4, noise=40, random_state=0)
MODELS = {
    "ridge": rg.Grid(Ridge(), {"alpha": [0.01, 1, 3, 30]}),
    "knn": rg.Grid(KNeighborsRegressor(), {"n_neighbors": [1, 3, 7]}),
}
CANDIDATES = [
    (name, clone(grid.estimator).set_params(**params))
    for name, grid in MODELS.items()
    for params in model_selection.ParameterGrid(grid.grid)
]
TABLE = make_table(rg.Data(X, y), "regression", None, rows_are_times=False)
TIMED = make_table(rg.Data(X, y), "regression", None, rows_are_times=True)
EVERY_ROW = np.arange(len(y))


def splits_of(scheme, rows, seed=0):
    table = TIMED if isinstance(scheme, rg.Sequential) else TABLE
    return [(s.train.positions(), s.test.positions()) for s in scheme.split(table, Rows.of(rows), seed)]


def risk(estimator, train, test):
    return np.mean((clone(estimator).fit(X[train], y[train]).predict(X[test]) - y[test]) ** 2)


def matrix(splits):
    return np.array([[risk(estimator, *split) for _, estimator in CANDIDATES] for split in splits])


def winners(splits):
    means = matrix(splits).mean(axis=0)
    by_model = [np.where([name == model for name, _ in CANDIDATES], means, np.inf) for model in MODELS]
    return [int(each.argmin()) for each in (*by_model, means)]


def nested(outer, inner):
    return [
        [risk(CANDIDATES[w][1], *split) for w in winners(own)]
        for split, own in zip(outer, inner, strict=True)
    ]


def assert_model(run, candidate, rows):
    assert run.best.candidate == candidate
    expected = clone(CANDIDATES[candidate][1]).fit(X[rows], y[rows])
    np.testing.assert_allclose(run.load_model().predict(X), expected.predict(X))


@pytest.mark.parametrize(
    "scheme",
    [
        rg.Holdout(),
        rg.KFold(4, repeats=2),
        rg.LeaveOneOut(),
        rg.Subsample(3),
        rg.Sequential(5, gap=2, window=30),
        rg.Bootstrap(4),
        rg.Bootstrap(2, rg.KFold(3)),
        model_selection.ShuffleSplit(3),
    ],
    ids=repr,
)
def test_estimating_gives_each_candidates_risk_on_each_split(client, scheme):
    run = rg.evaluate(rg.Data(X, y), MODELS, estimate=scheme, train_risk=True, client=client)
    np.testing.assert_allclose(run.risk, matrix(run.splits()), rtol=1e-7)
    np.testing.assert_allclose(
        run.train_risk, matrix([(a, a) for a, _ in run.splits()]), rtol=1e-7, atol=1e-9
    )
    assert run.risk.model.values.tolist()[:2] == ["ridge[alpha=0.01]", "ridge[alpha=1]"]
    assert run.risk.n_test.values.tolist() == [len(test) for _, test in run.splits()]


@pytest.mark.parametrize("scheme", [rg.Holdout(), rg.KFold(5), rg.Bootstrap(3)], ids=repr)
def test_selecting_refits_the_winner_on_all_rows(client, scheme):
    run = rg.evaluate(rg.Data(X, y), MODELS, select=scheme, client=client)
    splits = splits_of(scheme, EVERY_ROW)
    np.testing.assert_allclose(run.selection_risk, matrix(splits), rtol=1e-7)
    assert_model(run, winners(splits)[-1], EVERY_ROW)
    assert run.selection_risk.param_alpha.values[:4].tolist() == [0.01, 1, 3, 30]


@pytest.mark.parametrize(
    ("select", "estimate"),
    [
        (rg.Holdout(), rg.Holdout()),
        (rg.KFold(4), rg.Holdout()),
        (rg.KFold(3), rg.KFold(4)),
        (rg.KFold(3), rg.Bootstrap(3)),
        (rg.Holdout(), rg.Bootstrap(2, rg.KFold(2))),
        (rg.Sequential(3), rg.Sequential(2)),
    ],
    ids=repr,
)
def test_nesting_selects_inside_the_training_rows(client, select, estimate):
    run = rg.evaluate(rg.Data(X, y), MODELS, select=select, estimate=estimate, client=client)
    outer = run.splits()
    np.testing.assert_allclose(run.risk, nested(outer, [splits_of(select, train) for train, _ in outer]))
    assert run.risk.model.values.tolist() == ["ridge", "knn", "(selected)"]
    rows = outer[0][0] if len(outer) == 1 else EVERY_ROW
    assert_model(run, winners(splits_of(select, rows))[-1], rows)


@pytest.mark.parametrize(
    "estimate",
    [rg.KFold(4, repeats=2), rg.Bootstrap(2, rg.KFold(4)), model_selection.KFold(4)],
    ids=repr,
)
def test_same_folds_selects_on_the_other_folds_of_the_repeat(client, estimate):
    run = rg.evaluate(rg.Data(X, y), MODELS, select=rg.SameFolds(), estimate=estimate, client=client)
    outer = run.splits()
    inner = [
        [
            (train[~np.isin(train, outer[j][1])], outer[j][1])
            for j in range(i // 4 * 4, i // 4 * 4 + 4)
            if j != i
        ]
        for i, (train, _) in enumerate(outer)
    ]
    np.testing.assert_allclose(run.risk, nested(outer, inner))
    final = splits_of(rg.KFold(4), EVERY_ROW) if isinstance(estimate, rg.Bootstrap) else outer
    assert_model(run, winners(final)[-1], EVERY_ROW)


def test_the_default_on_a_time_series_selects_on_earlier_splits(client):
    models = {**MODELS, "knn": rg.Grid(KNeighborsRegressor(), {"n_neighbors": [1, 3, 7]})}
    data = rg.Data(X, y, time=EVERY_ROW)
    run = rg.evaluate(data, models, select=rg.SameFolds(), estimate=rg.Sequential(6), client=client)
    splits = list(model_selection.TimeSeriesSplit(5).split(X))
    np.testing.assert_allclose(run.risk, nested(splits[1:], [splits[:i] for i in range(1, 5)]))
    assert run.counts.fits == 5 * len(CANDIDATES) + 1
    assert "Sequential(k=10)" in repr(rg.plan(data, models))


def test_a_separate_test_set_is_scored_by_the_returned_model(client):
    estimate = rg.Holdout(data=rg.Data(X[45:], y[45:]))
    run = rg.evaluate(rg.Data(X[:45], y[:45]), MODELS, select=rg.KFold(3), estimate=estimate, client=client)
    error = np.mean((run.load_model().predict(X[45:]) - y[45:]) ** 2)
    assert run.estimate().loc["(selected)", "risk"] == pytest.approx(error)


def test_double_cross_validation_fits_each_candidate_fifteen_times(client, tmp_path):
    grid = rg.Grid(Shrunk(log=str(tmp_path / "log")), {"factor": [0.1, 0.5, 1.0]})
    options = {"select": rg.SameFolds(), "estimate": rg.KFold(5), "client": client}
    run = rg.evaluate(rg.Data(X, y), {"a": grid, "same": grid}, **options)
    fits = pd.Series(noted(tmp_path / "log")).value_counts().to_dict()
    expected = {f"{factor} {rows}": n for factor in (0.1, 0.5, 1.0) for rows, n in ((36, 10), (48, 5))}
    assert fits == {**expected, "1.0 60": 1}
    assert run.counts == (46, 46, 0, 0)
    assert rg.plan(rg.Data(X, y), {"a": grid}, **options).counts[:2] == (81, 46)
    assert run.best.model == "a"


@pytest.mark.parametrize("share", [True, False])
def test_numbers_do_not_depend_on_the_workers_or_the_grid(client, share):
    data = rg.Data(*make_classification(80, 5, random_state=0))
    forest = rg.Grid(RandomForestClassifier(), {"n_estimators": [3, 6]})
    options = {"estimate": rg.KFold(3), "loss": "brier"}
    two = rg.evaluate(data, {"forest": forest}, **options, client=client)
    local = {"processes": False, "protocol": "tcp", "host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with Client(n_workers=1, threads_per_worker=1, set_as_default=False, **local) as single:
        one = rg.evaluate(data, RandomForestClassifier(6), **options, client=single, share=share)
        guesses = [rg.evaluate(data, Guesser(), estimate=rg.KFold(3), client=single).risk for _ in range(2)]
    np.testing.assert_allclose(one.risk[:, 0], two.risk[:, 1], rtol=1e-12)
    assert guesses[0].equals(guesses[1])
    assert not rg.evaluate(data, {"forest": forest}, **options, seed=1, client=client).risk.equals(two.risk)


@pytest.mark.slow
def test_leave_one_out_on_auto_gives_the_published_figures(client, published):
    auto = pd.read_csv(published / "islr_auto.csv")
    assert "24.2315" in json.dumps(json.loads((published / "islr_auto.json").read_text()))
    polynomial = make_pipeline(StandardScaler(), PolynomialFeatures(), LinearRegression())
    run = rg.evaluate(
        rg.Data(auto[["horsepower"]].to_numpy(), auto["mpg"]),
        {"polynomial": rg.Grid(polynomial, {"polynomialfeatures__degree": [1, 2, 3, 4]})},
        estimate=rg.LeaveOneOut(),
        client=client,
    )
    np.testing.assert_allclose(run.estimate()["risk"], [24.2315, 19.2482, 19.3350, 19.4244], atol=5e-5)
