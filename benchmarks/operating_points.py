"""Whether a Threshold's target is met on new rows, and whether its intervals hold the kept model's rates.

Run `python benchmarks/operating_points.py [--sets N]`. Nothing is timed.
"""

import argparse
import warnings

import numpy as np
import pandas as pd
from lightgbm import LGBMClassifier
from scipy.special import expit
from sklearn.linear_model import LogisticRegression

import riskgraph as rg
from riskgraph.compute.engine.cluster import ThisProcess

ROWS, NEW_ROWS, GROUP_SIZE = 1500, 30_000, 10
TARGETS = {"recall": 0.7, "precision": 0.5, "top": 0.1}
RATES = ["recall", "precision", "share_flagged"]
LINEAR = rg.Grid(LogisticRegression(), {"C": [0.1, 1]})
BOOSTER = rg.Stages(LGBMClassifier(num_leaves=7, n_jobs=1, verbose=-1), iterations=80, patience=10, every=5)
FOLDS = {"select": rg.SameFolds(), "estimate": rg.KFold(5)}
STUDIES = {
    "5 folds": (LINEAR, FOLDS),
    "5 folds, LightGBM stopped early": (BOOSTER, FOLDS),
    "5 folds, groups": (LINEAR, FOLDS),
    "5 folds, weights": (LINEAR, FOLDS),
    "hold-out": (LINEAR, {"select": rg.KFold(3), "estimate": rg.Holdout(0.2, refit=True)}),
    "backtest": (LINEAR, {"select": rg.SameFolds(), "estimate": rg.Sequential(10)}),
}


def draw(random, rows, study):
    """About one row in six is positive. A group's rows share a part of their features and of their odds."""
    X, shared, known = random.normal(size=(rows, 5)), 0, {}
    if "groups" in study:
        known["groups"] = groups = np.arange(rows) // GROUP_SIZE
        X += 0.7 * random.normal(size=(rows // GROUP_SIZE, 5))[groups]
        shared = random.normal(size=rows // GROUP_SIZE)[groups]
    if "weights" in study:
        known["weights"] = np.exp(0.5 * X[:, 1] + 0.5 * random.normal(size=rows))
    return X, random.random(rows) < expit(X[:, 0] + 0.7 * X[:, 1] + shared - 2), known


def one_study(study, seed):
    """For each target: the rate that it is about on new rows, and whether each rate's interval holds."""
    (search, protocol), random = STUDIES[study], np.random.default_rng(seed)
    (X, y, known), (new, truth, of_new) = draw(random, ROWS, study), draw(random, NEW_ROWS, study)
    models = {name: rg.Threshold(search, **{name: value}) for name, value in TARGETS.items()}
    run = rg.evaluate(rg.Data(X, y, **known), models, refit="all", client=ThisProcess(), **protocol)
    table, weights, found = run.operating_point(), of_new.get("weights", np.ones(NEW_ROWS)), {}
    for place, name in enumerate(TARGETS):
        flagged = run.load_model(name).predict(new)
        actual = weights @ np.transpose([flagged & truth, flagged & truth, flagged])
        actual /= weights @ truth, weights @ flagged, weights.sum()
        low, high = (table.loc[name, [f"{rate}_{side}" for rate in RATES]] for side in ("low", "high"))
        holds = (low.to_numpy() <= actual) & (actual <= high.to_numpy())
        found |= {(name, "on new rows"): actual[place], (name, "covered"): holds[place]}
        found[name, "other two covered"] = np.delete(holds, place).mean()
    return found


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sets", type=int, default=200, help="data sets for each study")
    sets = parser.parse_args().sets
    warnings.simplefilter("ignore")
    means = {
        study: pd.DataFrame([one_study(study, seed) for seed in range(sets)]).mean() for study in STUDIES
    }
    print(pd.DataFrame(means).T.to_string(float_format="{:.1%}".format))
