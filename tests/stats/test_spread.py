import math

import numpy as np
import pytest
from scipy import stats

from riskgraph.conclude.stats.spread import Spread
from riskgraph.errors import InputError


def test_infinite_df_is_the_normal_distribution():
    spread = Spread(3.0, 2.0, math.inf)
    assert spread.limits(0.9) == pytest.approx(stats.norm(3, 2).interval(0.9))
    assert spread.p_value() == pytest.approx(2 * stats.norm.sf(1.5))


def test_the_interval_touches_zero_at_the_level_of_the_p_value():
    spread = Spread(-0.3, 0.2, 4)
    assert spread.limits(1 - spread.p_value())[1] == pytest.approx(0, abs=1e-9)


def test_masses_of_a_cauchy_posterior():
    above = 0.5 - math.atan(2) / math.pi
    assert Spread(-1.0, 1.0, 1).masses(1) == pytest.approx((0.5, 0.5 - above, above))
    assert Spread(1.0, 1.0, 1).masses(0) == pytest.approx((0.25, 0, 0.75))


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("spread", [Spread(0.0, math.nan, 9), Spread(math.inf, math.nan, 0)])
def test_nothing_follows_from_an_unknown_standard_error(spread):
    assert np.isnan([*spread.limits(0.95), spread.p_value(), *spread.masses(0.1)]).all()


@pytest.mark.parametrize("level", [0, 1, 95, math.nan, "0.95"])
def test_a_level_must_be_a_probability(level):
    with pytest.raises(InputError, match="level must be"):
        Spread(0.0, 1.0, 5).limits(level)


def test_a_negative_margin_is_refused():
    with pytest.raises(InputError, match="margin must be"):
        Spread(0.0, 1.0, 5).masses(-0.1)
