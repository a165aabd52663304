"""Costs that must not grow faster than the job, at a size and at ten times it.

Run `python benchmarks/growth.py [blocks] [model] [store]`. `analysis.py` does the same for comparisons.
"""

import subprocess
import sys
import tempfile
import time

import numpy as np
from sklearn.linear_model import Ridge

import riskgraph as rg
from scale import Constant, line

# In a process of its own, so that the peak is the driver's for this model alone.
LARGE_MODEL = """
import resource, sys, tempfile
import numpy as np
from sklearn.dummy import DummyRegressor
import riskgraph as rg

class Large(DummyRegressor):
    def fit(self, X, y):
        self.table_ = np.random.default_rng(0).random(int(self.constant) // 8 if len(X) == 100 else 1)
        return super().fit(X, y)

def peak(size):
    X = np.arange(100.0)[:, None]
    with tempfile.TemporaryDirectory() as store:
        rg.evaluate(rg.Data(X, X[:, 0] / 7), Large(constant=size), select=rg.KFold(3), store=store)
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)

before = peak(8)
print(peak(int(sys.argv[1])) - before)
"""


def seconds(function, heats=5):
    taken = []
    for heat in range(heats):
        started = time.perf_counter()
        function(heat)
        taken.append(time.perf_counter() - started)
    return np.median(taken)


def blocks():
    def planning(count):
        data = rg.Data(*line(10 * count, 3), time=np.arange(10 * count))
        return seconds(
            lambda _: rg.plan(data, Constant(), select=rg.SameFolds(), estimate=rg.Sequential(every=10))
        )

    small, large = planning(150), planning(1500)
    print(f"Planning 150 and 1,500 blocks of time: {small:.3f} s and {large:.2f} s, {large / small:.0f}x")


def model():
    for size in (40_000_000, 400_000_000):
        rise = int(
            subprocess.run(
                [sys.executable, "-c", LARGE_MODEL, str(size)], stdout=subprocess.PIPE, check=True
            ).stdout
        )
        print(f"A final model of {size / 1e6:.0f} MB raises the driver's peak by {rise / size:.1f}x its size")


def store():
    data, alphas = rg.Data(*line(100, 3)), iter(range(1, 10_000))

    def small_run(folder):
        rg.evaluate(data, Ridge(next(alphas)), estimate=rg.Holdout(), store=folder)

    with tempfile.TemporaryDirectory() as full:
        runs = 0
        for size in (300, 3000):
            for _ in range(size - runs):
                small_run(full)
            runs = size + 15
            with tempfile.TemporaryDirectory() as scratch:
                empty = seconds(lambda heat, scratch=scratch: small_run(f"{scratch}/{heat}"), 15)
            taken = seconds(lambda _: small_run(full), 15)
            print(
                f"A small run in a store of {size:,} runs: {taken:.3f} s, {taken / empty:.1f}x an empty one's"
            )


if __name__ == "__main__":
    known = {each.__name__: each for each in (blocks, model, store)}
    for name in sys.argv[1:] or known:
        known[name]()
