"""A large table's rows are copied as seldom as may be, with the same numbers and no harm to other fits."""

import pickle
import tracemalloc

import numpy as np
import pandas as pd
import pytest
from lightgbm import LGBMClassifier
from scipy import sparse
from sklearn.base import BaseEstimator, ClassifierMixin, TransformerMixin
from sklearn.decomposition import PCA
from sklearn.feature_selection import SelectKBest
from sklearn.linear_model import LogisticRegression, RidgeClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MaxAbsScaler, StandardScaler

import riskgraph as rg
from fitting.whole_plan import WholePlan
from riskgraph.compute.fitting.fitter import Fitter, steps_before
from riskgraph.compute.fitting.surroundings import surroundings
from riskgraph.compute.fitting.workload import Extent
from riskgraph.describe.data import features
from riskgraph.estimators.prepare import NativeColumns

RANDOM = np.random.default_rng(0)
X = 3 * RANDOM.normal(size=(150, 5)) + 1
Y = (X[:, 0] + RANDOM.normal(size=150) > 1).astype(int)


def by_column(values):
    return pd.DataFrame({f"x{n}": column.copy() for n, column in enumerate(values.T)}, copy=False)


TABLES = {
    "array by column": lambda: np.asfortranarray(X),
    "frame by row": lambda: pd.DataFrame(X.copy(), copy=False),
    "frame of blocks": lambda: by_column(X),
    "mixed frame": lambda: by_column(X).assign(count=np.arange(150) % 7),
}


@pytest.fixture
def large(monkeypatch):
    return lambda: monkeypatch.setattr(features, "LARGE_CELLS", 1)


def spoil(rows):
    """As compiled code might, whatever the flags say."""
    if isinstance(rows, list):
        for each in rows:
            each.clear()
        return
    values = rows.data if sparse.issparse(rows) else rows
    values = values.iloc[:, 0].to_numpy() if isinstance(values, pd.DataFrame) else values
    values.flags.writeable = True
    values[...] = 0


class Spoiler(ClassifierMixin, TransformerMixin, BaseEstimator):
    def __init__(self, number=0):
        self.number = number

    def fit(self, X, y):
        self.classes_ = np.unique(y)
        spoil(X)
        return self

    def predict(self, X):
        spoil(X)
        return np.zeros(features.count_rows(X), dtype=int)


def outputs(plan):
    results = plan.fit()
    assert not any(each.failures or each.path_errors for each in results.values())
    return [[test.pack() for test in each.outputs] for each in results.values()]


@pytest.mark.parametrize("table", TABLES)
def test_every_bit_is_that_of_a_small_table(table, large):
    branches = make_pipeline(StandardScaler(), PCA(), LogisticRegression())
    models = {
        "bare": LogisticRegression(),
        "scaled": make_pipeline(StandardScaler(with_std=False), LogisticRegression()),
        "branches": rg.Grid(branches, {"pca__n_components": [2, 3]}),
        "selected": rg.Grid(make_pipeline(SelectKBest(), LogisticRegression()), {"selectkbest__k": [2, 3]}),
        "across splits": RidgeClassifier(),
        "booster": rg.Grid(
            make_pipeline(NativeColumns(), LGBMClassifier(n_estimators=2)), {"max_depth": [1, 2]}
        ),
    }
    plan = WholePlan(rg.Data(TABLES[table](), Y), models, select=rg.KFold(2))
    small = outputs(plan)
    large()
    assert outputs(plan) == small


@pytest.mark.parametrize("table", [*TABLES, "sparse", "list"])
def test_an_estimator_that_works_in_place_leaves_the_table_as_it_was(table, large, client):
    large()
    others = {"sparse": lambda: sparse.csr_array(X), "list": lambda: [{"x": each} for each in X[:, 0]]}
    make = (TABLES | others)[table]
    given = make()
    # The final model is fitted on all the rows in order, of which pandas would give a view.
    run = rg.evaluate(rg.Data(given, Y), Spoiler(), select=rg.KFold(2), client=client)
    assert run.failures.empty
    as_array = {"sparse": lambda rows: rows.toarray(), "list": pd.DataFrame}.get(table, np.asarray)
    np.testing.assert_array_equal(as_array(given), as_array(make()))


