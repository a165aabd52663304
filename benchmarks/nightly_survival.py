"""How often the nightly job alarms on a growing cohort, whose follow-up lengthens every night.

python benchmarks/nightly_survival.py [COHORTS]

Four rows enter each day, and a model is promoted on day 150. A year of nights follows, one every 30 days,
with no refits. In a broken cohort, the rows that enter after the promotion have no link to their features.
"""

import sys
import tempfile
from types import SimpleNamespace

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, clone
from sklearn.ensemble import RandomForestRegressor
from sklearn.linear_model import PoissonRegressor

import riskgraph as rg
from riskgraph.compute.engine.cluster import ThisProcess
from riskgraph.use.nightly.job import Settings
from riskgraph.use.nightly.night import _answers
from riskgraph.use.nightly.promotion import pinned
from riskgraph.use.nightly.state import State

A_DAY, PROMOTED, EVERY, NIGHTS = 4, 150, 30, 12


class ConstantHazard(BaseEstimator):
    def __init__(self, rate=None):
        self.rate = rate

    def fit(self, X, y):
        event, days = (y[name] for name in y.dtype.names)
        self.rate_ = clone(self.rate).fit(np.asarray(X), event / days, sample_weight=days)
        return self

    def predict(self, X):
        return self.rate_.predict(np.asarray(X))

    def survival_at(self, X, times):
        return np.exp(-np.outer(self.predict(X), times))


LINEAR = ConstantHazard(PoissonRegressor(alpha=1e-6, solver="newton-cholesky"))
FOREST = ConstantHazard(RandomForestRegressor(20, min_samples_leaf=5, max_features=2, random_state=0))
# The model, the study's loss, whether it is tested in time order, and the mean days until a row is lost.
STUDIES = {
    "curves, 5 folds": (LINEAR, "integrated_brier", False, 600),
    "curves, time order, many lost": (LINEAR, "integrated_brier", True, 150),
    "a forest's risk scores, 5 folds": (FOREST, "concordance", False, 600),
}


def cohort(seed, today, is_broken, is_dated, days_to_loss):
    random, entry = np.random.default_rng(seed), np.arange(PROMOTED + EVERY * NIGHTS).repeat(A_DAY)
    X, unseen = random.normal(size=(len(entry), 4)), random.normal(size=len(entry))
    effect = np.where(is_broken & (entry >= PROMOTED), unseen, X[:, 0])
    event = np.ceil(random.exponential(150 * np.exp(-effect)))
    end = np.minimum(np.ceil(random.exponential(days_to_loss, len(entry))), today - entry)
    rows = entry < today
    return rg.Data(
        pd.DataFrame(X[rows], columns=list("abcd")),
        np.minimum(event, end)[rows],
        event=(event <= end)[rows],
        time=entry[rows] if is_dated else None,
    )


def days_to_alarm(run, store, table):
    """From the promotion; infinite if there is none."""
    job = SimpleNamespace(settings=Settings(), execution=SimpleNamespace(store=store))
    record, rows = pinned(run)
    for days in range(0, EVERY * NIGHTS + 1, EVERY):
        record, rows = _answers(job, State(0, record, rows), table(PROMOTED + days), None, run, run, [])
        if record["alarms"]:
            return days
    return np.inf


def simulate(study, seed):
    """The days to an alarm in a healthy cohort, and in a broken one."""
    model, loss, *kind = STUDIES[study]
    schemes = {"select": rg.SameFolds(), "estimate": rg.Sequential(5) if kind[0] else rg.KFold(5)}
    data = cohort(seed, PROMOTED, False, *kind)
    run = rg.evaluate(data, {"model": model}, loss=loss, client=ThisProcess(), progress=False, **schemes)
    with tempfile.TemporaryDirectory() as store:
        return [
            days_to_alarm(
                run, store, lambda today, is_broken=is_broken: cohort(seed, today, is_broken, *kind)
            )
            for is_broken in (False, True)
        ]


if __name__ == "__main__":
    cohorts = int(sys.argv[1]) if len(sys.argv) > 1 else 60
    print("| Study | Healthy, with an alarm | Broken, with an alarm | Median days to it |\n|---|---|---|---|")
    for study in STUDIES:
        healthy, broken = np.transpose([simulate(study, seed) for seed in range(cohorts)])
        shares = (f"{np.isfinite(each).mean():.0%}" for each in (healthy, broken))
        print(f"| {study} | {' | '.join(shares)} | {np.median(broken):g} |", flush=True)
