"""The plot of forecasts, the share of rows below a quantile's prediction, and the numbers on plots."""

import shutil
from datetime import datetime

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import riskgraph as rg
from conftest import ROOT
from riskgraph.conclude.inference.interval_words import interval_note
from riskgraph.conclude.inference.prediction_intervals import intervals_of
from riskgraph.conclude.runs.summary import as_object
from riskgraph.use.diagnostics.diagnostic import rounded
from riskgraph.use.diagnostics.ticks import WholeTicks

RANDOM = np.random.default_rng(0)
DAYS = pd.date_range("2024-01-01", periods=200).repeat(3)
SHOPS, WEIGHTS = np.tile(["a", "b", "c"], 200), np.tile([1.0, 3, 0], 200)
PREDICTED, NOISE = RANDOM.normal(size=(2, 600))


@pytest.fixture(scope="module")
def panel(evaluate, replayer):
    roles = {"time": DAYS, "weights": WEIGHTS, "segments": pd.DataFrame({"shop": SHOPS})}
    data = rg.Data(PREDICTED[:, None], PREDICTED + NOISE, **roles)
    return evaluate(data, {"a": replayer()(0)}, estimate=rg.Sequential(4), loss="pinball_0.9")


def test_rows_of_one_time_are_averaged_by_weight(panel):
    ax = rg.plots.forecast(panel)
    for line, values in zip(ax.lines, (PREDICTED + NOISE, PREDICTED), strict=True):
        assert line.get_ydata() == pytest.approx(values.reshape(-1, 3)[50:] @ [0.25, 0.75, 0])
    assert f"covered {panel.coverage().loc['(all)', 'coverage']:.0%} of rows" in ax.get_title("left")
    assert ax.get_ylabel() == "target, mean at each time"


@pytest.mark.parametrize("rows", [{"shop": "b"}, SHOPS == "b"])
def test_one_shop_has_its_own_rows_and_misses(panel, rows):
    ax = rg.plots.forecast(panel, rows=rows, start=DAYS[300], end="2024-07-18")
    actual = (PREDICTED + NOISE)[301:597:3]
    assert ax.lines[0].get_ydata() == pytest.approx(actual)
    assert "for shop = b;" in ax.get_title("left")
    assert ax.get_legend().get_texts()[1].get_text() == "predicted\n90% quantile"
    band, dots = ax.collections
    limits = pd.DataFrame(band.get_paths()[0].vertices).groupby(0)[1]
    is_outside = (actual < limits.min()) | (actual > limits.max())
    assert np.asarray(dots.get_offsets())[:, 1] == pytest.approx(actual[is_outside])


def test_many_hours_are_drawn_by_day_and_a_holdout_learns_its_intervals_as_it_goes(replay):
    hours, y = pd.date_range("2024-01-01", periods=4800, freq="h"), RANDOM.normal(size=4800)
    ax = rg.plots.forecast(replay(np.zeros((4800, 1)), y, time=hours, estimate=rg.Holdout(0.5)))
    assert ax.lines[0].get_ydata() == pytest.approx(y[2400:].reshape(-1, 24).mean(axis=1))
    corners = ax.collections[0].get_paths()[0].vertices
    assert len(np.unique(corners[:, 0])) == 90
    assert np.abs(corners[:, 1]).mean() == pytest.approx(1.645, abs=0.2)


@pytest.mark.parametrize("zone", ["Europe/Berlin", "America/Chicago"])
@pytest.mark.parametrize("form", ["typed", "arrow", "text", "objects"])
def test_days_are_chosen_and_shown_in_the_datas_zone(replay, zone, form):
    days = pd.Series(pd.date_range("2024-01-01", periods=300, tz=zone))
    time = {
        "typed": days,
        "arrow": days.convert_dtypes(dtype_backend="pyarrow"),
        "text": days.astype(str),
        "objects": pd.Series([datetime.fromisoformat(str(day)) for day in days], dtype=object),
    }[form]
    run = replay(np.zeros((300, 1)), np.arange(300.0), time=time, estimate=rg.Sequential(2))
    ax = rg.plots.forecast(run, start="2024-10-01", end="2024-10-06", interval=None)
    x, y = ax.lines[0].get_xydata().T
    assert y.tolist() == [274, 275, 276, 277, 278]
    ticks = dict(zip(ax.get_xticks(), ax.get_xticklabels(), strict=True))
    assert ticks[x[0]].get_text() == "01 Oct\n2024"
    assert (ax.get_xlabel(), ax.xaxis.get_major_formatter().get_offset()) == ("time", "")
    assert rg.plots.splits(run).get_xticklabels()[0].get_text() == "0\n01 Jan 2024"


