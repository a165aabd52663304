import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LinearRegression, Ridge, RidgeClassifier
from sklearn.model_selection import ShuffleSplit
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MinMaxScaler, StandardScaler

import riskgraph as rg
from fitting.paths.oracle import make_problem
from fitting.whole_plan import WholePlan
from riskgraph.compute.fitting.paths.across_splits.cross_products import BlockMoments

NESTED = {"select": rg.SameFolds(), "estimate": rg.KFold(3)}
FOLDS = {"estimate": rg.KFold(3)}
PENALTIES = {"alpha": [0.01, 30]}


def data_of(rows=300, change=lambda X: X, time=None, **options):
    problem = make_problem(rows=rows, **options)
    return rg.Data(change(problem.X), problem.y, weights=problem.weights, time=time)


def scaled(estimator):
    return make_pipeline(StandardScaler(), estimator)


def cut_sets(monkeypatch, data, models, **options):
    """How many training sets the path left, after checking every fit."""
    plan = WholePlan(data, models, **options)
    results, cut = plan.fit_without_cutting(monkeypatch)
    plan.check(results)
    assert all(results[train].by_path == set(plan.recipes) for train in results.keys() - cut)
    return len(cut)


@pytest.mark.parametrize("weights", [None, "zeros"])
@pytest.mark.parametrize("form", ["array", "frame"])
def test_regressors_match_bare_and_scaled(monkeypatch, form, weights):
    models = {
        "ridge": rg.Grid(Ridge(), PENALTIES),
        "through the origin": Ridge(fit_intercept=False),
        "scaled": rg.Grid(scaled(Ridge()), PENALTIES),
        "prepared": rg.prepared(Ridge()),
        "least squares": LinearRegression(),
        "scaled least squares": scaled(LinearRegression()),
    }
    data = data_of(form=form, weights=weights, change=lambda X: X * [1, 10, 0.1, 100] + 50)
    assert cut_sets(monkeypatch, data, models, **FOLDS) == 0


@pytest.mark.parametrize(("classes", "weights"), [(2, None), (3, "positive")])
def test_classifiers_match(monkeypatch, classes, weights):
    models = {"bare": rg.Grid(RidgeClassifier(), PENALTIES), "scaled": scaled(RidgeClassifier())}
    assert cut_sets(monkeypatch, data_of(classes=classes, text=True, weights=weights), models, **FOLDS) == 0


@pytest.mark.parametrize(
    "schemes",
    [
        NESTED,
        {"select": rg.KFold(3), "estimate": rg.KFold(3, repeats=2)},
        {"estimate": rg.Bootstrap(2, rg.KFold(3))},
        {"estimate": ShuffleSplit(4, train_size=0.5, random_state=0)},
        {"estimate": rg.Sequential(7)},
        {"estimate": rg.Sequential(7, window=1100, gap=3)},
        {"estimate": rg.KFold(3), "train_risk": True},
    ],
    ids=str,
)
def test_every_scheme_matches(monkeypatch, schemes):
    assert cut_sets(monkeypatch, data_of(2500), rg.Grid(Ridge(), PENALTIES), **schemes) == 0


def test_leave_one_out_behind_a_scaler(monkeypatch):
    assert cut_sets(monkeypatch, data_of(12), scaled(Ridge()), estimate=rg.LeaveOneOut()) == 0


def rows_summed(monkeypatch, data, **schemes):
    counts, summed = [], BlockMoments._sum_rows
    with monkeypatch.context() as patch:
        patch.setattr(
            BlockMoments, "_sum_rows", lambda self, rows: counts.append(len(rows)) or summed(self, rows)
        )
        assert WholePlan(data, Ridge(), **schemes).fit_without_cutting(patch)[1] == set()
    return sum(counts)


def test_each_row_is_summed_once_for_a_repeat(monkeypatch):
    assert (
        rows_summed(monkeypatch, data_of(600), select=rg.SameFolds(), estimate=rg.KFold(5, repeats=2)) == 1200
    )


@pytest.mark.parametrize("blocks", [5, 50])
def test_sequential_work_grows_with_the_rows_alone(monkeypatch, blocks):
    assert rows_summed(monkeypatch, data_of(300 * blocks), estimate=rg.Sequential(blocks)) < 2 * 300 * blocks


@pytest.mark.parametrize("schemes", [NESTED, {"estimate": rg.Sequential(6)}], ids=str)
def test_a_fit_has_the_same_bits_whatever_else_is_asked(schemes):
    grid = rg.Grid(scaled(Ridge()), {"alpha": [0.1, 1, 10]})
    WholePlan(data_of(1500, columns=37), grid, **schemes).assert_same_bits_in_any_order()


