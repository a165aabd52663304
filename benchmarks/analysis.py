"""The time that a finished run takes to answer, at a number of candidates and at ten times it.

    python benchmarks/analysis.py [NAME ...]

The peer is a plain loop of scipy's paired t-test over the same pairs. It does less: no correction for shared
training rows, no adjustment for the number of pairs and, beside `contenders`, no resampling. It is timed on a
sample of the pairs, and scaled to all of them. Times are CPU seconds, and leave out the fits.

The case "scores" times each score of five classes instead: `print(run)`, and the same estimates and tests
made afresh from the predictions.
"""

import argparse
import math
import time
from functools import partial
from itertools import combinations, islice

import numpy as np
from scipy import stats
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.datasets import make_classification
from sklearn.naive_bayes import GaussianNB
from threadpoolctl import threadpool_limits

import riskgraph as rg

ROWS = 400
PAIRS_TIMED = 1_000
SCORES = ("roc_auc", "roc_auc_ovr", "roc_auc_ovr_weighted", "roc_auc_ovo", "average_precision", "f1_macro")


class Noisy(RegressorMixin, BaseEstimator):
    """The first column, with an error of its own. Higher numbers err more, so many candidates are close."""

    def __init__(self, number=0):
        self.number = number

    def fit(self, X, y):
        return self

    def predict(self, X):
        return X[:, 0] + (0.3 + self.number / 2000) * np.sin(X[:, 1] * (100 + self.number))


def study(candidates, **schemes):
    random = np.random.default_rng(0)
    X = random.normal(size=(ROWS, 2))
    data = rg.Data(X, X[:, 0] + random.normal(size=ROWS))
    return rg.evaluate(data, rg.Grid(Noisy(), {"number": list(range(candidates))}), **schemes)


# What is asked, of a run by which scheme, and the smaller number of candidates.
CASES = {
    "compare, folds": (rg.Run.compare, {"estimate": rg.KFold(5, repeats=2)}, 150),
    "compare, hold-out": (rg.Run.compare, {"estimate": rg.Holdout(0.5)}, 150),
    "contenders": (rg.Run.contenders, {"select": rg.KFold(5)}, 80),
}


def seconds(work, *arguments):
    start = time.process_time()
    work(*arguments)
    return time.process_time() - start


def peer_seconds(candidates):
    """The cost of scipy's test does not depend on the values, and hardly on their number."""
    risks = np.random.default_rng(0).random((candidates, 10))
    pairs = list(islice(combinations(risks, 2), PAIRS_TIMED))
    return seconds(lambda: [stats.ttest_rel(a, b) for a, b in pairs]) * math.comb(candidates, 2) / len(pairs)


def time_scores():
    data = rg.Data(*make_classification(10_000, n_informative=6, n_classes=5, random_state=0))
    models = rg.Grid(GaussianNB(), {"var_smoothing": [1e-9, 1, 10]})
    print("\n| Scheme | Score | `print(run)` | Afresh |\n" + "|---" * 4 + "|")
    for scheme in (rg.Holdout(), rg.KFold(5)):
        by_log = rg.evaluate(data, models, estimate=scheme, loss="log")
        for score in SCORES:
            run = rg.evaluate(data, models, estimate=scheme, loss=score)
            with threadpool_limits(1):
                printed = seconds(str, run)
                afresh = seconds(partial(by_log.estimate, loss=score)) + seconds(
                    partial(by_log.compare, loss=score)
                )
            print(f"| {scheme} | {score} | {printed:.3f} s | {afresh:.3f} s |", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("names", nargs="*", default=[""], help="run the cases whose name has one of these")
    names = parser.parse_args().names
    print("| Question | Candidates | Pairs | riskgraph | Loop of `ttest_rel` | Times as fast |")
    print("|---" * 6 + "|")
    for name, (question, schemes, smaller) in CASES.items():
        for candidates in (smaller, 10 * smaller) if any(part in name for part in names) else ():
            run = study(candidates, **schemes)
            with threadpool_limits(1):
                ours, theirs = seconds(question, run), peer_seconds(candidates)
            cells = f"{candidates:,} | {math.comb(candidates, 2):,} | {ours:.3f} s | {theirs:,.1f} s"
            print(f"| {name} | {cells} | {theirs / ours:,.0f} |", flush=True)
    if any(part in "scores" for part in names):
        time_scores()


if __name__ == "__main__":
    main()
