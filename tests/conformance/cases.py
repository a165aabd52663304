"""Studies of the estimators and data that people have. A new process makes the same ones."""

import itertools
import warnings
from typing import NamedTuple

import numpy as np
import pandas as pd
import polars as pl
import pydantic
from catboost import CatBoostClassifier, CatBoostRegressor
from imblearn.ensemble import BalancedRandomForestClassifier, RUSBoostClassifier
from imblearn.over_sampling import SMOTE
from imblearn.pipeline import make_pipeline as sampling_pipeline
from imblearn.under_sampling import RandomUnderSampler
from lightgbm import LGBMClassifier, LGBMRegressor
from scipy import sparse, stats
from sklearn import compose, ensemble, feature_selection, model_selection, multiclass, preprocessing
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.calibration import CalibratedClassifierCV
from sklearn.feature_extraction import DictVectorizer
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline, make_union
from sklearn.semi_supervised import SelfTrainingClassifier
from sklearn.svm import LinearSVC
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor
from sklearn.utils import all_estimators, get_tags
from xgboost import XGBClassifier, XGBRegressor

import riskgraph as rg

ROWS = 60
FOLDS = model_selection.KFold(2)
RANDOM = np.random.default_rng(0)
# Positive, since some estimators take nothing else.
X = RANDOM.uniform(0.1, 3, (ROWS, 4))
AMOUNTS = X @ [2, 1, 0.5, 0] + RANDOM.uniform(0, 1, ROWS)
THIRDS = np.digitize(AMOUNTS, np.quantile(AMOUNTS, [0.3, 0.6]))
WEIGHTS = RANDOM.uniform(0.2, 4, ROWS)
COLOURS = np.array(["red", "green", "blue"])[(THIRDS + RANDOM.integers(2, size=ROWS)) % 3]
FRAME = pd.DataFrame(X, columns=list("abcd"))
MIXED = FRAME.assign(colour=COLOURS, b=FRAME["b"].mask(np.arange(ROWS) % 7 == 0))

# Few rounds and folds keep the fits quick.
SMALL = {"n_estimators": 3, "max_iter": 4, "cv": 2, "k": 2, "n_quantiles": 10}
SMALL |= {"n_clusters": 2, "max_subpopulation": 20, "max_trials": 5, "random_state": 0}
SMALL |= {"radius": 3, "n_nonzero_coefs": 2, "n_components": 1, "Cs": 2, "percentile": 50}
SMALL |= {"score_func": feature_selection.f_regression}


class Study(NamedTuple):
    X: object
    y: np.ndarray
    weights: np.ndarray | None
    models: dict

    def evaluate(self, **options):
        data = rg.Data(self.X, self.y, weights=self.weights)
        return rg.evaluate(data, self.models, estimate=FOLDS, **options)


def small(estimator):
    settings = estimator.get_params()
    names = settings.keys() & SMALL
    if settings.get("radius") is None:
        names -= {"radius"}
    return estimator.set_params(**{name: SMALL[name] for name in sorted(names)})


def of_scikit_learn(kind):
    """All those that need no argument and take one target and a matrix."""
    found = {}
    for name, make in all_estimators(kind):
        try:
            estimator = make()
            tags = get_tags(estimator)
        except (TypeError, AttributeError):
            continue
        if tags.input_tags.two_d_array and tags.target_tags.single_output and not tags.input_tags.pairwise:
            found[name] = small(estimator)
    return found


class Settings(pydantic.BaseModel):
    power: float = 1
    shift: float = 0
    columns: set[str] = pydantic.Field(default_factory=set)


class Configured(TransformerMixin, BaseEstimator):
    def __init__(self, settings):
        self.settings = settings

    def fit(self, X, y=None):
        return self

    def transform(self, X):
        return np.asarray(X) ** self.settings.power + self.settings.shift


def normal_scores(X):
    return stats.norm.cdf(np.asarray(X))


