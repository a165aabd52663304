"""rg.GridSearchCV beside scikit-learn's on eleven ordinary flat grids: 5 folds, two warm workers each.

Run `python benchmarks/grids.py [NAME ...]`; `--help` lists the names. Each time includes the refit, and is
the median of several, taken in turns. The script fails unless all the scores agree.
"""

import argparse
from functools import partial
from pathlib import Path
from typing import NamedTuple

import joblib
import numpy as np
import pandas as pd
from lightgbm import LGBMClassifier
from scipy.stats import gmean
from sklearn.compose import ColumnTransformer
from sklearn.datasets import load_digits
from sklearn.decomposition import PCA
from sklearn.ensemble import HistGradientBoostingRegressor, RandomForestClassifier
from sklearn.linear_model import ElasticNet, LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.neighbors import KNeighborsClassifier
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.svm import SVC
from sklearn.tree import DecisionTreeClassifier
from xgboost import XGBClassifier

import riskgraph as rg
from speed import WORKERS, parse, quietly, timed, warm_up, warm_workers

TABLES = Path(__file__).parents[2] / "shared/data"


class Search(NamedTuple):
    title: str
    table: object
    model: object
    grid: dict
    scoring: str | None = None
    steps: tuple = ()


def bank():
    table = pd.read_csv(TABLES / "bank.csv", sep=";")
    return table.drop(columns=["y", "duration"]), (table["y"] == "yes").astype(int)


def adult():
    table = pd.read_parquet(TABLES / "large/adult.parquet")
    return table.drop(columns="high_income"), table["high_income"]


def bikes():
    table = pd.read_csv(TABLES / "hour.csv").sample(frac=1, random_state=0)
    X = table.drop(columns=["instant", "dteday", "casual", "registered", "cnt"])
    return X.astype(dict.fromkeys(["season", "mnth", "hr", "weekday", "weathersit"], "category")), table[
        "cnt"
    ]


def wine():
    table = pd.read_csv(TABLES / "winequality-white.csv", sep=";")
    return table.drop(columns="quality"), (table["quality"] >= 6).astype(int)


def digits():
    return load_digits(return_X_y=True)


# The boosters have one thread, or scikit-learn's workers would fight over the cores and flatter riskgraph.
SEARCHES = {
    "forest": Search(
        "Random forest: depth, leaf size",
        bank,
        RandomForestClassifier(random_state=0),
        {"max_depth": [5, 10, 20, None], "min_samples_leaf": [1, 2, 4]},
        "roc_auc",
    ),
    "tree": Search(
        "Decision tree: depth, split size, leaf size",
        bank,
        DecisionTreeClassifier(random_state=0),
        {"max_depth": [3, 5, 10, 20, None], "min_samples_split": [2, 5, 10], "min_samples_leaf": [1, 2, 5]},
    ),
    "elastic-net": Search(
        "Elastic net: alpha, l1_ratio",
        bikes,
        ElasticNet(max_iter=5000),
        {"alpha": [0.001, 0.01, 0.1, 1, 10], "l1_ratio": [0.1, 0.3, 0.5, 0.7, 0.9]},
        "neg_root_mean_squared_error",
    ),
    "lightgbm": Search(
        "LightGBM: leaves, learning rate, leaf size",
        adult,
        LGBMClassifier(random_state=0, verbose=-1, n_jobs=1),
        {"num_leaves": [15, 31, 63], "learning_rate": [0.05, 0.1], "min_child_samples": [20, 50]},
        "roc_auc",
    ),
    "svc": Search(
        "SVC: C, gamma", digits, SVC(), {"C": [0.1, 1, 10, 100], "gamma": ["scale", 0.001, 0.01, 0.1]}
    ),
    "mlp": Search(
        "MLP: layers, alpha",
        wine,
        MLPClassifier(max_iter=100, random_state=0),
        {"hidden_layer_sizes": [(50,), (100,), (50, 25)], "alpha": [1e-4, 1e-2]},
    ),
    "logistic": Search(
        "Logistic regression: C, class weights",
        adult,
        LogisticRegression(max_iter=1000),
        {"C": [0.001, 0.01, 0.1, 1, 10, 100], "class_weight": [None, "balanced"]},
        "f1",
    ),
    "knn": Search(
        "k-NN: k, weights, p",
        wine,
        KNeighborsClassifier(),
        {"n_neighbors": [3, 5, 7, 11, 15, 21], "weights": ["uniform", "distance"], "p": [1, 2]},
    ),
    "histogram": Search(
        "Histogram boosting: learning rate, depth, penalty",
        bikes,
        HistGradientBoostingRegressor(random_state=0),
        {"learning_rate": [0.05, 0.1], "max_depth": [3, 6, None], "l2_regularization": [0, 1]},
        "neg_mean_absolute_error",
    ),
    "xgboost": Search(
        "XGBoost: rounds, depth, learning rate, subsample",
        bank,
        XGBClassifier(random_state=0, n_jobs=1),
        {
            "n_estimators": [100, 200],
            "max_depth": [3, 5, 7],
            "learning_rate": [0.05, 0.1],
            "subsample": [0.8, 1.0],
        },
        "roc_auc",
    ),
    "pca": Search(
        "PCA, then logistic regression: components, C",
        digits,
        LogisticRegression(max_iter=1000),
        {"pca__n_components": [10, 20, 30, 45, 60], "C": [0.01, 0.1, 1, 10, 100]},
        steps=(("pca", PCA(random_state=0)),),
    ),
}


