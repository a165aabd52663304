"""Every paired test of a run, against published figures and formulas written out."""

import numpy as np
import pytest
from pytest import approx  # noqa: PT013
from scipy import stats
from sklearn.model_selection import RepeatedStratifiedKFold
from sklearn.svm import SVC

import riskgraph as rg
from learners import Shrunk
from riskgraph.conclude.runs.summary import summarise


def only(table):
    (row,) = table.to_dict("records")
    return row


@pytest.mark.slow
def test_scikit_learns_comparison(evaluate, reference):
    moons = reference("sklearn_moons_data")
    models = {"rbf": SVC(random_state=0), "linear": SVC(kernel="linear", random_state=0)}
    scheme = RepeatedStratifiedKFold(n_splits=10, n_repeats=10, random_state=0)
    run = evaluate(
        rg.Data(moons[["x0", "x1"]].to_numpy(), moons["y"]), models, estimate=scheme, loss="roc_auc"
    )
    row = only(run.compare(method="corrected_t"))
    assert row["p"] == approx(reference("sklearn_moons", "corrected_p_two_sided"))
    assert [-row["high"], -row["low"]] == approx(reference("sklearn_moons", "interval_95"))
    assert (row["better"], row["method"]) == (None, "corrected_t")
    masses = (
        run.compare(margin=0.01, method="bayes")[["p_a_better", "p_equivalent", "p_b_better"]]
        .iloc[0]
        .tolist()
    )
    assert masses == approx(reference("sklearn_moons", "first_better_rope_first_worse_rope0.01_baycomp")[0])


def test_benavolis_correlated_t(replay, reference):
    errors = 100 - reference("benavoli_nbc_aode_folds").query("dataset_id == 1")[["nbc", "aode"]].to_numpy()
    # Row j has the published loss of split j, which tests it alone and trains on nine others.
    splits = [((j + np.arange(1, 10)) % 100, [j]) for j in range(100)]
    row = only(replay(errors, np.zeros(100), estimate=splits, loss="absolute").compare(method="bayes"))
    t, p = reference("benavoli2017", "dataset1_anneal_t_p")
    assert (row["p"], row["p_b_better"], row["better"]) == (approx(p), approx(stats.t.sf(t, 99)), "b")


def test_diebold_and_mariano_on_the_bikes(replay, reference):
    bikes = reference("bike_forecasts").astype(float).iloc[[0, *range(200)]]
    given = bikes[["lag1", "mean7"]], bikes["y"]
    run = replay(*given, time=np.arange(201), estimate=rg.Holdout(200))
    assert only(run.compare(method="bartlett"))["p"] == approx(
        reference("diebold_mariano", "h1_bartlett_lags6_t_p")[1]
    )
    differences = (np.square(bikes["lag1"] - bikes["y"]) - np.square(bikes["mean7"] - bikes["y"]))[1:]
    cosines = np.cos(np.pi * np.arange(1, 14)[:, None] * (np.arange(200) + 0.5) / 200)
    t = differences.mean() / np.sqrt(np.square(0.1 * cosines @ differences).mean() / 200)
    row = only(run.compare())
    assert (row["method"], row["p"]) == ("diebold_mariano", approx(2 * stats.t.sf(abs(t), 13)))
    without_time = replay(*given, estimate=[([0], np.arange(1, 201))])
    assert only(without_time.compare())["p"] == approx(reference("diebold_mariano", "h1_lags0_t_p")[1])


def test_mcnemar_counts_disagreements(replay, classes):
    run = replay(*classes, estimate=rg.Holdout(0.8), keep="risks")
    ((_, test),) = run.splits()
    a, b = ((classes[0][test] > 0) != classes[1][test, None]).T
    row = only(run.compare())
    assert row["p"] == approx(stats.binomtest((a & ~b).sum(), (a != b).sum()).pvalue)
    assert (row["method"], row["better"]) == ("mcnemar", "a")
    assert only(run.compare(method="t"))["p"] == approx(stats.ttest_rel(1.0 * a, 1.0 * b).pvalue)
    with pytest.raises(rg.InputError, match="beside a margin"):
        run.compare(method="mcnemar", margin=0.01)


