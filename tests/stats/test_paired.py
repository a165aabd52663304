import math

import numpy as np
import pytest
from scipy import stats

from riskgraph.conclude.stats.intervals import diebold_mariano
from riskgraph.conclude.stats.paired import (
    five_by_two_f,
    five_by_two_t,
    holm,
    mcnemar,
    paired_proportion_limits,
)
from riskgraph.errors import InputError

pytestmark = pytest.mark.filterwarnings("error")


@pytest.mark.parametrize(("a", "b", "p"), [(0, 6, 2 / 64), (7, 1, 18 / 256), (4, 4, 1), (0, 0, 1)])
def test_mcnemar_is_the_binomial_tail(a, b, p):
    assert mcnemar(a, b) == pytest.approx(p)


@pytest.mark.parametrize(("rate_a", "rate_b"), [(0.01, 0.01), (0.06, 0.0), (0.2, 0.05), (0.3, 0.4)])
def test_paired_limits_cover_by_exact_enumeration(rate_a, rate_b):
    rows = 30
    outcomes = np.array([(a, b, rows - a - b) for a in range(rows + 1) for b in range(rows + 1 - a)])
    chances = stats.multinomial.pmf(outcomes, rows, [rate_a, rate_b, 1 - rate_a - rate_b])
    low, high = np.transpose([paired_proportion_limits(a, b, rows, 0.95) for a, b, _ in outcomes])
    assert chances[(low <= rate_a - rate_b) & (rate_a - rate_b <= high)].sum() > 0.94


def test_paired_limits_approach_the_t_interval():
    differences = np.repeat([1, -1, 0], [900, 600, 8500])
    expected = tuple(stats.ttest_1samp(differences, 0).confidence_interval(0.9))
    assert paired_proportion_limits(900, 600, 10_000, 0.9) == pytest.approx(expected, rel=1e-3)


@pytest.mark.parametrize("level", [0.5, 0.99])
def test_paired_limits_reach_an_extreme_difference_and_stop_there(level):
    assert paired_proportion_limits(10, 0, 10, level)[1] == 1
    assert paired_proportion_limits(0, 10, 10, level)[0] == -1


def test_five_by_two_formulas():
    differences = [[3, 1], [2, 2], [0, 2], [1, 5], [1, 1]]
    assert five_by_two_t(differences) == pytest.approx((3, math.sqrt(12 / 5), 5))
    assert five_by_two_f(differences) == pytest.approx(stats.f.sf(50 / 24, 10, 5))


def test_five_by_two_without_variance():
    assert five_by_two_f(np.zeros((5, 2))) == 1
    assert math.isnan(five_by_two_f(np.full((5, 2), 0.1)))
    assert math.isnan(five_by_two_f(np.full((5, 2), math.inf)))


def test_five_by_two_refuses_a_transposed_table():
    with pytest.raises(InputError, match=r"shaped \(5, 2\)"):
        five_by_two_t(np.ones((2, 5)))


def test_diebold_mariano_without_lags_is_the_t_test():
    differences = np.random.default_rng(0).normal(size=15)
    assert diebold_mariano(differences, 0).p_value() == pytest.approx(
        stats.ttest_1samp(differences, 0).pvalue
    )


@pytest.mark.parametrize(
    "differences",
    [[1, -1] * 10, [0.1] * 20, [1, 2], [], [1, 2, 3, math.inf]],
    ids=["negative variance", "constant", "short", "empty", "infinite"],
)
def test_diebold_mariano_cannot_estimate(differences):
    assert math.isnan(diebold_mariano(differences, 1, "rectangular", horizon=2).se)


def test_an_unknown_kernel_is_refused():
    with pytest.raises(InputError, match="Did you mean 'bartlett'"):
        diebold_mariano([1, 2, 3], 1, "bartlet")


def test_holm_is_monotone_capped_and_blind_to_nan():
    adjusted = holm([0.011, math.nan, 0.6, 0.01, 0.7])
    assert adjusted == pytest.approx([0.04, math.nan, 1, 0.04, 1], nan_ok=True)
