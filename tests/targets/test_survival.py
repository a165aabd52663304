"""The losses of survival, against scikit-survival on the tables that it ships."""

import re

import numpy as np
import pandas as pd
import pytest
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.linear_model import Ridge

import riskgraph as rg
from riskgraph.describe.data.rows import Rows
from riskgraph.describe.losses.base import Outputs
from riskgraph.describe.losses.influences import influence_of
from riskgraph.describe.losses.resolve import as_loss

pytest.importorskip("sksurv")
from sksurv import datasets, metrics
from sksurv.linear_model import CoxPHSurvivalAnalysis, IPCRidge
from sksurv.preprocessing import encode_categorical

LOSSES = ["concordance", "uno_concordance", "integrated_brier"]
RANDOM = np.random.default_rng(0)
X = RANDOM.normal(size=(60, 2))
# Whole numbers, so that many times are tied.
DURATIONS, EVENTS = np.ceil(RANDOM.exponential(8 * np.exp(-X[:, 0]))), RANDOM.random(60) < 0.7


@pytest.mark.parametrize("origin", [0, 280, 2010])
@pytest.mark.parametrize("horizon", [None, 3.5])
def test_the_horizons_cover_the_events_however_far_from_0_they_lie(client, origin, horizon):
    durations = origin + np.linspace(1, 11, len(X))
    data = rg.Data(X, durations, event=np.ones(len(X), bool), horizon=horizon and origin + horizon)
    run = rg.evaluate(data, "baseline", loss="integrated_brier", estimate=rg.KFold(3), client=client)
    expected = np.arange(2, 9.9, 0.5) if horizon is None else [*np.arange(1.4, 3.5, 0.2), 3.5]
    np.testing.assert_allclose(run.horizons - origin, expected)


class FirstColumn(RegressorMixin, BaseEstimator):
    def fit(self, X, y, sample_weight=None):
        self.names_ = y.dtype.names
        return self

    def predict(self, X):
        return X[:, 0].round(1)


def shipped(name):
    X, y = getattr(datasets, f"load_{name}")()
    X = encode_categorical(X).to_numpy(float)
    return (X - X.mean(axis=0)) / X.std(axis=0), y


def by_scikit_survival(model, X, y, train, test, horizons):
    event, duration = y.dtype.names
    scores = model.fit(X[train], y[train]).predict(X[test])
    curves = np.array([each(horizons) for each in model.predict_survival_function(X[test])])
    # It refuses a test row that outlasts all training rows, though past the horizons that changes nothing.
    cut = y[test].copy()
    cut[duration] = np.minimum(cut[duration], horizons[-1] + 0.5)
    return [
        1 - metrics.concordance_index_censored(y[test][event], y[test][duration], scores)[0],
        1 - metrics.concordance_index_ipcw(y[train], y[test], scores, tau=horizons[-1])[0],
        metrics.integrated_brier_score(y[train], cut, curves, horizons),
    ]


@pytest.mark.parametrize("name", ["gbsg2", "whas500", "veterans_lung_cancer"])
def test_each_split_has_scikit_survivals_values(client, tmp_path, name):
    (X, y), model = shipped(name), CoxPHSurvivalAnalysis(alpha=1)
    options = {"estimate": rg.KFold(3), "client": client, "store": tmp_path}
    run = rg.evaluate(rg.Data(X, y), model, loss=LOSSES, **options)
    horizons = run.horizons
    expected = np.array([by_scikit_survival(model, X, y, *split, horizons) for split in run.splits()])
    np.testing.assert_allclose(run._contents.estimate["risk"][..., 0].T, expected)
    assert (y[y.dtype.names[1]] > horizons[-1]).mean() >= 0.1
    assert np.ptp([y[test][y.dtype.names[0]].sum() for _, test in run.splits()]) <= 1

    # A loss that the run did not record learns from the same rows, and from the cache.
    assert rg.evaluate(rg.Data(X, y), model, **options).counts.computed == 0
    later = [rg.open(tmp_path).estimate(loss=loss)["risk"].item() for loss in LOSSES]
    np.testing.assert_allclose(later, expected.mean(axis=0))


