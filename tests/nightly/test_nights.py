import datetime
import json
import sys

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import Ridge

import riskgraph as rg
from riskgraph.use.nightly import job, night

FEATURES = ["x", "count"]
UNTIMED = {"path": "rows.csv", "target": "y", "drop": ["day"]}


def test_the_frozen_model_is_scored_once_on_each_new_row(site):
    first = site.night(site.table(20))
    assert (first["noted"], first["deployed"]["run"]) == (["pinned"], first["run"])
    table = site.table(25)
    late = table.assign(y=table["y"].mask(table.index >= 245))
    second = site.night(late)
    assert (second["deployed"]["new_rows"], second["data"]["waiting"]) == (45, 5)
    third = site.night(table)
    frozen = Ridge().fit(table[FEATURES][:200], table["y"][:200])
    expected = np.abs(frozen.predict(table[FEATURES][200:]) - table["y"][200:]).mean()
    assert (third["deployed"]["rows"], third["deployed"]["new_rows"]) == (50, 5)
    assert third["deployed"]["risk"] == pytest.approx(expected)
    again = site.night()
    assert again["deployed"] == third["deployed"] | {"new_rows": 0, "new_risk": None}
    assert (again["alarms"], again["counts"]["computed"]) == ([], 0)
    assert site.night(site.table(30))["counts"]["computed"] == 2  # the new block, and the final model


def test_an_alarm_is_new_then_standing_and_promote_resets_it(site):
    script = (
        "import os, sys; "
        "open('told', 'w').write(sys.argv[1] + os.environ['RISKGRAPH_NEW_ALARMS'] + sys.stdin.read())"
    )
    site.night(site.table(20), nightly={"on_alarm": [sys.executable, "-c", script, "$(id);"]})
    told = site.folder / "told"
    assert not told.exists()
    first = site.night(site.table(60, shift=4))
    assert [(each["code"], each["new"]) for each in first["alarms"]] == [("deployed_worse", True)]
    assert [each["code"] for each in first["advice"]] == ["better_model"]
    assert json.loads(told.read_text().removeprefix("$(id);deployed_worse"))["alarms"] == first["alarms"]
    result = site.invoke("nightly")
    assert result.exit_code == 3
    assert result.stdout.startswith("ALARM: 1 standing")
    assert told.read_text() == f"$(id);{result.stdout}"
    assert site.json("promote", "--run", first["run"])["cleared"] == ["deployed_worse"]
    after = site.night(site.table(61, shift=4))
    assert (after["alarms"], after["deployed"]["run"], after["deployed"]["rows"]) == ([], first["run"], 10)


def test_a_mended_label_counts_as_if_it_had_always_been_right(site, no_chart):
    table = site.table(26)
    wrong = table[:240].assign(y=table["y"].mask(table.index.isin([205, 231]), 12))
    ends = []
    for store, second in (("mended", wrong), ("right", table[:240])):
        ends.append([site.night(each, store=store) for each in (table[:200], second, table)][-1]["deployed"])
    for name in ("risk", "rows", "log10_evidence", "new_risk"):
        assert ends[0][name] == pytest.approx(ends[1][name])


@pytest.mark.parametrize("has_ended", [False, pytest.param(True, marks=pytest.mark.slow)])
def test_the_call_of_a_night_that_was_killed_is_made_by_the_next(site, no_chart, monkeypatch, has_ended):
    script = "import os; print(os.environ['RISKGRAPH_NEW_ALARMS'], file=open('told', 'a'))"
    table = site.table(20)
    site.night(table, nightly={"on_alarm": [sys.executable, "-S", "-c", script]})
    site.write(table[:160])
    with monkeypatch.context() as patch:
        patch.setattr(job, "notify", lambda *_: sys.exit(137))
        assert site.invoke("nightly").exit_code == 137
    following = site.night(table if has_ended else None)
    assert [each["new"] for each in following["alarms"]] == [True] * (not has_ended)
    assert ("missed_alarm" in following["noted"]) == has_ended
    site.night()
    assert (site.folder / "told").read_text() == "data_shrunk\n" + "\n" * (not has_ended)


