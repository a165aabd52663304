"""With no client, a study begins in the caller's process if that is safe, and moves on if that pays."""

import os
import random
import subprocess
import sys
import textwrap
import threading
import warnings
from contextlib import closing

import numpy as np
import pytest
from sklearn.datasets import make_classification
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.svm import SVC
from threadpoolctl import threadpool_info, threadpool_limits

import riskgraph as rg
from learners import Shrunk
from riskgraph.compute.driver.driver import PendingPlan
from riskgraph.compute.engine import in_process as automatic
from riskgraph.compute.engine.on_dask import dispatch
from riskgraph.compute.planning.plan import make_plan
from riskgraph.compute.planning.study import make_study

DATA = rg.Data(*make_classification(120, 5, random_state=0))


@pytest.mark.parametrize(
    ("shape", "model", "is_safe"),
    [
        ((100, 3), Ridge(), True),
        ((100, 3), "linear", True),
        ((100, 3), Shrunk(), False),
        ((100, 3), SVC(verbose=True), False),
        ((10_001, 3), Ridge(), False),
        ((1000, 2001), Ridge(), False),
    ],
)
def test_what_may_run_in_the_callers_process(shape, model, is_safe):
    data = rg.Data(np.zeros(shape), np.arange(shape[0]) % 2)
    plan = make_plan(make_study(data, model, estimate=rg.Holdout()))
    pending = PendingPlan(plan, share=True)
    with closing(pending.ledger):
        assert automatic.is_safe_here(pending.workloads[0]) == is_safe


@pytest.mark.parametrize("action", ["error", "ignore"])
def test_the_callers_settings_neither_change_nor_matter(action, monkeypatch):
    monkeypatch.setattr(automatic.AutomaticExecutor, "_pays", lambda self: False)

    def state():
        limits = [pool["num_threads"] for pool in threadpool_info()]
        generators = np.random.get_state()[1].tolist(), random.getstate()  # noqa: NPY002
        return limits, generators, list(warnings.filters), warnings.showwarning, np.geterr()

    def study():
        return rg.evaluate(DATA, LogisticRegression(max_iter=1), estimate=rg.KFold(3))

    expected, threads = study().risk, threading.active_count()
    with threadpool_limits(2), warnings.catch_warnings(action=action):
        before, run = state(), study()
        assert state() == before
    assert threading.active_count() <= threads
    assert run.risk.equals(expected)
    assert "fit_warnings" in set(run.notices.code)


@pytest.mark.parametrize("can_start", [True, False])
def test_a_study_moves_to_the_cluster_between_tasks_if_it_can(
    client, dask_client, monkeypatch, caplog, can_start
):
    here, fitter = [], automatic.InProcessExecutor._fitter

    def noted_fitter(self, workload, rows):
        here.append(rows.number)
        return fitter(self, workload, rows)

    def connect(*_):
        if not can_start:
            raise OSError("no ports")
        return dask_client, None

    options = {"estimate": rg.KFold(4), "loss": "log", "share": False}
    expected = rg.evaluate(DATA, LogisticRegression(), **options, client=client)
    monkeypatch.setattr(automatic.InProcessExecutor, "_fitter", noted_fitter)
    monkeypatch.setattr(dispatch, "connect", connect)
    monkeypatch.setattr(automatic.joblib, "cpu_count", lambda: 2)
    monkeypatch.setattr(automatic, "_LONG_TASK", 0)
    monkeypatch.setattr(automatic.AutomaticExecutor, "_pays", lambda self: bool(here))
    assert rg.evaluate(DATA, LogisticRegression(), **options).risk.equals(expected.risk)
    assert len(here) == (1 if can_start else 4)
    assert ("stays in this process, on one core: no ports" in caplog.text) != can_start


@pytest.mark.parametrize(
    ("spent", "left", "is_running", "pays"),
    [
        (0.1, 100, False, False),  # the first fit's imports are no guide
        (0.6, 100, False, True),
        (0.6, 1, False, False),
        (0.05, 1, True, True),
        (0.05, 0.01, True, False),
        (10, 0.01, False, True),  # many short rounds
    ],
)
def test_when_a_cluster_pays(spent, left, is_running, pays):
    assert automatic.cluster_pays(spent, left, is_running) == pays


