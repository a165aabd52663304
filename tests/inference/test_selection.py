"""Rules, stability, contenders, and the winner's optimism."""

import numpy as np
import pytest
from pytest import approx  # noqa: PT013

import riskgraph as rg
from riskgraph.conclude.runs.summary import summarise

# Absolute losses by (fold, candidate). The last is best, at 1 with a standard error of 0.1.
LOSSES = np.array([[2, 1.15, 1.08, 1 - 0.03**0.5], [2, 1.15, 1.08, 1], [2, 1.15, 1.08, 1 + 0.03**0.5]])
FOLDS = [(np.delete(np.arange(6), [j, j + 3]), [j, j + 3]) for j in range(3)]


@pytest.fixture(scope="module")
def choose(evaluate, replayer):
    def run(simplest=None, **options):
        grid = rg.Grid(replayer()(), {"column": [0, 1, 2, 3]}, simplest=simplest)
        data = rg.Data(np.tile(LOSSES, (2, 1)), np.zeros(6))
        return evaluate(data, {"m": grid}, select=FOLDS, loss="absolute", **options)

    return run


def test_each_rule_chooses_what_arithmetic_says(choose):
    run = choose({"column": "low"}, rule="one_se")
    assert run.best.params == {"column": 2}
    rules = [
        ("best", 3),
        ("one_se", 2),
        (rg.Tolerance(0.2), 1),
        (rg.Tolerance(0.05), 3),
        (rg.Tolerance(1, relative=False), 0),
        (lambda risk: risk.max("split").idxmin(), 2),
    ]
    assert [run.select(rule=rule).candidate for rule, _ in rules] == [expected for _, expected in rules]
    assert run.best.candidate == 2
    with pytest.raises(rg.InputError, match="one of the candidates"):
        run.select(rule=lambda risk: 7)
    with pytest.raises(rg.InputError, match="Did you mean 'one_se'"):
        run.select(rule="1_se")


def test_the_users_order_of_simplicity_decides(choose):
    assert choose({"column": "high"}, rule="one_se").best.candidate == 3
    assert choose(lambda params: abs(params["column"] - 1), rule=rg.Tolerance(5)).best.candidate == 1


@pytest.fixture(scope="module")
def noise(evaluate, replayer):
    """Fifty candidates that guess, on four data sets, since one is too few to show a mean."""
    grid = rg.Grid(replayer(True)(), {"column": range(50)})
    tables = (
        rg.Data(np.random.default_rng(seed).normal(size=(200, 50)), np.arange(200) % 2) for seed in range(4)
    )
    return [evaluate(data, {"guess": grid}, select=rg.SameFolds(), estimate=rg.KFold(3)) for data in tables]


@pytest.mark.slow
def test_the_best_of_fifty_useless_candidates_looks_good_only_in_selection(noise):
    corrected = sum(run.corrected_risk() for run in noise) / 4
    assert corrected["uncorrected"] == approx(
        np.mean([run.selection_risk.mean("split").min() for run in noise])
    )
    assert corrected["uncorrected"] < 0.44
    assert corrected["risk"] == approx(0.5, abs=0.03)
    assert np.mean([run.risk.sel(model="(selected)") for run in noise]) == approx(0.5, abs=0.04)
    assert corrected["low"] < 0.5 < corrected["high"]
    assert len(noise[0].contenders()) > 40


@pytest.mark.slow
def test_so_does_the_best_auc_of_twenty(replayer, evaluate):
    data = rg.Data(np.random.default_rng(0).normal(size=(200, 20)), np.arange(200) % 2)
    grid = rg.Grid(replayer(True)(), {"column": range(20)})
    corrected = evaluate(data, grid, select=rg.KFold(2)).corrected_risk(loss="roc_auc")
    assert corrected["uncorrected"] < 0.44
    assert corrected["risk"] == approx(0.5, abs=0.04)


@pytest.mark.slow
def test_stability_counts_the_outer_splits_winners(noise):
    X, y = np.random.default_rng(0).normal(size=(200, 50)), np.arange(200) % 2
    errors = (X > 0) != y[:, None]
    by_fold = np.array([errors[test].mean(axis=0) for _, test in noise[0].splits()])
    winners = [np.delete(by_fold, fold, axis=0).mean(axis=0).round(12).argmin() for fold in range(3)]
    assert noise[0].stability()["among_all"].to_dict() == {each: winners.count(each) / 3 for each in winners}


@pytest.mark.parametrize("loss", ["zero_one", "average_precision"])
def test_a_clear_winner_is_alone_and_needs_no_correction(replay, classes, loss):
    columns, y = classes
    run = replay(np.column_stack([columns[:, 0], columns[::-1]]), y, select=rg.KFold(3), loss=loss)
    assert run.contenders()["label"].tolist() == ["a"]
    corrected = run.corrected_risk()
    assert corrected["risk"] == approx(corrected["uncorrected"], abs=0.005)


def test_what_cannot_be_corrected_says_why(replay, quantities):
    run = replay(*quantities, select=rg.Holdout(), keep="risks")
    with pytest.raises(rg.InputError, match="keep='predictions'"):
        run.corrected_risk()
    with pytest.raises(rg.InputError, match="only one risk a candidate"):
        run.select(rule="one_se")
    with pytest.raises(rg.InputError, match="with estimate="):
        run.stability()
    assert "optimistic" in summarise(run._contents).verdict


def test_the_best_of_several_estimates_is_called_optimistic(replay):
    run = replay(np.random.default_rng(0).normal(size=(60, 5)), np.arange(60) % 2, estimate=rg.KFold(3))
    assert "optimistic, since it was picked as the best of 5" in summarise(run._contents).verdict
