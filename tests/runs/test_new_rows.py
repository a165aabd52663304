"""Predictions for new rows, and their intervals."""

import shutil
import warnings

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LinearRegression, LogisticRegression, Ridge, RidgeClassifier
from sklearn.model_selection import cross_val_predict
from sklearn.neighbors import KNeighborsRegressor

import riskgraph as rg
from conftest import ROOT

FOLDS = {"select": rg.SameFolds(), "estimate": rg.KFold(3)}


def half_width(run, interval=0.9):
    (row,) = run.predict(np.zeros((1, 1)), interval=interval).itertuples()
    return row.high - row.prediction


def with_errors(replay, errors, **options):
    """A run whose one model predicts 0."""
    return replay(np.zeros((len(errors), 1)), np.asarray(errors, float), **FOLDS | options)


def test_on_few_rows_the_limits_are_an_order_statistic_of_scikit_learns_residuals(evaluate):
    data = rg.problems.Linear().sample(59)
    run = evaluate(data, LinearRegression(), **FOLDS)
    errors = np.sort(abs(data.y - cross_val_predict(LinearRegression(), data.X, data.y, cv=run.splits())))
    expected, found = LinearRegression().fit(data.X, data.y).predict(data.X), run.predict(data, interval=0.9)
    assert found.columns.tolist() == ["prediction", "low", "high"]
    np.testing.assert_allclose(found, expected[:, None] + [0, -errors[53], errors[53]])  # 0.9 × 60 = 54


def test_the_errors_are_those_of_the_whole_procedure(replay):
    random = np.random.default_rng(3)
    run = replay(random.normal(size=(59, 4)), random.normal(size=59), **FOLDS)
    errors = run.predictions().eval("error = abs(truth - prediction)").groupby("model")["error"]
    bounds = errors.agg(lambda each: np.sort(each)[53])
    assert bounds["(selected)"] != bounds[run.best.model]
    assert run.predict(np.zeros((1, 4)), interval=0.9)["high"][0] == bounds["(selected)"]


def test_repeats_add_no_rows_and_weights_count(replay):
    errors = np.arange(1, 20)
    assert half_width(with_errors(replay, errors)) == 18
    assert half_width(with_errors(replay, errors, estimate=rg.KFold(3, repeats=4))) == 18
    padded = with_errors(replay, [*errors, 100, 100], weights=[*[2] * 19, 0, 0])
    assert half_width(padded) == 18
    assert half_width(with_errors(replay, errors, weights=[*[1000] * 9, *[1] * 10]), 0.5) == 6


def test_groups_that_miss_together_count_once(replay):
    errors = np.arange(1, 21).repeat(2)
    assert half_width(with_errors(replay, errors), 0.8) == 17
    assert half_width(with_errors(replay, errors, groups=errors), 0.77) == 17  # ⌈0.77 × 21⌉
    assert half_width(with_errors(replay, errors), 0.77) == 16
    with pytest.warns(UserWarning, match="only 4 groups"):
        half_width(with_errors(replay, errors, groups=np.arange(40) % 4))


def test_a_backtest_uses_only_the_errors_that_were_known(replay):
    random = np.random.default_rng(0)
    errors, time = random.normal(size=100) * np.exp(np.arange(100) / 25), np.arange(100)
    mixed = random.permutation(100)
    schemes = {"select": rg.Holdout(), "estimate": rg.Sequential(5, gap=1)}
    run = with_errors(replay, errors[mixed], time=time[mixed], **schemes)
    table = run.coverage(interval=0.9)
    for split, start in ((1, 40), (2, 60), (3, 80)):
        known = np.sort(abs(errors[20 : start - 1]))
        bound = known[round(0.9 * (len(known) + 1)) - 1]
        covered = np.mean(abs(errors[start : start + 20]) <= bound)
        assert table.loc[split, ["rows", "bound", "coverage"]].tolist() == pytest.approx([20, bound, covered])
    overall = table.loc["(all)", "coverage"]
    assert overall == pytest.approx(table["coverage"][:3].mean())
    with pytest.warns(UserWarning, match=f"covered only {overall:.1%}"):
        note = run.predict(np.zeros((1, 1)), interval=0.9).attrs["note"]
    assert "future errors are like past ones" in note
    assert f"would have covered {overall:.1%}" in note