SESSION = """
import importlib, os, pathlib, random, sys, time, warnings
import numpy as np, psutil
from sklearn.linear_model import Ridge
import riskgraph as rg

X = np.arange(20.0)[:, None]
data = rg.Data(X, X[:, 0] / 7)
rg.evaluate(data, Ridge(), estimate=rg.KFold(2)).estimate()
assert "distributed" not in sys.modules and not psutil.Process().children()

SOURCE = '''
import os, pathlib, signal
import numpy as np
from sklearn.base import BaseEstimator, RegressorMixin

class Says(RegressorMixin, BaseEstimator):
    def __init__(self, what):
        self.what = what
    def fit(self, X, y):
        if self.what == "crash":
            os.kill(os.getpid(), signal.SIGSEGV)
        found = {{"code": {code}, "process": os.getpid(), "variable": float(os.environ.get("NUMBER", 0))}}
        self.value_ = float(pathlib.Path("number").read_text()) if self.what == "file" else found[self.what]
        return self
    def predict(self, X):
        return np.full(len(X), float(self.value_))
'''
pathlib.Path("says.py").write_text(SOURCE.format(code=1))
importlib.invalidate_caches()
import says
time.sleep(0.05)

def said(what):
    return rg.evaluate(data, says.Says(what), estimate=rg.Holdout()).predictions().prediction.iloc[0]

before = dict(os.environ), random.getstate(), sys.modules["__main__"].__spec__
worker = said("process")
assert worker != os.getpid() and said("process") == worker
assert (dict(os.environ), random.getstate(), sys.modules["__main__"].__spec__) == before

pathlib.Path("says.py").write_text(SOURCE.format(code=22))
importlib.reload(says)
os.environ["NUMBER"] = "3"
pathlib.Path("elsewhere").mkdir()
os.chdir("elsewhere")
pathlib.Path("number").write_text("4")
time.sleep(0.05)
assert [said("code"), said("variable"), said("file")] == [22, 3, 4]

run = rg.evaluate(data, {"crash": says.Says("crash"), "sound": says.Says("code")}, estimate=rg.Holdout())
assert list(run.failures.model) == ["crash"]

from riskgraph.compute.engine import kept_cluster
kept_cluster.IDLE_SECONDS = 0.1
worker = said("process")
while psutil.pid_exists(int(worker)):
    time.sleep(0.1)
"""


@pytest.mark.slow
def test_the_local_cluster_is_kept_follows_the_caller_and_closes_when_idle(tmp_path):
    (tmp_path / "session.py").write_text(textwrap.dedent(SESSION))
    # Encryption is required, as in the image of deploy/.
    environment = {**os.environ, "DASK_DISTRIBUTED__COMM__REQUIRE_ENCRYPTION": "True"}
    ended = subprocess.run(
        [sys.executable, "session.py"],
        cwd=tmp_path,
        env=environment,
        capture_output=True,
        text=True,
        timeout=400,
    )
    assert (ended.returncode, ended.stderr) == (0, "")


ENDS_WHILE_CLOSING = """
import threading, time
from contextlib import ExitStack
from riskgraph.compute.engine import kept_cluster, local

has_begun = threading.Event()

def close_slowly():
    has_begun.set()
    time.sleep(0.5)
    print("closed")

local.local_client = lambda stack: stack.callback(close_slowly)
local.grow = lambda client, workers: None
kept_cluster.IDLE_SECONDS = 0
with ExitStack() as stack:
    kept_cluster.lease(None, 1, stack)
has_begun.wait()
"""


@pytest.mark.slow
def test_a_script_that_ends_while_its_idle_cluster_is_closing_waits_for_that():
    command = [sys.executable, "-c", ENDS_WHILE_CLOSING]
    ended = subprocess.run(command, capture_output=True, text=True, timeout=120)
    assert (ended.returncode, ended.stdout, ended.stderr) == (0, "closed\n", "")
