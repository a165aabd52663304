import html
import json
import re

import numpy as np
import pandas as pd
import pytest
from sklearn.base import BaseEstimator
from sklearn.model_selection import KFold

import riskgraph as rg
from riskgraph.conclude.inference.risk_groups import RiskGroup, risk_groups
from riskgraph.conclude.runs.run import contents_of
from riskgraph.conclude.runs.summary import as_object
from riskgraph.estimators.kaplan_meier import kaplan_meier

random = np.random.default_rng(0)
X = random.normal(size=(90, 2))
ONSET, LEAVING = np.ceil(random.exponential(20 * np.exp(-X[:, 0]))), np.ceil(random.exponential(50, 90))
TIME, EVENT = np.minimum(ONSET, LEAVING), ONSET <= LEAVING


class Shifted(BaseEstimator):
    """Ranks by the first column, on a scale that differs from fit to fit."""

    def fit(self, X, y, sample_weight=None):
        self.shift_ = 1000 * X[:, 1].sum()
        return self

    def predict(self, X):
        return X[:, 0] + self.shift_


def evaluate(client, scheme, loss=None, **roles):
    data, models = rg.Data(X, TIME, event=EVENT, **roles), {"first": Shifted(), "baseline": "baseline"}
    return rg.evaluate(data, "baseline" if loss else models, estimate=scheme, loss=loss, client=client)


@pytest.fixture(scope="module")
def run(client):
    return evaluate(client, rg.KFold(3))


def thirds(run):
    """For each third, its rows in all the splits."""
    parts = [np.array_split(test[np.argsort(X[test, 0])], 3) for _, test in run.splits()]
    return [np.concatenate(each) for each in zip(*parts, strict=True)]


def test_curves_bands_and_numbers_at_risk_are_those_of_each_splits_thirds(run):
    estimator = pytest.importorskip("sksurv.nonparametric").kaplan_meier_estimator
    ax, groups = rg.plots.survival(run), risk_groups(contents_of(run).estimate, 0, 3)
    written = [each.get_text() for each in ax.texts]
    for rows, line, group, name in zip(thirds(run), ax.lines, groups, ("low", "middle", "high"), strict=True):
        times, expected, limits = estimator(EVENT[rows], TIME[rows], conf_type="log-log")
        x, y = line.get_data()
        assert y[np.searchsorted(x, times, "right") - 1] == pytest.approx(expected)
        is_drawn = ((TIME[rows] >= times[:, None]).sum(axis=1) >= 5) & (expected < 1)
        assert group.limits(times) == pytest.approx(np.where(is_drawn, limits, np.nan), nan_ok=True)
        counts = [str((TIME[rows] >= tick).sum()) for tick in ax.get_xticks()]
        assert written[written.index(f"{name} risk") + 1 :][: len(counts)] == counts


def test_tied_scores_stay_together_beside_their_mean_predicted_curve(run):
    ax = rg.plots.survival(run, model="baseline")
    observed, predicted = ax.lines
    assert observed.get_ydata() == pytest.approx(kaplan_meier(TIME, EVENT).at(observed.get_xdata()))
    each = [kaplan_meier(TIME[train], EVENT[train]).at(predicted.get_xdata()) for train, _ in run.splits()]
    assert predicted.get_ydata() == pytest.approx(np.mean(each, axis=0))
    assert "tied" in ax.get_title("left")


def test_a_row_counts_once_however_often_it_is_tested(run, client):
    splits = run.splits()
    again = evaluate(client, [*splits, splits[0], splits[0]])
    times = np.arange(0.0, 40)
    pairs = zip(*(risk_groups(contents_of(each).estimate, 0, 3) for each in (run, again)), strict=True)
    for once, often in pairs:
        assert often.at_risk(times) == pytest.approx(once.at_risk(times))
        assert often.curve().at(times) == pytest.approx(once.curve().at(times))
        assert often.limits(times) == pytest.approx(once.limits(times), nan_ok=True)


def test_weights_count_as_copies_in_the_groups_and_the_curves(client):
    weights = np.arange(90) % 3
    weighted = evaluate(client, rg.KFold(3), weights=weights)
    lower = []
    for _, test in weighted.splits():
        test = test[np.argsort(X[test, 0])]
        lower += test[np.cumsum(weights[test]) - weights[test] / 2 < weights[test].sum() / 2].tolist()
    copies = np.repeat(lower, weights[lower])
    x, y = rg.plots.survival(weighted, groups=2).lines[0].get_data()
    assert y == pytest.approx(kaplan_meier(TIME[copies], EVENT[copies]).at(x))


