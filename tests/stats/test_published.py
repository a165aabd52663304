"""Figures from papers and other tools. Where higher is better they are negated into risks."""

import itertools
import json

import numpy as np
import pandas as pd
import pytest

from riskgraph.conclude.stats import many_data_sets
from riskgraph.conclude.stats.intervals import corrected_t, diebold_mariano, row_t, wald, wilson
from riskgraph.conclude.stats.paired import holm


@pytest.fixture
def table(published):
    return lambda name: pd.read_csv(published / f"{name}.csv")


@pytest.fixture
def figure(published):
    def expected(source, name):
        checks = json.loads((published / f"{source}.json").read_text())["checks"]
        check = next(check for check in checks if check["id"] == name)
        return pytest.approx(np.array(check["recomputed"]), abs=check["abs_tol"])

    return expected


def t_and_p(spread):
    return spread.centre / spread.se, spread.p_value()


def test_holdout_interval(figure):
    assert wilson(51, 69, 0.95) == figure("holdout_interval", "wilson_scipy")
    with_normal_quantile = row_t(np.arange(69) < 51)._replace(df=np.inf)
    assert with_normal_quantile.limits(0.95) == figure("holdout_interval", "wald_ddof1_mlr3inferr_readme")


def test_scikit_learn_comparison(table, figure):
    auc = table("sklearn_moons_fold_auc").drop(columns=["repeat", "fold"])
    spreads = [corrected_t(auc[a] - auc[b], 10 / 90) for a, b in itertools.combinations(auc, 2)]
    assert [spread.centre / spread.se for spread in spreads] == figure("sklearn_moons", "pairwise_t")
    assert spreads[0].p_value() == figure("sklearn_moons", "corrected_p_two_sided")
    assert spreads[0].limits(0.95) == figure("sklearn_moons", "interval_95")
    assert spreads[0].limits(0.5) == figure("sklearn_moons", "interval_50")
    masses = np.array([spread.masses(0.01)[::-1] for spread in spreads])
    assert masses == figure("sklearn_moons", "first_better_rope_first_worse_rope0.01_baycomp")


def test_auto(table, figure):
    losses = table("islr_auto_10fold_losses")
    assert wald(losses.degree2).se == figure("islr_auto", "wald_se_degree2_ddof0")
    folds = losses.groupby("fold")
    risks = folds.mean().drop(columns="row")
    expected = figure("islr_auto", "corrected_t_p_two_sided_degree1_minus_2_fold_means")
    assert t_and_p(corrected_t(risks.degree1 - risks.degree2, 1 / 9)) == expected
    pooled = [corrected_t(risks[degree], 1 / 9, folds.size()).centre for degree in risks]
    assert pooled == figure("islr_auto", "tenfold_pooled_degree_1_to_5")


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("h1_lags0_t_p", {"lags": 0}),
        ("h1_bartlett_lags6_t_p", {"lags": 6}),
        ("h3_rectangular_t_p", {"lags": 2, "kernel": "rectangular", "horizon": 3}),
    ],
)
def test_diebold_mariano(table, figure, name, options):
    bikes = table("bike_forecasts")
    differences = (bikes.y - bikes.lag1) ** 2 - (bikes.y - bikes.mean7) ** 2
    assert t_and_p(diebold_mariano(differences, **options)) == figure("diebold_mariano", name)


def test_benavoli_correlated_t(table, figure):
    data_sets = table("benavoli_nbc_aode_folds").groupby("dataset_id")
    differences = [folds.nbc - folds.aode for _, folds in data_sets]
    p_values = [corrected_t(each, 1 / 9).p_value() if each.any() else 1 for each in differences]
    assert p_values == figure("benavoli2017", "two_sided_p_nbc_aode_by_dataset_id")


@pytest.mark.parametrize(("a", "b"), list(itertools.combinations(["nbc", "aode", "hnb", "j48", "j48gr"], 2)))
def test_benavoli_signed_rank(table, figure, a, b):
    risks = -table("benavoli_mean_accuracy")
    chances = many_data_sets.bayesian_signed_rank(risks[a], risks[b], margin=1, seed=0)
    assert chances == figure("benavoli2017", f"bayes_signed_rank_{a}_rope_{b}")


def test_demsar_from_his_ranks(table, figure):
    ranks = table("demsar2006_ranks").set_index("dataset")
    assert many_data_sets.mean_ranks(ranks) == figure("demsar2006", "mean_ranks_from_printed_ranks")
    friedman = many_data_sets.friedman(ranks, tie_correction=False)
    assert friedman.statistic == figure("demsar2006", "friedman_from_printed_ranks_no_tie_correction")
    iman_davenport = many_data_sets.iman_davenport(ranks, tie_correction=False)
    assert iman_davenport.statistic == figure("demsar2006", "iman_davenport_from_printed_ranks")


def test_demsar_from_his_scores(table, figure):
    risks = 1 - table("demsar2006_auc").set_index("dataset")
    assert many_data_sets.mean_ranks(risks) == figure("demsar2006", "mean_ranks_from_auc")
    assert many_data_sets.friedman(risks).p_value == figure("demsar2006", "friedman_p_tie_corrected")
    assert many_data_sets.iman_davenport(risks) == figure("demsar2006", "iman_davenport_F_p_tie_corrected")
    wilcoxon = many_data_sets.wilcoxon(risks["C4.5+m"], risks["C4.5"])
    assert wilcoxon.statistic == figure("demsar2006", "wilcoxon_scipy_zsplit_T")
    assert wilcoxon.p_value == figure("demsar2006", "wilcoxon_p_zsplit_normal_approx")


def test_demsar_after_friedman(figure):
    gaps = [many_data_sets.nemenyi_critical_difference(14, 4, level) for level in (0.95, 0.9)]
    assert gaps == figure("demsar2006", "nemenyi_CD_05_10")
    unadjusted = figure("demsar2006", "p_of_those_z").expected
    assert holm(unadjusted) == figure("demsar2006", "holm_adjusted_p_printed_ranks")