@pytest.mark.parametrize("loss", LOSSES[1:])
def test_a_selection_learns_censoring_from_its_own_training_rows(client, loss):
    (X, y), model, horizons = shipped("veterans_lung_cancer"), CoxPHSurvivalAnalysis(), [30, 90, 180]
    data, grid = rg.Data(X, y, horizon=horizons), rg.Grid(model, {"alpha": [1, 50]})
    run = rg.evaluate(data, grid, select=rg.SameFolds(), estimate=rg.KFold(3), loss=loss, client=client)
    (_, _), (_, second), (_, third) = run.splits()
    inner = [
        by_scikit_survival(model.set_params(alpha=50), X, y, *split, np.array(horizons))[LOSSES.index(loss)]
        for split in ((second, third), (third, second))
    ]
    assert run._contents.estimate["inner_risk"][0, 1] == pytest.approx(np.mean(inner))


def scored_rows(rows, weights=None):
    """The first half of the table trains, and these `rows` are tested."""
    data = rg.Data(X[rows], DURATIONS[rows], event=EVENTS[rows], weights=weights, horizon=[2, 5, 9])
    whole, half = data._kinds[0].truth(data._target), int((rows < 30).sum())
    scores = X[rows[half:], 0].round(1)
    outputs = Outputs(scores[None], np.exp(-np.outer(np.exp(scores), whole.horizons) / 8)[None])
    return whole.of_splits([Rows.between(0, half)], [Rows.between(half, len(rows))]), outputs


@pytest.mark.parametrize("name", LOSSES)
def test_a_weight_counts_as_so_many_copies(name):
    weights = np.random.default_rng(1).integers(0, 4, 60)
    weighted, copied = scored_rows(np.arange(60), weights), scored_rows(np.repeat(np.arange(60), weights))
    loss = as_loss(name, weighted[0])
    assert loss.risks(*weighted) == pytest.approx(loss.risks(*copied))


@pytest.mark.parametrize("name", LOSSES[:2])
def test_a_rows_effect_on_a_concordance_is_that_of_leaving_it_out(name):
    truth, outputs = scored_rows(np.arange(60), np.random.default_rng(2).random(60))
    loss, rests = as_loss(name, truth), [np.delete(np.arange(30), row) for row in range(30)]
    without = [loss.function(truth.take(rest), outputs[:, rest])[0] for rest in rests]
    expected = loss.function(truth, outputs) - without
    np.testing.assert_allclose(influence_of(loss.facts, truth)(truth, outputs), expected, atol=1e-12)


@pytest.mark.parametrize(
    "target",
    [
        {"y": DURATIONS, "event": EVENTS.astype(int)},
        {"y": pd.to_timedelta(DURATIONS, "D"), "event": np.where(EVENTS, "Yes", "no")},
        {"y": DURATIONS, "event": EVENTS + 1, "positive": 2},
        {"y": np.rec.fromarrays([DURATIONS, EVENTS], names="days,died")},
    ],
)
def test_any_risk_score_on_any_form_of_the_target(client, target):
    def own(y, scores):
        return metrics.concordance_index_censored(y["event"], y["time"], scores)[0]

    losses = ["concordance", rg.Score(own, greater_is_better=True)]
    run = rg.evaluate(rg.Data(X, **target), FirstColumn(), estimate=rg.KFold(2), loss=losses, client=client)
    rows = [(EVENTS[test], DURATIONS[test], X[test, 0].round(1)) for _, test in run.splits()]
    expected = [1 - metrics.concordance_index_censored(*each)[0] for each in rows]
    np.testing.assert_allclose(run._contents.estimate["risk"][..., 0], [expected] * 2)
    assert run.predictions()["event"].sum() == EVENTS.sum()


@pytest.mark.parametrize(
    ("target", "study", "message"),
    [
        ({"event": EVENTS + 1}, {}, r"got \[1, 2\]. Set positive"),
        ({"event": np.zeros(60)}, {}, "every row is censored"),
        ({"y": -DURATIONS}, {}, "0 or more"),
        ({"horizon": 1000}, {}, "seen to outlast"),
        ({"event": None, "horizon": 5}, {}, "unless there is an event"),
        ({}, {"models": Ridge()}, "For censored rows use"),
        ({}, {"loss": "squared"}, "one for survival"),
        ({}, {"loss": "integrated_brier"}, "an estimator with predict_survival_function"),
        ({}, {"estimate": rg.LeaveOneOut()}, "cannot be pooled.*'integrated_brier'"),
    ],
)
def test_what_has_no_meaning_is_refused_before_any_fit(target, study, message):
    given, study = {"y": DURATIONS, "event": EVENTS} | target, {"models": FirstColumn()} | study
    with pytest.raises(rg.InputError, match=message):
        rg.plan(rg.Data(X, **given), **{"estimate": rg.KFold(3)} | study)


