"""Shared work changes no number, and the cache serves nothing stale."""

import importlib
import re
import sys

import numpy as np
import pandas as pd
import pytest
import sklearn
from lightgbm import LGBMClassifier, LGBMRegressor
from sklearn import ensemble
from sklearn.datasets import make_classification, make_regression
from sklearn.linear_model import ElasticNet, Ridge, RidgeClassifier
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier, KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.random_projection import GaussianRandomProjection
from sklearn.tree import DecisionTreeRegressor
from xgboost import XGBClassifier

import riskgraph as rg
from learners import Centre, Shrunk, noted
from riskgraph.describe.models import shared_path

X, y = make_regression(60, 3, noise=10, random_state=0)
LINE = rg.Data(X, y)
UNREACHABLE = "tcp://127.0.0.1:1"
FAMILIES = [
    (RidgeClassifier(), "alpha"),
    (KNeighborsClassifier(), "n_neighbors"),
    (GaussianNB(), "var_smoothing"),
    (ensemble.RandomForestClassifier(), "n_estimators"),
    (ensemble.AdaBoostClassifier(), "n_estimators"),
    (ensemble.GradientBoostingClassifier(subsample=0.7), "n_estimators"),
    (ensemble.HistGradientBoostingClassifier(min_samples_leaf=3), "max_iter"),
    (LGBMClassifier(min_child_samples=3, verbose=-1), "n_estimators"),
    (XGBClassifier(subsample=0.7), "n_estimators"),
]


@pytest.mark.parametrize("weighted", [False, True])
def test_shared_steps_and_paths_give_the_plain_predictions(client, weighted):
    features, codes = make_classification(70, 6, n_informative=4, n_classes=3, random_state=0)
    labels = np.array(["b", "c", "d"], dtype=object)[codes]
    labels[0] = "a"  # which one training set lacks
    data = rg.Data(features.round(), labels, weights=np.arange(70) % 3 + 0.5 if weighted else None)
    models = {
        type(last).__name__: rg.Grid(
            make_pipeline(StandardScaler(), GaussianRandomProjection(4), last), {name: [1, 2, 5]}
        )
        for last, name in FAMILIES
    }
    shared, plain = (
        rg.evaluate(data, models, estimate=rg.KFold(2), share=s, client=client) for s in (True, False)
    )
    assert shared.failures.empty
    assert shared.fits.by_path.all()
    assert not plain.fits.by_path.any()
    for output in ("probability", "decision"):
        pd.testing.assert_frame_equal(
            shared.predictions(output=output), plain.predictions(output=output), rtol=1e-7
        )


def test_grids_of_several_parameters_give_the_plain_predictions_and_warnings(client):
    limits = {"max_depth": [2, 20, None], "min_samples_split": [2, 9]}
    neighbours = {"n_neighbors": [1, 4], "weights": ["uniform", "distance"]}
    models = {
        "net": rg.Grid(ElasticNet(max_iter=1), {"alpha": [0.01, 1e4], "l1_ratio": [0.5, 1, 2]}),
        "tree": rg.Grid(DecisionTreeRegressor(max_features=1), limits),
        "forest": rg.Grid(ensemble.RandomForestRegressor(3), limits),
        "booster": rg.Grid(
            LGBMRegressor(n_estimators=3), {"num_leaves": [2, 3], "min_child_samples": [2, 9]}
        ),
        "bare": rg.Grid(KNeighborsRegressor(), neighbours),
        "scaled": rg.Grid(
            make_pipeline(StandardScaler(), KNeighborsRegressor()),
            {f"kneighborsregressor__{name}": values for name, values in neighbours.items()},
        ),
    }
    shared, plain = (
        rg.evaluate(LINE, models, estimate=rg.KFold(2), share=s, client=client) for s in (True, False)
    )
    assert len(shared.failures) == len(plain.failures) == 4 == (~shared.fits.by_path).sum()
    pd.testing.assert_frame_equal(shared.predictions(), plain.predictions(), rtol=1e-7)
    ours, theirs = (run.notices.set_index("code")["message"]["fit_warnings"] for run in (shared, plain))
    assert re.findall(r"net\[.*?\]", ours) == re.findall(r"net\[.*?\]", theirs) != []
    assert "alpha=10000" not in ours


def test_a_prefix_is_fitted_once_for_a_training_set_across_models(client, tmp_path):
    log = str(tmp_path / "log")
    models = {
        "slow": rg.Grid(make_pipeline(Centre(log), Shrunk(seconds=0.1)), {"factor": [0.5, 0.9, 1]}),
        "ridge": rg.Grid(make_pipeline(Centre(log), StandardScaler(), Ridge()), {"alpha": [1, 9]}),
    }
    before = X.copy()
    run = rg.evaluate(LINE, models, select=rg.KFold(3), client=client)
    assert sorted(noted(log)) == ["40", "40", "40", "60"]
    np.testing.assert_array_equal(X, before)
    assert np.corrcoef(run.load_model().predict(X.copy()), y)[0, 1] > 0.9


class ShrinkingPath(rg.SharedPath):
    parameter = "factor"

    def accepts(self, estimator):
        return type(estimator) is Shrunk

    def predict(self, estimator, values, X, y, tests, weights):
        whole = estimator.set_params(factor=1.0).fit(X, y)
        return [[{"predict": value * whole.predict(test)} for test in tests] for value in values]


