import warnings

import numpy as np
import pandas as pd
import pytest
from scipy.optimize import minimize_scalar
from scipy.special import expit, logit
from sklearn.base import clone
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss, precision_score, recall_score
from sklearn.model_selection import KFold, cross_val_predict
from sklearn.neighbors import KNeighborsClassifier

import riskgraph as rg
from riskgraph.compute.engine.cluster import ThisProcess
from riskgraph.describe.data.targets import Truth
from riskgraph.describe.derived.operating_point import OperatingPoint
from riskgraph.describe.derived.search_loss import search_loss
from riskgraph.describe.losses.base import Outputs
from riskgraph.describe.losses.resolve import as_loss
from riskgraph.use.workflow.overrides import workflow_from

SEARCH = rg.Grid(LogisticRegression(), {"C": [1]})
NESTED = {"select": rg.SameFolds(), "estimate": rg.KFold(4)}


def draw(random, rows):
    X = random.normal(size=(rows, 3))
    return X, (random.random(rows) < expit(1.5 * X[:, 0] + X[:, 1] - 2)) * 1


X, Y = draw(np.random.default_rng(0), 400)


def truth_of(y, weights=None):
    return Truth("classification", np.asarray(y), weights, np.array([0, 1]), 1)


@pytest.mark.parametrize(
    ("rate", "value", "flagged"),
    [
        ("recall", 0.5, 4),  # half of five hits and one more is three, and the third hit is the fourth row
        ("recall", 0.6, 6),
        ("recall", 0.99, 9),
        ("precision", 0.6, 4),  # three hits in four rows and one more
        ("precision", 0.5, 9),
        ("precision", 0.9, 0),
        ("top", 0.3, 3),
    ],
)
def test_the_cut_counts_one_more_row_against_itself(rate, value, flagged):
    y, values, rows = [1, 1, 0, 1, 0, 1, 0, 0, 1, 0], np.arange(10.0)[::-1], np.arange(10)
    point = OperatingPoint(rate, value)
    threshold = point.threshold(truth_of(y), values, rows)
    assert (values >= threshold).sum() == flagged
    # Neither the scale of the weights nor testing each row twice adds evidence.
    twice = np.tile(rows, 2)
    assert point.threshold(truth_of(y, np.full(10, 0.03)).take(twice), values[twice], twice) == threshold


def test_on_few_rows_the_recall_is_still_met_on_average():
    """With uniform scores of the positive rows, the recall of a threshold is 1 less the threshold."""
    random, y = np.random.default_rng(0), np.repeat([1, 0], [12, 400])
    cuts = [
        OperatingPoint("recall", 0.7).threshold(truth_of(y), random.random(412), np.arange(412))
        for _ in range(800)
    ]
    assert 1 - np.mean(cuts) == pytest.approx(10 / 13, abs=0.015)


def test_the_rates_are_scikit_learns_on_a_loop_by_hand(client):
    weights, labels = np.random.default_rng(1).uniform(0.2, 3, 400), np.where(Y, "buy", "no")
    data = rg.Data(X, labels, weights=weights)
    run = rg.evaluate(
        data, rg.Threshold(SEARCH, top=0.25), select=KFold(3), estimate=rg.KFold(3), client=client
    )
    found = []
    for train, test in run.splits():
        x, y, w = X[train], Y[train], weights[train]
        p = cross_val_predict(
            SEARCH.estimator, x, y, cv=KFold(3), method="predict_proba", params={"sample_weight": w}
        )[:, 1]
        ordered = np.sort(p)
        cut = min((ordered[1:] + ordered[:-1]) / 2, key=lambda c: abs(np.average(p >= c, weights=w) - 0.25))
        flagged = clone(SEARCH.estimator).fit(x, y, sample_weight=w).predict_proba(X[test])[:, 1] >= cut
        scores = [f(Y[test], flagged, sample_weight=weights[test]) for f in (recall_score, precision_score)]
        found.append([*scores, np.average(flagged, weights=weights[test])])
    row = run.operating_point().loc["(selected)"]
    np.testing.assert_allclose(row[["recall", "precision", "share_flagged"]], np.mean(found, axis=0))
    assert row["recall_low"] < row["recall"] < row["recall_high"]
    assert run.estimate().attrs["score"] == "balanced_accuracy"


