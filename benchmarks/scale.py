"""Time and memory at a size and at ten times it. Run `python benchmarks/scale.py [NAME ...]`.

Each measurement has a process of its own, so that its peak memory is the driver's alone.
"""

import json
import resource
import subprocess
import sys
import tempfile
import time

import numpy as np
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.linear_model import Ridge
from sklearn.naive_bayes import GaussianNB

import riskgraph as rg


class Constant(RegressorMixin, BaseEstimator):
    def __init__(self, value=0.0, seconds=0.0):
        self.value, self.seconds = value, seconds

    def fit(self, X, y):
        time.sleep(self.seconds)
        return self

    def predict(self, X):
        return np.full(len(X), self.value)


def line(rows, columns):
    random = np.random.default_rng(0)
    X = random.normal(size=(rows, columns))
    return X, X.sum(axis=1) + random.normal(size=rows)


def many_rows(size):
    X, y = line(size, 20)
    priors = [(share, 1 - share) for share in np.linspace(0.1, 0.9, 20)]  # no shared path serves these
    return rg.Data(X, y > 0), rg.Grid(GaussianNB(), {"priors": priors}), rg.KFold(5)


def many_fits(size):
    grid = rg.Grid(Constant(), {"value": np.linspace(0, 1, size // 50)})
    return rg.Data(*line(100, 3)), grid, rg.KFold(10, repeats=5)


def leave_one_out(size):
    return rg.Data(*line(size, 20)), rg.Grid(Ridge(), {"alpha": [0.1, 1, 10]}), rg.LeaveOneOut()


def many_candidates(size):
    return rg.Data(*line(34_000, 100)), rg.Grid(Ridge(), {"alpha": np.geomspace(1, 1e4, size)}), rg.KFold(5)


STUDIES = {
    "rows": (many_rows, 1_000_000),
    "fits": (many_fits, 100_000),
    "leave-one-out": (leave_one_out, 20_000),
    "candidates": (many_candidates, 2000),
}


def measure(name, size):
    data, grid, scheme = STUDIES[name][0](size)
    with tempfile.TemporaryDirectory() as store:
        marks = [time.perf_counter()]
        rg.plan(data, grid, estimate=scheme)
        marks.append(time.perf_counter())
        rg.evaluate(data, grid, estimate=scheme, store=store, progress=False)
        marks.append(time.perf_counter())
        rg.open(store).risk.mean()
        marks.append(time.perf_counter())
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    print(json.dumps([*np.diff(marks), peak / 1e9]))


def grow(name):
    results = []
    for size in (STUDIES[name][1] // 10, STUDIES[name][1]):
        command = [sys.executable, __file__, "--measure", name, str(size)]
        results.append(json.loads(subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout))
        print(
            "{}, {:,}: plan {:.1f} s, run {:.1f} s, open {:.2f} s, peak {:.2f} GB".format(
                name, size, *results[-1]
            )
        )
    ratios = np.divide(results[1], results[0])
    print(f"  ten times the size: {ratios[1]:.1f}x the time, {ratios[3]:.1f}x the memory", flush=True)


if __name__ == "__main__":
    if sys.argv[1:2] == ["--measure"]:
        measure(sys.argv[2], int(sys.argv[3]))
    else:
        for name in sys.argv[1:] or STUDIES:
            grow(name)
