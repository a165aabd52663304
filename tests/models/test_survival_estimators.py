"""Others' estimators of survival get, on each split, the scores that they get outside riskgraph."""

import numpy as np
import pytest
from sklearn.base import BaseEstimator, clone
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.model_selection import GridSearchCV, KFold

import riskgraph as rg

pytest.importorskip("sksurv")
from sksurv import ensemble, linear_model, meta, metrics, svm, tree
from sksurv.util import Surv

TIMES = [1.5, 1.8, 2.1]
rng = np.random.default_rng(0)
X = rng.normal(size=(70, 3))
y = Surv.from_arrays(rng.random(70) < 0.7, 1 + rng.exponential(np.exp(-X[:, 0])))
DATA = rg.Data(X, y, horizon=TIMES)
Boosting = ensemble.GradientBoostingSurvivalAnalysis
Componentwise = ensemble.ComponentwiseGradientBoostingSurvivalAnalysis
Cox, IPCRidge = linear_model.CoxPHSurvivalAnalysis, linear_model.IPCRidge
FEW = {"n_estimators": 4, "random_state": 0}
MEMBERS = [("cox", Cox()), ("stiff", Cox(100))]
WITH_CURVES = {
    "cox": Cox(),
    "net": linear_model.CoxnetSurvivalAnalysis(alphas=[0.1], fit_baseline_model=True),
    "tree": tree.SurvivalTree(max_depth=2, random_state=0),
    "extra_tree": tree.ExtraSurvivalTree(max_depth=2, random_state=0),
    "forest": ensemble.RandomSurvivalForest(**FEW),
    "extra_trees": ensemble.ExtraSurvivalTrees(**FEW),
    "boosting": Boosting(subsample=0.8, **FEW),
    "dropout": Boosting(dropout_rate=0.3, **FEW),
    "componentwise": Componentwise(subsample=0.8, **FEW),
    "stack": meta.Stacking(Cox(1), MEMBERS, probabilities=False),
}


def concordance(estimator, X, y, **_):
    return estimator.score(X, y)


def log_error(estimator, X, y, **_):
    return np.sqrt(np.mean((np.log(estimator.predict(X)) - np.log(y["time"])) ** 2))


WITHOUT_CURVES = {
    "bare_net": linear_model.CoxnetSurvivalAnalysis(),
    "lean_forest": ensemble.RandomSurvivalForest(low_memory=True, **FEW),
    "ridge": IPCRidge(),
    "squared": Boosting(loss="squared", **FEW),
    "ipcwls": Componentwise(loss="ipcwls", **FEW),
    "ranking": svm.FastSurvivalSVM(random_state=0),
    "timing": svm.FastSurvivalSVM(rank_ratio=0.5, random_state=0),
    "kernel": svm.FastKernelSurvivalSVM(rank_ratio=0, max_iter=50, random_state=0),
    "hinge": svm.HingeLossSurvivalSVM(),
    "minlip": svm.MinlipSurvivalAnalysis(),
    "naive": svm.NaiveSurvivalSVM(random_state=0),
    "selection": meta.EnsembleSelection(MEMBERS, scorer=concordance, n_estimators=1, cv=KFold(2)),
    "timed_selection": meta.EnsembleSelectionRegressor(
        [("soft", IPCRidge()), ("stiff", IPCRidge(9))], scorer=log_error, n_estimators=1, cv=KFold(2)
    ),
    "search": GridSearchCV(IPCRidge(), {"alpha": [1, 9]}, cv=2),
}
ALL = WITH_CURVES | WITHOUT_CURVES


def harrell(test, scores):
    return metrics.concordance_index_censored(y["event"][test], y["time"][test], scores)[0]


def brier(fitted, train, test):
    curves = [each(TIMES) for each in fitted.predict_survival_function(X[test])]
    followed = y[test].copy()  # scikit-survival refuses a test row that outlasts all the training rows
    followed["time"] = np.minimum(followed["time"], 2.2)
    return metrics.integrated_brier_score(y[train], followed, curves, TIMES)


def evaluate(client, models, loss="concordance", **options):
    run = rg.evaluate(DATA, models, estimate=rg.Holdout(), loss=loss, client=client, **options)
    assert run.counts.failed == 0, run.failures.error.tolist()
    return run, *run.splits()[0]


@pytest.mark.slow
@pytest.mark.parametrize("form", ["bare", "prepared"])
def test_every_estimator_gets_its_own_score(client, form):
    models = {name: rg.prepared(each) if form == "prepared" else each for name, each in ALL.items()}
    run, train, test = evaluate(client, models)
    curves, *_ = evaluate(client, {name: models[name] for name in WITH_CURVES}, "integrated_brier")
    for name, model in models.items():
        fitted = clone(model).fit(X[train], y[train])
        assert 1 - run.risk.sel(model=name).item() == pytest.approx(fitted.score(X[test], y[test])), name
        if name in WITH_CURVES:
            assert curves.risk.sel(model=name).item() == pytest.approx(brier(fitted, train, test)), name


