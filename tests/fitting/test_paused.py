"""Paused fits stay within a share of the worker's memory, and what is dropped is freed."""

import gc
import weakref
from collections import OrderedDict

import numpy as np
import pandas as pd
import pytest
from lightgbm import Dataset, LGBMClassifier

import riskgraph as rg
from riskgraph.compute.fitting import fitter, paused
from riskgraph.compute.fitting.curves.curve import Curve
from riskgraph.compute.fitting.paused import PausedFits, Shared
from riskgraph.describe.data import features
from riskgraph.describe.data.source import InMemory

RANDOM = np.random.default_rng(0)
X = pd.DataFrame(RANDOM.normal(size=(200, 3))).add_prefix("x")
Y = np.where(X["x0"] + RANDOM.normal(size=200) > 0, "up", "down")
SPLIT = np.arange(150), np.arange(150, 200)


@pytest.fixture(autouse=True)
def empty_account(monkeypatch):
    for name, value in {"_sizes": OrderedDict(), "_dear_sizes": OrderedDict(), "_bytes": 0}.items():
        monkeypatch.setattr(PausedFits, name, value)
    monkeypatch.setattr(paused, "_worker_bytes", None)


def test_a_shared_value_is_counted_once_and_dropped_after_the_fits_that_hold_it():
    paused.limit_to(800)
    fits = PausedFits()
    uses = {"bins": fits.once("bins", lambda: Shared("bins", 50))}
    for name in "abc":
        fits.keep(name, name, 20, uses)
    assert set(fits._kept) == {"b", "c", "bins"}
    fits.keep("too large", "d", 60, uses)
    assert set(fits._kept) == {"b", "c", "bins"}
    fits.keep("e", "e", 50)
    assert (set(fits._kept), fits._bytes) == ({"bins", "e"}, 100)


def test_dear_values_outlast_others_in_up_to_half_of_the_room():
    paused.limit_to(800)
    fits = PausedFits()
    for name in "abc":
        fits.keep_dear(name, name, 20)
    for name in "de":
        fits.keep(name, name, 50)
    assert set(fits._kept) == {"b", "c", "e"}
    fits.make_room()
    assert (set(fits._kept), fits._bytes) == ({"b", "c"}, 40)


def test_lightgbm_cuts_a_large_training_set_once_and_holds_no_rows_when_paused(client, monkeypatch):
    monkeypatch.setattr(features, "LARGE_CELLS", 1)
    cuts, held, take, keep = [], [], InMemory.take, PausedFits.keep

    def noting_take(source, rows, columns=None):
        taken = take(source, rows, columns)
        if len(rows) == 150:
            cuts.append(weakref.ref(taken.to_numpy().base))
        return taken

    def noting_keep(self, key, value, *others):
        if isinstance(value, Curve):
            held.append(any(each() is not None for each in cuts))
        keep(self, key, value, *others)

    monkeypatch.setattr(InMemory, "take", noting_take)
    monkeypatch.setattr(PausedFits, "keep", noting_keep)
    grid = rg.Grid(rg.Stages(LGBMClassifier(), 4, patience=2), {"num_leaves": [2, 3, 4]})
    rg.evaluate(rg.Data(X, Y), grid, select=[SPLIT], client=client)
    assert len(cuts) == 1
    assert set(held) == {False}


def test_what_is_dropped_is_freed_without_the_garbage_collector(client, monkeypatch):
    made, construct = weakref.WeakSet(), Dataset.construct
    monkeypatch.setattr(Dataset, "construct", lambda self: made.add(self) or construct(self))
    paused.limit_to(8)
    stages = rg.Stages(LGBMClassifier(), 3, patience=2)
    gc.disable()
    try:
        run = rg.evaluate(rg.Data(X, Y), stages, select=[SPLIT], client=client)
        assert run.fits["by_path"].any()
        assert not made
    finally:
        gc.enable()


@pytest.mark.slow
@pytest.mark.parametrize("library", ["lightgbm", "xgboost", "catboost"])
def test_the_model_of_a_dropped_training_answers_for_its_iterations(library, client, monkeypatch):
    def run():
        data = rg.Data(X.assign(kind=np.where(X["x1"] > 0, "a", "b")), Y)
        stages = rg.Stages(library, 4, patience=2)
        return rg.evaluate(data, stages, select=rg.SameFolds(), estimate=rg.KFold(3), client=client)

    expected = run().predictions(output="probability")
    monkeypatch.setattr(features, "LARGE_CELLS", 1)
    paused.limit_to(8 * 2**20)  # too little for any training
    plain, fit = [], fitter.fit_plainly
    monkeypatch.setattr(fitter, "fit_plainly", lambda *given: plain.append(given[4]) or fit(*given))
    pd.testing.assert_frame_equal(run().predictions(output="probability"), expected, check_exact=True)
    assert plain == [True]  # the final model