def test_later_rows_leave_the_bits_of_earlier_fits():
    problem = make_problem(rows=2000)
    short, long = (
        WholePlan(rg.Data(problem.X[:n], problem.y[:n]), Ridge(), estimate=rg.Sequential(every=400)).fit()
        for n in (1200, 2000)
    )
    assert len(short) == 2
    assert all(short[train].outputs[0].pack() == long[train].outputs[0].pack() for train in short)


def with_cell(value, column=None):
    def change(X):
        X[:, 1] = X[:, 1] if column is None else column
        X[7, 1] = value
        return X

    return change


@pytest.mark.parametrize(
    "change",
    [with_cell(1e12), with_cell(3, column=0.1), lambda X: X + 1e5],
    ids=["outlier", "rare", "offset"],
)
def test_awkward_columns_are_taken(monkeypatch, change):
    assert cut_sets(monkeypatch, data_of(change=change), scaled(Ridge()), **FOLDS) == 0


@pytest.mark.filterwarnings("ignore::scipy.linalg.LinAlgWarning")
@pytest.mark.parametrize("features", ["units", "collinear", "offset", "copies"])
@pytest.mark.parametrize("seed", range(2))
def test_ill_conditioned_rows_match_and_some_are_taken(features, seed):
    grid = {"alpha": [0, 1e-4, 1e5]}
    models = {
        "bare": rg.Grid(Ridge(), grid),
        "scaled": rg.Grid(scaled(Ridge()), grid),
        "least": LinearRegression(),
    }
    plan = WholePlan(data_of(features=features, seed=seed), models, **FOLDS)
    results = plan.fit()
    plan.check(results)
    assert all(result.by_path for result in results.values())


@pytest.mark.parametrize(
    ("estimator", "change"),
    [
        (LinearRegression(), lambda X: X[:, [0, 1, 1]]),
        (LinearRegression(), lambda X: X * [1e-7, 1, 1, 1]),
        (LinearRegression(positive=True), lambda X: X),
        (scaled(Ridge()), lambda X: X * [1, 1, 1, 1e-15] + 1),
        (scaled(Ridge(fit_intercept=False)), lambda X: X),
        (make_pipeline(MinMaxScaler(), Ridge()), lambda X: X),
        (scaled(Ridge()), lambda X: X.astype(np.float16)),
        (Ridge(), lambda X: pd.DataFrame(X).astype({0: "int16", 1: "f4", 2: "f4", 3: "f4"})),
        (rg.prepared(Ridge()), with_cell(np.nan)),
        (rg.prepared(Ridge()), lambda X: pd.DataFrame(X.round()).astype({0: "category"})),
    ],
)
def test_what_would_be_inexact_is_declined(monkeypatch, estimator, change):
    assert cut_sets(monkeypatch, data_of(change=change), estimator, **FOLDS) == 3


@pytest.mark.parametrize("library", ["pandas", "polars"])
def test_prepared_takes_every_type_of_number(monkeypatch, library):
    def typed(X):
        frame = pd.DataFrame({"a": X[:, 0].astype("f4"), "b": X[:, 1] > 0, "c": X[:, 2].round()})
        frame = frame.astype({"c": "Int64"})
        return frame if library == "pandas" else pytest.importorskip("polars").from_pandas(frame)

    assert cut_sets(monkeypatch, data_of(change=typed), rg.prepared(Ridge()), **FOLDS) == 0


def test_a_training_set_that_lacks_a_class_is_declined(monkeypatch):
    problem = make_problem(rows=90, classes=2)
    problem.y[0] = 9
    assert cut_sets(monkeypatch, rg.Data(problem.X, problem.y), RidgeClassifier(), **FOLDS) == 1


@pytest.mark.parametrize(
    ("estimator", "names"),
    [
        (Ridge(tol=-1), "abcd"),
        (Ridge(alpha=-1), "abcd"),
        (Ridge(), [*"abc", 1]),
        (scaled(Ridge()), [*"abc", 1]),
    ],
)
def test_what_a_plain_fit_refuses_fails(estimator, names):
    data = data_of(change=lambda X: pd.DataFrame(X, columns=list(names)))
    assert [list(result.failures) for result in WholePlan(data, estimator, **FOLDS).fit().values()] == [
        [0]
    ] * 3
