"""Large tables, each also at a tenth of its size. Run `python benchmarks/large.py [NAME ...] [--share 0.1]`.

Every measurement has processes of its own. It needs Linux, and 8 GB of memory.
"""

import argparse
import contextlib
import functools
import json
import subprocess
import sys
import tempfile
import threading
import time
from pathlib import Path

import numpy as np
import pandas as pd
import psutil
from distributed import Client
from lightgbm import LGBMClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import StratifiedKFold, cross_val_score
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import riskgraph as rg

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from faults.rig import Rig

FILES, COLUMNS = 12, 50
SETTINGS = {"num_leaves": [15, 63], "learning_rate": [0.1, 0.3]}


def table(rows, columns, seed=0):
    random = np.random.default_rng(seed)
    X = random.normal(size=(rows, columns))
    return X, (X[:, :5].sum(axis=1) + X[:, 0] * X[:, 1] + 2 * random.normal(size=rows) > 0).astype(int)


def write_parquet(folder, rows):
    folder.mkdir()
    for number in range(FILES):
        X, y = table(rows // FILES, COLUMNS, number)
        pd.DataFrame(X).add_prefix("x").assign(y=y).to_parquet(folder / f"part-{number}.parquet")
    return 8 * rows * COLUMNS


def apart(function, *arguments):
    """What the function returns in a new process."""
    command = [sys.executable, __file__, "--call", function.__name__, json.dumps(arguments, default=str)]
    return json.loads(subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout.splitlines()[-1])


def memory_of(process, name):
    """`VmRSS` is its resident memory, and `VmHWM` the peak of that."""
    lines = Path(f"/proc/{process}/status").read_text().splitlines()
    return 1024 * next(int(line.split()[1]) for line in lines if line.startswith(name))


def begin_peak(process="self"):
    """Returns a function that gives the peak's rise over the memory now."""
    Path(f"/proc/{process}/clear_refs").write_text("5")
    before = memory_of(process, "VmRSS")
    return lambda: memory_of(process, "VmHWM") - before


def bytes_in(folder):
    return sum(each.stat().st_size for each in Path(folder).rglob("*") if each.is_file())


def five_folds(rows, is_ours):
    """The seconds of a first call and of a second, and the peak memory of all the processes together."""
    (X, y), model = table(rows, 30), make_pipeline(StandardScaler(), LogisticRegression())
    totals, seconds, own = [], [], psutil.Process()

    def watch():
        while True:
            with contextlib.suppress(psutil.Error):
                found = [each.memory_info() for each in (own, *own.children(recursive=True))]
                totals.append(sum(each.rss - each.shared for each in found))
            time.sleep(0.05)

    threading.Thread(target=watch, daemon=True).start()
    for _ in range(2):
        started = time.perf_counter()
        if is_ours:
            rg.evaluate(rg.Data(X, y), model, estimate=rg.KFold(5), progress=False)
        else:
            cross_val_score(model, X, y, cv=StratifiedKFold(5, shuffle=True, random_state=0), n_jobs=2)
        seconds.append(time.perf_counter() - started)
    # Each side's workers share one file of the table, which is no process's own memory.
    return [*seconds, max(totals) + X.nbytes]


def folds(share, _):
    rows = int(3_000_000 * share)
    turns = [[apart(five_folds, rows, is_ours) for is_ours in (True, False)] for _ in range(3)]
    for what, ours, theirs in zip(
        ("first call", "second call", "memory"), *np.median(turns, axis=0), strict=True
    ):
        unit, scale = ("GB", 1e9) if what == "memory" else ("s", 1)
        print(f"  {what}: {ours / scale:.1f} {unit}, against {theirs / scale:.1f}: {ours / theirs:.2f}x")


def count_library_seconds():
    """From now on, this worker adds up the processor time that is spent inside LightGBM."""
    import lightgbm

    lightgbm.seconds, depth = 0.0, [0]

    def timed(method):
        @functools.wraps(method)
        def call(*arguments, **options):
            started, depth[0] = time.process_time(), depth[0] + 1
            try:
                return method(*arguments, **options)
            finally:
                depth[0] -= 1
                lightgbm.seconds += (time.process_time() - started) * (depth[0] == 0)

        return call

    methods = {
        lightgbm.Booster: ("__init__", "update", "add_valid", "eval_valid", "predict"),
        lightgbm.Dataset: ("construct",),
        lightgbm.LGBMClassifier: ("fit", "predict", "predict_proba", "decision_function"),
    }
    for kind, names in methods.items():
        for name in filter(functools.partial(hasattr, kind), names):
            setattr(kind, name, timed(getattr(kind, name)))


def searching(folder, address, is_staged):
    booster = LGBMClassifier(n_estimators=50)
    search = rg.Grid(rg.Stages(booster, 50, patience=10) if is_staged else booster, SETTINGS)
    with Client(address) as client:
        client.wait_for_workers(2)
        study = {
            "models": search,
            "select": rg.KFold(3),
            "loss": "log",
            "store": f"{folder}-store",
            "progress": False,
        }
        rg.evaluate(rg.Data(*table(500, 5)), **study)  # so that no import counts
        client.run(count_library_seconds)
        workers = [psutil.Process(each) for each in client.run(lambda: psutil.Process().pid).values()]
        rises, driver_rise = [begin_peak(each.pid) for each in workers], begin_peak()
        before, marks = sum(sum(each.cpu_times()[:2]) for each in workers), [time.perf_counter()]
        own_before = time.process_time()
        run = rg.evaluate(rg.read(folder, target="y"), **study)
        assert run.failures.empty
        assert all(each.is_running() for each in workers), "a worker was lost"
        inside = sum(client.run(lambda: sys.modules["lightgbm"].seconds).values())
        return {
            "seconds": time.perf_counter() - marks[0],
            "driver": driver_rise(),
            "driver_seconds": time.process_time() - own_before,
            "worker": max(rise() for rise in rises),
            "outside": 1 - inside / (sum(sum(each.cpu_times()[:2]) for each in workers) - before),
        }


def plain_fit(folder):
    rise = begin_peak()
    frame = pd.read_parquet(folder)
    y = frame.pop("y")
    LGBMClassifier(n_estimators=50, n_jobs=1, verbose=-1).fit(frame, y)
    return rise()


def search(share, folder):
    size = write_parquet(folder / "table", int(1_500_000 * share))
    plain = apart(plain_fit, folder / "table")
    print(f"  a plain fit that loads the {size / 1e6:.0f} MB: {plain / size:.1f}x the table")
    for is_staged in (False, True):
        with Rig(folder / f"cluster-{is_staged}") as rig:
            rig.scheduler()
            for _ in range(2):
                rig.worker("--memory-limit", "2.5GB")
            found = apart(searching, folder / "table", rig.address, is_staged)
        print(
            f"  {'with early stopping' if is_staged else 'a grid'}, in {found['seconds']:.0f} s:\n"
            f"    the driver works {found['driver_seconds']:.1f} s, and rises "
            f"{found['driver'] / 1e6:.0f} MB: {found['driver'] / size:.2f}x the table\n"
            f"    a worker rises {found['worker'] / plain:.2f}x the plain fit, and none is lost\n"
            f"    the workers spend {found['outside']:.0%} of their time outside LightGBM",
            flush=True,
        )


def returning(rows, store):
    from riskgraph.compute.engine.on_dask import dispatch

    sizes, received = [], dispatch.received
    dispatch.received = lambda answer: sizes.append(sum(map(len, answer))) or received(answer)
    priors = [(share, 1 - share) for share in np.linspace(0.3, 0.7, 10)]  # no shared path serves these
    schemes = {"select": rg.SameFolds(), "estimate": rg.KFold(5)}
    run = rg.evaluate(
        rg.Data(*table(rows, 10)), rg.Grid(GaussianNB(), {"priors": priors}), **schemes, store=store
    )
    return run.counts.fits, sum(sizes)


def returned(share, folder):
    fits, size = apart(returning, int(1_000_000 * share), folder)
    run, cache = bytes_in(folder / "runs"), bytes_in(folder / "cache")
    print(
        f"  {fits} fits, {run / 1e6:.0f} MB: {size / run:.2f}x that comes back, {cache / run:.2f}x is cached"
    )


def predicting(*arguments):
    from riskgraph.use.cli.main import app

    app(
        ["predict", *arguments[:1], arguments[2], "-o", arguments[3]], standalone_mode=False
    )  # for the imports
    rise = begin_peak()
    app(["predict", *arguments[:2], "-o", arguments[3]], standalone_mode=False)
    return rise()


def predict(share, folder):
    size = write_parquet(folder / "table", int(1_500_000 * share))
    few = pd.read_parquet(folder / "table/part-0.parquet")[:2000]
    few.to_parquet(folder / "few.parquet")
    data = rg.read(folder / "few.parquet", target="y")
    rg.evaluate(data, rg.prepared(LogisticRegression()), select=rg.KFold(2), store=folder / "store")
    rise = apart(
        predicting, folder / "store", folder / "table", folder / "few.parquet", folder / "out.parquet"
    )
    print(f"  it rises {rise / 1e6:.0f} MB, {rise / size:.2f}x the table")


def reporting(rows, folder):
    X, y = table(rows, 20)
    regions = {"region": pd.Categorical.from_codes(np.arange(rows) % 6, list("abcdef"))}
    models = {"linear": rg.Grid(LogisticRegression(), {"C": [0.001, 1]}), "bayes": GaussianNB()}
    started = time.perf_counter()
    study = {"select": rg.SameFolds(), "estimate": rg.KFold(5), "loss": "log", "progress": False}
    rg.evaluate(rg.Data(X, y, segments=regions), models, **study, store=folder)
    return time.perf_counter() - started


def writing(folder):
    write_report = rg.write_report  # which imports matplotlib
    run, started = rg.open(folder), time.perf_counter()
    write_report(run, Path(folder, "report.html"))
    return time.perf_counter() - started


def report(share, folder):
    study, written = apart(reporting, int(4_000_000 * share), folder), apart(writing, folder)
    print(f"  {written:.1f} s, after a study of {study:.0f} s: {written / study:.0%}")


BENCHMARKS = {each.__name__: each for each in (folds, search, returned, predict, report)}

if __name__ == "__main__":
    if sys.argv[1:2] == ["--call"]:
        print(json.dumps(globals()[sys.argv[2]](*json.loads(sys.argv[3]))))
        sys.exit()
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="|".join(BENCHMARKS))
    parser.add_argument("--share", type=float, action="append", help="of the full size")
    options = parser.parse_args()
    for name in options.names or BENCHMARKS:
        for share in options.share or (0.1, 1):
            print(f"{name}, at {share:.0%} of its size", flush=True)
            with tempfile.TemporaryDirectory() as folder:
                BENCHMARKS[name](share, Path(folder))
