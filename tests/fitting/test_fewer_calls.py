"""A method is skipped only where its answer follows from another's."""

import numpy as np
import pytest
from sklearn import ensemble, linear_model, naive_bayes, neighbors, svm
from sklearn.base import clone
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from threadpoolctl import threadpool_limits

from fitting.paths.oracle import METHODS, make_problem
from riskgraph.compute.fitting.answers import ask
from riskgraph.describe.data.targets import Truth

CLASSIFIERS = [
    ensemble.RandomForestClassifier(4, random_state=0),
    ensemble.ExtraTreesClassifier(4, random_state=0),
    naive_bayes.GaussianNB(),
    naive_bayes.MultinomialNB(),
    naive_bayes.BernoulliNB(),
    naive_bayes.ComplementNB(),
    naive_bayes.CategoricalNB(),
    neighbors.KNeighborsClassifier(1, algorithm="brute"),
    make_pipeline(StandardScaler(), naive_bayes.GaussianNB()),
]


def calls_made(estimator, problem):
    """The methods that were called, after checking every answer against the estimator's own."""
    with threadpool_limits(1):
        fitted, test, calls = clone(estimator).fit(problem.X, problem.y), problem.tests[0], []
        expected = {name: getattr(fitted, name)(test) for name in METHODS if hasattr(fitted, name)}
        for name, answer in expected.items():
            setattr(fitted, name, lambda _, name=name, answer=answer: calls.append(name) or answer)
        answers = ask(
            fitted, list(expected), test, Truth("classification", np.zeros(0), classes=np.arange(2))
        )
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


def test_any_other_classifier_is_asked_for_everything():
    assert calls_made(linear_model.SGDClassifier("log_loss"), make_problem(classes=2)) == list(METHODS)


@pytest.mark.parametrize("estimator", [svm.SVC(), svm.NuSVC(), linear_model.LogisticRegression()])
def test_a_decision_gives_the_labels_of_two_classes_only(estimator):
    assert "predict" not in calls_made(estimator, make_problem(classes=2))
    assert "predict" in calls_made(estimator, make_problem(classes=3))


def test_a_tied_vote_is_asked_for():
    assert "predict" in calls_made(neighbors.KNeighborsClassifier(2), make_problem(classes=2))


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
