import numpy as np
import pandas as pd
import pytest
from scipy import signal, stats
from sklearn.metrics import f1_score, roc_auc_score
from sklearn.neighbors import KNeighborsClassifier

import riskgraph as rg
from riskgraph.conclude.inference.segment_tests import p_against_the_rest
from riskgraph.conclude.inference.segmentation import segmentation
from riskgraph.conclude.inference.segments import Segments
from riskgraph.conclude.stats.paired import holm
from riskgraph.describe.data.segments import segment_column

approx = pytest.approx
THIRDS = np.array(["x", "y", "z"])[np.arange(120) % 3]
HALVES = np.array(["x", "y"])[np.arange(200) % 2]


def test_on_a_holdout_a_segment_gets_students_interval_and_the_paired_t(replay, quantities):
    run = replay(*quantities, estimate=rg.Holdout(0.75))
    ((_, test),), (columns, y) = run.splits(), quantities
    squares, is_in = np.square(columns[test] - y[test, None]), THIRDS[test] == "y"
    own = squares[is_in, 0]
    row = run.estimate(by=THIRDS, method="t").loc[("a", "y")]
    assert (row["rows"], row["method"], row["rest"]) == (len(own), "t", approx(squares[~is_in, 0].mean()))
    limits = stats.t.interval(0.95, len(own) - 1, own.mean(), stats.sem(own))
    assert row[["risk", "low", "high"]].tolist() == approx([own.mean(), *limits])
    pairs = run.compare(by=THIRDS, margin=0.1)
    assert pairs["segment"].tolist() == ["x", "y", "z"]
    assert pairs["p"][1] == approx(stats.ttest_rel(*squares[is_in].T).pvalue)
    assert pairs["p_adjusted"].tolist() == approx(holm(pairs["p"]))


@pytest.mark.parametrize(
    "scheme",
    [
        rg.KFold(4, repeats=2),
        rg.LeaveOneOut(),
        rg.Sequential(5),
        rg.Bates(3, repeats=2),
        rg.ConservativeZ(8, halvings=2),
        rg.Bootstrap(4, rg.KFold(2)),
    ],
    ids=repr,
)
def test_a_segments_risk_is_the_weighted_mean_of_its_tested_rows(replay, quantities, scheme):
    weights, by = np.arange(120) % 7 / 2 + isinstance(scheme, rg.LeaveOneOut), HALVES[:120]
    run = replay(*quantities, weights=weights, estimate=scheme, loss="absolute")
    rows = run.predictions().query("model == 'b' and row % 2 == 1")
    expected = np.average(rows["loss"], weights=weights[rows["row"]])
    row = run.estimate(by=by).loc[("b", "y")]
    # Each bootstrap replicate counts equally, whatever its weight.
    assert row["risk"] == approx(expected, rel=0.05 if isinstance(scheme, rg.Bootstrap) else 1e-9)
    assert row["low"] < row["risk"] < row["high"]
    assert row["rows"] == rows["row"][weights[rows["row"]] > 0].nunique()
    assert run.compare(by=by)["p_rest"].between(0, 1).all()


def test_one_segment_of_all_rows_has_the_runs_own_interval(replay, classes):
    run = replay(*classes, estimate=rg.KFold(5, repeats=2))
    with pytest.warns(UserWarning, match="leaves one segment"):
        table = run.estimate(by=["all"] * 200)
    figures = ["risk", "se", "low", "high"]
    np.testing.assert_allclose(table[figures], run.estimate()[figures])


def test_scores_are_scikit_learns_and_rankings_are_never_pooled(replay, classes, quantities):
    run, (columns, y) = replay(*classes, estimate=rg.KFold(4), loss="roc_auc"), classes
    tests = [test[HALVES[test] == "x"] for _, test in run.splits()]
    areas = [roc_auc_score(y[test], columns[test, 0]) for test in tests]
    row = run.estimate(by=HALVES).loc[("a", "x")]
    assert row["roc_auc"] == approx(np.average(areas, weights=list(map(len, tests))))
    row = run.estimate(by=HALVES, loss="f1").loc[("a", "x")]
    assert [row["f1"], row["f1_rest"]] == approx([f1_score(y[k::2], columns[k::2, 0] > 0) for k in (0, 1)])
    assert row["f1_low"] < row["f1"] < row["f1_high"]
    row = replay(*quantities, estimate=rg.KFold(4), loss="rmse").estimate(by=THIRDS).loc[("a", "x")]
    assert row["risk"] == approx(np.sqrt(np.mean((quantities[0][::3, 0] - quantities[1][::3]) ** 2)))


