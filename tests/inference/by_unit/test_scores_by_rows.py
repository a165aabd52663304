"""Intervals and tests of scores of a whole test set, against leaving out each row and scoring again."""

import numpy as np
import pandas as pd
import pytest
from pytest import approx  # noqa: PT013
from sklearn import metrics
from sklearn.linear_model import LogisticRegression

import riskgraph as rg
from riskgraph.conclude.runs.summary import as_text
from riskgraph.describe.data.targets import Truth
from riskgraph.describe.losses.base import Outputs
from riskgraph.describe.losses.influences import influence_of
from riskgraph.describe.losses.resolve import as_loss
from riskgraph.describe.losses.scores import LABEL_SCORES
from riskgraph.keep.results import score_variation

ONE_PASS = rg.KFold(5)
OWN_AUC = rg.Score(metrics.roc_auc_score, greater_is_better=True, name="own")


def made_up(classes, weights=None, rows=60):
    """Rounded, so that rankings have ties."""
    random = np.random.default_rng(classes)
    if not classes:
        y = random.normal(size=rows)
        return Truth("regression", y, weights), Outputs((y + random.normal(0.3, 0.7, rows))[None])
    y = random.choice(classes, rows, p=np.arange(2, classes + 2) / np.arange(2, classes + 2).sum())
    votes = random.integers(1, 6, (rows, classes)) + 2 * np.eye(classes)[y]
    truth = Truth("classification", y, weights, np.arange(classes), 1 if classes == 2 else None)
    return truth, Outputs(votes.argmax(axis=1)[None], (votes / votes.sum(axis=1, keepdims=True))[None])


def by_formula_and_by_scoring(name, truth, outputs):
    loss, rows = as_loss(name, truth), np.arange(len(truth))
    without = [loss.function(truth.take(rows != row), outputs[:, rows != row]).item() for row in rows]
    return influence_of(loss.facts, truth)(truth, outputs), loss.function(truth, outputs) - without


@pytest.mark.parametrize("classes", [2, 3])
def test_formulas_equal_leaving_out_each_row(classes):
    truth, outputs = made_up(classes, rows=30)
    names = [each.name for each in LABEL_SCORES if each.requires is None or each.requires.holds(truth)]
    for name in [*names, "roc_auc", "roc_auc_ovr", "average_precision"]:
        ours, scored = by_formula_and_by_scoring(name, truth, outputs)
        assert ours == approx(scored, abs=1e-12), name


@pytest.mark.parametrize(
    ("name", "classes", "is_weighted"),
    [
        *[(name, 0, True) for name in ("r2", "explained_variance", "d2_absolute_error_score")],
        *[(name, 2, True) for name in ("f1", "roc_auc", "average_precision", "d2_log_loss_score")],
        *[(name, 3, False) for name in ("roc_auc_ovo", "roc_auc_ovo_weighted", "roc_auc_ovr_weighted")],
    ],
)
def test_others_are_close_to_it(name, classes, is_weighted):
    truth, outputs = made_up(classes, np.arange(60.0) % 4 if is_weighted else None)
    with np.errstate(invalid="ignore"):
        ours, scored = by_formula_and_by_scoring(name, truth, outputs)
    assert np.linalg.norm(ours - scored) < 0.2 * np.linalg.norm(scored)


def delong(values, y):
    """The variance of the first column's AUC less any second's."""
    wins = values[y == 1, None] > values[y == 0]
    wins = wins @ [1, -1][: values.shape[1]]
    return sum(wins.mean(axis).var(ddof=1) / wins.shape[1 - axis] for axis in (0, 1))


def test_an_auc_has_delongs_error_and_the_correction_whatever_the_seed(replay, classes):
    columns, y = classes
    for seed in range(3):
        run = replay(columns, y, estimate=ONE_PASS, loss="roc_auc", seed=seed)
        assert run.estimate()["se"]["b"] == approx(1.5 * np.sqrt(delong(columns[:, 1:], y)), rel=0.1)
        pair = run.compare().iloc[0]
        assert (pair["high"] - pair["low"]) / 2 == approx(1.97 * 1.5 * np.sqrt(delong(columns, y)), rel=0.1)


@pytest.mark.parametrize("keep", ["predictions", "risks"])
def test_a_stored_score_of_ones_own_has_the_same(replay, classes, tmp_path, keep):
    replay(*classes, estimate=ONE_PASS, loss=["roc_auc", OWN_AUC], keep=keep, store=tmp_path)
    run = rg.open(tmp_path)
    assert run.estimate(loss="own")["se"].tolist() == approx(run.estimate()["se"].tolist(), rel=0.2)
    own, built_in = (run.compare(loss=name).iloc[0] for name in ("own", "roc_auc"))
    assert own["method"] == "jackknife_t"
    assert own["high"] - own["low"] == approx(built_in["high"] - built_in["low"], rel=0.2)


