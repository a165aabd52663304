"""The cache follows what a fit reads besides its rows."""

import contextlib
import ctypes
import datetime
import functools
import os
import socket
import sqlite3
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.ensemble import GradientBoostingRegressor, VotingRegressor
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.linear_model import Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer
from sklearn.tree import DecisionTreeRegressor

import riskgraph as rg
from fitting.whole_plan import WholePlan
from riskgraph.compute.fitting.fitter import Fitter
from riskgraph.compute.fitting.prepared_rows import advance, cut
from riskgraph.compute.fitting.surroundings import surroundings
from riskgraph.compute.fitting.workload import Extent
from riskgraph.compute.planning.study import make_study
from riskgraph.describe.models.keying import reads, watching
from riskgraph.describe.models.keying.reach import Reach

ROWS = pd.DataFrame({"x": np.arange(12.0)})
ZEROS = rg.Data(ROWS, np.zeros(12))
KEPT = {}


class Reader(RegressorMixin, BaseEstimator):
    """Predicts the number that `read` finds in `folder`, so its absolute error on `ZEROS` is that number."""

    def __init__(self, read=None, folder=None, when="fit"):
        self.read, self.folder, self.when = read, folder, when

    def fit(self, X, y):
        self.value_ = self.read(Path(self.folder)) if self.when == "fit" else None
        return self

    def predict(self, X):
        return np.full(len(X), float(self.read(Path(self.folder)) if self.value_ is None else self.value_))


def text(folder):
    return float((folder / "value").read_text())


@functools.cache
def memoised(folder):
    return text(folder)


def kept_in_a_dict(folder):
    if "value" not in KEPT:
        KEPT["value"] = text(folder)
    return KEPT["value"]


def in_a_thread(folder):
    with ThreadPoolExecutor(1) as pool:
        return float(pool.submit(np.loadtxt, folder / "value").result())


def if_it_opens(folder):
    with contextlib.suppress(FileNotFoundError):
        return len((folder / "parts/2").read_text()) + 2
    return 1


def from_sqlite(folder):
    with contextlib.closing(sqlite3.connect(f"file:{folder}/value.db?mode=ro", uri=True)) as database:
        return database.execute("select value from t").fetchone()[0]


def by_compiled_code(folder, name="value.txt"):
    with os.fdopen(ctypes.CDLL(None).open(bytes(folder / name), os.O_RDONLY)) as file:
        return file.read()


def with_scratch_and_log(folder):
    with tempfile.NamedTemporaryFile(dir=folder) as file, tempfile.TemporaryDirectory() as scratch:
        Path(scratch, "own").write_text(Path(file.name).read_text())
        Path(scratch, "own").read_text()
    is_first = not (folder / "log").exists()
    with (folder / "log").open("a") as log:
        log.write(f"{is_first}\n")
    return text(folder)


READERS = {
    "text": text,
    "memoised": memoised,
    "kept in a dict": kept_in_a_dict,
    "in a thread": in_a_thread,
    "missing": if_it_opens,
    "looked for": lambda folder: 1 + (folder / "parts/2").exists(),
    "accessible": lambda folder: 1 + os.access(folder / "parts/2", os.F_OK),
    "listed": lambda folder: len(list(folder.glob("parts/*"))),
    "sqlite": from_sqlite,
    "variable": lambda folder: os.getenv("_".join(["TEST", "VALUE"])),
    "pyarrow folder": lambda folder: pq.read_table(folder / "tables")["value"][0].as_py(),
    "polars pattern": lambda folder: pl.scan_parquet(f"{folder}/tables/*").collect().item(),
    "compiled alone": by_compiled_code,
    "scratch and log": with_scratch_and_log,
}


@pytest.fixture
def folder(tmp_path):
    for name in ("parts", "tables"):
        (tmp_path / "inputs" / name).mkdir(parents=True)
    return tmp_path / "inputs"


@pytest.fixture
def put(folder, monkeypatch):
    def put(value):
        KEPT.clear()  # as in a new process
        monkeypatch.setenv("TEST_VALUE", str(value))
        for name in ("value", "value.txt"):
            (folder / name).write_text(str(value))
        (folder / f"parts/{value}").touch()
        pq.write_table(pa.table({"value": [value]}), folder / "tables/value.parquet")
        (folder / "value.db").unlink(missing_ok=True)
        with contextlib.closing(sqlite3.connect(folder / "value.db")) as database:
            database.execute("pragma synchronous = off")
            database.execute(f"create table t as select {value} as value")

    return put