def test_an_id_that_is_left_out_still_tells_a_revised_row_from_a_new_one(site, no_chart):
    table = site.table(6).rename_axis("id").reset_index()
    site.night(table[:50], data=UNTIMED, estimate={"kfold": 3})
    table.loc[3, ["x", "y"]] = 0
    counts = site.night(table[::-1])["data"]
    assert (counts["new"], counts["revised"], counts["gone"]) == (10, 1, 0)


@pytest.mark.slow
def test_copies_of_one_badly_predicted_row_are_one_observation(site, no_chart):
    table = site.table(6).iloc[np.arange(60).repeat(3)]
    site.night(table, data=UNTIMED, estimate={"kfold": 3})
    table = pd.concat([table, table.iloc[[0] * 40].assign(x=0.5, y=6)])
    allowed = {"may_shift": ["x", "count", "y"]}
    assert site.night(table, nightly=allowed)["codes"] == []


def test_a_change_that_hurts_is_named_and_clears_when_undone(site):
    first = site.night(site.table(20), data=UNTIMED, estimate={"kfold": 4})
    models = site.workflow["models"]
    worse = site.night(site.table(25), models={"ridge": models["ridge"] | {"params": {"alpha": 1e4}}})
    assert worse["codes"] == ["study_worse"]
    assert (worse["study"]["changes"], worse["study"]["rows"]) == (["the settings of 'ridge'"], 200)
    table, train_test = site.table(20), rg.open(site.store, run=first["run"]).splits()

    def risk(alpha):
        X, y = table[FEATURES].to_numpy(), table["y"].to_numpy()
        return np.mean(
            [np.abs(Ridge(alpha).fit(X[a], y[a]).predict(X[b]) - y[b]).mean() for a, b in train_test]
        )

    assert worse["study"]["difference"] == pytest.approx(risk(1e4) - risk(1))
    undone = site.night(models=models)
    assert (undone["codes"], undone["cleared"]) == ([], ["study_worse"])
    assert rg.history(site.store).sizes["run"] == len(list(site.store.glob("runs/*.json"))) == 3


@pytest.mark.slow
@pytest.mark.parametrize("timed", [True, False])
def test_other_splits_and_features_are_compared_on_the_baselines(site, timed):
    data = site.workflow["data"] if timed else UNTIMED
    before, after = ({"sequential": 4}, {"sequential": 5}) if timed else ({"kfold": 4}, {"kfold": 3})
    site.night(site.table(100), data=data, estimate=before)
    summary = site.night(site.table(102), data=data | {"drop": [*data.get("drop", []), "x"]}, estimate=after)
    assert summary["codes"] == ["study_worse"]
    assert "feature 'x' removed" in summary["study"]["changes"]
    assert summary["deployed"]["new_rows"] == 20  # the deployed model still gets its column


@pytest.mark.slow
def test_unsound_data_alarms_until_it_is_mended(site, monkeypatch):
    table = site.table(20)
    site.night(table)
    assert site.night(table[:160])["codes"] == site.night()["codes"] == ["data_shrunk"]
    assert site.night(table.assign(x=table["x"] * 2))["codes"] == ["data_revised"]
    assert site.night(table.assign(leak=table["y"]))["codes"] == ["data_columns"]
    lacking = site.night(site.table(21).drop(columns="count"))
    assert (lacking["codes"], lacking["deployed"]["rows"]) == (["data_columns"], 0)
    mended = site.night(site.table(21))
    assert (mended["codes"], mended["deployed"]["rows"]) == ([], 10)
    later = night.now() + datetime.timedelta(days=4)
    monkeypatch.setattr(night, "now", lambda: later)
    assert site.night()["codes"] == ["data_stale"]
    assert site.night(site.table(22))["cleared"] == ["data_stale"]


@pytest.mark.slow
def test_a_study_that_fails_does_not_stop_the_watch(site):
    site.night(site.table(20))
    site.write(site.table(21), models={"ridge": site.workflow["models"]["ridge"] | {"params": {"alpha": -1}}})
    result = site.invoke("nightly")
    assert (result.exit_code, "Tonight" in result.stdout, "fits failed" in result.stderr) == (1, True, True)
    summary = site.night(site.table(30, shift=9), nightly={"on_alarm": ["./absent"]})
    assert (summary["codes"], summary["run"]) == (["deployed_worse"], None)