def test_a_users_path_is_taken_but_never_served_to_plain_fits(client, tmp_path):
    grid = rg.Grid(Shrunk(log=str(tmp_path / "log")), {"factor": [0.2, 0.5, 0.9]})
    options = {"estimate": rg.KFold(3), "store": tmp_path / "store", "client": client}
    rg.register_path(ShrinkingPath())
    try:
        shared = rg.evaluate(LINE, grid, **options)
        assert len(noted(tmp_path / "log")) == 3
        plain = rg.evaluate(LINE, grid, **options, share=False)
    finally:
        shared_path.registered_paths.clear()
    assert plain.counts.computed == 9
    np.testing.assert_allclose(shared.risk, plain.risk)


def test_a_rerun_computes_nothing_and_additions_only_their_own_fits(client, tmp_path):
    def run(alphas, repeats=1, client=client, data=LINE, **more):
        grid, estimate = rg.Grid(Ridge(), {"alpha": alphas}), rg.KFold(5, repeats=repeats)
        return rg.evaluate(
            data, grid, select=rg.SameFolds(), estimate=estimate, store=tmp_path, client=client, **more
        )

    first, again = run([0.01]), run([0.01], client=UNREACHABLE)
    assert (first.counts, again.counts) == ((16, 16, 0, 0), (16, 0, 16, 0))
    assert again.risk.equals(first.risk)
    assert again.load_model().coef_.tolist() == first.load_model().coef_.tolist()
    assert run([1000, 0.01]).counts == (31, 15, 16, 0)
    assert run([1000, 0.01], repeats=2).counts == (61, 30, 31, 0)
    assert run([1000], client=client, loss="absolute").counts.computed == 1
    assert run([0.01], cache=False).counts.reused == 0
    changed = X.copy()
    changed[7, 0] += 1e-9
    assert run([0.01], data=rg.Data(changed, y)).counts.reused == 0
    assert rg.plan(LINE, rg.Grid(Ridge(), {"alpha": [0.01, 5]}), store=tmp_path).counts[1:] == (61, 30)


def test_a_new_block_of_time_costs_only_its_own_fits(client, tmp_path):
    def run(rows):
        data, grid = rg.Data(X[:rows], y[:rows], time=np.arange(rows)), rg.Grid(Ridge(), {"alpha": [1, 2, 3]})
        options = {"select": rg.SameFolds(), "estimate": rg.Sequential(every=10)}
        return rg.evaluate(data, grid, **options, store=tmp_path, client=client).counts

    assert (run(50), run(60)) == ((13, 13, 0, 0), (16, 4, 12, 0))


def test_a_new_library_version_or_a_failure_is_fitted_again(client, tmp_path, monkeypatch):
    models = {"sound": Ridge(), "failing": Shrunk(mischief="raise", log=str(tmp_path / "log"))}
    options = {"estimate": rg.KFold(3), "store": tmp_path, "client": client}
    assert [rg.evaluate(LINE, models, **options).counts for _ in range(2)] == [(6, 3, 0, 3), (6, 0, 3, 3)]
    assert len(noted(tmp_path / "log")) == 6
    monkeypatch.setattr(sklearn, "__version__", "99.0")
    assert rg.evaluate(LINE, Ridge(), **options).counts.reused == 0


MODULE = """
import numpy as np
from sklearn.base import BaseEstimator, RegressorMixin
SHIFT = {shift}
def level(y):
    return np.{average}(y) + SHIFT
class Level(RegressorMixin, BaseEstimator):
    def fit(self, X, y):
        self.level_ = level(y) * {factor}  # {comment}
        return self
    def predict(self, X):
        return np.full(len(X), self.level_)
"""


@pytest.mark.parametrize("edit", [{"factor": 2}, {"average": "median"}, {"shift": 5}, {"comment": "new"}])
def test_an_edited_class_is_refitted_unless_only_its_comments_changed(client, tmp_path, monkeypatch, edit):
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)

    def run(**changes):
        settings = {"shift": 0, "average": "mean", "factor": 1, "comment": ""} | changes
        (tmp_path / "my_level.py").write_text(MODULE.format(**settings))
        sys.modules.pop("my_level", None)
        importlib.invalidate_caches()
        level = importlib.import_module("my_level").Level()
        return rg.evaluate(LINE, level, estimate=rg.KFold(3), store=tmp_path / "store", client=client)

    before, after = run(), run(**edit)
    assert after.counts.reused == 3 * ("comment" in edit)
    assert after.risk.equals(before.risk) == ("comment" in edit)


def test_a_race_saves_fits_and_its_estimate_stays_that_of_its_winners(client):
    grid = rg.Grid(Shrunk(), {"factor": np.linspace(0, 2, 21)})
    full, race = (
        rg.evaluate(LINE, grid, select=select, estimate=rg.KFold(2), client=client)
        for select in (rg.KFold(10), rg.Race(rg.KFold(10)))
    )
    assert race.counts.fits < 0.6 * full.counts.fits
    assert race.best == full.best
    np.testing.assert_allclose(race.risk, full.risk)
    dropped = race.selection_risk.isnull().any("split")
    assert dropped[0]
    assert not dropped[race.select(rule=rg.Tolerance(1000)).candidate]


def test_without_sharing_every_method_of_the_estimator_is_called(client, monkeypatch):
    calls, predict = [], KNeighborsClassifier.predict
    monkeypatch.setattr(KNeighborsClassifier, "predict", lambda self, X: calls.append(1) or predict(self, X))
    data = rg.problems.GaussianClasses().sample(40)
    rg.evaluate(data, KNeighborsClassifier(), estimate=rg.KFold(2), share=False, client=client)
    assert len(calls) == 2
