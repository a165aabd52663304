import math

import pytest

from riskgraph.conclude.stats.out_of_bag import out_of_bag, point_632, point_632_plus

pytestmark = pytest.mark.filterwarnings("error")


def test_a_row_counts_once_however_often_it_is_left_out():
    losses, rows = [1, 0, 4, 2], [9, 9, 3, 9]
    assert out_of_bag(losses, rows) == pytest.approx((1 + 4) / 2)
    assert out_of_bag(losses, rows, weights=[1, 1, 3, 1]) == pytest.approx((1 + 3 * 4) / 4)


def test_missing_losses_are_not_skipped():
    assert math.isnan(out_of_bag([1, math.nan], [0, 1]))
    assert math.isnan(out_of_bag([], []))
    assert math.isnan(point_632_plus(0.1, 0.2, math.nan))


def test_only_the_plus_estimate_sees_through_memorised_noise():
    assert point_632(0, 0.5) == pytest.approx(0.316)
    assert point_632_plus(0, 0.5, 0.5) == pytest.approx(0.5)


def test_partial_overfitting_matches_the_weighted_form():
    weight = 0.632 / (1 - 0.368 * 0.25)
    assert point_632_plus(0.1, 0.2, 0.5) == pytest.approx((1 - weight) * 0.1 + weight * 0.2)


def test_overfitting_is_capped_at_the_no_information_risk():
    assert point_632_plus(0, 0.6, 0.5) == pytest.approx(0.632 * 0.6 + 0.368 * 0.5)


@pytest.mark.parametrize(("oob", "no_information"), [(0.2, 0.5), (0.4, 0.3), (0.4, 0.2)])
def test_without_overfitting_nothing_is_added(oob, no_information):
    assert point_632_plus(0.3, oob, no_information) == point_632(0.3, oob)
