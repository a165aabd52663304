"""Every interval of a run, against its formula written out."""

import numpy as np
import pandas as pd
import pytest
from pytest import approx  # noqa: PT013
from scipy import stats
from sklearn.dummy import DummyClassifier
from sklearn.metrics import f1_score, roc_auc_score
from sklearn.neighbors import KNeighborsClassifier

import riskgraph as rg
from learners import Shrunk

LIMITS = ["risk", "low", "high"]


def around(centre, se, df):
    return approx([centre, *stats.t.interval(0.95, df, centre, se)])


def first(run, **options):
    return run.estimate(**options).iloc[0][LIMITS].tolist()


def squares(columns, y):
    return np.square(columns[:, 0] - y)


def test_the_published_holdout_interval(evaluate, replayer, reference):
    y = np.arange(69) % 2
    decisions = np.where(np.arange(69) < 51, 1.0, -1.0) * (2 * y - 1)
    scheme = rg.Holdout(data=rg.Data(decisions[:, None], y))
    run = evaluate(rg.Data(np.zeros((4, 1)), [0, 1, 0, 1]), replayer(True)(), estimate=scheme)
    row = run.estimate().iloc[0]
    assert row["method"] == "wilson"
    assert [1 - row["high"], 1 - row["low"]] == approx(reference("holdout_interval", "wilson_scipy"))
    published = reference("holdout_interval", "wald_ddof1_mlr3inferr_readme")
    assert stats.norm.interval(0.95, 51 / 69, run.estimate(method="t")["se"].iloc[0]) == approx(published)


def test_corrected_t_with_weights_and_its_rmse(replay, quantities):
    weights = np.random.default_rng(2).uniform(0.5, 2, 120)
    run = replay(*quantities, weights=weights, estimate=rg.KFold(4, repeats=2))
    risks = np.array([np.average(squares(*quantities)[t], weights=weights[t]) for _, t in run.splits()])
    se = np.sqrt((1 / 8 + 1 / 3) * risks.var(ddof=1))
    assert first(run, method="corrected_t") == around(risks.mean(), se, 7)
    limits = np.sqrt(stats.t.interval(0.95, 7, risks.mean(), se))
    assert first(run, loss="rmse", method="corrected_t") == approx([np.sqrt(risks).mean(), *limits])
    assert first(run, loss=lambda y, p: np.square(y - p), method="corrected_t") == around(risks.mean(), se, 7)


def test_wald_and_a_pooled_rmse_on_leave_one_out(replay, quantities):
    columns, y = quantities[0][:30], quantities[1][:30]
    losses = squares(columns, y)
    run = replay(columns, y, estimate=rg.LeaveOneOut(), loss=["rmse", "squared"], keep="risks")
    limits = stats.t.interval(0.95, 29, losses.mean(), np.sqrt((1 / 30 + 1 / 29) * losses.var(ddof=1)))
    assert first(run, method="corrected_t") == approx(np.sqrt([losses.mean(), *limits]))
    with pytest.raises(rg.InputError, match="keep='predictions'"):
        run.estimate(loss="absolute", method="wald")
    run = replay(columns, y, estimate=rg.LeaveOneOut())
    assert first(run, method="wald") == around(losses.mean(), losses.std() / np.sqrt(30), np.inf)


def test_a_holdout_of_groups_counts_groups(replay, quantities):
    groups = np.arange(120) // 4
    run = replay(*quantities, groups=groups, estimate=rg.Holdout(0.5))
    ((_, test),) = run.splits()
    losses = pd.Series(squares(*quantities)[test])
    totals = (losses - losses.mean()).groupby(groups[test]).sum()
    assert first(run, method="cluster_t") == around(
        losses.mean(), np.sqrt(15 / 14 * np.square(totals).sum()) / 60, 14
    )
    with pytest.raises(rg.InputError, match=r"independent rows.*Use .*'cluster_t'"):
        run.estimate(method="t")


