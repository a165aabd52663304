"""A key changes when a fit might, and only then. Keying never stops a study."""

import functools
import importlib
import itertools
import os
import re
import shutil
import sqlite3
import sys
import types

import joblib
import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import special, stats
from sklearn.compose import make_column_transformer
from sklearn.ensemble import GradientBoostingRegressor, HistGradientBoostingRegressor
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import Ridge
from sklearn.model_selection import RandomizedSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler
from sklearn.svm import SVC

import riskgraph as rg
from learners import Shrunk
from riskgraph.describe.models.keying import libraries
from riskgraph.describe.models.keying.fingerprint import Fingerprints

X = np.random.default_rng(0).normal(size=(30, 2))
SECONDS = itertools.count(1)


def of(value):
    prints = Fingerprints()
    key = prints.of(value)
    assert prints.obstacle(key) is None
    return key


def times(factor):
    return FunctionTransformer(lambda values: values * factor)


def with_attributes(factor):
    frame = pd.DataFrame({"a": [1]})
    frame.attrs["factor"] = factor
    return frame


MAKERS = {
    "closure": times,
    "frame's attributes": with_attributes,
    "bound method": lambda n: types.MethodType(lambda self: n, Ridge()),
    "metaclass": lambda n: type("Meta", (type,), {"factor": n, "__module__": __name__})("Made", (), {}),
    "type()": lambda n: type("Made", (Ridge,), {"factor": n})(),
    "Index": lambda n: make_column_transformer((StandardScaler(), pd.Index(["a", "b", "c"][:n]))),
    "MultiIndex": lambda n: pd.MultiIndex.from_tuples([("a", n)]),
    "polars frame": lambda n: pl.DataFrame({"a": [n], "b": ["x"]}),
    "polars expression": lambda n: pl.col("a") * n,
    "categories": lambda n: pd.CategoricalDtype(list("abc")[:n]),
    "dates": lambda n: pd.date_range("2024-01-01", periods=n, tz="Europe/Berlin"),
    "distribution": lambda n: RandomizedSearchCV(Ridge(), {"alpha": stats.loguniform(1, n)}),
    "scipy.stats in a function": lambda n: lambda values: stats.norm.cdf(values, n),
    "partial": lambda n: functools.partial(special.boxcox, n),
    "memoised": lambda n: functools.cache(lambda: n),
    "vectorised": lambda n: np.vectorize(lambda value: value * n),
    "pattern": lambda n: re.compile("a" * n),
    "generator": np.random.default_rng,
    "long array": lambda n: Ridge(alpha=np.eye(1, 5000, 2500 + n)[0]),
    "frozen boosting": lambda n: FrozenEstimator(
        GradientBoostingRegressor(n_estimators=2, random_state=0).fit(X, n * X[:, 0])
    ),
    "frozen histograms": lambda n: FrozenEstimator(
        HistGradientBoostingRegressor(max_iter=2, random_state=0).fit(X, n * X[:, 0])
    ),
}


@pytest.mark.parametrize("make", MAKERS.values(), ids=MAKERS)
def test_equal_values_share_a_key_and_unequal_ones_do_not(make):
    before = of(make(2))
    stats.norm.rvs()  # moves the global generator on
    assert before == of(make(2)) != of(make(3))


def test_keys_see_what_parameters_and_names_do_not():
    assert of(FunctionTransformer(np.log)) != of(FunctionTransformer(np.exp))
    assert of(StandardScaler()) != of(StandardScaler().set_output(transform="pandas"))
    assert of(np.random.RandomState(0)) != of(np.random.RandomState(1))
    assert len({of(SVC(C=value)) for value in (1, 1.0, True, "1")}) == 4


def test_what_cannot_be_keyed_gets_a_notice():
    connection = sqlite3.connect(":memory:")
    models = {"asks": make_pipeline(FunctionTransformer(lambda X: connection and X), Ridge()), "b": Ridge()}
    notices = rg.plan(rg.Data(X, X[:, 0]), models).notices
    connection.close()
    (message,) = notices.query("code == 'not_cached'")["message"]
    assert "'asks'" in message
    assert "sqlite3.Connection" in message
    assert "'b'" not in message


@pytest.mark.parametrize(
    ("value", "is_core"),
    [
        (rg.prepared(Ridge()), True),
        (make_pipeline(FunctionTransformer(np.log1p), SVC(), memory=joblib.Memory()), True),
        (MAKERS["distribution"](2), True),
        (MAKERS["Index"](2), True),
        (MAKERS["type()"](2), False),
        (times(2), False),
        (Shrunk(), False),
        (FunctionTransformer(pytest.approx), False),
    ],
)
def test_core_code_is_told_from_other_code(value, is_core):
    prints = Fingerprints()
    prints.of(value)
    assert prints.has_only_core_code == is_core


@pytest.mark.parametrize("edited", ["mine/features.py", "mine/table.csv", "helper.py"])
@pytest.mark.parametrize("is_new_process", [True, False])
def test_an_edit_to_an_installed_package_changes_the_key(tmp_path, monkeypatch, edited, is_new_process):
    site = tmp_path / "site-packages"
    (site / "mine").mkdir(parents=True)
    (site / "mine/__init__.py").write_text(
        "import helper\nfrom mine import features\n__version__ = '1'\nclass Mine: pass\n"
    )
    for name in ("mine/features.py", "mine/table.csv", "helper.py"):
        (site / name).write_text("FACTOR = 1\n")
    monkeypatch.syspath_prepend(site)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)

    def key():
        if is_new_process:
            libraries._first_digests.clear()
        try:
            return of(importlib.import_module("mine").Mine())
        finally:
            for name in ("mine", "mine.features", "helper"):
                del sys.modules[name]

    before = key()
    assert key() == before
    (site / edited).write_text("FACTOR = 20\n")
    assert key() != before


def install(site, distribution, package, content, requires=""):
    """As an installer would, but that RECORD's hash is the content itself."""
    metadata = site / f"{distribution}-1.dist-info"
    shutil.rmtree(metadata, ignore_errors=True)
    for folder in (site / package, metadata):
        folder.mkdir(parents=True, exist_ok=True)
    (site / package / "__init__.py").write_text(content)
    (metadata / "METADATA").write_text(f"Name: {distribution}\nVersion: 1\n{requires}")
    rows = f"{package}/__init__.py,sha256={content},{len(content)}\n{metadata.name}/RECORD,,\n"
    (metadata / "RECORD").write_text(rows)
    os.utime(site, ns=(0, next(SECONDS) * 10**9))  # the clock may not have moved since the last one


def test_a_distribution_counts_by_its_record_and_by_those_that_it_requires(tmp_path):
    def key(site):
        libraries._first_digests.clear()
        return libraries.installed_digest(site / "mine")

    here, there = tmp_path / "here", tmp_path / "there"
    for site in (here, there):
        requires = "Requires-Dist: A.Helper>=1\nRequires-Dist: spare; extra == 'all'\n"
        install(site, "named_otherwise", "mine", "a", requires)
        install(site, "a_helper", "helper", "a", "Requires-Dist: named-otherwise\n")
        install(site, "spare", "spare", "a")
    (there / "mine" / "saved.log").write_text("it ran")
    install(there, "spare", "spare", "b")
    assert key(here) == key(there)
    install(there, "a_helper", "helper", "b")
    assert libraries.installed_digest(there / "mine") is None
    assert key(there) != (before := key(here))
    (here / "mine" / "__init__.py").write_text("edited")
    assert key(here) != before
