"""The default intervals and tests, against formulas written out and against seeded simulations."""

import numpy as np
import pytest
from pytest import approx  # noqa: PT013
from scipy import optimize, stats
from sklearn.metrics import f1_score, mean_absolute_percentage_error

import riskgraph as rg
from learners import Shrunk
from riskgraph.conclude.inference import variance as units
from riskgraph.conclude.inference.rescaling import rescaled_limits
from riskgraph.conclude.stats.spread import Spread

FOLDS = rg.KFold(5, repeats=2)


def test_the_error_of_a_hold_out_is_that_of_leaving_out_each_group(replay, quantities):
    groups = np.sqrt(np.arange(120) * 4).astype(int)
    run = replay(*quantities, groups=groups, estimate=rg.Holdout(0.6))
    ((_, test),) = run.splits()
    losses, own = np.square(quantities[0][test, 0] - quantities[1][test]), groups[test]
    without = np.array([losses[own != group].mean() for group in np.unique(own)])
    variance = (len(without) - 1) * np.square(without - losses.mean()).mean()
    assert run.estimate().iloc[0][["se", "method"]].tolist() == [approx(np.sqrt(variance)), "jackknife_t+"]


def test_a_stable_learner_is_tested_on_its_rows(replay, quantities):
    row = replay(*quantities, estimate=FOLDS).compare().iloc[0]
    gaps = np.subtract(*np.square(quantities[0] - quantities[1][:, None]).T)
    law = stats.t(119, gaps.mean(), np.sqrt(1.15) * stats.sem(gaps))
    assert row[["low", "high", "method"]].tolist() == [*map(approx, law.interval(0.95)), "jackknife_t"]


