import matplotlib
import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot
from sklearn.datasets import make_classification
from sklearn.linear_model import Ridge, RidgeClassifier
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier

import riskgraph as rg

matplotlib.use("agg")


@pytest.fixture(autouse=True)
def _close_figures():
    yield
    pyplot.close("all")


@pytest.fixture(scope="session")
def rows():
    X, y = make_classification(120, 4, n_redundant=0, weights=[0.65], flip_y=0.1, random_state=0)
    return X, np.where(y, "$\\bad$", "<b>ok</b>")


@pytest.fixture(scope="session")
def store(tmp_path_factory):
    return tmp_path_factory.mktemp("awkward")


@pytest.fixture(scope="session")
def awkward(rows, store, client):
    """A nested run with a score, a failing candidate, and names that some format would interpret."""
    grid = {"n_neighbors": [-1, 1, 9], "p": [1, 2]}
    models = {
        "baseline": "baseline",
        "<script>alert(1)</script>": GaussianNB(),
        "=1+1": RidgeClassifier(),
        "_a_b$^$": rg.Grid(KNeighborsClassifier(), grid),
    }
    schemes = {"select": rg.SameFolds(), "estimate": rg.KFold(4)}
    return rg.evaluate(rg.Data(*rows), models, **schemes, loss="roc_auc", store=store, client=client)


@pytest.fixture(scope="session")
def dated():
    """Rows out of time order."""
    random = np.random.default_rng(0)
    X, days = random.normal(size=(60, 2)), random.permutation(60)
    return X, X[:, 0] + random.normal(size=60), pd.Timestamp("2020-01-01") + pd.to_timedelta(days, "D")


@pytest.fixture(scope="session")
def forecast(dated, client):
    X, y, time = dated
    models = {"ridge": rg.Grid(Ridge(), {"alpha": [0.1, 10, 1000]})}
    return rg.evaluate(rg.Data(X, y, time=time), models, estimate=rg.Sequential(4), client=client)
