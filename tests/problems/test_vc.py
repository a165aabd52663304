import math
import pickle

import pytest

from riskgraph.describe.problems.vc import vc_bound, vc_sample_size
from riskgraph.errors import InputError


def test_the_textbook_value():
    bound = vc_bound(h=10, n=1000, eta=0.05)
    assert bound == pytest.approx(0.5222, abs=5e-5)
    assert not bound.vacuous
    assert repr(bound) == "0.5222"


def test_it_scales_with_the_range_of_the_loss():
    bound = vc_bound(10, 1000, loss=(-1, 4))
    assert bound == pytest.approx(5 * vc_bound(10, 1000))
    assert not bound.vacuous


def test_a_vacuous_bound_says_so_even_after_pickling():
    bound = pickle.loads(pickle.dumps(vc_bound(10, 100)))
    assert bound > 1
    assert bound.vacuous
    assert "vacuous" in f"{bound}"


@pytest.mark.parametrize(("h", "width"), [(1, 0.99), (10, 0.1), (1000, 0.001)])
def test_the_sample_size_is_the_least_that_suffices(h, width):
    n = vc_sample_size(h, width, eta=0.01)
    assert vc_bound(h, n, eta=0.01) <= width < vc_bound(h, n - 1, eta=0.01)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        *(({"loss": name}, "loss must be bounded") for name in ("squared", "log", (0, math.inf))),
        *(({"loss": name}, "or a pair") for name in ("roc_auc", "brier", (1, 0), (0, math.nan), abs)),
        ({"n": 10}, "n must be greater than h"),
        ({"h": math.inf}, "h must be finite"),
        ({"h": 0}, "h must be a whole number"),
        ({"eta": 1}, "eta must be"),
    ],
)
def test_refusals(changes, message):
    with pytest.raises(InputError, match=message):
        vc_bound(**{"h": 10, "n": 1000} | changes)


@pytest.mark.parametrize("width", [0, 1, math.nan, "0.1"])
def test_a_senseless_width_is_refused(width):
    with pytest.raises(InputError, match="width must be"):
        vc_sample_size(10, width)
