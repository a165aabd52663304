"""Segments, and questions about a run's choice, for several numbers, several labels and survival."""

import numpy as np
import pandas as pd
import pytest
from sklearn import metrics
from sklearn.base import clone
from sklearn.linear_model import Ridge
from sklearn.tree import DecisionTreeClassifier

import riskgraph as rg
from riskgraph.conclude.inference import left_out_blocks, selection
from riskgraph.conclude.inference.segmentation import codes_of_all
from riskgraph.conclude.inference.segments import Segments
from riskgraph.estimators.kaplan_meier import as_records

HORIZONS = [2.0, 5.0, 9.0]


@pytest.fixture
def cox():
    return pytest.importorskip("sksurv.linear_model").CoxPHSurvivalAnalysis()


def several(rows, targets=3, seed=0):
    random = np.random.default_rng(seed)
    X = random.normal(size=(rows, 2))
    return X, X @ random.normal(size=(2, targets)) + random.normal(size=(rows, targets))


def survival(follow_up, seed=0):
    random = np.random.default_rng(seed)
    X = random.normal(size=(len(follow_up), 2))
    ends, exits = random.exponential(10 * np.exp(-X[:, 0])), np.minimum(random.exponential(follow_up), 10)
    return X, as_records(np.minimum(ends, exits), ends <= exits)


