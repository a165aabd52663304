"""With refit="all", each model's winner is kept."""

import pickle

import numpy as np
import pytest
from sklearn.ensemble import GradientBoostingRegressor
from sklearn.linear_model import Ridge
from sklearn.model_selection import GridSearchCV
from sklearn.neighbors import KNeighborsRegressor

import riskgraph as rg

DATA = rg.problems.Linear().sample(59)
GRIDS = {"ridge": (Ridge(), {"alpha": [0.1, 100]}), "knn": (KNeighborsRegressor(), {"n_neighbors": [1, 5]})}
MODELS = {name: rg.Grid(*each) for name, each in GRIDS.items()}
FOLDS = {"select": rg.SameFolds(), "estimate": rg.KFold(3), "loss": "squared"}


def test_each_winner_is_scikit_learns_and_costs_one_fit(evaluate, tmp_path):
    plain = evaluate(DATA, MODELS, **FOLDS, store=tmp_path / "store")
    with pytest.raises(rg.InputError, match="refit='all'"):
        plain.load_model("knn")
    made = evaluate(DATA, MODELS, **FOLDS, store=tmp_path / "store", refit="all")
    assert made.counts.computed == 1
    assert made.counts.fits == rg.plan(DATA, MODELS, **FOLDS, refit="all").counts.fits
    assert evaluate(DATA, MODELS, **FOLDS, store=tmp_path / "store", refit="all").counts.computed == 0
    run = rg.open(tmp_path / "store")
    assert run.estimate().equals(plain.estimate())
    for name, each in GRIDS.items():
        search = GridSearchCV(*each, cv=run.splits(), scoring="neg_mean_squared_error").fit(DATA.X, DATA.y)
        exported = pickle.loads(run.export_model(tmp_path / "model.pkl", model=name).read_bytes())
        for model in (run.load_model(name), exported):
            np.testing.assert_allclose(model.predict(DATA.X), search.predict(DATA.X))
    errors = run.predictions().query("model == 'knn'").eval("abs(truth - prediction)")
    np.testing.assert_allclose(
        run.predict(DATA, model="knn", interval=0.9)["high"], search.predict(DATA.X) + np.sort(errors)[53]
    )
    with pytest.raises(rg.InputError, match="Did you mean 'knn'"):
        run.load_model("kn")


@pytest.mark.parametrize("estimate", [rg.Holdout(), rg.Bootstrap(2), None])
def test_a_stopped_model_is_kept_and_a_failed_one_is_not(evaluate, estimate):
    rounds = rg.Stages(GradientBoostingRegressor(random_state=0), 3)
    models = {"ridge": Ridge(), "twin": Ridge(), "rounds": rounds, "broken": Ridge(alpha=-1)}
    run = evaluate(DATA, models, select=rg.KFold(2), estimate=estimate, refit="all")
    rows = run.splits()[0][0] if isinstance(estimate, rg.Holdout) else slice(None)
    expected = GradientBoostingRegressor(n_estimators=3, random_state=0).fit(DATA.X[rows], DATA.y[rows])
    np.testing.assert_allclose(run.load_model("rounds").predict(DATA.X), expected.predict(DATA.X))
    np.testing.assert_array_equal(run.load_model("twin").coef_, run.load_model().coef_)
    with pytest.raises(rg.InputError, match="failures"):
        run.load_model("broken")


def test_a_refit_that_makes_no_sense_is_refused():
    with pytest.raises(rg.InputError, match="'best' or 'all'"):
        rg.plan(DATA, MODELS, refit=True)
    with pytest.raises(rg.InputError, match="Pass select="):
        rg.plan(DATA, MODELS, estimate=rg.KFold(3), refit="all")