def pipeline(search, X):
    """A scaler for a table of numbers, and otherwise a ColumnTransformer that also encodes the rest."""
    prepare = StandardScaler()
    if isinstance(X, pd.DataFrame) and len(numbers := list(X.select_dtypes("number"))) < X.shape[1]:
        prepare = ColumnTransformer(
            [
                ("numbers", prepare, numbers),
                ("levels", OneHotEncoder(handle_unknown="ignore"), [c for c in X if c not in numbers]),
            ]
        )
        if isinstance(search.model, HistGradientBoostingRegressor):  # it takes no sparse rows
            prepare.set_params(sparse_threshold=0)
    return Pipeline([("prepare", prepare), *search.steps, ("model", search.model)])


def contestants(search, X):
    grid = {name if "__" in name else f"model__{name}": values for name, values in search.grid.items()}
    return [
        partial(kind, pipeline(search, X), grid, scoring=search.scoring, n_jobs=WORKERS)
        for kind in (rg.GridSearchCV, GridSearchCV)
    ]


def heat(makers, X, y):
    """Each contestant's seconds, once."""
    seconds, (ours, theirs) = zip(*(timed(make().fit, X, y) for make in makers), strict=True)
    assert ours.run_ is not None, "scikit-learn made both searches"
    for name in (f"split{split}_test_score" for split in range(ours.n_splits_)):
        scores = ours.cv_results_[name], theirs.cv_results_[name]
        np.testing.assert_allclose(*scores, rtol=1e-7, equal_nan=False, err_msg=name)
    return seconds


def compare(search, client, heats):
    X, y = search.table()
    makers = contestants(search, X)
    for make in makers:
        make(cv=2).set_params(param_grid={}).fit(X[:500], y[:500])
    client.run(warm_up, pipeline(search, X), (X[:500], y[:500]))
    ours, theirs = np.median([heat(makers, X, y) for _ in range(heats)], axis=0)
    print(
        f"{search.title}: {theirs / ours:.2f}x; riskgraph {ours:.1f} s, scikit-learn {theirs:.1f} s",
        flush=True,
    )
    return theirs / ours


def main():
    quietly()
    options = parse(argparse.ArgumentParser(description=__doc__), list(SEARCHES))
    with warm_workers(WORKERS if joblib.cpu_count() > WORKERS else None) as client:
        ratios = [compare(SEARCHES[name], client, options.heats) for name in options.names]
    print(f"Geometric mean of {len(ratios)}: {gmean(ratios):.2f}x; the least is {min(ratios):.2f}x")


if __name__ == "__main__":
    main()
