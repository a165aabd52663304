"""Nights on several targets, and on a cohort whose follow-up lengthens."""

import re

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LinearRegression

import riskgraph as rg
from riskgraph.describe.data import partitions
from riskgraph.describe.data.targets.survival import Censoring
from riskgraph.estimators.kaplan_meier import StepCurve
from riskgraph.use.nightly.follow_up import losses_so_far, settled_steps
from riskgraph.use.nightly.rows import match, rows_of_data

pytestmark = pytest.mark.usefixtures("no_chart")
SEVERAL = {"path": "rows.csv", "target": ["u", "v"]}
COHORT = {"path": "rows.csv", "target": "days", "event": "died"}
MODULE = """
import numpy as np
from sklearn.base import BaseEstimator

class Score(BaseEstimator):
    def __init__(self, sign=1):
        self.sign = sign
    def fit(self, X, y):
        self.is_fitted_ = True
        return self
    def predict(self, X):
        return self.sign * X["x"].to_numpy()

class Curves(Score):
    def survival_at(self, X, times):
        return np.exp(-np.outer(np.exp(self.predict(X)) / 50, times))
"""


def two_targets(rows):
    x, first, second = np.random.default_rng(0).normal(size=(rows, 3)).T
    return pd.DataFrame({"x": x, "u": 2 * x + first, "v": second - x}).round(3)


def cohort(today, broken_from=np.inf, a_day=10, days_to_loss=200):
    """The hazard is that of `Curves`, or for rows that enter from the day `broken_from` its reverse."""
    random, entry = np.random.default_rng(0), np.arange(200).repeat(a_day)
    x = random.normal(size=len(entry)).round(5)
    event = np.ceil(random.exponential(50 * np.exp(np.where(entry < broken_from, -x, x))))
    end = np.minimum(np.ceil(random.exponential(days_to_loss, len(entry))), today - entry)
    columns = {"entry": entry, "x": x, "days": np.minimum(event, end), "died": (event <= end) * 1}
    return pd.DataFrame(columns)[entry < today]


@pytest.fixture
def clinic(site):
    (site.folder / "hazards.py").write_text(MODULE)
    site.workflow |= {"data": COHORT, "estimate": {"kfold": 3}, "loss": "integrated_brier"}
    site.workflow["models"] = {"model": {"class": "hazards.Curves"}}
    return site


def test_several_numbers_are_watched_by_their_mean_whatever_their_order(site):
    site.night(two_targets(100), data=SEVERAL, estimate={"kfold": 3}, loss="r2")
    model, table = rg.open(site.store).load_model(), two_targets(160)
    table.loc[150:, "v"], table.loc[3, "u"] = np.nan, 1.0
    night = site.night(table, data=SEVERAL | {"target": ["v", "u"]})
    new = table[100:150]
    assert night["deployed"]["risk"] == pytest.approx(
        np.mean((model.predict(new[["x"]]) - new[["u", "v"]]) ** 2 / two_targets(100)[["u", "v"]].var(ddof=0))
    )
    assert night["data"] == {"rows": 150, "new": 50, "waiting": 10, "revised": 1, "gone": 0}
    assert (night["codes"], night["study"]["verdict"]) == ([], "unchanged")

    site.write(table.rename(columns={"v": "w"}), data=SEVERAL | {"target": ["u", "w"]})
    assert "It adds 'w' and lacks 'v'" in site.invoke("nightly").output
    assert "It adds 'v' and lacks 'w'" in site.invoke("promote").output


def test_under_r2_better_refits_are_advised_by_the_deployed_runs_scales(site):
    table = two_targets(400).assign(u=lambda rows: 1000 * rows["u"])
    site.night(table[:100], data=SEVERAL, estimate={"kfold": 3}, loss="r2")
    table.loc[100:, "v"] *= -1
    (advice,) = site.night(table, data=SEVERAL | {"target": ["v", "u"]})["advice"]
    X, Y, losses = table[["x"]].to_numpy(), table[["u", "v"]].to_numpy(), np.empty(len(table))
    for train, test in rg.open(site.store).splits():
        errors = LinearRegression().fit(X[train], Y[train]).predict(X[test]) - Y[test]
        losses[test] = np.mean(errors**2 / Y[:100].var(axis=0), axis=1)
    stated = re.search(r"refits have standardised_squared ([\d.]+),", advice["message"])
    assert float(stated[1]) == pytest.approx(losses[100:].mean(), rel=0.02)


def test_under_r2_a_target_of_a_small_scale_is_watched_too(site):
    table = two_targets(300).assign(u=lambda rows: 1000 * rows["u"])
    site.night(table[:100], data=SEVERAL, estimate={"kfold": 3}, loss="r2")
    table.loc[100:, "v"] *= -1
    assert site.night(table)["codes"] == ["deployed_worse"]


def test_one_broken_label_is_named(site):
    table = two_targets(200)
    table[["u", "v"]] = (table[["u", "v"]] > 0) * 1
    site.night(table[:100], data=SEVERAL, models=["baseline"], estimate={"kfold": 3}, loss="f1_macro")
    night = site.night(table.assign(v=table["v"].where(table.index < 100, 0)))
    assert (night["codes"], night["deployed"]["loss"]) == (["data_shifted"], "brier")
    assert "'v' had 2 values, and is now stuck" in night["alarms"][0]["message"]