@pytest.mark.parametrize("is_in_time", [True, False])
def test_a_cohort_whose_latest_rows_are_censored_sooner_is_told_how_far_off_it_is(is_in_time):
    random, entered = np.random.default_rng(0), np.linspace(0, 10, 1000)
    lived, followed = random.exponential(8, 1000), 10.01 - entered
    time, scheme = (entered, rg.Holdout(0.4)) if is_in_time else (None, rg.KFold(5))
    data = rg.Data(
        entered[:, None], np.minimum(lived, followed), event=lived < followed, time=time, horizon=[3]
    )
    said = " ".join(str(rg.plan(data, "baseline", estimate=scheme)).split())
    # A quarter are followed to the horizon, and of the rest some have their event in time.
    known = 0.25 + 0.75 * (1 - 8 / 3 * (1 - np.exp(-3 / 8)))
    found = [float(each) / 100 for each in re.findall(r"they have (\d+)% of the weight", said)]
    assert found == pytest.approx([known] * is_in_time, abs=0.05)


@pytest.mark.parametrize("horizons", [[1], [1, 2, 3, 4]])
def test_yearly_visits_give_the_brier_score_of_the_uncensored_lifetimes(client, horizons):
    """Many events tie with censored rows, and follow-up ends at the last horizon."""
    random = np.random.default_rng(0)
    lived, followed = random.geometric(0.25, 20_000), np.minimum(random.geometric(0.2, 20_000), 4)
    X, durations = random.normal(size=(len(lived), 1)), np.minimum(lived, followed)
    data = rg.Data(X, durations, event=lived <= followed, horizon=horizons)
    run = rg.evaluate(data, "baseline", estimate=rg.KFold(2), loss="integrated_brier", client=client)
    free = 0.75 ** np.array(horizons)
    scores = free * (1 - free)
    expected = np.trapezoid(scores) / 3 if len(horizons) > 1 else scores[0]
    assert run.risk.mean().item() == pytest.approx(expected, rel=0.02)
    assert "censoring_differs" not in run.notices["code"].tolist()


def test_curves_that_were_made_elsewhere_are_scored_as_a_models_own(client):
    X, y = shipped("veterans_lung_cancer")
    data, options = rg.Data(X, y, horizon=[30, 90]), {"loss": LOSSES, "client": client}
    run = rg.evaluate(data, CoxPHSurvivalAnalysis(1), select=rg.Holdout(), estimate=rg.Holdout(), **options)
    theirs = run.predict(X)
    models = {"whole": rg.Predictions(theirs), "curves": rg.Predictions(theirs.iloc[:, 1:]), "b": "baseline"}
    again = rg.evaluate(data, models, estimate=run.splits(), **options)
    for loss in LOSSES:
        risks = again.estimate(loss=loss)["risk"]
        assert risks[["whole", "curves"]].tolist() == pytest.approx(
            [run.estimate(loss=loss)["risk"].iloc[0]] * 2
        )
    with pytest.raises(rg.InputError, match="survival_30"):
        rg.plan(data, {"p": rg.Predictions(theirs.to_numpy()), "b": "baseline"}, estimate=rg.KFold(2))


def test_a_prepared_cox_model_takes_categories_as_it_does_with_a_reference_level():
    (raw, y), (X, _) = datasets.load_gbsg2(), shipped("gbsg2")
    ours = rg.prepared(CoxPHSurvivalAnalysis()).fit(raw[:500], y[:500]).predict(raw)
    theirs = CoxPHSurvivalAnalysis().fit(X[:500], y[:500]).predict(X)
    np.testing.assert_allclose(ours - ours.mean(), theirs - theirs.mean(), atol=1e-4)


def test_the_default_backtest_has_an_event_in_every_block(client):
    events = EVENTS & (np.arange(60) < 50)
    run = rg.evaluate(rg.Data(X, DURATIONS, event=events, time=np.arange(60)), FirstColumn(), client=client)
    assert len(run.splits()) > 1
    assert all(events[test].any() for _, test in run.splits())


def test_exporting_a_model_of_durations_says_which_way_it_points(client, tmp_path):
    run = rg.evaluate(rg.Data(X, DURATIONS, event=EVENTS), IPCRidge(), select=rg.Holdout(), client=client)
    with pytest.warns(UserWarning, match="predicts a duration"):
        run.export_model(tmp_path / "model.pkl")
