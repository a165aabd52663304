import math
import pickle
from types import SimpleNamespace

import numpy as np
import pytest
from scipy import integrate, special, stats
from sklearn.datasets import make_friedman1
from sklearn.ensemble import IsolationForest
from sklearn.neighbors import KernelDensity, KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from riskgraph.describe import problems
from riskgraph.describe.problems import (
    Custom,
    Friedman,
    GaussianClasses,
    Linear,
    LogisticThreshold,
    MixtureDensity,
    Polynomial,
)
from riskgraph.errors import InputError

ZERO = SimpleNamespace(predict=lambda X: np.zeros(len(X)))


def uniform(n, random):
    return random.random((n, 1))


def assert_within_error(risk, truth, largest_se):
    assert risk.se < largest_se
    assert abs(risk - truth) < 4 * risk.se + 1e-12


def test_the_residual_error_of_the_threshold():
    truth = 2 * integrate.quad(lambda x: special.expit(-x) * stats.norm.pdf(x), 0, np.inf)[0]
    residual = LogisticThreshold().residual_error()
    assert round(residual, 5) == 0.32514
    assert_within_error(residual, truth, 1e-6)
    assert LogisticThreshold().bayes_model().predict([[-0.01], [0.01]]).tolist() == [0, 1]


def test_gaussian_classes_with_a_shared_covariance_and_unequal_shares():
    covariance, gap = np.array([[2, 0.8], [0.8, 1]]), np.array([1, -1])
    problem = GaussianClasses([[0, 0], gap], covariances=[covariance] * 2, shares=[0.3, 0.7])
    distance = math.sqrt(gap @ np.linalg.solve(covariance, gap))
    shift = math.log(0.7 / 0.3) / distance
    truth = 0.3 * special.ndtr(shift - distance / 2) + 0.7 * special.ndtr(-shift - distance / 2)
    assert_within_error(problem.residual_error(), truth, 3e-4)
    data = problem.sample(40_000)
    assert data.y.mean() == pytest.approx(0.7, abs=0.01)
    assert np.cov(data.X[data.y == 1].T) == pytest.approx(covariance, abs=0.05)


def test_a_density_has_its_entropy_as_residual_error():
    problem = MixtureDensity([[-50], [50]], covariances=[[[1]], [[4]]], shares=[0.25, 0.75])
    truth = stats.entropy([0.25, 0.75]) + stats.norm(scale=[1, 2]).entropy() @ [0.25, 0.75]
    assert_within_error(problem.residual_error(), truth, 1e-3)
    assert problem.risk(SimpleNamespace(score_samples=lambda X: np.full(len(X), -np.inf))) == np.inf


@pytest.mark.parametrize(
    ("loss", "truth"),
    [
        ("squared", 9),
        ("rmse", 3),
        ("absolute", 3 * math.sqrt(2 / math.pi)),
        (lambda truth, prediction: truth > prediction + 3, special.ndtr(-1)),
    ],
)
def test_regression_risks_against_closed_forms(loss, truth):
    assert_within_error(Linear([1, 2], noise=2).risk(ZERO, loss), truth, 3e-3)


@pytest.mark.parametrize("noise", [0, 2])
@pytest.mark.parametrize("loss", ["squared", "rmse", "absolute"])
def test_the_residual_error_of_a_regression_is_the_risk_of_its_bayes_model(loss, noise):
    problem = Polynomial(noise=noise)
    assert problem.residual_error(loss) == pytest.approx(problem.risk(problem.bayes_model(), loss, draws=64))


def test_a_density_of_scaled_inputs_is_refused():
    problem = MixtureDensity()
    X = problem.sample(50).X
    assert problem.risk(make_pipeline(KernelDensity()).fit(X), draws=1024) > problem.residual_error()
    with pytest.raises(InputError, match="in the units of X"):
        problem.risk(make_pipeline(StandardScaler(), KernelDensity()).fit(X))


def test_the_regression_functions():
    X, y = make_friedman1(20, random_state=0)
    assert Friedman().conditional(X).mean == pytest.approx(y)
    assert_within_error(Polynomial([0, 0, 1], noise=0).risk(ZERO), 1 / 5, 1e-5)


