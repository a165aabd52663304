"""Tuning LightGBM inside 5 outer folds, and then for the final model, beside Optuna doing the same.

Run `python benchmarks/tuning.py [bank] [wine]`. Both sides have two warm processes, the same splits and the
same space. The peer is Optuna's TPE with its median pruner. riskgraph starts with an empty cache.
"""

import argparse
import tempfile
import time
import warnings
from contextlib import ExitStack
from pathlib import Path

import joblib
import lightgbm
import numpy as np
import optuna
import pandas as pd
from scipy.stats import loguniform, randint, uniform
from sklearn.base import clone, is_classifier
from sklearn.metrics import log_loss, mean_squared_error
from sklearn.model_selection import KFold, StratifiedKFold

import riskgraph as rg
from riskgraph.compute.engine.kept_cluster import lease

WORKERS, ROUNDS, PATIENCE = 2, 500, 20
FIXED = {"subsample_freq": 1, "random_state": 0, "n_jobs": 1, "force_col_wise": True, "verbose": -1}
SPACE = {
    "learning_rate": loguniform(0.02, 0.3),
    "num_leaves": randint(4, 65),
    "min_child_samples": randint(5, 101),
    "subsample": uniform(0.5, 0.5),
    "colsample_bytree": uniform(0.4, 0.6),
    "reg_lambda": loguniform(1e-3, 10),
}


def bank(folder):
    table = pd.read_csv(folder / "bank.csv", sep=";")
    y = (table.pop("y") == "yes").to_numpy(int)
    X = table.astype({name: "category" for name in table if table[name].dtype.kind == "O"})
    return X, y, lightgbm.LGBMClassifier(**FIXED), StratifiedKFold


def wine(folder):
    table = pd.read_csv(folder / "winequality-white.csv", sep=";").drop_duplicates(ignore_index=True)
    y = table.pop("quality").to_numpy(float)
    return table, y, lightgbm.LGBMRegressor(**FIXED), KFold


def risk(model, X, y):
    return (
        log_loss(y, model.predict_proba(X))
        if is_classifier(model)
        else mean_squared_error(y, model.predict(X))
    )


def optuna_study(estimator, X, y, splits, train, trials, seed):
    """The winner, fitted on `train` for its splits' mean number of rounds, and how many fits that took."""
    warnings.simplefilter("ignore")
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    fits = []

    def objective(trial):
        params = {
            name: trial.suggest_int(name, *map(int, each.support()))
            if each.dist.name == "randint"
            else trial.suggest_float(name, *each.support(), log=each.dist.name == "loguniform")
            for name, each in SPACE.items()
        }
        risks, rounds = [], []
        for step, (inner, held) in enumerate(splits):
            model = clone(estimator).set_params(**params, n_estimators=ROUNDS)
            stopping = lightgbm.early_stopping(PATIENCE, verbose=False)
            model.fit(X.iloc[inner], y[inner], eval_set=[(X.iloc[held], y[held])], callbacks=[stopping])
            fits.append(step)
            risks += model.best_score_["valid_0"].values()
            rounds.append(model.best_iteration_)
            trial.report(np.mean(risks), step)
            if step < len(splits) - 1 and trial.should_prune():
                raise optuna.TrialPruned
        trial.set_user_attr("rounds", round(np.mean(rounds)))
        return np.mean(risks)

    sampler, pruner = optuna.samplers.TPESampler(seed=seed), optuna.pruners.MedianPruner()
    study = optuna.create_study(sampler=sampler, pruner=pruner)
    study.optimize(objective, n_trials=trials)
    best = clone(estimator).set_params(
        **study.best_params, n_estimators=study.best_trial.user_attrs["rounds"]
    )
    return best.fit(X.iloc[train], y[train]), len(fits) + 1


def with_optuna(estimator, X, y, folds, trials, seed):
    selections = [(folds, np.arange(len(y)))]
    for outer, (train, _) in enumerate(folds):
        others = [test for inner, (_, test) in enumerate(folds) if inner != outer]
        selections.append(([(np.setdiff1d(train, test), test) for test in others], train))
    found = joblib.Parallel(WORKERS)(
        joblib.delayed(optuna_study)(estimator, X, y, *each, trials, seed) for each in selections
    )
    risks = [
        risk(model, X.iloc[test], y[test]) for (model, _), (_, test) in zip(found[1:], folds, strict=True)
    ]
    return np.mean(risks), sum(fits for _, fits in found)


def with_riskgraph(kind, client):
    def run(estimator, X, y, folds, trials, seed):
        with tempfile.TemporaryDirectory() as store:
            done = rg.evaluate(
                rg.Data(X, y),
                kind(rg.Stages(estimator, ROUNDS, patience=PATIENCE), SPACE, n=trials),
                select=rg.Halving(rg.SameFolds()),
                estimate=folds,
                loss="log" if is_classifier(estimator) else "squared",
                seed=seed,
                store=store,
                client=client,
                progress=False,
            )
            return done.estimate()["risk"].iloc[-1], done.counts.fits

    return run


def main():
    tables = {each.__name__: each for each in (bank, wine)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help="bank or wine; both by default")
    parser.add_argument("--data", type=Path, default=Path(__file__).parents[2] / "shared/data")
    parser.add_argument("--trials", type=int, default=40)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    with ExitStack() as stack:
        client = lease(WORKERS, WORKERS, stack).client
        client.wait_for_workers(WORKERS)
        contestants = {
            "Optuna": with_optuna,
            "Sample with Halving": with_riskgraph(rg.Sample, client),
            "Tune with Halving": with_riskgraph(rg.Tune, client),
        }
        for name in options.names or tables:
            X, y, estimator, splitter = tables[name](options.data)
            splitter, peer = splitter(5, shuffle=True, random_state=0), None
            for title, contestant in contestants.items():
                contestant(estimator, X[:200], y[:200], list(splitter.split(X[:200], y[:200])), 1, 0)
                started = time.perf_counter()
                loss, fits = contestant(
                    estimator, X, y, list(splitter.split(X, y)), options.trials, options.seed
                )
                seconds = time.perf_counter() - started
                peer = peer or (seconds, loss)
                print(
                    f"{name}, {title}: {fits} fits, {seconds:.1f} s ({seconds / peer[0]:.2f} of Optuna's), "
                    f"outer loss {loss:.4f} ({loss / peer[1] - 1:+.1%})",
                    flush=True,
                )


if __name__ == "__main__":
    main()
