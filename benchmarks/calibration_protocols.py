"""How often the interval of each protocol that riskgraph chooses covers the risk of the model that it keeps.

    python benchmarks/calibration_protocols.py [--sets 120] [--portfolio] [--only NAME] [--jobs -1]

The truth is the kept model's loss on new rows. Each protocol is named, so that it runs on a small table.
"""

import argparse
import logging
import warnings
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np
import pandas as pd
from joblib import Parallel, delayed
from scipy import signal, special
from sklearn.linear_model import Ridge
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier, KNeighborsRegressor

import riskgraph as rg
from calibration import RISKS
from calibration_problems import TABLES
from riskgraph.compute.engine.cluster import ThisProcess

LETTER = TABLES / "large/letter.parquet"
TESTED = rg.Holdout(0.1, refit=True)
PROTOCOLS = {
    "5 folds twice": (rg.SameFolds(), rg.KFold(5, repeats=2)),
    "5 folds": (rg.SameFolds(), rg.KFold(5)),
    "3 folds": (rg.SameFolds(), rg.KFold(3)),
    "folds in a hold-out": (rg.Halving(rg.KFold(3)), TESTED),
    "two hold-outs": (rg.Halving(rg.Holdout(0.1, refit=False)), TESTED),
}
HOLD_OUTS = {"two hold-outs": PROTOCOLS["two hold-outs"]}
IN_TIME = {
    "10 blocks": (rg.SameFolds(), rg.Sequential(10)),
    "5 blocks": (rg.SameFolds(), rg.Sequential(5)),
    "the latest rows": (rg.Halving(rg.Holdout(0.1)), TESTED),
}


class Problem(NamedTuple):
    """`draw(random, rows)` gives X, y and any groups or times. Its first `rows` are the study's, and the
    `new_rows` after them give the truth."""

    name: str
    draw: Callable
    loss: str
    rows: int = 4000
    new_rows: int = 12_000
    protocols: dict = PROTOCOLS


def noise(random, rows, columns=4):
    return random.normal(size=(rows, columns)), random.integers(2, size=rows), {}


def _friedman(X):
    return 10 * np.sin(np.pi * X[:, 0] * X[:, 1]) + 20 * (X[:, 2] - 0.5) ** 2 + 10 * X[:, 3] + 5 * X[:, 4]


def friedman(random, rows, noise=0.1, columns=5):
    X = random.random((rows, columns))
    return X, _friedman(X) + noise * random.normal(size=rows), {}


def _letter():
    table = pd.read_parquet(LETTER).drop_duplicates()
    return table.iloc[:, 1:].to_numpy(float), pd.factorize(table.iloc[:, 0])[0]


def letter(random, rows):
    X, y = _letter()
    drawn = random.permutation(len(y))[:rows]
    return X[drawn], y[drawn], {}


def rare_class(random, rows):
    y = (random.random(rows) < 0.05).astype(int)
    return random.normal(size=(rows, 3)) + 0.8 * y[:, None], y, {}


def groups(random, rows):
    """Half the variance of every column and of the noise is that of a group of ten."""
    codes = np.arange(rows) // 10
    values = (random.normal(size=(codes[-1] + 1, 6))[codes] + random.normal(size=(rows, 6))) / np.sqrt(2)
    X = special.ndtr(values[:, 1:])
    return X, _friedman(X) + values[:, 0], {"groups": codes}


def series(random, rows, noise):
    values = signal.lfilter([np.sqrt(0.75)], [1, -0.5], random.normal(size=(rows, 6)), axis=0)
    X = special.ndtr(values[:, 1:])
    return X, _friedman(X) + noise * values[:, 0], {"time": np.arange(rows)}