def test_hours_are_averaged_by_local_day_and_a_repeated_hour_stays_two(replay):
    hours = pd.date_range("2024-06-01", "2024-12-01", freq="h", tz="Europe/Berlin", inclusive="left")
    run = replay(np.zeros((len(hours), 1)), hours.day_of_year + 0.5, time=hours, estimate=rg.Sequential(2))
    assert (rg.plots.forecast(run, interval=None).lines[0].get_ydata() % 1 == 0.5).all()
    ax = rg.plots.forecast(run, start="2024-10-27", end="2024-10-28", interval=None)
    assert len(ax.lines[0].get_ydata()) == 25


def test_a_run_of_the_release_cannot_know_its_zone(tmp_path):
    shutil.unpack_archive(ROOT / "tests/fixtures/estimators-1.tar.gz", tmp_path, filter="data")
    for plot in (rg.plots.forecast, rg.plots.over_time, rg.plots.splits):
        assert "in UTC" in plot(rg.open(tmp_path / "nights")).get_xlabel()


def test_a_groups_name_picks_its_rows(replay):
    run = replay(np.zeros((600, 1)), NOISE, time=DAYS, groups=SHOPS, estimate=rg.Sequential(2))
    for rows in ("c", {"group": "c"}, SHOPS == "c"):
        ax = rg.plots.forecast(run, rows=rows, interval=None)
        assert ax.lines[0].get_ydata() == pytest.approx(NOISE[302::3])
        assert ax.get_title("left") == "Forecasts of a for group = c"


def test_an_uneven_coverage_is_in_the_title_and_the_note(replay):
    def words(y):
        run = replay(
            np.zeros((500, 1)), y, time=np.arange(500), select=rg.Holdout(), estimate=rg.Sequential(5)
        )
        note = interval_note(run._contents, intervals_of(run._contents, None, 0.9))
        return run.coverage()["coverage"], rg.plots.forecast(run).get_title("left"), note

    coverages, title, note = words(NOISE[:500] * np.repeat([1, 1, 5, 1, 1], 100))
    for text in (title, note):
        assert f"from {coverages.min():.0%} to {coverages.max():.0%} by split" in text
    assert "The 3 splits differ too much to tell" in note
    assert "95% interval" not in note
    assert "uneven" not in "".join(words(NOISE[:500])[1:])


def test_a_share_whose_interval_says_nothing_gives_its_splits_range(replay):
    y = np.where(np.arange(500) % 100 < np.repeat([50, 10, 100, 40, 90], 100), -1, 1) * (1 + NOISE[:500] ** 2)
    run = replay(np.zeros((500, 1)), y, time=np.arange(500), estimate=rg.Sequential(5), loss="pinball_0.9")
    assert (
        "60.0% of rows fell below the predictions of a; the aim is 90%, and that is well below it. "
        "The 4 splits (10.0% to 100.0%) differ too much to tell what to expect."
    ) in " ".join(repr(run).split())