def test_two_runs_are_compared_by_segment(replay, quantities):
    columns, y = quantities
    a, b, both = (replay(each, y, estimate=rg.KFold(4)) for each in (columns[:, :1], columns[:, 1:], columns))
    figures = ["difference", "low", "p", "p_rest"]
    np.testing.assert_allclose(a.compare(against=b, by=THIRDS)[figures], both.compare(by=THIRDS)[figures])


def test_what_cannot_be_judged_is_said_and_has_no_interval(replay, classes):
    run = replay(*classes, estimate=rg.KFold(4), groups=np.arange(200) // 10)
    with pytest.warns(UserWarning, match="is 'few': that takes 5 groups"):
        table = run.estimate(by=np.where(np.arange(200) < 30, "few", "many")).loc["a"]
    assert table[["risk", "low", "p_rest"]].isna().to_numpy().tolist() == [[False, True, True], [False] * 3]
    with pytest.warns(UserWarning, match="'roc_auc' is undefined"):
        assert run.estimate(by=classes[1], loss="roc_auc")["risk"].isna().all()
    with pytest.warns(UserWarning, match="is '1': that takes 20 tested rows"):
        assert run.compare(by=(np.arange(200) % 20 == 0) * 1)["p"].isna().tolist() == [False, True]


def test_a_failed_model_has_no_risk_and_out_of_bag_no_interval(evaluate, replayer, classes):
    models = {"good": replayer(True)(), "broken": KNeighborsClassifier(-1)}
    for scheme, has_interval in ((rg.KFold(3), True), (rg.Bootstrap(5), False)):
        table = evaluate(rg.Data(*classes), models, estimate=scheme).estimate(by=HALVES)
        assert (
            table["risk"].notna().tolist() == table["p_rest"].notna().tolist() == [True, True, False, False]
        )
        assert table.loc["good", "low"].notna().tolist() == [has_interval] * 2


@pytest.mark.parametrize("loss", ["absolute", "rmse", "squared"])
def test_noisy_rows_are_hard_and_a_missed_signal_is_weak(replay, loss):
    random, by = np.random.default_rng(0), np.array(["a", "b", "noisy", "missed"] * 300)
    signal = random.normal(size=1200) * 2
    y = signal + random.normal(size=1200) * np.where(by == "noisy", 3, 0.5)
    run = replay(np.where(by == "missed", 0, signal)[:, None], y, estimate=rg.KFold(4), loss=loss)
    found = run.estimate(by=by).loc["a", "cause"]
    assert found.to_dict() == {"a": "", "b": "", "missed": "weak", "noisy": "hard"}


def test_the_whole_procedure_has_its_winners_interval_in_a_segment(evaluate, replayer):
    random = np.random.default_rng(0)
    signal = random.normal(size=120) * 10
    data = rg.Data(signal[:, None], signal + random.normal(size=120))
    for others in ({}, {"baseline": "baseline"}):
        models = others | {"a": replayer()(0)}
        run = evaluate(data, models, select=rg.SameFolds(), estimate=rg.KFold(5), loss="absolute")
        table = run.estimate(by=THIRDS)[["risk", "low", "high"]]
        np.testing.assert_allclose(table.loc["(selected)"], table.loc["a"])
        assert run.estimate()["low"]["(selected)"] < run.estimate()["low"]["a"]


@pytest.mark.parametrize(
    ("place", "fault", "cause", "reason"),
    [
        (3, "noise", "unclear", ""),  # this shop lies near the constant, so there is little to gain
        (1, "noise", "hard", "still beats the baseline by far"),
        (1, "flat", "unclear", ""),
        (1, "offset", "weak", "too low on average"),
        (1, "constant", "weak", "does not clearly beat the baseline"),
        (1, "scatter", "weak", "another of the run's models"),
    ],
)
def test_the_cause_among_shops_of_very_different_sizes(replay, place, fault, cause, reason):
    random, shop = np.random.default_rng(0), np.arange(1600) % 8
    means = np.array([2, 5, 10, 20, 30, 50, 80, 150])[shop] + random.normal(size=1600) * 3
    is_poor, noise = shop == place, random.normal(size=1600) * 15
    y = means + random.normal(size=1600) + is_poor * noise * (fault in ("noise", "flat"))
    poor = {"noise": means, "flat": 5, "offset": means - 10, "constant": 45, "scatter": means + noise}
    columns = np.column_stack([np.where(is_poor, poor[fault], means), means])
    own = replay(columns, y, estimate=rg.KFold(4), loss="absolute").estimate(by=shop).loc["a"]
    assert own["cause"].tolist() == [cause * (each == place) for each in range(8)]
    assert reason in own["reason"].iloc[place]


def test_a_segment_that_is_no_worse_has_no_cause_however_little_is_gained(replay):
    random, by = np.random.default_rng(0), np.arange(800) % 2
    signal = random.normal(size=800) * 3 * by
    run = replay(signal[:, None], signal + random.normal(size=800), estimate=rg.KFold(4), loss="absolute")
    own = run.estimate(by=by).loc["a"]
    assert own.loc["0", "gain_high"] < own.loc["1", "gain_low"]
    assert own[["differs", "cause"]].to_numpy().tolist() == [[False, ""]] * 2


def test_a_worse_segment_is_unclear_if_the_baseline_varies_too_much_to_tell(replay):
    random, by = np.random.default_rng(0), np.arange(120) % 2
    signal = random.normal(size=60).repeat(2) * 10
    y = signal + random.normal(size=120) * np.where(by, 2, 0.1)
    y[1::2] += signal[1::2] / 50
    own = replay(signal[:, None], y, estimate=rg.KFold(4), loss="absolute").estimate(by=by).loc["a"]
    assert own["cause"].tolist() == ["", "unclear"]


def test_the_gain_is_paired_and_over_the_training_rows_mean(replay, quantities):
    run = replay(*quantities, estimate=rg.Holdout(0.75))
    ((train, test),), (columns, y) = run.splits(), quantities
    test = test[THIRDS[test] == "y"]
    of_baseline = np.square(y[test] - y[train].mean())
    paired = stats.ttest_rel(of_baseline, np.square(y[test] - columns[test, 0]))
    row = run.estimate(by=THIRDS).loc[("a", "y")]
    assert [row["baseline"], row["gain"]] == approx([of_baseline.mean(), of_baseline.mean() - row["risk"]])
    assert [row["gain_low"], row["gain_high"]] == approx(paired.confidence_interval())


@pytest.mark.filterwarnings("ignore:No interval")
@pytest.mark.parametrize("loss", ["log", "zero_one", "roc_auc", "f1"])
@pytest.mark.parametrize(
    ("known", "scheme"),
    [
        ({"weights": np.arange(200) % 7 + 1, "groups": np.arange(200) // 5}, rg.KFold(4)),
        ({"time": np.arange(200)[::-1]}, rg.Sequential(4)),
        ({}, rg.Bates(3, repeats=2)),
    ],
)
def test_a_baseline_that_is_worked_out_is_the_one_that_would_be_fitted(
    evaluate, classes, known, scheme, loss
):
    data, models = rg.Data(*classes, **known), {"near": KNeighborsClassifier(15)}
    alone, beside = (
        evaluate(data, each, estimate=scheme, loss=loss).estimate(by=HALVES)
        for each in (models, models | {"baseline": "baseline"})
    )
    figures = ["risk", "baseline", "gain", "gain_low", "gain_high"]
    np.testing.assert_allclose(alone.loc["near", figures], beside.loc["near", figures])
    assert beside.loc["near", "baseline"].tolist() == beside.loc["baseline", "risk"].tolist()


def test_boundaries_are_rounded_to_what_tells_the_ranges_apart():
    evenly = np.linspace(0, 1, 100_000)
    assert list(divided(evenly * 2 / 3)[0]) == ["0 to 0.17", "0.17 to 0.33", "0.33 to 0.5", "0.5 to 0.67"]
    assert list(divided(2024 + evenly / 3)[0])[1] == "2024.083 to 2024.167"
    assert list(divided([*(evenly * 4e6), np.inf])[0])[-1].endswith(" to inf")
    assert list(divided([1 / 3, 0.33334] * 20)[0]) == ["0.33333", "0.33334"]
    assert "2024-01-01 to 2024-01-21" in divided(pd.date_range("2024-01-01", periods=1000, freq="2h"))[0]


def divided(values):
    found = segmentation(segment_column("by", values, len(values)), "v")
    return dict(zip(found.labels, np.bincount(found.codes).tolist(), strict=True)), found.merged


def test_numbers_are_cut_and_small_segments_merged():
    quartiles = {"0 to 24": 25, "25 to 49": 25, "50 to 74": 25, "75 to 99": 25}
    assert divided([*range(100), np.nan]) == (quartiles | {"(missing)": 1}, "")
    assert divided([0.0] * 900 + list(range(1, 101)))[0] == {"0": 900, "1 to 100": 100}
    assert divided([0] * 30 + [1] * 25 + [2] * 15 + [3] * 6)[0] == {"0": 30, "1": 25, "2 to 3": 21}
    assert "2024-01-01 to 2024-01-20" in divided(pd.date_range("2024-01-01", periods=80, tz="Asia/Tokyo"))[0]
    sizes, words = divided(["b"] * 20 + ["a"] * 30 + ["c"] * 19 + [None] * 2)
    assert sizes == {"a": 30, "b": 20, "(other)": 21}
    assert words.endswith("merged into (other): 'c', '(missing)'.")
    assert list(divided(pd.Categorical(["jan", "feb"] * 20, ["jan", "feb", "mar"]))[0]) == ["jan", "feb"]
    assert len(divided((np.arange(2400) % 120).astype(str))[0]) == 101


@pytest.mark.parametrize(
    ("by", "words"),
    [
        ("job", "this run stores none"),
        ([1, 2], r"must be \(120,\)"),
        (np.zeros((120, 2)), "shape"),
        (0.5, "one value a row"),
    ],
)
def test_refusals(replay, quantities, by, words):
    with pytest.raises(rg.InputError, match=words):
        replay(*quantities, estimate=rg.KFold(2)).estimate(by=by)


def test_the_jackknife_of_two_means_is_students_test():
    values = np.random.default_rng(0).normal(size=30)
    sides = np.array([values, values[::-1] + 0.5])  # equal variances, so that no floor applies
    weights = np.kron(np.eye(2), np.ones(30))
    without = sides.mean(axis=1)[:, None] + weights * (sides.mean(axis=1)[:, None] - sides.ravel()) / 29
    p = p_against_the_rest(sides.mean(axis=1), without, weights, np.array([30, 30]))
    assert p.tolist() == approx([stats.ttest_ind(*sides).pvalue] * 2)


# In these simulations each of a run's models has errors of its own, and so is one trial.
ROWS = 600
SHARES = [0.2, 0.07, 0.3, 0.43]


def simulated(design, trials, worse, random):
    """Errors shaped (row, trial), which are `worse` times as large in segment 0, and the study's options."""
    errors, by = random.normal(size=(ROWS, trials)), random.choice(4, ROWS, p=SHARES)
    options = {"estimate": rg.Holdout(0.8) if design == "holdout" else rg.KFold(5)}
    if design == "repeats":
        options = {"estimate": rg.KFold(5, repeats=3), "weights": random.exponential(size=ROWS)}
    elif design == "groups":
        groups = options["groups"] = np.arange(ROWS) // 10
        errors, by = random.normal(size=(60, trials))[groups] + errors / 2, groups % 4
    elif design == "time":
        errors, by = (
            signal.lfilter([1], [1, -0.8], errors, axis=0),
            np.maximum((np.arange(ROWS) // 30 + 6) % 12 - 1, 0),
        )
        options = {"estimate": rg.Sequential(5), "time": np.arange(ROWS)}
    return errors * np.where(by[:, None] == 0, worse, 1), by, options


@pytest.fixture
def shares_flagged(evaluate, replayer):
    def shares(columns, y, by, trials, estimate, loss, **known):
        """Of the first `trials` models, those with any flag; of the others, those that flag segment 0."""
        model, count = replayer(y.dtype.kind != "f"), columns.shape[1]
        models = {f"m{trial}": model(trial) for trial in range(count)}
        results = evaluate(
            rg.Data(columns, y, **known), models, estimate=estimate, loss=loss
        )._contents.estimate
        segments = Segments(results, results.score(), by)
        rest, p = segments.against_the_rest(np.arange(count)[:, None], 0.95)
        assert not np.isnan(p).any()
        is_found = (p[:, 0] < 0.05) & (segments.risks[0] > rest[:, 0])
        assert (p[trials:, 1:] < 0.05).mean() <= 0.07  # nor does a worse segment get the others flagged
        return (p[:trials] < 0.05).any(axis=1).mean(), is_found[trials:].mean()

    return shares


@pytest.mark.slow
@pytest.mark.parametrize("design", ["holdout", "repeats", "groups", "time"])
def test_a_segment_like_the_rest_is_rarely_flagged_and_a_worse_one_is_found(shares_flagged, design):
    random = np.random.default_rng(0)
    errors, by, options = simulated(design, 240, np.where(np.arange(240) < 200, 1, 4), random)
    y = random.normal(size=ROWS) / 1e3
    false_alarms, found = shares_flagged(errors, y, by, 200, loss="absolute", **options)
    print(design, false_alarms, found)
    assert false_alarms <= 0.07
    assert found >= 0.75


@pytest.mark.slow
@pytest.mark.parametrize(
    ("loss", "design"), [("roc_auc", "holdout"), ("f1", "repeats"), ("roc_auc", "groups"), ("f1", "time")]
)
def test_so_it_is_by_a_score(shares_flagged, loss, design):
    random = np.random.default_rng(1)
    errors, by, options = simulated(design, 80, 1, random)
    y = (random.random(ROWS) < 0.4).astype(int)
    # In the last trials, segment 0 is ranked the wrong way round.
    signs = np.where((by == 0)[:, None] & (np.arange(80) >= 60), -0.5, 1)
    columns = (2 * y[:, None] - 1) * signs + errors / errors.std()
    false_alarms, found = shares_flagged(columns, y, by, 60, loss=loss, **options)
    print(loss, design, false_alarms, found)
    assert false_alarms <= 0.07
    assert found >= 0.75


@pytest.mark.slow
def test_nor_does_an_unstable_learner_that_sees_the_segment_raise_false_alarms(evaluate):
    random, flagged = np.random.default_rng(2), []
    for _ in range(45):
        by = random.choice(4, 300)
        data = rg.Data(np.column_stack([10 * by, random.normal(size=300)]), random.choice(2, 300))
        run = evaluate(data, KNeighborsClassifier(1), estimate=rg.KFold(5))
        flagged.append(run.estimate(by=by)["differs"].any())
    print("1nn", np.mean(flagged))
    assert np.mean(flagged) <= 0.07


def test_a_series_is_matched_by_the_index(client):
    random = np.random.default_rng(0)
    table = pd.DataFrame({"x": random.normal(size=200), "kind": np.repeat(["calm", "noisy"], 100)})
    table["y"] = random.normal(size=200) * np.repeat([1, 10], 100)

    def run_on(rows):
        return rg.evaluate(rg.Data(rows[["x"]], rows["y"]), "baseline", estimate=rg.KFold(4), client=client)

    named = table.set_axis(table.index + 1000)
    run = run_on(rows := named.sample(150, random_state=0))
    expected = run.estimate(by=rows["kind"].to_numpy())["risk"]
    assert expected["baseline", "noisy"] > 20 * expected["baseline", "calm"]
    np.testing.assert_array_equal(run.estimate(by=named["kind"])["risk"], expected)
    with pytest.raises(rg.InputError, match=r"by\.loc\[X\.index\]"):
        run_on(table.sample(frac=1, random_state=0)).estimate(by=table["kind"])
