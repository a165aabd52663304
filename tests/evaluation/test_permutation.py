import numpy as np
import pytest
from sklearn.neighbors import KNeighborsClassifier

import riskgraph as rg
from learners import Shrunk
from riskgraph.describe.data.table import make_table
from riskgraph.use.evaluation import permutation


def test_a_signal_beats_every_shuffle_and_a_constant_none(client, replayer, classes, monkeypatch):
    columns, y = classes
    data = rg.Data(np.column_stack([columns[:, 0], np.ones(200)]), y)
    models = {"signal": replayer(True)(0), "constant": replayer(True)(1)}
    table = rg.permutation_test(data, models, n=19, estimate=rg.KFold(2), client=client)
    assert table["p"].tolist() == [0.05, 1]
    assert table["p_adjusted"].tolist() == [0.1, 1]
    assert table["risk"].tolist() == pytest.approx([np.mean((columns[:, 0] > 0) != y), 1 - y.mean()])
    said = np.mean(columns[:, 0] > 0)
    expected = said * (1 - y.mean()) + (1 - said) * y.mean()
    assert table.loc["signal", "chance"] == pytest.approx(expected, abs=0.03)
    monkeypatch.setattr(permutation, "_CELLS_TOGETHER", 6000)
    assert rg.permutation_test(data, models, n=19, estimate=rg.KFold(2), client=client).equals(table)


@pytest.mark.slow
def test_selection_is_repeated_in_every_shuffle(client, evaluate, quantities):
    models = {"m": rg.Grid(Shrunk(), {"factor": [0, 1]}), "broken": Shrunk(mischief="raise")}
    options = {"select": rg.Holdout(0.5), "estimate": rg.Holdout(0.5)}
    table = rg.permutation_test(rg.Data(*quantities), models, n=9, client=client, **options)
    run = evaluate(rg.Data(*quantities), models, **options)
    assert table["risk"].tolist() == pytest.approx(run.estimate()["risk"].tolist(), nan_ok=True)
    assert table["p"].tolist() == pytest.approx([0.1, np.nan, 0.1], nan_ok=True)
    assert table["failed"].tolist() == [0, 9, 0]


def test_labels_of_groups_move_between_groups(client):
    groups = np.arange(80) // 8
    X = np.random.default_rng(0).normal(size=(10, 3))[groups]
    data = rg.Data(X, groups % 2, groups=groups)
    table = rg.permutation_test(data, KNeighborsClassifier(1), n=9, estimate=rg.KFold(2), client=client)
    assert table["shuffled"].tolist() == ["between groups"]
    assert table["p"].iloc[0] > 0.1
    shuffled = permutation._shuffled(make_table(data, "classification", None, False), "between groups", 0, 1)
    by_group = shuffled.y.reshape(10, 8)
    assert not np.ptp(by_group, axis=1).any()
    assert by_group[:, 0].sum() == 5
    assert (shuffled.y != data.y).any()


def test_other_targets_stay_in_their_group_with_their_weights():
    y = np.arange(1.0, 41)
    table = make_table(rg.Data(y[:, None], y, groups=y % 4, weights=2 * y), "regression", None, False)
    shuffled = permutation._shuffled(table, permutation._way_to_shuffle(table), 0, 1)
    assert (shuffled.y % 4 == y % 4).all()
    assert sorted(shuffled.y) == y.tolist() != shuffled.y.tolist()
    assert (shuffled.truth.weights == 2 * shuffled.truth.values).all()


@pytest.mark.parametrize(
    ("time", "options", "words"),
    [
        (np.arange(120), {}, "ordered in time"),
        (None, {"estimate": rg.Sequential(3)}, "ordered in time"),
        (None, {"select": rg.KFold(3)}, "Pass estimate="),
        (None, {"n": 0}, "n must be"),
        (None, {"max_fits": 100}, "Lower n"),
    ],
)
def test_refusals(quantities, time, options, words):
    with pytest.raises(rg.InputError, match=words):
        rg.permutation_test(rg.Data(*quantities, time=time), Shrunk(), **options)
