"""How often intervals cover the true risk, and tests find a difference where there is none.

    python benchmarks/calibration.py [--sets 500] [--strict-sets 500] [--only NAME]

Splits, intervals and tests are the product's own. Fits are a plain loop, and the run stays in memory.
"""

import argparse
import time
from dataclasses import asdict

import numpy as np
import sklearn
import xarray as xr
from scipy import stats
from threadpoolctl import threadpool_limits

import riskgraph as rg
from calibration_problems import PROBLEMS
from riskgraph.data.table import make_table
from riskgraph.inference.autocorrelation import few_independent_times
from riskgraph.inference.comparison import comparisons
from riskgraph.inference.estimates import estimates
from riskgraph.losses.resolve import as_loss
from riskgraph.results.scheme_results import SchemeResults, StoredData
from riskgraph.store.writer import RunWriter

TRUTH_DRAWS = 4000


def losses_of(problem, block, X, y, new_X, new_y):
    predicted = problem.learners[block](X[block], y, new_X[block])
    return (predicted != new_y) * 1.0 if problem.loss == "zero_one" else np.square(predicted - new_y)


def split(problem, scheme, seed):
    X, y, structure = problem.draw(np.random.default_rng([0, seed]), problem.rows)
    task = "classification" if problem.loss == "zero_one" else "regression"
    table = make_table(rg.Data(X[0], y, **structure), task, None, False)
    return X, y, table, scheme.split(table, table.all_rows, seed)


def true_risk(problem, scheme):
    """The first model's expected risk at the scheme's training size, on data that no interval sees."""
    _, _, table, splits = split(problem, scheme, 0)
    random, risks = np.random.default_rng(2**31), []
    for draw in range(TRUTH_DRAWS):
        if table.time is None:
            X, y, _ = problem.draw(random, len(splits[0].train))
            risks.append(losses_of(problem, 0, X, y, *problem.draw(random, 500)[:2]).mean())
        else:
            X, y, _ = problem.draw(np.random.default_rng([1, draw]), problem.rows)
            risks += [losses_on(problem, X, y, each, [0]).mean() for each in splits]
    return np.mean(risks)


def losses_on(problem, X, y, one, blocks=range(3)):
    train, test = one.train.positions(), one.test.positions()
    parts = X[:, train], y[train], X[:, test], y[test]
    return np.array([losses_of(problem, block, *parts) for block in blocks])


def results_of(problem, scheme, seed):
    X, y, table, splits = split(problem, scheme, seed)
    losses = [losses_on(problem, X, y, each) for each in splits]
    by_split = {
        name: ("split", [getattr(each, name) for each in splits])
        for name in ("repeat", "fold", "replicate", "auxiliary")
    }
    estimate = {
        "risk": (("loss", "split", "model"), np.array([[each.mean(axis=1) for each in losses]])),
        "row_loss": (("row_loss_name", "model", "sample"), np.hstack(losses)[None]),
        "sample_row": ("sample", np.concatenate([each.test.positions() for each in splits])),
        "n_train": ("split", [len(each.train) for each in splits]),
        "n_test": ("split", [len(each.test) for each in splits]),
    }
    names = {"model": ["a", "equal", "better"], "row_loss_name": [problem.loss]}
    known = {"truth": table.truth.values, "group": table.groups, "time": table.time}
    rows = {name: ("row", values) for name, values in known.items() if values is not None}
    groups = {
        "estimate": xr.Dataset(estimate, by_split | names, {"kind": scheme.kind_of(splits), "pooled": []}),
        "data": xr.Dataset(rows, {"class": table.truth.classes} if table.truth.class_count else {}),
    }
    facts = asdict(as_loss(problem.loss, table.truth).facts)
    attrs = {"task": table.task, "positive": None, "average": "splits", "seed": seed, "losses": [facts]}
    writer = RunWriter(None)
    for name, group in groups.items():
        arrays = {key: (each.dims, each.values) for key, each in group.variables.items()}
        writer.group(name, arrays, {}, **group.attrs)
    stored = writer.draft(attrs)
    return SchemeResults(stored, "estimate", StoredData(stored))


def by_product(results, method=None):
    """The first model's limits, its p-values against its equal and the better one, and any notice."""
    scored = results.score()
    first = estimates(results, scored, method=method).iloc[0]
    tests = comparisons(results, scored, [(0, 1), (0, 2)], method=method)
    has_notice = method is None and few_independent_times(results, scored, 0) is not None
    return first["low"], first["high"], *tests["p"], has_notice


def by_plain_t(results):
    risks = results.score().risks
    values = np.column_stack([risks[:, 0], risks[:, :1] - risks[:, 1:]])
    mean, se, df = values.mean(axis=0), values.std(axis=0, ddof=1) / np.sqrt(len(risks)), len(risks) - 1
    reach = stats.t.isf(0.025, df) * se[0]
    with np.errstate(all="ignore"):
        return mean[0] - reach, mean[0] + reach, *2 * stats.t.sf(np.abs(mean / se)[1:], df), False


def measure(problem, sets, strict_sets):
    """A line of the table for each method. The width is a median, and no interval counts as a miss."""
    has_time = "time" in problem.draw(np.random.default_rng(0), problem.rows)[2]
    default = rg.Sequential(10) if has_time else rg.KFold(5, repeats=2)
    ways = {"default": by_product, "plain t": by_plain_t}
    if has_time or problem.name in ("baseline", "8% class"):
        ways["strict" if has_time else "corrected_t"] = lambda results: by_product(results, "corrected_t")
    studies = [(default, sets, ways)] + [(rg.ConservativeZ(), strict_sets, {"strict": by_product})] * (
        not has_time
    )
    for scheme, count, methods in studies:
        if not count:
            continue
        risk, runs = true_risk(problem, scheme), (results_of(problem, scheme, seed) for seed in range(count))
        found = np.array([[method(results) for method in methods.values()] for results in runs])
        for name, (low, high, null, real, noticed) in zip(methods, found.transpose(1, 2, 0), strict=True):
            covered = np.mean((low <= risk) & (risk <= high))
            false, power, width = np.mean(null < 0.05), np.mean(real < 0.05), np.nanmedian(high - low)
            notice = f"{noticed.mean():.1%}" * bool(noticed.any())
            yield f"{name} | {risk:.3f} | {covered:.1%} | {width:.3f} | {false:.1%} | {power:.0%} | {notice}"


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--sets", type=int, default=500, help="data sets for each problem")
    parser.add_argument("--strict-sets", type=int, default=500, help="the same, for ConservativeZ")
    parser.add_argument("--only", default="", help="run the problems whose name has this in it")
    options = parser.parse_args()
    print("| Problem | Method | Risk | Coverage | Width | False positives | Power | Notice |")
    print("|---" * 8 + "|")
    for problem in (each for each in PROBLEMS if options.only in each.name):
        for line in measure(problem, options.sets, options.strict_sets):
            print(f"| {problem.name} | {line} |", flush=True)
    print(f"\n{time.process_time() / 60:.1f} CPU minutes")


if __name__ == "__main__":
    with threadpool_limits(1), sklearn.config_context(skip_parameter_validation=True, assume_finite=True):
        main()
