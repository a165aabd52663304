"""What keeps the analysis of a large run cheap, and that it changes no figure."""

import gc
import weakref
from collections import Counter
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.naive_bayes import GaussianNB

import riskgraph as rg
from riskgraph.conclude.inference import estimates
from riskgraph.conclude.runs.run import contents_of
from riskgraph.keep.results import holding
from riskgraph.keep.store.location import StoreLocation
from riskgraph.use.report.plots import rows as row_plots
from riskgraph.use.report.plots.probabilities import _places_among


@pytest.fixture(scope="module")
def folder(tmp_path_factory, client):
    sample, folder = rg.problems.GaussianClasses().sample(600), tmp_path_factory.mktemp("large")
    data = rg.Data(sample.X, sample.y, segments=pd.DataFrame({"side": np.arange(600) % 2}))
    models = {"linear": LogisticRegression(), "bayes": GaussianNB()}
    with pytest.MonkeyPatch.context() as patch:
        # A chunk for each column, as on many rows.
        patch.setattr("riskgraph.keep.results.scheme_writer._SLAB_BYTES", 1)
        rg.evaluate(data, models, estimate=rg.KFold(3), loss=["log", "roc_auc"], store=folder, client=client)
    return folder


@pytest.fixture
def reads(monkeypatch):
    """How often each chunk of the rows' losses and outputs is read."""
    counts, read = Counter(), StoreLocation.read

    def counted(self, name):
        array, _, chunk = name.rpartition("/estimate/")[2].partition("/c/")
        if array in ("row_loss", "prediction", "probability", "decision"):
            counts[array, chunk] += 1
        return read(self, name)

    monkeypatch.setattr(StoreLocation, "read", counted)
    return counts


def test_a_report_reads_each_chunk_once(folder, reads, tmp_path):
    rg.write_report(rg.open(folder), tmp_path / "r.html")
    assert {array for array, _ in reads} == {"row_loss", "prediction", "probability", "decision"}
    assert set(reads.values()) == {1}


def test_what_was_printed_is_not_worked_out_again(folder, reads):
    run = rg.open(folder)
    text = repr(run)
    assert {array for array, _ in reads} == {"row_loss"}
    reads.clear()
    for table in (run.estimate(), run.compare()):
        table.loc[:, "low"] = 7.0
    assert repr(run) == text
    assert (run.estimate()["low"] < 1).all()
    assert (run.compare()["low"] < 1).all()
    assert not reads
    assert (run.estimate(level=0.5)["low"] > run.estimate()["low"]).all()


def test_a_plot_reads_only_what_it_draws(folder, reads):
    rg.plots.calibration(rg.open(folder), model="bayes")
    assert reads == {("probability", "1/0/0"): 1}


def test_a_loss_that_is_changed_is_scored_again(folder):
    run, costs = rg.open(folder), np.array([[0.0, 1], [1, 0]])
    before = run.estimate(loss=costs)["risk"]
    costs *= 3
    np.testing.assert_allclose(run.estimate(loss=costs)["risk"], 3 * before)


def test_the_recorded_estimate_serves_only_the_build_that_made_it(folder, reads, monkeypatch):
    monkeypatch.setattr(estimates, "_MANY_ROWS", 0)
    results, other = (contents_of(rg.open(folder)).estimate for _ in range(2))
    recorded = estimates.estimate_arrays(results, results.score())
    assert not reads
    other.metadata = replace(other.metadata, build="another")
    worked_out = estimates.estimate_arrays(other, other.score())
    assert reads
    np.testing.assert_allclose(recorded[:-1], worked_out[:-1], rtol=1e-12)
    assert recorded.method == worked_out.method


def test_arrays_are_held_within_the_bound_and_then_let_go(folder, reads, monkeypatch):
    monkeypatch.setattr(holding, "MOST_BYTES", 600 * 2 * 8)
    results = contents_of(rg.open(folder)).estimate
    with holding.holding():
        for column in (0, 0, 1, 0):
            values = weakref.ref(results.output("probability", [column]))
        assert values() is not None
    gc.collect(0)
    assert values() is None
    assert reads == {("probability", "0/0/0"): 2, ("probability", "1/0/0"): 1}


@pytest.mark.parametrize("side", ["left", "right"])
def test_probabilities_are_placed_as_by_a_search(side):
    random = np.random.default_rng(0)
    edges = np.sort([0, 0.25, 0.5, 0.5, 1, *random.random(20)])
    near = [edges, np.nextafter(edges, 2), np.nextafter(edges, -1), [-3, 3]]
    chances = np.concatenate([random.random(20_000), *near])
    np.testing.assert_array_equal(_places_among(edges, chances, side), np.searchsorted(edges, chances, side))


def test_residuals_counted_in_rectangles_fill_the_same_hexagons(client, monkeypatch):
    run = rg.evaluate(rg.problems.Linear().sample(6000), Ridge(), estimate=rg.KFold(2), client=client)

    def counts():
        cells = rg.plots.residuals(run).collections[0]
        return pd.Series(cells.get_array(), map(tuple, np.round(cells.get_offsets(), 6)))

    exact = counts()
    monkeypatch.setattr(row_plots, "_MOST_POINTS_PLACED", 0)
    rounded = counts()
    assert rounded.sum() == 6000
    moved = rounded.sub(exact, fill_value=0).clip(lower=0).sum()
    assert 0 < moved < 6000 / 12  # only those near an edge