def classifiers():
    linear, tree = LogisticRegression(), DecisionTreeClassifier(max_depth=2, random_state=0)
    members = [("linear", linear), ("tree", tree)]
    return {
        "vote": ensemble.VotingClassifier(members, voting="soft"),
        "vote with no weights": ensemble.VotingClassifier([*members, ("knn", KNeighborsClassifier())]),
        "stack": ensemble.StackingClassifier(members, cv=2),
        "calibrated": CalibratedClassifierCV(LinearSVC(random_state=0), cv=2),
        "one against the rest": multiclass.OneVsRestClassifier(linear),
        "one against one": multiclass.OneVsOneClassifier(tree),
        "output codes": multiclass.OutputCodeClassifier(tree, random_state=0),
        "self-training": SelfTrainingClassifier(tree),
        "elimination": feature_selection.RFE(tree),
        "elimination by folds": feature_selection.RFECV(tree, cv=2, step=2),
        "grid search": model_selection.GridSearchCV(tree, {"max_depth": [1, 3]}, cv=2),
        "scaled": make_pipeline(preprocessing.MaxAbsScaler(), linear),
        "LightGBM": LGBMClassifier(n_estimators=3, min_child_samples=3, verbose=-1, random_state=0, n_jobs=1),
        "XGBoost": XGBClassifier(n_estimators=3, random_state=0, n_jobs=1),
        "CatBoost": catboost(CatBoostClassifier),
        "SMOTE": sampling_pipeline(SMOTE(k_neighbors=2, random_state=0), linear),
        "undersampling": sampling_pipeline(RandomUnderSampler(random_state=0), tree),
        "balanced forest": BalancedRandomForestClassifier(3, random_state=0),
        "RUSBoost": RUSBoostClassifier(tree, n_estimators=2, random_state=0),
    }


def regressors():
    members = [("linear", Ridge()), ("tree", DecisionTreeRegressor(max_depth=2, random_state=0))]
    penalties = {"alpha": stats.loguniform(0.1, 10)}
    return {
        "vote": ensemble.VotingRegressor(members),
        "stack": ensemble.StackingRegressor(members, cv=2),
        "log target": compose.TransformedTargetRegressor(Ridge(), func=np.log, inverse_func=np.exp),
        "random search": model_selection.RandomizedSearchCV(
            Ridge(), penalties, n_iter=2, cv=2, random_state=0
        ),
        "LightGBM": LGBMRegressor(n_estimators=3, min_child_samples=3, verbose=-1, random_state=0, n_jobs=1),
        "XGBoost": XGBRegressor(n_estimators=3, random_state=0, n_jobs=1),
        "CatBoost": catboost(CatBoostRegressor),
    }


def catboost(make, **settings):
    return make(3, depth=2, random_seed=0, thread_count=1, verbose=0, allow_writing_files=False, **settings)


def transformers():
    steps = {
        name: each for name, each in of_scikit_learn("transformer").items() if hasattr(each, "transform")
    }
    steps |= {
        "union": make_union(steps["PCA"], steps["SelectKBest"]),
        "from a model": feature_selection.SelectFromModel(Ridge()),
        "one by one": feature_selection.SequentialFeatureSelector(Ridge(), n_features_to_select=1, cv=2),
        "scipy.stats": preprocessing.FunctionTransformer(normal_scores),
        "lambda": preprocessing.FunctionTransformer(lambda X: np.asarray(X) ** 2),
        "pydantic": Configured(Settings(power=2, shift=1, columns={"a", "b", "c", "d"})),
        "OneHotEncoder": preprocessing.OneHotEncoder(handle_unknown="ignore"),
        "frames out": preprocessing.StandardScaler().set_output(transform="pandas"),
        "TargetEncoder": preprocessing.TargetEncoder(cv=2, shuffle=False),
    }
    models = {name: make_pipeline(step, Ridge()) for name, step in steps.items()}
    frozen = ensemble.GradientBoostingRegressor(n_estimators=2, random_state=0).fit(X, AMOUNTS)
    return models | {"frozen": FrozenEstimator(frozen)}


def by_columns():
    def encoded(numbers, categories):
        colours = preprocessing.OneHotEncoder(handle_unknown="ignore")
        scaler = preprocessing.StandardScaler()
        return compose.make_column_transformer((scaler, numbers), (colours, categories))

    selector = compose.make_column_selector
    boosting = ensemble.HistGradientBoostingClassifier(max_iter=3, min_samples_leaf=3)
    return {
        "names": make_pipeline(encoded(["a", "c"], ["colour"]), LogisticRegression()),
        "an Index": make_pipeline(encoded(FRAME.columns.drop("b"), ["colour"]), LogisticRegression()),
        "selectors": make_pipeline(encoded(selector("^[ad]$"), selector("colour")), LogisticRegression()),
        "prepared": rg.prepared(LogisticRegression()),
        "native categories": small(boosting),
        "LightGBM": classifiers()["LightGBM"],
        "XGBoost": classifiers()["XGBoost"].set_params(enable_categorical=True),
        "CatBoost": catboost(CatBoostClassifier, cat_features=["colour"]),
    }


