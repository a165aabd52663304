"""Users' own estimators, on several targets."""

import inspect

import numpy as np
import pytest
from catboost import CatBoostClassifier, CatBoostRegressor
from lightgbm import LGBMClassifier, LGBMRegressor
from sklearn.base import clone, is_classifier
from sklearn.compose import TransformedTargetRegressor
from sklearn.cross_decomposition import PLSRegression
from sklearn.decomposition import PCA
from sklearn.ensemble import (
    ExtraTreesClassifier,
    GradientBoostingRegressor,
    HistGradientBoostingClassifier,
    RandomForestRegressor,
)
from sklearn.linear_model import LogisticRegression, Ridge, RidgeClassifier, SGDClassifier
from sklearn.metrics import get_scorer
from sklearn.model_selection import GridSearchCV, KFold, ParameterGrid
from sklearn.multiclass import OneVsRestClassifier
from sklearn.multioutput import ClassifierChain, MultiOutputClassifier, MultiOutputRegressor, RegressorChain
from sklearn.neighbors import KNeighborsClassifier, KNeighborsRegressor
from sklearn.neural_network import MLPClassifier
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVR
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor
from sklearn.utils import all_estimators
from xgboost import XGBClassifier, XGBRegressor

import riskgraph as rg
from riskgraph.describe.data.targets import SEVERAL_LABELS, SEVERAL_NUMBERS
from riskgraph.describe.models.matrix_targets import check_takes_matrix
from riskgraph.errors import InputError

RANDOM = np.random.default_rng(0)
# Rounded, so that neighbours tie.
X = RANDOM.normal(size=(60, 3)).round()
NUMBERS = X + RANDOM.normal(size=X.shape)
LABELS = (NUMBERS > 0).astype(int)
SEEDED = {"random_state": 0}
CATBOOST = {"random_seed": 0, "verbose": 0, "allow_writing_files": False, "thread_count": 1, "depth": 2}
LIGHTGBM = SEEDED | {"min_child_samples": 3, "verbose": -1, "n_jobs": 1}
XGBOOST = SEEDED | {"n_jobs": 1}
NEIGHBOURS = {"n_neighbors": [1, 4, 9], "weights": ["uniform", "distance"]}
SIZES = {"n_estimators": [2, 5], "max_depth": [2, None]}
ROUNDS = {"estimator__n_estimators": [2, 5]}


def name_of(value):
    held = getattr(value, "estimator", None)
    return (
        type(value).__name__ + (type(held).__name__ if held is not None else "")
        if hasattr(value, "fit")
        else ""
    )


@pytest.mark.parametrize(
    ("estimator", "grid", "has_path"),
    [
        (KNeighborsRegressor(), NEIGHBOURS, True),
        (KNeighborsClassifier(), NEIGHBOURS, True),
        (RandomForestRegressor(**SEEDED), SIZES, True),
        (ExtraTreesClassifier(**SEEDED), SIZES, True),
        (DecisionTreeClassifier(**SEEDED), {"max_depth": [1, 3]}, True),
        (XGBClassifier(**XGBOOST), {"n_estimators": [2, 5]}, True),
        (MultiOutputClassifier(LGBMClassifier(**LIGHTGBM)), ROUNDS, True),
        (MultiOutputRegressor(GradientBoostingRegressor(**SEEDED)), ROUNDS, True),
        *(
            pytest.param(*each, False, marks=pytest.mark.slow)
            for each in [
                (MultiOutputRegressor(SVR()), {"estimator__C": [0.1, 1]}),
                (PLSRegression(), {"n_components": [1, 2]}),
                (ClassifierChain(LogisticRegression()), {"estimator__C": [0.1, 1]}),
                (OneVsRestClassifier(LogisticRegression()), {"estimator__C": [0.1, 1]}),
                (
                    TransformedTargetRegressor(Ridge(), transformer=StandardScaler()),
                    {"regressor__alpha": [1, 9]},
                ),
                (RidgeClassifier(), {"fit_intercept": [True, False]}),
            ]
        ),
    ],
    ids=name_of,
)
def test_each_split_has_the_risk_that_scikit_learn_gives(estimator, grid, has_path, client):
    y, scorers = (LABELS, ["f1_micro", "roc_auc"]) if is_classifier(estimator) else (NUMBERS, ["r2"])
    if isinstance(estimator, XGBClassifier):  # scikit-learn's scorer takes its labels for two classes
        scorers = scorers[:1]
    fitted = [
        [(clone(estimator).set_params(**each).fit(X[train], y[train]), test) for each in ParameterGrid(grid)]
        for train, test in KFold(2).split(X)
    ]
    for name in scorers:
        run = rg.evaluate(
            rg.Data(X, y), rg.Grid(estimator, grid), estimate=KFold(2), loss=name, client=client
        )
        expected = [[1 - get_scorer(name)(each, X[test], y[test]) for each, test in own] for own in fitted]
        np.testing.assert_allclose(np.sort(run.risk), np.sort(expected), rtol=1e-5)
    assert run.fits["by_path"].all() or not has_path