def test_the_stated_error_is_the_spread_over_seeds():
    cut = SimpleNamespace(predict=lambda X: (X[:, 0] > 1).astype(int))
    risks = [LogisticThreshold().risk(cut, draws=1024, seed=seed) for seed in range(25)]
    assert np.mean([risk.se for risk in risks]) == pytest.approx(np.std(risks, ddof=1), rel=0.35)


def test_a_custom_problem_of_each_task():
    noisy = Custom(uniform, lambda X: (X[:, 0], X[:, 0] ** 2), task="regression")
    coin = Custom(uniform, lambda X: np.hstack([1 - X, X]), task="classification", classes=["a", "b"])
    flat = Custom(uniform, lambda X: np.zeros(len(X)), task="density")
    assert_within_error(noisy.residual_error(), 1 / 3, 2e-3)
    assert_within_error(coin.residual_error(), 1 / 4, 1e-3)
    assert flat.residual_error() == 0


def test_a_custom_problem_from_names(tmp_path, monkeypatch):
    source = "def draw(n, random): return random.random((n, 1))\ndef truth(X): return X[:, 0], 2"
    (tmp_path / "own_problem.py").write_text(source)
    monkeypatch.syspath_prepend(tmp_path)
    assert Custom("own_problem.draw", "own_problem.truth", task="regression").residual_error() == 2


def test_a_risk_is_not_taken_on_the_training_inputs():
    problem = Custom(uniform, lambda X: (np.sin(1e6 * X[:, 0]), 0), task="regression")
    data = problem.sample(1024, seed=0)
    assert problem.risk(KNeighborsRegressor(1).fit(data.X, data.y), draws=1024, seed=0) > 0.8


def test_a_function_named_like_a_loss_is_not_taken_for_it():
    def squared(truth, prediction):
        return np.ones(len(truth))

    assert Linear().risk(ZERO, squared, draws=64) == 1


@pytest.mark.parametrize("name", sorted(set(problems.NAMED) - {"custom", "finite"}))
def test_named_problems_are_seeded_and_can_be_pickled(name):
    problem = problems.NAMED[name]()
    copy, model, residual = pickle.loads(
        pickle.dumps((problem, problem.bayes_model(), problem.residual_error(draws=64)))
    )
    data = problem.sample(5, seed=1)
    assert data.task == problem.task
    np.testing.assert_array_equal(data.X, copy.sample(5, seed=1).X)
    assert not np.array_equal(data.X, copy.sample(5, seed=2).X)
    assert model.predict(data.X).shape == (5,)
    assert residual.se == copy.residual_error(draws=64).se


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: Linear(noise=-1), "noise must be"),
        (lambda: Linear().sample(0), "n must be"),
        (lambda: Linear().sample(5, seed=None), "seed must be"),
        (lambda: Linear().conditional([[1, 2]]), r"shape of X must be \(rows, 3\)"),
        (lambda: Linear().bayes_model(lambda a, b: abs(a - b)), "Bayes model of a regression"),
        (lambda: Linear().risk(SimpleNamespace(predict=lambda X: X[:, 0] * np.nan)), "must be finite"),
        (lambda: Linear().risk(ZERO, "zero_one"), "one for regression"),
        (lambda: GaussianClasses(covariances=[[[1, 2], [2, 1]]] * 2), "positive definite"),
        (lambda: GaussianClasses(covariances=[[[1, 0.5], [0, 1]]] * 2), "symmetric"),
        (lambda: MixtureDensity().conditional([[0]]), "no target"),
        (lambda: MixtureDensity().risk(IsolationForest()), "a density estimator"),
        (lambda: Custom(uniform, lambda X: X[:, 0], task="regression"), "a pair"),
        (lambda: Custom(uniform, lambda X: np.hstack([X, X]), task="classification"), "1 in each row"),
        (lambda: Custom(lambda n, _: uniform(n, np.random.default_rng(0)), abs, task="density"), "`random`"),
        (lambda: Custom(lambda n, _: uniform(n, np.random.default_rng()), abs, task="density"), "`random`"),
        (lambda: Custom("math.draw", abs, task="density"), "importable name"),
    ],
)
def test_refusals(call, message):
    with pytest.raises(InputError, match=message):
        call()