def count_tags(frame):
    return np.array([[len(tags)] for tags in frame["tags"]])


def after(step):
    return {"m": make_pipeline(step, LogisticRegression())}


def studies():
    forms = {"array": X, "pandas": FRAME, "polars": pl.from_pandas(FRAME), "sparse": sparse.csr_matrix(X)}
    labels = np.array(["low", "middle", "high"], dtype=object)[THIRDS]
    targets = {"array": THIRDS, "pandas": labels, "polars": THIRDS > 0, "sparse": 2 * THIRDS + 1}
    plain = of_scikit_learn("classifier"), of_scikit_learn("regressor")
    made = {}
    for (form, features), weights in itertools.product(forms.items(), (None, WEIGHTS)):
        name = form if weights is None else f"{form}, weighted"
        models = classifiers(), regressors()
        # scikit-learn's many plain estimators meet each form once, half of them with weights.
        if (weights is None) == (form in ("array", "polars")):
            models = models[0] | plain[0], models[1] | plain[1]
        made[f"classes, {name}"] = Study(features, targets[form], weights, models[0])
        made[f"amounts, {name}"] = Study(features, AMOUNTS, weights, models[1])
    typed = MIXED.astype({"colour": "category"})
    texts = [f"{colour} size{round(row[0])}" for colour, row in zip(COLOURS, X, strict=True)]
    tags = pd.DataFrame({"tags": [set("abcdef"[: 2 + third]) for third in THIRDS]})
    # LightGBM and CatBoost themselves crash the process on polars' categories.
    for_polars = {name: model for name, model in by_columns().items() if name not in ("LightGBM", "CatBoost")}
    return made | {
        "transformers, array": Study(X, AMOUNTS, None, transformers()),
        "transformers, polars, weighted": Study(forms["polars"], AMOUNTS, WEIGHTS, transformers()),
        "columns, pandas": Study(typed, labels, None, by_columns()),
        "columns, pandas, weighted": Study(typed, THIRDS > 0, WEIGHTS, by_columns()),
        "columns, polars": Study(pl.from_pandas(typed), THIRDS, None, for_polars),
        "texts": Study(texts, labels, WEIGHTS, after(TfidfVectorizer())),
        "records": Study(FRAME.to_dict("records"), labels, None, after(DictVectorizer())),
        "sets in cells": Study(tags, labels, None, after(preprocessing.FunctionTransformer(count_tags))),
    }


with warnings.catch_warnings(action="ignore"):  # of estimators that are deprecated
    STUDIES = studies()

# imbalanced-learn's samplers cannot read polars' types.
SAMPLERS = {"SMOTE", "undersampling"}
UNFIT_TRANSFORMERS = {
    *("CCA", "PLSCanonical", "PLSRegression", "PLSSVD"),  # they return the target too
    *("LinearDiscriminantAnalysis", "NeighborhoodComponentsAnalysis"),  # they need classes
    "MissingIndicator",  # it leaves no column
    "OrdinalEncoder",  # the test rows have new values
}
# By study, the models that scikit-learn itself cannot fit. They must fail here too, and no other may.
FAILING = {
    "classes, polars": SAMPLERS,
    "classes, polars, weighted": SAMPLERS,
    "classes, sparse, weighted": {
        *("CategoricalNB", "GaussianNB", "GaussianProcessClassifier", "HistGradientBoostingClassifier"),
        *("LinearDiscriminantAnalysis", "QuadraticDiscriminantAnalysis"),
    },
    "amounts, sparse, weighted": {
        *("ARDRegression", "BayesianRidge", "GaussianProcessRegressor", "HistGradientBoostingRegressor"),
        *("Lars", "LarsCV", "LassoLars", "LassoLarsCV", "LassoLarsIC", "TheilSenRegressor"),
        *("OrthogonalMatchingPursuit", "OrthogonalMatchingPursuitCV", "CCA", "PLSCanonical", "PLSRegression"),
    },
    "transformers, array": UNFIT_TRANSFORMERS,
    "transformers, polars, weighted": UNFIT_TRANSFORMERS,
    "columns, polars": {"selectors"},  # make_column_selector needs pandas
}