@pytest.fixture
def study(tmp_path, client):
    def study(models, data=ZEROS, **options):
        usual = {"estimate": rg.KFold(2), "loss": "absolute", "client": client, "store": tmp_path / "store"}
        return rg.evaluate(data, models, **usual | options)

    return study


def follows_the_value(study, put):
    put(1)
    assert np.allclose(study().risk, 1)
    put(1)  # written again, with the same content
    assert study().counts.computed == 0
    put(2)
    run = study()
    assert np.allclose(run.risk, 2)
    assert "not_cached" not in run.notices["code"].tolist()


def test_a_variable_is_still_noticed_after_a_thousand_fits():
    reach = Reach(frozenset(), frozenset(), 0.0)
    for fit in range(1100):
        for _ in range(10):  # enough for Python to specialise the lookup
            os.getenv("TEST_VALUE")
        with watching.watching(reach) as noted:
            os.getenv(f"TEST_VALUE_{fit}")
        assert (reads.VARIABLE, f"TEST_VALUE_{fit}") in noted


@pytest.mark.parametrize("name", READERS)
def test_a_fit_is_reused_only_while_what_it_read_is_unchanged(study, folder, put, name):
    follows_the_value(lambda: study(Reader(READERS[name], str(folder))), put)


@pytest.mark.parametrize("when", ["fit", "predict"])
def test_reads_of_members_that_joblib_fits_side_by_side(study, folder, put, when):
    members = [(name, Reader(text, folder, when)) for name in "ab"]
    follows_the_value(lambda: study(VotingRegressor(members, n_jobs=2)), put)


def filled(X, folder):
    return X * 0 + text(folder)


class Echo(RegressorMixin, BaseEstimator):
    def __init__(self, unused=0):
        self.unused = unused

    def fit(self, X, y):
        self.is_fitted_ = True
        return self

    def predict(self, X):
        return np.asarray(X)[:, 0]


def sharing_a_step(folder):
    step = FunctionTransformer(filled, kw_args={"folder": folder})
    return {f"echo {each}": make_pipeline(step, Echo(each)) for each in range(3)}


@pytest.mark.slow
@pytest.mark.parametrize("place", ["workers", "child"])
def test_reads_of_a_shared_step_reach_the_driver(study, folder, put, place, request):
    options = {"timeout": 60} if place == "child" else {"client": request.getfixturevalue("dask_client")}
    models = sharing_a_step(folder)
    follows_the_value(lambda: study(models, **options), put)


def test_a_curve_follows_what_its_loss_reads(study, folder, put):
    def scaled(y_true, y_pred):
        return text(folder) + np.abs(y_true - y_pred)

    stages = rg.Stages(GradientBoostingRegressor(), 4, patience=2)
    for value in (1, 2):
        put(value)
        run = study(stages, select=rg.Holdout(), estimate=None, loss=scaled)
        assert np.nanmax(run.selection_risk) == np.nanmin(run.selection_risk) == value
    assert study(stages, select=rg.Holdout(), estimate=None, loss=scaled).counts.computed == 0


def test_a_vectorizer_of_file_names_follows_the_files(study, folder):
    files, y = [folder / str(row) for row in range(12)], np.arange(12) % 2
    model = make_pipeline(CountVectorizer(input="filename"), DecisionTreeRegressor())
    for words, is_right in ((["odd", "odd"], False), (["even", "odd"], True)):
        for file, label in zip(files, y, strict=True):
            file.write_text(words[label])
        assert (study(model, rg.Data(list(map(str, files)), y * 1.5)).risk == 0).all() == is_right


@pytest.mark.parametrize("many", [5, 1000])
def test_a_column_may_name_the_files_that_compiled_code_reads(study, folder, monkeypatch, many):
    def load(X):
        return [[float(by_compiled_code(folder, name))] for name in X["name"]]

    monkeypatch.setattr(watching, "_MANY_READS", many)
    data = rg.Data(ROWS.assign(name=[f"{row}.txt" for row in range(12)]), np.zeros(12))
    for value in (1, 2):
        for name in data.X["name"]:
            (folder / name).write_text("1" * value)
        runs = [study(make_pipeline(FunctionTransformer(load), Echo()), data) for _ in range(2)]
        assert (runs[0].risk.max(), runs[1].counts.computed) == (int("1" * value), 0)


