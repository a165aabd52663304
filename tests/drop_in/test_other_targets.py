"""The search classes beside scikit-learn's own, on several targets and on survival."""

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn import model_selection as sk
from sklearn.datasets import make_multilabel_classification, make_regression
from sklearn.linear_model import LogisticRegression, Ridge, RidgeClassifier
from sklearn.metrics import hamming_loss, make_scorer, mean_absolute_error
from sklearn.multiclass import OneVsRestClassifier
from sklearn.multioutput import ClassifierChain, MultiOutputClassifier, MultiOutputRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVR

import riskgraph as rg
from drop_in.test_search_cv import ALPHAS, DEPTHS, KS, NEIGHBOURS, TREE, WEIGHTS, case, compare, search

X, LABELS = make_multilabel_classification(60, 6, n_classes=3, random_state=0)
XR, NUMBERS = make_regression(60, 4, n_targets=3, noise=20, random_state=0)
RARE = np.column_stack([LABELS, np.arange(60) < 3, np.arange(60) > 2]).astype(int)
EACH, CS = MultiOutputClassifier(LogisticRegression()), {"estimator__C": [0.01, 1]}
slow = pytest.mark.slow


@pytest.fixture(autouse=True)
def _in_this_process(client):
    with client.as_current():
        yield


def forms(estimator, X, y):
    """Tells apart the forms in which estimators answer."""
    chances, labels = estimator.predict_proba(X), estimator.predict(X)
    return {
        "list": isinstance(chances, list) + 2 * isinstance(estimator.classes_, list),
        "sum": sum(np.square(each[..., 0]).sum() + each.size for each in chances),
        "classes": sum(map(np.sum, estimator.classes_)) + sum(map(np.size, estimator.classes_)),
        "type": labels.dtype.num,
    }


AVERAGES = ["f1_micro", "f1_macro", "recall_samples", "roc_auc", "average_precision"]
OWN = {"r2": "r2", "own": make_scorer(mean_absolute_error, greater_is_better=False, multioutput=[1, 0, 2])}
PLANNED = {
    "numbers": case(Ridge(), ALPHAS, (XR, NUMBERS), return_train_score=True),
    "labels": case(RidgeClassifier(), ALPHAS, (X, LABELS), cv=None),
    "rare labels": case(TREE, DEPTHS, (X, RARE == 1), scoring=forms, refit="sum"),
}
MORE = {
    "one-hot": case(NEIGHBOURS, KS, (X, LABELS), scoring="neg_log_loss"),
    "frame": case(Ridge(), ALPHAS, (XR, pd.DataFrame(NUMBERS, columns=[*"abc"])), scoring=OWN, refit="own"),
    "weights": case(Ridge(), ALPHAS, (XR, NUMBERS), {"sample_weight": WEIGHTS}),
    "penalty by target": case(Ridge(), {"alpha": [np.array([1, 10, 100]), 5]}, (XR, NUMBERS)),
    "numbers of 0 and 1": case(MultiOutputRegressor(SVR()), CS, (X, LABELS.tolist())),
    "averages": case(EACH, CS, (X, pd.DataFrame(LABELS)), scoring=AVERAGES, refit="f1_macro"),
    "its own score": case(make_pipeline(StandardScaler(), EACH), {"standardscaler": [None]}, (X, LABELS)),
    "decisions": case(RidgeClassifier(), ALPHAS, (X, LABELS[:, :2]), scoring="roc_auc"),
    "weighted labels": case(TREE, DEPTHS, (X, LABELS * 1.0), {"sample_weight": WEIGHTS}),
    "made": case(TREE, DEPTHS, (X, LABELS), scoring=make_scorer(hamming_loss, greater_is_better=False)),
    "brier": case(EACH, CS, (X, LABELS), scoring="neg_brier_score"),
    "chain": case(
        ClassifierChain(LogisticRegression()), {"cv": [None]}, (X, LABELS), scoring=forms, refit=False
    ),
    "matrix": case(OneVsRestClassifier(LogisticRegression()), CS, (X, LABELS), scoring=forms, refit=False),
}


@pytest.mark.parametrize("name", [*PLANNED, *(pytest.param(each, marks=slow) for each in MORE)])
def test_riskgraph_gives_scikit_learns_results_and_warnings(name):
    ours, reasons = compare(*(PLANNED | MORE)[name])
    assert reasons == []
    if name in ("numbers", "labels", "one-hot", "brier"):
        assert ours.run_.best.params == ours.best_params_
        risk = ours.run_.selection_risk.mean("split").min().item()
        assert ours.best_score_ == pytest.approx((name in ("numbers", "labels")) - risk)
    if name in ("numbers", "labels"):
        assert ours.run_.fits.by_path.any()


def test_samples_are_scikit_learns():
    arguments = case(Ridge(), ALPHAS, (XR, NUMBERS), n_iter=2, random_state=3)
    assert compare(*arguments, kind="RandomizedSearchCV")[1] == []


@pytest.mark.parametrize(
    ("reason", "arguments"),
    [
        ("True and False", case(RidgeClassifier(), ALPHAS, (X, LABELS == 1))),
        ("average='binary'", case(TREE, DEPTHS, (X, LABELS), scoring="f1")),
        (
            "y is sparse",
            case(OneVsRestClassifier(TREE), {"n_jobs": [1]}, (X, sparse.csr_matrix(LABELS)), refit=False),
        ),
    ],
)
def test_the_rest_is_left_to_scikit_learn(reason, arguments):
    (warning,) = compare(*arguments)[1]
    assert reason in warning


def test_an_estimator_of_one_target_fails_as_in_scikit_learn():
    for module in (rg, sk):
        with pytest.raises(ValueError, match="y should be a 1d array"):
            search(module, *case(SVR(), {"C": [1]}, (XR, NUMBERS)))


@pytest.mark.parametrize(
    "name", ["cox", *(pytest.param(each, marks=slow) for each in ("durations", "booster", "uno"))]
)
def test_survival_is_planned_if_it_is_scored_by_the_concordance(name):
    pytest.importorskip("sksurv")
    from sksurv.ensemble import GradientBoostingSurvivalAnalysis
    from sksurv.linear_model import CoxPHSurvivalAnalysis
    from sksurv.metrics import as_concordance_index_ipcw_scorer
    from sksurv.svm import FastSurvivalSVM

    durations = np.exp(NUMBERS[:, 0] / 100).round(1) + 0.1
    y = np.array([*zip(np.arange(60) % 4 > 0, durations, strict=True)], [("died", bool), ("days", float)])
    estimator, grid = {
        "cox": (
            make_pipeline(StandardScaler(), CoxPHSurvivalAnalysis()),
            {"coxphsurvivalanalysis__alpha": [1, 99]},
        ),
        "durations": (FastSurvivalSVM(random_state=0), {"rank_ratio": [0.0, 1.0]}),
        "booster": (
            GradientBoostingSurvivalAnalysis(n_estimators=20, random_state=0),
            {"loss": ["coxph", "squared"]},
        ),
        "uno": (
            as_concordance_index_ipcw_scorer(CoxPHSurvivalAnalysis(), tau=2),
            {"estimator__alpha": [1, 99]},
        ),
    }[name]
    ours, reasons = compare(*case(estimator, grid, (XR, y), return_train_score=True))
    assert bool(reasons) == (name == "uno")
    assert ours.cv_results_["mean_test_score"].min() > 0.7