def gain(y, prediction):
    return 1 - np.square(y - prediction).mean() / y.var()


@pytest.mark.parametrize("structure", ["groups", "time"])
def test_blocks_respect_groups_and_time(replay, structure):
    random, rows = np.random.default_rng(0), np.repeat(np.arange(100), 5)
    y = random.normal(size=100)[rows]
    columns, own = (y + random.normal(0, 0.5, 100)[rows])[:, None], rg.Score(gain, greater_is_better=True)
    known, scheme = (
        ({"groups": rows}, ONE_PASS) if structure == "groups" else ({"time": np.arange(500)}, rg.Holdout(0.9))
    )
    run = replay(columns, y, **known, estimate=scheme, loss=["r2", own])
    stored = run.estimate(loss="gain")["se"].item()
    assert stored == run.estimate(loss=own)["se"].item()
    assert stored == approx(run.estimate()["se"].item(), rel=0.25)
    alone = replay(columns, y, estimate=ONE_PASS, loss="r2").estimate()["se"].item()
    assert stored > alone * (1.7 if structure == "groups" else 1.1)


def test_copies_of_a_row_count_once(replay, classes):
    once = replay(*classes, estimate=ONE_PASS, loss="roc_auc").estimate()["se"]
    thrice = replay(
        *(np.repeat(each, 3, axis=0) for each in classes),
        estimate=ONE_PASS,
        loss="roc_auc",
        copies="together",
    )
    assert thrice.estimate()["se"].tolist() == approx(once.tolist(), rel=0.15)


def test_a_score_that_is_too_costly_or_fails_on_fewer_rows_goes_by_the_splits(
    replay, quantities, monkeypatch
):
    def fussy(y, prediction):
        return gain(y, prediction) if len(y) % 24 == 0 else np.nan

    run = replay(*quantities, estimate=ONE_PASS, loss=rg.Score(fussy, greater_is_better=True))
    assert set(run.estimate()["method"]) == {"corrected_t+"}
    monkeypatch.setattr(score_variation, "_MOST_CALLS", 199)
    assert set(run.estimate(loss=rg.Score(gain, greater_is_better=True))["method"]) == {"corrected_t+"}


def test_printing_a_holdout_scores_nothing_again(evaluate, monkeypatch):
    X, y = np.random.default_rng(0).normal(size=(90, 2)), np.arange(90) % 3
    monkeypatch.setattr(score_variation, "MOST_DRAWS", 20)
    monkeypatch.setattr(metrics, "get_scorer", None)
    models, losses = (
        {"linear": LogisticRegression(), "none": "baseline"},
        ["roc_auc_ovr", "roc_auc_ovo_weighted"],
    )
    run = evaluate(rg.Data(X, y), models, estimate=rg.Holdout(0.5), loss=losses)
    monkeypatch.setattr(score_variation, "_risks_of_some", None)
    assert "cannot be told from" in " ".join(str(run).split())


def test_importance_finds_a_column_that_five_folds_alone_could_not(client):
    random = np.random.default_rng(1)
    X = pd.DataFrame(random.normal(size=(1000, 12)))
    data = rg.Data(X, X[0] + 0.8 * X[1] + random.logistic(size=1000) > 0)
    table = rg.importance(
        data, LogisticRegression(), estimate=ONE_PASS, loss="roc_auc", shuffles=2, client=client
    ).table()
    assert table["column"][table["matters"]].tolist() == ["0", "1"]


@pytest.mark.parametrize("loss", ["mape", "r2"])
def test_every_reported_loss_is_searched_for_rows_that_decide_it(replay, quantities, loss):
    columns, y = quantities[0] + 10, quantities[1] + 10
    y[7] = {"mape": 1e-3, "r2": 25}[loss]
    both = replay(columns, y, estimate=ONE_PASS, loss=["absolute", loss]).notices.set_index("code")["message"]
    assert f"of the loss {loss!r} of 'a' falls on 1 of the 120 tested rows (7)" in both["concentrated_loss"]
    first = replay(columns, y, estimate=ONE_PASS, loss="absolute")
    assert "concentrated_loss" not in str(first)
    assert "concentrated_loss" in as_text(first._contents, loss)
