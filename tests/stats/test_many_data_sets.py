import math

import numpy as np
import pytest
from scipy import stats

from riskgraph.conclude.stats.many_data_sets import (
    bayesian_signed_rank,
    friedman,
    iman_davenport,
    mean_ranks,
    nemenyi_critical_difference,
    wilcoxon,
)
from riskgraph.errors import InputError

pytestmark = pytest.mark.filterwarnings("error")


def test_ranks_ignore_rounding_but_not_small_scales_or_diverged_models():
    scores = [[0.1 + 0.2, 0.3, 0.1], [2e-20, 3e-20, 1e-20], [0.2, 1e30, 0.1], [0.2, math.inf, 0]]
    assert mean_ranks(scores) == pytest.approx([8.5 / 4, 11.5 / 4, 1])


def test_friedman_with_ties_matches_scipy():
    scores = np.random.default_rng(0).integers(4, size=(12, 5))
    assert friedman(scores) == pytest.approx(tuple(stats.friedmanchisquare(*scores.T)))


@pytest.mark.parametrize(("row", "orderings"), [([1, 2], 2), ([1, 2, 3], 6), ([1, 1, 3], 3)])
def test_perfect_agreement_gets_its_exact_chance(row, orderings):
    assert iman_davenport([row] * 4) == pytest.approx((math.inf, orderings**-3))


def test_identical_models_show_no_difference():
    scores = np.tile(np.linspace(0.1, 0.4, 6), (3, 1)).T
    assert friedman(scores) == iman_davenport(scores) == (0, 1)
    assert wilcoxon(scores[:, 0], scores[:, 1]).p_value == 1
    assert bayesian_signed_rank(scores[:, 0], scores[:, 1], margin=0, seed=0) == (0, 1, 0)


def test_a_missing_score_is_not_skipped():
    scores = np.array([[1, 2], [math.nan, 2], [1, 3]])
    results = [mean_ranks(scores), friedman(scores), iman_davenport(scores), wilcoxon(*scores.T)]
    assert np.isnan(results).all()
    assert np.isnan(bayesian_signed_rank(*scores.T, margin=0.1, seed=0)).all()


def test_one_data_set_is_refused():
    with pytest.raises(InputError, match="at least two"):
        friedman([[1, 2, 3]])


def test_nemenyi_for_two_models_is_the_normal_sign_test():
    assert nemenyi_critical_difference(25, 2) == pytest.approx(stats.norm.isf(0.025) / 5)


def test_wilcoxon_is_exact_for_a_clean_sweep():
    assert wilcoxon(np.arange(1, 7), np.zeros(6)) == pytest.approx((0, 2 / 64))


@pytest.mark.parametrize("data_sets", [7, 20])
def test_wilcoxon_ties_differences_that_only_rounding_separates(data_sets):
    a, b = np.resize([[3, 2], [1, 2], [8, 7], [9, 4], [5, 5]], (data_sets, 2)).T
    assert wilcoxon(a / 10, b / 10) == pytest.approx(tuple(stats.wilcoxon(a - b, zero_method="zsplit")))


def test_signed_rank_of_one_data_set_is_a_beta_tail():
    # With weight w on the prior's zero, the mass within the margin is w², and the rest is below.
    within = stats.beta(0.5, 1).sf(math.sqrt(0.5))
    assert bayesian_signed_rank([1], [2], 0.1, seed=0) == pytest.approx((1 - within, within, 0), abs=0.015)


def test_signed_rank_follows_the_seed_and_mirrors():
    a, b = np.random.default_rng(1).normal(size=(2, 10))
    chances = bayesian_signed_rank(a, b, 0.3, seed=0)
    assert bayesian_signed_rank(b, a, 0.3, seed=0) == chances[::-1]
    assert bayesian_signed_rank(a, b, 0.3, seed=1) != chances
