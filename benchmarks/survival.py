"""The presets of survival against scikit-survival's estimators, on the same folds and the same core.

    python benchmarks/survival.py [TABLE ...]

Each side chooses among a like grid, by the same nested cross-validation. Ratios are riskgraph's over
scikit-survival's: above 1 is better for the concordance, and below 1 for the Brier score and the time.
"""

import sys
import time

import numpy as np
import pandas as pd
from sksurv import datasets
from sksurv.ensemble import GradientBoostingSurvivalAnalysis, RandomSurvivalForest
from sksurv.linear_model import CoxPHSurvivalAnalysis
from sksurv.util import Surv

import riskgraph as rg
from riskgraph.compute.engine.cluster import ThisProcess

LOSSES = ["integrated_brier", "concordance"]
PEERS = {
    "linear": rg.Grid(CoxPHSurvivalAnalysis(), {"alpha": [10_000, 1000, 100, 10, 1, 0.1]}),
    "forest": rg.Grid(RandomSurvivalForest(), {"min_samples_leaf": [15, 5]}),
    "boosting": rg.Grid(
        GradientBoostingSurvivalAnalysis(), {"max_depth": [2, 4], "n_estimators": [10, 25, 50, 100, 200]}
    ),
}


def simulated(rows=1500):
    """A product, a wave and a step in the log of the hazard."""
    rng = np.random.default_rng(0)
    X = rng.normal(size=(rows, 8))
    risk = 0.7 * X[:, 0] * X[:, 1] + np.sin(2 * X[:, 2]) + (X[:, 3] > 0) + 0.5 * X[:, 4]
    ends, leaves = rng.exponential(np.exp(-risk)) ** 0.7, rng.exponential(2, rows)
    return X, Surv.from_arrays(ends <= leaves, np.minimum(ends, leaves))


def flchain(rows=1500):
    """Without the cause of death, which gives the event away. All its rows would take the peers hours."""
    X, y = datasets.load_flchain()
    kept = np.random.default_rng(0).choice(len(y), rows, replace=False)
    return X.drop(columns="chapter").iloc[kept], y[kept]


TABLES = {
    "gbsg2": datasets.load_gbsg2,
    "whas500": datasets.load_whas500,
    "veterans": datasets.load_veterans_lung_cancer,
    "breast_cancer": datasets.load_breast_cancer,
    "aids": datasets.load_aids,
    "flchain": flchain,
    "simulated": simulated,
}


def measure(data, model):
    began = time.process_time()
    schemes = {"select": rg.SameFolds(), "estimate": rg.KFold(4)}
    run = rg.evaluate(data, {"model": model}, loss=LOSSES, client=ThisProcess(), **schemes)
    seconds = time.process_time() - began
    brier, discordance = (run.estimate(loss=loss).loc["model", "risk"] for loss in LOSSES)
    return pd.Series({"concordance": 1 - discordance, "brier": brier, "seconds": seconds})


def main(names):
    for name in names:
        data, lines = rg.Data(*TABLES[name]()), {}
        for preset, peer in PEERS.items():
            ours, theirs = measure(data, preset), measure(data, rg.prepared(peer))
            lines[name, preset] = pd.concat([ours, (ours / theirs).add_suffix(" ratio")])
        print(pd.DataFrame(lines).T.round(3).to_string(), flush=True)


if __name__ == "__main__":
    main(sys.argv[1:] or TABLES)