def test_a_month_dated_by_its_last_day_lies_on_its_own_tick(replay):
    months = pd.date_range("2024-08-01", periods=5, freq="ME")
    run = replay(np.zeros((5, 1)), [0.5, 0, 0, 9, 0], time=months, estimate=rg.Sequential(5))
    ax = rg.plots.over_time(run)
    x, y = ax.lines[0].get_xydata().T
    assert ax.get_xticklabels()[ax.get_xticks().tolist().index(x[y.argmax()])].get_text() == "Nov 2024"


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"rows": {"shops": "a"}}, "Did you mean 'shop'"),
        ({"rows": {"shop": "z"}}, "They have 'a', 'b'"),
        ({"rows": "a"}, "Try rows={'shop': 'a'}"),
        ({"start": "2030-01-01"}, "leave none"),
        ({"rows": [True, False]}, "each of the data's 600 rows.*the very rows that the run was given"),
        ({"start": 3}, "a date"),
        ({"interval": 90}, "between 0 and 1"),
    ],
)
def test_a_forecast_that_cannot_be_drawn_says_why(panel, options, words):
    with pytest.raises(rg.InputError, match=words):
        rg.plots.forecast(panel, **options)


def test_the_share_below_is_weighted_and_shown_everywhere(panel, tmp_path):
    share = np.average(NOISE[150:] < 0, weights=WEIGHTS[150:])
    assert panel.estimate().loc["a", "below"] == pytest.approx(share)
    assert as_object(panel._contents)["estimate"][0]["below"] == pytest.approx(share)
    for text in (repr(panel), rg.write_report(panel, tmp_path / "report.html").read_text()):
        assert f"{share:.1%} of the rows" in " ".join(text.split())
        assert "the aim is 90%, so they are too low" in " ".join(text.split())
    assert "below" not in panel.estimate(loss="absolute")


def test_its_interval_is_binomial_unless_rows_go_together(replay):
    def found(**roles):
        run = replay(np.zeros((2000, 1)), y, estimate=rg.Holdout(0.5), loss="pinball_0.5", **roles)
        return run.estimate().loc["a", ["below", "below_low", "below_high"]].to_numpy(float)

    y = np.random.default_rng(0).normal(size=100).repeat(20)
    share, *limits = found()
    assert limits == pytest.approx(stats.binomtest(round(1000 * share), 1000).proportion_ci(), abs=0.003)
    for roles in ({"groups": np.arange(2000) // 20}, {"time": np.arange(2000)}):
        assert np.ptp(found(**roles)) > 3 * np.ptp(limits)


def test_counts_that_equal_a_right_quantile_are_not_held_against_it(replay):
    y = np.random.default_rng(0).poisson(2, 2000).astype(float)
    run = replay(np.full((2000, 1), 3), y, estimate=rg.KFold(2), loss="pinball_0.8")
    assert run.estimate().loc["a", ["below", "equal"]].tolist() == pytest.approx(
        [np.mean(y < 3), np.mean(y == 3)]
    )
    assert "equalled them; the aim is 80%." in " ".join(repr(run).split())


@pytest.mark.parametrize(
    ("ticks", "expected"),
    [
        ([0, 0.1 + 0.2, 0.6], ["0.0", "0.3", "0.6"]),
        ([1e6, 1e6 + 2], ["1,000,000", "1,000,002"]),
        ([0, 1.5e10, 3e10], ["0", "1.5e10", "3.0e10"]),
        ([-2e-7, 1e-23, 2e-7], ["−2e−7", "0", "2e−7"]),
    ],
)
def test_a_tick_has_its_whole_value(ticks, expected):
    assert WholeTicks().format_ticks(ticks) == expected


def test_labels_are_rounded_as_far_as_they_stay_apart():
    assert rounded(["cut=0.15384615, v1.2345678", "{0: 0.07692307}"]) == [
        "cut=0.1538, v1.2345678",
        "{0: 0.07692}",
    ]
    assert rounded(["a=0.15384615", "a=0.15381111"]) == ["a=0.15385", "a=0.15381"]


def test_the_plot_uses_the_names_of_the_users_columns(replay):
    y, shops = pd.Series(NOISE, name="cnt"), pd.Series(SHOPS, name="shop")
    run = replay(np.zeros((600, 1)), y, time=DAYS, groups=shops, estimate=rg.Sequential(2))
    ax = rg.plots.forecast(run, rows={"shop": "c"}, interval=None)
    assert (ax.get_title("left"), ax.get_ylabel()) == ("Forecasts of a for shop = c", "cnt")
