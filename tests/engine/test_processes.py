"""Studies in forked children, in pools and in threads, and with a worker that is stopped."""

import random
import subprocess
import sys
import threading
import warnings
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from sklearn.linear_model import Ridge

import riskgraph as rg

STUDIES = """
import ctypes, joblib, multiprocessing, os, pathlib, signal
from concurrent.futures import ProcessPoolExecutor
from sklearn.linear_model import Ridge
import riskgraph as rg
from riskgraph.compute.fitting.processes import lifetime

class Own(Ridge):
    def fit(self, X, y):
        with open("fits", "a") as file:
            print(self.tol, file=file)
        if self.tol == 1:
            os.kill(os.getpid(), signal.SIGSTOP)
        if self.tol == 2:
            ctypes.PyDLL(None).sleep(1)  # silent for many looks, with the interpreter's lock held
        return super().fit(X, y)

def study(tol):
    run = rg.evaluate(rg.problems.Friedman().sample(40), Own(tol=tol), estimate=rg.Holdout())
    return run.risk.item()

lifetime._LOOK_SECONDS = 0.02
fork = multiprocessing.get_context("fork")
with fork.Pool(1) as pool:
    risks = pool.map(study, [1])
risks += [study(1), study(2)]
with ProcessPoolExecutor(1, fork) as pool:
    risks += pool.map(study, [0])
risks += joblib.Parallel(2)([joblib.delayed(study)(0)])
assert len(set(risks)) == 1
assert pathlib.Path("fits").read_text().split() == ["1", "1", "2", "0", "0"]
"""


@pytest.mark.slow
def test_children_and_stopped_workers_give_the_same_risk_with_no_fit_made_twice(tmp_path):
    command = [sys.executable, "-W", "ignore::DeprecationWarning", "-c", STUDIES]
    ended = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=250)
    assert ended.returncode == 0, ended.stderr
    assert [ended.stderr.count(words) for words in ("has been resumed", "fits on one core")] == [2, 3]


def state():
    legacy = np.random.get_state()  # noqa: NPY002
    return list(warnings.filters), warnings.showwarning, random.getstate(), legacy[1].tolist(), legacy[2]


def test_studies_that_overlap_leave_the_process_as_it_was(client):
    """The first one in is the first one out, so the second finds the first one's changes."""
    has_begun, has_ended = [threading.Event(), threading.Event()], threading.Event()

    def study(place):
        def rule(risks):
            with warnings.catch_warnings(action="ignore"):
                random.random()
                has_begun[place].set()
                assert (has_ended if place else has_begun[1]).wait(60)
            return 0

        return rg.evaluate(data, grid, select=rg.KFold(2), rule=rule, client=client).best

    data, grid = rg.problems.Friedman().sample(30), rg.Grid(Ridge(), {"alpha": [1, 2]})
    before = state()
    with ThreadPoolExecutor(2) as pool:
        first = pool.submit(study, 0)
        first.add_done_callback(lambda _: has_begun[0].set())
        has_begun[0].wait()
        second = pool.submit(study, 1)
        first.add_done_callback(lambda _: has_ended.set())
        assert first.result() == second.result()
    assert state() == before