@pytest.mark.parametrize("name", WITHOUT_CURVES)
def test_one_with_no_curves_is_refused_the_brier_score(client, name):
    with pytest.raises(rg.InputError, match="predict_survival_function, for the loss"):
        evaluate(client, WITHOUT_CURVES[name], "integrated_brier")


def test_wrappers_answer_as_what_they_hold(client):
    """The `score` of such a stack, and of these scorers, would take the durations for risks."""
    timed = {
        "plain": IPCRidge(),
        "uno": metrics.as_concordance_index_ipcw_scorer(IPCRidge()),
        "auc": rg.Grid(metrics.as_cumulative_dynamic_auc_scorer(IPCRidge(9), TIMES), {"alpha": [1.0]}),
        "stack": meta.Stacking(IPCRidge(), [("only", IPCRidge())], probabilities=False),
    }
    run, train, test = evaluate(client, timed)
    np.testing.assert_allclose(1 - run.risk, IPCRidge().fit(X[train], y[train]).score(X[test], y[test]))
    curved = [metrics.as_integrated_brier_score_scorer(Cox(), TIMES), GridSearchCV(Cox(), {}, cv=2)]
    run, train, test = evaluate(client, curved, "integrated_brier")
    np.testing.assert_allclose(run.risk, brier(Cox().fit(X[train], y[train]), train, test))


@pytest.mark.parametrize(
    ("name", "patience"),
    [
        *((name, None) for name in ("boosting", "dropout", "squared", "ipcwls")),
        *(pytest.param(name, 99, marks=pytest.mark.slow) for name in ("boosting", "componentwise")),
    ],
)
def test_each_stage_is_the_fit_of_that_size(client, name, patience):
    estimator, has_curves = ALL[name], name in WITH_CURVES
    train, test = np.arange(45), np.arange(45, 70)
    stages = rg.Stages(estimator, 36 if patience else 4, every=12 if patience else 2, patience=patience)
    loss = "integrated_brier" if has_curves else "concordance"
    run = rg.evaluate(DATA, stages, select=[(train, test)], loss=loss, client=client)
    fits = [clone(estimator).set_params(n_estimators=size).fit(X[train], y[train]) for size in stages.steps]
    wanted = [brier(each, train, test) if has_curves else 1 - each.score(X[test], y[test]) for each in fits]
    np.testing.assert_allclose(run.selection_risk[0], wanted)
    assert run.fits.by_path.any() == (name != "dropout")


@pytest.mark.parametrize("kind", [rg.Grid, rg.Sample, rg.Tune])
def test_a_search_that_turns_the_score_round_reads_each_setting_its_own_way(client, kind):
    estimator = svm.FastSurvivalSVM(random_state=0)
    search = kind(estimator, {"rank_ratio": [0.0, 1.0]}, **({} if kind is rg.Grid else {"n": 2}))
    run = rg.evaluate(DATA, rg.prepared(search), select=rg.Holdout(), client=client)
    assert (run.selection_risk < 0.35).all()


class FirstColumn(BaseEstimator):
    def fit(self, X, y):
        self.events_ = y["event"].sum()
        return self

    def predict(self, X):
        return X[:, 0]


def test_a_users_risk_score_and_the_boosters_with_coxs_loss(client):
    from catboost import CatBoostRegressor
    from xgboost import XGBRegressor

    boosters = {
        "xgboost": XGBRegressor(objective="survival:cox", n_estimators=3, random_state=0, n_jobs=1),
        "catboost": CatBoostRegressor(3, depth=2, loss_function="Cox", random_seed=0, thread_count=1),
    }
    boosters["catboost"].set_params(verbose=0, allow_writing_files=False)
    staged = {f"staged {name}": rg.Stages(each, every=3, patience=3) for name, each in boosters.items()}
    run, train, test = evaluate(client, {"own": FirstColumn(), **boosters, **staged}, select=rg.Holdout())
    assert 1 - run.risk.sel(model="own").item() == pytest.approx(harrell(test, X[test, 0]))
    for name, booster in boosters.items():
        scores = booster.fit(X[train], np.where(y["event"], y["time"], -y["time"])[train]).predict(X[test])
        np.testing.assert_allclose(1 - run.risk.sel(model=[name, f"staged {name}"]), harrell(test, scores))


@pytest.mark.parametrize(
    "model", [Ridge(), rg.prepared(LogisticRegression()), GridSearchCV(Ridge(), {"alpha": [1]})]
)
def test_a_plain_regressor_or_classifier_is_refused(client, model):
    with pytest.raises(rg.InputError, match="For censored rows use"):
        evaluate(client, model)