def test_a_split_that_flags_nothing_does_not_count_as_a_precision_of_0(client):
    flagged = np.zeros(400, dtype=int)
    flagged[np.flatnonzero(Y[:100])[:6]], flagged[np.flatnonzero(Y[:100] == 0)[:2]] = 1, 1
    models = {"baseline": "baseline", "theirs": rg.Predictions(flagged)}
    table = rg.evaluate(rg.Data(X, Y), models, estimate=KFold(4), client=client).operating_point()
    assert table.loc["theirs", "precision"] == pytest.approx(0.75)
    assert table.loc["baseline"].filter(like="precision").isna().all()


def test_gains_match_a_count_by_hand(client):
    scores = 100 * X[:, 0]
    models = {"baseline": "baseline", "theirs": rg.Predictions(scores)}
    run = rg.evaluate(rg.Data(X, Y), models, estimate=KFold(2), loss="roc_auc", client=client)
    hits = sum(Y[test][np.argsort(-scores[test])].reshape(4, -1).sum(axis=1) for _, test in run.splits())
    table = run.gains(bins=4)
    assert table.index.tolist() == [0.25, 0.5, 0.75, 1]
    np.testing.assert_allclose(table["precision_in_bin"], hits / 100)
    np.testing.assert_allclose(table["recall"], hits.cumsum() / Y.sum())
    np.testing.assert_allclose(table["lift"], table["precision"] / Y.mean())
    np.testing.assert_allclose(run.gains(model="baseline")["lift"], 1)
    with pytest.raises(rg.InputError, match="one with a label"):
        rg.plots.confusion(run, model="theirs")


def test_a_plain_estimator_takes_an_operating_point_too():
    model = rg.Threshold(LogisticRegression(), recall=0.8).fit(*draw(np.random.default_rng(1), 4000))
    new, truth = draw(np.random.default_rng(2), 20_000)
    assert recall_score(truth, model.predict(new)) == pytest.approx(0.8, abs=0.04)


def test_the_baseline_does_not_win_for_flagging_nothing(client):
    models = {"baseline": "baseline", "calls": rg.Threshold(SEARCH, recall=0.9)}
    run = rg.evaluate(rg.Data(X, Y), models, client=client, **NESTED)
    assert run.best.model == "calls"
    assert run.select(loss="zero_one").model == "baseline"
    assert run.notices.empty


def test_what_is_missed_or_not_kept_is_said(client):
    models = {"half": SEARCH, "sure": rg.Threshold(SEARCH, precision=0.999)}
    run = rg.evaluate(rg.Data(X, Y), models, client=client, **NESTED)
    assert {"operating_point_missed", "threshold_not_kept"} <= set(run.notices["code"])


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (rg.Threshold("linear", recall=70), "between 0 and 1; got 70"),
        (rg.Threshold("linear", recall=0.7, top=0.1), "it has 'recall', 'top'"),
        (rg.Threshold(LogisticRegression(), loss="f1", precision=0.5), "it has 'loss', 'precision'"),
        ({"a": rg.Threshold(recall=0.7), "b": "linear"}, "pass this one alone"),
    ],
)
def test_refusals(model, message):
    with pytest.raises(rg.InputError, match=message):
        rg.plan(rg.Data(X, Y), model)


@pytest.mark.slow
def test_with_no_estimator_each_default_model_is_cut(client):
    run = rg.evaluate(
        rg.Data(X, Y), rg.Threshold(recall=0.7), select=rg.KFold(3), estimate=rg.Holdout(0.4), client=client
    )
    table = run.operating_point().drop(index="baseline")
    assert {"linear", "blend"} < set(table.index)
    assert (table["recall_high"] > 0.7).all()
    assert "threshold" in run.best.params