def test_long_run_variance_follows_time_and_not_the_rows(replay, quantities):
    time = np.random.default_rng(3).permutation(120)
    run = replay(*quantities, time=time, estimate=rg.Sequential(6), keep="risks")
    losses = squares(*quantities)[np.argsort(time)][20:]
    cosines = np.cos(np.pi * np.arange(1, 9)[:, None] * (np.arange(100) + 0.5) / 100)
    variance = np.square(np.sqrt(2 / 100) * cosines @ losses).mean()
    assert first(run, method="long_run") == around(losses.mean(), np.sqrt(variance / 100), 8)


def test_a_baseline_is_as_uncertain_as_the_classes_shares(evaluate):
    y = np.repeat(["Adelie", "Gentoo", "Chinstrap"], [152, 124, 68])
    data, binomial = rg.Data(np.zeros((344, 1)), y), np.sqrt(192 * 152 / 344**3)
    for keep in ("predictions", "risks"):
        run = evaluate(data, DummyClassifier(), estimate=rg.KFold(5, repeats=2), keep=keep)
        assert run.estimate(method="stratified_t")["se"].item() == approx(binomial, rel=0.01)
        assert run.estimate()["se"].item() == approx(np.sqrt(1.5) * binomial, rel=0.01)
    plain = run.estimate(method="corrected_t").iloc[0]
    assert plain["se"] == approx(np.sqrt(0.35 * run.risk.values.var(ddof=1)))
    assert plain["se"] < binomial / 4


def test_so_is_its_average_precision_and_its_strict_interval(evaluate):
    data, binomial = rg.Data(np.zeros((400, 1)), np.arange(400) < 40), np.sqrt(0.09 / 400)
    run = evaluate(data, DummyClassifier(), estimate=rg.KFold(5), loss="average_precision")
    assert run.estimate(method="stratified_t")["se"].item() == approx(binomial, rel=0.01)
    assert run.estimate()["se"].item() == approx(1.5 * binomial, rel=0.01)
    run = evaluate(data, DummyClassifier(), estimate=rg.ConservativeZ(2, halvings=2))
    assert run.estimate()["se"].iloc[0] == approx(binomial, rel=0.01)


def test_the_corrected_t_stays_in_range_and_has_no_limits_without_a_spread(replay, classes):
    columns, y = classes
    nearly_perfect = np.where(np.arange(200) == 0, -1, 1) * (2 * y - 1)
    run = replay(np.column_stack([columns[:, 0], nearly_perfect, 2 * y - 1]), y, estimate=rg.KFold(5))
    table = run.estimate(method="corrected_t")
    assert table.loc["b", "low"] == 0 < table.loc["b", "high"]
    assert table.loc["c", "risk"] == 0
    assert table.loc["c", ["se", "low", "high"]].isna().all()


@pytest.mark.slow
def test_auc_on_a_holdout_has_delongs_error_also_as_a_users_score(replay, classes):
    own = rg.Score(roc_auc_score, greater_is_better=True, output="decision")
    run = replay(classes[0][:, :1], classes[1], estimate=rg.Holdout(0.6), loss=own)
    ((_, test),) = run.splits()
    values, y = classes[0][test, 0], classes[1][test]
    wins = values[y == 1, None] > values[y == 0]
    delong = np.sqrt(sum(wins.mean(axis).var(ddof=1) / wins.shape[1 - axis] for axis in (0, 1)))
    built_in = run.estimate(loss="roc_auc").iloc[0]
    assert (built_in["risk"], built_in["se"]) == (approx(1 - wins.mean()), approx(delong, rel=0.12))
    assert first(run) == approx(built_in[LIMITS].tolist())


def test_a_pooled_score_is_scikit_learns_and_has_an_interval(replay, classes):
    columns, y = classes[0][:40, :1], classes[1][:40]
    row = replay(columns, y, estimate=rg.LeaveOneOut(), loss="f1").estimate().iloc[0]
    assert row["risk"] == approx(1 - f1_score(y, columns > 0, pos_label=int(y.mean() <= 0.5)))
    assert row["method"] == "resampled+"
    assert 0.05 < row["se"] < 0.2