@pytest.mark.parametrize(
    ("loss", "score"),
    [
        ("r2", metrics.r2_score),
        ("f1_macro", lambda *both, **weights: metrics.f1_score(*both, average="macro", **weights)),
        ("hamming", lambda *both, **weights: 1 - metrics.hamming_loss(*both, **weights)),
    ],
)
def test_a_segment_has_scikit_learns_score_of_its_rows(client, loss, score):
    (X, y), by, weights = several(120), np.arange(120) % 2, np.linspace(1, 2, 120)
    y, model = (y, Ridge()) if loss == "r2" else (y > 0, DecisionTreeClassifier(max_depth=2, random_state=0))
    data = rg.Data(X, y, weights=weights, groups=np.arange(120) // 3)
    run, predicted = (
        rg.evaluate(data, model, estimate=rg.KFold(2), loss=loss, client=client),
        np.zeros_like(y),
    )
    for train, test in run.splits():
        predicted[test] = clone(model).fit(X[train], y[train], sample_weight=weights[train]).predict(X[test])
    expected = [score(y[by == n], predicted[by == n], sample_weight=weights[by == n]) for n in (0, 1)]
    np.testing.assert_allclose(1 - run.estimate(by=by)["risk"], expected)


@pytest.mark.parametrize("follow_ups", [(20, 20), (40, 6)])
def test_censoring_is_the_segments_own_only_where_it_differs(client, cox, follow_ups):
    from sksurv.metrics import concordance_index_censored, concordance_index_ipcw, integrated_brier_score

    by, differs = np.arange(400) % 2, len(set(follow_ups)) > 1
    X, y = survival(np.take(follow_ups, by))
    run = rg.evaluate(rg.Data(X, y, horizon=HORIZONS), cox, estimate=rg.Holdout(0.4), client=client)
    ((train, test),), expected = run.splits(), []
    cox.fit(X[train], y[train])
    for segment in (0, 1):
        own, known = test[by[test] == segment], y[train[by[train] == segment] if differs else train]
        curves = [each(HORIZONS) for each in cox.predict_survival_function(X[own])]
        scores = cox.predict(X[own])
        harrell = concordance_index_censored(y["event"][own], y["time"][own], scores)[0]
        uno = concordance_index_ipcw(known, y[own], scores, HORIZONS[-1])[0]
        expected.append([1 - harrell, 1 - uno, integrated_brier_score(known, y[own], curves, HORIZONS)])
    found = [
        run.estimate(by=by, loss=each) for each in ("concordance", "uno_concordance", "integrated_brier")
    ]
    np.testing.assert_allclose([each["risk"] for each in found], np.transpose(expected))
    assert ["censor" in str(each.attrs["notes"]) for each in found] == [False, differs, differs]


def test_a_segment_that_was_not_followed_to_the_horizon_has_no_brier_score(client):
    by = np.arange(300) % 3
    X, y = survival(np.take([30, 30, 1], by))
    run = rg.evaluate(rg.Data(X, y, horizon=HORIZONS), "baseline", estimate=rg.KFold(2), client=client)
    with pytest.warns(UserWarning, match="followed to the horizon"):
        found = run.estimate(by=by, loss="integrated_brier")
    assert found["risk"].isna().tolist() == [False, False, True]


def test_in_a_backtest_only_the_stretch_that_is_censored_sooner_has_no_figure(client):
    time = np.arange(400)
    data = rg.Data(*survival(np.where(time < 300, 30, 3)), time=time, horizon=HORIZONS)
    run = rg.evaluate(data, "baseline", estimate=rg.Sequential(4), loss="integrated_brier", client=client)
    with pytest.warns(UserWarning, match="followed to the horizon"):
        found = run.estimate(by=time // 100)["risk"]
    results = run._contents.estimate
    usual = (
        pd.Series(results.row_losses(results.score(), [0])[0]).groupby(results["sample_row"] // 100).mean()
    )
    np.testing.assert_allclose(found, [*usual[:2], np.nan])


def test_rows_that_were_not_tested_join_the_segment_of_their_value():
    tested, codes = np.array([0, 1, 2, 3]), np.array([0, 0, 1, 2])
    column = pd.Series([1, 3, 7, np.nan, 2, 5, 9, np.nan, 7])
    assert codes_of_all(column, tested, codes)[4:].tolist() == [0, -1, -1, 2, 1]
    assert codes_of_all(column.astype("category"), tested, codes)[4:].tolist() == [-1, -1, -1, 2, 1]


def test_the_sum_of_a_blocks_influences_is_close_to_leaving_it_out(client, cox):
    X, y = survival(np.full(1000, 20))
    results = rg.evaluate(rg.Data(X, y), cox, estimate=rg.Holdout(0.8), client=client)._contents.estimate
    scored = results.score("uno_concordance")
    given = scored.loss, results.tested.truth, results.outputs([0]), np.arange(800) % 10
    influence = left_out_blocks.influence_of(scored.facts, given[1])
    quick, exact = left_out_blocks._by_influence(influence, *given), left_out_blocks._scored_again(*given)
    np.testing.assert_allclose([*quick.values()], [*exact.values()], atol=0.3 * np.std([*exact.values()]))


def test_shifted_targets_are_a_weakness_and_noisy_ones_are_hard(client):
    (X, y), by = several(900, 4), np.repeat(["a", "b", "noisy", "shifted"], [350, 350, 100, 100])
    y[by == "noisy"] += 3 * np.random.default_rng(1).normal(size=(100, 4))
    y[by == "shifted", :2] += [4, -4]
    found = rg.evaluate(rg.Data(X, y), {"m": Ridge()}, estimate=rg.KFold(3), client=client).estimate(by=by)
    assert found["cause"].tolist() == ["", "", "hard", "weak"]
    assert "some targets are too high or too low" in found["reason"].iloc[3]


def flags(run, loss, by):
    results = run._contents.estimate
    p = Segments(results, results.score(loss), by).against_the_rest(np.array([[0]]), 0.95)[1]
    return (p < 0.05).any()


@pytest.mark.slow
def test_a_small_segment_is_not_flagged_for_the_bias_of_a_mean_over_many_targets(client):
    by = np.repeat([0, 1], [360, 50])
    for seed in range(3):
        data = rg.Data(np.arange(410)[:, None], np.random.default_rng(seed).normal(size=(410, 600)))
        run = rg.evaluate(data, Ridge(), estimate=rg.Holdout(0.6), client=client)
        assert not flags(run, "r2", by)
    assert not flags(run, "max_error", by)


@pytest.mark.slow
def test_segments_that_differ_only_in_their_follow_up_are_seldom_flagged(client):
    by, found = np.arange(1200) % 3, []
    for seed in range(20):
        data = rg.Data(*survival(np.take([60, 6, 15], by), seed), horizon=HORIZONS)
        run = rg.evaluate(data, "baseline", estimate=rg.Holdout(0.4), seed=seed, client=client)
        found.append(flags(run, "integrated_brier", by))
    assert sum(found) <= 3


@pytest.mark.slow
def test_pseudo_values_answer_as_scoring_each_bootstrap_sample_does(client, monkeypatch):
    grid = rg.Grid(Ridge(), {"alpha": [1, 5, 1000]})
    run = rg.evaluate(rg.Data(*several(200)), grid, select=rg.KFold(2), loss="r2", client=client)
    quick = run.corrected_risk(), run.contenders()["label"].tolist()
    monkeypatch.setattr(selection, "influence_of", lambda *_: None)
    np.testing.assert_allclose(quick[0], run.corrected_risk(), atol=0.025)
    assert quick[1] == run.contenders()["label"].tolist()