def test_folds_that_differ_more_than_their_rows_explain_get_the_corrected_t(replay, quantities):
    columns, y = quantities
    by_site = columns + np.outer(np.arange(120) // 24, [1, 0])
    sites = [(np.flatnonzero(np.arange(120) // 24 != k), np.arange(24 * k, 24 * k + 24)) for k in range(5)]
    run = replay(by_site, y, estimate=sites)
    assert run.estimate()["method"].iloc[0] == "corrected_t+"
    assert run.compare()["p"].item() == run.compare(method="corrected_t")["p"].item()


def test_many_pairs_and_merged_rows_agree_with_one_pair_on_all_rows(replay, monkeypatch):
    random = np.random.default_rng(0)
    y = random.normal(size=3000)
    columns = y[:, None] + random.normal(size=(3000, 6))
    columns[:, 5] = columns[:, 0] + 1e-7 * random.normal(size=3000)
    run = replay(columns, y, estimate=FOLDS)
    together, alone = run.compare().query("b == 'f'"), run.compare(against="f")
    assert together["p"].tolist() == approx(alone["p"].tolist())
    monkeypatch.setattr(units, "_MOST_CELLS", 10**6)
    exact = run.compare(against="f")
    assert (alone["high"] - alone["low"]).tolist() == approx(
        (exact["high"] - exact["low"]).tolist(), rel=0.08
    )


@pytest.mark.parametrize("skew", [0.1, 0.6])
def test_halls_limit_inverts_his_transformation(skew):
    def transformed(t):
        return t + skew * t**2 / 3 + skew**2 * t**3 / 27 + skew / 6

    z = stats.norm.isf(0.025)
    steps = optimize.brentq(lambda t: transformed(t) + z, -50, 0)
    assert rescaled_limits(Spread(5.0, 1.0, np.inf), skew, -np.inf, np.inf, 0.95) == approx(
        (5 - z, 5 - steps)
    )
    assert rescaled_limits(Spread(5.0, 1.0, np.inf), -skew, -np.inf, np.inf, 0.95) == approx(
        (5 + steps, 5 + z)
    )
    assert rescaled_limits(Spread(5.0, 1.0, np.inf), 0, 0, np.inf, 0.95) == approx(
        5 * np.exp([-z / 5, z / 5])
    )


def test_a_model_that_never_errs_has_jeffreys_upper_limit(replay, classes):
    y = classes[1]

    def wrong(truth, prediction):
        return 10.0 * (truth != prediction)

    run = replay((2 * y - 1)[:, None], y, estimate=FOLDS)
    of_rows, of_rarer = (stats.beta.isf(0.025, 0.5, n + 0.5) for n in (len(y), np.bincount(y).min()))
    for loss, high in [
        ("zero_one", of_rows),
        (rg.Bounded(wrong, 0, 10), 10 * of_rows),
        ("roc_auc", of_rarer),
        (rg.Score(f1_score, greater_is_better=True), of_rarer),
        (
            rg.Bounded(rg.Score(lambda a, b: 100 * f1_score(a, b), greater_is_better=True), 0, 100),
            100 * of_rarer - 99,
        ),
    ]:
        row = run.estimate(loss=loss).iloc[0]
        assert (row["low"], row["high"]) == (row["risk"], approx(high))


def test_an_error_of_ones_own_gets_no_negative_limit(replay, quantities):
    columns, y = quantities[0], np.append(1e-4, quantities[1][1:])
    run = replay(columns, y, estimate=rg.KFold(5))
    for loss in (
        lambda a, b: abs(b / a - 1),
        rg.Score(mean_absolute_percentage_error, greater_is_better=False),
    ):
        assert (
            run.estimate(loss=loss, method="corrected_t")["low"].iloc[0]
            < 0
            < run.estimate(loss=loss)["low"].iloc[0]
        )


def test_a_stated_range_is_checked_and_stored(evaluate, quantities, tmp_path):
    def mape(truth, prediction):
        return np.minimum(abs(prediction / truth - 1), 2)

    run = evaluate(
        rg.Data(*quantities), Shrunk(), estimate=FOLDS, loss=rg.Bounded(mape, 0, 2), store=tmp_path
    )
    assert rg.open(tmp_path).estimate(loss="own_mape").equals(run.estimate())
    assert run.estimate(loss="mape")["risk"].item() > run.estimate()["risk"].item()
    with pytest.raises(rg.InputError, match="stated range, 0 to 1; it gave"):
        run.estimate(loss=rg.Bounded(mape, 0, 1))
    for arguments in [("mape", 0), (mape,), (mape, 1, 0), (mape, "0")]:
        with pytest.raises(rg.InputError, match="Bounded's"):
            rg.Bounded(*arguments)


def test_the_few_rows_or_groups_that_carry_a_loss_are_named(replay, quantities):
    def notice(y, **structure):
        notices = replay(quantities[0], y, **structure, estimate=FOLDS).notices
        return " ".join(notices.query("code == 'concentrated_loss'")["message"])

    y = quantities[1]
    assert not notice(y)
    assert not notice(y, groups=np.arange(120) // 4)
    assert "1 of the 120 tested rows (7)" in notice(y + 50 * (np.arange(120) == 7))
    towns = ["Ayr"] * 40 + ["Ely"] * 30 + [f"town {row // 2}" for row in range(50)]
    assert "of the 27 tested groups ('Ely', 'Ayr'" in notice(y, groups=towns)


def test_an_open_pair_says_what_is_possible_and_what_would_settle_it(replay):
    random = np.random.default_rng(3)
    y = random.normal(size=200)
    columns = y[:, None] + random.normal(size=(200, 2)) * [1, 1.05]
    run = replay(columns, y, estimate=FOLDS)
    row = run.compare().iloc[0]
    assert row["better"] is None
    assert f"b could still be better by up to {row['high']:.2f}" in " ".join(str(run).split())
    # So many more rows like these put the difference 1.96 + 0.84 standard errors from zero.
    copies = round(row["rows_needed"] / 200)
    settled = replay(np.tile(columns, (copies, 1)), np.tile(y, copies), estimate=FOLDS).compare().iloc[0]
    assert stats.norm.isf(settled["p"] / 2) == approx(2.8, abs=0.3)
    assert np.isnan(settled["rows_needed"])


@pytest.mark.slow
def test_skewed_losses_are_covered_where_the_corrected_t_falls_short(replay):
    covered = []
    for seed in range(200):
        y = np.random.default_rng(seed).lognormal(size=300)
        run = replay(np.zeros((300, 1)), y, estimate=FOLDS)
        limits = [run.estimate(method=name).iloc[0] for name in (None, "corrected_t")]
        covered.append([row["low"] < np.exp(2) < row["high"] for row in limits])
    default, plain = np.mean(covered, axis=0)
    assert plain < 0.88 < 0.92 < default