@pytest.mark.parametrize("step", [lambda X: X.index.to_frame(), pd.DataFrame.reset_index])
def test_the_index_counts_for_code_that_can_read_it(study, step):
    models = {"own": make_pipeline(FunctionTransformer(step), Ridge(1e-9)), "plain": Ridge()}
    y = np.random.default_rng(0).permutation(12)
    study(models, rg.Data(ROWS, y * 1.5))
    run = study(models, rg.Data(ROWS.set_axis(y), y * 1.5))
    assert run.estimate().loc["own", "risk"] == pytest.approx(0, abs=1e-6)
    assert (run.counts.computed, run.counts.reused) == (2, 2)


def test_appended_rows_keep_the_fits_of_code_that_reads(study, folder, put):
    put(1)
    days, blocks = pd.date_range("2024-01-01", periods=12), rg.Sequential(every="2D", start="2024-01-05")
    for rows, computed in ((10, 3), (12, 1)):
        data = rg.Data(ROWS[:rows], np.zeros(rows), time=days[:rows])
        assert study(Reader(text, folder), data, estimate=blocks).counts.computed == computed


@pytest.mark.parametrize("obstacle", ["a connection", "another process", "has changed since"])
def test_what_cannot_be_keyed_is_not_cached(study, folder, put, obstacle):
    put(1)
    with socket.create_server(("127.0.0.1", 0)) as server:
        address = server.getsockname()
        read = {
            "a connection": lambda _: socket.create_connection(address).close() or 1,
            "another process": lambda _: subprocess.run([sys.executable, "-S", "-c", ""]).returncode,
            "has changed since": lambda folder: (folder / "value").write_text(
                f"{text(folder)}".ljust(9, "0")
            ),
        }[obstacle]
        models = {
            "reader": Reader(read, folder),
            "ridge": make_pipeline(FunctionTransformer(lambda X: X), Ridge()),
        }
        study(models)
        run = study(models)
    (message,) = run.notices.query("code == 'not_cached'")["message"]
    assert (run.counts.computed, run.counts.reused) == (2, 2)
    assert ("'reader'" in message, "'ridge'" in message, obstacle in message) == (True, False, True)


def test_presets_are_not_watched_and_a_watch_leaves_nothing_wrapped(study, folder, put):
    data = rg.Data(ROWS.assign(kind=list("ab") * 6), np.arange(12) / 2)
    candidates = make_study(data, ["baseline", "linear", "forest", "lightgbm"]).candidates
    assert {recipe.reach for recipe in candidates.recipes} == {None}
    put(1)
    before = os.stat, os.path.expanduser, type(os.environ).__getitem__
    study(Reader(text, folder))
    assert (os.stat, os.path.expanduser, type(os.environ).__getitem__) == before


def test_a_step_that_another_worker_fitted_brings_its_reads_along(folder, put, monkeypatch):
    put(1)
    plan = WholePlan(ZEROS, sharing_a_step(folder), estimate=rg.KFold(2))
    workload, rows = plan.workload(), plan.index.training_rows(plan.trains[0])
    with surroundings(workload.sharing.sklearn_config):
        prepared = advance(workload.sharing, cut(workload.table, rows, -1), 0)
        monkeypatch.setattr(watching, "_earlier", {})
        (result,) = Fitter(workload, rows, {0: prepared}).fit((0,), False, Extent())
    assert list(result.reads) == [("file", str(folder / "value"))]


def test_a_fit_that_asks_for_the_date_is_reused_only_that_day(study, folder, monkeypatch):
    model = Reader(lambda _: datetime.date.today().year, str(folder))
    counts = []
    for day in "2031-01-01", "2031-01-01", "2031-01-02":
        monkeypatch.setattr(reads, "time", SimpleNamespace(strftime=lambda form, day=day: day))
        counts.append(study(model).counts.computed)
    assert counts == [2, 0, 2]


def test_a_frames_attrs_and_the_whole_environment_are_not_served_stale(study, folder):
    model = make_pipeline(FunctionTransformer(lambda X: X * 0 + X.attrs["value"]), Echo())
    for value in 1, 2:
        (rows := ROWS.copy()).attrs["value"] = value
        assert np.allclose(study(model, rg.Data(rows, np.zeros(12))).risk, value)
    run = study(Reader(lambda _: len(list(os.environ)), str(folder)))
    assert "not_cached" in run.notices["code"].tolist()
