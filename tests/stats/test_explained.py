"""The share of some risks that one variable explains."""

import numpy as np
import pytest
from scipy import stats

from riskgraph.use.report.plots.searches import explained


def test_levels_give_the_analysis_of_variance_of_the_ranks():
    levels = np.arange(30) % 3
    risks = (levels + 2 * np.random.default_rng(0).normal(size=30)).round()
    ranks = stats.rankdata(risks)
    f, p = stats.f_oneway(*(ranks[levels == each] for each in range(3)))
    assert explained(levels, ranks, False) == pytest.approx((1 - 29 / (27 + 2 * f), p))


def test_a_valley_is_found_on_any_scale():
    values = np.geomspace(1e-4, 1e4, 21)
    share, p = explained(values, np.log(values) ** 2, True)
    assert share > 0.9 > 1e-6 > p


@pytest.mark.parametrize(
    ("values", "risks"), [([1, 2, 3], [3, 1, 2]), ([1] * 5, range(5)), (range(5), [1] * 5)]
)
def test_nothing_is_explained_where_nothing_can_be_told(values, risks):
    assert explained(np.array(values), np.array(risks), True) == (0, 1)
