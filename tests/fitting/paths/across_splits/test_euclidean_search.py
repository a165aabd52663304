"""The search finds what an exact table of distances holds."""

import numpy as np
import pytest
from scipy.spatial.distance import cdist

from riskgraph.compute.fitting.paths.across_splits.wide_query import EuclideanSearch


@pytest.mark.parametrize(("rows", "count"), [(1, 1), (37, 37), (101, 50), (997, 1), (997, 13)])
@pytest.mark.parametrize("has_ties", [False, True])
def test_the_nearest_rows_come_in_order(rows, count, has_ties):
    X = np.random.default_rng(0).normal(size=(rows, 4))
    X = X.round() if has_ties else X
    exact = cdist(X[:70], X)
    distances, positions = EuclideanSearch(X, count).nearest(X[:70])
    np.testing.assert_allclose(distances, np.sort(exact)[:, :count], atol=1e-7)
    np.testing.assert_array_equal(np.take_along_axis(exact, positions, 1), np.sort(exact)[:, :count])
    assert all(len(set(row)) == count for row in positions)


def test_numbers_whose_squares_may_overflow_are_left_to_scikit_learn():
    assert EuclideanSearch.suits(np.array([[1e100], [0.0]]))
    assert not EuclideanSearch.suits(np.array([[-1e160], [0.0]]))