def skewed(rows, seed=0):
    """Predictions of the mean, and a log-normal target."""
    x, noise = np.random.default_rng(seed).normal(size=(2, rows))
    return np.exp(x)[:, None], np.exp(x + 0.7 * noise - 0.245)


def test_no_later_row_changes_a_splits_band_or_range(replay):
    def bounds(y):
        run = replay(predicted, y, time=np.arange(1000), estimate=rg.Sequential(5, gap=10))
        return run.coverage()["bound"].drop("(all)").tolist()

    predicted, y = skewed(1000)
    assert bounds(np.where(np.arange(1000) >= 790, -5 * y, y)) == bounds(y)
    assert bounds(np.where(np.arange(1000) >= 780, -5 * y, y))[-1] != bounds(y)[-1]


def test_the_limits_are_near_a_log_normal_targets_quantiles(replay, tmp_path):
    run, new = replay(*skewed(5000), **FOLDS), np.array([[0.2], [1], [5], [100]])
    found = run.predict(new, interval=0.9)
    np.testing.assert_allclose(found[["low", "high"]][:3], new[:3] * np.exp([-1.396, 0.906]), rtol=0.15)
    np.testing.assert_allclose(found[["low", "high"]][3:], new[3:] * np.exp([-1.396, 0.906]), rtol=0.4)
    assert "go no lower than 0" in found.attrs["note"]
    with pytest.warns(UserWarning, match="are below 0"):
        assert run.predict([[-3.0]], interval=0.9)["low"][0] == 0
    page = rg.write_report(run, tmp_path / "report.html").read_text()
    assert "each tenth of the predictions" in page


@pytest.mark.parametrize(("sign", "side"), [(1, "below"), (-1, "above")])
def test_predictions_outside_the_targets_range_are_warned_of_once(replay, sign, side):
    predicted, y = skewed(50)
    run, new = replay(sign * predicted, sign * y, **FOLDS), sign * np.arange(-3.0, 17)[:, None]
    with pytest.warns(UserWarning, match=rf"15% of the predictions \(3 of 20\) are {side} 0.*Clip") as said:
        run.predict(new)
    assert len(said) == 1
    with warnings.catch_warnings(action="error"):
        run.predict(new[3:])


@pytest.mark.filterwarnings("ignore:In the backtest")
def test_a_trend_is_not_capped_at_its_record(replay):
    trend = np.linspace(10, 97, 400)
    y = np.minimum(trend + np.random.default_rng(0).normal(size=400), 100)
    run = replay(trend[:, None], y, time=np.arange(400), select=rg.Holdout(), estimate=rg.Sequential(4))
    (row,) = run.predict([[150.0]], interval=0.9).itertuples()
    assert [row.low, row.high] == pytest.approx([148.4, 151.6], abs=1)


def test_the_report_of_a_backtest_gives_its_coverage(replay):
    from riskgraph.use.report.new_predictions import prediction_sections

    run = with_errors(replay, np.arange(100) % 10 - 1, time=np.arange(100), estimate=rg.Sequential(5))
    forecasts, section = prediction_sections(run, None, [None])
    assert "intervals covered 100%" in forecasts.pictures[0].description
    assert "would have covered 100.0%" in section.text
    assert section.tables[1].rows[1] == ["(all)", "40", "8.000", "100.0%"]


def test_a_frame_keeps_its_index_and_may_have_other_columns(evaluate):
    random = np.random.default_rng(0)
    frame = pd.DataFrame({"size": random.normal(size=89), "colour": random.choice(["red", "blue"], 89)})
    y = np.where(frame["size"] + random.normal(size=89) > 0, "yes", "no")
    model = rg.prepared(LogisticRegression())
    run = evaluate(rg.Data(frame, y), model, **FOLDS)
    new = frame.assign(y=y).iloc[::-2, ::-1]
    found, expected = run.predict(new, interval=0.9), model.fit(frame, y).predict_proba(new)
    assert found.index.equals(new.index)
    np.testing.assert_allclose(found[["probability_no", "probability_yes"]], expected)
    tested = cross_val_predict(model, frame, y, cv=run.splits(), method="predict_proba")
    least = np.sort(tested[np.arange(89), (y == "yes").astype(int)])[8]
    np.testing.assert_array_equal(found[["in_set_no", "in_set_yes"]], expected >= least)
    assert run.predict(new).columns.tolist() == ["prediction", "probability_no", "probability_yes"]
    with pytest.raises(rg.InputError, match="lacks 'size'"):
        run.predict(new[["colour"]])
    with pytest.warns(UserWarning, match="'rde'"):
        run.predict(new.assign(colour="rde"))


