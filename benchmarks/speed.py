"""riskgraph beside GridSearchCV: the same splits, two workers each, all warm.

Run `python benchmarks/speed.py [NAME ...]`; `--help` lists the names. riskgraph starts with an empty cache
and writes its store. The contestants take turns, and each time is the median of several.
"""

import argparse
import importlib
import os
import subprocess
import sys
import tempfile
import time
import warnings
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass

import numpy as np
from distributed import Client
from sklearn.base import clone, is_classifier
from sklearn.datasets import make_classification, make_regression
from sklearn.decomposition import KernelPCA
from sklearn.ensemble import HistGradientBoostingClassifier, RandomForestClassifier
from sklearn.feature_selection import SelectKBest
from sklearn.linear_model import LogisticRegression, Ridge, RidgeCV
from sklearn.metrics import get_scorer
from sklearn.model_selection import GridSearchCV, KFold, TimeSeriesSplit
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.tree import DecisionTreeClassifier
from threadpoolctl import threadpool_limits

import riskgraph as rg
from riskgraph.compute.engine.kept_cluster import lease

WORKERS = 2


@dataclass
class Workload:
    title: str
    rows: tuple
    estimator: object
    grid: dict
    nested: bool = True
    folds: int = 5
    sequential: bool = False

    @property
    def scoring(self):
        return "accuracy" if is_classifier(self.estimator) else "neg_mean_squared_error"

    def as_risk(self, scores):
        return is_classifier(self.estimator) - np.asarray(scores)

    def splitter(self):
        shuffled = KFold(self.folds, shuffle=True, random_state=0)
        return TimeSeriesSplit(self.folds - 1) if self.sequential else shuffled

    def splits(self):
        return list(self.splitter().split(self.rows[0]))

    def schemes(self):
        if self.sequential:
            return {"select": rg.Sequential(self.folds)}
        return (
            {"select": rg.SameFolds(), "estimate": self.splits()}
            if self.nested
            else {"select": self.splits()}
        )