def test_an_estimator_that_works_in_place_leaves_a_shared_step_as_it_was(large, client):
    large()
    sound = make_pipeline(MaxAbsScaler(), LogisticRegression())
    models = {"spoiler": make_pipeline(MaxAbsScaler(), Spoiler()), "sound": sound}
    options = {"estimate": rg.KFold(2), "loss": "zero_one", "client": client}
    together = rg.evaluate(rg.Data(X, Y), models, **options).predictions()
    alone = rg.evaluate(rg.Data(X, Y), {"sound": sound}, share=False, **options).predictions()
    assert together.query("model == 'sound'")["prediction"].tolist() == alone["prediction"].tolist()


@pytest.mark.parametrize("penalties", [[1], [1, 2]])
def test_a_scaler_that_worked_in_place_is_kept_with_its_own_settings(penalties, large):
    large()
    grid = rg.Grid(make_pipeline(StandardScaler(), LogisticRegression()), {"C": penalties})
    plan = WholePlan(rg.Data(X, Y), grid, select=rg.KFold(2))
    workload, rows = plan.workload(), plan.index.training_rows(plan.trains[0])
    with surroundings(workload.sharing.sklearn_config):
        (result,) = Fitter(workload, rows, {}).fit((0,), True, Extent())
    assert pickle.loads(result.model)[0].get_params() == StandardScaler().get_params()


def test_a_worker_fits_a_shared_step_once_and_no_executor_holds_its_output(large, monkeypatch):
    large()
    grid = rg.Grid(make_pipeline(PCA(), LogisticRegression()), {"C": [1, 2, 3]})
    plan = WholePlan(rg.Data(X, Y), grid, select=rg.KFold(3))
    workload, calls, fit = plan.workload(), [], PCA.fit_transform
    monkeypatch.setattr(PCA, "fit_transform", lambda *given: calls.append(1) or fit(*given))
    for train in plan.trains:
        for recipe in plan.recipes:
            plan.fit([train], [recipe], workload)
    assert len(calls) == 3
    assert len(workload.paused._kept) == 1
    assert len(steps_before(workload, (0,))) == 1


@pytest.mark.parametrize(
    ("model", "contain", "copies"),
    [
        (LogisticRegression(), np.asarray, 1),
        # The scaler takes the means from a copy, to find the variances.
        (make_pipeline(StandardScaler(), LogisticRegression()), np.asarray, 2),
        (make_pipeline(NativeColumns(), LGBMClassifier(n_estimators=1, max_bin=3)), by_column, 1),
        (RidgeClassifier(), by_column, 0),
    ],
)
def test_the_copies_of_a_training_set_that_a_fit_holds(model, contain, copies, large):
    large()
    values = RANDOM.normal(size=(16000, 40))
    split = np.arange(14000), np.arange(14000, 16000)
    plan = WholePlan(rg.Data(contain(values), values[:, 0] > 0), model, estimate=[split])
    plan.fit()  # for what it imports
    workload = plan.workload()
    tracemalloc.start()
    try:
        plan.fit(workload=workload)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak / values[:14000].nbytes < copies + 0.6


def test_a_frame_taken_by_column_is_what_pandas_would_take(large):
    large()
    frame = by_column(X).set_axis(pd.date_range("2020", periods=150, name="day")).rename_axis(columns="input")
    frame.attrs["units"] = ["m"]
    taken = features.take(frame, np.array([5, 3, 3, -1]))
    pd.testing.assert_frame_equal(taken, frame.take([5, 3, 3, -1]))
    assert taken.attrs == frame.attrs
    with pytest.raises(IndexError):
        features.take(frame, np.array([150]))