def test_the_bootstraps_error_is_the_deviation_of_its_replicates(replay, quantities):
    run = replay(*quantities, estimate=rg.Bootstrap(6, rg.KFold(2)), loss="rmse")
    by_replicate = run.risk.sel(model="a").values.reshape(6, 2).mean(axis=1)
    assert first(run) == around(by_replicate.mean(), by_replicate.std(ddof=1), 5)


def test_632_plus_is_not_fooled_by_one_nearest_neighbour(evaluate):
    X, y = np.random.default_rng(4).normal(size=(100, 3)), np.arange(100) % 2
    run = evaluate(rg.Data(X, y), KNeighborsClassifier(1), estimate=rg.Bootstrap(15))
    left_out = run.predictions().groupby("row")["loss"].mean().mean()
    risks = [run.estimate(method=name)["risk"].iloc[0] for name in (".632", None, "out_of_bag")]
    capped = min(left_out, 0.5)
    plus = 0.632 * left_out + capped * 0.368 * 0.632 * 2 * capped / (1 - 0.368 * 2 * capped)
    assert risks == approx([0.632 * left_out, plus, left_out])
    assert risks[0] + 0.05 < risks[1] <= risks[2]
    with pytest.raises(rg.InputError, match="out-of-bag estimates have none"):
        run.compare()


def test_conservative_z_measures_disjoint_halves(replay, quantities):
    run = replay(*quantities, estimate=rg.ConservativeZ(2, halvings=3))
    results, losses = run._contents.estimate, squares(*quantities)
    tests = results["sample_row"].reshape(7, 24)
    assert not any(set(tests[half]) & set(tests[half + 1]) for half in (1, 3, 5))
    assert results["n_train"].tolist() == [108] * 2 + [48] * 12
    whole, *halves = losses[tests].mean(axis=1)
    se = np.sqrt(np.square(np.subtract(halves[::2], halves[1::2])).sum() / 6)
    assert first(run, method="conservative_z") == around(whole, se, np.inf)
    assert run.risk.sizes["split"] == 2


def test_bates_interval_is_the_papers(evaluate):
    random = np.random.default_rng(5)
    X = random.normal(size=(48, 3))
    y = X[:, 0] + random.normal(size=48)
    run = evaluate(rg.Data(X, y), Shrunk(), estimate=rg.Bates(4, repeats=2))

    def losses(train, test):
        return np.square(X[test] @ np.linalg.lstsq(X[train], y[train])[0] - y[test])

    splits, inner, outer = run.splits(), [], []
    for number, (train, test) in enumerate(splits):
        others = [t for _, t in splits[number // 4 * 4 :][:4] if t is not test]
        inner.append(np.concatenate([losses(np.setdiff1d(train, t), t) for t in others]))
        outer.append(losses(train, test))
    inner, outer = np.array(inner), np.array(outer)
    error = np.mean(np.square(inner.mean(axis=1) - outer.mean(axis=1)) - outer.var(axis=1, ddof=1) / 12)
    naive = inner.std(ddof=1) / np.sqrt(48)
    se = np.clip(np.sqrt(max(0, 0.75 * error)), naive, 2 * naive)
    assert first(run, method="bates") == around(
        inner.mean() - 1.5 * (inner.mean() - outer.mean()), se, np.inf
    )
    assert run.counts.fits == 20


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"method": "wilson"}, "needs one hold-out"),
        ({"method": "wald"}, "needs one pass"),
        ({"method": "bates"}, r"needs estimate=Bates\(\)"),
        ({"method": "stratified_t"}, "needs classes"),
        ({"method": "corected_t"}, "Did you mean 'corrected_t'"),
        ({"level": 95}, "between 0 and 1"),
    ],
)
def test_refusals(repeated, options, words):
    with pytest.raises(rg.InputError, match=words):
        repeated.estimate(**options)


@pytest.fixture(scope="module")
def repeated(replay):
    return replay(np.arange(24).reshape(12, 2), np.linspace(0, 1, 12), estimate=rg.KFold(2, repeats=2))
