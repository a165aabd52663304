"""A target of one column reaches the user's code as a column, and changes nothing for the presets."""

import numpy as np
import pandas as pd
import pytest
from sklearn import model_selection
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

import riskgraph as rg
from riskgraph.describe.models.shared_path import registered_paths

X = np.random.default_rng(0).normal(size=(60, 2))
AMOUNT = X[:, 0] + np.random.default_rng(1).normal(size=60)
FOLDS = model_selection.KFold(3)


class Dimensions(RegressorMixin, BaseEstimator):
    """Predicts how many dimensions its target had."""

    def __init__(self, unused=0):
        self.unused = unused

    def fit(self, X, y):
        self.found_ = np.ndim(y)
        return self

    partial_fit = fit

    def predict(self, X):
        return np.full((len(X), 1), self.found_)


class AsColumn(FunctionTransformer):
    def fit(self, X, y):
        self.found_ = np.ndim(y)
        return self

    def transform(self, X):
        return np.full((len(X), 1), self.found_)


class FirstColumn(Dimensions):
    def predict(self, X):
        return X[:, 0]


class DimensionsPath(rg.SharedPath):
    parameter = "unused"

    def accepts(self, estimator):
        return type(estimator) is Dimensions

    def predict(self, estimator, values, X, y, tests, weights):
        return [[{"predict": np.full(len(test), y.ndim)} for test in tests] for _ in values]


@pytest.fixture
def own_path():
    rg.register_path(DimensionsPath())
    yield
    del registered_paths[0]


def test_every_way_to_fit_gets_the_shape_and_the_cache_tells_them_apart(client, tmp_path, own_path):
    models = {
        "plain": Dimensions(),
        "transformer": make_pipeline(AsColumn(), FirstColumn()),
        "epochs": rg.Stages(Dimensions(), 2),
        "path": rg.Grid(Dimensions(), {"unused": [1, 2]}),
    }
    zeros = np.zeros(60)
    for y in zeros, zeros[:, None], pd.DataFrame({"y": zeros}):
        for schemes in {"select": FOLDS}, {"estimate": rg.Holdout(data=rg.Data(X + 1, y))}:
            run = rg.evaluate(
                rg.Data(X, y), models, loss="absolute", store=tmp_path, client=client, **schemes
            )
            assert (getattr(run, "selection_risk" if "select" in schemes else "risk") == y.ndim).all()
            assert run.fits.query("model == 'path'")["by_path"].any() or not run.counts.computed


@pytest.mark.parametrize("y", [AMOUNT, np.where(AMOUNT > 0, "up", "down")], ids=["numbers", "labels"])
def test_presets_give_the_same_and_do_not_complain(y, client):
    models = ["baseline", "linear", "neighbours", "svm"]
    flat, column = (
        rg.evaluate(rg.Data(X, each), models, select=FOLDS, client=client) for each in (y, y[:, None])
    )
    np.testing.assert_allclose(column.selection_risk, flat.selection_risk)
    assert column.notices.equals(flat.notices)
    pd.testing.assert_frame_equal(column.predict(X), flat.predict(X))


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.DataConversionWarning")
@pytest.mark.parametrize(
    ("estimator", "grid", "y"),
    [
        (Dimensions(), {"unused": [0, 1]}, AMOUNT[:, None]),
        (Ridge(), {"alpha": [1, 50]}, pd.DataFrame({"y": AMOUNT})),
        (LogisticRegression(), {"C": [0.01, 1]}, AMOUNT[:, None] > 0),
    ],
)
def test_the_drop_in_search_is_scikit_learns(estimator, grid, y, client):
    ours = rg.GridSearchCV(estimator, grid, cv=3, client=client).fit(X, y)
    theirs = model_selection.GridSearchCV(estimator, grid, cv=3).fit(X, y)
    assert ours.run_ is not None
    np.testing.assert_allclose(ours.cv_results_["mean_test_score"], theirs.cv_results_["mean_test_score"])
    np.testing.assert_allclose(ours.predict(X), theirs.predict(X))