def simulated(rows, sets, **protocol):
    """For each data set and target: the rate as estimated, its limits, and the kept model's on new rows."""
    asked = {"recall": 0.7, "precision": 0.5, "top": 0.2}
    models = {rate: rg.Threshold(SEARCH, **{rate: value}) for rate, value in asked.items()}
    found = np.empty((sets, 3, 4))
    for seed in range(sets):
        random = np.random.default_rng(seed)
        data, (new, truth) = rg.Data(*draw(random, rows)), draw(random, 20_000)
        run = rg.evaluate(data, models, refit="all", client=ThisProcess(), **protocol)
        table = run.operating_point()
        for place, (model, rate) in enumerate(
            zip(asked, ("recall", "precision", "share_flagged"), strict=True)
        ):
            flagged = run.load_model(model).predict(new) == 1
            actual = (flagged[truth == 1], truth[flagged], flagged)[place].mean()
            found[seed, place] = *table.loc[model, [rate, f"{rate}_low", f"{rate}_high"]], actual
    return found.T


@pytest.mark.slow
@pytest.mark.parametrize(
    "protocol",
    [
        NESTED,
        {"select": rg.KFold(3), "estimate": rg.Holdout(0.25, refit=True)},
        {"select": rg.SameFolds(), "estimate": rg.Sequential(6)},
    ],
    ids=["folds", "holdout", "backtest"],
)
def test_the_target_is_met_on_new_rows_within_its_interval(protocol):
    estimate, low, high, actual = simulated(1000, 60, **protocol)
    np.testing.assert_allclose(actual.mean(axis=1), [0.7, 0.5, 0.2], atol=0.02)
    np.testing.assert_allclose(estimate.mean(axis=1), actual.mean(axis=1), atol=0.025)
    assert (((low <= actual) & (actual <= high)).mean(axis=1) >= 0.88).all()
    assert (high[0] >= 0.7).mean() >= 0.95


@pytest.mark.slow
def test_on_noise_neither_an_operating_point_nor_a_calibration_is_optimistic():
    """Nothing can be caught faster than it is flagged, nor predicted better than by the classes' shares."""
    search = rg.Grid(KNeighborsClassifier(), {"n_neighbors": [3, 9, 25]})
    models = {
        "recall": rg.Threshold(search, recall=0.5),
        "precision": rg.Threshold(search, precision=0.35),
        "calibrated": rg.Calibrate(search, method="isotonic"),
    }
    gains, losses = [], []
    for seed in range(60):
        random = np.random.default_rng(seed)
        data = rg.Data(random.normal(size=(200, 3)), np.arange(200) % 10 < 3)
        with warnings.catch_warnings(action="ignore"):
            run = rg.evaluate(data, models, client=ThisProcess(), **NESTED)
        table = run.operating_point().loc[["recall", "precision"]]
        gains.append(table["recall"] - table["share_flagged"])
        losses.append(run.estimate(loss="log").loc["calibrated", "risk"])
    assert (np.mean(gains, axis=0) < 2 * np.std(gains, axis=0) / np.sqrt(60)).all()
    entropy = -0.3 * np.log(0.3) - 0.7 * np.log(0.7)
    assert entropy < np.mean(losses) < entropy + 0.03


def test_a_workflow_and_the_flags_mean_the_same_as_python(tmp_path):
    pd.DataFrame(X).add_prefix("x").assign(y=Y).to_csv(tmp_path / "table.csv", index=False)
    (tmp_path / "study.yaml").write_text(
        "data: {path: table.csv, target: y}\n"
        "models: {baseline: baseline, linear: {preset: linear, calibrate: true, threshold: {recall: 0.7}}}\n"
    )
    flags = {"target": "y", "recall": 0.7, "calibrate": True}
    written = workflow_from(str(tmp_path / "study.yaml"), {}, tmp_path)
    flagged = workflow_from(str(tmp_path / "table.csv"), flags | {"models": "baseline,linear"}, tmp_path)
    for workflow in written, flagged:
        assert repr(workflow.models["linear"].estimator.estimator.learner) == "'linear'"
        assert (workflow.models["linear"].recall, workflow.models["linear"].estimator.method) == (0.7, "auto")
        assert isinstance(workflow.models["baseline"], rg.Grid)
    (default,) = workflow_from(str(tmp_path / "table.csv"), flags, tmp_path).models.values()
    assert repr(default) == "Threshold(estimator=Calibrate(), recall=0.7)"
    with pytest.raises(rg.InputError, match="For 70%"):
        workflow_from(str(tmp_path / "table.csv"), flags | {"recall": 70}, tmp_path)


