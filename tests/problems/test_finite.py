import itertools
from types import SimpleNamespace

import numpy as np
import pytest
from scipy import stats
from sklearn.base import is_classifier, is_regressor
from sklearn.dummy import DummyClassifier
from sklearn.utils.estimator_checks import check_estimator

from riskgraph.describe.problems import Finite, TableLearner
from riskgraph.errors import InputError

TABLE = [[0.4, 0.1], [0.2, 0.3]]
WEATHER = Finite(TABLE, inputs={"sky": ["clear", "cloudy"]}, targets=["dry", "wet"])


def answering(answers):
    return SimpleNamespace(predict=lambda X: np.array(answers))


def test_distributions():
    assert WEATHER.joint.to_numpy() == pytest.approx(np.array(TABLE))
    assert WEATHER.marginal.tolist() == pytest.approx([0.5, 0.5])
    assert WEATHER.conditional(WEATHER.universe) == pytest.approx(np.array([[0.8, 0.2], [0.4, 0.6]]))
    data = WEATHER.sample(20_000)
    assert np.mean((data.X["sky"] == "cloudy") & (data.y == "wet")) == pytest.approx(0.3, abs=0.01)


def test_residual_errors_by_loss():
    assert WEATHER.residual_error() == pytest.approx(0.3)
    assert WEATHER.residual_error().se == 0
    assert WEATHER.residual_error("brier") == pytest.approx((0.16 + 0.24) / 2)
    assert WEATHER.residual_error("log") == pytest.approx(stats.entropy(TABLE, axis=1).mean())


@pytest.mark.parametrize(
    "costs",
    [
        [[0, 1], [5, 0]],
        {"wet": {"wet": 0, "dry": 5}, "dry": {"wet": 1, "dry": 0}},
        lambda truth, prediction: (truth != prediction) * np.where(truth == "wet", 5, 1),
    ],
)
def test_costs_move_the_bayes_model(costs):
    assert WEATHER.bayes_model(costs).predict(WEATHER.universe).tolist() == ["wet", "wet"]
    assert WEATHER.residual_error(costs) == pytest.approx(0.6)


def test_no_model_at_all_beats_the_bayes_model():
    random = np.random.default_rng(0)
    table, costs = random.dirichlet(np.ones(12)).reshape(4, 3), random.random((3, 3))
    problem = Finite(table.reshape(2, 2, 3))
    models = list(itertools.product(range(3), repeat=4))
    risks = [problem.risk(answering(answers), costs) for answers in models]
    assert risks == pytest.approx([(table * costs[:, answers].T).sum() for answers in models])
    assert problem.residual_error(costs) == pytest.approx(min(risks))


def test_regression_takes_the_mean_or_the_median():
    problem = Finite([[0.3, 0.3, 0.4]], targets=[0, 1, 10], task="regression")
    assert problem.bayes_model().predict([[0]]) == pytest.approx([4.3])
    assert problem.bayes_model("absolute").predict([[0]]) == [1]
    assert problem.residual_error() == pytest.approx(40.3 - 4.3**2)
    assert problem.conditional([[0]]).variance == pytest.approx([40.3 - 4.3**2])
    assert problem.residual_error("absolute") == pytest.approx(3.9)


def test_a_model_that_saw_one_class_has_its_column_placed_rightly():
    problem = Finite([[0.1, 0.9]])
    assert problem.risk(DummyClassifier().fit([[0]], [1]), "brier") == pytest.approx(0.1)


def test_columns_are_matched_by_name():
    problem = Finite(np.arange(8).reshape(2, 2, 2) / 28, inputs={"a": [0, 1], "b": [0, 1]})
    X = problem.universe
    np.testing.assert_array_equal(problem.conditional(X[["b", "a"]]), problem.conditional(X))


def with_irrelevant_inputs(count):
    return Finite(np.broadcast_to([[0.45, 0.05], [0.05, 0.45]], (2,) * (count + 2)) / 2**count)


def table_learner_risk(problem, n):
    samples = [problem.sample(n, seed=seed) for seed in range(3)]
    return np.mean([problem.risk(TableLearner().fit(data.X, data.y)) for data in samples])


def test_the_table_learner_converges_on_a_small_universe():
    few, many = (table_learner_risk(with_irrelevant_inputs(3), n) for n in (10, 1000))
    assert few > 0.25
    assert many == pytest.approx(0.1)


def test_the_table_learner_fails_as_inputs_are_added():
    problems = [with_irrelevant_inputs(count) for count in (0, 6, 12)]
    assert [problem.residual_error() for problem in problems] == pytest.approx([0.1] * 3)
    small, middling, large = (table_learner_risk(problem, 200) for problem in problems)
    assert small + 0.05 < middling < 0.48 < large


@pytest.mark.parametrize(
    ("loss", "expected"),
    [("zero_one", [0, 9, 9]), ("squared", [2, 9, 6]), ("absolute", [0, 9, 9]), (1 - np.eye(3), [0, 9, 9])],
)
def test_the_table_learner_weighs_rows_and_falls_back_on_all_of_them(loss, expected):
    X, y = [["a"], ["a"], ["b"], ["c"]], [0, 6, 9, 0]
    model = TableLearner(loss=loss).fit(X, y, sample_weight=[2, 1, 4, 0])
    assert model.predict([["a"], ["b"], ["c"]]) == pytest.approx(expected)


@pytest.mark.parametrize(("loss", "is_kind"), [("zero_one", is_classifier), ("squared", is_regressor)])
def test_the_table_learner_is_a_scikit_learn_estimator(loss, is_kind):
    results = check_estimator(TableLearner(loss=loss), on_fail=None, on_skip=None)
    assert [(r["check_name"], r["exception"]) for r in results if r["status"] == "failed"] == []
    assert is_kind(TableLearner(loss=loss))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: Finite([[0.8, 0.2], [0.4, 0.6]]), "multiply each row"),
        (lambda: Finite([[4, 1], [2, 3]]), "sum of table must be 1"),
        (lambda: Finite([[1.1, -0.1]]), "none negative"),
        (lambda: Finite(TABLE, targets=["wet", "dry"]), "sorted order"),
        (lambda: Finite(TABLE, targets=[0, 1, 2]), "last axis"),
        (lambda: Finite(TABLE, inputs={"sky": ["clear", "clear"]}), "2 distinct values"),
        (lambda: Finite([[0.5, 0.5], [0, 0]]).conditional([[1]]), "positive probability"),
        (lambda: WEATHER.risk(answering([0, 1])), "among the classes"),
        (lambda: WEATHER.risk(answering(["dry", "wet"]), "log"), "with predict_proba"),
        (lambda: WEATHER.residual_error("f1"), "one value a row"),
        (lambda: WEATHER.residual_error(["log", "brier"]), "a single loss"),
        (lambda: TableLearner(fallback="raise").fit([[0]], [1]).predict([[1]]), "seen in training"),
    ],
)
def test_refusals(call, message):
    with pytest.raises(InputError, match=message):
        call()
