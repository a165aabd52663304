"""The default study under a budget, beside FLAML and AutoGluon with the same time.

    python benchmarks/automl.py --peers FOLDER [--seeds 3] [--results FILE] [TABLE ...]

Each tool has a new process, three quarters of a table's rows and two cores, and is scored on the rest.
Each peer has an environment of its own in FOLDER, which is made if it is not there. Turns that FILE already
has are not taken again.
"""

import argparse
import json
import subprocess
import sys
import tempfile
import venv
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.datasets import make_classification, make_friedman1
from sklearn.metrics import log_loss, root_mean_squared_error
from sklearn.model_selection import train_test_split

DATA = Path(__file__).parents[2] / "shared/data"
PEERS = {
    "FLAML": ["flaml[automl]==2.8.0", "pyarrow"],
    "AutoGluon": ["autogluon.tabular[lightgbm,xgboost,catboost]==1.6.3", "pyarrow"],
}
TURNS = [("riskgraph", 30), ("FLAML", 30), ("AutoGluon", 30), ("riskgraph", 10)]
DEPARTED = ["dep_time", "dep_delay", "arr_time", "air_time", "time_hour"]


def large(name, target, *dropped):
    table = pd.read_parquet(DATA / "large" / f"{name}.parquet")
    return table.drop(columns=[target, *dropped]), table[target]


def flights():
    X, delay = large("flights", "arr_delay", *DEPARTED)
    return X, delay >= 15


def delays():
    X, delay = large("flights", "arr_delay", *DEPARTED)
    return X[::5], delay[::5]


def bikes():
    table = pd.read_csv(DATA / "hour.csv")
    return table.drop(columns=["instant", "dteday", "casual", "registered", "cnt"]), table["cnt"]


def credit():
    table = pd.read_csv(DATA / "crx.data", header=None, na_values="?").add_prefix("a")
    return table.drop(columns="a15"), table["a15"]


def wine():
    table = pd.read_csv(DATA / "winequality-white.csv", sep=";").drop_duplicates()
    return table.drop(columns="quality"), table["quality"] >= 7


def named(X, y):
    return pd.DataFrame(X).add_prefix("x"), pd.Series(y)


def clusters(rows, columns):
    return named(*make_classification(rows, columns, n_informative=20, n_redundant=20, random_state=0))


# The first five are classes of many rows, the next two numbers, the next two small, and the last three wide.
TABLES = {
    "adult": lambda: large("adult", "high_income"),
    "bank_full": lambda: large("bank_full", "deposit", "duration"),
    "letter": lambda: large("letter", "lettr"),
    "motor": lambda: large("motor", "claim", "nclaims", "amount", "average", "id"),
    "flights": flights,
    "bikes": bikes,
    "delays": delays,
    "credit": credit,
    "wine": wine,
    "clusters_500": lambda: clusters(4000, 500),
    "clusters_3000": lambda: clusters(600, 3000),
    "friedman_300": lambda: named(*make_friedman1(3000, 300, noise=1, random_state=0)),
}
REGRESSIONS = ("bikes", "delays", "friedman_300")


def python_of(tool, folder):
    if tool not in PEERS:
        return sys.executable
    python = folder / tool.lower() / "bin/python"
    if not python.exists():
        venv.create(python.parents[1], with_pip=True)
        subprocess.run([python, "-m", "pip", "install", "-q", *PEERS[tool]], check=True)
    return python


def turn(name, seed, tool, budget, peers):
    X, y = TABLES[name]()
    X = X.astype({column: "category" for column in X if X[column].dtype.kind == "O"})
    classifies = name not in REGRESSIONS
    y = pd.factorize(y, sort=True)[0] if classifies else y.to_numpy(float)
    train, test, y_train, y_test = train_test_split(
        X, y, random_state=seed, stratify=y if classifies else None
    )
    with tempfile.TemporaryDirectory() as folder:
        train.assign(target=y_train).to_parquet(Path(folder, "train.parquet"), index=False)
        test.to_parquet(Path(folder, "test.parquet"), index=False)
        script = Path(__file__).resolve().with_name("automl_turn.py")
        subprocess.run([python_of(tool, peers), script, tool, str(budget), str(seed)], cwd=folder, check=True)
        found = dict(np.load(Path(folder, "found.npz")))
    loss = (log_loss if classifies else root_mean_squared_error)(y_test, found.pop("predicted"))
    turn = {"table": name, "seed": seed, "tool": f"{tool}, {budget} s", "loss": loss}
    return turn | {key: value.item() for key, value in found.items()}


def report(turns):
    by_tool = turns.groupby(["table", "tool"], sort=False)
    loss, seconds = by_tool["loss"].mean().unstack(sort=False), by_tool["seconds"].max().unstack(sort=False)
    cells = loss.map("{:.4g}".format) + seconds.map(" in {:.0f} s".format)
    if {"FLAML, 30 s", "AutoGluon, 30 s"} <= set(loss):
        better = loss[["FLAML, 30 s", "AutoGluon, 30 s"]].min(axis=1)
        cells["30 s ÷ the better peer"] = (loss["riskgraph, 30 s"] / better).map("{:.4f}".format)
        quick = np.log(loss["riskgraph, 10 s"] / loss["AutoGluon, 30 s"])
        five = quick[quick.index.isin(list(TABLES)[:5])]
        print(
            f"10 s ÷ AutoGluon's 30 s, geometric mean: {np.exp(five.mean()):.4f} on the five large tables of"
        )
        print(f"classes, and {np.exp(quick.mean()):.4f} on all")
    print("The mean loss over the seeds, and the longest time:", cells.to_string(), sep="\n")


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("tables", nargs="*", default=list(TABLES))
    parser.add_argument("--peers", type=Path, help="without it, only riskgraph runs")
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--results", type=Path, help="a file that keeps a line for each turn")
    options = parser.parse_args()
    has_results = options.results and options.results.exists()
    turns = list(map(json.loads, options.results.read_text().splitlines())) if has_results else []
    for seed in range(options.seeds):
        for name in options.tables:
            for tool, budget in (each for each in TURNS if options.peers or each[0] not in PEERS):
                if (name, seed, f"{tool}, {budget} s") not in {tuple(each.values())[:3] for each in turns}:
                    turns.append(turn(name, seed, tool, budget, options.peers and options.peers.resolve()))
                    print(turns[-1], file=sys.stderr, flush=True)
                    if options.results:
                        options.results.write_text("".join(f"{json.dumps(each)}\n" for each in turns))
    report(pd.DataFrame(turns))


if __name__ == "__main__":
    main()