def test_the_verdict_gives_the_operating_point(client):
    run = rg.evaluate(rg.Data(X, Y), {"calls": rg.Threshold(SEARCH, recall=0.7)}, client=client, **NESTED)
    row, text = run.operating_point().loc["(selected)"], " ".join(str(run).split())
    assert text.endswith(
        f"Expect it to catch {row['recall']:.0%} of class 1 (95% interval {row['recall_low']:.0%} to "
        f"{row['recall_high']:.0%}) by flagging {row['share_flagged']:.0%} of the rows."
    )
    assert f"{row['precision']:.0%} ({row['precision_low']:.0%} to {row['precision_high']:.0%})" in text


def test_a_scorecard_is_cut_on_each_splits_training_rows(client):
    points = (600 + 50 * X[:, 0]).round(3)
    card = rg.Predictions("points")
    data = rg.Data(pd.DataFrame({"x": X[:, 1], "points": points}), Y)
    models = {"baseline": "baseline", "cut": rg.Threshold(card, top=0.2), "odds": rg.Calibrate(card)}
    run = rg.evaluate(data, models, estimate=rg.KFold(4), client=client)
    tested = run.predictions(output="probability")
    for number, (train, test) in enumerate(run.splits()):
        cut, odds = (
            tested[(tested["model"] == name) & (tested["split"] == number)] for name in ("cut", "odds")
        )
        np.testing.assert_array_equal(
            cut["prediction"], points[test] >= np.sort(points[train])[-61:-59].mean()
        )
        theirs = LogisticRegression(C=1e9).fit(X[train, :1], Y[train]).predict_proba(X[test, :1])[:, 1]
        assert np.abs(odds["probability_1"] - theirs).mean() < 0.03
    assert "cut" in str(run).split("At the threshold")[1]
    late = rg.Predictions(np.where(np.arange(400) < 200, np.nan, points))
    with pytest.raises(rg.InputError, match="among each split's training rows"):
        rg.plan(data, ["baseline", rg.Threshold(late)], estimate=[(np.arange(200), np.arange(200, 400))])


def test_different_targets_are_not_averaged_in_the_verdict(client):
    models = {"most": rg.Threshold(SEARCH, recall=0.8), "few": rg.Threshold(SEARCH, top=0.3)}
    run = rg.evaluate(rg.Data(X, Y, weights=1 + Y), models, client=client, **NESTED)
    own = run.operating_point().loc[run.best.model]
    assert f"By weight, expect a recall of {own['recall']:.0%} for class 1" in " ".join(str(run).split())
    assert "(selected)" not in str(run).split("At the threshold")[1]
    assert run.notices["code"].tolist() == ["operating_points_differ"]
    dots = [
        line.get_xydata()[0] for line in rg.plots.precision_recall(run).lines if len(line.get_xydata()) == 1
    ]
    np.testing.assert_allclose(
        sorted(map(tuple, dots)),
        sorted(map(tuple, run.operating_point()[["recall", "precision"]][:2].to_numpy())),
    )


def test_scaled_odds_do_not_count_against_a_setting():
    chances, truth = expit(X[:, 0] - 1), truth_of(Y)
    loss = search_loss(LogisticRegression(), as_loss("f1", truth), truth, False)
    scaled = expit(logit(chances) + np.array([[0], [3], [-12]]))
    risks = loss.risks(truth, Outputs(np.zeros((3, 400), dtype=int), np.stack([1 - scaled, scaled], axis=-1)))
    best = minimize_scalar(lambda shift: log_loss(Y, expit(logit(chances) + shift))).fun
    np.testing.assert_allclose(risks, best, rtol=1e-6)


def test_importance_goes_by_the_ranking_and_a_rate_has_no_gain_in_a_segment(client):
    data = rg.Data(X, Y)
    run = rg.evaluate(data, rg.Threshold(SEARCH, recall=0.7), client=client, **NESTED)
    found = rg.importance(data, run, client=client).table()
    pd.testing.assert_frame_equal(found, rg.importance(data, run, loss="roc_auc", client=client).table())
    segments = run.estimate(by=X[:, 0] > 0.5, loss="share_flagged")
    assert segments["differs"].any()
    assert segments["gain"].isna().all()
    assert set(segments["cause"]) == {""}