@pytest.mark.slow
def test_a_missed_night_gives_the_same_evidence(site):
    evidence = []
    for store, days in (("each", (20, 21, 22)), ("missed", (20, 22))):
        nights = [site.night(site.table(count), store=store) for count in days]
        evidence.append(nights[-1]["deployed"]["log10_evidence"])
    assert evidence[0] == pytest.approx(evidence[1])


@pytest.mark.slow
def test_retention_spares_pinned_runs_and_the_users_own(site, monkeypatch):
    table = site.table(20)
    deployed = site.night(table, nightly={"keep_runs": 1, "cache_gb": 0})["run"]
    own = site.json("run")["run"]
    with monkeypatch.context() as patch:  # a night that is killed leaves a run of no record
        patch.setattr(night, "commit", lambda *_: sys.exit(137))
        assert site.invoke("nightly").exit_code == 137
    table.loc[0, "y"] = 0
    revised = site.night(table)
    assert (revised["codes"], revised["noted"]) == ([], ["rows_revised"])
    site.night()
    latest = site.night()["run"]
    listed = site.json("history")
    assert [run["run"] for run in listed["runs"]] == [deployed, own, revised["run"], latest]
    assert (listed["deployed"], listed["baseline"]) == (deployed, revised["run"])
    assert not list(site.store.glob("cache/*/*"))
    assert len(list(site.store.glob("nightly/rows/*"))) == 1


@pytest.mark.slow
@pytest.mark.parametrize(
    ("loss", "watched"),
    [("roc_auc", "brier"), ("accuracy", "accuracy"), ({"costs": [[0, 1], [5, 0]]}, "cost")],
)
def test_a_classifier_is_watched_by_a_loss_of_rows(site, loss, watched):
    table = site.table(30).eval("day = index // 5")
    table["y"] = np.where((table["y"] > 0) ^ (table.index >= 200), "yes", "no")
    keys = {
        "data": {"path": "rows.csv", "target": "y", "group": "day"},
        "estimate": {"kfold": 4},
        "loss": loss,
    }
    site.night(table[:200], models={"<b>$a$": {"class": "sklearn.naive_bayes.GaussianNB"}}, **keys)
    summary = site.night(table)
    assert summary["codes"] == ["deployed_worse"]
    assert (summary["deployed"]["loss"], summary["deployed"]["independent"]) == (watched, "groups")
    page = (site.store / "nightly" / "history.html").read_text()
    assert "&lt;b&gt;$a$" in page
    assert "<b>" not in page
    if watched == "cost":
        assert "deployed_unusable" in site.night(loss={"costs": [[0, 1], [2, 0]]})["codes"]


@pytest.mark.slow
def test_the_rmse_is_weighted_and_its_margin_is_in_its_own_units(site):
    table = site.table(22).assign(w=np.arange(220) % 3)
    site.night(table[:200], data=site.workflow["data"] | {"weight": "w"}, loss="rmse", nightly={"margin": 2})
    deployed = site.night(table)["deployed"]
    frozen = Ridge().fit(table[FEATURES][:200], table["y"][:200], table["w"][:200])
    squares = (frozen.predict(table[FEATURES][200:]) - table["y"][200:]) ** 2
    assert deployed["risk"] == pytest.approx(np.average(squares, weights=table["w"][200:]) ** 0.5)
    assert deployed["limit"] == pytest.approx(deployed["promoted_risk"] + 2)


@pytest.mark.parametrize(
    ("keys", "words"),
    [
        ({"nightly": {"margn": 1}}, "Did you mean 'margin'"),
        ({"nightly": {"margin": -1}}, "nightly.margin must be"),
        ({"nightly": {"stale_after": 3}}, "Try 36h"),
        ({"nightly": {"on_alarm": "cat | mail"}}, "No shell"),
        ({"nightly": {"independent": "row"}}, "Did you mean 'rows'"),
        ({"nightly": {"independent": "groups"}}, "group column"),
        ({"nightly": {"loss": "r2"}}, "a value for each row"),
        ({"nightly": {"loss": "absolut"}}, "Did you mean 'absolute'"),
        ({"select": None}, "Give both"),
    ],
)
def test_bad_settings_are_refused_before_any_fit(site, keys, words):
    site.write(site.table(20), **keys)
    result = site.invoke("nightly")
    assert (result.exit_code, words in result.stderr) == (2, True), result.output
    assert not list(site.store.glob("runs/*"))