def classes(rows, columns):
    return make_classification(rows, columns, n_informative=columns // 2, flip_y=0.1, random_state=0)


def sequential_ridge(blocks):
    rows = make_regression(100 * blocks, 30, noise=30, random_state=0)
    title = f"Ridge, 5 penalties, {100 * blocks:,} rows in {blocks} blocks of time, flat"
    penalties = {"alpha": np.geomspace(0.1, 1e3, 5)}
    return Workload(title, rows, Ridge(), penalties, nested=False, folds=blocks, sequential=True)


def workloads():
    wide = make_regression(7000, 150, noise=30, random_state=0)
    kernel = make_pipeline(KernelPCA(30, kernel="rbf", random_state=0), LogisticRegression())
    mlp = MLPClassifier((64,), max_iter=60, random_state=0)
    decays = {"alpha": [1e-4, 1e-3, 1e-2, 1e-1]}
    return {
        "ridge": Workload("Ridge, 40 penalties", wide, Ridge(), {"alpha": np.geomspace(0.01, 1e4, 40)}),
        "scaled-ridge": Workload(
            "Scaling, then ridge, 40 penalties",
            wide,
            make_pipeline(StandardScaler(), Ridge()),
            {"ridge__alpha": np.geomspace(0.01, 1e4, 40)},
        ),
        "sequential": sequential_ridge(50),
        "sequential-10x": sequential_ridge(500),
        "select-k": Workload(
            "SelectKBest, 10 values of k, then naive Bayes",
            classes(1000, 3000),
            make_pipeline(SelectKBest(), GaussianNB()),
            {"selectkbest__k": range(10, 101, 10)},
        ),
        "knn": Workload(
            "k-NN, 25 values of k",
            classes(5000, 20),
            KNeighborsClassifier(),
            {"n_neighbors": range(1, 50, 2)},
        ),
        "boosting": Workload(
            "Histogram boosting, 10 sizes",
            classes(3000, 20),
            HistGradientBoostingClassifier(random_state=0),
            {"max_iter": range(10, 101, 10)},
        ),
        "forest": Workload(
            "Forest, 6 sizes",
            classes(1500, 20),
            RandomForestClassifier(random_state=0),
            {"n_estimators": range(20, 121, 20)},
        ),
        "transformer": Workload(
            "Kernel PCA, then 10 values of C",
            classes(2000, 20),
            kernel,
            {"logisticregression__C": np.geomspace(0.01, 100, 10)},
        ),
        "tiny": Workload(
            "3,000 fits of naive Bayes, nothing to share, flat",
            classes(300, 10),
            GaussianNB(),
            {"priors": [(share, 1 - share) for share in np.linspace(0.1, 0.9, 300)]},
            nested=False,
            folds=10,
        ),
        "smoothing": Workload(
            "Naive Bayes, 300 smoothings, 10 folds, flat",
            classes(300, 10),
            GaussianNB(),
            {"var_smoothing": np.geomspace(1e-9, 1, 300)},
            nested=False,
            folds=10,
        ),
        "mlp-flat": Workload("MLP, 4 penalties, flat", classes(4000, 20), mlp, decays, nested=False),
        "mlp": Workload("MLP, 4 penalties", classes(4000, 20), mlp, decays),
    }


def with_search(make_search, work):
    """The outer risks, or flat each candidate's mean, and the final model, as a peer's user gets them."""
    (X, y), splits, risks = work.rows, work.splits(), []
    for outer, (train, test) in enumerate(splits if work.nested else []):
        held = [np.isin(train, other) for inner, (_, other) in enumerate(splits) if inner != outer]
        search = make_search([(np.flatnonzero(~mask), np.flatnonzero(mask)) for mask in held])
        search.fit(X[train], y[train])
        risks.append(get_scorer(work.scoring)(getattr(search, "best_estimator_", search), X[test], y[test]))
    # A list of hundreds of splits would slow the peer down, as it goes to the workers with every fit.
    final = make_search(work.splitter()).fit(X, y)
    return work.as_risk(risks if work.nested else final.cv_results_["mean_test_score"])


def with_riskgraph(work, client, store):
    models = {"model": rg.Grid(work.estimator, work.grid)}
    run = rg.evaluate(
        rg.Data(*work.rows), models, **work.schemes(), store=store, client=client, progress=False
    )
    return run.risk[:, -1].values if work.nested else run.selection_risk.mean("split").values


def timed(function, *arguments):
    started = time.perf_counter()
    result = function(*arguments)
    return time.perf_counter() - started, result


def contestants(name, work, client, memory):
    common = {"param_grid": {key: list(values) for key, values in work.grid.items()}, "scoring": work.scoring}
    peers = {
        "GridSearchCV": lambda cv: GridSearchCV(work.estimator, **common, cv=cv, n_jobs=WORKERS),
    }
    if name == "ridge":
        peers["RidgeCV"] = lambda cv: RidgeCV(work.grid["alpha"])
    if name == "transformer":
        from dask_ml.model_selection import GridSearchCV as DaskSearch

        peers["dask-ml"] = lambda cv: DaskSearch(work.estimator, **common, cv=cv, scheduler=client)
        cached = clone(work.estimator).set_params(memory=memory)
        peers["Pipeline(memory=)"] = lambda cv: GridSearchCV(cached, **common, cv=cv, n_jobs=WORKERS)
    return peers


def heat(name, work, client):
    """Each contestant's seconds, once."""
    seconds = {}
    with tempfile.TemporaryDirectory() as store, tempfile.TemporaryDirectory() as memory:
        seconds["riskgraph"], risks = timed(with_riskgraph, work, client, store)
        for peer, make_search in contestants(name, work, client, memory).items():
            seconds[peer], theirs = timed(with_search, make_search, work)
            # RidgeCV selects by leave-one-out, so it answers another question.
            if peer != "RidgeCV":
                np.testing.assert_allclose(risks, theirs, rtol=1e-7, err_msg=peer)
    return seconds


def warm_up(estimator, rows):
    clone(estimator).fit(*rows).predict(rows[0])


def compare(name, work, client, options):
    first_two = {key: list(values)[:2] for key, values in work.grid.items()}
    small = Workload("", tuple(part[:200] for part in work.rows), work.estimator, first_two, nested=False)
    for make_search in contestants("", small, client, None).values():
        with_search(make_search, small)
    # So small a study may reach only one worker, and reads back none of what it stores.
    client.run(warm_up, work.estimator, small.rows)
    importlib.import_module("riskgraph.keep.store.zarr_reader")
    with tempfile.TemporaryDirectory() as store:
        with_riskgraph(small, client, store)
    heats = [heat(name, work, client) for _ in range(options.heats)]
    seconds = {who: np.median([each[who] for each in heats]) for who in heats[0]}
    ours = seconds.pop("riskgraph")
    others = ", ".join(f"{peer} {taken:.1f} s ({taken / ours:.2f}x)" for peer, taken in seconds.items())
    print(f"{work.title}: riskgraph {ours:.2f} s, {others}", flush=True)


def race(client):
    data = rg.Data(*classes(3000, 20))
    grid = rg.Grid(
        DecisionTreeClassifier(random_state=0),
        {"max_depth": range(1, 11), "min_samples_leaf": [1, 5, 20, 80, 320]},
    )
    folds = rg.KFold(10, repeats=2)
    full, raced = (
        rg.evaluate(data, {"tree": grid}, select=select, client=client, progress=False)
        for select in (folds, rg.Race(folds))
    )
    best, chosen = (full.selection_risk[:, run.best.candidate] for run in (full, raced))
    behind = float((chosen.mean() - best.mean()) / (best.std(ddof=1) / np.sqrt(10)))
    print(
        f"Racing 50 trees: {raced.counts.fits} of {full.counts.fits} fits "
        f"({raced.counts.fits / full.counts.fits:.0%}); its winner is {behind:.2f} standard errors behind"
    )


COLD = """
from sklearn.datasets import load_breast_cancer
from sklearn.svm import SVC
X, y = load_breast_cancer(return_X_y=True)
grid = {"C": [0.1, 1, 10, 100]}
"""
COLD_ENDINGS = {
    "riskgraph": "import riskgraph as rg\n"
    "rg.evaluate(rg.Data(X, y), rg.Grid(SVC(), grid), select=rg.SameFolds(), "
    "estimate=rg.KFold(5), store='s')",
    "scikit-learn": "from sklearn.model_selection import GridSearchCV, cross_val_score\n"
    "search = GridSearchCV(SVC(), grid, cv=4, n_jobs=2)\ncross_val_score(search, X, y)\nsearch.fit(X, y)",
}


def in_new_process(script):
    with tempfile.TemporaryDirectory() as folder:
        subprocess.run([sys.executable, "-c", script], cwd=folder, check=True)


def cold(options):
    heats = [
        [timed(in_new_process, COLD + end)[0] for end in COLD_ENDINGS.values()] for _ in range(options.heats)
    ]
    ours, theirs = np.median(heats, axis=0)
    print(f"Cold, whole process: {theirs / ours:.2f}x; riskgraph {ours:.1f} s, scikit-learn {theirs:.1f} s")


def parse(parser, names):
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"any of {', '.join(names)}; all by default")
    parser.add_argument("--heats", type=int, default=3, help="how often each is timed; 3 by default")
    options = parser.parse_args()
    if unknown := [name for name in options.names if name not in names]:
        parser.error(f"NAME must be among {', '.join(names)}; got {', '.join(unknown)}")
    options.names = options.names or names
    return options


def quietly():
    warnings.simplefilter("ignore")
    os.environ["PYTHONWARNINGS"] = "ignore"


@contextmanager
def warm_workers(most):
    """A client of the kept cluster, which a study with no client uses too if `most` is what it asks for."""
    # The peers' refits run in this process, which gets the same two cores.
    with ExitStack() as stack, threadpool_limits(WORKERS):
        client = lease(most, WORKERS, stack).client
        client.wait_for_workers(WORKERS)
        yield client


def main():
    quietly()
    known, parser = workloads(), argparse.ArgumentParser(description=__doc__)
    options = parse(parser, [*known, "race", "cold"])
    names = options.names
    if "cold" in names:
        cold(options)
    # dask-ml needs a default client.
    with warm_workers(WORKERS) as kept, Client(kept.cluster) as client:
        for name in names:
            if name in known:
                compare(name, known[name], client, options)
        if "race" in names:
            race(client)


if __name__ == "__main__":
    main()
