"""Ridge on many targets, nested, beside GridSearchCV in a loop: the same splits, two warm workers each.

Run `python benchmarks/targets.py [NAME ...]`; `--help` lists the names. riskgraph has its default options,
starts with an empty cache and writes its store. The peer is one multi-output `GridSearchCV` in each outer
fold, and one more for the final model. `memory` runs the tall study in a new process for each number of
targets, with every fit in that process.
"""

import argparse
import multiprocessing
import resource
import tempfile
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
from sklearn.datasets import make_regression
from sklearn.linear_model import Ridge

from riskgraph.compute.engine.cluster import ThisProcess
from speed import WORKERS, Workload, compare, parse, quietly, warm_workers, with_riskgraph

SHAPES = {"tall": (2000, 200), "wide": (500, 1000)}
TARGETS, FOR_MEMORY = 1000, (1000, 4000, 16_000)


def workload(shape, targets):
    rows, columns = SHAPES[shape]
    table = make_regression(rows, columns, n_informative=50, n_targets=targets, noise=300, random_state=0)
    title = f"Ridge, 20 penalties, {targets:,} targets, {rows:,} rows by {columns:,} columns"
    return Workload(title, table, Ridge(), {"alpha": np.geomspace(0.1, 1e5, 20)})


def peak_megabytes():
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024


def megabytes(targets):
    """The peak before the study, with the data made and the libraries loaded; then its own, and its store."""
    quietly()
    with tempfile.TemporaryDirectory() as first, tempfile.TemporaryDirectory() as store:
        with_riskgraph(workload("tall", 2), ThisProcess(), first)
        work = workload("tall", targets)
        before = peak_megabytes()
        with_riskgraph(work, ThisProcess(), store)
        stored = sum(file.stat().st_size for file in Path(store).rglob("*") if file.is_file())
    return before, peak_megabytes(), stored / 2**20


def memory():
    for targets in FOR_MEMORY:
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
            before, peak, stored = process.submit(megabytes, targets).result()
        print(
            f"{targets:,} targets: a peak of {peak:,.0f} MB, of which the study adds {peak - before:,.0f} MB "
            f"({1024 * (peak - before) / targets:.0f} kB a target); the store has {stored:,.0f} MB",
            flush=True,
        )


def main():
    quietly()
    options = parse(argparse.ArgumentParser(description=__doc__), [*SHAPES, "memory"])
    if "memory" in options.names:
        memory()
    if shapes := [name for name in options.names if name in SHAPES]:
        with warm_workers(WORKERS) as client:
            for shape in shapes:
                compare(shape, workload(shape, TARGETS), client, options)


if __name__ == "__main__":
    main()