def test_a_band_is_no_narrower_for_rows_that_repeat_within_groups(client):
    def width(rows, **roles):
        data = rg.Data(random.normal(size=(len(rows), 1)), TIME[rows], event=EVENT[rows], horizon=20, **roles)
        run = rg.evaluate(data, "baseline", estimate=rg.KFold(3), client=client)
        return np.ptp(risk_groups(contents_of(run).estimate, 0, 1)[0].limits(np.array([10.0])))

    rows = np.repeat(np.arange(90), 4)
    assert width(rows, groups=rows) == pytest.approx(width(np.arange(90)), rel=0.03)
    assert np.isnan(width(rows, groups=rows % 4))


@pytest.mark.slow
def test_bands_cover_with_weights_and_a_frailty_of_each_group():
    random, times, groups, hits = np.random.default_rng(1), np.array([0.3, 1.2]), np.arange(150) // 5, []
    for _ in range(400):
        onset, leaving = random.exponential(1 / random.gamma(2, 0.5, 30)[groups]), random.exponential(3, 150)
        rows = np.minimum(onset, leaving), onset < leaving, np.ones(150), random.exponential(size=150)
        low, high = RiskGroup(0, *rows, [np.arange(150), groups], None).limits(times)
        hits.append((low < (1 + times / 2) ** -2) & (high > (1 + times / 2) ** -2))
    assert np.mean(hits, axis=0) == pytest.approx([0.95, 0.95], abs=0.03)


def test_refusals_name_what_works(run, forecast, client):
    for plot in (rg.plots.roc, rg.plots.residuals, rg.plots.targets):
        with pytest.raises(rg.InputError, match=r"Try rg\.plots\.survival"):
            plot(run)
    with pytest.raises(rg.InputError, match="one of survival"):
        rg.plots.survival(forecast)
    for groups in (0, 2.5, 11):
        with pytest.raises(rg.InputError, match="groups must be"):
            rg.plots.survival(run, groups=groups)
    single = evaluate(client, [(np.arange(2, 90), np.array([row])) for row in (0, 1)], "integrated_brier")
    with pytest.raises(rg.InputError, match="Try groups=1"):
        rg.plots.survival(single)


def test_the_words_state_the_times_and_the_methods(client):
    losses = ["uno_concordance", "integrated_brier", "concordance"]
    run = evaluate(client, rg.KFold(3), losses, horizon=[5, 10, 30])
    text, methods = " ".join(repr(run).split()), rg.methods_paragraph(run)
    for said in ("counts the events before time 30.", "covers the times from 5 to 30."):
        assert (text.count(said), methods.count(said)) == (1, 1)
    assert "Expect an Uno's concordance of about 0.5" in text
    cited = "Harrell et al., 1982", "Uno et al., 2011", "Graf et al., 1999", "stratified by the event"
    assert all(each in methods for each in (*cited, "Kaplan-Meier estimate on each split's training rows"))
    about = json.loads(json.dumps(as_object(contents_of(run))))
    assert (about["horizons"], about["events"]) == ([5, 10, 30], EVENT.sum())
    assert run.estimate().attrs["notes"] == about["notes"][:1]


def test_splits_that_were_not_stratified_are_not_said_to_be(client):
    for scheme, roles in ((KFold(3), {}), (rg.Holdout(), {"time": np.arange(90)}), (rg.Bootstrap(2), {})):
        methods = rg.methods_paragraph(evaluate(client, scheme, "concordance", **roles))
        assert "stratified" not in methods
        assert "Kaplan-Meier" not in methods


@pytest.mark.slow
def test_the_report_has_the_curves_and_their_table(client, tmp_path):
    roles = {"time": pd.date_range("2024", periods=90), "segments": {"side": X[:, 1] > 0}, "horizon": 20}
    run = evaluate(client, rg.Sequential(3), **roles)
    page = html.unescape(rg.write_report(run, tmp_path / "r.html").read_text())
    assert all("<table" in each or "<img" in each for each in page.split("<section")[1:-3])
    assert 'alt="Survival of the test rows, by the risk that first predicts"' in page
    rows = thirds(run)[2]
    cells = re.findall(r">([^<]+)</td>", page.split("<td>high risk</td>")[1])[:3]
    expected = len(rows), EVENT[rows].sum(), kaplan_meier(TIME[rows], EVENT[rows]).at(20)
    assert list(map(float, cells)) == pytest.approx(expected, abs=0.005)


def test_the_axis_begins_at_0_unless_every_duration_is_far_from_it(run, client):
    assert rg.plots.survival(run).get_xticks()[0] == 0
    data = rg.Data(X, 2000 + TIME, event=EVENT)
    left, right = rg.plots.survival(
        rg.evaluate(data, Shifted(), estimate=rg.KFold(3), client=client)
    ).get_xlim()
    assert left < 2000 + TIME.min() < 2000 + TIME.max() < right < left + 1.1 * np.ptp(TIME)