PROBLEMS = [
    Problem("noise", noise, "zero_one"),
    Problem("Friedman, little noise", friedman, "squared"),
    Problem("letter", letter, "zero_one"),
    Problem("5% class", rare_class, "log", 8000, 100_000),
    Problem("400 groups", groups, "squared"),
    Problem("wide noise", partial(noise, columns=150), "zero_one", protocols=HOLD_OUTS),
    Problem("wide Friedman", partial(friedman, noise=1, columns=150), "squared", protocols=HOLD_OUTS),
    Problem("series, little noise", partial(series, noise=0.1), "squared", protocols=IN_TIME),
    Problem("series, much noise", partial(series, noise=5), "squared", protocols=IN_TIME),
]


def quick_models(has_classes):
    """Neighbours, whose learning curve is steep, beside a simple model."""
    neighbours = KNeighborsClassifier() if has_classes else KNeighborsRegressor()
    return {
        "simple": GaussianNB() if has_classes else Ridge(),
        "neighbours": rg.Grid(neighbours, {"n_neighbors": [1, 5]}),
    }


def one_data_set(problem, protocol, seed, is_portfolio):
    """The kept model's risk, its estimate and limits, and the lower limit for the tested fits."""
    X, y, roles = problem.draw(np.random.default_rng([2, seed]), problem.rows + problem.new_rows)
    own, new = slice(problem.rows), slice(problem.rows, None)
    data = rg.Data(X[own], y[own], **{name: values[own] for name, values in roles.items()})
    models = None if is_portfolio else quick_models(y.dtype.kind == "i")
    select, estimate = problem.protocols[protocol]
    options = {"loss": problem.loss, "seed": seed, "client": ThisProcess(), "progress": False}
    logging.getLogger("riskgraph").setLevel(logging.ERROR)
    with warnings.catch_warnings(action="ignore", category=UserWarning):
        run = rg.evaluate(data, models, select=select, estimate=estimate, **options)
    model, found = run.load_model(), run.estimate().loc["(selected)"]
    given = model.predict_proba(X[new])[:, 1] if problem.loss == "log" else model.predict(X[new])
    of_tested = run.estimate(method=found["method"]).loc["(selected)", "low"]
    return RISKS[problem.loss](y[new], given), found["risk"], found["low"], found["high"], of_tested


def line(problem, protocol, found):
    truth, risk, low, high, of_tested = found
    errors = 100 * (risk - truth) / truth.mean()
    cells = [
        problem.name,
        protocol,
        str(len(truth)),
        "{:.0%} ({:.0%})".format(*(np.mean((each <= truth) & (truth <= high)) for each in (low, of_tested))),
        f"{np.mean(truth > high):.0%}",
        f"{np.median((high - low) / (high - of_tested)):.2f}",
        f"{errors.mean():+.1f}% ± {errors.std(ddof=1) / np.sqrt(len(errors)):.1f}",
    ]
    return f"| {' | '.join(cells)} |"


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument(
        "--sets", type=int, default=120, help="data sets for each line; a third for SameFolds"
    )
    parser.add_argument("--portfolio", action="store_true", help="the default models, in place of quick ones")
    parser.add_argument("--only", nargs="+", default=[""], help="run the lines that have one of these words")
    parser.add_argument("--jobs", type=int, default=-1, help="processes")
    options = parser.parse_args()
    print("| Problem | Protocol | Sets | Coverage | Too hopeful | Width | Bias |\n" + "|---" * 7 + "|")
    with Parallel(n_jobs=options.jobs) as parallel:
        for problem, protocol in ((each, name) for each in PROBLEMS for name in each.protocols):
            if not any(words in f"{problem.name}: {protocol}" for words in options.only):
                continue
            if problem.draw is letter and not LETTER.exists():
                print(f"| {problem.name} | {protocol} | needs {LETTER} | | | | |")
                continue
            study = partial(delayed(one_data_set), problem, protocol, is_portfolio=options.portfolio)
            is_costly = isinstance(problem.protocols[protocol][0], rg.SameFolds)
            found = parallel(map(study, range(options.sets // (3 if is_costly else 1))))
            print(line(problem, protocol, np.transpose(found)), flush=True)


if __name__ == "__main__":
    main()
