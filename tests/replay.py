"""Fixtures for runs in which a test decides every prediction."""

import json
import os
from functools import partial

import numpy as np
import pandas as pd
import pytest
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin

import riskgraph as rg


class Repeats(RegressorMixin, BaseEstimator):
    """Predicts one of its columns, so that a test decides every loss."""

    def __init__(self, column=0):
        self.column = column

    def fit(self, X, y):
        return self

    def predict(self, X):
        return X[:, self.column]


class Ranks(ClassifierMixin, BaseEstimator):
    """Takes one of its columns for the decision value."""

    def __init__(self, column=0):
        self.column = column

    def fit(self, X, y):
        self.classes_ = np.unique(y)
        return self

    def decision_function(self, X):
        return X[:, self.column]

    def predict(self, X):
        return self.classes_[(X[:, self.column] > 0).astype(int)]


@pytest.fixture(scope="session")
def evaluate(client):
    return partial(rg.evaluate, client=client)


@pytest.fixture(scope="session")
def replayer():
    return lambda classifies=False: Ranks if classifies else Repeats


@pytest.fixture(scope="session")
def replay(evaluate, replayer):
    """A run of models a, b, c... that predict the given columns. Whole-numbered targets are classes."""

    def run(columns, y, *, groups=None, time=None, weights=None, copies="independent", **options):
        data = rg.Data(
            np.asarray(columns, dtype=float), y, groups=groups, time=time, weights=weights, copies=copies
        )
        model = replayer(data.y.dtype.kind != "f")
        return evaluate(data, {"abcdef"[j]: model(j) for j in range(data.X.shape[1])}, **options)

    return run


@pytest.fixture
def quantities():
    """Predictions by two models, the first of them better, and their target."""
    random = np.random.default_rng(0)
    y = random.normal(size=120)
    return y[:, None] + random.normal(size=(120, 2)) * [0.6, 0.8], y


@pytest.fixture
def classes():
    """Decision values by two models, the first of them better, and their target."""
    random = np.random.default_rng(1)
    y = (random.random(200) < 0.4).astype(int)
    return (2 * y[:, None] - 1) * [1, 0.5] + random.normal(size=(200, 2)), y


@pytest.fixture(scope="session")
def published(shared):
    """The folder of published results. Unlike the public tables, it cannot be downloaded."""
    folder = shared / "reference"
    if not folder.is_dir():
        (pytest.fail if os.environ.get("RISKGRAPH_FULL_TESTS") else pytest.skip)(f"{folder} is missing")
    return folder


@pytest.fixture
def reference(published):
    def read(source, check=None):
        if check is None:
            return pd.read_csv(published / f"{source}.csv")
        checks = json.loads((published / f"{source}.json").read_text())["checks"]
        return np.array(next(each["recomputed"] for each in checks if each["id"] == check))

    return read
