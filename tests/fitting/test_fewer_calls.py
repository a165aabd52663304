"""A method is skipped only where its answer follows from another's."""

import numpy as np
import pytest
from lightgbm import LGBMClassifier
from sklearn import discriminant_analysis, ensemble, linear_model, naive_bayes, neighbors, svm, tree
from sklearn.base import clone
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from threadpoolctl import threadpool_limits

from fitting.paths.oracle import METHODS, make_problem
from riskgraph.compute.fitting.fewer_calls import ask

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")

CLASSIFIERS = [
    ensemble.RandomForestClassifier(4, random_state=0),
    ensemble.ExtraTreesClassifier(4, random_state=0),
    ensemble.AdaBoostClassifier(n_estimators=4, random_state=0),
    ensemble.GradientBoostingClassifier(n_estimators=3, random_state=0),
    ensemble.HistGradientBoostingClassifier(max_iter=3, min_samples_leaf=3),
    tree.DecisionTreeClassifier(max_depth=3, random_state=0),
    tree.ExtraTreeClassifier(max_depth=3, random_state=0),
    LGBMClassifier(n_estimators=3, min_child_samples=3, n_jobs=1, verbose=-1),
    naive_bayes.GaussianNB(),
    naive_bayes.MultinomialNB(),
    naive_bayes.BernoulliNB(),
    naive_bayes.ComplementNB(),
    naive_bayes.CategoricalNB(),
    MLPClassifier((3,), max_iter=5, random_state=0),
    neighbors.KNeighborsClassifier(1, algorithm="brute"),
    linear_model.LogisticRegression(),
    linear_model.RidgeClassifier(),
    linear_model.SGDClassifier(random_state=0),
    linear_model.Perceptron(alpha=0.01, penalty="l2"),
    discriminant_analysis.LinearDiscriminantAnalysis(),
    svm.LinearSVC(),
    make_pipeline(StandardScaler(), linear_model.LogisticRegression()),
]


def calls_made(estimator, problem):
    """The methods that were called, after checking every answer against the estimator's own."""
    with threadpool_limits(1):
        fitted, test, calls = clone(estimator).fit(problem.X, problem.y), problem.tests[0], []
        expected = {name: getattr(fitted, name)(test) for name in METHODS if hasattr(fitted, name)}
        for name, answer in expected.items():
            setattr(fitted, name, lambda _, name=name, answer=answer: calls.append(name) or answer)
        answers = ask(fitted, list(expected), test)
    assert list(answers) == list(expected)
    np.testing.assert_array_equal(answers.pop("predict"), expected["predict"])
    for name, answer in answers.items():
        np.testing.assert_allclose(answer, expected[name], rtol=1e-12)
    return calls


@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize("estimator", CLASSIFIERS, ids=lambda each: type(each).__name__)
def test_labels_come_from_scores(estimator, classes):
    problem = make_problem(classes=classes, text=True)
    problem.X, problem.tests = np.abs(problem.X + 0.5) % 3, [np.abs(problem.tests[0] + 0.5) % 3]
    if isinstance(estimator, naive_bayes.BernoulliNB):
        estimator = clone(estimator).set_params(binarize=1.0, class_prior=np.arange(classes) + 5.0)
    assert "predict" not in calls_made(estimator, problem)


@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize(
    "estimator", [ensemble.GradientBoostingClassifier(n_estimators=3), linear_model.LogisticRegression()]
)
def test_log_odds_give_the_probabilities_too(estimator, classes):
    assert calls_made(estimator, make_problem(classes=classes)) == ["decision_function"]


def test_another_loss_is_asked_for_its_probabilities():
    estimator = ensemble.GradientBoostingClassifier(n_estimators=3, loss="exponential")
    assert calls_made(estimator, make_problem(classes=2)) == ["decision_function", "predict_proba"]


@pytest.mark.parametrize("estimator", [svm.SVC(), svm.NuSVC()])
def test_a_vote_by_pairs_is_asked_for(estimator):
    assert "predict" not in calls_made(estimator, make_problem(classes=2))
    assert "predict" in calls_made(estimator, make_problem(classes=3))


def test_a_tied_vote_is_asked_for():
    assert "predict" in calls_made(neighbors.KNeighborsClassifier(2), make_problem(classes=2))


@pytest.mark.parametrize("kind", ["RandomForestClassifier", "RandomForestRegressor", "ExtraTreesRegressor"])
def test_a_forest_answers_with_its_own_bits(kind):
    problem = make_problem(classes=3)
    problem.X[::7, 0] = problem.tests[0][::5, 0] = np.nan
    forest = getattr(ensemble, kind)(7, min_samples_leaf=3).fit(problem.X, problem.y)
    methods = [name for name in METHODS if hasattr(forest, name)]
    for name, answer in ask(forest, methods, problem.tests[0]).items():
        np.testing.assert_array_equal(answer, getattr(forest, name)(problem.tests[0]), strict=True)
    with pytest.raises(ValueError, match="infinity"):
        ask(forest, methods, np.full_like(problem.tests[0], np.inf))


def test_a_fit_on_one_class_is_asked_for_its_labels():
    problem = make_problem(classes=2)
    problem.y[:] = 4
    assert "predict" in calls_made(naive_bayes.GaussianNB(), problem)


def test_a_subclass_decides_for_itself():
    class GaussianNB(naive_bayes.GaussianNB):
        __module__ = naive_bayes.GaussianNB.__module__

        def predict(self, X):
            return self.classes_[self.predict_proba(X).argmin(axis=1)]

    assert "predict" in calls_made(GaussianNB(), make_problem(classes=2))
