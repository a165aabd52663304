import math

import pytest
from sklearn.discriminant_analysis import QuadraticDiscriminantAnalysis
from sklearn.dummy import DummyClassifier
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import PolynomialFeatures, SplineTransformer, StandardScaler
from sklearn.svm import SVC
from sklearn.tree import DecisionTreeClassifier

from riskgraph.describe.problems import find_shattered, vc_dimension
from riskgraph.errors import InputError

THROUGH_ORIGIN = LogisticRegression(fit_intercept=False)


@pytest.mark.parametrize(
    ("classifier", "inputs", "expected"),
    [
        (LogisticRegression(), 7, 8),
        (THROUGH_ORIGIN, 7, 7),
        (make_pipeline(StandardScaler(), THROUGH_ORIGIN), 7, 8),
        (make_pipeline(PolynomialFeatures(2), LogisticRegression()), 2, 6),
        (make_pipeline(PolynomialFeatures(2, interaction_only=True), THROUGH_ORIGIN), 3, 7),
        (SVC(kernel="poly", degree=2), 2, 4),
        (SVC(kernel="poly", degree=2, coef0=1), 2, 6),
        (make_pipeline(StandardScaler(), SVC(kernel="poly", degree=2)), 2, 6),
        (QuadraticDiscriminantAnalysis(), 2, 6),
        (GaussianNB(), 2, 5),
        (DecisionTreeClassifier(max_depth=1), 10, 6),
        (DecisionTreeClassifier(max_depth=3, max_leaf_nodes=5), 1, 5),
        *((model, 2, math.inf) for model in (SVC(), DecisionTreeClassifier(), RandomForestClassifier())),
        (KNeighborsClassifier(1), 1, math.inf),
    ],
)
def test_known_dimensions(classifier, inputs, expected):
    assert vc_dimension(classifier, inputs) == expected


@pytest.mark.parametrize(("leaves", "inputs"), [(3, 2), (8, 5), (64, 100)])
def test_a_tree_has_too_few_labellings_to_shatter_more_than_its_bound(leaves, inputs):
    n = vc_dimension(DecisionTreeClassifier(max_leaf_nodes=leaves), inputs) + 1
    shapes = math.comb(2 * leaves - 2, leaves - 1) // leaves
    assert shapes * (inputs * (n - 1)) ** (leaves - 1) * 2**leaves < 2**n


@pytest.mark.parametrize(
    "classifier",
    [
        MLPClassifier(),
        LinearRegression(),
        LogisticRegression,
        type("Subclass", (LogisticRegression,), {})(),
        SVC(kernel="sigmoid"),
        RandomForestClassifier(max_depth=2),
        DecisionTreeClassifier(min_samples_leaf=0.1),
        make_pipeline(SplineTransformer(), LogisticRegression()),
        make_pipeline(StandardScaler(), PolynomialFeatures(), DecisionTreeClassifier(max_depth=1)),
    ],
)
def test_what_is_unknown_is_refused(classifier):
    with pytest.raises(InputError, match="whose VC dimension is known"):
        vc_dimension(classifier, 2)


def test_a_fitted_classifier_must_match():
    with pytest.raises(InputError, match="two classes"):
        vc_dimension(GaussianNB().fit([[0], [1], [2]], [0, 1, 2]), 1)
    with pytest.raises(InputError, match="inputs must be 1"):
        vc_dimension(GaussianNB().fit([[0], [1]], [0, 1]), 2)


@pytest.mark.parametrize(
    ("classifier", "inputs", "expected"),
    [
        (SVC(kernel="linear", C=100), 2, 3),
        (LogisticRegression(), 2, 3),
        (THROUGH_ORIGIN, 2, 2),
        (DecisionTreeClassifier(max_depth=1), 2, 3),
        (DecisionTreeClassifier(max_leaf_nodes=4), 1, 4),
        (DummyClassifier(), 2, 1),
    ],
)
def test_the_search_reaches_the_known_dimension_and_no_further(classifier, inputs, expected):
    assert find_shattered(classifier, inputs, tries=10).shape == (expected, inputs)
    assert vc_dimension(classifier, inputs) == expected


def test_the_search_stops_at_most():
    assert len(find_shattered(KNeighborsClassifier(), 1, most=4)) == 4


def test_guessing_shatters_nothing():
    assert len(find_shattered(DummyClassifier(strategy="uniform"), 2, tries=3)) <= 1


def test_a_classifier_that_never_fits_is_not_given_a_capacity():
    with pytest.raises(InputError, match="every fit raised"):
        find_shattered(LogisticRegression(C=-1), 2, tries=2)
    with pytest.raises(InputError, match="a scikit-learn classifier"):
        find_shattered(LinearRegression(), 2)
