import numpy as np
import pytest

from riskgraph.conclude.stats.codes import count_distinct, distinct, distinct_codes


@pytest.mark.parametrize(
    "labels",
    [
        np.array([2, 0, 1, 2], np.int8),
        np.array([9, 3, 9, 4], np.uint64),
        np.array([100, 3, 100]),
        np.array([10**15, 3, 3]),
        np.array([-1, 1, 0, 1]),
        np.array([0.5, 0.25, 0.5]),
        np.array(["2024-02", "2024-01", "2024-02"], "M8[ns]"),
        np.array([], int),
    ],
)
def test_codes_are_those_of_numpy(labels):
    values, codes = np.unique(labels, return_inverse=True)
    np.testing.assert_array_equal(distinct_codes(labels)[0], values)
    np.testing.assert_array_equal(distinct_codes(labels)[1], codes)
    np.testing.assert_array_equal(distinct(labels), values)
    assert count_distinct(labels) == len(values)
