"""Each public entry gives on partitions what it gives in memory, and never brings the table to the driver."""

from unittest.mock import Mock

import numpy as np
import pandas as pd
import pytest
from sklearn import model_selection
from sklearn.compose import make_column_transformer
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline
from sklearn.tree import DecisionTreeClassifier

import riskgraph as rg
from riskgraph.compute.engine.on_dask import passes
from riskgraph.describe.data import partitions
from riskgraph.describe.data.features import only_columns
from riskgraph.describe.data.partitioned import Partitioned

ROWS = 240
RANDOM = np.random.default_rng(0)
FRAME = pd.DataFrame(RANDOM.uniform(size=(ROWS, 4)), columns=list("abcd"))
Y = (FRAME["a"] + RANDOM.normal(size=ROWS) / 4 > 0.5).to_numpy(int)
BAYES, TREE = GaussianNB(), DecisionTreeClassifier(max_depth=1)
PICKS_COLUMNS = make_pipeline(make_column_transformer(("passthrough", ["a", "b"])), BAYES)
HOLDOUT = {"estimate": rg.Holdout()}


class Slices(partitions.Partitions):
    """Counts what the driver reads, since the workers have copies of it."""

    def __init__(self, frame):
        super().__init__([len(frame) // 3] * 3, frame[:0], frame.size * 8)
        self.frame, self.reads = frame, 0

    def read(self, number, places=None):
        self.reads += 1
        rows = self.frame[self.sizes[0] * number : self.sizes[0] * (number + 1)]
        return rows if places is None else only_columns(rows, places)

    def check_unchanged(self):
        pass


def evaluated(data, models, **options):
    run = rg.evaluate(data, models, **HOLDOUT | options)
    return run.estimate(), run.notices


def without_target(data):
    return rg.Data(vars(data)["X"], task="density")


def with_test_set(data, **options):
    test_set = rg.Data(FRAME[:30] + 0.01, Y[:30])
    return evaluated(data, BAYES, estimate=rg.Holdout(data=test_set), **options)


ENTRIES = {
    "learning_curve": lambda data, **o: rg.learning_curve(data, BAYES, sizes=[0.5, 1.0], **HOLDOUT, **o),
    "capacity_curve": lambda data, **o: rg.capacity_curve(data, BAYES, inputs=[1, 2], **HOLDOUT, **o),
    "bias_variance": lambda data, **o: rg.bias_variance(data, BAYES, samples=12, **o),
    "structural_risk": lambda data, **o: rg.structural_risk(data, TREE, **o),
    "importance, shuffled": lambda data, **o: rg.importance(data, BAYES, **HOLDOUT, **o),
    "importance, dropped": lambda data, **o: rg.importance(data, BAYES, ["a"], "drop", **HOLDOUT, **o),
    "importance, held constant": lambda data, **o: rg.importance(
        data, PICKS_COLUMNS, {"most": ["a", "c", "d"]}, "drop", **HOLDOUT, **o
    ),
    "permutation_test": lambda data, **o: rg.permutation_test(data, BAYES, n=2, **HOLDOUT, **o),
    "Predictions": lambda data, **o: evaluated(
        data, {"own": BAYES, "column": rg.Predictions("a"), "series": rg.Predictions(FRAME["b"][::-1])}, **o
    ),
    "derived models": lambda data, **o: evaluated(
        data,
        {"cut": rg.Threshold(rg.Grid(TREE, {"max_depth": [1, 2]})), "bayes": BAYES, "blend": rg.Blend()},
        select=rg.Holdout(),
        **o,
    ),
    "splitter": lambda data, **o: evaluated(data, BAYES, estimate=model_selection.StratifiedKFold(2), **o),
    "densities": lambda data, **o: evaluated(without_target(data), ["baseline", "gaussian"], **o),
    "test set": with_test_set,
}


@pytest.fixture
def taken(monkeypatch):
    """Lists how many cells the driver takes at once. Workers, in this process too, work `over` a table."""
    sizes, take_all = [], Partitioned.take_all

    def noted(source):
        sizes.append(source.cells if source._whole is None else 0)
        return take_all(source)

    monkeypatch.setattr(Partitioned, "take_all", noted)
    monkeypatch.setattr(partitions, "LARGE_BYTES", 100)
    monkeypatch.setattr("riskgraph.use.diagnostics.column_sets._SAMPLE_ROWS", 50)
    monkeypatch.setattr("riskgraph.conclude.checks.columns.SAMPLE_ROWS", 50)
    monkeypatch.setattr("riskgraph.keep.results.inputs._SAMPLED_ROWS", 50)
    return sizes


def figures(found):
    if isinstance(found, pd.DataFrame):
        return [found]
    return found if isinstance(found, tuple) else [found.table(), found.notices]


@pytest.mark.slow
@pytest.mark.parametrize("entry", ENTRIES)
def test_it_gives_what_it_gives_in_memory_in_a_few_passes(entry, client, dask_client, monkeypatch, taken):
    monkeypatch.setattr(passes, "submit_pass", submit := Mock(wraps=passes.submit_pass))
    expected = ENTRIES[entry](rg.Data(FRAME, Y), client=client)
    data = rg.Data(slices := Slices(FRAME), Y)
    for got, own in zip(figures(ENTRIES[entry](data, client=dask_client)), figures(expected), strict=True):
        pd.testing.assert_frame_equal(got, own, check_exact=True)
    assert max(taken, default=0) <= ROWS
    assert slices.reads == 0
    assert submit.call_count <= 9


def test_a_density_preset_names_the_columns_at_fault(client, taken):
    frame = FRAME.assign(b=FRAME["b"].mask(FRAME.index == 200), d="text")
    with pytest.raises(rg.InputError, match=r"no missing value; got \['b', 'd'\]"):
        rg.plan(rg.Data(Slices(frame)), "gaussian", client=client)
    assert max(taken, default=0) <= ROWS