def test_a_difference_of_rmses_on_groups_is_tested_by_group(replay, quantities):
    run = replay(*quantities, groups=np.arange(120) // 3, estimate=rg.Holdout(0.5), loss="rmse")
    ((_, test),) = run.splits()
    squares = np.square(quantities[0] - quantities[1][:, None])[test]
    row = only(run.compare())
    assert row["difference"] == approx(np.subtract(*np.sqrt(squares.mean(axis=0))))
    assert row["p"] == approx(stats.ttest_rel(*squares.reshape(20, 3, 2).mean(axis=1).T).pvalue)
    assert (row["low"] + row["high"]) / 2 == approx(row["difference"])


def test_five_by_two(replay, quantities):
    run = replay(*quantities, estimate=rg.KFold(2, repeats=5))
    differences = np.subtract(*run.risk.values.T).reshape(5, 2)
    variances = np.square(differences[:, 0] - differences[:, 1]) / 2
    t, f = differences[0, 0] / np.sqrt(variances.mean()), np.square(differences).sum() / (2 * variances.sum())
    row = only(run.compare(method="5x2_t"))
    assert (row["p"], row["difference"]) == approx((2 * stats.t.sf(abs(t), 5), differences.mean()))
    assert only(run.compare(method="5x2_f"))["p"] == approx(stats.f.sf(f, 10, 5))


def test_twins_failures_and_holm(evaluate, quantities):
    models = {"a": Shrunk(), "twin": Shrunk(), "half": Shrunk(0.3), "broken": Shrunk(mischief="raise")}
    run = evaluate(rg.Data(*quantities), models, estimate=rg.KFold(10))
    table = run.compare(against="a").set_index("a")
    assert table.loc["twin", ["difference", "low", "high", "p", "better"]].tolist() == [0, 0, 0, 1, None]
    assert table.loc["half", "p_adjusted"] == approx(2 * table.loc["half", "p"])
    assert table.loc["half", "better"] == "a"
    assert table.loc["broken", ["difference", "p", "better"]].isna().all()
    assert run.estimate().loc["broken", ["risk", "low"]].isna().all()
    with pytest.raises(rg.InputError, match="Did you mean 'twin'"):
        run.compare(against="twins")


@pytest.mark.parametrize("keep", ["predictions", "risks"])
def test_a_users_score_on_a_holdout_is_compared_without_its_function(replay, classes, keep):
    cheap = rg.Score(lambda y, p: np.mean(y == p), greater_is_better=True)
    run = replay(*classes, estimate=rg.Holdout(0.5), loss=["zero_one", cheap], keep=keep)
    by_rows = only(run.compare(method="t"))
    assert only(run.compare(loss="custom"))["low"] == approx(by_rows["low"], abs=0.015)


def test_runs_with_other_seeds_are_resampled_on_the_same_rows(replay, classes):
    (columns, y), options = classes, {"estimate": [(np.arange(100), np.arange(100, 200))], "loss": "f1"}
    a, b = (replay(columns[:, [j]], y, seed=j, **options) for j in (0, 1))
    assert only(a.compare(against=b))["p"] == approx(only(replay(columns, y, **options).compare())["p"])


def test_two_runs_are_compared_as_two_models_would_be(replay, quantities):
    columns, y = quantities
    together = only(replay(columns, y, estimate=rg.KFold(3)).compare())
    a, b = (replay(columns[:, [j]], y, estimate=rg.KFold(3)) for j in (0, 1))
    apart = only(a.compare(against=b))
    assert [apart[key] for key in ("difference", "low", "p")] == approx(
        [together[key] for key in ("difference", "low", "p")]
    )
    with pytest.raises(rg.InputError, match="their splits differ"):
        a.compare(against=replay(columns, y, estimate=rg.KFold(3), seed=1))
    with pytest.raises(rg.InputError, match="differ in target"):
        a.compare(against=replay(columns, y[::-1], estimate=rg.KFold(3)))


def test_two_runs_whose_costs_differ_are_refused(replay, classes):
    a, b = (replay(*classes, estimate=rg.KFold(2), loss=m) for m in ([[0, 1], [5, 0]], [[0, 5], [1, 0]]))
    with pytest.raises(rg.InputError, match="mean the same by the loss"):
        a.compare(against=b)
    assert a.compare(against=b, loss=[[0, 1], [5, 0]])["p"].tolist() == [1, 1]


def test_the_verdict_is_the_same_in_any_order_and_direction(evaluate, replayer, classes):
    models = {"good": replayer(True)(0), "poor": replayer(True)(1)}
    for order in (models, dict(reversed(models.items()))):
        run = evaluate(rg.Data(*classes), order, estimate=rg.KFold(10))
        risk = run.estimate().loc["good", "risk"]
        for loss, shown in (("zero_one", risk), ("accuracy", 1 - risk)):
            words = summarise(run._contents, loss).verdict
            assert words.startswith("The best model here is good")
            assert f"about {shown:.3f}" in words
            assert "clearly better than poor" in words


def test_no_variance_is_no_test_and_not_a_tie(replay, classes):
    y = classes[1]
    run = replay(np.column_stack([2 * y - 1, 0 * y]), y, estimate=rg.KFold(3), loss="roc_auc")
    assert np.isnan(only(run.compare())["p"])
    assert "could not be tested against b" in summarise(run._contents).verdict