def test_a_rows_loss_only_grows_as_it_is_followed():
    horizons, curves = np.array([10.0, 20, 30]), np.full((100, 3), [0.8, 0.6, 0.5])
    censoring = Censoring(StepCurve(np.array([15.0]), np.array([0.5])))
    losses = [
        losses_so_far(cohort(today)[:100][["days", "died"]].to_numpy(), curves, horizons, censoring)
        for today in range(10, 50, 3)
    ]
    assert (np.diff(losses, axis=0) >= 0).all()
    assert losses[0].sum() < losses[-1].sum()


def test_one_old_row_among_recent_ones_settles_nothing():
    table, older = cohort(100), cohort(60)[["days", "died"]].to_numpy()
    steps, outcomes = table["entry"].to_numpy(), table[["days", "died"]].to_numpy()
    outcomes[-1] = 90, 0
    assert 65 <= settled_steps(steps, outcomes, older, 30, True) <= 71
    # Rows that come with all their follow-up are settled at once.
    assert settled_steps(np.zeros(300, int), older[::2], older, 30, False) == 1
    # A night that brings the rows of many days is not, though most have had the time.
    assert settled_steps(steps // 100, outcomes, older, 30, True) == 0


def test_rows_of_the_same_features_keep_their_places_as_they_are_followed():
    def rows(days, events):
        data = rg.Data(pd.DataFrame({"x": np.zeros(len(days))}), days, event=events)
        return rows_of_data(data, data._source)

    matched = match(rows([5, 4, 3, 2, 1], [1, 0, 0, 0, 0]), rows([6, 3, 4, 1, 2, 1], [1, 0, 0, 1, 0, 0]))
    assert (matched.new.tolist(), matched.followed) == ([5], 3)
    assert matched.is_revised.tolist() == [True, True, False, False, False, False]


@pytest.mark.slow
def test_a_healthy_cohort_in_time_order_keeps_its_risk(clinic):
    keys = {"data": COHORT | {"time": "entry"}, "estimate": {"sequential": 5}}
    first = clinic.night(cohort(60), **keys)
    early, _, late = (clinic.night(cohort(today)) for today in (70, 160, 200))
    assert (early["deployed"]["rows"], early["deployed"]["unsettled_rows"]) == (0, 100)
    assert early["data"]["followed"] > 200
    assert early["data"]["revised"] == late["data"]["revised"] == 0
    assert early["codes"] == late["codes"] == []
    assert first["horizons"] == late["horizons"]
    assert "horizon_kept" in late["noted"]

    # The true curves' score, with no censoring.
    times, x = np.array(late["deployed"]["horizons"]), np.random.default_rng(0).normal(size=100_000)
    curves = np.exp(-np.outer(np.exp(x) / 50, times))
    true = np.trapezoid((curves * (1 - curves)).mean(axis=0), times) / np.ptp(times)
    assert late["deployed"]["risk"] == pytest.approx(true, rel=0.1)
    assert late["deployed"]["promoted_risk"] == pytest.approx(true, rel=0.15)
    assert late["deployed"]["rows"] > 900


@pytest.mark.parametrize(("model", "loss"), [("Curves", "integrated_brier"), ("Score", "uno_concordance")])
def test_a_broken_model_is_caught(clinic, model, loss):
    data = COHORT | {"drop": ["entry"]}
    clinic.night(cohort(60), data=data, models={"model": {"class": f"hazards.{model}"}}, loss=loss)
    night = clinic.night(cohort(130, broken_from=60))
    assert night["codes"] == ["deployed_worse"]
    assert night["deployed"]["by_risk_groups"] == (model == "Score")


@pytest.mark.slow
@pytest.mark.parametrize("loss", ["uno_concordance", "integrated_brier"])
def test_a_change_is_tested_on_the_baselines_own_follow_up(clinic, loss):
    data = COHORT | {"drop": ["entry"]}
    first = clinic.night(cohort(60), data=data, loss=loss)
    reversed_model = {"model": {"class": "hazards.Curves", "params": {"sign": -1}}}
    night = clinic.night(cohort(90), models=reversed_model, data=data | {"horizon": 20})
    assert (night["codes"], night["study"]["rows"]) == (["study_worse"], 600)
    assert night["deployed"]["horizons"] == first["horizons"] != night["horizons"]
    if loss != "integrated_brier":
        assert night["study"]["difference"] == pytest.approx(1 - 2 * first["estimate"][0]["risk"])


@pytest.mark.slow
def test_rows_with_no_id_are_known_after_a_promotion_in_any_order_and_any_size(clinic, monkeypatch):
    monkeypatch.setattr(partitions, "LARGE_BYTES", 0)
    clinic.write(data=COHORT | {"path": "rows.parquet", "drop": ["entry"]})
    for today in (60, 70):
        cohort(today).to_parquet(clinic.folder / "rows.parquet")
        clinic.night()
    clinic.json("promote")
    cohort(80).sample(frac=1, random_state=0).to_parquet(clinic.folder / "rows.parquet")
    night = clinic.night()
    assert (night["codes"], night["data"]["new"], night["data"]["revised"]) == ([], 100, 0)

    clinic.write(data=clinic.workflow["data"] | {"event": "dead"})
    cohort(80).rename(columns={"died": "dead"}).to_parquet(clinic.folder / "rows.parquet")
    assert "The event must be that of the deployed model, 'died'" in clinic.invoke("nightly").output


@pytest.mark.parametrize("keys", [{"nightly": {"loss": "concordance"}}, {"keep": "risks"}])
def test_what_cannot_be_watched_is_refused_before_any_fit(clinic, keys):
    clinic.write(cohort(60), **keys)
    assert "Leave it out" in clinic.invoke("nightly").output
    assert not list(clinic.store.glob("runs/*"))