@pytest.mark.parametrize(
    "estimator",
    [
        MultiOutputRegressor(LGBMRegressor(subsample=0.7, subsample_freq=1, **LIGHTGBM)),
        XGBClassifier(**XGBOOST),
        MLPClassifier((4,), learning_rate_init=0.05, **SEEDED),
        *(
            pytest.param(each, marks=pytest.mark.slow)
            for each in [
                XGBRegressor(**XGBOOST),
                MultiOutputRegressor(XGBRegressor(subsample=0.7, **XGBOOST)),
                MultiOutputClassifier(HistGradientBoostingClassifier(min_samples_leaf=3, **SEEDED)),
                MultiOutputClassifier(SGDClassifier("log_loss", alpha=0.1, **SEEDED)),
                CatBoostClassifier(loss_function="MultiLogloss", **CATBOOST),
            ]
        ),
    ],
    ids=name_of,
)
def test_stages_take_one_pass_and_match_a_fit_for_each_iteration(estimator, client):
    y, loss = (LABELS, ["log", "hamming"]) if is_classifier(estimator) else (NUMBERS, ["squared"])
    data, stages = rg.Data(X, y, weights=1 + np.arange(60) % 3), rg.Stages(estimator, 6, every=2, patience=6)
    shared, plain = (
        rg.evaluate(data, stages, select=rg.Holdout(), loss=loss, share=share, client=client)
        for share in (True, False)
    )
    np.testing.assert_allclose(shared.selection_risk, plain.selection_risk, rtol=1e-6)
    assert shared.fits["by_path"].any()
    assert not any("path" in code or "fail" in code for code in shared.notices.code)
    assert shared.load_model().predict(X).shape == y.shape


def test_patience_under_a_loss_of_labels_lasts_while_the_probabilities_improve(client):
    rare = (X > 0).astype(int)
    slow = MultiOutputClassifier(LGBMClassifier(learning_rate=0.02, **LIGHTGBM))
    run = rg.evaluate(rg.Data(X, rare), rg.Stages(slow, 60, patience=2), select=rg.Holdout(), client=client)
    assert run.load_model().predict(X).tolist() == rare.tolist()


@pytest.mark.parametrize(
    ("estimator", "y", "way_out"),
    [
        (rg.prepared(SVR()), NUMBERS, r"MultiOutputRegressor\(SVR"),
        (rg.Stages(LGBMClassifier()), LABELS, r"MultiOutputClassifier\(LGBMClassifier"),
        (GridSearchCV(SVR(), {"C": [1]}), NUMBERS, r"MultiOutputRegressor\(SVR"),
        (CatBoostRegressor(), NUMBERS, "loss_function='MultiRMSE'"),
    ],
)
def test_an_estimator_of_one_target_is_refused(estimator, y, way_out):
    with pytest.raises(InputError, match=way_out):
        rg.plan(rg.Data(X, y), estimator, select=rg.KFold(2))


def test_a_wrapper_whose_estimator_takes_no_weights_is_fitted_without(client):
    data = rg.Data(X, NUMBERS, weights=1 + np.arange(60) % 3)
    models = {"each": MultiOutputRegressor(KNeighborsRegressor()), "chain": RegressorChain(Ridge())}
    run = rg.evaluate(data, models, select=rg.KFold(2), refit="all", client=client)
    assert run.notices.set_index("code").message["unweighted_fit"].startswith("'each' cannot")
    weighted = RegressorChain(Ridge()).fit(X, NUMBERS, sample_weight=data.weights)
    np.testing.assert_allclose(run.load_model("chain").predict(X), weighted.predict(X))


def every_estimator(task, tree):
    for _, kind in all_estimators(task):
        inner = {"estimator": tree, "estimators": [("tree", tree)], "final_estimator": tree}
        yield kind(**{name: inner[name] for name in inspect.signature(kind).parameters if name in inner})


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("kind", [SEVERAL_NUMBERS, SEVERAL_LABELS], ids=lambda kind: kind.name)
def test_nothing_that_takes_a_matrix_is_refused(kind):
    y, tree = (
        (LABELS, DecisionTreeClassifier()) if kind is SEVERAL_LABELS else (NUMBERS, DecisionTreeRegressor())
    )
    refused = []
    for estimator in [
        *every_estimator(kind.estimator_type, tree),
        TransformedTargetRegressor(SVR(), transformer=PCA(1)),
    ]:
        try:
            check_takes_matrix("models", estimator, kind)
        except InputError:
            refused.append(estimator)
    assert len(refused) > 15
    for estimator in refused:
        with pytest.raises((ValueError, NotImplementedError)):
            estimator.fit(np.abs(X), y)
