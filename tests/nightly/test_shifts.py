"""Broken data is named on its first night, and trends and seasons are left alone."""

import json

import numpy as np
import pandas as pd
import pytest

from riskgraph.use.nightly.column_profile import profile_of, shifts_of
from riskgraph.use.nightly.summary import headline

RANDOM = np.random.default_rng(0)
COLOURS = pd.Series(RANDOM.choice(["red", "green", "blue"], 400))
NORMAL = pd.Series(RANDOM.normal(20, 4, 400))


def flagged(before, now, rows_a_night=50):
    shifts = shifts_of(profile_of(pd.Series(before)), pd.Series(now), np.arange(len(now)) // rows_a_night)
    return next(shifts, None)


@pytest.mark.parametrize(
    ("before", "now", "words"),
    [
        (NORMAL, NORMAL[:50] * 41, "and is now from"),
        (NORMAL - 20, (NORMAL[:50] - 20) * 41, "and is now from -"),
        (NORMAL, NORMAL[:50] / 41, "and is now from 0."),
        (NORMAL, NORMAL[:1] * 41, "and is now 7"),
        (NORMAL, [-999.0] * 3, "and is now -999"),
        (NORMAL, [np.nan] * 4, "missing in 0 of 400"),
        (NORMAL, NORMAL[:21].mask(np.arange(21) % 3 == 0), "is now missing in 33%"),
        (NORMAL.mask(np.arange(400) % 20 == 0), NORMAL[:80].mask(np.arange(80) % 3 == 0), "20 of 400"),
        (NORMAL, NORMAL[:50].mask(np.arange(50) % 3 == 0, -999), "and is now -999"),
        (NORMAL, [20.0] * 5, "stuck at 20"),
        (COLOURS, ["red"] * 50, "stuck at 'red'"),
        (COLOURS, COLOURS[:10].str.upper(), "new ones: '"),
    ],
)
def test_each_kind_of_break_is_seen_in_one_night(before, now, words):
    assert words in flagged(before, now).words
    assert flagged(before, before[: len(now)]) is None


DAYS = pd.date_range("2023-11-01", periods=500)
SEASON = np.cos(2 * np.pi * np.arange(500) / 365)


@pytest.mark.parametrize("rows_a_night", [1, 24])
@pytest.mark.parametrize(
    "daily",
    [
        np.arange(500),
        1.02 ** np.arange(500),
        DAYS.year,
        DAYS.month,
        DAYS.day_of_year,
        DAYS.month_name(),
        10 - 12 * SEASON + RANDOM.normal(size=500),
        RANDOM.gamma(1, 5, 500) * (RANDOM.random(500) < SEASON),
    ],
)
def test_trends_and_seasons_are_sound(daily, rows_a_night):
    column = np.repeat(np.asarray(daily), rows_a_night)
    assert flagged(column[: 60 * rows_a_night], column[60 * rows_a_night :], rows_a_night) is None


def test_gaps_that_come_every_weekend_are_sound():
    days = np.arange(60).repeat(50)
    column = pd.Series(RANDOM.normal(size=3000)).mask(RANDOM.random(3000) < 0.6 * (days % 7 > 4))
    assert [flagged(column[:950], column[950:end]) for end in (1000, 1050, 3000)] == [None] * 3


def test_one_wild_row_among_many_is_no_broken_column():
    assert flagged(NORMAL, [*NORMAL[:49], 1e6]) is None


def in_other_units(table, since=200):
    return table.assign(x=table["x"].where(table.index < since, 4100 + 41 * table["x"]))


def test_broken_data_is_named_and_is_not_promoted_unawares(site):
    first = site.night(site.table(20))
    broken = site.night(in_other_units(site.table(21)))
    assert broken["codes"][0] == "data_shifted"
    assert "'x' ran from -" in broken["alarms"][0]["message"]
    assert "(10 rows)" in broken["alarms"][0]["message"]
    assert [each["code"] for each in broken["advice"]] == ["mend_data"]
    later = site.night(in_other_units(site.table(26)))
    assert later["codes"] == ["data_shifted", "deployed_worse"]
    assert "The model may be sound" in later["alarms"][1]["message"]

    site.json("run")  # by hand, on the same rows
    for run in ([], ["--run", broken["run"]]):
        refused = site.invoke("promote", *run)
        assert refused.exit_code == 2
        assert "--force" in refused.output
    mended = site.night(site.table(26))
    assert (mended["codes"], mended["cleared"]) == ([], ["data_shifted", "deployed_worse"])
    assert site.json("promote")["replaced"]["run"] == first["run"]
    assert site.night(site.table(27))["codes"] == []
    assert site.invoke("promote", "--run", later["run"]).exit_code == 2


@pytest.mark.slow
def test_broken_rows_that_are_removed_no_longer_count(site, no_chart):
    site.night(site.table(20))
    table = site.table(27)
    broken = table.assign(x=table["x"].mask(table.index >= 210, table["x"] + 4100))
    assert site.night(broken)["codes"] == ["data_shifted", "deployed_worse"]
    after = site.night(broken[:210])
    assert (after["codes"], after["deployed"]["rows"]) == ([], 10)


def test_a_real_change_can_be_accepted_or_allowed(site):
    site.night(site.table(20))
    changed = in_other_units(site.table(21))
    allowed = site.night(changed, nightly={"may_shift": ["X", "typo"]})
    assert "data_shifted" not in allowed["codes"]
    assert "unknown_column" in allowed["noted"]
    assert "data_shifted" in site.night(nightly={})["codes"]
    site.json("promote", "--force")
    assert "data_shifted" not in site.night(in_other_units(site.table(22)))["codes"]


@pytest.mark.parametrize("has_time", [True, False])
def test_it_needs_no_labels_and_old_blank_rows_are_no_news(site, has_time):
    if not has_time:
        site.write(data={"path": "rows.csv", "target": "y", "drop": "day"}, estimate={"kfold": 3})
    table = site.table(21)
    table.loc[20:40, ["x", "y"]] = np.nan
    assert site.night(table[:200])["codes"] == []
    table.loc[200:, "y"] = np.nan
    assert site.night(table)["codes"] == []
    assert site.night(in_other_units(table))["codes"] == ["data_shifted"]


def test_a_broken_target_is_seen(site):
    site.night(site.table(20))
    assert "'y' ran from" in site.night(site.table(21, shift=1000))["alarms"][0]["message"]


def test_a_loss_far_past_the_limit_never_reads_as_all_clear(site):
    assert headline(site.night(site.table(20))) == "No alarms"
    for _ in range(2):  # a rerun has no new rows
        summary = site.night(site.table(21, shift=6)[:201])
        assert summary["codes"] == []
        assert "evidence is building" in headline(summary)
    assert json.loads(next((site.store / "nightly/profiles").iterdir()).read_text())["x"]["rows"] == 200
