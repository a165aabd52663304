"""How often intervals cover the true risk, and tests find a difference where there is none.

    python benchmarks/calibration.py [--sets 600] [--only NAME]

Each data set goes through `rg.evaluate`, `run.estimate` and `run.compare`, as a user's would.
"""

import argparse
import warnings

import numpy as np
from joblib import Parallel, delayed
from sklearn import metrics
from sksurv.metrics import concordance_index_censored, concordance_index_ipcw, integrated_brier_score

import riskgraph as rg
from calibration_problems import HORIZONS, PROBLEMS, TABLES
from riskgraph.compute.engine.cluster import ThisProcess

NEW_ROWS = 4000
NOTICES = {"persistent_losses", "concentrated_loss"}
# The textbook method of each scheme, which the default is set beside.
PLAIN = ("wilson", "t", "cluster_t", "long_run", "resampled", "conservative_z", "bates", "corrected_t")
RISKS = {
    "zero_one": lambda y, given: np.mean(y != given),
    "squared": metrics.mean_squared_error,
    "absolute": metrics.mean_absolute_error,
    "rmse": metrics.root_mean_squared_error,
    "r2": lambda y, given: 1 - metrics.r2_score(y, given),
    "f1": lambda y, given: 1 - metrics.f1_score(y, given),
    "f1_macro": lambda y, given: 1 - metrics.f1_score(y, given, average="macro"),
    "average_precision": lambda y, given: 1 - metrics.average_precision_score(y, given),
    "roc_auc": lambda y, given: 1 - metrics.roc_auc_score(y, given),
    "log": metrics.log_loss,
    "hamming": metrics.hamming_loss,
    "f1_micro": lambda y, given: 1 - metrics.f1_score(y, given, average="micro"),
    "concordance": lambda y, given: 1 - concordance_index_censored(y["event"], y["time"], given)[0],
    "uno_concordance": lambda y, given: 1 - concordance_index_ipcw(y, y, given, HORIZONS[-1])[0],
}


def evaluate(problem, X, y, structure, seed, **schemes):
    positive = {"positive": 1} if y.dtype.kind == "i" else {}
    data = rg.Data(np.hstack(X), y, **structure, **positive)
    models = {name: problem.model(block) for block, name in enumerate(["a", "equal", "better"])}
    return rg.evaluate(
        data, models, loss=problem.loss, seed=seed, client=ThisProcess(), progress=False, **schemes
    )


def risk_on_new_rows(problem, X, y, train, seed):
    """Of what is learnt from the rows `train`, by scikit-learn's metrics on rows that no interval sees."""
    if problem.select is None:
        model = problem.model(0).fit(np.hstack(X)[train], y[train])
    else:
        select = rg.Halving(rg.KFold(4)) if isinstance(problem.select, rg.Halving) else rg.KFold(4)
        model = evaluate(problem, X[:, train], y[train], {}, seed, select=select).load_model()
    if problem.from_table:
        X, y, _ = problem.draw(np.random.default_rng([0, seed]), problem.rows, rest=True)
    else:
        X, y, _ = problem.draw(np.random.default_rng([1, seed]), NEW_ROWS)
    return risk_of(problem, model, np.hstack(X), y)


def risk_of(problem, model, X, y):
    if isinstance(problem.loss, rg.Score):
        return 1 - problem.loss.function(y, model.predict(X))
    if problem.loss == "integrated_brier":
        return integrated_brier_score(y, y, model.survival_at(X, HORIZONS), HORIZONS)
    ranks = problem.loss in ("log", "roc_auc", "average_precision")
    return RISKS[problem.loss](y, model.predict_proba(X)[:, 1] if ranks else model.predict(X))


def study(problem, seed):
    """A run on a new data set, and the risk of one model that it fitted."""
    X, y, structure = problem.draw(np.random.default_rng([0, seed]), problem.rows)
    run = evaluate(problem, X, y, structure, seed, estimate=problem.estimate, select=problem.select)
    if isinstance(problem.estimate, rg.Sequential):  # the same backtest of another series
        X, y, _ = problem.draw(np.random.default_rng([1, seed]), problem.rows)
        X, model = np.hstack(X), problem.model(0)
        return run, np.mean([risk_of(problem, model.fit(X[a], y[a]), X[b], y[b]) for a, b in run.splits()])
    train = (
        slice(None) if isinstance(problem.estimate, rg.Bates) else run.splits()[seed % len(run.splits())][0]
    )
    return run, risk_on_new_rows(problem, X, y, train, seed)


def findings(problem, run, method=None):
    """The limits of the first or the selected model, and the p-values of the first against the others."""
    row = "a" if problem.select is None else "(selected)"
    # By name, a method gives the tested fits' interval. calibration_protocols.py is about the kept model's.
    limits = run.estimate(method=method or run.estimate().loc[row, "method"]).loc[row]
    test = {"wilson": "mcnemar", "long_run": "diebold_mariano"}.get(method, method)
    return limits["low"], limits["high"], *run.compare(against="a", method=test)["p"]


def plain_findings(problem, run):
    refusals = []
    for method in PLAIN:
        try:
            return findings(problem, run, method)
        except rg.InputError as error:
            refusals.append(error)
    raise ExceptionGroup("No plain method applies.", refusals)


def one_data_set(problem, seed):
    with warnings.catch_warnings(action="ignore", category=UserWarning):  # the notices are counted below
        run, risk = study(problem, seed)
    return (
        risk,
        bool(NOTICES & set(run.notices["code"])),
        *findings(problem, run),
        *plain_findings(problem, run),
    )


def line(problem, found):
    """The width is a median, and giving no interval counts as a miss."""
    risks, noticed, (low, high, null, real) = (
        found[0],
        found[1],
        found[2:].reshape(2, 4, -1).transpose(1, 0, 2),
    )
    # A hold-out and Bates' method speak of one fitted model, and the other schemes of the procedure.
    truth = risks if isinstance(problem.estimate, rg.Holdout | rg.Bates) else risks.mean()
    covered, widths = ((low <= truth) & (truth <= high)).mean(axis=1), np.nanmedian(high - low, axis=1)
    false, power = (null < 0.05).mean(axis=1), (real < 0.05).mean(axis=1)
    cells = [
        problem.name,
        "{:.1%} ({:.1%})".format(*covered),
        f"{widths[0] / widths[1]:.2f}",
        "{:.1%} ({:.1%})".format(*false),
        "{:.0%} ({:.0%})".format(*power),
        f"{noticed.mean():.0%}",
    ]
    return f"| {' | '.join(cells)} |"


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument(
        "--sets", type=int, default=600, help="data sets for each problem; half if it is costly"
    )
    parser.add_argument("--only", default="", help="run the problems whose name has this in it")
    options = parser.parse_args()
    print("| Problem | Coverage | Width | False positives | Power | Notice |\n" + "|---" * 6 + "|")
    with Parallel(n_jobs=-1) as parallel:
        for problem in (each for each in PROBLEMS if options.only in each.name):
            if problem.from_table and not TABLES.exists():
                print(f"| {problem.name} | needs {TABLES} | | | | |")
                continue
            is_costly = problem.select or isinstance(problem.estimate, rg.Bates | rg.ConservativeZ)
            seeds = range(options.sets // (2 if is_costly else 1))
            found = parallel(delayed(one_data_set)(problem, seed) for seed in seeds)
            print(line(problem, np.transpose(found)), flush=True)


if __name__ == "__main__":
    main()
