"""The textbook's claims, reproduced with plain loops of fits."""

import numpy as np
import pytest
from sklearn.neighbors import KNeighborsRegressor
from sklearn.tree import DecisionTreeClassifier

from riskgraph.conclude.stats.bias_variance import squared_known
from riskgraph.describe.problems import Linear, LogisticThreshold, Polynomial


def test_least_squares_on_a_fixed_design_has_no_bias_and_variance_sigma2_d_over_n():
    problem = Linear([1, -2, 3, 0], noise=2)
    X = problem.sample(50).X
    fitted = [X @ np.linalg.lstsq(X, problem.sample_targets(X, seed=seed))[0] for seed in range(500)]
    terms = squared_known(fitted, *problem.conditional(X))
    assert terms["residual_error"].mean == pytest.approx(4)
    assert terms["bias2"].corrected == pytest.approx(0, abs=0.002)
    assert terms["variance"].corrected == pytest.approx(4 * 4 / 50, abs=3 * terms["variance"].se)
    measured = np.mean([(f - problem.sample_targets(X, seed=500 + i)) ** 2 for i, f in enumerate(fitted)])
    assert terms["risk"].mean == pytest.approx(measured, rel=0.03)


@pytest.mark.parametrize("k", [1, 5])
def test_neighbours_on_a_fixed_design_have_variance_sigma2_over_k(k):
    problem = Polynomial(noise=2)
    X = problem.sample(100).X
    targets = np.column_stack([problem.sample_targets(X, seed=seed) for seed in range(200)])
    fitted = KNeighborsRegressor(k).fit(X, targets).predict(X).T
    variance = squared_known(fitted, *problem.conditional(X))["variance"]
    assert variance.corrected == pytest.approx(4 / k, abs=3 * variance.se)
    assert variance.se < 0.1 / k


def polynomial_study(degree, n):
    problem = Polynomial([0, -3, 2, 4], noise=1)
    X = np.linspace(-1, 1, 201)[:, None]
    fitted, training = [], []
    for seed in range(100):
        data = problem.sample(n, seed=seed)
        model = np.polynomial.Polynomial.fit(data.X[:, 0], data.y, degree)
        fitted.append(model(X[:, 0]))
        training.append(np.mean((model(data.X[:, 0]) - data.y) ** 2))
    terms = squared_known(fitted, *problem.conditional(X))
    return {name: term.mean for name, term in terms.items()} | {"training": np.mean(training)}


def test_capacity_trades_bias_for_variance_and_rows_lower_variance():
    studies = line, parabola, rich, more_rows = [
        polynomial_study(degree, n) for degree, n in [(1, 60), (2, 60), (6, 60), (6, 400)]
    ]
    assert line["bias2"] > parabola["bias2"] > rich["bias2"]
    assert line["variance"] < parabola["variance"] < rich["variance"]
    assert more_rows["variance"] < rich["variance"] / 5
    assert [study["residual_error"] for study in studies] == pytest.approx([1] * 4)
    assert all(study["training"] < study["risk"] for study in studies)


def test_unlimited_trees_stay_above_the_residual_error_and_small_ones_approach_it():
    problem = LogisticThreshold()
    for n in (500, 10_000):
        data = problem.sample(n)
        unlimited = DecisionTreeClassifier(random_state=0).fit(data.X, data.y)
        # Inputs that are equal in single precision are all that a tree cannot part.
        assert unlimited.score(data.X, data.y) > 0.999
        assert problem.risk(unlimited, draws=2**14) > 0.39
    small = DecisionTreeClassifier(max_leaf_nodes=4, random_state=0).fit(data.X, data.y)
    assert 0.32513 < problem.risk(small) < 0.33
