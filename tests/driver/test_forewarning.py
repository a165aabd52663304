import threading

import numpy as np
import pytest
from sklearn.dummy import DummyRegressor

import riskgraph as rg
from riskgraph.compute.driver import forewarning
from riskgraph.compute.driver.progress import Progress


def said(seconds, done, total, deadline=np.inf, in_all=0, cached=0):
    watch, progress = forewarning.Forewarning("wait", in_all), Progress(total, False, deadline)
    watch.follow(progress)
    progress.skip(cached)
    progress.advance(done, [])
    return watch.message(watch._began + seconds)


def test_only_a_long_study_with_no_budget_is_warned_of():
    assert "8 of up to 208 fits in 30 s; at that pace, the rest take about 10 minutes" in said(30, 8, 208)
    assert "may take 25 minutes or more. To shorten it, wait." in said(30, 0, 100)
    assert "about 10 minutes" in said(30, 8, 1208, cached=1000)
    assert "about 8 hours" in said(30, 8, 10, in_all=10_000)
    assert said(30, 8, 30) is said(10, 8, 208) is said(30, 8, 208, deadline=1e12) is None


WARNED = threading.Event()


class Waiting(DummyRegressor):
    def fit(self, X, y):
        WARNED.wait(20)
        return super().fit(X, y)


@pytest.mark.parametrize(
    ("study", "advice"), [(rg.evaluate, "give a budget"), (rg.permutation_test, "lower n")]
)
def test_it_is_said_once_in_the_middle_of_the_first_fit(study, advice, client, monkeypatch, caplog):
    for name, seconds in {"_FIRST_LOOK": 0, "_LOOK_SECONDS": 0.01, "_LONG": 0}.items():
        monkeypatch.setattr(forewarning, name, seconds)
    WARNED.clear()
    monkeypatch.setattr(caplog.handler, "filters", [lambda record: not WARNED.set()])
    options = {"estimate": rg.KFold(2), "client": client} | ({"n": 1} if advice == "lower n" else {})
    study(rg.problems.Friedman().sample(20), Waiting(), **options)
    (message,) = caplog.messages
    assert "made 0 of up to" in message
    assert advice in message