def test_a_run_of_the_release_gives_intervals(tmp_path):
    shutil.unpack_archive(ROOT / "tests/fixtures/estimators-1.tar.gz", tmp_path, filter="data")
    run = rg.open(tmp_path / "nights")
    (row,) = run.predict(pd.read_csv(tmp_path / "days.csv")[:1], interval=0.9).itertuples()
    assert row.high - row.prediction == pytest.approx(1.645, abs=0.25)  # the noise is standard normal
    tested = run.predictions().query("model == '(selected)'")
    first, second = (abs(each.truth - each.prediction) for _, each in tested.groupby("split"))
    assert run.coverage().loc[1, "coverage"] == pytest.approx(
        (second <= np.sort(first)[45]).mean()
    )  # ⌈0.9 × 51⌉


@pytest.mark.parametrize(
    ("options", "interval", "words"),
    [
        ({}, 90, "between 0 and 1"),
        ({}, True, "between 0 and 1"),
        ({}, 0.99, "at most 20/21.*99 rows"),
        ({"select": rg.KFold(2), "estimate": None}, 0.9, "estimate=rg.KFold"),
        ({"keep": "risks"}, 0.9, "keep='predictions'"),
    ],
)
def test_an_interval_that_cannot_be_given_is_refused(replay, options, interval, words):
    with pytest.raises(rg.InputError, match=words):
        half_width(with_errors(replay, np.arange(20), **options), interval)


def test_sets_need_probabilities_and_coverage_a_backtest(evaluate, classes):
    run = evaluate(rg.Data(*classes), RidgeClassifier(), **FOLDS)
    with pytest.raises(rg.InputError, match="gives none"):
        run.predict(classes[0], interval=0.9)
    with pytest.raises(rg.InputError, match="Sequential"):
        run.coverage()


def draw(case, random, rows):
    X, noise, roles = random.normal(size=(rows, 3)), random.normal(size=rows), {}
    if case == "skewed":
        noise = random.exponential(size=rows) * np.exp(X[:, 1] / 2)
    elif case == "groups":
        roles["groups"] = np.arange(rows) // 8
        noise = 0.5 * noise + random.normal(size=rows)[roles["groups"]]
    elif case == "weights":
        roles["weights"] = np.where(X[:, 2] > 0.5, 5.0, 1.0)
        noise *= np.sqrt(roles["weights"])
    elif case == "time":
        roles["time"] = np.arange(rows)
        noise = np.convolve(random.normal(size=rows + 2), [1, 0.6, 0.3], "valid")
    y = X[:, 0] + noise
    return rg.Data(X, np.digitize(y, [-1, 1]) if case == "classes" else y, **roles), roles.get("weights")


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:In the backtest")
@pytest.mark.parametrize("case", ["skewed", "groups", "weights", "time", "classes"])
def test_90_percent_intervals_cover_88_to_93(evaluate, case):
    random, coverages = np.random.default_rng(0), []
    models = {"ridge": rg.Grid(Ridge(), {"alpha": [1, 100]}), "knn": KNeighborsRegressor(20)}
    schemes = FOLDS | ({"estimate": rg.Sequential(4)} if case == "time" else {})
    for _ in range(30):
        run = evaluate(
            draw(case, random, 240)[0], LogisticRegression() if case == "classes" else models, **schemes
        )
        new, weights = draw(case, random, 4000)
        found = run.predict(new, interval=0.9)
        if case == "classes":
            is_covered = found.filter(like="in_set").to_numpy()[np.arange(4000), new.y]
        else:
            is_covered = (found["low"] <= new.y) & (new.y <= found["high"])
        coverages.append(np.average(is_covered, weights=weights))
    print(f"{case}: {np.mean(coverages):.1%}")
    assert 0.88 <= np.mean(coverages) <= 0.93
