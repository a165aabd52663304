import math

import numpy as np
import pytest

from riskgraph.conclude.stats.intervals import bates, conservative_z

pytestmark = pytest.mark.filterwarnings("error")


def test_conservative_z_centres_on_all_rows_and_spreads_by_the_halves():
    assert conservative_z([1, 2, 6], [[10, 14], [13, 11]]) == pytest.approx((3, math.sqrt(5), math.inf))


@pytest.mark.parametrize(
    ("full", "halves"),
    [([1], [[0.3, 0.1 + 0.2]]), ([math.nan], [[1, 2]]), ([1], [[math.inf, 2]]), ([1], np.empty((0, 2)))],
)
def test_conservative_z_cannot_estimate(full, halves):
    assert math.isnan(conservative_z(full, halves).se)


def four_folds(inner_sd, outer_variance=25.0):
    ones = np.ones((2, 4))
    return bates(5 * ones, inner_sd, 3 * ones, outer_variance * ones, 25 * ones, rows=100)


@pytest.mark.parametrize(("inner_sd", "se"), [(10, 1.5), (20, 2), (5, 1)], ids=["free", "floor", "ceiling"])
def test_bates_formula_and_bounds(inner_sd, se):
    assert four_folds(inner_sd) == pytest.approx((5 - 1.5 * 2, se, math.inf))


@pytest.mark.parametrize(("inner_sd", "outer_variance"), [(0, 25), (math.inf, 25), (10, math.inf)])
def test_bates_cannot_estimate(inner_sd, outer_variance):
    assert math.isnan(four_folds(inner_sd, outer_variance).se)


def test_bates_covers_the_risk_of_a_fitted_mean():
    random = np.random.default_rng(0)
    is_inner = ~np.eye(5, dtype=bool)
    covered = []
    for _ in range(300):
        targets = random.normal(size=100)
        folds = random.permuted(np.tile(targets, (10, 1)), axis=1).reshape(10, 5, 20)
        sums = folds.sum(axis=2)
        outer = (folds - (targets.sum() - sums)[..., None] / 80) ** 2
        without_both = (targets.sum() - sums[:, :, None] - sums[:, None, :]) / 60
        inner = ((folds[:, None] - without_both[..., None]) ** 2)[:, is_inner].reshape(10, 5, 80)
        spread = bates(
            inner.mean(axis=2), inner.std(), outer.mean(axis=2), outer.var(axis=2, ddof=1), 20, rows=100
        )
        low, high = spread.limits(0.9)
        covered.append(low < 1 + targets.mean() ** 2 < high)
    assert 0.86 < np.mean(covered) < 0.96
