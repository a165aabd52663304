import math

import numpy as np
import pytest
from scipy import signal, stats

from riskgraph.conclude.stats.intervals import (
    cluster_t,
    corrected_t,
    long_run_t,
    replicate_spread,
    row_t,
    spread_of_draws,
    wald,
    wilson,
)
from riskgraph.errors import InputError
from riskgraph.keep.results.score_variation import resampled_scores

pytestmark = pytest.mark.filterwarnings("error")

LOSSES = np.random.default_rng(0).exponential(size=60)
WEIGHTED = {
    "corrected_t": lambda losses, shares=None: corrected_t(losses, 0.25, shares),
    "row_t": row_t,
    "wald": wald,
    "cluster_t": lambda losses, shares=None: cluster_t(losses, np.arange(len(losses)) // 3, shares),
    "long_run_t": lambda losses, shares=None: long_run_t(losses, np.arange(len(losses)) // 3, shares),
}
weighted_methods = pytest.mark.parametrize("method", WEIGHTED.values(), ids=WEIGHTED)
all_methods = pytest.mark.parametrize("method", [*WEIGHTED.values(), replicate_spread])


@all_methods
@pytest.mark.parametrize(
    "losses",
    [[], [0.3], [0.0] * 30, [0.1 + 0.2] * 15 + [0.3] * 15, [*LOSSES, math.nan], [*LOSSES, math.inf]],
    ids=["none", "one", "zeros", "rounding", "nan", "infinite"],
)
def test_degenerate_losses_give_no_standard_error(method, losses):
    assert math.isnan(method(np.array(losses)).se)


@all_methods
def test_tiny_losses_are_not_mistaken_for_rounding(method):
    assert method(LOSSES * 1e-20).se * 1e20 == pytest.approx(method(LOSSES).se)


@weighted_methods
def test_shares_weight_the_centre_on_any_scale(method):
    shares = np.linspace(1, 5, 60)
    assert method(LOSSES, shares).centre == pytest.approx(np.average(LOSSES, weights=shares))
    assert method(LOSSES, shares * 1000) == pytest.approx(method(LOSSES, shares))
    assert method(LOSSES, np.full(60, 7)) == pytest.approx(method(LOSSES))


@weighted_methods
def test_weightless_rows_do_not_count_unless_they_failed(method):
    shares = np.arange(60) < 30
    assert method(LOSSES, shares) == pytest.approx(method(LOSSES[:30]))
    assert math.isnan(method(np.where(shares, LOSSES, math.nan), shares).se)
    assert math.isnan(method(LOSSES, np.zeros(60)).se)


@pytest.mark.parametrize("shares", [[1, -1, 1], [1, 1]])
def test_senseless_shares_are_refused(shares):
    with pytest.raises(InputError, match="weights must be"):
        row_t([1, 2, 3], shares)


def test_weighted_standard_error_matches_the_variance_of_a_weighted_mean():
    random = np.random.default_rng(1)
    shares = random.exponential(size=20_000)
    expected = np.linalg.norm(shares) / shares.sum()
    assert row_t(random.normal(size=20_000), shares).se == pytest.approx(expected, rel=0.04)


def test_row_t_is_the_one_sample_t_test():
    expected = stats.ttest_1samp(LOSSES - 1, 0)
    assert row_t(LOSSES - 1).p_value() == pytest.approx(expected.pvalue)
    assert row_t(LOSSES - 1).limits(0.9) == pytest.approx(tuple(expected.confidence_interval(0.9)))


def test_corrected_t_formula():
    assert corrected_t([1, 2, 3, 6], 1 / 3) == pytest.approx((3, math.sqrt((1 / 4 + 1 / 3) * 14 / 3), 3))


def test_cluster_t_formula_with_unequal_groups():
    # Group totals 4, 2 and 12 lie -2, -1 and 3 from size × mean.
    spread = cluster_t([1, 2, 3, 4, 4, 4], ["a", "b", "a", "c", "c", "c"])
    assert spread == pytest.approx((3, math.sqrt(3 / 2 * 14) / 6, 2))


def test_cluster_t_cannot_estimate_from_groups_of_equal_mean():
    assert math.isnan(cluster_t([0.1, 0.5, 0.2, 0.4], [0, 0, 1, 1]).se)


@pytest.mark.parametrize(("points", "cosines"), [(4, 1), (100, 8), (1000, 40)])
def test_long_run_t_equals_the_sum_over_cosines(points, cosines):
    losses = np.random.default_rng(2).normal(size=points)
    angles = np.pi * np.outer(np.arange(1, cosines + 1), np.arange(points) + 0.5) / points
    variance = np.mean((math.sqrt(2 / points) * np.cos(angles) @ losses) ** 2)
    expected = (losses.mean(), math.sqrt(variance / points), cosines)
    assert long_run_t(losses, np.arange(points)) == pytest.approx(expected)


def test_rows_of_equal_time_are_one_point():
    days = np.datetime64("2020-01-01") + np.arange(20).astype("timedelta64[D]")
    expected = long_run_t(LOSSES.reshape(20, 3).mean(axis=1), days)
    assert long_run_t(LOSSES, days.repeat(3)) == pytest.approx(expected)


def test_long_run_t_finds_the_variance_of_a_million_autocorrelated_rows():
    losses = signal.lfilter([1], [1, -0.5], np.random.default_rng(3).normal(size=1_000_000))
    assert long_run_t(losses, np.arange(len(losses))).se == pytest.approx(2 / 1000, rel=0.04)


def test_replicates_give_their_standard_deviation():
    assert replicate_spread(LOSSES) == pytest.approx((LOSSES.mean(), LOSSES.std(ddof=1), 59))


def test_wilson_keeps_a_width_without_errors():
    z_squared = stats.norm.isf(0.025) ** 2
    assert wilson(0, 20, 0.95) == pytest.approx((0, z_squared / (20 + z_squared)))


def resampled_spread(score, units, seed, draws=400):
    return spread_of_draws(resampled_scores(score, units, seed, draws), len(np.unique(units)))


def test_a_resampled_mean_agrees_with_cluster_t():
    groups = np.arange(60) % 6
    losses = LOSSES + groups
    spread = resampled_spread(lambda rows: losses[rows].mean(), groups, seed=0, draws=2000)
    assert spread == pytest.approx(cluster_t(losses, groups), rel=0.04)


def test_resampling_draws_whole_units():
    units = np.array([7, 2, 7, 9, 2, 7])
    copies = []
    resampled_spread(lambda rows: copies.append(np.bincount(rows, minlength=6)) or 0.0, units, seed=0)
    for of_row in copies:
        assert of_row[0] == of_row[2] == of_row[5]
        assert of_row[1] == of_row[4]
        assert of_row[[0, 1, 3]].sum() == 3
    assert np.max(copies) == 3


def test_resampling_follows_the_seed():
    first, again, other = (
        resampled_spread(lambda rows: LOSSES[rows].mean(), np.arange(60), seed, 50) for seed in (0, 0, 1)
    )
    assert first == again != other


@pytest.mark.parametrize(("needed", "is_estimable"), [({0}, True), ({0, 1, 2, 3}, False)])
def test_undefined_draws_are_left_out_while_they_are_a_minority(needed, is_estimable):
    def score(rows):
        return LOSSES[rows].mean() if needed <= set(rows) else math.nan

    spread = resampled_spread(score, np.arange(60), seed=0)
    assert spread.centre == LOSSES.mean()
    assert math.isfinite(spread.se) == is_estimable
