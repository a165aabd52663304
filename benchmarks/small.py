"""What a newcomer tries first, with no client, beside scikit-learn doing the same.

Run `python benchmarks/small.py [calls] [script] [show] [penguins] [--table PATH]`.
The two sides take turns, and each time is a median.
"""

import argparse
import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

COMMAND = Path(sys.executable).with_name("riskgraph")
PENGUINS = Path(__file__).parents[2] / "shared/data/penguins.csv"
PRESETS = ["baseline", "linear", "forest", "boosting"]

FIVE_FITS = """
from sklearn.datasets import load_breast_cancer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import KFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
X, y = load_breast_cancer(return_X_y=True)
model, folds = make_pipeline(StandardScaler(), LogisticRegression()), KFold(5, shuffle=True, random_state=0)
"""
OURS = """
import riskgraph as rg
risk = rg.evaluate(rg.Data(X, y), model, estimate=folds).estimate()["risk"].iloc[0]
"""
THEIRS = """
from sklearn.model_selection import cross_val_score
risk = 1 - cross_val_score(model, X, y, cv=folds).mean()
"""
# A study of four presets as its user would write it: each preset's grid, searched inside 5 folds drawn twice.
SEARCHES = """
import pickle, sys, warnings
import numpy as np, pandas as pd
from sklearn.model_selection import GridSearchCV, StratifiedKFold
warnings.simplefilter("ignore")
X, y, searches, splits = pickle.loads(open(sys.argv[1], "rb").read())
for estimator, grid in searches:
    for number, (train, test) in enumerate(splits):
        first = number - number % 5
        held = [np.isin(train, splits[other][1]) for other in range(first, first + 5) if other != number]
        inner = [(np.flatnonzero(~mask), np.flatnonzero(mask)) for mask in held]
        search = GridSearchCV(estimator, grid, cv=inner, n_jobs=2).fit(X.iloc[train], y[train])
        search.score(X.iloc[test], y[test])
    GridSearchCV(estimator, grid, cv=splits, n_jobs=2).fit(X, y)
"""


def medians(first, second, heats):
    seconds = []
    for _ in range(heats):
        for contestant in (first, second):
            started = time.perf_counter()
            contestant()
            seconds.append(time.perf_counter() - started)
    return np.median(np.reshape(seconds, (-1, 2)), axis=0)


def process(*command):
    def run():
        with tempfile.TemporaryDirectory() as folder:
            return subprocess.run(command, cwd=folder, check=True, capture_output=True).stdout

    return run


def calls(options):
    ours, theirs = {}, {}
    exec(FIVE_FITS + OURS, ours)
    exec(FIVE_FITS + THEIRS, theirs)
    np.testing.assert_allclose(ours["risk"], theirs["risk"])
    a, b = medians(lambda: exec(OURS, ours), lambda: exec(THEIRS, theirs), 20 * options.heats)
    print(f"Five small fits, repeatedly: {a * 1000:.0f} ms, cross_val_score {b * 1000:.0f} ms, {a / b:.2f}x")


def script(options):
    scripts = (process(sys.executable, "-c", FIVE_FITS + ending) for ending in (OURS, THEIRS))
    a, b = medians(*scripts, 2 * options.heats + 1)
    print(f"The same as a whole script: {a:.2f} s, scikit-learn {b:.2f} s, {a / b:.2f}x")


def show(options):
    with tempfile.TemporaryDirectory() as store:
        process(COMMAND, "run", options.table, "--target", "species", "--store", store)()
        importing = process(sys.executable, "-c", "import xarray")
        a, b = medians(process(COMMAND, "show", store), importing, 2 * options.heats + 1)
    print(f"riskgraph show: {a:.2f} s, import xarray {b:.2f} s, {a / b:.2f}x")


def penguins(options):
    import pickle

    import riskgraph as rg
    from riskgraph.compute.planning.plan import make_plan
    from riskgraph.compute.planning.study import make_study

    data = rg.read(options.table, target="species")
    plan = make_plan(make_study(data, PRESETS))
    searches = [
        (search.estimator, {f"model__{name}": values for name, values in search.grid.items()})
        for search in plan.study.candidates.searches.values()
    ]
    splits = [(split.train.positions(), split.test.positions()) for split in plan.outer.splits]
    ours = process(
        COMMAND, "run", options.table, "--target", "species", "--models", ",".join(PRESETS), "--json"
    )
    with tempfile.NamedTemporaryFile() as file:
        Path(file.name).write_bytes(pickle.dumps((data.X, data.y, searches, splits)))
        a, b = medians(
            lambda: json.loads(ours()), process(sys.executable, "-c", SEARCHES, file.name), options.heats
        )
    print(f"Four presets on {options.table.name}: {a:.1f} s, GridSearchCV {b:.1f} s, {b / a:.2f}x as fast")


def main():
    known = {each.__name__: each for each in (calls, script, show, penguins)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"any of {', '.join(known)}; all by default")
    parser.add_argument("--table", type=lambda text: Path(text).resolve(), default=PENGUINS)
    parser.add_argument("--heats", type=int, default=3)
    options = parser.parse_args()
    for name in options.names or known:
        known[name](options)


if __name__ == "__main__":
    main()
